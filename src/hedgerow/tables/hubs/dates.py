"""The date of a hub's round and the date that a task forecasts, however the hub states them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from hedgerow.errors import HedgerowError
from hedgerow.tables.hubs.columns import END_COLUMNS, HORIZON, ISSUED_COLUMNS, task_ids
from hedgerow.tables.hubs.config import HubConfig
from hedgerow.tables.times import holds_dates, read_times

_TIME_COLUMNS = (*END_COLUMNS, "time", "ds", "date", "target_epiweek", "target_week")
_ROUND_COLUMNS = (*ISSUED_COLUMNS, "origin_epiweek", "reference_epiweek", "origin_week")
_UNITS = {"day": "d", "week": "w", "month": "mo"}
_WEEK = re.compile(r"(?:EW)?(\d{4})-?(EW|W)?(\d\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Calendar:
    """Which columns date a hub's rows, and which of those have to be worked out."""

    issued: str | None
    time: str | None
    derived: dict[str, pl.Series]
    """The columns among `issued` and `time` that the table lacks."""
    redundant: tuple[str, ...]
    """The task ids that only restate these dates, and so tell no series apart."""


def read_calendar(
    table: pl.DataFrame, config: HubConfig | None, issued: str | None, time: str | None
) -> Calendar:
    """Find the dates. `issued` and `time` are the columns that the caller named, if any."""
    names = task_ids(table.columns)

    def first(*choices: str | None) -> str | None:
        return next((name for name in choices if name in names), None)

    time = first(time, config.date_column if config else None, *_TIME_COLUMNS)
    issued = first(issued, config.round_column if config else None, *_ROUND_COLUMNS)
    if time and not issued:
        dated = [name for name in names if name != time and holds_dates(table[name])]
        issued = dated[0] if len(dated) == 1 else None
    restating = [name for name in names if name in (*_ROUND_COLUMNS, *END_COLUMNS, issued, time)]
    derived, weekly = {}, False
    if issued and is_weeks(table[issued]):
        weekly, given = True, first(*ISSUED_COLUMNS)
        if not given:
            derived["origin_date"] = as_dates(table[issued])
        issued = given or "origin_date"
    if time and is_weeks(table[time]):
        derived[END_COLUMNS[0]], time = as_dates(table[time]), END_COLUMNS[0]
    if not time and issued and HORIZON in names:
        units = _horizon_units(table, config, "w" if weekly else None)
        if units.count():
            start = derived[issued] if issued in derived else as_dates(table[issued])
            steps = table[HORIZON].cast(pl.Float64).cast(pl.Int64).cast(pl.String) + units
            derived[time := END_COLUMNS[0]] = start.dt.offset_by(steps)
    return Calendar(issued, time, derived, tuple(restating))


def _horizon_units(table: pl.DataFrame, config: HubConfig | None, default: str | None) -> pl.Series:
    """Each row's unit of the horizon, which its target's metadata states."""
    units = pl.repeat(default, pl.len(), dtype=pl.String)
    stated = {
        (tuple((each.get("target_keys") or {}).items()), _UNITS.get(each.get("time_unit", "")))
        for task in (config.tasks if config else ())
        for each in task.targets
    }
    spelled = {name.lower(): name for name in table.columns}
    for keys, unit in stated:
        tests = [pl.col(spelled[n.lower()]).cast(pl.String) == str(value) for n, value in keys]
        if unit:
            units = pl.when(pl.all_horizontal(True, *tests)).then(pl.lit(unit)).otherwise(units)
    return table.select(units).to_series()


def is_weeks(column: pl.Series) -> bool:
    """Whether a column holds week numbers: EW202242 or 2022-W42, or 202242 if its name says so."""
    if column.dtype.is_temporal() or not column.count():
        return False
    example = str(column.drop_nulls()[0])
    return bool(_WEEK.fullmatch(example)) and "w" in f"{example}{column.name}".lower()


def as_dates(column: pl.Series) -> pl.Series:
    """A column of dates in any spelling, or of weeks as their last days."""
    if column.dtype.is_temporal() or not column.count():
        return column.cast(pl.Date)
    if is_weeks(column):
        weeks = column.unique().drop_nulls()
        ends = [_last_day(str(week), column.name) for week in weeks]
        return column.replace_strict(weeks, ends, default=None, return_dtype=pl.Date)
    times = read_times([column])
    if times.kind not in ("local", "zoned"):
        raise HedgerowError(f"Column {column.name!r} holds numbers, not dates such as 2024-11-23.")
    return times.as_column().cast(pl.Datetime("us")).cast(pl.Date).alias(column.name)


def _last_day(week: str, column: str) -> date:
    if found := _WEEK.fullmatch(week):
        year, number = int(found[1]), int(found[3])
        with suppress(ValueError):
            if (found[2] or "").upper() == "W":
                return date.fromisocalendar(year, number, 7)
            # An epiweek ends on Saturday, and a year's first is the one that holds 4 January.
            fourth = date(year, 1, 4)
            end = fourth + timedelta((5 - fourth.weekday()) % 7 + 7 * (number - 1))
            if (end - timedelta(3)).year == year:
                return end
    raise HedgerowError(f"Column {column!r}: {week!r} is not a week such as EW202242.")


def date_column(table: pl.DataFrame, preferred: Sequence[str | None], other: str) -> str | None:
    """The column of a truth's dates: a `preferred` or usual one, or its only one but `other`."""
    names = {name.lower(): name for name in table.columns if name != other}
    for name in filter(None, (*preferred, *_TIME_COLUMNS)):
        if name.lower() in names:
            return names[name.lower()]
    for test in (holds_dates, is_weeks):
        if len(found := [name for name in names.values() if test(table[name])]) == 1:
            return found[0]
    return None
