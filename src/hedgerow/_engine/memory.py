"""The memory of one learner over all its series, and running events on it."""

import struct
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.faults import Fault
from hedgerow._engine.loop import BOTH, TICKET, Call, loop_for
from hedgerow._engine.relay import LEAST_SERIES, LEAST_WAVE, Relay
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.source import Source
from hedgerow._engine.workers import fill, processor_count, thread_count, work_through
from hedgerow._jit.addresses import address_of, aligned
from hedgerow._jit.layout import Layout
from hedgerow._jit.records import SCOPES
from hedgerow._jit.target import PLAIN
from hedgerow._util.arrays import Codes, Floats

# A call of the loop touches about this many numbers, a few hundredths of a second's work.
_NUMBERS_PER_CALL = 50_000_000
# So few events need no progress bar, nor a pause for Ctrl-C.
_FEW_EVENTS = 16
# Starting threads takes a fraction of a millisecond, so a relay runs for longer at a time.
_CALLS_PER_RELAY, _WORTH_A_RELAY = 16, 25_000_000
_CACHE_BYTES = 8_000_000
_ONE_POOL: Codes = np.zeros(1, np.int32)
_NO_ARRAYS = Call._field_defaults
_PACKING = struct.Struct(f"{len(Call._fields)}q")
# Before a thread's scratch fields lie its call and its table of scopes, in whole cache lines.
_HEAD = -(-(len(Call._fields) + len(SCOPES)) // 8) * 8


class Memory:
    """One array for each scope, with a row for each ticket, series or pool.

    Positions and cells have a second axis, for the position in the block.
    """

    def __init__(self, layout: Layout, positions: int = 1) -> None:
        self.layout, self.positions, self.pool_of = layout, positions, _ONE_POOL
        self.arrays: dict[str, Floats] = dict(layout.empty)

    def grow(
        self, *, series: int = 0, pools: int = 0, positions: int = 0, tickets: int = 0
    ) -> None:
        """Have at least this many of each; new ones start blank."""
        self.positions = max(self.positions, positions)
        for scope, count in zip(SCOPES[1:], (tickets, series, pools, pools, series), strict=True):
            self.arrays[scope] = self._grown(scope, count)

    def _grown(self, scope: str, count: int) -> Floats:
        old, blank = self.arrays[scope], self.layout.blank[scope]
        count = max(len(old), count)
        shape = (count, self.positions, len(blank)) if old.ndim == 3 else (count, len(blank))
        if shape == old.shape:
            return old
        if not len(blank):
            return np.empty(shape)
        new = _filled(shape, blank)
        if len(old):
            new[tuple(map(slice, old.shape))] = old
        return new

    def sharing(self) -> "Memory":
        """A memory with the same arrays, which may grow or be rearranged, but must not run."""
        twin = Memory(self.layout, self.positions)
        twin.pool_of, twin.arrays = self.pool_of, dict(self.arrays)
        return twin

    def copy(self, *, share_tickets: bool = False) -> "Memory":
        """A memory that can move on alone; if it shares the tickets, it may only settle them."""
        twin = self.sharing()
        for scope, array in self.arrays.items():
            if array.size and not (share_tickets and scope == "ticket"):
                twin.arrays[scope] = _filled(array.shape, array)
        return twin

    def counts(self) -> dict[str, int]:
        """The arguments for `grow` that make another memory this large."""
        series, pools, tickets = (len(self.arrays[scope]) for scope in ("series", "pool", "ticket"))
        return {"series": series, "pools": pools, "positions": self.positions, "tickets": tickets}

    def __reduce__(self) -> tuple[Any, ...]:
        # By field, since padding depends on the processor.
        return restored, (self.layout, self.counts(), self.pool_of, self.export())

    def rearrange(self, pool_of: Codes, series: Codes, pools: Codes) -> None:
        """Make room for new series and pools; the old ones move to the places given."""
        old, self.arrays = self.arrays, self.layout.empty | {"ticket": self.arrays["ticket"]}
        self.pool_of = pool_of
        self.grow(series=len(pool_of), pools=int(pool_of[-1]) + 1)
        if len(series):
            for scope, places in zip(SCOPES[2:], (series, pools, pools, series), strict=True):
                self.arrays[scope][places] = old[scope]

    def export(self) -> dict[str, Floats]:
        """Every lasting field by name, with one entry past each vector: a newcomer's state."""
        return {
            name: slot.within(self.arrays[slot.scope], spare=1)
            for name, slot in self.layout.saved.items()
        }

    def call(self, addresses: dict[str, int], events: int = 1) -> tuple[int, Floats]:
        """The address of a `Call` for one thread, and the array that holds it and its scratch.

        It is valid while that array is kept, and until this memory next grows. There is scratch
        for this many `events` to be under way at once.
        """
        layout = self.layout
        room = aligned((_HEAD + events * layout.sizes["scratch"],))
        room.fill(0)
        start = address_of(room)
        words = [layout.plan_address, start + _PACKING.size]
        words += start + 8 * _HEAD, 8 * layout.sizes["scratch"]
        for scope, array in self.arrays.items():
            words += (address_of(array), 8 * size) if (size := layout.sizes[scope]) else (0, 0)
        words += self.positions, address_of(self.pool_of), *(_NO_ARRAYS | addresses).values()
        _PACKING.pack_into(room.data, 0, *words)
        return start, room

    def run(self, schedule: Schedule, **arrays: NDArray[Any] | Source | None) -> None:
        """Process a schedule. `arrays` are the inputs and outputs by row, named as in `Call`."""
        self.runner(schedule, **arrays)(schedule.cuts)

    def runner(
        self, schedule: Schedule, **arrays: NDArray[Any] | Source | None
    ) -> Callable[[list[int]], None]:
        """What processes the schedule's events between cuts, for as long as this does not grow."""
        if schedule.tickets > len(self.arrays["ticket"]):
            self.arrays["ticket"] = self._grown("ticket", schedule.tickets)
        arrays["event_rows"], arrays["event_codes"] = schedule.rows, schedule.codes
        loop, addresses = loop_for(self.layout), addresses_of(arrays)
        addresses["event_count"] = schedule.cuts[-1]
        # Series that learn together take turns; any other is gone through in one go.
        if self.layout.sizes["pool"] and len(self.pool_of) > len(self.arrays["pool"]):
            addresses["is_vast"] = sum(each.nbytes for each in self.arrays.values()) > _CACHE_BYTES
        code = (schedule.tickets - 1) * TICKET + BOTH

        def start_worker() -> Callable[[int, int], int]:
            held = *self.call(addresses), arrays  # addresses alone keep nothing alive
            return lambda first, last: loop(held[0], first, last, code, 0, 0, 0.0)

        stride, only_worker = _NUMBERS_PER_CALL // self.layout.weight + 1, cache(start_worker)

        @cache
        def start_relay(threads: int) -> Callable[[int, int], int]:
            places = len(self.arrays["pool"]) * self.positions
            return Relay(self.layout, threads, places, partial(self.call, addresses), only_worker())

        # Rows that are under way at once hold a ticket each.
        is_crowded = schedule.tickets >= LEAST_WAVE and len(self.pool_of) >= LEAST_SERIES

        def run(cuts: list[int]) -> None:
            events = cuts[-1] - cuts[0]
            if len(cuts) > 2:
                work_through(cuts, start_worker, stride)
            elif is_crowded and (threads := self._threads_for_a_pool(events)) > 1:
                work_through(cuts, partial(start_relay, threads), _CALLS_PER_RELAY * stride)
            elif events > _FEW_EVENTS:
                work_through(cuts, only_worker, stride)
            elif status := only_worker()(cuts[0], cuts[-1]):
                raise Fault(status)

        return run

    def _threads_for_a_pool(self, events: int) -> int:
        """How many threads can share this many events in a relay, and gain by it."""
        layout = self.layout
        if not layout.sizes["pool"] or layout.needs_order or PLAIN:
            return 1
        # They wait for each other all the time, so each needs a processor.
        return min(thread_count(events * layout.weight >= _WORTH_A_RELAY), processor_count())


def addresses_of(arrays: Mapping[str, NDArray[Any] | Source | None]) -> dict[str, int]:
    """The entries of a `Call` for these inputs and outputs."""
    addresses = {
        name: array.address if isinstance(array, Source) else address_of(array)
        for name, array in arrays.items()
    }
    if isinstance(source := arrays.get("source"), Source):
        addresses["experts"] = source.experts
    return addresses


def _filled(shape: tuple[int, ...], values: Floats) -> Floats:
    array = aligned(shape)
    fill(array, values)
    return array


def restored(
    layout: Layout, counts: Mapping[str, int], pool_of: Codes, fields: Mapping[str, Floats]
) -> Memory:
    """A memory filled from another's `export`. Experts added since take the spare entry.

    A field that `fields` lacks keeps its starting value.
    """
    memory = Memory(layout)
    memory.grow(**counts)
    memory.pool_of = pool_of
    for name, target in memory.export().items():
        if (saved := fields.get(name)) is None:
            continue
        if layout.saved[name].shape:
            window = target[tuple(map(slice, saved.shape[:-1]))]
            window[...] = saved[..., -1:]
            window[..., : saved.shape[-1]] = saved
        else:
            target[...] = saved
    return memory


class Snapshot:
    """A record's fields and settings as attributes, for NumPy code such as certificates.

    A kept vector is (items, size) and a kept number (items, 1), so that they broadcast. Values
    are as the last update left them, before forgetting by `discount`.
    """

    def __init__(self, memory: Memory, path: str = "", discount: float = 1.0) -> None:
        self._memory, self._path, self._discount = memory, path, discount

    def undiscounted(self, discount: float) -> "Snapshot":
        return Snapshot(self._memory, self._path, discount)

    def __getattr__(self, name: str) -> Any:
        layout, path = self._memory.layout, self._path + name
        if path in layout.settings:
            return layout.settings[path]
        if slot := layout.slots.get(path):
            values = slot.within(self._memory.arrays[slot.scope]) / self._discount**slot.decay
            return values if slot.shape else values[..., None]
        if any(field.startswith(f"{path}.") for field in [*layout.slots, *layout.settings]):
            return Snapshot(self._memory, f"{path}.", self._discount)
        raise AttributeError(path)
