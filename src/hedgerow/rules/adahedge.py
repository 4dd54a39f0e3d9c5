"""AdaHedge: exponential weights whose rate follows the mixability gap."""

from dataclasses import dataclass

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round
from hedgerow._jit.records import kept
from hedgerow._jit.vectors import Vector
from hedgerow._util.arrays import Floats
from hedgerow.rules.base import Rule
from hedgerow.rules.exponential import GapState, exponential_weights, mixability_gap, ratio


class AdaHedgeState(GapState):
    gap_sum: float = kept(decay=1)

    def needs_weights(self) -> bool:
        return True

    def weigh(self, awake: Vector, out: Vector) -> None:
        exponential_weights(self.prior, self.gaps, ratio(self.complexity, self.gap_sum), awake, out)

    def update(self, round: Round) -> None:
        gap = mixability_gap(self.prior, self.gaps, ratio(self.complexity, self.gap_sum), round)
        # Counting what stale weights cost as part of the gap keeps the bound under delay.
        self.gap_sum += max(0.0, gap + round.drift)
        self.add_losses(round.losses)


@dataclass(frozen=True, kw_only=True)
class AdaHedge(Rule):
    """Exponential weights that tune themselves, whatever the losses' scale and however late.

    Guarantee: regret at most 2 sqrt(U ln K) + S (4/3 ln K + 2), where U is the summed variance of
    its losses and S their largest spread.

    Pick it: for bare losses that arrive late, or when the worst case matters most.

    Paper: de Rooij, van Erven, Grünwald and Koolen (2014), "Follow the leader if you can, hedge if
    you must".

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.AdaHedge())
        >>> run.weights[-1].round(2)
        array([0.85, 0.15, 0.  ])
    """

    State = AdaHedgeState
    rejects = frozenset[str]()
    exponential = True
    absorbs_delay = True

    def certificate(self, state: Snapshot) -> Floats:
        return np.asarray(2 * state.gap_sum)
