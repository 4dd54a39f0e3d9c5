"""Move a job on by one batch of rows."""

import numpy as np

from hedgerow._engine.schedule import Schedule
from hedgerow._engine.workers import fill
from hedgerow._job.batch import Batch
from hedgerow._job.job import Job
from hedgerow._job.lateness import choose_issues
from hedgerow._job.matching import Matching, imply_issue_times, match, refuse_change
from hedgerow._job.rows import check_clock, gather_rows
from hedgerow._job.run import Ordering, Run, start_run
from hedgerow._job.running import run_in_order, run_memories
from hedgerow._job.timing import FOREVER, Timeline, time_rows
from hedgerow._util.arrays import Codes, Flags, has_nan
from hedgerow.rules.running import carried_forward


def advance(job: Job, batch: Batch, *, keep_weights: bool, reissue: bool = False) -> Run:
    """Issue the batch's new rows and learn what is due. The job is spoiled if this raises."""
    check_clock(job, batch)
    settings, count = job.settings, batch.source.rows
    series = job.enrol(batch.series_names, batch.pool_names)
    plain = job.clock == "count" and len(job.series) == 1 and not job.ledger
    if not (plain and settings.settles_at_once and not has_nan(batch.outcomes)):
        return _advance_in_order(job, batch, series, keep_weights, reissue)
    # One series whose rows all settle at once needs no schedule, and leaves nothing to remember.
    run = start_run(job, batch, {"outcome": batch.outcomes}, keep_weights, np.empty(count))
    run_memories(run, Schedule.immediate(count, job.tickets if job.waiting else 0), None)
    job.counted[0] += count
    if has_nan(run.regret):
        if run.trace is not None:
            run.trace[np.isnan(run.regret)] = np.nan
        run.regret = carried_forward(run.regret)
    return run


def _advance_in_order(
    job: Job, batch: Batch, series: Codes, keep_weights: bool, reissue: bool
) -> Run:
    settings, count = job.settings, batch.source.rows
    rows, forecast, too_old = gather_rows(job, batch, series)
    steps = Timeline.of(job.pools_of(rows["series"]), rows["time"], rows.get("offset"))
    if settings.issued and (unstated := forecast & (rows["issued"] == FOREVER)).any():
        imply_issue_times(job, rows, steps, unstated)
    candidates = np.arange(len(forecast), dtype=np.int32)
    if job.ledger or too_old.any():
        candidates = np.concatenate([candidates[count:], candidates[:count][~too_old]])
    matching = match(job, batch, rows, steps, forecast, candidates)
    if matching.changed.any() and not reissue:
        raise refuse_change(job, batch, matching)
    timing = time_rows(job, rows, steps, forecast)
    issued, late, kept_back = choose_issues(job, rows, matching, timing, forecast, count)
    run = start_run(job, batch, rows, keep_weights, np.empty(len(forecast)))
    fill(run.regret, np.nan)
    run.ordering, run.skipped = Ordering(matching.order, steps, timing, issued), too_old | late
    if run.trace is not None:
        run.trace.fill(np.nan)
    if job.ledger:
        run.regret[count:] = job.ledger["regret"]
        settled = np.isnan(job.ledger["outcome"]) & ~np.isnan(rows["outcome"][count:])
        settled[matching.originals[matching.originals >= count] - count] = True
        run.scored = np.flatnonzero(settled & issued[count:]).astype(np.int32)
    run_in_order(run, matching, timing, issued)
    _fill_in(run, matching, issued)
    unmatched = ~(forecast[:count] | too_old)
    unmatched[unmatched] = ~np.isnan(batch.outcomes[unmatched])
    unmatched[matching.repeats[forecast[matching.originals]]] = False
    run.counts = {
        "repeated": int(np.count_nonzero(forecast[matching.repeats])),
        "too_old": int(np.count_nonzero(too_old)),
        "too_late": int(np.count_nonzero(late)) + kept_back,
        "revised": matching.revised,
        "unmatched": int(np.count_nonzero(unmatched)),
    }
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
    if has_nan(run.regret):
        series = run.rows["series"][order]
        starts = np.searchsorted(series, np.arange(len(run.job.series)))[series]
        run.regret[order] = carried_forward(run.regret[order], starts)
        run.regret[matching.repeats] = run.regret[matching.originals]
