"""Combine a hub of 24 million rows from Parquet, against polars reading and averaging it by task.

Each side runs in a fresh process, which reports its own time (imports aside) and peak memory:
``python benchmarks/hub.py``.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from multiprocessing import get_context
from pathlib import Path
from statistics import NormalDist

import numpy as np
import polars as pl

import hedgerow as hr

MODELS, LOCATIONS, HORIZONS = 50, 52, 4
LEVELS = [0.01, 0.025, *(step / 20 for step in range(1, 20)), 0.975, 0.99]
TIME_TARGET, MEMORY_TARGET = 5, 3


def write_hub(folder, weeks, shuffled):
    random = np.random.default_rng(0)
    size = random.lognormal(4, 1, (LOCATIONS, 1))
    counts = size * (1.2 + np.sin(np.arange(weeks + HORIZONS) / 8))
    counts *= random.lognormal(0, 0.1, counts.shape)
    days = np.datetime64(date(2023, 10, 7)) + 7 * np.arange(weeks + HORIZONS)
    places = pl.Series([f"{place:02}" for place in range(LOCATIONS)])
    place, week = np.indices(counts.shape).reshape(2, -1)
    truth = {"target_end_date": days[week], "location": places[place]}
    pl.DataFrame(truth | {"observation": counts.ravel()}).write_parquet(folder / "truth.parquet")

    model, week, place, horizon = np.indices((MODELS, weeks, LOCATIONS, HORIZONS)).reshape(4, -1)
    spread = random.uniform(0.1, 0.5, MODELS)[model] * np.sqrt(1 + horizon)
    centre = counts[place, week + horizon] * random.lognormal(0, spread)
    normal = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
    tasks = {
        "model_id": pl.Series([f"team{team}-model" for team in range(MODELS)])[model],
        "reference_date": days[week],
        "target": "wk inc flu hosp",
        "horizon": horizon.astype(np.int32),
        "location": places[place],
        "target_end_date": days[week + horizon],
        "output_type": "quantile",
    }
    rows = pl.DataFrame(tasks).join(
        pl.DataFrame({"output_type_id": map(str, LEVELS)}), how="cross", maintain_order="left_right"
    )
    rows = rows.with_columns(value=(centre[:, None] * np.exp(spread[:, None] * normal)).ravel())
    rows = rows.sample(fraction=1, shuffle=True, seed=0) if shuffled else rows
    rows.write_parquet(folder / "hub.parquet")


def average(folder):
    """Streaming is several times faster and smaller here than `read_parquet` and `group_by`."""
    tasks = pl.scan_parquet(folder / "hub.parquet").group_by(pl.exclude("model_id", "value"))
    return tasks.agg(pl.mean("value")).collect(engine="streaming").height


def combine(folder):
    return hr.combine(folder / "hub.parquet", truth=folder / "truth.parquet").table.height


def measure(work, folder, small):
    work(small)  # Imports and compilation are not the work.
    wall, processor = time.perf_counter(), time.process_time()
    rows = work(folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - wall, time.process_time() - processor, peak / 2**30, rows


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weeks", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3, help="the best of them counts")
    parser.add_argument("--shuffled", action="store_true", help="rows in no order")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as large, tempfile.TemporaryDirectory() as small:
        folders = Path(large), Path(small)
        for folder, weeks in zip(folders, (flags.weeks, 1), strict=True):
            in_new_process(write_hub, folder, weeks, flags.shuffled)
        runs = [
            [in_new_process(measure, work, *folders) for work in (average, combine)]
            for _ in range(flags.repeats)
        ]
    theirs, ours = np.min(runs, axis=0)
    print(f"{'':10}{'seconds':>9}{'CPU s':>9}{'GiB':>7}{'rows out':>10}")
    for name, (wall, processor, memory, rows) in [("polars", theirs), ("hedgerow", ours)]:
        print(f"{name:10}{wall:9.2f}{processor:9.2f}{memory:7.2f}{rows:10.0f}")
    wall, processor, memory, _ = ours / theirs
    print(f"{'ratio':10}{wall:9.2f}{processor:9.2f}{memory:7.2f}")
    print(f"{'target':10}{TIME_TARGET:9}{'':9}{MEMORY_TARGET:7}")


if __name__ == "__main__":
    main()
