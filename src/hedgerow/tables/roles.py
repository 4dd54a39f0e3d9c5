"""Which columns hold the outcome, the times and the keys."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from hedgerow._job.inputs import plain_name
from hedgerow._job.settings import Settings, read_settings
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.experts import PART_LIMITS, holds_stamps, is_date_part, names_a_time
from hedgerow.tables.frames import TEXT, Frame, as_text
from hedgerow.tables.times import as_whole_numbers, holds_clock_times, holds_dates

_USUAL = {"series": ("series", "unique_id"), "time": ("time", "ds"), "issued": ("cutoff",)}
# Serial days, 20240131 or epoch seconds: numbers that order the rows as dates would.
_NUMBERED_TIMES = ("date", "datetime", "timestamp", "period")
# The parts that may follow a year, the finest first.
_WITHIN_YEAR = (("month", "day"), ("week",), ("month",), ("quarter",), ("day",))
_COUNTERS = ("t", "step", *PART_LIMITS)
# A date in a language or zone that is not read.
_ANY_DATE = (
    r"^\W*(?:\p{L}+\W+)?(?:\d{4}\D\d\d?\D\d|\d\d?[./-]\d\d?[./-]\d\d"
    r"|(?:\d\d?\W+)?(?:de )?\p{L}{3,}\W+(?:de |\d\d?\W+)?(?:19|20)\d\d\b)"
)


def find_roles(
    frame: Frame, given: Mapping[str, Any], saved: Settings | None, spoken_for: Collection[str]
) -> dict[str, Any]:
    """`given`, with the usual columns in the roles that neither it nor `saved` fills."""
    roles, before = dict(given), vars(saved) if saved else {}
    known = roles.get("known")
    if known and frame.find(known) is None and not (saved and saved.known == known):
        roles |= read_settings({"lag": roles.pop("known")})
    taken = set(map(frame.find, (*spoken_for, *columns_in(roles), *columns_in(before))))
    for role, usual in _USUAL.items():
        if role in roles or before.get(role):
            continue
        if role == "series" and frame.find("timestamp"):
            usual = (*usual, "item_id")  # AutoGluon's pair
        found = [name for name in map(frame.find, usual) if name and name not in taken]
        if role == "time":
            settings = before | roles
            keys = [*settings.get("pool", ()), *settings.get("series", ())]
            keys = [*filter(None, map(frame.find, [*keys, settings.get("issued") or "cutoff"]))]
            target = frame.find(settings.get("target", "y"))
            free = [name for name in frame.names if name not in taken and name not in keys]
            found = _time_columns(frame, found, [n for n in free if n != target], keys, target)
        if found:
            roles[role] = {"issued": found[0], "series": (found[0],), "time": tuple(found)}[role]
    return roles


def _time_columns(
    frame: Frame, named: list[str], free: list[str], keys: list[str], target: str | None
) -> list[str]:
    """Anything that holds the time orders the rows: a file taken as it lies may look ahead."""
    clocks = [name for name in named if holds_clock_times(frame[name])]
    if len(named) > len(clocks):
        return [name for name in named if name not in clocks][:1]
    free = [n for n in free if n not in clocks and (n not in frame.floats or names_a_time(n))]
    numbered = (name for name in map(frame.find, _NUMBERED_TIMES) if name in free)
    dates = (
        [name for name in free if holds_dates(frame[name])]
        or [name for name in numbered if name and _holds_numbers(frame[name])][:1]
        or [name for name in free if _holds_unread_dates(frame[name])]
    )
    if len(dates) > 1:
        raise HedgerowError(
            f"The columns {listing(dates)} all hold dates. Name the one forecast as `time` "
            "(--time), and any time of issue as `issued`; or pass time='' to take rows as they lie."
        )
    if dates:
        return dates + clocks[:1]
    for name in clocks:
        minutes = frame[name].cast(pl.String).str.extract_groups(r"(\d+):(\d+)").struct.unnest()
        steps = minutes.cast(pl.Int64).select(pl.nth(0) * 60 + pl.nth(1)).to_series().diff()
        if (steps < 0).sum() > max(1, (steps > 0).sum()):
            raise _out_of_order([name])
    outcomes = frame[target] if target else None
    stamps = [name for name in free if holds_stamps(frame[name], outcomes)]
    if not stamps:
        return _counter(frame, [n for n in free if plain_name(n) in _COUNTERS], keys)
    finest = max(stamps, key=lambda name: frame[name].n_unique())
    return _calendar(frame, [finest, *_parts_after(frame, finest, free)], keys)


def _holds_numbers(column: pl.Series) -> bool:
    if column.dtype not in TEXT:
        return column.dtype.is_numeric()
    return not as_text(column.head(50).drop_nulls()).cast(pl.Float64, strict=False).has_nulls()


def _holds_unread_dates(column: pl.Series) -> bool:
    """Whether text is plainly the time, so that failing to read it must be an error."""
    if column.dtype not in TEXT or (len(column) > 1 and column.n_unique() == 1):
        return False
    if _holds_numbers(column):
        return False
    head = as_text(column.head(50).drop_nulls())
    sign = rf"\b\d{{4}}\b|{_ANY_DATE}" if names_a_time(column.name) else _ANY_DATE
    if plain_name(column.name) in (*_NUMBERED_TIMES, "year", *PART_LIMITS):
        sign = _ANY_DATE if is_date_part(column) else r"\d"
    return 2 * head.str.contains(sign).sum() > len(head) and not holds_clock_times(column)


def _parts_after(frame: Frame, stamp: str, free: Sequence[str]) -> list[str]:
    """The columns that divide a year further."""
    if (frame[stamp].cast(pl.Float64) > 9999).any():
        return []
    parts = {plain_name(name): name for name in free if is_date_part(frame[name])}
    units = next((units for units in _WITHIN_YEAR if parts.keys() >= {*units}), ())
    return [parts[unit] for unit in (*units, "hour", "minute") if unit in parts]


def _numbers(frame: Frame, times: Sequence[str], keys: Sequence[str]) -> pl.DataFrame:
    """Each row's series, the rank of its time, and how far that lies from the row before."""
    series = pl.DataFrame(frame[key] for key in keys).hash_rows() if keys else pl.lit(0)
    parts = pl.DataFrame(as_whole_numbers(frame[name]) for name in times)
    ranks = parts.select(rank=pl.struct(pl.all()).rank("dense").cast(pl.Int64))
    ranks = ranks.with_columns(series=series)
    return ranks.with_columns(step=pl.col("rank").diff().over("series"))


def _calendar(frame: Frame, times: list[str], keys: Sequence[str]) -> list[str]:
    """Columns of years or months are the time, unless they are too coarse to tell rows apart."""
    rows = _numbers(frame, times, keys)
    if not rows.select("series", "rank").is_duplicated().any():
        return times
    if (rows["step"] < 0).any():
        raise _out_of_order(times)
    return []


def _counter(frame: Frame, names: Sequence[str], keys: Sequence[str]) -> list[str]:
    """A column such as `t` or `week` is the time if it numbers the rows, and they need sorting."""
    for name in names:
        column = as_whole_numbers(frame[name])
        if not column.dtype.is_integer() or column.has_nulls() or column.n_unique() < 3:
            continue
        rows = _numbers(frame, [name], keys)
        if rows.select("series", "rank").is_duplicated().any():
            continue
        cyclic = is_date_part(frame[name])
        # December to January is one step back.
        backwards = rows.select((pl.col("step") < 0).sum().over("series").max()).item() > cyclic
        if (column.unique().sort().diff() == 1).all() and (backwards or not cyclic):
            return [name]
        if backwards and cyclic:
            raise _out_of_order([name])
    return []


def _out_of_order(names: Sequence[str]) -> HedgerowError:
    return HedgerowError(
        f"The rows are not in the order of {listing(names)}, which seems to hold the time but does "
        "not settle it. Name the column(s) of the time as `time` (--time) and of any series as "
        "`series`; or pass time='' to take rows as they lie."
    )


def columns_in(roles: Mapping[str, Any]) -> list[str]:
    """The names of the columns that have a role."""
    single = [roles.get(role) for role in ("target", "issued", "known", "floor", "cap")]
    several = [
        name for role in ("time", "series", "pool", "context") for name in roles.get(role, ())
    ]
    return [name for name in (*single, *several) if name and isinstance(name, str)]
