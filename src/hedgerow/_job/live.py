"""A job kept ready for single events: plain lists for its series, and spare memory."""

import copy
import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import numpy as np

from hedgerow._engine.loop import SETTLE, TICKET
from hedgerow._engine.single_row import SingleRow
from hedgerow._job.batch import SEPARATOR
from hedgerow._job.job import NEVER, Job
from hedgerow._job.labels import spelled
from hedgerow._util.arrays import Floats
from hedgerow._util.ticks import DATED, tick_of, time_of
from hedgerow.errors import HedgerowError, listing
from hedgerow.rules.running import Regrets

# How many forecasts of one series stay open, unless `window` is a count.
MOST_OPEN = 100_000
Held = tuple[int, int]


def _name(key: Hashable) -> str:
    parts = key if isinstance(key, tuple) else ("" if key is None else key,)
    return SEPARATOR.join(map(spelled, parts))


def instant(key: Hashable) -> Hashable:
    """A zoned time in UTC: in its own zone, the two hours at a clock change compare equal."""
    return key.astimezone(UTC) if isinstance(key, datetime) and key.tzinfo else key


class LiveJob:
    """Its attributes are read directly on the hot path. `connect` must come before any event."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.series, self.pools = list(job.series), list(job.pools)
        self.pool_of: list[int] = job.pool_of.tolist()
        self.counted: list[int] = job.counted.tolist()
        self.dated = job.clock in DATED
        self.learned: dict[int, int] = dict(enumerate(job.learned_singly.tolist()))
        self.waiting = [job.waiting.get(index, {}) for index in range(len(job.series))]
        self.window = job.settings.window if isinstance(job.settings.window, int) else MOST_OPEN
        self.indexes: dict[Hashable, int] = {}
        """Series as callers have spelled them; empty until connected."""
        self.earlier: dict[tuple[int, Hashable], list[int]] = {}
        """The ledger's rows that await an outcome, by series and time."""
        self.free: list[int] = []
        self.connected = False
        self._untouched: Job | None = None
        """The job before `connect` learned outcomes early, which merely looking must not save."""
        self._by_name: dict[str, list[int]] = {}
        for index, name in enumerate(self.series):
            self._by_name.setdefault(name, []).append(index)
        self._pool_index = {name: index for index, name in enumerate(self.pools)}
        if ledger := job.ledger:
            ledger = job.ledger = ledger | {
                name: ledger[name].copy() for name in ("ticket", "outcome")
            }
            for entry in np.flatnonzero(
                (ledger["ticket"] >= 0) & np.isnan(ledger["outcome"])
            ).tolist():
                key = int(ledger["series"][entry]), time_of(ledger["time"][entry], job.clock)
                self.earlier.setdefault(key, []).append(entry)

    def connect(self) -> None:
        """Wire up, and learn the outcomes that a table's delay was still holding back."""
        if self.connected or not self.job.experts:
            return
        self.values = np.empty((self.job.settings.widths["forecast"], len(self.job.experts)))
        self.row, self.buffer = self.values[0], self.values.data.cast("B")
        self._wire()
        self.connected = True
        if ledger := self.job.ledger:
            pending = np.flatnonzero((ledger["ticket"] >= 0) & ~np.isnan(ledger["outcome"]))
            self._untouched = self.snapshot() if len(pending) else None
            for entry in pending[
                np.argsort(ledger.get("known", ledger["time"])[pending], kind="stable")
            ]:
                ticket, position = self._held(entry)
                self.settle(
                    ticket, int(ledger["series"][entry]), position, ledger["outcome"][entry]
                )
                self.free.append(ticket)
                ledger["ticket"][entry] = -1

    def _wire(self) -> None:
        widths, memories = self.job.settings.widths, self.job.memories
        self.desk, self.others = (
            SingleRow(memories["forecast"], self.values, widths["forecast"]),
            [],
        )
        if "bands" in memories:  # single rounds bring no interval ends
            absent = np.full((widths["bands"], self.values.shape[1]), np.nan)
            self.others.append(SingleRow(memories["bands"], absent, widths["bands"]))
        if "intervals" in memories:
            centre = self.desk.results
            self.others.append(
                SingleRow(memories["intervals"], self.values, widths["intervals"], centre)
            )
        self.loop, self.call, self.result = self.desk.loop, self.desk.call, self.desk.results.data
        self.positions = self.job.memories["forecast"].positions

    def make_room(self, position: int) -> None:
        """Have this position, and a free ticket."""
        count = self.job.tickets
        tickets = count if self.free else 2 * count + 1
        for memory in self.job.memories.values():
            memory.grow(tickets=tickets, positions=position + 1)
        self.free += range(tickets - 1, count - 1, -1)
        self._wire()

    def _split(self, series: Hashable) -> tuple[str | None, str]:
        """The pool, if the caller named one, and the series."""
        settings = self.job.settings
        parts, pools = series if isinstance(series, tuple) else (series,), len(settings.pool)
        if pools and len(parts) == pools + len(settings.series):
            return _name(parts[:pools]), _name(parts[pools:])
        return None, _name(series)

    def _candidates(self, series: Hashable) -> list[int]:
        if series is None and len(self.series) == 1:
            return [0]
        pool, name = self._split(series)
        found = self._by_name.get(name, [])
        return [i for i in found if pool is None or self.pools[self.pool_of[i]] == pool]

    def knows(self, series: Hashable) -> bool:
        return series in self.indexes or bool(self._candidates(series))

    def index_of(self, series: Hashable, *, join: bool = False, key: Hashable = None) -> int:
        """Find a series; or add it if `join`; or, if none is named, the one that has `key` open."""
        self.connect()
        found = self._candidates(series)
        if len(found) == 1:
            if series is not None or not self.series[found[0]]:
                self.indexes[series] = found[0]
            return found[0]
        if series is None and self.series and not join:
            found = [i for i in range(len(self.series)) if self.find(i, key)]
            if len(found) == 1:
                return found[0]
        if series is None and self.series:
            raise HedgerowError(
                f"Say which series this is: pass series=, one of {listing(self.series)}."
            )
        if not join and not found:
            raise HedgerowError("No forecast of this series is open. Call predict before update.")
        pool, name = self._split(series)
        if self.job.settings.pool and pool is None:
            raise HedgerowError(f"Say which pool {series!r} is in: pass series=(pool, series).")
        # As in a table without times, series that were each on their own stay so.
        self.indexes[series] = self._join(name, pool or ("" if self.pools in ([], [""]) else name))
        return self.indexes[series]

    def _join(self, name: str, pool: str) -> int:
        index = len(self.series)
        if self._pool_index.setdefault(pool, len(self.pools)) == len(self.pools):
            self.pools.append(pool)
        self.series.append(name)
        self.pool_of.append(self._pool_index[pool])
        self.counted.append(0)
        self.waiting.append({})
        self._by_name.setdefault(name, []).append(index)
        arrays = self.job.memories["forecast"].arrays
        if index >= len(arrays["series"]) or len(self.pools) > len(arrays["pool"]):
            series = max(len(arrays["series"]), 2 * index + 1)
            pool_of = np.zeros(series, np.int32)
            pool_of[: index + 1] = self.pool_of
            for memory in self.job.memories.values():
                memory.grow(series=series, pools=2 * len(self.pools) - 1)
                memory.pool_of = pool_of
            self._wire()
        for memory in self.job.memories.values():
            memory.pool_of[index] = self.pool_of[index]
        return index

    def undo_join(self, index: int) -> None:
        """Forget a series if its first forecast was refused."""
        if index >= len(self.job.series) and not self.counted[index]:
            self._by_name[self.series.pop()].pop()
            del self.counted[index], self.waiting[index]
            if self.pool_of.pop() not in self.pool_of:
                del self._pool_index[self.pools.pop()]
            self.indexes.clear()

    def _as_time(self, key: Hashable) -> Hashable:
        """A key as `time_of` would spell it, if it is a date in another form."""
        if self.dated and not isinstance(key, datetime):
            try:
                return datetime.fromisoformat(str(key))
            except ValueError:
                pass
        return key

    def _held(self, entry: int) -> Held:
        ledger = self.job.ledger
        return int(ledger["ticket"][entry]), int(
            ledger["position"][entry]
        ) if "position" in ledger else 0

    def earlier_ticket(self, index: int, key: Hashable) -> Held | None:
        entries = self.earlier.get((index, self._as_time(key)))
        return self._held(entries[-1]) if entries else None

    def open_keys(self, index: int) -> list[Hashable]:
        return [*(key for series, key in self.earlier if series == index), *self.waiting[index]]

    def find(self, index: int, key: Hashable) -> tuple[Hashable, list[Held]] | None:
        """The key as it is held, and its tickets; without a key, the only open forecast's."""
        if key is None:
            keys = list(self.waiting[index]) or self.open_keys(index)
            return self.find(index, keys[0]) if len(keys) == 1 else None
        if (key := instant(key)) in self.waiting[index]:
            return key, [self.waiting[index][key]]
        entries = self.earlier.get((index, key := self._as_time(key)))
        return (key, [self._held(entry) for entry in entries]) if entries else None

    def settle(self, ticket: int, index: int, position: int, outcome: float) -> int:
        """Give every memory the outcome, and return any fault."""
        for desk in (self.desk, *self.others):
            if status := desk.loop(
                desk.call, 0, 1, ticket * TICKET + SETTLE, index, position, outcome
            ):
                return status
        return 0

    def close(self, index: int, key: Hashable, outcome: float) -> None:
        """Free the tickets of a key that `find` returned."""
        self._untouched = None
        if key in self.waiting[index]:
            self.free.append(self.waiting[index].pop(key)[0])
            if not math.isnan(outcome):
                self.note_learned(index, key)
            return
        entries, ledger = self.earlier.pop((index, key)), self.job.ledger
        self.free += ledger["ticket"][entries].tolist()
        ledger["ticket"][entries], ledger["outcome"][entries] = -1, outcome

    def note_learned(self, index: int, key: Hashable) -> None:
        """If a key is a date, no later table may forecast up to it, now that its outcome is in."""
        # Digits alone are more likely an order's number than a date.
        time = None if str(key).isdigit() else self._as_time(key)
        if isinstance(time, datetime) and (tick := tick_of(time, self.job.clock)) is not None:
            self.learned[index] = max(tick, self.learned.get(index, NEVER))

    @contextmanager
    def rehearsing(self, index: int) -> Iterator[None]:
        """Undo, on leaving, whatever issuing one forecast of this series does."""
        if not self.free:
            self.make_room(0)
        owners = {
            "series": index,
            "cell": index,
            "pool": self.pool_of[index],
            "position": self.pool_of[index],
        }
        before = [
            (memory, scope, owner, memory.arrays[scope][owner].copy())
            for memory in self.job.memories.values()
            for scope, owner in owners.items()
            if memory.layout.sizes[scope]
        ]
        waiting, count, self.waiting[index] = self.waiting[index], self.counted[index], {}
        try:
            yield
        finally:
            self.free += [ticket for ticket, _ in self.waiting[index].values()]
            self.waiting[index], self.counted[index] = waiting, count
            for memory, scope, owner, saved in before:
                memory.arrays[scope][owner][: len(saved)] = saved

    def _on_ticket(self, ticket: int, field: str) -> Floats:
        memory = self.job.memories["forecast"]
        return memory.layout.slots[field].within(memory.arrays["ticket"][ticket])

    def forecast_on(self, ticket: int) -> Floats:
        return self._on_ticket(ticket, "final")

    def values_on(self, ticket: int) -> Floats:
        return self._on_ticket(ticket, "advice.values")

    def intervals(self) -> list[Any]:
        return self.others[-1].results.tolist() if self.connected and self.others else []

    def standing(self) -> Regrets:
        self.connect()
        return self.job.standing(self.job.memories["forecast"])

    def snapshot(self) -> Job:
        """A copy of the job as it stands, without the spare room."""
        if before := self._untouched:
            still_open = sum(map(len, self.waiting)) == sum(map(len, before.waiting.values()))
            if still_open and self.counted == before.counted.tolist():
                before.origin = self.job.origin
                return before.copy()
            self._untouched = None
        job, added = copy.copy(self.job), len(self.pools) - len(self.job.pools)
        job.series, job.pools = list(self.series), list(self.pools)
        job.pool_of, job.counted = (
            np.array(self.pool_of, np.int32),
            np.array(self.counted, np.int64),
        )
        job.forgotten = np.append(job.forgotten, np.zeros(added, np.int64))
        job.latest = np.append(job.latest, np.full(len(job.series) - len(job.latest), NEVER))
        learned = (self.learned.get(index, NEVER) for index in range(len(job.series)))
        job.learned_singly = np.fromiter(learned, np.int64)
        job.oldest = np.append(job.oldest, np.full(added, NEVER))
        job.waiting = dict(enumerate(self.waiting))
        job.ledger = job.ledger | {n: job.ledger[n].copy() for n in job.ledger.keys() & {"outcome"}}
        job = job.copy()
        for memory in job.memories.values():
            memory.pool_of = job.pool_of
            for scope in ("series", "cell", "pool", "position"):
                count = len(job.series if scope in ("series", "cell") else job.pools)
                memory.arrays[scope] = memory.arrays[scope][:count]
        if job.memories:
            job.keep_tickets()
        return job
