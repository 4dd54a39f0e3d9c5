"""Decide which of a batch's rows get a forecast now."""

from dataclasses import dataclass

import numpy as np

from hedgerow._engine.source import Source
from hedgerow._job.batch import Batch
from hedgerow._job.codes import largest_by
from hedgerow._job.job import Job
from hedgerow._job.ledger import BEFORE_CHECKPOINT, Columns, blank
from hedgerow._job.matching import Matching
from hedgerow._job.timing import Timing
from hedgerow._util.arrays import Codes, Flags

_NONE = np.empty(0, np.int32)


@dataclass(frozen=True)
class Issues:
    issued: Flags
    """The rows that have a forecast, or get one now."""
    late: Flags
    """The batch's new rows that could only be forecast in hindsight."""
    redone: Codes
    """The batch's rows that are combined again, in place of their originals."""
    kept_back: Codes
    """The batch's rows whose values changed, but which keep their first forecast."""


def choose_issues(
    job: Job, batch: Batch, rows: Columns, matching: Matching, timing: Timing, forecast: Flags
) -> Issues:
    """Rows that are combined again take their originals' places in `matching`."""
    count, issued = batch.source.rows, forecast.copy()
    if not job.ledger or job.clock == "count":
        issued[matching.repeats] = False
        return Issues(issued, np.zeros(count, bool), _NONE, _NONE)
    has_outcome = ~np.isnan(rows["outcome"][:count])
    beyond_replay = forecast[count:] & (job.ledger["settle_order"] == BEFORE_CHECKPOINT)

    def overtaken(unit: Codes) -> Flags:
        """Whether the unit has learned, for good, an outcome that the row must not know."""
        due = timing.due[count:][beyond_replay]
        reached = largest_by(unit[count:][beyond_replay], due, len(job.series), 0)
        return np.asarray(timing.moment[:count] < reached[unit[:count]])

    hindsight = overtaken(rows["series"])
    if job.settings.rule.pooled:
        # A series that lags its pool still gets live forecasts, but no history made afterwards.
        hindsight |= overtaken(job.pools_of(rows["series"])) & has_outcome
    repeats, originals = matching.repeats, matching.originals
    redo = (matching.changed | matching.completed) & ~has_outcome[repeats]
    if matching.completed.any() and (job.settings.hub or "known" in rows):
        # Where outcomes are dated, the latest round is open even if some are already in hand.
        latest = largest_by(rows["series"][forecast], timing.moment[forecast], len(job.series), 0)
        is_latest = timing.moment[repeats] == latest[rows["series"][repeats]]
        redo |= matching.completed & ~matching.changed & is_latest
    redo &= ~hindsight[repeats]
    kept_back = repeats[matching.changed & ~redo]
    if redo.any():
        _complete(job, batch, repeats[redo], originals[redo] - count)
        successor = np.arange(len(forecast), dtype=np.int32)
        successor[originals[redo]] = repeats[redo]
        issued[originals[redo]], rows["ticket"][originals[redo]] = False, -1
        matching.order, matching.originals = successor[matching.order], successor[originals][~redo]
        matching.repeats = repeats[~redo]
    issued[matching.repeats] = False
    late = issued[:count] & hindsight
    issued[:count] &= ~late
    return Issues(issued, late, repeats[redo], kept_back)


def _complete(job: Job, batch: Batch, rows: Codes, entries: Codes) -> None:
    """Fill the gaps in the batch's `rows` with what their `entries` in the ledger were given."""

    def filled(source: Source | None, name: str) -> Source:
        held = job.ledger[name][entries]
        if source is None:
            values = blank(name, batch.source.rows, *held.shape[1:])
            values[rows] = held
        else:
            values = source.take(slice(None))
            values[rows] = np.where(np.isnan(values[rows]), held, values[rows])
        return Source(values)

    batch.source = filled(batch.source, "values")
    for name in job.ledger:
        if (key := name.removeprefix("inputs/")) != name:
            batch.inputs[key] = filled(batch.inputs.get(key), name)
