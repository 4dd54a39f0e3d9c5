"""Hedge: exponential weights at a rate that is fixed, or tuned to the number of rounds."""

import math
from dataclasses import dataclass
from typing import Any

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round
from hedgerow._jit.records import setting
from hedgerow._util.arrays import Floats
from hedgerow._util.checks import whole
from hedgerow.errors import HedgerowError
from hedgerow.rules.base import Rule, Setup
from hedgerow.rules.exponential import ExponentialState, gap_certificate, ratio
from hedgerow.rules.ranged import RangedRule, RangedState, range_values


class HedgeState(ExponentialState, RangedState):
    eta: float = setting()
    horizon: float = setting()
    """Each is 0 unless given."""

    def rate(self) -> float:
        if self.eta > 0:
            return self.eta
        spacing = 8 / self.horizon if self.horizon > 0 else 4 / (self.rounds + 1)
        return ratio(math.sqrt(self.complexity * spacing), self.scale)

    def account(self, round: Round) -> None:
        self.widen(round)


@dataclass(frozen=True, kw_only=True)
class Hedge(RangedRule):
    """Exponential weights, at a rate `eta`, tuned to a `horizon`, or by default falling with time.

    Guarantee: regret at most loss_range * sqrt(T ln K); with `horizon` T, loss_range *
    sqrt(T ln K / 2); with `eta`, ln K / eta + eta / 8 times the sum of squared spreads.

    Pick it: to teach or to reproduce a paper. AdaHedge needs no tuning.

    Paper: Freund and Schapire (1997), "A decision-theoretic generalization of on-line learning and
    an application to boosting".

    Args:
        eta: the learning rate, in the inverse units of the loss.
        horizon: the number of rounds to tune the rate for, in place of `eta`.
        loss_range: a promise that no round's losses differ by more. By default it is 1 for bare
            losses, and in `combine` the largest spread so far.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.Hedge(eta=0.5))
        >>> run.weights[-1].round(2)
        array([0.53, 0.39, 0.08])
    """

    eta: float | None = None
    horizon: int | None = None

    State = HedgeState
    rejects = frozenset[str]()
    exponential = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check("eta", optional=True, at_most=math.inf)
        if self.horizon is not None:
            object.__setattr__(self, "horizon", whole("Hedge's horizon", self.horizon, least=1))
            if self.eta is not None:
                raise HedgerowError("Give Hedge either eta or horizon: a horizon sets the rate.")

    def values(self, setup: Setup) -> dict[str, Any]:
        return super().values(setup) | {"eta": self.eta or 0, "horizon": self.horizon or 0}

    def certificate(self, state: Snapshot) -> Floats:
        return gap_certificate(state)


@dataclass(frozen=True, kw_only=True)
class WMC(Rule):
    """Continuous Weighted Majority: Hedge on the absolute errors of advice in [0, 1].

    Guarantee: summed absolute error at most (eta L + ln K) / (1 - exp(-eta)), where L is the best
    expert's.

    Pick it: for the classic algorithm on probabilities or other values in [0, 1].

    Paper: Littlestone and Warmuth (1994), "The weighted majority algorithm".

    Args:
        eta: the learning rate, in the inverse units of the loss.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.WMC())
        >>> run.weights[-1].round(2)
        array([0.64, 0.35, 0.01])
    """

    eta: float = 1.0

    State = HedgeState
    rejects = frozenset({"prior"})
    default_loss = "absolute"
    prefers_gradient = False
    exponential = True

    def __post_init__(self) -> None:
        self.check("eta")

    def values(self, setup: Setup) -> dict[str, Any]:
        return range_values(1.0, setup) | {"eta": self.eta, "horizon": 0}

    def certificate(self, state: Snapshot) -> Floats:
        return gap_certificate(state)
