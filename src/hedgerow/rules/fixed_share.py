"""Fixed Share: exponential weights that never give up on an expert."""

import math
from dataclasses import dataclass

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round, RuleState, dot
from hedgerow._jit.lanes import exp
from hedgerow._jit.records import kept, scratch, setting
from hedgerow._jit.vectors import Vector, blocks
from hedgerow._util.arrays import Floats
from hedgerow.rules.base import Rule
from hedgerow.rules.exponential import mixability_gap


class FixedShareState(RuleState):
    eta: float = setting()
    alpha: float = setting()
    favour: Vector = kept(start=1.0)
    """Weight over prior, which is also defined for an expert yet to arrive."""
    gap_sum: float = kept()
    no_gaps: Vector = scratch()

    def needs_weights(self) -> bool:
        return True

    def weigh(self, awake: Vector, out: Vector) -> None:
        for k in blocks(out):
            out[k] = self.prior[k] * self.favour[k]

    def update(self, round: Round) -> None:
        favour = self.favour
        self.gap_sum += mixability_gap(round.weights, self.no_gaps, self.eta, round)
        for k in blocks(favour):
            favour[k] *= exp(-self.eta * round.losses[k])
        keep = (1 - self.alpha) / dot(self.prior, favour)
        for k in blocks(favour):
            favour[k] = keep * favour[k] + self.alpha


@dataclass(frozen=True, kw_only=True)
class FixedShare(Rule):
    """Hedge at rate `eta` that hands a share `alpha` of the weight back to the prior each round.

    Guarantee: against a sequence of experts that switches n times, regret at most
    ((n + 1) ln K + n ln(1 / alpha) - (T - 1) ln(1 - alpha)) / eta + eta / 8 times the sum of
    squared spreads.

    Pick it: when the best expert changes now and then, and you know the losses' scale.

    Paper: Herbster and Warmuth (1998), "Tracking the best expert".

    Args:
        eta: the learning rate, in the inverse units of the loss.
        alpha: the share of the weight that goes back to the prior after each round.

    Example:
        >>> import hedgerow as hr
        >>> rule = hr.FixedShare(eta=2, alpha=0.1)
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, rule)
        >>> run.weights[-1].round(2)
        array([0.66, 0.29, 0.05])
    """

    eta: float = 1.0
    alpha: float = 0.01

    State = FixedShareState
    exponential = True

    def __post_init__(self) -> None:
        self.check("eta")
        self.check("alpha", below=1)

    def certificate(self, state: Snapshot) -> Floats:
        shared = np.maximum(state.rounds - 1, 0) * math.log1p(-self.alpha)
        return np.asarray(state.gap_sum - (np.log(state.prior) + shared) / self.eta)
