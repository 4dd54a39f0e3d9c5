"""The regret that a series has really run up, whatever its learner believes."""

import math

from hedgerow._jit.lanes import max_of, maximum, where
from hedgerow._jit.records import Record, kept, setting
from hedgerow._jit.vectors import Vector, blocks


class Tally(Record):
    """Regret against each expert, over the rounds in which that expert was awake."""

    discount: float = setting()
    regret: Vector = kept(start=-math.inf)
    """Minus infinity until the expert first wakes, so that it cannot be the best."""
    discounted: Vector = kept()
    excess: Vector = kept()
    """What the forecasts that were given lost beyond those of a replay, discounted like regret."""
    has_excess: bool = kept()

    def add_excess(self, excess: float, awake: Vector) -> None:
        if excess or self.has_excess:
            self.has_excess = True
            for k in blocks(awake):
                self.excess[k] = self.discount * self.excess[k] + excess * awake[k]

    def add(self, paid: float, losses: Vector, awake: Vector, degrees: bool) -> float:
        """Count one round, weighted by `awake` if `degrees`; return the regret to the best."""
        totals, worst, discount = self.regret, -math.inf, self.discount
        for k in blocks(losses):
            regret = where(awake[k] > 0, paid - losses[k], 0)
            regret = regret * awake[k] if degrees else regret
            total = where((awake[k] > 0) & (totals[k] == -math.inf), 0, totals[k]) + regret
            totals[k], worst = total, maximum(total, worst)
            if discount < 1:
                self.discounted[k] = discount * self.discounted[k] + regret
        return float(max_of(worst))
