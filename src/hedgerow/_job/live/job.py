"""A job kept ready for single events: a wired row, spare memory, and books kept in plain Python."""

import copy
import math
from collections import deque
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from hedgerow._engine.loop import ISSUE, SETTLE, TICKET
from hedgerow._engine.rows import MARKS, NUMBER
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.single_row import SingleRow
from hedgerow._engine.source import Source
from hedgerow._job.advance import without_rows
from hedgerow._job.job import Job
from hedgerow._job.ledger import blank, open_rows
from hedgerow._job.live.books import Books, Held, Round
from hedgerow._job.live.holding import Holding
from hedgerow._job.live.roster import Roster
from hedgerow._job.running import room_for_marks, room_for_outputs, wiring
from hedgerow._job.suspects import blank_alert, marked_alerts, suspect_alerts
from hedgerow._util.arrays import Floats
from hedgerow.alerts import Alert
from hedgerow.errors import HedgerowError, listing
from hedgerow.rules.running import Regrets

# How many forecasts of one series stay open, unless `window` is a count.
MOST_OPEN = 100_000
# The books go into the ledger once they have this many events, and as many as the ledger has.
_LEAST_EVENTS = 20_000


class LiveJob:
    """Its attributes are read directly on the hot path. `connect` must come before any event."""

    def __init__(self, job: Job, alerts: deque[Alert]) -> None:
        self.job, self.roster, self.alerts, self.connected = job, Roster(job), alerts, False
        self.counted = self.roster.counted
        self.most_open = job.settings.window if isinstance(job.settings.window, int) else MOST_OPEN
        self.block = job.settings.block if isinstance(job.settings.block, int) else 1
        self.is_blocked = job.settings.block != 1
        self.is_bounded = job.settings.loss.on_probabilities
        self.is_logged = bool(job.checkpoint) or job.clock not in (None, "count")
        self.indexes: dict[Hashable, int] = {}
        """Series as callers have spelled them; empty until connected."""
        self.is_dated = False
        """Whether the wired row has a clock time in it."""
        self.repeated: dict[int, Hashable] = {}
        """By series: the key of a closed row, if that was the last that `predict` was given."""
        self._marks: dict[int, int] = {}

    def connect(self) -> None:
        job = self.job
        if self.connected or not job.experts:
            return
        if self.is_logged:
            job.start_log()
        self.books = books = Books(job)
        self.waiting, self.held, self.events = books.waiting, books.held, books.events
        self.holding = Holding(job, self.roster, books)
        self.most_events = max(_LEAST_EVENTS, 2 * books.first)
        cells = {"values": blank("values", 1, job.settings.widths["forecast"], len(job.experts))}
        cells |= {"inputs/limits": blank("", 1, 1, 2), "inputs/clock": blank("", 1, 1, 1)}
        if job.context:
            cells["inputs/context"] = blank("", 1, 2, len(job.context))
        cells |= room_for_outputs(job, 1, keep_weights=True, has_limits=True)
        cells |= room_for_marks(job, 1)
        tickets = (round.ticket for round in books.with_tickets())
        self.row = row = SingleRow(job.memories, cells, _wired, tickets)
        self.values, self.result = row.cells["values"][0], row.cells["forecast"][0].data
        self.first_component = self.values[0]
        self.forecast: Floats = row.cells["forecast"][0]
        self.clock: Any = row.cells["inputs/clock"][0, 0].data
        # The causes and then the marks come last, and must be 0 before each issue.
        offsets = {name: field[1] for name, field in (row.record.dtype.fields or {}).items()}
        marks_at = offsets.get(MARKS[0], len(row.content))
        self.marks, self.to_clear = (
            row.content[marks_at:],
            row.content[offsets.get("causes", marks_at) :],
        )
        self.no_marks, self.cleared = bytes(len(self.marks)), bytes(len(self.to_clear))
        self.connected = True

    def knows(self, series: Hashable) -> bool:
        return series in self.indexes or bool(self.roster.candidates(series))

    def index_of(self, series: Hashable, *, join: bool = False) -> int:
        """Find a series, or add it if `join`."""
        self.connect()
        found, names = self.roster.candidates(series), self.roster.series
        if len(found) == 1:
            if series is not None or not names[found[0]]:
                self.indexes[series] = found[0]
            return found[0]
        if series is None and names:
            raise HedgerowError(f"Say which series this is: pass series=, one of {listing(names)}.")
        if not join and not found:
            raise HedgerowError("No forecast of this series is open. Call predict before update.")
        index = self.indexes[series] = self.roster.add(series)
        self.waiting.append({})
        memories, pools = self.job.memories.values(), len(self.roster.pools)
        arrays = self.job.memories["forecast"].arrays
        if index >= len(arrays["series"]) or pools > len(arrays["pool"]):
            pool_of = np.zeros(max(len(arrays["series"]), 2 * index + 1), np.int32)
            pool_of[: index + 1] = self.roster.pool_of
            for memory in memories:
                memory.grow(series=len(pool_of), pools=2 * pools - 1)
                memory.pool_of = pool_of
            self.row.make_room(0)
        for memory in memories:
            memory.pool_of[index] = self.roster.pool_of[index]
        return index

    def undo_join(self, index: int) -> None:
        """Forget a series if its first forecast was refused."""
        if index >= len(self.job.series) and not self.counted[index]:
            self.roster.remove_last()
            del self.waiting[index]
            self.indexes.clear()

    def learn(self, round: Round, outcome: float) -> int:
        """Settle a round that has left the open ones, and return any fault."""
        ticket, position, row, index = round[:4]
        if self.cleared:
            self.to_clear[:] = self.cleared
        if status := self.row.run(ticket * TICKET + SETTLE, index, position, outcome):
            return status
        self.row.free.append(ticket)
        if row >= 0:
            self.events.append(2 * row + 1)
        if self.cleared and self.marks != self.no_marks:
            self.report_marks(round, outcome)
        return 0

    def _seen_from(self, round: Round) -> Job:
        """The job as if it had only the round's series and clock, to word an alert."""
        index, time, job = round.series, round.time, copy.copy(self.job)
        job.series, job.pools = (
            [self.roster.series[index]],
            [self.roster.pools[self.roster.pool_of[index]]],
        )
        job.pool_of, job.clock = np.zeros(1, np.int32), time and time.kind
        return job

    def report_blank(self, round: Round) -> None:
        self.alerts.append(blank_alert(self._seen_from(round), round.time and round.time.tick))

    def report_marks(self, round: Round, outcome: float = math.nan) -> None:
        cells, time, job = self.row.cells, round.time, self._seen_from(round)
        if round.row >= 0 and outcome == outcome:
            self._marks[round.row] = cells[MARKS[0]].item()

        def read(name: str, _: int, place: int) -> float:
            if name == MARKS[0] or outcome == outcome:
                return outcome if name == MARKS[0] else math.nan
            values = self.values if name == MARKS[1] else cells["inputs/context"][0, NUMBER:][:1]
            return float(values[len(values) // 2, place])

        marks, times = {name: cells[name] for name in MARKS}, time and np.array([time.tick])
        self.alerts += marked_alerts(job, marks, job.pool_of, times, read)
        self.marks[:] = self.no_marks

    def rehearse(self, index: int, position: int, held: list[Held]) -> int:
        """Learn the `held` outcomes, issue the loaded row, undo all that, and return any fault."""
        row = self.row
        if position >= row.positions or not row.free:
            row.make_room(position)
        series, pool = [index, *(each.round.series for each in held)], [self.roster.pool_of[index]]
        owners = {"series": series, "cell": series, "pool": pool, "position": pool}
        before = [
            (array, places, array[places])
            for memory in self.job.memories.values()
            for scope, places in owners.items()
            if (array := memory.arrays[scope]).size
        ]
        for round, outcome, _, _ in held:
            row.run(round.ticket * TICKET + SETTLE, round.series, round.position, outcome)
        status = row.run(row.free[-1] * TICKET + ISSUE, index, position, math.nan)
        for array, places, saved in before:
            array[places] = saved
        return status

    def regrets(self) -> Regrets:
        """Once every outcome in hand is learned."""
        self.connect()
        memory = self.job.memories["forecast"]
        if held := self.holding.in_order([each for held in self.held.values() for each in held]):
            memory = memory.copy(share_tickets=True)
            tickets, positions, series = np.array(
                [(r.ticket, r.position, r.series) for r, *_ in held], np.int32
            ).T.copy()
            memory.run(
                Schedule.of(SETTLE, np.arange(len(held)), tickets),
                series_of_row=series,
                position_of_row=positions,
                outcomes=np.array([each.outcome for each in held]),
            )
        return self.job.standing(memory)

    def snapshot(self) -> Job:
        """A copy of the job as it stands, with the books entered and without the spare room."""
        job = self.job.copy()
        if not self.connected:
            return job
        self.roster.enter(job)
        for memory in job.memories.values():
            memory.pool_of = job.pool_of
            for scope in ("series", "cell", "pool", "position"):
                count = len(job.series if scope in ("series", "cell") else job.pools)
                memory.arrays[scope] = memory.arrays[scope][:count]
        job.ledger = self.books.entered(self.row.record.dtype, self._marks)
        if job.ledger and job.checkpoint:
            job.at_checkpoint()
            run = without_rows(job)
            self.alerts += suspect_alerts(run)
            return run.finish()
        job.checkpoint, job.ledger = {}, open_rows(job.ledger)
        job.keep_tickets()
        return job


def _wired(name: str, cells: Mapping[str, Any]) -> dict[str, Any]:
    inputs = [key for key in cells if key.startswith(("values", "inputs/"))]
    return wiring(name, {key.removeprefix("inputs/"): Source(cells[key]) for key in inputs}, cells)
