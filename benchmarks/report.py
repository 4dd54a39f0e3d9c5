"""Is a report under 3 MB, and made within 5 s, whatever the run's size?

Usage: python benchmarks/report.py [FOLDER]

Each page is made in a new process, so its time includes loading matplotlib and adding up the
scores; a first small report fills the compiler's cache. The pages are left in FOLDER, if given.
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import hedgerow as hr

MOST_SECONDS, MOST_BYTES = 5, 3_000_000
CASES = {
    "3 experts": {"steps": 1000, "experts": 3},
    "437 experts, 91% asleep": {"steps": 3000, "experts": 437, "awake": 0.09},
    "969 series": {"steps": 38, "experts": 8, "series": 969},
    "a million rows": {"steps": 1_000_000, "experts": 10},
    "a million rows in 10,000 series": {"steps": 100, "experts": 10, "series": 10_000},
}


def forecasts(steps, experts, series=1, awake=1.0):
    """Hourly rows, shuffled. The experts' skill drifts, and each is awake for one stretch."""
    rng, step = np.random.default_rng(0), np.tile(np.arange(steps), series)
    signal = 100 + 20 * np.sin(2 * np.pi * step / 24) + 30 * np.sin(14 * step / steps)
    columns = {
        "time": np.datetime64("2000-01-01", "ms") + step * np.timedelta64(1, "h"),
        "series": np.repeat(np.arange(series), steps),
        "y": signal + 5 * rng.normal(size=len(step)),
    }
    for expert in range(experts):
        spread = 8 + 6 * np.sin(6 * step / steps + rng.uniform(0, 6))
        values = signal + rng.normal(0, 2) + spread * rng.normal(size=len(step))
        present = (step / steps - rng.random()) % 1 < awake
        columns[f"model_{expert}"] = np.where(present, values, np.nan)
    return pl.DataFrame(columns).sample(fraction=1, shuffle=True, seed=0)


def measure(shape, path):
    result = hr.combine(forecasts(**shape))
    start, cpu = time.perf_counter(), time.process_time()
    result.report(path)
    return time.perf_counter() - start, time.process_time() - cpu, path.stat().st_size


def main(folder):
    missed = False
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        pool.submit(measure, CASES["3 experts"], folder / "report-1.html").result()
        print(f"{'':32}{'seconds':>8}{'CPU':>6}{'MB':>7}")
        for index, (name, shape) in enumerate(CASES.items(), 1):
            wall, cpu, size = pool.submit(measure, shape, folder / f"report-{index}.html").result()
            over = wall > MOST_SECONDS or size > MOST_BYTES
            print(f"{name:32}{wall:8.1f}{cpu:6.1f}{size / 1e6:7.2f}{'  missed' * over}")
            missed |= over
    return missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch)))
