"""The first layer of a stack: ways to weight the experts."""

from dataclasses import dataclass, field

from hedgerow._engine.advice import Advice
from hedgerow._engine.mixer import dot, restrict
from hedgerow._engine.scoring import Scoring
from hedgerow._jit.lanes import is_number, minimum, sum_of, where
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import issued, kept, part, scratch, setting
from hedgerow._jit.vectors import Vector, blocks
from hedgerow._util.checks import whole
from hedgerow.errors import HedgerowError
from hedgerow.rules.base import Rule, Setup
from hedgerow.rules.mlpoly import MLPoly
from hedgerow.stack.panel import HEAVIEST, Panel, widest_among
from hedgerow.stack.parts import Component, Proposer, Scope, check_scope
from hedgerow.stack.rounds import NEGLIGIBLE, Rounds, check_rule, rounds

# An expert's record starts with this many rounds of the usual loss.
BENEFIT_OF_DOUBT = 3.0


@dataclass(frozen=True, kw_only=True)
class Weighting(Component):
    """Anything that can be one of a stack's `members`."""

    fallback: bool = False
    """Hand it the forecast while the whole stack trails it. One member at most can have this."""


class MeanState(Proposer):
    """Weights fall with the distance from the median, unless `robust` is off."""

    robust: bool = setting()
    started: bool = kept()

    def propose(self, advice: Advice, panel: Panel) -> None:
        out, distances = panel.proposals[self.index], 0.0
        for k in blocks(out):
            out[k] = 0.0 if self.started else 1.0
        if not self.started:
            return
        for component in range(len(panel.median)):
            values, median = advice.values[component], panel.median[component]
            for k in blocks(out):
                out[k] += where(is_number(values[k]), abs(values[k] - median), 0)
        for k in blocks(out):
            distances += out[k] * advice.awake[k]
        total = sum_of(distances)
        unit = advice.attendance / total if total > 1e-290 else 0.0
        for k in blocks(out):
            distance = unit * out[k]
            root = 1 + distance * distance
            out[k] = 1 / (root * root)

    def absorb(self, advice: Advice, scoring: Scoring, panel: Panel) -> None:
        self.started = self.robust


@dataclass(frozen=True, kw_only=True)
class Mean(Weighting):
    """The plain mean of the awake experts."""

    def state(self, setup: Setup, index: int) -> Spec:
        return Spec(MeanState, scope="pool", index=index, robust=False)


@dataclass(frozen=True, kw_only=True)
class RobustMean(Weighting):
    """A smooth stand-in for the median, whose weights serve every quantile level or class.

    An expert at d times the mean distance from the median has weight 1 / (1 + d^2)^2. Until the
    pool's first outcome it is the plain mean.
    """

    def state(self, setup: Setup, index: int) -> Spec:
        return Spec(MeanState, scope="pool", index=index, robust=True)


class InverseLossState(Proposer):
    discount: float = setting()
    due: bool = kept()
    rounds: float = kept()
    all_usual: float = kept()
    paid: Vector = kept()
    usual: Vector = kept()
    """The usual loss, summed over the same rows as `paid`."""

    def propose(self, advice: Advice, panel: Panel) -> None:
        out, paid, usual = panel.proposals[self.index], self.paid, self.usual
        if self.due:
            self.due, self.rounds = False, self.discount * (self.rounds + 1)
            self.all_usual *= self.discount
            for k in blocks(out):
                paid[k] = where(paid[k] > 1e-290, self.discount * paid[k], 0)
                usual[k] = where(usual[k] > 1e-290, self.discount * usual[k], 0)
        doubt = 1e-9 + (BENEFIT_OF_DOUBT * self.all_usual / self.rounds if self.rounds else 0.0)
        for k in blocks(out):
            merit = (usual[k] + doubt) / (paid[k] + doubt)
            out[k] = (merit * merit) * (merit * merit)

    def absorb(self, advice: Advice, scoring: Scoring, panel: Panel) -> None:
        weight, awake = panel.weight, advice.awake
        usual = weight * panel.usual
        self.due, self.all_usual = True, self.all_usual + usual
        for k in blocks(awake):
            self.paid[k] += awake[k] * minimum(weight * panel.losses[k], usual + HEAVIEST)
            self.usual[k] += awake[k] * usual


@dataclass(frozen=True, kw_only=True)
class InverseLoss(Weighting):
    """Weights in proportion to loss^-4, each loss taken relative to the median's on the same rows.

    It is steadier than a rule that chases regret, and fair to experts who are seldom awake.
    """

    discount: float = 1.0
    scope: Scope = "pool"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check("discount", at_most=1)
        check_scope(self.scope)

    def state(self, setup: Setup, index: int) -> Spec:
        discount = self.discount * setup.discount
        return Spec(InverseLossState, scope=self.scope, index=index, discount=discount)


class MemberState(Proposer):
    rounds: Rounds = part()
    gradient: bool = setting()
    played: Vector = issued("played")
    """Empty under the gradient trick, which needs only the forecast."""
    excess: Vector = scratch()

    def propose(self, advice: Advice, panel: Panel) -> None:
        rounds, out = self.rounds, panel.proposals[self.index]
        if rounds.due:
            if rounds.rule.needs_weights():
                rounds.play(out)
            rounds.close(out)
        rounds.rule.weigh(advice.awake, out)
        for k in blocks(out):
            out[k] = where(out[k] > NEGLIGIBLE, out[k], 0)
        if not self.gradient:
            for k in blocks(out):
                self.played[k] = out[k]
            restrict(self.played, panel.say, panel.everyone)

    def absorb(self, advice: Advice, scoring: Scoring, panel: Panel) -> None:
        excess, paid = self.excess, 0.0
        if self.gradient:
            scoring.linearised(advice, panel.forecast_of(self.index), panel.outcome, excess)
        else:
            for k in blocks(excess):
                excess[k] = where(advice.awake[k] > 0, panel.losses[k], 0)
            paid = dot(excess, self.played)
        widest = widest_among(excess, advice.awake, paid)
        weight = panel.weight_of(widest)
        self.rounds.add(excess, weight)
        self.rounds.hurry(weight * widest)


@dataclass(frozen=True, kw_only=True)
class Member(Weighting):
    """A rule over the experts, with one set of weights for each item of its `scope`.

    With `gradient` it looks for the best mix; without, for the best expert.
    """

    rule: Rule = field(default_factory=MLPoly)
    discount: float = 1.0
    scope: Scope = "pool"
    gradient: bool = True
    patience: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rule(self.rule, "A member's rule")
        self.check("discount", at_most=1)
        check_scope(self.scope)
        object.__setattr__(self, "patience", whole("Member's patience", self.patience, least=1))
        if self.discount < 1 and not self.rule.takes("discount"):
            raise HedgerowError(f"{self.rule!r} cannot forget: leave the member's discount out.")

    def state(self, setup: Setup, index: int) -> Spec:
        gradient = bool(self.gradient) and setup.gradient
        return Spec(
            MemberState,
            axes={"played": 0 if gradient else setup.experts},
            scope=self.scope,
            index=index,
            rounds=rounds(self.rule, setup, [1.0] * setup.experts, self.discount, self.patience),
            gradient=gradient,
        )
