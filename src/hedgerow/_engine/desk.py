"""One event at a time, through the same loop as a batch."""

import numpy as np

from hedgerow._arrays import Floats
from hedgerow._engine.bank import Bank
from hedgerow._engine.loop import loop_for
from hedgerow._engine.source import Source, address_of


class Desk:
    """A row's worth of inputs and outputs, wired to a bank. It must be rebuilt if the bank grows.

    Callers fill `values` and run `loop(call, 0, 1, code, series, position, outcome)` themselves:
    one more Python call would be a tenth of a round's time.
    """

    def __init__(
        self, bank: Bank, values: Floats, results: int, offsets: Floats | None = None
    ) -> None:
        """`values` is (components, experts); `results` counts the numbers that an issue gives."""
        self.values, self.results = values, np.full(results, np.nan)
        self.weights, self.offsets = np.full(values.shape[1], np.nan), offsets
        self.regret = np.zeros(1)
        self._source = Source(values[None])
        self._memory = dict(bank.memory), bank.pool_of
        self.loop = loop_for(bank.layout)
        arrays = {"results": self.results, "weights": self.weights, "regrets": self.regret}
        addresses = {name: address_of(array) for name, array in arrays.items()}
        addresses |= {"source": self._source.address, "offsets": address_of(offsets)}
        self.call, self._room = bank.call(addresses)
