"""Turn time columns of any type or spelling into ordered integers."""

import calendar
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow._job.inputs import plain_name
from hedgerow._util.arrays import Ticks
from hedgerow._util.ticks import DATED, HOUR, MINUTE, decimal_ticks
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.frames import TEXT, as_text, is_opaque, numbers_of
from hedgerow.tables.times.text import (
    CLOCK,
    FORMAT_HINT,
    look_like_dates,
    places_in,
    read_spellings,
    time_of_day,
)

Kind = Literal["integer", "decimal", "local", "zoned"]

_ISO = r"\d{4}-\d\d-\d\d(?:([ T])\d\d:\d\d(:\d\d(\.\d+)?)?)?"
# Decimals that may be a year and its week or month, a day and its month, or a month and its year.
_YEAR_PART, _DAY_MONTH = r"^(?:19|20)\d\d\.([1-9]|[1-4]\d|5[0-3])$", r"^[0-3]?\d\.(0\d|1[0-2]?)$"
_PART_YEAR = r"^\d\d?\.(?:19|20)\d\d?$"
_CALENDAR_PARTS = ("year", "quarter", "month", "day", "hour", "minute")
_PART_WORDS = {f"q{n}": n for n in range(1, 5)} | {
    name.lower(): number
    for names in (calendar.month_abbr, calendar.month_name)
    for number, name in enumerate(names)
    if name
}
_PART_LIMIT = 10_000


@dataclass(frozen=True)
class Times:
    """A column of times. A time has the same tick in every table that holds it.

    Adding `offsets` to `ticks` gives a zoned time's wall clock. Rows that are `missing` have tick
    0. `format` is how the column was read, to pass as `preferred` with a later table.
    """

    ticks: Ticks
    offsets: Ticks | None
    kind: Kind
    missing: NDArray[np.bool_] | None
    format: str | None = None
    zone: str | None = None

    def as_column(self) -> pl.Series:
        """The ticks, with null for those that are missing."""
        ticks = pl.Series(self.ticks)
        return ticks if self.missing is None else ticks.set(pl.Series(self.missing), None)


def read_times(
    columns: list[pl.Series], time_format: str | None = None, preferred: str | None = None
) -> Times:
    """Read one time a row from one column, or from several (year and quarter, date and hour).

    `time_format` is a strptime format for text or integers. `preferred` is the `format` of an
    earlier table, and only decides between readings that both fit.
    """
    if len(columns) == 1:
        return _read_column(columns[0], time_format, preferred)
    if time_format is not None:
        joined = pl.select(pl.concat_str([*map(as_text, columns)], separator=" ")).to_series()
        if len(time_format.split()) == len(str(joined.drop_nulls().first()).split()):
            return _read_text(joined, time_format, None)  # The format spans all the columns.
    parts = [as_whole_numbers(column) for column in columns]
    if parts[0].dtype.is_integer() and time_format is None:
        return _from_parts(parts)
    return _add_clock(_read_column(columns[0], time_format, preferred), parts)


def refuse_gaps(times: Times, name: str, needed: NDArray[np.bool_] | bool = True) -> None:
    """Refuse an empty time in any of the rows that are `needed`."""
    if times.missing is not None and (gaps := times.missing & needed).any():
        raise HedgerowError(f"Row {gaps.argmax() + 1}, column {name!r}: the time is empty.")


def holds_dates(column: pl.Series) -> bool:
    """Whether a column starts mostly with dates, typed or spelled. Clock times are not dates."""
    if column.dtype not in TEXT:
        return column.dtype in (pl.Date, pl.Datetime)
    head = column.head(50).drop_nulls().cast(pl.String)
    return not head.is_empty() and look_like_dates(head)


def holds_clock_times(column: pl.Series) -> bool:
    """Whether a column holds times of day without a date, which cannot order rows."""
    if column.dtype != pl.String:
        return column.dtype == pl.Time
    head = column.head(50).drop_nulls()
    clocks = head.str.contains(rf"(?i)^\s*{CLOCK}\s*$").all()
    return clocks and head.cast(pl.Float64, strict=False).has_nulls() and not look_like_dates(head)


def _refusal(column: pl.Series, row: int, cause: str) -> HedgerowError:
    return HedgerowError(f"Row {row + 1}, column {column.name!r}: {column[row]!r} {cause}.")


def _times(
    ticks: pl.Series, kind: Kind, offsets: pl.Series | None = None, form: str | None = None
) -> Times:
    missing = ticks.is_null().to_numpy() if ticks.has_nulls() else None
    return Times(_ticks(ticks), None if offsets is None else _ticks(offsets), kind, missing, form)


def _ticks(column: pl.Series) -> Ticks:
    """Integers as they are, and dates in microseconds; 0 in the empty cells."""
    moments = column.cast(pl.Datetime("us")) if column.dtype.is_temporal() else column
    return moments.to_physical().fill_null(0).to_numpy()


def _read_column(column: pl.Series, time_format: str | None, preferred: str | None) -> Times:
    dtype = column.dtype
    if dtype in (pl.Date, pl.Datetime):
        if not isinstance(dtype, pl.Datetime) or dtype.time_zone is None:
            return _times(column, "local")
        times = _times(column, "zoned")
        offsets = _ticks(column.dt.replace_time_zone(None)) - times.ticks
        return replace(times, offsets=offsets, zone=dtype.time_zone)
    if holds_clock_times(column):
        raise HedgerowError(
            f"Column {column.name!r} holds times of day without a date. "
            f"Name the date's column too, as in --time 'Date,{column.name}'."
        )
    if dtype == pl.Duration:
        return _times(column.dt.total_microseconds(), "local")
    if time_format == "decimal":
        return _read_numbers(pl.Series(column.name, numbers_of(column)), "decimal")
    if dtype != pl.Null and not dtype.is_integer() and time_format is None:
        column = _unless_parts(column)
    if column.dtype.is_numeric() and time_format is None:
        return _read_numbers(column, preferred)
    if dtype.is_numeric() or dtype in (*TEXT, pl.Null):
        return _read_text(as_text(column), time_format, preferred)
    raise HedgerowError(f"Column {column.name!r} holds {dtype} values, which are not times.")


def _unless_parts(column: pl.Series) -> pl.Series:
    """11.2023 is a month, and 2024.8 beside 2024.11 is refused: as decimals they are misordered."""
    if is_opaque(column) or not as_text(column.head(50)).str.contains(r"^\d+\.\d+$").any():
        return column
    text = as_text(column.unique()).drop_nulls()
    if text.str.contains(_PART_YEAR).all() and text.str.contains(r"\d{4}$").any():
        return as_text(column).str.replace(r"\.(\d{3})$", "-${1}0").str.replace(r"\.", "-")
    parts = text.str.extract(_YEAR_PART)
    uneven = not parts.has_nulls() and parts.str.len_chars().n_unique() > 1
    days = text.str.contains(_DAY_MONTH).all() and text.str.contains(r"\d\d$").any()
    if days or (uneven and not parts.is_in(["25", "5"]).all()):
        hint = f"Say which with {FORMAT_HINT}: as '%Y.%m' or '%G.%V' (weeks), or 'decimal'"
        raise _refusal(column, 0, f"may be a decimal number or two parts of a date. {hint}")
    return column


def _read_numbers(column: pl.Series, preferred: str | None) -> Times:
    if column.dtype.is_integer() and preferred != "decimal":
        ticks = column.cast(pl.Int64, strict=False)
        if ticks.null_count() > column.null_count():
            row = (ticks.is_null() & column.is_not_null()).arg_true()[0]
            raise _refusal(column, row, "is too large for a time")
        return _times(ticks, "integer")
    numbers = column.cast(pl.Float64).fill_nan(None)
    if (infinite := numbers.is_infinite()).any():
        raise _refusal(column, infinite.arg_true()[0], "is not a time")
    if preferred != "decimal" and ((numbers == numbers.floor()) & (numbers.abs() < 2.0**62)).all():
        return _times(numbers.cast(pl.Int64), "integer")
    times = _times(numbers, "decimal", form="decimal")
    return replace(times, ticks=decimal_ticks(times.ticks.view(np.float64)))


def _read_text(column: pl.Series, time_format: str | None, preferred: str | None) -> Times:
    if column.count() == 0:
        return _times(column.cast(pl.Int64), "integer")
    example = column[column.is_not_null().arg_max() or 0]
    if time_format is None and (iso := re.fullmatch(_ISO, example)):
        shape = (
            "%Y-%m-%d"
            + (f"{iso[1]}%H:%M" if iso[1] else "")
            + ":%S" * bool(iso[2])
            + "%.f" * bool(iso[3])
        )
        parse = pl.first().str.to_datetime(shape, time_unit="us", strict=False)
        # In memory, polars parses a time once however many series have it; streaming uses threads.
        repeats = len(column) > 4 * (column.approx_n_unique() or 0)  # type: ignore[operator]
        engine: Any = "in-memory" if repeats else "streaming"
        moments = column.to_frame().lazy().select(parse).collect(engine=engine).to_series()
        if moments.null_count() == column.null_count():
            return _times(moments.to_physical(), "local", form=preferred)

    spellings = column.drop_nulls().unique(maintain_order=True)
    spellings = spellings.filter(spellings.str.strip_chars() != "")
    if time_format is None:
        for dtype in (pl.Int64, pl.Float64):
            numbers = spellings.str.strip_chars().cast(dtype, strict=False)
            if not numbers.has_nulls():
                values = column.replace_strict(spellings, numbers, default=None)
                return _read_numbers(values.cast(dtype), preferred)
        if numbers.count() > numbers.null_count():
            row = column.index_of(spellings.filter(numbers.is_null())[0]) or 0
            raise _refusal(column, row, "is not a number, as the other times are")

    def complain(spelling: str, cause: str) -> HedgerowError:
        return _refusal(column, column.index_of(spelling) or 0, cause)

    read, form = read_spellings(spellings, time_format, preferred, complain)
    places = places_in(spellings, column)
    wall = read["wall"].gather(places)
    if read["offset"].has_nulls():
        return _times(wall, "local", form=form or preferred)
    offsets = read["offset"].gather(places)
    return _times(wall - offsets, "zoned", offsets, form or preferred)


def as_whole_numbers(column: pl.Series) -> pl.Series:
    """The column as integers if it holds only those, quarters or month names; else unchanged."""
    if column.dtype.is_temporal():
        return column
    text = as_text(column).str.strip_chars().str.to_lowercase()
    numbers = text.replace({word: str(n) for word, n in _PART_WORDS.items()}).cast(
        pl.Int64, strict=False
    )
    return numbers if numbers.null_count() == text.null_count() else column


def _check_range(part: pl.Series, most: int, what: str) -> None:
    if not part.dtype.is_integer():
        numbers = as_text(part).cast(pl.Int64, strict=False)
        raise _refusal(part, (numbers.is_null() & part.is_not_null()).arg_max() or 0, what)
    if (outside := ~part.is_between(0, most)).any():
        raise _refusal(part, outside.arg_true()[0], what)


def _from_parts(parts: list[pl.Series]) -> Times:
    """Whole numbers, largest unit first. Columns named for calendar units make real dates."""
    for part in parts[1:]:
        _check_range(part, _PART_LIMIT - 1, "cannot be part of a time")
    named = {plain_name(part.name): part for part in parts}
    if "year" not in named or not named.keys() <= set(_CALENDAR_PARTS):
        if len(parts) > 4:
            raise HedgerowError(
                f"Cannot make one time of {listing(part.name for part in parts)}. "
                f"Describe them, joined by spaces, with {FORMAT_HINT}."
            )
        ticks = parts[0]
        for part in parts[1:]:
            ticks = ticks * _PART_LIMIT + part
        return _times(ticks, "integer")
    month = named.get("month", 3 * named["quarter"] - 2 if "quarter" in named else None)
    if month is None:  # A day without a month counts from New Year.
        fields, form = [named["year"], named.get("day", pl.lit(1))], "%Y-%j"
    else:
        fields, form = [named["year"], month, named.get("day", pl.lit(1))], "%Y-%m-%d"
    text = pl.select(pl.concat_str(fields, separator="-")).to_series()
    dates = text.str.to_datetime(form, time_unit="us", strict=False)
    if (wrong := dates.is_null() & text.is_not_null()).any():
        text = text.alias(", ".join(part.name for part in parts))
        raise _refusal(text, wrong.arg_true()[0], "is not a date")
    clock = [named[unit] for unit in ("hour", "minute") if unit in named]
    return _add_clock(_times(dates.to_physical(), "local"), [dates, *clock])


def _add_clock(dates: Times, columns: list[pl.Series]) -> Times:
    """Add the columns after the first: a time of day, or hours and then minutes."""
    if dates.kind not in DATED or len(columns) > 3:
        raise HedgerowError(
            f"Cannot make one time of {listing(column.name for column in columns)}. "
            "Name the date first, then the time of day."
        )
    ticks = dates.as_column()
    for part, unit, most in zip(columns[1:], (HOUR, MINUTE), (24, 59), strict=False):
        if part.dtype.is_integer():
            _check_range(part, most, f"is not {'an hour' if unit == HOUR else 'a minute'}")
            ticks = ticks + part * unit
            continue
        text = part.cast(pl.String).str.strip_chars().str.to_lowercase()
        fields = text.str.extract_groups(rf"^{CLOCK}(?:\s*-.*)?$").struct.unnest()
        clock = time_of_day(fields).set(fields["hour"].is_null(), None)
        if (wrong := clock.is_null() & text.is_not_null()).any():
            raise _refusal(part, wrong.arg_true()[0], "is not a time of day")
        ticks = ticks + clock
    return replace(_times(ticks, dates.kind, form=dates.format), offsets=dates.offsets)
