"""Which columns hold the outcome, the times and the keys."""

from collections.abc import Collection, Mapping
from typing import Any

from hedgerow._job.settings import Settings, read_settings
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.frames import Frame
from hedgerow.tables.times import holds_clock_times, holds_dates

_USUAL = {"time": ("time", "ds"), "series": ("series", "unique_id"), "issued": ("cutoff",)}
# Serial days, 20240131 or epoch seconds: numbers that order the rows as dates would.
_NUMBERED_TIMES = ("date", "datetime", "timestamp", "period")


def find_roles(
    frame: Frame, given: Mapping[str, Any], saved: Settings | None, spoken_for: Collection[str]
) -> dict[str, Any]:
    """`given`, with the usual columns in the roles that neither it nor `saved` fills."""
    roles = dict(given)
    known = roles.get("known")
    if known and frame.find(known) is None and not (saved and saved.known == known):
        roles |= read_settings({"lag": roles.pop("known")})
    taken = {frame.find(name) for name in (*spoken_for, *columns_in(roles))}
    taken |= {frame.find(name) for name in columns_in(vars(saved) if saved else {})}
    for role, usual in _USUAL.items():
        if role in roles or (saved and getattr(saved, role)):
            continue
        found = [name for name in map(frame.find, usual) if name and name not in taken]
        if role == "time":
            found = _time_columns(frame, found, taken | {frame.find("cutoff")})
        if found:
            roles[role] = (
                found[0] if role == "issued" else tuple(found[: 2 if role == "time" else 1])
            )
    return roles


def _time_columns(frame: Frame, named: list[str], taken: Collection[str | None]) -> list[str]:
    """Any dates order the rows: a shuffled file, taken as it lies, looks ahead."""
    clocks = [name for name in named if holds_clock_times(frame[name])]
    if len(named) > len(clocks):
        return [name for name in named if name not in clocks][:1]
    dates = [name for name in frame.names if name not in taken and holds_dates(frame[name])]
    numbered = (name for name in map(frame.find, _NUMBERED_TIMES) if name and name not in taken)
    dates = dates or [name for name in numbered if frame[name].dtype.is_numeric()][:1]
    if len(dates) > 1:
        raise HedgerowError(
            f"The columns {listing(dates)} all hold dates. Name the one forecast as `time` "
            "(--time), and any time of issue as `issued`; or pass time='' to take rows as they lie."
        )
    return dates and dates + clocks[:1]


def columns_in(roles: Mapping[str, Any]) -> list[str]:
    """The names of the columns that have a role."""
    single = [roles.get(role) for role in ("target", "issued", "known", "floor", "cap")]
    several = [
        name for role in ("time", "series", "pool", "context") for name in roles.get(role, ())
    ]
    return [name for name in (*single, *several) if name and isinstance(name, str)]
