"""Outcomes that a live job has in hand, but that a forecast for some time must not know yet.

No forecast for a time learns from an outcome of that time or a later one. Outcomes that tables
brought also wait for as long as the job's timing says.
"""

import copy
from collections.abc import Sequence
from itertools import compress

import numpy as np

from hedgerow._job.job import Job
from hedgerow._job.keys import Key
from hedgerow._job.ledger import NEVER, blank, column
from hedgerow._job.live.books import Books, Held
from hedgerow._job.live.roster import Roster
from hedgerow._job.timing import Timeline, time_rows


class Holding:
    def __init__(self, job: Job, roster: Roster, books: Books) -> None:
        self.job, self.roster, self.books, self.held = job, roster, books, books.held
        self._at_once, self.is_pooled = job.settings.settles_at_once, job.settings.rule.pooled
        self._has_timing = bool(job.clock) and not (job.settings.issued or self._at_once)
        self._steps: dict[int, dict[int, int]] = {}
        """By pool: each time so far, and its offset."""
        self._issuing: dict[int, tuple[int, int | None]] = {}
        """By unit: the time that was last issued, and its position."""

    def unit_of(self, series: int) -> int:
        return self.roster.pool_of[series] if self.is_pooled else series

    def add(self, held: Held) -> None:
        unit, time = self.unit_of(held.round.series), held.round.time
        self.held.setdefault(unit, []).append(held)
        if (last := self._issuing.get(unit)) and (time is None or time.tick < last[0]):
            del self._issuing[unit]

    def in_order(self, held: list[Held], due: Sequence[int] | None = None) -> list[Held]:
        """As a backtest would learn them."""
        if len(held) < 2:
            return held
        ticks = [each.round.time.tick if each.round.time else NEVER for each in held]
        due = due or (ticks if self.job.settings.block == 1 else [0] * len(held))
        places = (
            (stage, each.known, self.roster.series[each.round.series], tick, place)
            for place, (each, tick, stage) in enumerate(zip(held, ticks, due, strict=True))
        )
        return [held[place[-1]] for place in sorted(places)]

    def take_due(self, series: int, time: Key | None) -> tuple[list[Held], int | None]:
        """Hand over the outcomes that a forecast for `time` may know, and its position if known."""
        unit = self.unit_of(series)
        if time is None:
            return self.in_order(self.held.pop(unit, [])), None
        if (last := self._issuing.get(unit)) and last[0] == time.tick:
            return [], last[1]
        held = self.held.pop(unit, [])
        if len(held) == 1 and self._at_once and (at := held[0].round.time) and at.tick < time.tick:
            self._issuing[unit] = time.tick, None  # the usual case, of one series in step
            return held, None
        due, rest, position = self.split(series, time, held)
        self._issuing[unit] = time.tick, position
        if self._has_timing:
            self._steps_of(self.roster.pool_of[series]).setdefault(time.tick, time.offset)
        if rest:
            self.held[unit] = rest
        return due, position

    def split(
        self, series: int, time: Key | None, held: list[Held]
    ) -> tuple[list[Held], list[Held], int | None]:
        """The outcomes that are due by `time`, in order; the rest; and that time's position.

        A forecast without a time may know them all.
        """
        if time is None:
            return self.in_order(held), [], None
        is_due = [not (at := each.round.time) or at.tick < time.tick for each in held]
        position = stages = None
        is_blocked = self.job.settings.block != 1
        if self._has_timing and (is_blocked or any(each.by_timing for each in held)):
            position, moment, due = self._timed(series, time, held)
            for place, each in enumerate(held):
                is_due[place] &= due[place] <= moment or not each.by_timing
            stages = list(compress(due, is_due))
        rest = [each for each, goes in zip(held, is_due, strict=True) if not goes]
        return self.in_order(list(compress(held, is_due)), stages), rest, position

    def _timed(self, series: int, time: Key, held: list[Held]) -> tuple[int | None, int, list[int]]:
        """As in a table: a new row's position and moment, and when each held outcome is due."""
        pool = self.roster.pool_of[series]
        steps, keys = self._steps_of(pool), [time, *(each.round.time or time for each in held)]
        ticks = np.array([*(key.tick for key in keys), *steps])
        offsets = np.array([*(key.offset for key in keys), *steps.values()])
        rows = {"series": blank("series", len(ticks)), "known": blank("known", len(ticks))}
        rows["known"][1 : len(keys)] = [each.known for each in held]
        # The job as if it had only this pool.
        job, is_new = copy.copy(self.job), pool >= len(self.job.pools)
        job.pools, job.pool_of = [""], rows["series"][:1]
        job.forgotten = np.array([0 if is_new else job.forgotten[pool]])
        job.oldest = np.array([NEVER if is_new else job.oldest[pool]])
        timeline = Timeline.of(rows["series"], ticks, offsets)
        timing = time_rows(job, rows, timeline, np.ones(len(ticks), bool))
        position = None if timing.position is None else timing.position.item(0)
        return position, timing.moment.item(0), timing.due[1 : len(keys)].tolist()

    def _steps_of(self, pool: int) -> dict[int, int]:
        if pool not in self._steps:
            ledger = self.books.ledger
            ours = self.job.pools_of(column(ledger, "series")) == pool
            ours &= column(ledger, "timed") > 0
            ticks, offsets = (column(ledger, name)[ours].tolist() for name in ("time", "offset"))
            self._steps[pool] = dict(zip(ticks, offsets, strict=True))
        return self._steps[pool]
