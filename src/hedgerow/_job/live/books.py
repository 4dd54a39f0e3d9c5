"""The books of a job that runs one round at a time, until they are entered in its ledger.

Rows are numbered as they will be there: the ledger's own, then the rounds issued since.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hedgerow._engine.rows import MARKS
from hedgerow._job.codes import largest_by
from hedgerow._job.job import Job
from hedgerow._job.keys import Key, read_key
from hedgerow._job.ledger import (
    BEFORE_CHECKPOINT,
    FOREVER,
    ISSUED_LIVE,
    NEVER,
    NOT_YET,
    SETTLED_LIVE,
    Columns,
    blank,
    column,
    have_outcomes,
    size,
    stacked,
)
from hedgerow._job.log import logged_order
from hedgerow._util.ticks import time_of

# The ledger's columns that entering the books writes to.
_WRITTEN = ("ticket", "outcome", "learned", "live", "timed", "key", "issue_order", "settle_order")


class Round(NamedTuple):
    """A forecast that holds a ticket."""

    ticket: int
    position: int
    row: int
    """-1 if it is not logged."""
    series: int
    key: Hashable
    """As it was given; None if it was not."""
    time: Key | None
    """The key, if it is the job's kind of time."""
    content: bytes
    """That of the single row, once it was issued; empty for a row of the ledger."""


class Held(NamedTuple):
    """An outcome that is in hand but not yet learned. A withdrawn one keeps its turn, as NaN."""

    round: Round
    outcome: float
    by_timing: bool = False
    """Whether a table brought it, so that the job's timing says when it is due."""
    known: int = NEVER


class _Entry(NamedTuple):
    """The ledger's columns that the books need."""

    series: int
    key: Hashable
    timed: int
    time: int
    offset: int
    ticket: int
    position: int
    live: int
    learned: float
    known: int


class Books:
    """Which forecasts are open, and what has happened since the ledger was last written."""

    def __init__(self, job: Job) -> None:
        self.job, self.ledger, self.first = job, job.ledger, size(job.ledger)
        self.waiting: list[dict[Hashable, Round]] = [{} for _ in job.series]
        """By series: the open forecasts that `predict` made, by the names of their keys."""
        self.from_tables: dict[tuple[int, Hashable], list[Round]] = {}
        """The open forecasts that tables made, by series and time."""
        self.held: dict[int, list[Held]] = {}
        """By unit."""
        self.rows: dict[tuple[int, Hashable], int] = {}
        """The latest round of each series and key."""
        self.issued: list[Round] = []
        self.events: list[int] = []
        self.outcomes: dict[int, float] = {}
        self.superseded: list[int] = []
        self._came_held: set[int] = set()
        """The ledger's rows whose outcomes were in hand, and so may have been learned since."""
        self.stale: dict[int, float] = {}
        """The rows whose outcomes were revised after they were learned, and what was learned."""
        if self.ledger:
            self._read_ledger()

    def _read_ledger(self) -> None:
        job, ledger = self.job, self.ledger
        is_round = column(ledger, "live") & ISSUED_LIVE > 0
        entries = np.flatnonzero((ledger["ticket"] >= 0) | is_round)
        # In order of issue, since the oldest open forecast is the first to be dropped.
        entries = entries[ledger["issue_order"][entries].argsort(kind="stable")]
        columns = (column(ledger, name)[entries].tolist() for name in _Entry._fields)
        clock, has_outcome = job.clock or job.key_clock, have_outcomes(ledger)[entries].tolist()
        for row, is_held, entry in zip(
            entries.tolist(), has_outcome, map(_Entry, *columns), strict=True
        ):
            series, key, tick = entry.series, entry.key, entry.time
            time = Key(time_of(tick, clock), clock, tick, entry.offset) if entry.timed else None
            name = time.name if time else tick if key is None else read_key(key, job).name
            if key is not None:
                self.rows[series, name] = row
            if entry.ticket < 0:
                continue
            round = Round(entry.ticket, entry.position, row, series, key, time, b"")
            if is_held:
                unit = job.pool_of.item(series) if job.settings.rule.pooled else series
                held = Held(round, entry.learned, not entry.live & SETTLED_LIVE, entry.known)
                self.held.setdefault(unit, []).append(held)
                self._came_held.add(row)
            elif entry.live & ISSUED_LIVE:
                self.waiting[series][name] = round
            else:
                self.from_tables.setdefault((series, name), []).append(round)

    def with_tickets(self) -> Iterable[Round]:
        for rounds in (*(each.values() for each in self.waiting), *self.from_tables.values()):
            yield from rounds
        yield from (each.round for held in self.held.values() for each in held)

    def may_have(self, series: int, key: Key) -> bool:
        """False if the key is certainly new, as that of the next time is."""
        is_past = series < len(self._last_time) and key.tick <= self._last_time[series]
        return (key.kind is not None and is_past) or (series, key.name) in self.rows

    def remembered(self, series: int, key: Key, is_time: bool) -> list[int]:
        """The rows, open or not, that a key names."""
        ledger, row = self.ledger, self.rows.get((series, key.name))
        if row is not None and row >= self.first:
            return [row]
        if not (is_time and ledger) or series >= len(self.job.series):
            return [] if row is None else [row]
        if key.tick > self._last_time[series]:
            return []
        found = np.flatnonzero(ledger["time"] == key.tick)
        found = found[(ledger["series"][found] == series) & (column(ledger, "timed")[found] > 0)]
        return [row for row in found.tolist() if row not in self.superseded]

    @cached_property
    def _last_time(self) -> list[int]:
        times = np.where(column(self.ledger, "timed") > 0, column(self.ledger, "time"), NEVER)
        last = largest_by(column(self.ledger, "series"), times, len(self.job.series), NEVER)
        return list(map(max, last.tolist(), self.job.sealed.tolist()))

    def outcome_of(self, row: int) -> float:
        held = self.ledger["outcome"].item(row) if row < self.first else np.nan
        return self.outcomes.get(row, held)

    def settle_order(self, row: int) -> int:
        """`NOT_YET`, `BEFORE_CHECKPOINT`, or positive if its settling is logged or held."""
        order = self.ledger["settle_order"].item(row) if row < self.first else NOT_YET
        has_turn = row in self.outcomes or row in self._came_held
        return 1 if order == NOT_YET and has_turn else int(order)

    def has_had_outcome(self, row: int) -> bool:
        """Even if it has been retracted."""
        return self.settle_order(row) != NOT_YET or not np.isnan(self.outcome_of(row))

    def undo_revisions(self) -> None:
        self.outcomes |= self.stale
        self.stale = {}

    def cells_of(self, row: int, content: bytes, record: np.dtype[Any]) -> Columns:
        """What a row was given and what it returned."""
        if 0 <= row < self.first:
            return {name: values[row] for name, values in self.ledger.items() if values.ndim > 1}
        cells = np.frombuffer(content or self.issued[row - self.first].content, record)
        return {name: cells[name][0] for name in record.names or ()}

    def entered(self, record: np.dtype[Any], marks: dict[int, int]) -> Columns:
        """The ledger, with all that has happened since."""
        # Rounds without keys are not logged: only the open ones enter, with their numbers as times.
        unlogged = [(name, r) for each in self.waiting for name, r in each.items() if r.row < 0]
        new = as_rows(self.job, [*self.issued, *(round for _, round in unlogged)], record)
        if unlogged:
            new["time"][len(self.issued) :] = [name for name, _ in unlogged]
        if not (ledger := stacked([each for each in (self.ledger, new) if each])):
            return {}
        ledger |= {name: column(ledger, name) for name in _WRITTEN}
        self._enter_events(ledger)
        self._enter_outcomes(ledger)
        ledger["timed"][self.superseded], ledger["key"][self.superseded] = 0, None
        if marks or self.stale:
            doubts = ledger.setdefault("outcome_marks", blank("outcome_marks", size(ledger), 1))
            doubts[[*marks], 0], doubts[[*self.stale]] = [*marks.values()], 0
        if self.stale:
            ledger["stale"] = np.isin(np.arange(size(ledger)), [*self.stale])
        return ledger

    def _enter_events(self, ledger: Columns) -> None:
        """Their order, and the tickets that rows hold after them."""
        order, logged = logged_order(ledger, 0), self.first + len(self.issued)
        order[self.events] = order.max(initial=0) + 1 + np.arange(len(self.events))
        order[2 * logged :: 2] = BEFORE_CHECKPOINT
        ledger["issue_order"], ledger["settle_order"] = order.reshape(-1, 2).T.copy()
        held = [round for round in self.with_tickets() if round.row >= 0]
        ledger["ticket"][:logged] = -1
        ledger["ticket"][[round.row for round in held]] = [round.ticket for round in held]

    def _enter_outcomes(self, ledger: Columns) -> None:
        rows = np.fromiter(self.outcomes, np.int64)
        values = np.fromiter(self.outcomes.values(), float)
        ledger["outcome"][rows] = ledger["learned"][rows] = values
        ledger["live"][rows] |= SETTLED_LIVE
        # As in a table, these outrank the dated versions so far, and a retraction is always marked.
        since = np.maximum(*(column(ledger, name)[rows] for name in ("version", "known")))
        if (marked := np.isnan(values) | (since > NEVER)).any():
            ledger["version"] = column(ledger, "version")
            ledger["version"][rows[marked]] = since[marked] + 1
        if "later_known" in ledger:
            dates = ledger["later_known"][rows]
            seen = dates.max(axis=1, where=dates < FOREVER, initial=NEVER)
            ledger["version"] = column(ledger, "version")
            np.maximum.at(ledger["version"], rows[seen > NEVER], seen[seen > NEVER] + 1)
            ledger["later_known"][rows] = FOREVER


def as_rows(job: Job, rounds: Sequence[Round], record: np.dtype[Any]) -> Columns:
    """The ledger's columns for rounds whose content has this type."""
    if not rounds:
        return {}
    tickets, positions, _, series, keys, times, contents = zip(*rounds, strict=True)
    cells, count = np.frombuffer(b"".join(contents), record), len(rounds)
    rows: Columns = {name: cells[name] for name in record.names or ()}
    unused = [name for name in rows if name.startswith("inputs/") and np.isnan(rows[name]).all()]
    if not job.settings.rule.pooled and "inputs/limits" in unused:
        unused.append("correction")
    for name in (*unused, *(name for name in MARKS if name in rows and not rows[name].any())):
        del rows[name]
    rows |= {"series": np.array(series, np.int32), "ticket": np.array(tickets, np.int32)}
    rows |= {"live": np.full(count, ISSUED_LIVE, np.int8), "key": np.fromiter(keys, object, count)}
    rows["experts"] = np.where(
        np.isnan(rows["values"]).all(axis=(1, 2)), 0, np.int32(len(job.experts))
    )
    rows["timed"] = np.array([time is not None for time in times], np.int8)
    rows["time"] = np.array([time.tick if time else 0 for time in times], np.int64)
    if "zoned" in (job.clock, job.key_clock):
        rows["offset"] = np.array([time.offset if time else 0 for time in times], np.int64)
    if job.settings.issued:
        rows["issued"] = rows["time"] - 1
    if job.setup.blocked:
        rows["position"] = np.array(positions, np.int32)
    return rows | {"regret": blank("regret", count)}
