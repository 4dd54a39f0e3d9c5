"""A batch's rows and the ledger's as one set of columns."""

from collections.abc import Callable

import numpy as np

from hedgerow._engine.faults import LARGEST
from hedgerow._engine.scoring import PERCENTAGE
from hedgerow._engine.source import Source
from hedgerow._engine.workers import mapped
from hedgerow._job.batch import Batch, Clock
from hedgerow._job.codes import find_pairs, look_up, sort_by
from hedgerow._job.job import Job
from hedgerow._job.ledger import FOREVER, Columns, blank, column, stacked
from hedgerow._job.refusals import bad_outcome
from hedgerow._util.arrays import Codes, Flags, Floats, Ticks
from hedgerow._util.ticks import DATED
from hedgerow.errors import HedgerowError, StateError

CLOCKS = {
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
        raise StateError(f"The state has {CLOCKS[job.clock]}, but these rows have {CLOCKS[kind]}.")
    job.clock = kind
    for name, clock in [(settings.issued, batch.issued), (settings.known, batch.known)]:
        if name and not batch.time:
            raise HedgerowError(f"The column {name!r} needs a time column to be compared with.")
        if clock and clock.kind != kind and (clock.missing is None or not clock.missing.all()):
            raise HedgerowError(
                f"The column {name!r} has {CLOCKS[clock.kind]}, but the rows have {CLOCKS[kind]}."
            )


def gather_rows(job: Job, batch: Batch, series: Codes) -> tuple[Columns, Flags, Flags]:
    """The columns of all rows; which have forecasts; and which have no place in the window.

    Those are the batch's rows that are too old, and single rounds whose key was no time.
    """
    count, settings, ledger = batch.source.rows, job.settings, job.ledger
    _check_outcomes(job, batch)
    series = series.repeat(count) if batch.series is None else look_up(series, batch.series)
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
    elif "known" in ledger:
        rows["known"] = blank("known", count)
    if job.clock in DATED and (settings.rule.pooled or settings.level) and count:
        wall = time + rows["offset"] if "offset" in rows else time
        batch.inputs["clock"] = Source(wall[:, None, None])
    forecast = batch.source.has_values()
    if "bands" in batch.inputs:
        forecast |= batch.inputs["bands"].has_values()
    if not ledger:
        return rows, forecast, np.zeros(count, bool)
    apart = np.concatenate([_too_old(job, rows), column(ledger, "timed") == 0])
    rows = {name: np.concatenate([rows[name], column(ledger, name)]) for name in rows}
    if apart.any():
        _borrow_times(job, rows, apart)
    return rows, np.concatenate([forecast, ledger["experts"] > 0]) & ~apart, apart


def _too_old(job: Job, rows: Columns) -> Flags:
    settings, series, time = job.settings, rows["series"], rows["time"]
    too_old = time <= job.sealed[series]
    if settings.rule.pooled or (isinstance(settings.block, int) and settings.block > 1):
        # A series that lags its pool gets forecasts, but its history would be made in hindsight.
        too_old |= (time < job.oldest[job.pools_of(series)]) & ~np.isnan(rows["outcome"])
    if too_old.any():  # a few old rows are still remembered, such as those that are open
        ledger = job.ledger
        kept = (ledger["time"] <= time[too_old].max()) & (column(ledger, "timed") > 0)
        remembered = ledger["series"][kept], ledger["time"][kept]
        too_old[too_old] = find_pairs(*remembered, series[too_old], time[too_old]) < 0
    return too_old


def _borrow_times(job: Job, rows: Columns, apart: Flags) -> None:
    """Rows apart must add no step to their pool, so they take the time of another of its rows."""
    pool, lenders = job.pools_of(rows["series"]), np.flatnonzero(~apart)
    lender = np.full(len(job.pools), lenders[0] if len(lenders) else 0)
    lender[pool[lenders]] = lenders
    for name in rows.keys() & {"time", "offset"}:
        rows[name][apart] = rows[name][lender[pool[apart]]]


def check_outcomes(job: Job, outcomes: Floats, place: Callable[[int], str]) -> None:
    """Outcomes are checked on arrival, since one may wait many runs before it is learned."""
    loss, settings = job.settings.loss, job.settings
    # A rule that screens its input sets a huge value aside, which is better than stopping the job.
    largest = np.inf if getattr(settings.rule, "screen", None) else LARGEST
    least, most = (0, 1) if loss.on_probabilities and not settings.classes else (-largest, largest)
    wrong = mapped(lambda some: (some < least) | (some > most), outcomes)
    if loss.kind == PERCENTAGE:
        wrong |= outcomes == 0
    if wrong.any():
        row = int(wrong.argmax())
        raise bad_outcome(place(row), settings.target, outcomes[row], loss)


def _check_outcomes(job: Job, batch: Batch) -> None:
    outcomes, settings = batch.outcomes, job.settings
    check_outcomes(job, outcomes, batch.describe)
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


def sources(job: Job, batch: Batch, *, with_ledger: bool) -> dict[str, Source]:
    """The experts' "values" and each other input: of the batch's rows, then maybe the ledger's."""
    if not (with_ledger and job.ledger):
        return {"values": batch.source} | batch.inputs
    new = inputs_of(batch, slice(None)) | {"series": blank("series", batch.source.rows)}
    held = {n: c for n, c in job.ledger.items() if n.startswith(("series", "values", "inputs/"))}
    whole = stacked([new, held])
    return {n.removeprefix("inputs/"): Source(c) for n, c in whole.items() if n != "series"}


def inputs_of(batch: Batch, rows: Codes | slice) -> Columns:
    """What some rows brought, as the ledger's columns."""
    inputs = {f"inputs/{name}": source.take(rows) for name, source in batch.inputs.items()}
    return {"values": batch.source.take(rows)} | inputs
