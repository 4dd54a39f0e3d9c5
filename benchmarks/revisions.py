"""What revisions cost: a daily step that revises a week, and a backtest in which all are revised.

Usage: python benchmarks/revisions.py
"""

import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import hedgerow as hr

EXPERTS, DAY = 10, timedelta(days=1)


def panel(series, days, per_day=1):
    random = np.random.default_rng(0)
    steps = np.arange(days * per_day) * np.timedelta64(86_400_000 // per_day, "ms")
    rows = pl.DataFrame({"time": np.datetime64(date(2020, 1, 1), "ms") + steps})
    rows = rows.join(pl.DataFrame({"series": range(series)}), how="cross")
    y = 100 + random.normal(size=len(rows))
    return rows.with_columns(
        y=y, **{f"e{k}": y + random.normal(size=len(y)) for k in range(EXPERTS)}
    )


def seconds(works, turns=3):
    """The least processor time of each, taken in turns."""
    best = [np.inf] * len(works)
    for _ in range(turns):
        for index, work in enumerate(works):
            start = time.process_time()
            work()
            best[index] = min(best[index], time.process_time() - start)
    return best


def daily_step(rule, series, days, per_day, folder):
    table = panel(series, days, per_day)
    today = table["time"].dt.truncate("1d").max()
    history, rows = table.filter(pl.col("time") < today), table.filter(pl.col("time") >= today)
    first = hr.combine(history, rule=rule, block="1d" if per_day > 1 else None)
    first.save(state := folder / "job.state")
    week = history.filter(pl.col("time") >= today - 7 * DAY).select(
        "series", "time", pl.col("y") + 1
    )
    revising = pl.concat([rows, week], how="diagonal")

    def step(rows):
        return lambda: hr.combine(rows, resume=state).save(folder / "next.state")

    return seconds([step(rows), step(revising)])


def backtest(rule, series, days, per_day, lag):
    table, options = (
        panel(series, days, per_day),
        {"rule": rule, "block": "1d" if per_day > 1 else None},
    )
    truth = table.select("series", "time", "y", as_of="time")
    final = truth.with_columns(pl.col("y") + 1, pl.col("as_of") + lag * DAY)
    table, both = table.drop("y"), pl.concat([truth, final])
    return seconds(
        [lambda each=each: hr.combine(table, truth=each, **options) for each in (truth, both)]
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        for rule in ("auto", "mlpoly"):
            for shape in [(1, 730, 48), (1000, 365, 1), (1, 20_000, 1)]:
                name = "{}, {} series x {} days x {}".format(rule, *shape)
                plain, revised = daily_step(rule, *shape, Path(folder))
                print(f"{name}: a daily step {plain:.3f} s, revising a week {revised / plain:.2f}x")
                for lag in (1, 7):
                    plain, revised = backtest(rule, *shape, lag)
                    print(
                        f"{name}: backtest {plain:.3f} s, revised {lag} on {revised / plain:.2f}x"
                    )


if __name__ == "__main__":
    main()
