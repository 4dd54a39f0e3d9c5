"""SmallLoss: Hedge tuned to the best expert's loss."""

import math
from dataclasses import dataclass
from typing import Any

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round
from hedgerow._jit.records import kept, setting
from hedgerow._util.arrays import Floats
from hedgerow.rules.base import Setup
from hedgerow.rules.exponential import ExponentialState, gap_certificate, leading_gap, ratio
from hedgerow.rules.ranged import RangedRule, RangedState


class UnitLossState(ExponentialState, RangedState):
    """For rules defined on losses from 0 to the range."""

    def admits(self, round: Round) -> bool:
        top = math.inf if self.adapts else self.scale * (1 + 1e-9)
        return round.least >= -1e-9 * self.scale and round.least + round.spread <= top


@dataclass(frozen=True, kw_only=True)
class UnitLossRule(RangedRule):
    rejects = frozenset({"gradient", "discount"})
    exponential = True
    assumption = "losses from 0 to loss_range (for bare losses, 1 by default)"


class SmallLossState(UnitLossState):
    budget: float = setting()
    """0 unless given."""
    best_loss: float = kept()

    def rate(self) -> float:
        budget = self.budget if self.budget > 0 else self.best_loss
        odds = math.sqrt(ratio(2 * self.complexity * self.scale, budget))
        return ratio(math.log1p(odds), self.scale)

    def account(self, round: Round) -> None:
        self.widen(round)
        self.best_loss += max(round.least, 0.0) + leading_gap(self.prior, self.gaps, round.losses)


@dataclass(frozen=True, kw_only=True)
class SmallLoss(UnitLossRule):
    """Hedge at a rate set by a `budget` for the best expert's loss; by default, its loss so far.

    Guarantee: for losses in [0, 1] and a budget b that the best expert keeps, regret at most
    sqrt(2 b ln K) + ln K.

    Pick it: when you know that some expert is nearly perfect.

    Paper: Freund and Schapire (1997), "A decision-theoretic generalization of on-line learning and
    an application to boosting".

    Args:
        budget: a promise that the best expert's total loss stays below it.
        loss_range: a promise that no round's losses differ by more. By default it is 1 for bare
            losses, and in `combine` the largest spread so far.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.SmallLoss(budget=10))
        >>> run.weights[-1].round(2)
        array([0.5 , 0.39, 0.11])
    """

    budget: float | None = None

    State = SmallLossState

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check("budget", optional=True)

    def values(self, setup: Setup) -> dict[str, Any]:
        return super().values(setup) | {"budget": self.budget or 0}

    def certificate(self, state: Snapshot) -> Floats:
        return gap_certificate(state)
