"""Outcomes that live in a table of their own, matched to the rows that forecast them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from hedgerow._util.arrays import Codes, Ticks
from hedgerow._util.ticks import DATED, DAY, show_time
from hedgerow.alerts import alert
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.frames import TEXT, Frame, without_nan
from hedgerow.tables.long import LongTable, first_column
from hedgerow.tables.times import Times, read_times
from hedgerow.tables.zones import in_zone

OUTCOME_COLUMNS = ("y", "observation", "oracle_value")
TIME_COLUMNS = ("target_end_date", "target_date", "time", "ds", "date")
VERSION = "as_of"
_TICK, _ROW, _OUTCOME, _ORDER, _SERIES = (
    f"hedgerow {name}" for name in ("tick", "row", "outcome", "order", "series")
)


@contextmanager
def blaming_truth() -> Iterator[None]:
    """Say which of the two tables a refusal is about."""
    try:
        yield
    except HedgerowError as error:
        raise HedgerowError(f"In the truth: {error}") from None


class Truth:
    """The versions of each series and time's outcome. `find` gives the first."""

    def __init__(
        self,
        table: LongTable,
        *,
        target: str,
        time: Sequence[str],
        series: Sequence[str],
        known: str | None,
        labels: bool,
        time_format: str | None,
        preferred: str | None,
        timezone: str | None,
        needs_times: bool = False,
    ) -> None:
        """`labels` says that outcomes are not numbers. `known` may name the column of versions."""
        frame = Frame(table.frame)
        keys = {name: found for name in series if (found := frame.find(name))}
        self.keys = list(keys)
        self.version = next((name for name in (known, VERSION) if name and frame.find(name)), None)
        dates = frame[frame.require(self.version, "known")] if self.version else None
        with blaming_truth():
            own_time = _time_columns(frame, time)
            self.column = _outcome_column(frame, target, (*own_time, *keys.values()))
            times = read_times([frame[name] for name in own_time], time_format, preferred)
            times = in_zone(times, timezone)
            order = None if dates is None else read_times([dates], time_format)
            versions = table.frame.select(
                *(_plain(frame[found]).alias(name) for name, found in keys.items()),
                times.as_column().alias(_TICK),
                _outcomes(table, self.column, labels).alias(_OUTCOME),
                pl.lit(order.ticks if order else 0).alias(_ORDER),
                pl.int_range(pl.len()).alias(_ROW),
            )
            if needs_times and len(undated := versions.filter(pl.col(_TICK).is_null())):
                raise table.refusal(undated[_ROW][0], own_time[0], "is not a time")
            versions = self._distinct(table, versions.drop_nulls([*self.keys, _TICK, _OUTCOME]))
        first, self._versions = versions.unique([*self.keys, _TICK], keep="first"), versions
        self.kind, self.outcomes = times.kind, first[_OUTCOME]
        self.published = None if dates is None else dates.gather(first[_ROW])
        self._places = first.select(*self.keys, _TICK).with_row_index(_ROW)

    def _distinct(self, table: LongTable, versions: pl.DataFrame) -> pl.DataFrame:
        keys = [*self.keys, _TICK]
        distinct = versions.unique([*keys, _ORDER, _OUTCOME], keep="first", maintain_order=True)
        pairs = distinct.select(row=_ROW, other=pl.first(_ROW).over(*keys, _ORDER))
        if len(rivals := pairs.filter(pl.col("row") != pl.col("other"))):
            row, other = rivals.row(0)
            raise table.refusal(
                row,
                self.column,
                f"contradicts row {table.number(other)}, which is for the same time. Name the "
                f"column that tells them apart as `series`, or date revisions in {VERSION!r}",
            )
        return distinct.sort(_ORDER)

    def find(self, keys: pl.DataFrame, ticks: Ticks) -> pl.Series:
        """For each series and time, its index among `outcomes`, or null."""
        asked = pl.DataFrame([*self._respelled(keys), pl.Series(_TICK, ticks)])
        return asked.join(self._places, asked.columns, "left", maintain_order="left")[_ROW]

    def of_series(self, keys: pl.DataFrame) -> tuple[Codes, Ticks, Ticks, pl.Series]:
        """Each version for these series: its index among them, its time, its date and its value."""
        series = pl.DataFrame(
            [*self._respelled(keys), pl.int_range(len(keys), eager=True).alias(_SERIES)]
        )
        found = series.join(
            self._versions,
            self.keys or None,
            "inner" if self.keys else "cross",
            maintain_order="right",
        )
        index, ticks, dates = (found[name].to_numpy() for name in (_SERIES, _TICK, _ORDER))
        return index.astype(np.int32), ticks, dates.astype(np.int64), found[_OUTCOME]

    def without_series(self, keys: pl.DataFrame) -> str:
        """Names the series that this table has and `keys` lacks; empty if there are none."""
        if not self.keys:
            return ""
        others = self._places.join(pl.DataFrame(self._respelled(keys)), self.keys, "anti")
        return _show(others.select(self.keys)) if len(others) else ""

    def match(self, keys: pl.DataFrame, times: Times, running: bool) -> pl.Series:
        """`find`, but refusing tables that cannot be meant for each other.

        A job that is `running` may be sent only a new series' rows, so it is merely warned.
        """
        found = self.find(keys, times.ticks)
        if not len(self.outcomes) or not len(times.ticks):
            return found
        self._check_series(keys.unique(maintain_order=True), running)
        start, end = times.ticks.min(), self._places[_TICK].to_numpy().max()
        # If the truth ends before the forecasts start, their outcomes are simply still to come.
        if self.kind != times.kind or (not found.count() and end >= start):
            message = (
                f"No time is in both tables: the forecasts start at {show_time(start, times.kind)}"
                f", and the truth has times such as {show_time(end, self.kind)}."
            )
            if self.kind != times.kind or not running:
                raise HedgerowError(message)
            _warn(message)
        return found

    def is_one_download(self, times: Times) -> bool:
        """Whether a single date, after more than a day of forecasts, stamps the whole table.

        That is when it was fetched, and says nothing of when each outcome came out.
        """
        dates = self._versions[_ORDER].unique()
        if len(dates) != 1 or not len(before := times.ticks[times.ticks < dates[0]]):
            return False
        return bool(np.ptp(before) >= (DAY if times.kind in DATED else 1))

    def _respelled(self, keys: pl.DataFrame) -> list[pl.Series]:
        with blaming_truth():
            return [respell(_plain(keys[name]), self._places[name]) for name in self.keys]

    def _check_series(self, series: pl.DataFrame, running: bool) -> None:
        lacking = [c.name for c in series if c.name not in self.keys and c.n_unique() > 1]
        if lacking and not self.keys:
            raise HedgerowError(f"The truth has no column {listing(lacking)} to tell series apart.")
        if lacking:
            _warn(f"The truth has no column {listing(lacking)}, so its values share outcomes.")
        if not self.keys:
            return
        asked = pl.DataFrame(self._respelled(series)).with_row_index(_ROW)
        absent = series.select(self.keys)[asked.join(self._places, self.keys, "anti")[_ROW].sort()]
        if len(absent) == len(series) and not running:
            raise HedgerowError(
                f"No series is in both tables: by {listing(self.keys)}, the forecasts have "
                f"{_show(absent)}, and the truth has {_show(self._places.select(self.keys))}."
            )
        if len(absent):
            _warn(f"The truth has no outcomes for {_show(absent)}.")


def _outcome_column(frame: Frame, target: str, taken: Sequence[str]) -> str:
    """The column called `target`; for the default target, any of the usual names."""
    names = (*OUTCOME_COLUMNS, "value") if target == "y" else (target,)
    if found := first_column(frame, names, taken):
        return found
    raise HedgerowError(
        f"There is no outcome column {listing(names)} among {listing(frame.names)}. "
        "Name it as the second argument (--target)."
    )


def _time_columns(frame: Frame, time: Sequence[str]) -> list[str]:
    for names in (time, *([name] for name in TIME_COLUMNS)):
        if len(found := list(filter(None, map(frame.find, names)))) == len(names):
            return found
    raise HedgerowError(f"There is no time column {listing(time)} among {listing(frame.names)}.")


def _outcomes(table: LongTable, name: str, labels: bool) -> pl.Series:
    if labels:
        return without_nan(table.frame[name])
    return pl.Series(table.numbers(name), nan_to_null=True)


def _plain(column: pl.Series) -> pl.Series:
    """Text as a plain string, in which an empty cell is a key like any other."""
    is_text = column.dtype in (*TEXT, pl.Null)
    return column.cast(pl.String).fill_null("") if is_text else column


def respell(column: pl.Series, like: pl.Series) -> pl.Series:
    """Keys as `like` has them, when only one table read them as numbers or dates: 6 is "06"."""
    if column.dtype == like.dtype:
        return column
    names = like.unique(maintain_order=True)
    if column.dtype.is_temporal() or like.dtype.is_temporal():
        given, meant = (read_times([each]).as_column() for each in (column, names))
    elif column.dtype.is_numeric() or like.dtype.is_numeric():
        # Whole numbers stay whole: long identifiers do not fit a float.
        exact = pl.Float64 if column.dtype.is_float() or like.dtype.is_float() else pl.Int64
        given, meant = (_as_numbers(each, exact) for each in (column, names))
    else:
        given, meant = column.cast(pl.String), names.cast(pl.String)
    names, meant = names.filter(meant.is_not_null()), meant.drop_nulls()
    if len(alike := names.filter(meant.is_duplicated())):
        raise HedgerowError(
            f"{listing(alike)} are the same key to the forecasts, whose column {column.name!r} "
            "is not text."
        )
    spelled = given.replace_strict(meant, names, default=None, return_dtype=like.dtype)
    return spelled.alias(column.name)


def _as_numbers(keys: pl.Series, dtype: type[pl.DataType]) -> pl.Series:
    # A whole number that was once a float is "6.0" in a file.
    keys = keys.str.strip_suffix(".0") if keys.dtype == pl.String else keys
    return keys.cast(dtype, strict=False)


def _show(keys: pl.DataFrame) -> str:
    rows = keys.unique().sort(keys.columns).iter_rows()
    return listing((row if len(row) > 1 else row[0] for row in rows), 4)


def _warn(message: str) -> None:
    alert("unmatched_truth", message)
