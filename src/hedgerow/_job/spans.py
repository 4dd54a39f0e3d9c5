"""Stretches of time: a count of steps, or a duration such as `"1d"`."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from hedgerow._util.arrays import Ticks
from hedgerow._util.checks import whole
from hedgerow._util.ticks import DAY, SECOND
from hedgerow.errors import HedgerowError

_MONTHS = {"y": 12, "year": 12, "q": 3, "quarter": 3, "mo": 1, "month": 1}
_TICKS = {
    **dict.fromkeys(["w", "week"], 7 * DAY),
    **dict.fromkeys(["d", "day"], DAY),
    **dict.fromkeys(["h", "hour"], 3600 * SECOND),
    **dict.fromkeys(["m", "min", "minute"], 60 * SECOND),
    **dict.fromkeys(["s", "sec", "second"], SECOND),
    "ms": 1000,
    "us": 1,
}
_MONDAY = 4 * DAY  # the first one after 1970-01-01
_LONGEST = 365_000 * DAY


@dataclass(frozen=True)
class Duration:
    """Months, or else microseconds. Days and longer follow the wall clock, so may have 23 hours."""

    months: int = 0
    ticks: int = 0
    calendar: bool = True

    def __str__(self) -> str:
        if self.months:
            return f"{self.months}mo"
        units = ["d"] if self.calendar else ["h", "m", "s", "us"]
        unit = next(unit for unit in units if self.ticks % _TICKS[unit] == 0)
        return f"{self.ticks // _TICKS[unit]}{unit}"

    def floor(self, wall: Ticks) -> Ticks:
        """The start of the period that holds each time. Weeks start on Monday."""
        if self.months:
            return _start_of(_month_of(wall) // self.months * self.months)
        origin = _MONDAY if self.ticks % (7 * DAY) == 0 else 0
        return (wall - origin) // self.ticks * self.ticks + origin

    def after(self, times: Ticks) -> Ticks:
        """Each time plus this duration. A month after 31 January is the end of February."""
        if not self.months:
            return times + self.ticks
        month = _month_of(times)
        days, clock = np.divmod(times - _start_of(month), DAY)
        start, end = _start_of(month + self.months), _start_of(month + self.months + 1)
        # The end of one month leads to the end of another, as monthly series are often stamped.
        at_end = times + DAY >= _start_of(month + 1)
        return np.where(at_end, end - DAY, np.minimum(start + days * DAY, end - DAY)) + clock


Span = int | Duration


def _month_of(ticks: Ticks) -> Ticks:
    return ticks.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def _start_of(months: Ticks) -> Ticks:
    return months.astype("datetime64[M]").astype("datetime64[us]").astype(np.int64)


def as_span(name: str, value: Any, least: int = 0) -> Span:
    """A count of at least `least`, or a duration, from a number, text or a `timedelta`."""
    if isinstance(value, np.timedelta64):
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, timedelta):
        ticks = value // timedelta(microseconds=1)
        value = Duration(ticks=ticks, calendar=ticks % DAY == 0)
    elif isinstance(value, str):
        value = _parse(name, value)
    if not isinstance(value, Duration):
        return whole(name, value, least=least)
    length = value.ticks or value.months * 31 * DAY
    if not least <= length <= _LONGEST:
        raise HedgerowError(f"{name} must be a positive duration of at most 1000 years.")
    return value if length else 0


def _parse(name: str, text: str) -> Span:
    if re.fullmatch(r"\s*-?\d+\s*", text):
        return int(text)
    # To pandas, M and MS are months; here they would be minutes and milliseconds.
    if (match := re.fullmatch(r"\s*(\d*)\s*([A-Za-z]+)\s*", text)) and match[2] not in ("M", "MS"):
        count, unit = int(match[1] or 1), match[2].lower()
        unit = unit.removesuffix("s") if len(unit) > 2 else unit
        if unit in _MONTHS:
            return Duration(months=count * _MONTHS[unit])
        if unit in _TICKS:
            return Duration(ticks=count * _TICKS[unit], calendar=_TICKS[unit] >= DAY)
    raise HedgerowError(
        f"{name} must be a count or a duration such as 30min, 6h, 1d, 1w or 1mo, not {text!r}."
    )
