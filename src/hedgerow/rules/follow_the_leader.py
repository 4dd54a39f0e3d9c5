"""Follow the Leader: all weight on whoever has lost least."""

import math
from dataclasses import dataclass

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round
from hedgerow._jit.lanes import sum_of, where
from hedgerow._jit.records import kept
from hedgerow._jit.vectors import blocks
from hedgerow._util.arrays import Floats
from hedgerow.rules.base import Rule
from hedgerow.rules.exponential import ExponentialState, leading_gap


class LeaderState(ExponentialState):
    at_stake: float = kept(decay=1)
    """The summed spreads of the rounds in which some leader lost the lead."""

    def rate(self) -> float:
        return math.inf

    def account(self, round: Round) -> None:
        rise, deposed = leading_gap(self.prior, self.gaps, round.losses), 0.0
        for k in blocks(self.gaps):
            deposed += where((self.gaps[k] == 0) & (round.losses[k] > rise), self.prior[k], 0)
        if sum_of(deposed) > 0:
            self.at_stake += round.spread


@dataclass(frozen=True, kw_only=True)
class FollowTheLeader(Rule):
    """Play the expert with the least total loss; tied leaders share.

    Guarantee: regret at most the largest spread times the number of leader changes, which can be
    linear in T.

    Pick it: when one expert is plainly and steadily best. FlipFlop is nearly as good, and safe.

    Paper: de Rooij, van Erven, Grünwald and Koolen (2014), "Follow the leader if you can, hedge if
    you must".

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.FollowTheLeader())
        >>> run.weights[-1].round(2)
        array([1., 0., 0.])
    """

    State = LeaderState
    rejects = frozenset[str]()
    exponential = True

    def certificate(self, state: Snapshot) -> Floats:
        return np.asarray(state.at_stake)
