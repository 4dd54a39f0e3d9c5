"""A rule whose experts are the forecasts of the layer below."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Record, kept, part, scratch, setting
from hedgerow._jit.vectors import Vector, blocks
from hedgerow._util.checks import whole
from hedgerow.rules.adahedge import AdaHedge
from hedgerow.rules.base import Rule, Setup
from hedgerow.stack.parts import Scope
from hedgerow.stack.rounds import Rounds, rounds


class Blend(Record):
    rounds: Rounds = part()
    ready: bool = kept()
    shares: Vector = kept()
    regret: Vector = kept()
    """To each option, on the losses that the rule is fed."""
    excess: Vector = scratch()

    def refresh(self) -> None:
        rounds = self.rounds
        if rounds.due or not self.ready:
            rounds.close(self.shares)
            rounds.play(self.shares)
            self.ready = True

    def charge(self, weight: float) -> None:
        """Count the row whose losses are in `excess`."""
        if weight > 0:
            self.rounds.add(self.excess, weight)
            for k in blocks(self.regret):
                self.regret[k] -= weight * self.excess[k]


class SteadyBlend(Blend):
    """A blend by AdaHedge that does not leap to the leader of a few crowded rounds."""

    steadiness: float = setting()
    rows_at_issue: float = kept()

    def refresh(self) -> None:
        rounds = self.rounds
        crowd = rounds.rows - self.rows_at_issue
        if crowd:  # only a round's first issue may write to the pool
            self.rows_at_issue = rounds.rows
        if rounds.due or not self.ready:
            # The rows of a round err together. A larger gap lowers the rate, and is still a bound.
            least_gap = self.steadiness * (crowd - 1)
            rounds.close(self.shares)
            rule: Any = rounds.rule
            rule.gap_sum = max(rule.gap_sum, least_gap)
            rounds.play(self.shares)
            self.ready = True


@dataclass(frozen=True, kw_only=True)
class WarmAdaHedge(AdaHedge):
    """AdaHedge for the top of a stack, which does not leap at its first leader.

    Its summed gap starts at `start`, in units of a usual row's loss, and is at least `steadiness`
    for each row of a round after the first. Once it has seen many rows, it lets up to `patience`
    of them wait and learns them together, which is faster.

    Example:
        >>> import hedgerow as hr
        >>> hr.Stack(top=hr.stack.WarmAdaHedge(start=4)).top.start
        4.0
    """

    start: float = 1.0
    steadiness: float | None = None
    patience: int = 1

    def __post_init__(self) -> None:
        self.check("start")
        self.check("steadiness", optional=True)
        object.__setattr__(
            self, "patience", whole("WarmAdaHedge's patience", self.patience, least=1)
        )

    def values(self, setup: Setup) -> dict[str, Any]:
        return {"gap_sum": self.start}


def blend(top: Rule, setup: Setup, priors: Sequence[float], scope: Scope) -> Spec:
    """`top` over options of these prior weights."""
    axes = {"experts": len(priors)}
    if not isinstance(top, WarmAdaHedge):
        return Spec(Blend, axes=axes, scope=scope, rounds=rounds(top, setup, priors, 1.0))
    patient, steadiness = rounds(top, setup, priors, 1.0, top.patience), top.steadiness or 0.0
    return Spec(SteadyBlend, axes=axes, scope=scope, rounds=patient, steadiness=steadiness)
