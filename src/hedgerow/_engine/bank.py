"""The memory of one learner over all its series, and running events on it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._arrays import Codes, Floats
from hedgerow._engine.layout import Layout
from hedgerow._engine.loop import BOTH, Call, loop_for
from hedgerow._engine.records import SCOPES
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.source import Source, address_of, aligned
from hedgerow._engine.workers import work_through

# A call of the loop touches about this many numbers, a few hundredths of a second's work.
_NUMBERS_PER_CALL = 50_000_000
_NOTHING = np.empty((0, 0))


class Bank:
    """One array for each scope, with a row for each ticket, series or pool.

    Positions and cells have a second axis, for the position in the block.
    """

    def __init__(self, layout: Layout, positions: int = 1) -> None:
        self.layout, self.positions = layout, positions
        self.memory: dict[str, Floats] = dict.fromkeys(SCOPES[1:], _NOTHING)
        self.pool_of: Codes = np.zeros(1, np.int32)

    def grow(
        self, *, series: int = 0, pools: int = 0, positions: int = 0, tickets: int = 0
    ) -> None:
        """Have at least this many of each; new ones start blank."""
        self.positions = max(self.positions, positions)
        counts = (tickets, series, pools, pools, series)
        for scope, count in zip(SCOPES[1:], counts, strict=True):
            old, blank = self.memory[scope], self.layout.blank[scope]
            inner = (self.positions,) if scope in ("position", "cell") else ()
            shape = (max(len(old), count), *inner, len(blank))
            if shape != old.shape:
                new = self.memory[scope] = aligned(shape) if len(blank) else np.empty(shape)
                if len(blank):
                    new[...] = blank
                    if len(old):
                        new[tuple(map(slice, old.shape))] = old

    def copy(self) -> "Bank":
        twin = Bank(self.layout, self.positions)
        twin.pool_of = self.pool_of
        for scope, memory in self.memory.items():
            twin.memory[scope] = aligned(memory.shape)
            twin.memory[scope][...] = memory
        return twin

    def counts(self) -> dict[str, int]:
        """The arguments for `grow` that make another bank this large."""
        series, pools, tickets = (len(self.memory[scope]) for scope in ("series", "pool", "ticket"))
        return {"series": series, "pools": pools, "positions": self.positions, "tickets": tickets}

    def __reduce__(self) -> tuple[Any, ...]:
        # By field, since padding depends on the processor.
        return restored, (self.layout, self.counts(), self.pool_of, self.export())

    def rearrange(self, pool_of: Codes, series: Codes, pools: Codes) -> None:
        """Make room for new series and pools; the old ones move to the places given."""
        old, self.memory = self.memory, self.memory | dict.fromkeys(SCOPES[2:], _NOTHING)
        self.pool_of = pool_of
        self.grow(series=len(pool_of), pools=int(pool_of[-1]) + 1)
        if len(series):
            for scope, places in zip(SCOPES[2:], (series, pools, pools, series), strict=True):
                self.memory[scope][places] = old[scope]

    def export(self) -> dict[str, Floats]:
        """Every lasting field by name, with one entry past each vector: a newcomer's state."""
        return {
            name: slot.within(self.memory[slot.scope], spare=1)
            for name, slot in self.layout.slots.items()
            if slot.scope != "scratch"
        }

    def call(self, scratch: Floats, **addresses: int) -> Call:
        """Describe the bank to the loop. The call is valid until the bank next grows."""
        described = []
        for scope, memory in self.memory.items():
            size = 8 * self.layout.sizes[scope]
            described += [address_of(memory) if size else 0, size]
        homes = address_of(scratch)
        head = (address_of(self.layout.plan), homes, homes + 64, *described, self.positions)
        return Call(*(*head, address_of(self.pool_of)), **addresses)

    def scratch(self) -> Floats:
        """Working room for one thread: the table of scopes, then the scratch fields."""
        room = aligned((8 + self.layout.sizes["scratch"],))
        room.fill(0)
        return room

    def run(self, schedule: Schedule, **arrays: NDArray[Any] | Source | None) -> None:
        """Process a schedule. `arrays` are the inputs and outputs by row, named as in `Call`."""
        if schedule.tickets > len(self.memory["ticket"]):
            self.grow(tickets=schedule.tickets)
        loop = loop_for(self.layout)
        addresses = {
            name: array.address if isinstance(array, Source) else address_of(array)
            for name, array in (arrays | {"event_rows": schedule.rows}).items()
        }
        addresses["event_codes"] = address_of(schedule.codes)

        code = (schedule.tickets - 1) * 4 + BOTH

        def start_worker() -> Callable[[int, int], int]:
            scratch = self.scratch()
            call = self.call(scratch, **addresses)
            # The default argument keeps the scratch array alive.
            return lambda first, last, _=scratch: loop(call, first, last, code, 0, 0, 0.0)  # type: ignore[misc]

        stride = math.ceil(_NUMBERS_PER_CALL / (sum(self.layout.sizes.values()) + 100))
        work_through(schedule.cuts, start_worker, stride)


def restored(
    layout: Layout, counts: Mapping[str, int], pool_of: Codes, fields: Mapping[str, Floats]
) -> Bank:
    """A bank filled from another's `export`. Experts added since take the spare entry."""
    bank = Bank(layout)
    bank.grow(**counts)
    bank.pool_of = pool_of
    for name, target in bank.export().items():
        saved = fields[name]
        if layout.slots[name].shape:
            window = target[tuple(map(slice, saved.shape[:-1]))]
            window[...] = saved[..., -1:]
            window[..., : saved.shape[-1]] = saved
        else:
            target[...] = saved
    return bank


class Snapshot:
    """A record's fields and settings as attributes, for NumPy code such as certificates.

    A kept vector is (items, size) and a kept number (items, 1), so that they broadcast. Values
    are as the last update left them, before forgetting by `discount`.
    """

    def __init__(self, bank: Bank, path: str = "", discount: float = 1.0) -> None:
        self._bank, self._path, self._discount = bank, path, discount

    def undiscounted(self, discount: float) -> "Snapshot":
        return Snapshot(self._bank, self._path, discount)

    def __getattr__(self, name: str) -> Any:
        layout, path = self._bank.layout, self._path + name
        if path in layout.settings:
            return layout.settings[path]
        if slot := layout.slots.get(path):
            values = slot.within(self._bank.memory[slot.scope]) / self._discount**slot.decay
            return values if slot.shape else values[..., None]
        if any(field.startswith(f"{path}.") for field in [*layout.slots, *layout.settings]):
            return Snapshot(self._bank, f"{path}.", self._discount)
        raise AttributeError(path)
