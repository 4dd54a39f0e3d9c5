"""The order in which rows are issued and settled, and the ticket that each one holds meanwhile."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hedgerow._engine.loop import BOTH, ISSUE, SETTLE, TICKET
from hedgerow._jit.compiler import kernel
from hedgerow._jit.vectors import prefetch
from hedgerow._util.arrays import Codes, Ticks

# The rows of a shorter run stay in the processor's caches in any order.
_LONG = 50_000
_LOOK_AHEAD = 24


@dataclass(frozen=True)
class Schedule:
    """Events in order. Those between two `cuts` touch no other's learners or tickets."""

    rows: Codes | None
    """Each event's row; None if event i issues and settles row i, on the last ticket."""
    codes: Codes | None
    """Each event's ticket and action."""
    cuts: list[int]
    tickets: int
    """How many tickets must exist."""

    @classmethod
    def immediate(cls, count: int, in_use: int = 0) -> "Schedule":
        return cls(None, None, [0, count], in_use + 1)

    @property
    def jumps(self) -> bool:
        """Whether it is long, and mostly takes rows that lie far from the one before."""
        if self.rows is None or self.cuts[-1] < _LONG:
            return False
        sample = self.rows[self.cuts[-1] // 2 :][:1000]
        return bool(np.median(np.abs(np.diff(sample))) > 16)

    def through(self, order: Ticks) -> "Schedule":
        """The same events, with row i standing for `order[i]`."""
        if self.rows is None:
            return Schedule.of(BOTH, order, np.zeros(len(order)))
        return replace(self, rows=order[self.rows[: self.cuts[-1]]].astype(np.int32))

    @classmethod
    def of(cls, action: int, rows: Any, tickets: Any) -> "Schedule":
        """The same action for each of `rows`, in order."""
        codes = np.asarray(tickets, np.int32) * TICKET + action
        needed = int(np.max(tickets, initial=0)) + 1
        return cls(np.asarray(rows, np.int32), codes, [0, len(codes)], needed)


@kernel("i8(i4[::1], i4[::1], i4[::1], i4[::1], i4[::1], i4[::1], i4[:, ::1], i8[::1], i8, b1)")
def _interleave(
    issues: Codes,
    settles: Codes,
    unit: Codes,
    moment: Codes,
    due: Codes,
    ticket: Codes,
    out: Codes,
    cuts: Ticks,
    made: int,
    finish: bool,
) -> int:
    rows, codes, free = out[0], out[1], out[2]
    # Free tickets queue up, so that a pool's series get the same ones in every round, and each
    # stays in the cache of one thread.
    issued = settled = events = freed = reused = 0
    tasks, previous, total = 1, -1, len(issues) + len(settles)
    while issued + settled < total:
        row = issues[issued] if issued < len(issues) else -1
        action = ISSUE
        # A pool's next rows lie in other series, and so far apart.
        soon = issues[min(issued + _LOOK_AHEAD, len(issues) - 1)] if row >= 0 else 0
        for column in (moment, due, ticket):
            prefetch(column.ctypes.data + 4 * int(soon))
        if settled < len(settles):
            other = settles[settled]
            left_over = row < 0 or unit[other] < unit[row]
            if left_over or (unit[other] == unit[row] and due[other] <= moment[row]):
                row, action, settled = other, SETTLE, settled + 1
                if left_over and not finish:
                    continue
        if unit[row] != previous and (issued + settled - 1) * (len(cuts) - 1) >= tasks * total:
            # Another thread takes over here, so it gets tickets of its own.
            cuts[tasks], tasks, reused = events, tasks + 1, freed
        previous = unit[row]
        if action == SETTLE:
            code = ticket[row] * TICKET + SETTLE
            free[freed], ticket[row], freed = ticket[row], -1, freed + 1
            if events and rows[events - 1] == row:
                events, code = events - 1, code | ISSUE
        else:
            if reused < freed:
                ticket[row], reused = free[reused], reused + 1
            else:
                ticket[row], made = made, made + 1
            code, issued = ticket[row] * TICKET + ISSUE, issued + 1
        rows[events], codes[events], events = row, code, events + 1
    for task in range(tasks, len(cuts)):
        cuts[task] = events
    return made


def interleave(
    issues: Codes,
    settles: Codes,
    *,
    unit: Codes,
    moment: Codes,
    due: Codes,
    ticket: Codes,
    in_use: int = 0,
    finish: bool,
    tasks: int = 1,
) -> Schedule:
    """Settle each outcome just before the first issue, in its unit, whose `moment` reaches `due`.

    A unit is a set of rows that may learn from each other. `issues` is sorted by unit and moment,
    `settles` by unit and due. Outcomes that no issue waits for are settled only if `finish`.
    `ticket` holds each open row's, below `in_use`, and -1 for the rest; it is kept up to date.
    """
    out = np.empty((3, len(issues) + len(settles)), np.int32)
    cuts = np.zeros(tasks + 1, np.int64)
    made = _interleave(issues, settles, unit, moment, due, ticket, out, cuts, in_use, finish)
    return Schedule(out[0], out[1], [0, *sorted(set(cuts[1:].tolist()))], made)


def in_turn(rows: Codes, unit: Codes, in_use: int, tasks: int) -> Schedule:
    """Rows, sorted by unit, that each settle as soon as they are issued."""
    heads = unit[rows[np.arange(1, tasks) * len(rows) // tasks]]
    cuts = sorted({0, len(rows), *(bisect_left(rows, head, key=unit.item) for head in heads)})
    codes = np.arange(in_use, in_use + len(cuts) - 1, dtype=np.int32) * TICKET + BOTH
    return Schedule(rows, np.repeat(codes, np.diff(cuts)), cuts, in_use + len(codes))


def delayed(count: int, block: int, delay: int) -> Schedule:
    """One series whose rows all settle, in blocks of `block`, after `delay` further blocks."""
    if block == 1 and delay == 0:
        return Schedule.immediate(count)
    rows, ticket = np.arange(count, dtype=np.int32), np.full(count, -1, np.int32)
    moment = rows // np.int32(min(block, count + 1))
    due, unit = moment + np.int32(min(delay, count) + 1), np.zeros_like(rows)
    return interleave(rows, rows, unit=unit, moment=moment, due=due, ticket=ticket, finish=True)
