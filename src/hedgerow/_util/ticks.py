"""Times as ordered integers, and back.

Whole numbers stand for themselves, dates count microseconds since 1970 (in UTC when zoned), and
fractional numbers are their own bits, made to sort as they do.
"""

from datetime import UTC, datetime, timedelta

import numpy as np

from hedgerow._util.arrays import Floats, Ticks

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
DATED = ("local", "zoned")
_EPOCH, _EPOCH_UTC = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_MAGNITUDE_BITS = np.int64(2**63 - 1)


def _flip_negatives(bits: Ticks) -> Ticks:
    """It is its own inverse."""
    return bits ^ ((bits >> 63) & _MAGNITUDE_BITS)


def decimal_ticks(times: Floats) -> Ticks:
    return _flip_negatives((times + 0.0).view(np.int64))  # adding 0 turns -0.0 into 0.0


def decimal_times(ticks: Ticks) -> Floats:
    return _flip_negatives(ticks).view(np.float64)


def time_of(tick: int, kind: str | None) -> datetime | float:
    if kind in DATED:
        return (_EPOCH_UTC if kind == "zoned" else _EPOCH) + int(tick) * _TICK
    return decimal_times(np.array([tick], np.int64)).item() if kind == "decimal" else int(tick)


def tick_of(time: datetime) -> int:
    """The inverse of `time_of`, for a date."""
    return (time - (_EPOCH_UTC if time.tzinfo else _EPOCH)) // _TICK


def show_time(tick: int, kind: str) -> str:
    """Spell a tick for a message."""
    if not isinstance(time := time_of(tick, kind), datetime):
        return str(time)
    text = time.replace(tzinfo=None).isoformat(" ").removesuffix(":00")
    return f"{text} UTC" if kind == "zoned" else text.removesuffix(" 00:00")
