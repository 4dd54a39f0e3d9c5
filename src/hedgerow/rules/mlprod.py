"""ML-Prod: multiplicative weights, with a rate for each expert."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._jit.lanes import Lanes, log1p, minimum, sqrt
from hedgerow._jit.records import setting
from hedgerow._jit.vectors import Block, Vector
from hedgerow._util.arrays import Floats
from hedgerow.rules.base import Setup
from hedgerow.rules.ranged import RangedRule
from hedgerow.rules.second_order import SecondOrderState, second_order_certificate


class MLProdState(SecondOrderState):
    log_prior: Vector = setting()

    def rate(self, variance: Lanes) -> Lanes:
        return minimum(sqrt(self.complexity / (1 + variance)), 0.5)

    def next_score(self, k: Block, regret: Lanes, before: Lanes, after: Lanes) -> Lanes:
        log_weight = self.log_prior[k] + self.score[k] + log1p(before * regret)
        return after / before * log_weight - self.log_prior[k]


@dataclass(frozen=True, kw_only=True)
class MLProd(RangedRule):
    """Multiply each weight by 1 + rate * regret, at a rate that falls with the expert's variance.

    Guarantee: regret to each expert of the order of sqrt(V ln K), where V is the summed squared
    regret to it.

    Pick it: for many experts with losses in a known range.

    Paper: Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess losses".

    Args:
        loss_range: a promise that no round's losses differ by more. By default it is 1 for bare
            losses, and in `combine` the largest spread so far.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.MLProd())
        >>> run.weights[-1].round(2)
        array([0.53, 0.4 , 0.06])
    """

    State = MLProdState

    def values(self, setup: Setup) -> dict[str, Any]:
        return super().values(setup) | {"log_prior": np.log(setup.weights)}

    def certificate(self, state: Snapshot) -> Floats:
        return second_order_certificate(state)
