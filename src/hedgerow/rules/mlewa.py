"""ML-EWA: exponential weights on regret, at a rate for each expert."""

import math
from dataclasses import dataclass

from hedgerow._engine.mixer import Round, RuleState, best_awake
from hedgerow._jit.lanes import exp, sqrt, where
from hedgerow._jit.records import kept
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.rules.base import Rule


class MLEWAState(RuleState):
    regret: Vector = kept()
    variance: Vector = kept()

    def weigh(self, awake: Vector, out: Vector) -> None:
        regret, variance, pace = self.regret, self.variance, math.sqrt(math.log(len(out)))
        for k in blocks(out):
            out[k] = where(variance[k] > 0, pace * regret[k] / sqrt(variance[k]), 0)
        best = best_awake(out, awake)
        for k in blocks(out):
            out[k] = self.prior[k] * exp(out[k] - best)

    def update(self, round: Round) -> None:
        for k in blocks(self.regret):
            self.regret[k] += round.regrets[k]
            self.variance[k] += round.regrets[k] * round.regrets[k]


@dataclass(frozen=True, kw_only=True)
class MLEWA(Rule):
    """Exponential weights on each expert's regret, at the rate sqrt(ln K / V) for its variance V.

    Guarantee: none.

    Pick it: to match opera's `MLewa`. `BOA` is its better-founded relative.

    Paper: Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess losses", for the
    idea of a rate for each expert; the form is that of R's opera.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.MLEWA())
        >>> run.weights[-1].round(2)
        array([0.83, 0.16, 0.01])
    """

    State = MLEWAState
