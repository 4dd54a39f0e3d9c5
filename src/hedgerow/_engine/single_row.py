"""One event at a time, through the same loop as a batch."""

import numpy as np

from hedgerow._engine.loop import loop_for
from hedgerow._engine.memory import Memory
from hedgerow._engine.source import Source
from hedgerow._jit.addresses import address_of
from hedgerow._util.arrays import Floats


class SingleRow:
    """One row's inputs and outputs, wired to a memory. It must be rebuilt if that grows.

    Callers fill `values` and run `loop(call, 0, 1, code, series, position, outcome)` themselves:
    one more Python call would be a tenth of a round's time.
    """

    def __init__(
        self, memory: Memory, values: Floats, results: int, offsets: Floats | None = None
    ) -> None:
        """`values` is (components, experts); `results` counts the numbers that an issue gives."""
        self.values, self.results = values, np.full(results, np.nan)
        self.weights, self.offsets = np.full(values.shape[1], np.nan), offsets
        self.regret = np.zeros(1)
        self._source = Source(values[None])
        self._memory = dict(memory.arrays), memory.pool_of
        self.loop = loop_for(memory.layout)
        arrays = {"results": self.results, "weights": self.weights, "regrets": self.regret}
        addresses = {name: address_of(array) for name, array in arrays.items()}
        addresses |= {"source": self._source.address, "centres": address_of(offsets)}
        self.call, self._room = memory.call(addresses)
