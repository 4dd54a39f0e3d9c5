"""The keys of single rounds. A key that is a time names the same row as a table does."""

from collections.abc import Callable, Hashable
from datetime import UTC, date, datetime
from numbers import Integral, Real
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from hedgerow._job.batch import Batch
from hedgerow._job.codes import find_pairs
from hedgerow._job.job import BY_SERIES, Job
from hedgerow._job.ledger import FOREVER, ISSUED_LIVE, column
from hedgerow._job.matching import differs
from hedgerow._util.ticks import SECOND, decimal_ticks, tick_of
from hedgerow.errors import HedgerowError

_READERS: dict[str, Callable[[str], Hashable]] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "datetime64": np.datetime64,
    "UUID": UUID,
}


class Key(NamedTuple):
    name: Hashable
    """The same for all spellings of one time."""
    kind: str | None = None
    """Its kind of time, as a job's `clock`; None if it is no time."""
    tick: int = 0
    offset: int = 0


def read_key(key: Hashable, job: Job) -> Key:
    if type(key) is int and job.clock != "decimal" and abs(key) < 2**62:
        return tuple.__new__(Key, (key, "integer", key, 0))
    if type(key) is datetime and key.tzinfo is None and not job.settings.timezone:
        return tuple.__new__(Key, (key, "local", tick_of(key), 0))
    if (time := _as_datetime(key)) is not None:
        return _dated(time, job)
    if isinstance(key, bool) or not isinstance(key, Real) or not abs(key) < 2**62:
        return Key(key)
    if job.clock != "decimal" and (isinstance(key, Integral) or float(key).is_integer()):
        return Key(key, "integer", int(key))
    return Key(key, "decimal", decimal_ticks(np.array([key], float)).item())


def _as_datetime(key: Hashable) -> datetime | None:
    if isinstance(key, datetime):
        return key if key == key else None
    # Digits alone are more likely an order's number than a date.
    is_text = isinstance(key, str) and key[:4].isdigit() and key[4:5] == "-"
    if is_text or isinstance(key, date | np.datetime64):
        text = str(key.astype("datetime64[us]") if isinstance(key, np.datetime64) else key)
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return None
    return None


def _dated(time: datetime, job: Job) -> Key:
    stored, _, zone = (job.settings.timezone or "").rpartition(" to ")
    if stored and not time.tzinfo:
        time = time.replace(tzinfo=ZoneInfo(stored))
    if not time.tzinfo:
        return Key(time, "local", tick_of(time))
    local = time.astimezone(ZoneInfo(zone)) if zone else time
    offset = local.utcoffset()
    assert offset is not None
    # In its own zone, the two hours at a clock change would compare equal.
    return Key(time.astimezone(UTC), "zoned", tick_of(time), int(offset.total_seconds()) * SECOND)


def recognise_rounds(job: Job, batch: Batch) -> None:
    """Make single rounds the same rows as those of a batch, whose clock the job has just taken."""
    ledger = job.ledger
    if job.key_clock not in (None, job.clock):  # the keys were not this job's times after all
        for name in ("sealed", "sealed_from", "sealed_count", "sealed_sum", "latest"):
            setattr(job, name, np.full(len(job.series), BY_SERIES[name]))
        job.ledger = ledger = ledger and ledger | {"timed": np.zeros_like(column(ledger, "timed"))}
    job.key_clock = None
    if not (job.settings.issued and "live" in ledger and batch.time):
        return
    # A round has no issue time. It gets that of a row that repeats it, or else the last moment.
    time, issued = ledger["time"], column(ledger, "issued").copy()
    is_round = (ledger["live"] & ISSUED_LIVE > 0) & (column(ledger, "timed") > 0)
    unstated = np.flatnonzero(is_round & ((issued == FOREVER) | (issued == time - 1)))
    issued[unstated] = time[unstated] - 1
    if len(unstated) and batch.issued:
        index = {(name, job.pools[job.pool_of[at]]): at for at, name in enumerate(job.series)}
        names = zip(batch.series_names, batch.pool_names, strict=True)
        series = np.array([index.get(each, -1) for each in names], np.int32)
        series = series.repeat(batch.source.rows) if batch.series is None else series[batch.series]
        found = find_pairs(ledger["series"][unstated], time[unstated], series, batch.time.ticks)
        rows, entries = np.flatnonzero(found >= 0), unstated[found[found >= 0]]
        given = batch.source.take(rows)
        same = ~(differs(given, ledger["values"][entries]) & ~np.isnan(given)).any(axis=(1, 2))
        same &= ~np.isnan(given).all(axis=(1, 2))
        if batch.issued.missing is not None:
            same &= ~batch.issued.missing[rows]
        issued[entries[same]] = batch.issued.ticks[rows[same]]
    job.ledger = ledger | {"issued": issued}


def plain_key(key: Hashable) -> Any:
    """A key as JSON data."""
    key = key.item() if isinstance(key, np.generic) and key.dtype.kind != "M" else key
    if isinstance(key, tuple):
        return [plain_key(item) for item in key]
    for kind in (datetime, date, np.datetime64, UUID):
        if isinstance(key, kind):
            return {kind.__name__: str(key)}
    if key is None or isinstance(key, str | int | float):
        return key
    raise HedgerowError(f"The key {key!r} cannot be saved: use text, numbers, dates or tuples.")


def read_plain_key(plain: Any) -> Hashable:
    if isinstance(plain, dict):
        ((kind, text),) = plain.items()
        return _READERS[kind](text)
    return tuple(map(read_plain_key, plain)) if isinstance(plain, list) else plain
