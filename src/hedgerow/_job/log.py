"""The order of the events since the checkpoint, which the ledger keeps for replaying them.

An event is written as one number: `2 * row` for an issue, and `2 * row + 1` for a settling. So an
array (rows, 2), once flattened, holds a fact about each event.
"""

import numpy as np

from hedgerow._engine.loop import BOTH, ISSUE
from hedgerow._engine.schedule import Schedule, interleave
from hedgerow._engine.workers import mapped
from hedgerow._job.codes import sort_by
from hedgerow._job.ledger import BEFORE_CHECKPOINT, Columns, blank, size
from hedgerow._util.arrays import Codes, Flags


def logged_order(ledger: Columns, count: int) -> Codes:
    """By event: its place in the ledger's log. The ledger's rows follow `count` new ones."""
    order = blank("issue_order", count + size(ledger), 2)
    if ledger:
        order[count:, 0], order[count:, 1] = ledger["issue_order"], ledger["settle_order"]
    return order.reshape(-1)


def events_of(schedule: Schedule) -> tuple[Codes, Codes]:
    """A schedule's events, and each one's index in it. One index may issue and settle."""
    assert schedule.rows is not None and schedule.codes is not None
    codes = schedule.codes[: schedule.cuts[-1]]
    index = np.arange(len(codes), dtype=np.int32)
    events = mapped(
        lambda row, code: 2 * row + (code & ISSUE == 0), schedule.rows[: len(codes)], codes
    )
    if (does_both := mapped(lambda code: code & BOTH == BOTH, codes)).any():
        index = index.repeat(does_both + 1)
        events = events[index]
        events[1:] += index[1:] == index[:-1]
    return events, index


def in_logged_order(chosen: Flags, order: Codes, unit: Codes) -> Codes:
    """The `chosen` events, by unit and then as they happened."""
    return sort_by(np.flatnonzero(chosen).astype(np.int32), unit.repeat(2), order)


def scheduled(events: Codes, unit: Codes, ticket: Codes, in_use: int, tasks: int) -> Schedule:
    """A schedule of exactly these events, which are sorted by unit. `ticket` is kept up to date."""
    place, settles = np.zeros(2 * len(unit), np.int32), (events & 1).astype(bool)
    place[events] = np.arange(len(events))
    return interleave(
        events[~settles] >> 1,
        events[settles] >> 1,
        unit=unit,
        moment=place[::2].copy(),
        due=place[1::2].copy(),
        ticket=ticket,
        in_use=in_use,
        finish=True,
        tasks=tasks,
    )


def as_columns(order: Codes) -> Columns:
    """The ledger's two columns, from places (rows, 2), numbered afresh so that they stay small."""
    used, is_logged = np.zeros(order.max(initial=0) + 1, bool), order > BEFORE_CHECKPOINT
    used[order[is_logged]] = True
    order = np.where(is_logged, used.cumsum(dtype=np.int32)[order], order)
    return {"issue_order": order[:, 0].copy(), "settle_order": order[:, 1].copy()}
