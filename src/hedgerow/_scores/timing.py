"""A job's timing in one plain sentence."""

import numpy as np

from hedgerow._job.settings import Settings
from hedgerow._job.spans import Duration, Span
from hedgerow._util.arrays import Ticks
from hedgerow._util.plurals import counted
from hedgerow._util.ticks import DAY, HOUR, MINUTE, SECOND

_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "microsecond": 1}


def timing_sentence(
    settings: Settings, clock: str | None = None, offsets: Ticks | None = None
) -> str:
    """What was issued together, how soon an outcome was taken to be known, and whose day it is.

    `clock` is the job's, and `offsets` are its rows' distances from UTC, if they have any.
    """
    return (
        f"{_issuing(settings, _zone(settings, clock, offsets))}, and an outcome was taken to be "
        f"known {_knowing(settings)}."
    )


def _issuing(settings: Settings, zone: str) -> str:
    block = settings.block
    if isinstance(block, Duration):
        return f"Forecasts were issued {_length(block)} at a time, counted from midnight {zone}"
    spans = (settings.delay, settings.lag)
    days = f" (days end at midnight {zone})" * any(_follows_calendar(span) for span in spans)
    if settings.issued:
        return f"Forecasts were issued at the times in {settings.issued!r}{days}"
    return f"Forecasts were issued {_length(block)} at a time{days}"


def _knowing(settings: Settings) -> str:
    delay, block, waits = settings.delay, settings.block, []
    if isinstance(delay, Duration) or (delay and settings.issued):
        waits.append(f"{_length(delay)} after its time")
    elif delay:
        later = counted(delay, "more step" if block == 1 else "more block")
        waits.append(f"only after {later} had been forecast")
    if settings.lag:
        lag = settings.lag
        length = _length(lag) if isinstance(lag, Duration) else counted(lag, "time unit")
        waits.append(f"{length} after its time")
    if settings.known:
        waits.append(f"at the time in {settings.known!r}")
    if waits:
        return " or ".join(waits) + ", whichever is later" * (len(waits) > 1)
    if settings.issued:
        return "as soon as its time had come"
    return f"at once, before the next {'step' if block == 1 else 'block'} was forecast"


def _follows_calendar(span: Span | None) -> bool:
    return isinstance(span, Duration) and span.calendar


def _zone(settings: Settings, clock: str | None, offsets: Ticks | None) -> str:
    if settings.timezone:
        return f"in {settings.timezone.rpartition(' to ')[2]}"
    if clock != "zoned":
        return "on the time column's own clock"
    # Rows that were skipped carry an offset that no zone has.
    real = np.empty(0) if offsets is None else offsets[np.abs(offsets) < DAY]
    if not len(real):
        return "in the time column's own zone"
    return "in " + " or ".join(map(_utc, sorted({int(np.min(real)), int(np.max(real))})))


def _utc(offset: int) -> str:
    hours, minutes = divmod(abs(offset) // MINUTE, 60)
    return f"UTC{'+' if offset > 0 else '-'}{hours:02}:{minutes:02}" if offset else "UTC"


def _length(span: Span) -> str:
    if not isinstance(span, Duration):
        return counted(span, "step")
    if span.months:
        return counted(span.months, "month")
    units = [*_UNITS.items()][0 if span.calendar else 1 :]
    return next(counted(span.ticks // size, name) for name, size in units if span.ticks % size == 0)
