"""One event at a time, through the same loop as a batch."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.loop import loop_for
from hedgerow._engine.memory import Memory, addresses_of

Arrays = Mapping[str, NDArray[Any]]


class SingleRow:
    """One row's inputs and outputs, wired to some memories, and the tickets that are free in them.

    Callers fill `cells` and run `loop(call, 0, 1, code, series, position, outcome)` themselves:
    one more Python call would be a tenth of a round's time. `others` has a loop and a call for each
    further memory. All cells lie in one record, so that `content` copies them at once.
    """

    def __init__(
        self,
        memories: Mapping[str, Memory],
        cells: Arrays,
        wiring: Callable[[str, Arrays], Mapping[str, Any]],
        held: Iterable[int],
    ) -> None:
        """`cells` gives one row's starting values. `wiring` says what a memory does with them."""
        fields = [(name, each.dtype, each.shape[1:]) for name, each in cells.items()]
        self.record = np.zeros(1, np.dtype(fields, align=True))
        self.cells = {name: self.record[name] for name in cells}
        for name, values in cells.items():
            self.cells[name][...] = values
        self.content = self.record.view(np.uint8).data
        self._memories = memories
        self._wires = {name: wiring(name, self.cells) for name in memories}
        self.free = sorted(set(range(self._tickets)).difference(held), reverse=True)
        self.make_room(0)

    @property
    def _tickets(self) -> int:
        return len(next(iter(self._memories.values())).arrays["ticket"])

    def make_room(self, position: int) -> None:
        """Have this position and a free ticket. It must be called whenever a memory has grown."""
        count = self._tickets
        tickets = count if self.free else 2 * count + 1
        self.free += range(tickets - 1, count - 1, -1)
        self._held, calls = [], []
        for name, memory in self._memories.items():
            memory.grow(tickets=tickets, positions=position + 1)
            call, room = memory.call(addresses_of(self._wires[name]))
            self._held.append((room, dict(memory.arrays), memory.pool_of))
            calls.append((loop_for(memory.layout), call))
            self.positions = memory.positions
        (self.loop, self.call), *self.others = self._calls = calls

    def run(self, code: int, series: int, position: int, outcome: float) -> int:
        """One event on every memory; return any fault."""
        for loop, call in self._calls:
            if status := loop(call, 0, 1, code, series, position, outcome):
                return status
        return 0
