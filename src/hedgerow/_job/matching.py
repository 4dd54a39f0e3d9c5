"""Set a batch beside the ledger: which rows are new, and which repeat.

Rows are numbered with the batch's first, then the ledger's. A row is identified by its series,
its time and its issue time.
"""

from dataclasses import dataclass, field

import numpy as np

from hedgerow._engine.workers import in_pieces
from hedgerow._job.batch import Batch
from hedgerow._job.codes import look_up, ranks, run_starts, sort_by
from hedgerow._job.job import Job
from hedgerow._job.ledger import FOREVER, Columns, blank, column
from hedgerow._job.timing import Timeline
from hedgerow._util.arrays import Codes, Flags, Floats, Ticks
from hedgerow.errors import HedgerowError

_SAMPLE = 50_000


def _no_rows() -> Codes:
    return np.empty(0, np.int32)


@dataclass
class Matching:
    order: Codes
    """The rows that count, sorted by series, time and issue time."""
    repeats: Codes = field(default_factory=_no_rows)
    """The batch's rows that stand for another, whose forecast they return."""
    originals: Codes = field(default_factory=_no_rows)
    """Those other rows."""
    changed: Flags = field(default_factory=lambda: np.empty(0, bool))
    """For each repeat, whether its experts' values differ from those that were combined."""
    completed: Flags = field(default_factory=lambda: np.empty(0, bool))
    """For each repeat, whether it adds to its row, as an expert that had given no value does."""
    candidates: Codes | None = None
    """`order` with the repeats still in it; None if no two rows share a series and time."""
    as_given: bool = False
    """Whether each series' rows came in order of time, and are all that count."""


class DuplicateRows(HedgerowError):
    """Two rows of one batch have the same identity."""


def imply_issue_times(job: Job, rows: Columns, steps: Timeline, unstated: Flags) -> None:
    """Forecasts that come without an issue time were issued at the step before their first."""
    series, first = rows["series"][unstated], np.full(len(job.series), len(steps.time))
    np.minimum.at(first, series, steps.of_row[unstated].astype(np.int64))
    earlier = _issues_starting_at(job, rows, steps, first)[series]
    first = first[series]
    before, opens = np.maximum(first - 1, 0), first == steps.first[first]
    rows["issued"][unstated] = np.where(opens, steps.time[first] - 1, steps.time[before])
    if "issued_offset" in rows:
        rows["issued_offset"][unstated] = (steps.wall - steps.time)[np.where(opens, first, before)]
    # Late outcomes may have filled a gap since, but a frame that comes again is the same frame.
    again = np.flatnonzero(unstated)[earlier >= 0]
    for name in {"issued", "issued_offset"} & rows.keys():
        rows[name][again] = rows[name][earlier[earlier >= 0]]


def _issues_starting_at(job: Job, rows: Columns, steps: Timeline, first: Ticks) -> Codes:
    """By series: the row that opens its latest remembered issue to start at step `first`, or -1."""
    found = np.full(len(first), -1, np.int32)
    if job.ledger:
        series, step = rows["series"], steps.of_row
        remembered = job.ledger["experts"] * column(job.ledger, "timed")
        held = (np.flatnonzero(remembered) + len(series) - len(remembered)).astype(np.int32)
        held = held[step[held] <= first[series[held]]]
        # The ledger is in order of series and time, and this sort is stable.
        held = held[np.argsort(rows["issued"][held], kind="stable")]
        heads = held[run_starts(rows["issued"][held], series[held])]
        heads = heads[step[heads] == first[series[heads]]]
        np.maximum.at(found, series[heads], heads)
    return found


def match(
    job: Job, batch: Batch, rows: Columns, steps: Timeline, forecast: Flags, candidates: Codes
) -> Matching:
    """Match the `candidates`, which list the ledger's rows first."""
    count, series, step = batch.source.rows, rows["series"], steps.of_row
    if "issued" not in rows and not job.ledger:
        # The first rows show a shuffled table for what it is, before all are sorted in vain.
        likely = count <= _SAMPLE or _rises(sort_by(candidates[:_SAMPLE], series), series, step)
        if likely and _rises(order := sort_by(candidates, series), series, step):
            return Matching(order, as_given=True)
    issue = [ranks(rows["issued"])[1]] if "issued" in rows else []
    bare = ~forecast
    bare[count:] = False
    order = sort_by(candidates, series, step, *issue, bare.astype(np.int32))
    new_time = run_starts(look_up(series, order), look_up(step, order))
    if new_time.all():
        return Matching(order)
    # One identity may have the ledger's row, the batch's forecasts, then a bare outcome.
    new_row = new_time | run_starts(look_up(issue[0], order)) if issue else new_time
    again = np.flatnonzero(~new_row)
    first, second = order[again - 1], order[again]
    alike = (first < count) & (bare[first] == bare[second])
    if job.settings.known:  # outcomes alone may come in several versions
        alike &= ~bare[first] | (rows["known"][first] == rows["known"][second])
    if len(twice := np.flatnonzero(alike)):
        raise DuplicateRows(
            f"{batch.describe(second[twice[0]])} is a duplicate of row {first[twice[0]] + 1}. "
            "Remove one, or name the column that tells them apart as `series` or `issued`."
        )
    # A remembered row without a forecast only held a place, which the batch's row takes over.
    replaced = again[~forecast[first] & (first >= count)] - 1
    leads = new_row.copy()
    leads[replaced], leads[replaced + 1] = False, True
    if issue:
        # An outcome with no issue time sorts last, and stands for its time's latest forecast.
        undated = rows["issued"][order] == FOREVER
        leads &= ~(undated & ~undated[np.flatnonzero(new_time)][np.cumsum(new_time) - 1])
    leader = order[np.maximum.accumulate(np.where(leads, np.arange(len(order)), 0))]
    follows = ~leads & (order < count)
    repeats, originals = order[follows], leader[follows]
    changed, completed = forecast[repeats], forecast[repeats]
    compared = _compared(job, batch, repeats[changed], originals[changed] - count)
    changed[changed], completed[completed] = (each.any(axis=1) for each in compared)
    return Matching(order[leads], repeats, originals, changed, completed, order)


def _rises(order: Codes, series: Codes, step: Codes) -> bool:
    """Whether each series' steps ascend, in rows that are sorted by series."""

    def check(piece: slice) -> bool:
        rows = order[piece.start : piece.stop + 1]
        steps = step.take(rows)
        falls = np.flatnonzero(steps[1:] <= steps[:-1])
        return bool((series[rows[falls]] != series[rows[falls + 1]]).all())

    return all(in_pieces(len(order), check))


def differs(given: Floats, held: Floats) -> Flags:
    """Whether numbers differ by more than writing them to text and reading them again explains."""
    with np.errstate(invalid="ignore"):
        is_close = (np.abs(given - held) <= 1e-13 * np.abs(given)) & np.isfinite(given)
    return np.asarray(~is_close & (given != held))


def _compared(job: Job, batch: Batch, repeats: Codes, entries: Codes) -> tuple[Flags, Flags]:
    """By repeat and expert: whether a value has changed, and whether one is given only now."""
    if not len(repeats):
        return (nothing := np.empty((0, len(job.experts)), bool)), nothing
    given, held = batch.source.take(repeats), job.ledger["values"][entries]
    new, was_absent = differs(given, held) & ~np.isnan(given), np.isnan(held)
    return np.any(new & ~was_absent, axis=1), np.any(new & was_absent, axis=1)


def have_new_inputs(job: Job, batch: Batch, matching: Matching) -> Flags:
    """For each repeat, whether it brings another context, limit, band or degree of waking."""
    count, is_new = batch.source.rows, np.zeros(len(matching.repeats), bool)
    places = np.flatnonzero(matching.originals >= count)
    places = places[batch.source.has_values()[matching.repeats[places]]]
    for name in batch.inputs.keys() - {"clock"} if len(places) else ():
        given, held = batch.inputs[name].take(matching.repeats[places]), f"inputs/{name}"
        entries = matching.originals[places] - count
        earlier = job.ledger[held][entries] if held in job.ledger else blank(held, *given.shape)
        is_new[places] |= (differs(given, earlier) & ~np.isnan(given)).any(axis=(1, 2))
    return is_new


def refuse_change(job: Job, batch: Batch, matching: Matching) -> HedgerowError:
    """The error for the first repeat whose values changed."""
    repeats, entries = matching.repeats[matching.changed], matching.originals[matching.changed]
    first = [repeats.argmin()]
    expert = _compared(job, batch, repeats[first], entries[first] - batch.source.rows)[0].argmax()
    return HedgerowError(
        f"{batch.describe(repeats.min())}, column {job.experts[expert]!r}: the value has changed "
        "since this row was combined. To combine it again if its outcome is still to come, and "
        "otherwise keep its first forecast, pass reissue=True (--reissue)."
    )
