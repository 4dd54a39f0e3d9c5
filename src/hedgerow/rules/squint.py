"""Squint: exponential weights averaged over learning rates."""

import math
from dataclasses import dataclass

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round
from hedgerow._jit.lanes import exp, max_of, maximum, where
from hedgerow._jit.records import kept
from hedgerow._jit.vectors import Vector, blocks
from hedgerow._util.arrays import Floats
from hedgerow.rules.ranged import NormalisedState, RangedRule, in_range_units

_RATES = 20


class SquintState(NormalisedState):
    regret: Vector = kept(decay=1)
    variance: Vector = kept(decay=1)

    def weigh(self, awake: Vector, out: Vector) -> None:
        regret, variance, peaks = self.regret, self.variance, -math.inf
        for k in blocks(out):
            rate, peak = 1.0, -math.inf
            for _ in range(_RATES):
                rate /= 2
                peak = maximum(rate * (regret[k] - rate * variance[k]), peak)
            peaks = maximum(where(awake[k] > 0, peak, -math.inf), peaks)
        best = max_of(peaks)
        for k in blocks(out):
            rate, total = 1.0, 0.0
            for _ in range(_RATES):
                rate /= 2
                total += rate * exp(rate * (regret[k] - rate * variance[k]) - best)
            out[k] = self.prior[k] * total

    def advance(self, round: Round) -> None:
        for k in blocks(self.regret):
            regret = round.regrets[k] / self.scale
            self.regret[k] += regret
            self.variance[k] += regret * regret


@dataclass(frozen=True, kw_only=True)
class Squint(RangedRule):
    """Average exp(rate * regret - rate^2 * V) over twenty rates, V being summed squared regret.

    Guarantee: regret to each expert at most rate * V + ln(20 / prior) / rate, for the best rate
    among 1/2, 1/4, ..., 2^-20.

    Pick it: when many experts are good, or you have a prior. It costs twenty exponentials an
    expert.

    Paper: Koolen and van Erven (2015), "Second-order quantile methods for experts and combinatorial
    games".

    Args:
        loss_range: a promise that no round's losses differ by more. By default it is 1 for bare
            losses, and in `combine` the largest spread so far.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.Squint())
        >>> run.weights[-1].round(2)
        array([0.47, 0.39, 0.14])
    """

    State = SquintState
    rejects = frozenset[str]()

    def certificate(self, state: Snapshot) -> Floats:
        rates = 0.5 ** np.arange(1, _RATES + 1)[:, None, None]
        bounds = rates * state.variance + np.log(_RATES / state.prior) / rates
        return in_range_units(bounds.min(axis=0), state)
