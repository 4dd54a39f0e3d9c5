"""Go back to the checkpoint, because an outcome was revised or rows belong in the past.

Only the units concerned are replayed. After a revision, their events run again as they happened.
When rows come late, in pieces or as a new series' history, all are put in a backtest's order.
"""

import numpy as np

from hedgerow._job.codes import largest_by, ranks, sort_by
from hedgerow._job.events import learn_ahead, new_events, settles_at_once
from hedgerow._job.job import Job
from hedgerow._job.ledger import BEFORE_CHECKPOINT, NEVER, NOT_YET, column
from hedgerow._job.log import in_logged_order, logged_order
from hedgerow._job.outcomes import Versions
from hedgerow._job.rewinding import run_with_versions, take_effect
from hedgerow._job.run import Run
from hedgerow._job.timing import Ordering
from hedgerow._job.window import had_left_window
from hedgerow._util.arrays import Codes, Flags


def misplaced_units(run: Run, ordering: Ordering, redone: Codes) -> Flags:
    """By unit: whether any of the batch's rows belongs before events that have happened."""
    job, count, timing = run.job, run.batch.source.rows, ordering.timing
    misplaced = np.zeros(len(job.series), bool)
    if not job.ledger or job.clock == "count":
        return misplaced
    unit, fresh = job.units_of(run.rows["series"]), np.flatnonzero(ordering.issued[:count])

    def reached(name: str, moments: Codes) -> Codes:
        logged = (job.ledger[name] > BEFORE_CHECKPOINT) & ordering.issued[count:]
        return largest_by(unit[count:], moments[count:] * logged, len(misplaced), 0)[unit[fresh]]

    knows_too_much = timing.moment[fresh] < reached("settle_order", timing.due)
    was_due = timing.due[fresh] <= reached("issue_order", timing.moment)
    was_due &= ~np.isnan(run.rows["outcome"][fresh])
    misplaced[unit[fresh[knows_too_much | was_due]]] = misplaced[unit[redone]] = True
    return misplaced


def replay(
    run: Run, ordering: Ordering, versions: Versions, misplaced: Flags, stale: Flags
) -> None:
    """Run the batch's events, after or among the logged ones of the units that need them again.

    `misplaced` and `stale` flag units; a stale one is replayed although no row asks for it.
    """
    job, rows, count = run.job, run.rows, run.batch.source.rows
    unit, order = job.units_of(rows["series"]), logged_order(job.ledger, count)
    order[(ordering.timed & ~ordering.issued).repeat(2)] = NOT_YET  # rows that were superseded
    versions, replayed = _learnable(run, ordering, versions, order[1::2]), misplaced | stale
    replayed[unit[versions.row[order[1::2][versions.row] > BEFORE_CHECKPOINT]]] = True
    again = (order > BEFORE_CHECKPOINT) & replayed[unit].repeat(2)
    # A row that was discarded or has expired holds a ticket again only while the replay lasts.
    is_dropped = (rows["ticket"] < 0)[count:] & (order[1::2] == NOT_YET)[count:]
    events = _in_order(run, ordering, again, order, misplaced)
    if replayed.any():
        _go_back(job, replayed, rows["ticket"][count:])
    final = run_with_versions(run, ordering, events, versions)
    rows["ticket"][count:][is_dropped] = -1
    settles = new_events(run, ordering)[1]
    learn_ahead(run, sort_by(settles, unit, ordering.timing.due), final)


def _learnable(run: Run, ordering: Ordering, versions: Versions, settle_order: Codes) -> Versions:
    """The versions that come in time to be learned. The run is told of the others."""
    is_fixed = settle_order[versions.row] == BEFORE_CHECKPOINT
    take_effect(run, versions.where(is_fixed))  # so that they are no news when they come again
    steps, timing = ordering.steps, ordering.timing
    beyond = is_fixed | had_left_window(run.job, steps, timing, versions.row, versions.known)
    run.unlearned = np.unique(versions.row[beyond & ordering.issued[versions.row]])
    take_effect(run, versions.where(versions.known == NEVER))
    return versions.where(~beyond)


def _in_order(run: Run, ordering: Ordering, again: Flags, order: Codes, misplaced: Flags) -> Codes:
    """The new events and those to run `again`, by unit and in the order in which they will run."""
    job, rows, timing = run.job, run.rows, ordering.timing
    unit, (issues, settles) = job.units_of(rows["series"]), new_events(run, ordering)
    if not settles_at_once(job, rows):  # an outcome is learned only if some issue waits for it
        issuing = again[::2] & misplaced[unit] & ordering.timed
        issuing[issues] = True
        last = largest_by(unit[issuing], timing.moment[issuing], len(misplaced), -1)
        settles = settles[timing.due[settles] <= last[unit[settles]]]
    chosen, stays = again.copy(), again & ~misplaced[unit].repeat(2)
    chosen[2 * issues] = chosen[2 * settles + 1] = True
    # Events that stay keep their logged order. The others follow by moment, settlings first.
    stage = np.stack([2 * timing.moment + 1, 2 * timing.due], axis=1).reshape(-1)
    stage = np.where(stays, order, stage + order.max(initial=0) + 1)
    events = np.stack([2 * ordering.order, 2 * ordering.order + 1], axis=1).reshape(-1)
    events, ties = events[chosen[events]], np.zeros(len(order), np.int32)
    if "known" in rows:
        ties[1::2] = ranks(rows["known"])[1]
    if (untimed := again & ~ordering.timed.repeat(2)).any():
        # A round without a time follows all that came before it.
        logged = in_logged_order(again, order, unit)
        base = unit[logged >> 1] * np.int64(2**32)
        passed = np.maximum.accumulate(base + np.where(untimed, 0, stage)[logged]) - base
        stage[logged] = np.where((untimed & ~stays)[logged], passed, stage[logged])
        events, ties[untimed] = np.append(events, logged[untimed[logged]]), ties.max()
    return sort_by(events, unit.repeat(2), stage.astype(np.int32), ties)


def _go_back(job: Job, replayed: Flags, tickets: Codes) -> None:
    """Give these units what they knew at the checkpoint, and their rows the `tickets` of then."""
    series = replayed[job.units_of(np.arange(len(job.series), dtype=np.int32))]
    pools = np.bincount(job.pool_of, ~series) == 0
    held, entries = column(job.ledger, "checkpoint_ticket"), series[job.ledger["series"]]
    reopened, first = np.flatnonzero(entries & (held >= 0)), job.tickets
    tickets[entries] = -1
    tickets[reopened] = first + np.arange(len(reopened))
    owners = {"series": series, "cell": series, "pool": pools, "position": pools}
    for name, start in job.at_checkpoint().items():
        memory = job.memories[name]
        memory.grow(tickets=first + len(reopened))
        memory.arrays["ticket"][first:] = start.arrays["ticket"][held[reopened]]
        for scope, chosen in owners.items():
            memory.arrays[scope][chosen] = start.arrays[scope][chosen]
