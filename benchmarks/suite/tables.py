"""Dataframes: panels in every order and library, against the same numbers as one array."""

import multiprocessing
import resource
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import hedgerow as hr
from suite import rivals
from suite.measure import Line, forecasts, in_turns, panel, seconds, timed

_REGION = pl.col("series").str.tail(2)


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
    issued = panel(200, 500, 7).join(pl.DataFrame({"ahead": range(1, 7)}), how="cross")
    issued = issued.with_columns(cutoff=pl.col("time") - pl.duration(hours="ahead")).drop("ahead")
    for case, given, options in [
        ("one series of 2 million rows", panel(1, 2_000_000, 7), {}),
        ("a million series of 4 rows", panel(1_000_000, 4, 2), {}),
        ("500 series, block='1d', delay=1", panel(500, 1000, 7), {"block": "1d", "delay": 1}),
        ("200 series, 6 horizons", issued, {}),
    ]:
        values, outcomes = numbers(given[:3000])
        theirs = rivals.numpy_loop(values, outcomes) * len(given)
        for rule in ("MLPoly", "Auto"):
            elapsed = seconds(partial(to_table, given, rule=rule, **options), 0.2)
            cells = len(given) * values.shape[1]
            yield timed(f"{rule}, {case}", elapsed, cells, "NumPy ML-Poly loop", theirs, 1)
    for rows, experts in [(100, 7), (200, 20_000)]:
        table = panel(1, rows, experts)
        for library, given in [("polars", table), ("pandas", table.to_pandas())]:
            for rule in ("MLPoly", "Auto"):
                works = partial(to_table, given, rule=rule), partial(rivals.numpy_loop_on, given)
                ours, theirs = in_turns(works, 1)
                case = f"{rule}, {rows} rows x {experts:,} columns, {library}"
                yield timed(case, ours, rows * experts, "NumPy ML-Poly loop", theirs, 1)


def threads():
    """Two threads against one, and beside that the most that this machine gives."""
    table, halves = panel(10_000, 365, 10), [forecasts(1_000_000, 10)] * 2

    def alone(data):
        return hr.combine(*data, rule="mlpoly")

    def on_threads(count):
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(alone, halves))

    one, two = in_turns([partial(on_threads, count) for count in (1, 2)], 10)
    yield timed("two unrelated array runs, two threads", two, 2 * 10**7, "one thread", one)
    for case, given, options in [
        ("MLPoly, panel by series", table, {"rule": "mlpoly"}),
        ("MLPoly, panel by time", table.sort("time", "series"), {"rule": "mlpoly"}),
        ("Auto, 100 pools", panel(2000, 365, 10).with_columns(region=_REGION), {"pool": "region"}),
    ]:
        one, two = in_turns([partial(to_table, given, threads=n, **options) for n in (1, 2)], 15)
        yield timed(f"{case}, two threads", two, len(given) * 10, "one thread", one, 1 / 1.7)
