"""A rule whose experts are the forecasts of the layer below."""

from hedgerow._jit.records import Record, kept, part, scratch
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.stack.rounds import Rounds


class Blend(Record):
    rounds: Rounds = part()
    ready: bool = kept()
    shares: Vector = kept()
    regret: Vector = kept()
    """To each option, on the losses that the rule is fed."""
    excess: Vector = scratch()

    def refresh(self) -> None:
        rounds = self.rounds
        if rounds.due or not self.ready:
            rounds.close(self.shares)
            rounds.play(self.shares)
            self.ready = True

    def charge(self, weight: float) -> None:
        """Count the row whose losses are in `excess`."""
        if weight > 0:
            self.rounds.add(self.excess, weight)
            for k in blocks(self.regret):
                self.regret[k] -= weight * self.excess[k]
