"""The rule of Cesa-Bianchi, Mansour and Stoltz: Hedge tuned to the variance of its losses."""

import math
from dataclasses import dataclass
from typing import Any

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round
from hedgerow._jit.lanes import sum_of
from hedgerow._jit.records import kept, setting
from hedgerow._jit.vectors import blocks
from hedgerow._util.arrays import Floats
from hedgerow.rules.base import Setup
from hedgerow.rules.exponential import ExponentialState, gap_certificate, ratio
from hedgerow.rules.ranged import RangedRule

_TUNING = math.sqrt(2 * (math.sqrt(2) - 1) / (math.e - 2))


class CBMSState(ExponentialState):
    adapts: bool = setting()
    scale: float = kept()
    variance: float = kept()

    def rate(self) -> float:
        return min(ratio(1, self.scale), _TUNING * math.sqrt(ratio(self.complexity, self.variance)))

    def account(self, round: Round) -> None:
        variance = 0.0
        for k in blocks(round.regrets):
            variance += round.weights[k] * round.regrets[k] * round.regrets[k]
        self.variance += sum_of(variance)
        if self.adapts and round.spread > self.scale:
            fraction, exponent = math.frexp(round.spread)
            self.scale = math.ldexp(0.5 if fraction == 0.5 else 1.0, exponent)


@dataclass(frozen=True, kw_only=True)
class CBMS(RangedRule):
    """Hedge tuned to the summed variance U of its losses, and to their range, known or not.

    Guarantee: regret at most 4 sqrt(U ln K) + S (4 ln K + 6), where S is the largest spread; with
    `loss_range` E, 4 sqrt(U ln K) + E (2 ln K + 1/2).

    Pick it: as the classic second-order baseline. AdaHedge has smaller constants.

    Paper: Cesa-Bianchi, Mansour and Stoltz (2007), "Improved second-order bounds for prediction
    with expert advice".

    Args:
        loss_range: a promise that no round's losses differ by more. Giving it selects the paper's
            form.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.CBMS())
        >>> run.weights[-1].round(2)
        array([0.64, 0.35, 0.01])
    """

    State = CBMSState
    exponential = True

    def values(self, setup: Setup) -> dict[str, Any]:
        return {"adapts": self.loss_range is None, "scale": self.loss_range or 0.0}

    def certificate(self, state: Snapshot) -> Floats:
        return gap_certificate(state)
