"""FlipFlop: Follow the Leader while that works, AdaHedge when it does not."""

import math
from dataclasses import dataclass

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round
from hedgerow._jit.records import kept, setting
from hedgerow._util.arrays import Floats
from hedgerow.rules.base import Rule
from hedgerow.rules.exponential import ExponentialState, ratio


class FlipFlopState(ExponentialState):
    phi: float = setting()
    alpha: float = setting()
    flopping: bool = kept()
    flip_gap: float = kept(decay=1)
    flop_gap: float = kept(decay=1)

    def rate(self) -> float:
        return ratio(self.complexity, self.flop_gap) if self.flopping else math.inf

    def account(self, round: Round) -> None:
        if self.flopping:
            self.flop_gap += round.gap
            self.flopping = not self.flop_gap > self.alpha * self.flip_gap
        else:
            self.flip_gap += round.gap
            self.flopping = self.flip_gap > self.phi / self.alpha * self.flop_gap


@dataclass(frozen=True, kw_only=True)
class FlipFlop(Rule):
    """Alternate between following the leader and hedging, as each proves costly.

    Guarantee: with the default parameters, regret at most 5.64 times Follow the Leader's plus
    3.73 S, and at most 5.64 (sqrt(U ln K) + S (2/3 ln K + 1)) + S, with U and S as for AdaHedge.

    Pick it: for bare losses, when you do not know whether the data is easy or hostile.

    Paper: de Rooij, van Erven, Grünwald and Koolen (2014), "Follow the leader if you can, hedge if
    you must".

    Args:
        phi: above 1; the larger, the longer it follows the leader before it hedges.
        alpha: the larger, the longer it hedges before it follows the leader again.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.FlipFlop())
        >>> run.weights[-1].round(2)
        array([1., 0., 0.])
    """

    phi: float = 2.37
    alpha: float = 1.243

    State = FlipFlopState
    rejects = frozenset[str]()
    exponential = True

    def __post_init__(self) -> None:
        self.check("phi", above=1)
        self.check("alpha")

    def certificate(self, state: Snapshot) -> Floats:
        return np.asarray(state.flip_gap + (self.phi / (self.phi - 1) + 2) * state.flop_gap)
