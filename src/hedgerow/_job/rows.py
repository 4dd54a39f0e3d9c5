"""A batch's rows and the ledger's as one set of columns, and back."""

import numpy as np

from hedgerow._engine.faults import LARGEST
from hedgerow._engine.scoring import PERCENTAGE
from hedgerow._engine.workers import mapped
from hedgerow._job.batch import SEPARATOR, Batch, Clock
from hedgerow._job.codes import look_up, sort_by
from hedgerow._job.job import Columns, Job
from hedgerow._job.refusals import bad_outcome
from hedgerow._job.timing import FOREVER
from hedgerow._util.arrays import Codes, Flags, Ticks
from hedgerow.errors import HedgerowError, StateError

_CLOCKS = {
    "count": "no time column",
    "integer": "whole numbers as times",
    "decimal": "fractional numbers as times",
    "local": "dates without a time zone",
    "zoned": "dates with a time zone",
}


def check_clock(job: Job, batch: Batch) -> None:
    """Refuse times that cannot be compared with each other, or with the job's."""
    kind, settings = batch.time.kind if batch.time else "count", job.settings
    if job.clock not in (None, kind):
        raise StateError(
            f"The state has {_CLOCKS[job.clock]}, but these rows have {_CLOCKS[kind]}."
        )
    job.clock = kind
    for name, clock in [(settings.issued, batch.issued), (settings.known, batch.known)]:
        if name and not batch.time:
            raise HedgerowError(f"The column {name!r} needs a time column to be compared with.")
        if clock and clock.kind != kind and (clock.missing is None or not clock.missing.all()):
            raise HedgerowError(
                f"The column {name!r} has {_CLOCKS[clock.kind]}, but the rows have {_CLOCKS[kind]}."
            )


def gather_rows(job: Job, batch: Batch, series: Codes) -> tuple[Columns, Flags, Flags]:
    """The columns of all rows; which of them have forecasts; which of the batch's are too old."""
    count, settings, ledger = batch.source.rows, job.settings, job.ledger
    _check_outcomes(job, batch)
    series = np.full(count, series[0]) if batch.series is None else look_up(series, batch.series)
    time = batch.time.ticks if batch.time else _count(job, series)
    rows: Columns = {"series": series, "time": time, "outcome": batch.outcomes}
    rows["ticket"] = np.full(count, -1, np.int32)
    if job.clock == "zoned":
        rows["offset"] = _offsets(batch.time, count)
    if settings.issued:
        rows["issued"] = _ticks(batch.issued, np.full(count, FOREVER))
        if job.clock == "zoned":
            rows["issued_offset"] = _offsets(batch.issued, count)
    if settings.known:
        rows["known"] = _ticks(batch.known, time)
    forecast, too_old = batch.source.has_values(), np.zeros(count, bool)
    if "bands" in batch.inputs:
        forecast |= batch.inputs["bands"].has_values()
    if not ledger:
        return rows, forecast, too_old
    too_old = time < (oldest := job.oldest[job.pools_of(series)])
    if not settings.rule.pooled and (settings.block == 1 or not isinstance(settings.block, int)):
        # Nothing ties such a series to the rest, so one that is new or behind may catch up.
        too_old &= time <= job.latest[series]
    # Old rows must add no step, so they borrow the oldest one.
    rows["time"], forecast = np.where(too_old, oldest, time), forecast & ~too_old
    if "offset" in rows:
        rows["offset"] = np.where(too_old, FOREVER // 2, rows["offset"])
    rows = {name: np.concatenate([column, ledger[name]]) for name, column in rows.items()}
    if batch.truth and len(waiting := np.flatnonzero(np.isnan(ledger["outcome"]))):
        names = [
            SEPARATOR.join([job.pools[job.pool_of[index]], job.series[index]])
            for index in ledger["series"][waiting].tolist()
        ]
        rows["outcome"][count + waiting], known = batch.truth(names, ledger["time"][waiting])
        if known is not None and settings.known:
            rows["known"][count + waiting] = known
    return rows, np.concatenate([forecast, ledger["experts"] > 0]), too_old


def _check_outcomes(job: Job, batch: Batch) -> None:
    """Outcomes are checked on arrival, since one may wait many runs before it is learned."""
    outcomes, loss, settings = batch.outcomes, job.settings.loss, job.settings
    binary = loss.on_probabilities and not settings.classes
    least, most = (0, 1) if binary else (-LARGEST, LARGEST)
    wrong = mapped(lambda some: (some < least) | (some > most), outcomes)
    if loss.kind == PERCENTAGE:
        wrong |= outcomes == 0
    if wrong.any():
        row = int(wrong.argmax())
        raise bad_outcome(batch.describe(row), settings.target, outcomes[row], loss)
    if settings.known:
        undated = ~np.isnan(outcomes)
        if batch.known:
            undated &= False if batch.known.missing is None else batch.known.missing
        if undated.any():
            raise HedgerowError(
                f"{batch.describe(int(undated.argmax()))}, column {settings.known!r}: the outcome "
                "has no time at which it was known."
            )


def _count(job: Job, series: Codes) -> Ticks:
    """Number each series' rows in the order given, going on from the last batch."""
    order = sort_by(np.arange(len(series), dtype=np.int32), series)
    sizes, time = np.bincount(series, minlength=len(job.series)), np.empty(len(series), np.int64)
    time[order] = np.arange(len(series)) + np.repeat(job.counted - sizes.cumsum() + sizes, sizes)
    job.counted = job.counted + sizes
    return time


def _ticks(clock: Clock | None, otherwise: Ticks) -> Ticks:
    if clock is None:
        return otherwise
    return clock.ticks if clock.missing is None else np.where(clock.missing, otherwise, clock.ticks)


def _offsets(clock: Clock | None, count: int) -> Ticks:
    known = clock is not None and clock.offsets is not None
    return np.array(clock.offsets) if clock and known else np.zeros(count, np.int64)


def remembered(job: Job, batch: Batch, rows: Columns, outputs: Columns, kept: Codes) -> Columns:
    """The next ledger: the `kept` rows, with what they were given and what they returned."""
    if not len(kept):
        return {}
    count, new = batch.source.rows, kept < batch.source.rows
    ledger = {name: column[kept] for name, column in rows.items()}
    entries, fresh = kept[~new] - count, kept[new]
    if job.ledger:
        ledger["experts"][~new] = job.ledger["experts"][entries]
    latest = {"values": batch.source.take(fresh)} | {name: outputs[name][fresh] for name in outputs}
    for name in latest.keys() | ({"weights"} & job.ledger.keys()):
        like = latest[name] if name in latest else job.ledger[name]
        column = ledger[name] = np.full((len(kept), *like.shape[1:]), np.nan)
        if name in latest:
            column[new] = latest[name]
        if name in job.ledger:
            column[~new] = job.ledger[name][entries]
    return ledger
