"""Put a batch's events in order, when all of them follow those that have already happened."""

import numpy as np

from hedgerow._engine.loop import SETTLE
from hedgerow._engine.memory import Memory
from hedgerow._engine.schedule import Schedule, in_turn, interleave
from hedgerow._job.codes import look_up, ranks, sort_by
from hedgerow._job.job import Job
from hedgerow._job.ledger import Columns, have_outcomes
from hedgerow._job.rows import sources
from hedgerow._job.run import Run
from hedgerow._job.running import EngineRows, task_count
from hedgerow._job.timing import Ordering
from hedgerow._util.arrays import Codes


def settles_at_once(job: Job, rows: Columns) -> bool:
    """Whether each outcome is learned as soon as its row is issued. A pool waits for its round."""
    return job.settings.settles_at_once and not job.settings.rule.pooled and "known" not in rows


def new_events(run: Run, ordering: Ordering) -> tuple[Codes, Codes]:
    """The rows to issue, and the open rows that have an outcome, by series and time."""
    rows, count, order = run.rows, run.batch.source.rows, ordering.order
    new, ready = ordering.issued.copy(), have_outcomes(rows)
    new[count:] = False
    ready[:count] &= new[:count]
    ready[count:] &= rows["ticket"][count:] >= 0
    issues, settles = (order if chosen.all() else order[chosen[order]] for chosen in (new, ready))
    return issues, settles


def run_in_order(run: Run, ordering: Ordering, as_given: bool) -> None:
    """`as_given` says that each series' rows came in order of time, and are all that there are."""
    job, rows, count, timing = run.job, run.rows, run.batch.source.rows, ordering.timing
    issues, settles = new_events(run, ordering)
    unit = job.units_of(rows["series"])
    if unit is not rows["series"] or job.settings.issued:
        issues = sort_by(issues, unit, timing.moment)
    if unit is not rows["series"] or job.settings.issued or "known" in rows:
        published = [ranks(rows["known"])[1]] if "known" in rows else []
        settles = sort_by(settles, unit, timing.due, *published)
    tasks, at_once = task_count(job, len(issues)), settles_at_once(job, rows)
    if at_once and issues is settles and len(issues):
        schedule = in_turn(issues, unit, job.tickets, tasks)
        if schedule.jumps and as_given and len(issues) == count:
            listed = _as_listed(unit, len(job.series), job.tickets, tasks)
            schedule = schedule if listed.jumps else listed
    else:
        schedule = interleave(
            issues,
            settles,
            unit=unit,
            moment=timing.moment,
            due=timing.due,
            ticket=rows["ticket"],
            in_use=job.tickets,
            finish=at_once,
            tasks=tasks,
        )
    run.schedule = schedule
    run_schedule(run, job.memories, schedule, rows)
    learn_ahead(run, settles, None)


def run_schedule(run: Run, memories: dict[str, Memory], schedule: Schedule, rows: Columns) -> None:
    """Run events of which only the batch's rows are issued."""
    engine = EngineRows(run.job, run.batch, rows, sources(run.job, run.batch, with_ledger=False))
    engine.runner(memories, schedule, run.outputs | run.of_settling)(schedule.cuts)


def learn_ahead(run: Run, settles: Codes, memory: Memory | None) -> None:
    """The job learns outcomes when they fall due, but the result counts all those in hand.

    So those of `settles` that are still open go into `memory`, or else into a copy of the job's.
    """
    tickets = run.rows["ticket"]
    left = settles[look_up(tickets, settles) >= 0] if tickets.max(initial=-1) >= 0 else settles[:0]
    if memory is not None or len(left):
        run.final = memory or run.job.memories["forecast"].copy(share_tickets=True)
        latest = run.rows | {"learned": run.rows["outcome"]}
        run_schedule(run, {"forecast": run.final}, Schedule.of(SETTLE, left, tickets[left]), latest)


def _as_listed(series: Codes, series_count: int, in_use: int, tasks: int) -> Schedule:
    """Each task takes some series, and their rows as they lie: quicker for a table by time."""
    task = look_up((np.arange(series_count) * tasks // series_count).astype(np.int32), series)
    return in_turn(sort_by(np.arange(len(series), dtype=np.int32), task), task, in_use, tasks)
