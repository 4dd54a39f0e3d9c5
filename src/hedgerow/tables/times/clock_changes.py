"""Local times without a zone, in the night when clocks go back."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow._util.ticks import HOUR, SECOND
from hedgerow.tables.times import Times


def unfold_repeated_hour(times: Times, series: NDArray[np.integer]) -> Times:
    """Give the hour that repeats when clocks go back ticks of its own, at that hour's very end.

    Any other duplicate is left for the caller to refuse.
    """
    ticks = times.ticks
    rows = pl.DataFrame({"series": series, "tick": ticks}).with_row_index("row")
    if np.sign(np.diff(ticks)).sum() < 0:
        rows = rows.reverse()  # newest first
    tick, hour = pl.col("tick"), pl.col("hour")
    hours = (
        rows.filter(_near_clock_change(tick.cast(pl.Datetime("us"))))
        .group_by("series", "tick", maintain_order=True)
        .agg(second=pl.col("row").last(), copies=pl.len())
        .group_by("series", hour=tick // HOUR)
        .agg("second", least=pl.min("copies"), most=pl.max("copies"))
        .sort("series", "hour")
    )
    beside = [(hour.shift(n) == hour - n).over("series").fill_null(False) for n in (1, -1)]
    doubled = [
        near & (pl.col("most").shift(n) > 1) for near, n in zip(beside, (1, -1), strict=True)
    ]
    repeated = hours.filter(
        (pl.col("least") == 2) & (pl.col("most") == 2),
        pl.any_horizontal(beside) & ~pl.any_horizontal(doubled),
        ((hour + 1) % 24).is_between(0, 4),
    )
    unfolded, second = ticks.copy(), repeated["second"].explode().drop_nulls().to_numpy()
    past = ticks[second] % HOUR
    unfolded[second] += HOUR - past - HOUR // SECOND + past // SECOND
    return replace(times, ticks=unfolded)


def _near_clock_change(moment: pl.Expr) -> pl.Expr:
    """Saturday nights of the weeks in which either hemisphere ends summer time."""
    morning = moment + timedelta(hours=2)
    day = morning.dt.month().cast(pl.Int32) * 100 + morning.dt.day()
    season = day.is_between(924, 930) | day.is_between(1024, 1107) | day.is_between(401, 408)
    return season & (morning.dt.weekday() == 7) & (morning.dt.hour() < 7)
