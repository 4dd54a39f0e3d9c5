"""hedgerow on Spark and Dask, against each engine's own shuffle and pass-through of the data.

Usage: python benchmarks/spark_and_dask.py [--engine spark] [--series 100000] [--steps 50]

Every job reads the same Parquet files and shuffles them by the same key. The pass-through hands
each partition to Python and takes it back unchanged. Nothing is written, which would flatter the
ratio. Jobs take turns, so that a busy machine slows all alike; the ratio is the median by turn.
Processor time, summed over all the engine's processes, is given too.
"""

import argparse
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psutil

import hedgerow as hr

# In place of this folder, where this very file would shadow Dask's package `distributed`.
sys.path[0] = str(Path(__file__).parents[1] / "tests")
from engines import local_dask, local_spark  # noqa: E402

PARTITIONS, SERIES_A_REGION, WINDOW = 8, 100, 7
JOBS = {
    "Auto, 100 series a pool": ("region", "auto"),
    "Auto, a pool a series": ("series", "auto"),
    "MLPoly, by series": ("series", "mlpoly"),
}


def write_panel(folder, series, steps, experts):
    """Each file holds some steps of all series, as a table that grows by the day does."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    level = rng.lognormal(3, 1, series)
    for part, times in enumerate(np.array_split(np.arange(steps), PARTITIONS)):
        index = np.tile(np.arange(series), len(times))
        y = level[index] * rng.normal(1, 0.1, len(index))
        forecasts = {f"e{k}": y * rng.normal(1, 0.05 + 0.02 * k, len(y)) for k in range(experts)}
        columns = {"region": index // SERIES_A_REGION, "series": index}
        columns |= {"time": np.repeat(times, series), "y": y}
        table = pl.DataFrame(columns | forecasts)
        table = table.with_columns(
            region=pl.format("r{}", "region"), series=pl.format("s{}", "series")
        )
        table.write_parquet(folder / f"{part}.parquet")


def unchanged(partition):
    return partition


@contextmanager
def spark():
    with local_spark(PARTITIONS, **{"spark.driver.memory": "4g"}) as session:
        yield (
            lambda folder: session.read.parquet(str(folder)),
            lambda table, key: table.repartition(key).mapInArrow(unchanged, table.schema),
            lambda table: table.write.format("noop").mode("overwrite").save(),
        )


@contextmanager
def dask():
    import dask.dataframe as dd

    with local_dask():
        yield (
            dd.read_parquet,
            lambda table, key: table.shuffle(key).map_partitions(unchanged, meta=table),
            # Not `len`, for which the optimiser would skip the work.
            lambda table: table.map_partitions(lambda part: part[[]].head(1)).compute(),
        )


def clocks():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return np.array([time.perf_counter(), sum(sum(each.cpu_times()[:4]) for each in family)])


def take_turns(label, jobs, repeats):
    """Time a pass-through and a hedgerow job. A first turn starts the workers and compiles."""
    turns = np.empty((repeats + 1, len(jobs), 2))
    for turn in turns:
        for spent, job in zip(turn, jobs, strict=True):
            start = clocks()
            job()
            spent[:] = clocks() - start
    for clock, times in zip(["elapsed", "processor"], turns[1:].T, strict=True):
        (plain, ours), ratios = np.median(times, axis=1), times[1] / times[0]
        print(
            f"{label:32}{clock:10} pass-through {plain:5.1f} s  hedgerow {ours:5.1f} s  "
            f"ratio {np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})",
            flush=True,
        )


def compare(engine, folder, steps, repeats):
    with engine() as (read, pass_through, drain):
        rows = read(folder / "rows")
        for name, (key, rule) in JOBS.items():
            jobs = (
                lambda key=key: drain(pass_through(rows, key)),
                lambda key=key, rule=rule: drain(hr.combine(rows, pool=key, rule=rule).table),
            )
            take_turns(f"{engine.__name__}: {name}", jobs, repeats)

        saved, today = folder / engine.__name__, rows[rows["time"] == steps - 1]
        hr.combine(rows[rows["time"] < steps - 1], pool="region", window=WINDOW).save(saved)

        def run_day():
            result = hr.combine(today, resume=saved)
            drain(result.table)
            drain(result.state)

        def pass_day():
            drain(pass_through(today, "region"))
            drain(pass_through(read(saved), "region"))

        take_turns(f"{engine.__name__}: a day and its state", (pass_day, run_day), repeats)
        size = sum(file.stat().st_size for file in saved.glob("*.parquet"))
        print(f"The state, with window={WINDOW}, takes {size / 1e6:.0f} MB on disk.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--engine", choices=["spark", "dask"])
    for name, default in {"series": 100_000, "steps": 50, "experts": 5, "repeats": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    flags = parser.parse_args()
    print(f"{flags.series:,} series of {flags.steps} steps, {flags.experts} experts")
    with TemporaryDirectory() as folder:
        write_panel(Path(folder, "rows"), flags.series, flags.steps, flags.experts)
        for engine in (spark, dask):
            if flags.engine in (None, engine.__name__):
                compare(engine, Path(folder), flags.steps, flags.repeats)


if __name__ == "__main__":
    main()
