"""A simulated season of hourly load, and a daily job on it."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

import hedgerow as hr

START = datetime(2024, 1, 1)
EXPERTS = ["gam", "trees", "naive", "weekend"]
DAY = (pl.col("time") - START).dt.total_days()


def day(number):
    return START + timedelta(days=number)


def season(days=70, series=("north", "south"), steps=24, seed=0):
    """Three models, and a specialist that forecasts only weekends."""
    random, count = np.random.default_rng(seed), days * steps * len(series)
    hours = np.repeat(np.arange(days * steps) * (24 // steps), len(series))
    y = 100 + 20 * np.sin(hours * np.pi / 12) + random.normal(0, 8, count)
    rows = {"time": np.datetime64(START, "us") + hours * np.timedelta64(1, "h"), "y": y}
    rows |= {name: y + random.normal(0, 2 + k, count) for k, name in enumerate(EXPERTS)}
    table = pl.DataFrame({"series": [*series] * (days * steps)} | rows)
    return changed(table, "weekend", None, DAY % 7 < 5)


def changed(table, column, value, where):
    return table.with_columns(pl.when(where).then(value).otherwise(column).alias(column))


def daily_runs(table, first=30, **settings):
    """Backtest up to the day `first`. Then each run brings a day's forecasts and yesterday's y."""
    result = hr.combine(table.filter(DAY.lt(first)), **{"block": "1d"} | settings)
    for today in range(first, table.select(DAY.max()).item() + 1):
        rows = changed(table, "y", None, DAY.eq(today)).filter(DAY.is_between(today - 1, today))
        result = hr.combine(rows, resume=result.combiner)
        yield today, result
