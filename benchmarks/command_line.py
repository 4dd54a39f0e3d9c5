"""Time the `hedgerow` command: its start-up, and a large CSV against polars' own read and write.

    python benchmarks/command_line.py [--megabytes 1000]

Every figure is the wall time of a whole process, and the best of a few.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

HEDGEROW = [sys.executable, "-m", "hedgerow"]
COPY = "import sys, polars; polars.read_csv(sys.argv[1]).write_csv(sys.argv[2])"
EXPERTS = 10
BYTES_A_ROW = 115


def seconds(command, repeats):
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        timings.append(time.perf_counter() - start)
    return min(timings)


def write_forecasts(path, rows, series):
    random = np.random.default_rng(0)
    steps = rows // series
    y = random.normal(1000, 100, steps * series)
    minutes = np.datetime64("2000-01-01T00:00", "ms") + np.arange(steps) * np.timedelta64(1, "m")
    columns = {"time": np.tile(minutes, series), "y": y}
    if series > 1:
        columns["series"] = "s" + pl.Series(np.repeat(np.arange(series), steps)).cast(pl.String)
    for expert in range(EXPERTS):
        columns[f"model_{expert}"] = y + random.normal(expert, 10 + expert, len(y))
    pl.DataFrame(columns).write_csv(path, float_precision=3, datetime_format="%Y-%m-%d %H:%M:%S")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=1000)
    rows = parser.parse_args().megabytes * 1_000_000 // BYTES_A_ROW
    with tempfile.TemporaryDirectory() as folder:
        table, output = Path(folder, "in.csv"), Path(folder, "out.csv")
        combine = [*HEDGEROW, "combine", table, "-o", output]
        print(f"--help         {seconds([*HEDGEROW, '--help'], 10):6.2f} s   target 0.3")
        write_forecasts(table, 1000, 1)
        print(f"small combine  {seconds(combine, 6):6.2f} s   target 1.2")
        for series in (1, 1000):
            write_forecasts(table, rows, series)
            polars = seconds([sys.executable, "-c", COPY, table, output], 2)
            size = table.stat().st_size / 1e6
            print(
                f"{size:,.0f} MB, {series:,} series: polars reads and writes it in {polars:.1f} s"
            )
            for rule in ("auto", "mlpoly"):
                ours = seconds([*combine, "--rule", rule], 2)
                print(f"  {rule:<12} {ours:6.2f} s   {ours / polars:.1f} times polars, target 3")


if __name__ == "__main__":
    main()
