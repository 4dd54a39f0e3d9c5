"""The layer that hands the forecast to one member, such as the mean, while the stack trails it.

Where nothing beats the mean, the blends below pay for their search for something better: they
follow gradients, which hardly punish noise. This layer compares true losses, and so stops paying.
"""

import math

from hedgerow._engine.scoring import Scoring
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Record, issued, part, setting
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.rules.base import Setup
from hedgerow.stack.blend import Blend, WarmAdaHedge, blend
from hedgerow.stack.panel import Panel
from hedgerow.stack.rounds import NEGLIGIBLE

TOP = WarmAdaHedge(start=0.5, steadiness=5.0, patience=16)
# The member's weight before any outcome, beside 1 for the stack.
PRIOR = 0.08


class Fallback(Record):
    """Does nothing, for a stack that names no member to fall back on."""

    def apply(self, panel: Panel, weights: Vector, mixed: Vector, offset: Vector) -> float:
        """Move the forecast towards the member's; return the share that the stack keeps."""
        return 1.0

    def before(self, mixed: Vector) -> Vector:
        """The row's forecast as it was before `apply`."""
        return mixed

    def absorb(self, scoring: Scoring, panel: Panel, mixed: Vector) -> float:
        """Compare the two forecasts of the outcome that `panel` has assessed; return the regret."""
        return 0.0

    def charge(self, weight: float) -> None:
        """Count that row, with the weight that the other layers give it."""


class MemberFallback(Fallback):
    blend: Blend = part()
    """Of the stack's forecast and the member's."""
    member: int = setting()
    below: Vector = issued("components")

    def apply(self, panel: Panel, weights: Vector, mixed: Vector, offset: Vector) -> float:
        self.blend.refresh()
        share, proposal = self.blend.shares[1], panel.proposals[self.member]
        # A member that trails by far should not lift a forecast of 0 by a rounding error.
        share = share if share > NEGLIGIBLE else 0.0
        for k in blocks(weights):
            weights[k] += share * (panel.factors[self.member] * proposal[k] - weights[k])
        for component in range(len(mixed)):
            self.below[component] = mixed[component]
            own = panel.options.values[component][self.member]
            mixed[component] += share * (own - mixed[component])
            offset[component] *= 1 - share
        return float(1 - share)

    def before(self, mixed: Vector) -> Vector:
        return self.below

    def absorb(self, scoring: Scoring, panel: Panel, mixed: Vector) -> float:
        paid, excess = scoring.loss_of(mixed, panel.outcome), self.blend.excess
        stack = scoring.loss_of(self.below, panel.outcome) - paid
        member = scoring.loss_of(panel.forecast_of(self.member), panel.outcome) - paid
        excess[0], excess[1] = stack, member
        return max(abs(stack), abs(member)) if math.isfinite(stack + member) else math.inf

    def charge(self, weight: float) -> None:
        excess = self.blend.excess
        self.blend.charge(weight)
        self.blend.rounds.hurry(weight * max(abs(excess[0]), abs(excess[1])))


def fallback(member: int | None, setup: Setup) -> Spec:
    """The layer that falls back on the member at this place, if there is one."""
    if member is None:
        return Spec(Fallback)
    return Spec(MemberFallback, blend=blend(TOP, setup, [1.0, PRIOR], "pool"), member=member)
