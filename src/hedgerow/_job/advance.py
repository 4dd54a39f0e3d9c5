"""Move a job on by one batch of rows."""

import numpy as np

from hedgerow._engine.rows import MARKS
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.workers import fill
from hedgerow._job.batch import Batch
from hedgerow._job.events import run_in_order, run_schedule
from hedgerow._job.issues import Issues, choose_issues
from hedgerow._job.job import Job
from hedgerow._job.keys import recognise_rounds
from hedgerow._job.ledger import BEFORE_CHECKPOINT, FOREVER, NEVER, column, open_rows
from hedgerow._job.matching import (
    Matching,
    have_new_inputs,
    imply_issue_times,
    match,
    refuse_change,
)
from hedgerow._job.notices import about_rows, old_row_alerts, unmatched_retractions
from hedgerow._job.outcomes import Changes, gather_outcomes
from hedgerow._job.replay import misplaced_units, replay
from hedgerow._job.rows import check_clock, gather_rows
from hedgerow._job.run import Run, start_run
from hedgerow._job.running import keep_bands_apart
from hedgerow._job.timing import Ordering, Timeline, time_rows
from hedgerow._util.arrays import Codes, Flags, has_nan
from hedgerow.rules.running import carried_forward


def advance(job: Job, batch: Batch, *, keep_weights: bool, reissue: bool = False) -> Run:
    """Issue the batch's new rows and learn what is due. The job is spoiled if this raises."""
    settings, count = job.settings, batch.source.rows
    if count:
        check_clock(job, batch)
        recognise_rounds(job, batch)
    if count and job.clock == "count":
        _end_log(job)
    elif job.series:
        job.start_log()
    series = job.enrol(batch.series_names, batch.pool_names) if count else job.pool_of[:0]
    plain = job.clock == "count" and len(job.series) == 1 and not job.ledger and count
    if plain and settings.settles_at_once and not has_nan(batch.outcomes):
        run = _advance_at_once(job, batch, keep_weights)
    else:
        run = _advance_in_order(job, batch, series, keep_weights, reissue)
    if "bands" in run.outputs:
        keep_bands_apart(job, run.outputs)
    return run


def without_rows(job: Job) -> Run:
    """Bring a job up to date with its own ledger: replay the rows that are "stale" in it."""
    nothing = Batch.empty(job.settings.widths["forecast"], len(job.experts))
    return advance(job, nothing, keep_weights=False)


def knowing_all_versions(job: Job) -> Job:
    """The job once the versions that were waiting for their dates have taken effect."""
    ledger = dict(job.ledger)
    if "later_known" not in ledger:
        return job
    dates, _ = ledger.pop("later_known"), ledger.pop("later_values")
    ledger["stale"] = is_waiting = dates[:, 0] < FOREVER
    ledger["learned"] = np.where(is_waiting, ledger["outcome"], ledger["learned"])
    latest = dates.max(axis=1, where=dates < FOREVER, initial=NEVER)
    job.ledger = ledger | {"version": np.maximum(column(ledger, "version"), latest)}
    return without_rows(job).finish()


def _end_log(job: Job) -> None:
    """Rows that are only counted are not logged, so nothing before them can be replayed."""
    if job.checkpoint:
        job.checkpoint, job.ledger = {}, open_rows(job.ledger)
        if job.ledger:
            job.ledger["issue_order"].fill(BEFORE_CHECKPOINT)


def _advance_at_once(job: Job, batch: Batch, keep_weights: bool) -> Run:
    """One series whose rows all settle at once needs no schedule, and leaves no row to remember."""
    count = batch.source.rows
    run = start_run(job, batch, {"outcome": batch.outcomes}, keep_weights, np.empty(count))
    run_schedule(run, job.memories, Schedule.immediate(count), run.rows)
    job.counted[0] += count
    if has_nan(run.regret):
        if run.trace is not None:
            run.trace[np.isnan(run.regret)] = np.nan
        run.regret = carried_forward(run.regret)
    return run


def _advance_in_order(
    job: Job, batch: Batch, series: Codes, keep_weights: bool, reissue: bool
) -> Run:
    settings, count, ledger = job.settings, batch.source.rows, job.ledger
    rows, forecast, apart = gather_rows(job, batch, series)
    steps = Timeline.of(job.pools_of(rows["series"]), rows["time"], rows.get("offset"))
    if settings.issued and (unstated := forecast & (rows["issued"] == FOREVER)).any():
        imply_issue_times(job, rows, steps, unstated)
    candidates, timed = np.arange(len(forecast), dtype=np.int32), np.ones(len(forecast), bool)
    if ledger:
        candidates, timed[count:] = np.roll(candidates, -count), ~apart[count:]
        candidates = candidates[~apart[candidates]]
    matching = match(job, batch, rows, steps, forecast, candidates)
    if matching.changed.any() and not reissue:
        raise refuse_change(job, batch, matching)
    if reissue:
        matching.completed |= have_new_inputs(job, batch, matching)
    changes = gather_outcomes(job, batch, rows, matching)
    timing = time_rows(job, rows, steps, forecast)
    if timing.position is not None:
        # A row settles where it was issued, even if rows before it have left the ledger since.
        rows["position"], timing.position[count:] = timing.position, column(ledger, "position")
        for memory in job.memories.values():
            memory.grow(positions=int(timing.position.max(initial=0)) + 1)
    issues = choose_issues(job, batch, rows, matching, timing, forecast)
    run = start_run(job, batch, rows, keep_weights, np.empty(len(forecast)))
    fill(run.regret, np.nan)
    run.regret[count:] = column(ledger, "regret")
    if run.trace is not None:
        run.trace.fill(np.nan)
    run.ordering = ordering = Ordering(matching.order, steps, timing, issues.issued, timed)
    misplaced = misplaced_units(run, ordering, issues.redone)
    stale = np.zeros_like(misplaced)
    if "stale" in ledger:
        job.ledger = {name: values for name, values in ledger.items() if name != "stale"}
        stale[job.units_of(ledger["series"][ledger["stale"]])] = True
    if len(changes.versions.row) or stale.any() or misplaced.any():
        replay(run, ordering, changes.versions, misplaced, stale)
    else:
        run_in_order(run, ordering, matching.as_given)
    _fill_in(run, matching, issues.issued)
    _account(run, matching, issues, changes, forecast, apart[:count])
    return run


def _fill_in(run: Run, matching: Matching, issued: Flags) -> None:
    """Give the rows that were not combined now their earlier results, or empty ones."""
    count, ledger, order = run.batch.source.rows, run.job.ledger, matching.order
    idle, earlier = np.flatnonzero(~issued[:count]), matching.originals >= count
    for name, output in run.outputs.items():
        output[idle] = np.nan
        output[matching.repeats[~earlier]] = output[matching.originals[~earlier]]
        if name in ledger:
            output[matching.repeats[earlier]] = ledger[name][matching.originals[earlier] - count]
    if len(run.regret) and has_nan(run.regret):
        series = run.rows["series"][order]
        starts = np.searchsorted(series, np.arange(len(run.job.series)))[series]
        run.regret[order] = carried_forward(run.regret[order], starts)
        run.regret[matching.repeats] = run.regret[matching.originals]


def _account(
    run: Run, matching: Matching, issues: Issues, changes: Changes, forecast: Flags, too_old: Flags
) -> None:
    """Count what became of the rows, and raise the alerts that need what only this run knows."""
    job, count, ledger = run.job, run.batch.source.rows, run.job.ledger
    run.skipped, run.revisions = too_old | issues.late, changes.revisions
    unmatched = ~(forecast[:count] | too_old)
    unmatched[unmatched] = ~np.isnan(run.batch.outcomes[unmatched])
    unmatched[matching.repeats[forecast[matching.originals]]] = False
    run.counts = {
        "repeated": int(np.count_nonzero(forecast[matching.repeats])),
        "recombined": len(issues.redone),
        "too_old": int(np.count_nonzero(too_old)),
        "too_late": int(np.count_nonzero(issues.late)) + len(issues.kept_back),
        "revised": changes.revisions.count if changes.revisions else 0,
        "retracted": changes.retracted,
        "unmatched": int(np.count_nonzero(unmatched)),
    }
    run.notices = unmatched_retractions(job, changes.unplaced)
    if not ledger:
        return
    scored = np.isnan(ledger["outcome"]) & ~np.isnan(run.rows["outcome"][count:])
    revised = changes.revised_rows[changes.revised_rows >= count] - count
    scored[matching.originals[matching.originals >= count] - count] = scored[revised] = True
    run.scored = np.flatnonzero(scored & issues.issued[count:]).astype(np.int32)
    if MARKS[0] in ledger:  # a doubt about an outcome ends with that version of it
        job.ledger = ledger = ledger | {MARKS[0]: ledger[MARKS[0]].copy()}
        ledger[MARKS[0]][revised] = 0
    for name in run.marks.keys() & ledger.keys():  # what an earlier run found is no news
        run.marks[name][count:][run.marks[name][count:] == ledger[name]] = 0
    late = "it came after outcomes that can no longer be unlearned, so it has no forecast."
    changed = "its values changed after its outcome came, so it keeps its first forecast."
    run.notices += [
        *old_row_alerts(run, too_old, changes.unplaced),
        *about_rows(run, "too_late", np.flatnonzero(issues.late), late),
        *about_rows(run, "too_late", issues.kept_back, changed),
    ]
