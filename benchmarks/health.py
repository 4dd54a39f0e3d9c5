"""Time the monitors, `status` and `explain`, and count alerts in daily jobs on real data.

    python benchmarks/health.py [--series 1000] [--experts 10]
    python benchmarks/health.py --cases cases.toml

Each table under `[points]` in the manifest has a `file` and the `options` that give its timing.
Each set is run a day at a time, with 80% and 95% intervals unless it holds probabilities. Rows
whose times are numbers make a day each. The output is Markdown.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import hedgerow as hr
from hedgerow._health.monitors import alerts_after
from hedgerow.tables.files import read_table


def count_alerts(manifest: Path) -> None:
    listed = tomllib.loads(manifest.read_text(encoding="utf-8"))
    print("| set | runs | with a new alert | with any | kinds |\n| --- | --- | --- | --- | --- |")
    for name, case in listed["points"].items():
        table, options = (
            read_table(manifest.parent / listed["folder"] / case["file"]),
            case["options"],
        )
        others = ("series", "time", "issued", "known", "y")
        experts = [c for c in table.columns if c not in others and not c.startswith("published_")]
        options |= {"experts": experts} | (
            {} if options["loss"] == "brier" else {"level": [80, 95]}
        )
        day = table[options.get("issued", "time")]
        day = day if day.dtype.is_numeric() else day.cast(pl.String).str.head(10)
        days = table.with_columns(day=day).partition_by("day", include_key=False)
        kinds, standing, new, alerted = Counter(), set(), 0, 0
        for rows in days:
            result = hr.combine(rows, **options)
            options = {"resume": result.combiner}
            now = {(alert.kind, alert.expert) for alert in alerts_after(result._scored.run)}
            kinds.update({kind for kind, _ in now})
            standing, new, alerted = now, new + bool(now - standing), alerted + bool(now)
        print(f"| {name} | {len(days):,} | {new} | {alerted} | {dict(kinds) or ''} |", flush=True)


def time_commands(series: int, experts: int, steps: int = 1050) -> None:
    random, rows = np.random.default_rng(0), series * steps
    y = random.normal(100, 10, rows)
    days = np.datetime64("2022-01-01") + np.arange(steps)
    table = pl.DataFrame(
        {"series": np.tile(np.arange(series), steps), "time": days.repeat(series), "y": y}
        | {f"model{k}": y + random.normal(0, 2 + k, rows) for k in range(experts - 1)}
        | {"specialist": np.where(random.random(rows) < 0.5, y + random.normal(0, 2, rows), np.nan)}
    )
    alerts_after(hr.combine(table.head(60 * series), level=80)._scored.run)
    start = time.process_time()
    result = hr.combine(table, level=80)
    middle = time.process_time()
    alerts_after(result._scored.run)
    print(f"run {middle - start:.3f} s, monitors {time.process_time() - middle:.3f} s (CPU)")
    with tempfile.TemporaryDirectory() as folder:
        result.save(state := Path(folder, "panel.state"))
        print(f"state of {state.stat().st_size / 1e6:.0f} MB")
        for command in (["status"], ["explain", "--time", str(days[-1]), "--series", "0"]):
            times = []
            for _ in range(3):
                start = time.perf_counter()
                line = [sys.executable, "-m", "hedgerow", *command, state]
                subprocess.run(line, check=True, capture_output=True)
                times.append(time.perf_counter() - start)
            print(f"{command[0]} {min(times):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--experts", type=int, default=10)
    flags = parser.parse_args()
    if flags.cases:
        count_alerts(flags.cases)
    else:
        time_commands(flags.series, flags.experts)
