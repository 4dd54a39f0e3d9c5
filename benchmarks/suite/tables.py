"""Dataframes: panels in every order and library, against the same numbers as one array."""

import multiprocessing
import resource
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import hedgerow as hr
from suite import rivals
from suite.measure import Line, panel, seconds, timed


def to_table(table, **options):
    return hr.combine(table, **options).table


def numbers(table):
    return table.select("^model_.*$").to_numpy(order="c"), table["y"].to_numpy()


def _added_memory(path):
    table = pl.read_ipc(Path(path).read_bytes())
    to_table(table[:100_000], rule="mlpoly")
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    to_table(table, rule="mlpoly")
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return int(peak) * 1024 - before


def tables():
    table = panel(10_000, 365, 10)
    values, outcomes = numbers(table)
    one_array = seconds(partial(hr.combine, values, outcomes, rule="mlpoly"))
    for case, given, limit in [
        ("polars, by series", table, 4),
        ("polars, by time", table.sort("time", "series"), 4),
        ("polars, shuffled", table.sample(fraction=1, shuffle=True, seed=0), 4),
        ("pandas, by series", table.to_pandas(), None),
        ("Arrow, by series", table.to_arrow(), None),
    ]:
        elapsed = seconds(partial(to_table, given, rule="mlpoly"))
        yield timed(
            f"MLPoly, 10,000 x 365 x 10, {case}",
            elapsed,
            values.size,
            "one array",
            one_array,
            limit,
        )
    if Path("/proc/self/clear_refs").exists():
        with TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as fresh:
            table.write_ipc(path := f"{folder}/panel.arrow")
            added = fresh.apply(_added_memory, (path,))
        ratio = added / table.estimated_size()
        yield Line(
            "memory, 10,000 x 365 x 10", f"{added / 1e6:.0f} MB", None, "the input", ratio, 3
        )
    for rule, options in [("MLPoly", {}), ("Auto", {"pool": "series"})]:
        given = table if rule == "MLPoly" else table[: len(table) // 5]
        one, two = (
            seconds(partial(to_table, given, rule=rule, threads=n, **options)) for n in (1, 2)
        )
        yield timed(f"{rule}, panel, two threads", two, len(given) * 10, "one thread", one, 1 / 1.7)
    issued = panel(200, 500, 7).join(pl.DataFrame({"ahead": range(1, 7)}), how="cross")
    issued = issued.with_columns(cutoff=pl.col("time") - pl.duration(hours="ahead")).drop("ahead")
    for case, given, options in [
        ("100 rows, polars", panel(1, 100, 7), {}),
        ("100 rows, pandas", panel(1, 100, 7).to_pandas(), {}),
        ("one series of 2 million rows", panel(1, 2_000_000, 7), {}),
        ("a million series of 4 rows", panel(1_000_000, 4, 2), {}),
        ("200 rows x 20,000 columns", panel(1, 200, 20_000), {}),
        ("500 series, block='1d', delay=1", panel(500, 1000, 7), {"block": "1d", "delay": 1}),
        ("200 series, 6 horizons", issued, {}),
    ]:
        values, outcomes = numbers(pl.DataFrame(given[:3000]))
        theirs = rivals.numpy_loop(values, outcomes) * len(given)
        for rule in ("MLPoly", "Auto"):
            elapsed = seconds(partial(to_table, given, rule=rule, **options), 0.2)
            cells = len(given) * values.shape[1]
            yield timed(f"{rule}, {case}", elapsed, cells, "NumPy ML-Poly loop", theirs, 1)
