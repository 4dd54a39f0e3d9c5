"""Alerts about what became of a run's rows."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hedgerow._job.batch import Outcomes, joined
from hedgerow._job.job import Job
from hedgerow._job.labels import series_label
from hedgerow._job.ledger import FOREVER, NEVER
from hedgerow._job.sealing import are_sealed, compare_sealed
from hedgerow._job.suspects import NO_FORECAST
from hedgerow._job.window import leaps
from hedgerow._util.arrays import Codes, Flags, Ticks, has_nan
from hedgerow._util.ticks import show_time, time_of
from hedgerow.alerts import Alert

if TYPE_CHECKING:
    from hedgerow._job.run import Run

_WIDEN = "A longer window (--window) would reach further back."
UNLEARNED = f"revised too late to be replayed, so the earlier value stays learned. {_WIDEN}"


def _in_series(name: object) -> str:
    return "" if name is None else f" in series {series_label(name)!r}"


def about(job: Job, kind: str, series: Codes, time: Ticks, noun: str, what: str) -> list[Alert]:
    """One alert for all these rows, which names the earliest; none if there are no rows."""
    if not len(series):
        return []
    first, is_counted = np.lexsort((series, time))[0], job.clock in ("count", None)
    name, tick = job.series_name(series[first]), int(time[first])
    shown = f"row {tick + 1}" if is_counted else show_time(tick, str(job.clock))
    place = shown + _in_series(name)
    which = f"{len(series):,} {noun}s, from" if len(series) > 1 else f"The {noun} for"
    which = "At" if is_counted and len(series) == 1 else which
    when = None if is_counted else time_of(tick, job.clock)
    return [Alert(kind, f"{which} {place}: {what}", name, when)]


def about_rows(run: "Run", kind: str, rows: Any, what: str) -> list[Alert]:
    if "series" not in run.rows:
        time = rows + run.job.counted[0] - len(run.regret)
        return about(run.job, kind, np.zeros(len(time), np.int32), time, "row", what)
    return about(run.job, kind, run.rows["series"][rows], run.rows["time"][rows], "row", what)


def unmatched_retractions(job: Job, unplaced: Outcomes | None) -> list[Alert]:
    """Retractions of times for which the job has no row, nor ever had."""
    if unplaced is None:
        return []
    series, time = unplaced.series, unplaced.time
    stray = np.isnan(unplaced.value) & ~are_sealed(job, series, time)
    what = "the job has no such row, so nothing was withdrawn."
    return about(job, "unmatched_retraction", series[stray], time[stray], "retraction", what)


def old_row_alerts(run: "Run", too_old: Flags, unplaced: Outcomes | None) -> list[Alert]:
    """Rows and outcomes from before the window, unless they are just the same history again."""
    job, batch, rows = run.job, run.batch, np.flatnonzero(too_old)
    if not len(rows) and unplaced is None:
        return []
    series, time = run.rows["series"][rows], batch.time.ticks[rows] if batch.time else rows
    parts = [] if unplaced is None else [unplaced]
    if not batch.truth:
        given = Outcomes(series, time, np.full(len(rows), FOREVER), batch.outcomes[rows])
        parts.insert(0, given.where(~np.isnan(given.value)))
    old = joined(parts)
    is_whole, is_revised = compare_sealed(job, old)
    alerts = []
    if is_revised.any():
        name = job.series_name(int(is_revised.argmax()))
        message = f"An outcome before the window{_in_series(name)} is {UNLEARNED}"
        alerts.append(Alert("unlearned_revision", message, name))
    # A version with a date is news only if it came out after the last run.
    doubtful = are_sealed(job, old.series, old.time) & (old.known > job.latest[old.series])
    doubtful &= ~is_whole[old.series]
    what = f"older than the window, so any revision or retraction was not learned. {_WIDEN}"
    where = old.series[doubtful], old.time[doubtful]
    alerts += about(job, "unlearned_revision", *where, "outcome", what)
    was_combined = is_whole[series] & are_sealed(job, series, time)
    blank = batch.source.has_values()[rows] & ~was_combined
    what = f"older than the window, and left without a forecast. {_WIDEN}"
    return alerts + about(job, "too_old", series[blank], time[blank], "row", what)


def run_alerts(run: "Run") -> list[Alert]:
    """Those that take a pass over the rows, and so are looked for only when asked."""
    job, count, ordering = run.job, run.batch.source.rows, run.ordering
    alerts = _unanswered(run) if count else []
    if ordering is None:
        return alerts
    if run.unlearned is not None:
        alerts += about_rows(run, "unlearned_revision", run.unlearned, UNLEARNED)
    if job.ledger and run.expired and run.window:
        expired = np.flatnonzero(run.window.expired[count:]) + count
        what = "no outcome came within the window, so the forecast was never scored."
        alerts += about_rows(run, "expired", expired, what)
    for step in leaps(job, ordering.steps)[:10]:
        at_leap = np.flatnonzero((ordering.steps.of_row[:count] == step) & ordering.issued[:count])
        before = show_time(ordering.steps.time[step - 1], str(job.clock))
        what = f"far later than the time before it, {before}. Check that it is not mistyped."
        alerts += about_rows(run, "time_leap", at_leap, what)
    return alerts


def _unanswered(run: "Run") -> list[Alert]:
    """The rows that want a forecast, and that no expert gave one."""
    forecast, count = run.outputs["forecast"], run.batch.source.rows
    if not has_nan(forecast.reshape(-1)):
        return []
    blank = np.isnan(forecast).all(axis=1)
    if run.skipped is not None:
        blank &= ~run.skipped
    # A row that has only an outcome is there to deliver it.
    wanted = np.isnan(run.rows["outcome"][:count]) | run.batch.source.has_values()
    if run.batch.retractions:
        wanted &= run.rows["version"][:count] == NEVER
    return about_rows(run, "no_forecast", np.flatnonzero(blank & wanted), NO_FORECAST)
