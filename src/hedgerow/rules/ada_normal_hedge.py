"""AdaNormalHedge: a potential-based rule with no learning rate."""

from dataclasses import dataclass

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round, best_awake
from hedgerow._jit.lanes import Lanes, exp, exp_excess, maximum
from hedgerow._jit.records import kept
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Vector, blocks
from hedgerow._util.arrays import Floats
from hedgerow.rules.ranged import NormalisedState, RangedRule, in_range_units


@step
def _exponent(regret: Lanes, travel: Lanes) -> Lanes:
    ahead = maximum(regret, 0)
    return ahead * ahead / (3 * (travel + 1))


class AdaNormalHedgeState(NormalisedState):
    regret: Vector = kept()
    travel: Vector = kept()
    """Summed absolute regret."""

    def weigh(self, awake: Vector, out: Vector) -> None:
        for k in blocks(out):
            out[k] = _exponent(self.regret[k] + 1, self.travel[k])
        best = best_awake(out, awake)
        for k in blocks(out):
            fall = _exponent(self.regret[k] - 1, self.travel[k]) - out[k]
            out[k] = self.prior[k] * exp(out[k] - best) * (0 - fall - exp_excess(fall))

    def advance(self, round: Round) -> None:
        for k in blocks(self.regret):
            regret = round.regrets[k] / self.scale
            self.regret[k] += regret
            self.travel[k] += abs(regret)


@dataclass(frozen=True, kw_only=True)
class AdaNormalHedge(RangedRule):
    """Weight each expert by the growth of exp(regret^2 / 3C), C being its summed absolute regret.

    Guarantee: regret to each expert at most sqrt(3 C ln(N / prior)), where N grows as ln T.

    Pick it: for very many experts, or sleepers, with losses in a known range.

    Paper: Luo and Schapire (2015), "Achieving all with no parameters: AdaNormalHedge".

    Args:
        loss_range: a promise that no round's losses differ by more. By default it is 1 for bare
            losses, and in `combine` the largest spread so far.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.AdaNormalHedge())
        >>> run.weights[-1].round(2)
        array([0.76, 0.24, 0.  ])
    """

    State = AdaNormalHedgeState

    def certificate(self, state: Snapshot) -> Floats:
        total = 2.5 + 1.5 * (state.prior * np.log1p(state.travel)).sum(axis=1, keepdims=True)
        return in_range_units(np.sqrt(3 * state.travel * np.log(total / state.prior)), state)
