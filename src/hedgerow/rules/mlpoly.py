"""ML-Poly: weights in proportion to positive regret, at a rate for each expert."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round, RuleState
from hedgerow._jit.lanes import maximum, sum_of, where
from hedgerow._jit.records import kept, setting
from hedgerow._jit.vectors import Vector, blocks
from hedgerow._util.arrays import Floats
from hedgerow.rules.base import Setup
from hedgerow.rules.ranged import RangedRule


class MLPolyState(RuleState):
    adapts: bool = setting()
    regret: Vector = kept(decay=1)
    variance: Vector = kept(decay=2)
    largest: float = kept(decay=2)
    """The largest squared regret so far, or the square of the given range."""
    potential: float = kept()

    def weigh(self, awake: Vector, out: Vector) -> None:
        regret, variance, largest = self.regret, self.variance, self.largest
        for k in blocks(out):
            out[k] = where(regret[k] > 0, regret[k] / (largest + variance[k]), 0)

    def update(self, round: Round) -> None:
        regret, variance, before = self.regret, self.variance, self.largest
        widest = max(round.paid, round.spread - round.paid)
        after = max(before, widest * widest) if self.adapts else before
        if after > 0:
            rise = 0.0
            for k in blocks(regret):
                square = round.regrets[k] * round.regrets[k]
                grown = variance[k] + square
                size = where(regret[k] > 0, before + variance[k], after + grown)
                rise += square / maximum(size, 1e-300)
                regret[k] += round.regrets[k]
                variance[k] = grown
            self.largest = after
            self.potential += sum_of(rise)


@dataclass(frozen=True, kw_only=True)
class MLPoly(RangedRule):
    """Weight each expert by its positive regret, over its summed squared regret V.

    Guarantee: with `loss_range` E, regret to each expert at most sqrt(K (1 + ln(1 + T)) (E^2 + V)).
    By default the range adapts, and each run has a certificate of that form.

    Pick it: as a fast single rule for forecasts, or to match opera's default.

    Paper: Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess losses".

    Args:
        loss_range: a promise that no round's losses differ by more. Giving it selects the paper's
            form.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.MLPoly())
        >>> run.weights[-1].round(2)
        array([1., 0., 0.])
    """

    State = MLPolyState
    rejects = frozenset({"prior"})
    admits_newcomers = True

    def takes(self, mode: str) -> bool:
        return super().takes(mode) and (mode != "discount" or self.loss_range is None)

    def values(self, setup: Setup) -> dict[str, Any]:
        return {"adapts": self.loss_range is None, "largest": (self.loss_range or 0.0) ** 2}

    def certificate(self, state: Snapshot) -> Floats:
        return np.asarray(np.sqrt(state.potential * (state.largest + state.variance)))
