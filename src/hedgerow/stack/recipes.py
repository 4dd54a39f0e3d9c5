"""`Stack`, which users compose, and `Auto`, the stack that they get by default."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from hedgerow._engine.advice import Advice
from hedgerow._engine.rows import CAUSES
from hedgerow._engine.scoring import CUSTOM, LOG, LOG_WEALTH
from hedgerow._jit.layout import Spec
from hedgerow.errors import HedgerowError
from hedgerow.losses import BaseLoss
from hedgerow.rules.base import Method, Rule, Setup
from hedgerow.stack.blend import WarmAdaHedge, blend
from hedgerow.stack.context_layer import MOST_COLUMNS, REGRESSION, TRUST, context_layer
from hedgerow.stack.corrections import Correction, Tilt
from hedgerow.stack.fallback import fallback
from hedgerow.stack.learner import StackLearner
from hedgerow.stack.members import InverseLoss, Mean, Member, RobustMean, Weighting
from hedgerow.stack.panel import LossScale, Panel
from hedgerow.stack.parts import Scope, chain, check_scope
from hedgerow.stack.quantiles import RESHAPINGS, last_layer
from hedgerow.stack.reshaping import Reshaping
from hedgerow.stack.residuals import Residuals
from hedgerow.stack.robust import RobustRegression
from hedgerow.stack.rounds import check_rule
from hedgerow.stack.signals import SIGNAL_CAUSES, SIGNALS, Signals, Trend

_PLAIN_TOP, _PATIENT_TOP = WarmAdaHedge(), WarmAdaHedge(patience=32)


@dataclass(frozen=True, kw_only=True, repr=False)
class Stack(Method):
    """Your own stack: `top` blends the `members`, then that blend and its `corrections`.

    Guarantee: the top rule's, against each member, on losses divided by each series' usual loss.

    Pick it: to change what `Auto` is made of.

    Example:
        >>> import hedgerow as hr
        >>> stack = hr.Stack(members=[hr.stack.Mean(), hr.stack.InverseLoss()])
        >>> hr.combine([[1.0, 3.0]], [2.5], rule=stack).forecast
        array([2.])
    """

    members: tuple[Weighting, ...] = (Mean(), Member())
    top: Rule = _PLAIN_TOP
    scope: Scope = "position"
    """Which rows share one blend of the members."""
    corrections: tuple[Correction | Reshaping, ...] = ()
    convex: bool = False
    """Make no corrections, so that the forecast is a convex mix of the experts."""
    screen: float | None = 20.0
    """Ignore a forecast this many times further out than any recent outcome; None trusts all."""

    rejects = frozenset[str]()
    pooled = True

    def __post_init__(self) -> None:
        self._check_all("members", Weighting, "hr.stack.Member()")
        self._check_all("corrections", Correction | Reshaping, "hr.stack.Regression()")
        if not self.members:
            raise HedgerowError(f"{self.name} needs at least one member.")
        if sum(bool(member.fallback) for member in self.members) > 1:
            raise HedgerowError(f"{self.name} can fall back on one member only.")
        if not isinstance(self.convex, bool):
            raise HedgerowError(f"{self.name}'s convex must be True or False, not {self.convex!r}.")
        check_rule(self.top, f"{self.name}'s top")
        check_scope(self.scope)
        self.check("screen", optional=True, above=1)

    def _check_all(self, parameter: str, kind: Any, example: str) -> None:
        given = getattr(self, parameter)
        items = tuple(given) if isinstance(given, Iterable) else None
        if items is None or not all(isinstance(item, kind) for item in items):
            raise HedgerowError(
                f"{self.name}'s {parameter} must be a list of parts like {example}, not {given!r}."
            )
        object.__setattr__(self, parameter, items)

    def __repr__(self) -> str:
        changed = (f.name for f in fields(self) if getattr(self, f.name) != f.default)
        return f"{self.name}({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def validate(self, setup: Setup) -> None:
        if setup.loss is not None and setup.loss.kind == LOG_WEALTH:
            raise HedgerowError(
                f"{self.name} reads a row before it weights it, which a portfolio cannot do: "
                "choose a single rule, such as hr.Hedge()."
            )
        if not any(member.takes_part(setup) for member in self.members):
            raise HedgerowError(
                f"None of {self.name}'s members takes part in this run: see `only`."
            )
        if setup.context > MOST_COLUMNS:
            raise HedgerowError(
                f"{self.name} takes at most {MOST_COLUMNS} context columns, counting those that a "
                f"job has dropped, but this one has {setup.context}. Name fewer in `context`."
            )

    def members_in(self, setup: Setup) -> tuple[Weighting, ...]:
        """The members of this run: context brings one more."""
        members = tuple(member for member in self.members if member.takes_part(setup))
        return (*members, TRUST) if setup.context else members

    def fallback_in(self, setup: Setup) -> int | None:
        """The place of the member that this run falls back on."""
        return next((at for at, each in enumerate(self.members_in(setup)) if each.fallback), None)

    def _shifts(self, setup: Setup) -> list[Correction]:
        given = [each for each in self.corrections if each.takes_part(setup)]
        return [each for each in given if isinstance(each, Correction)]

    def reshapings(self, setup: Setup) -> list[Reshaping]:
        """The corrections of single quantiles that this run makes."""
        given = [each for each in self.corrections if each.takes_part(setup) and not self.convex]
        return [each for each in given if isinstance(each, Reshaping) and each.suits(setup)]

    def corrects(self, setup: Setup) -> bool:
        """Whether corrections are made: a shift of all classes, or of a vote, means nothing."""
        votes = setup.loss is not None and setup.loss.on_votes
        return bool(self._shifts(setup)) and not (self.convex or setup.classes or votes)

    def learner(self, setup: Setup) -> Spec:
        loss = setup.loss or BaseLoss("square")
        members, corrects = self.members_in(setup), self.corrects(setup)
        corrections = [*self._shifts(setup), *[REGRESSION] * bool(setup.context)]
        priors = [1.0, *(correction.prior for correction in corrections)]
        blends = [blend(self.top, setup, [member.prior for member in members], self.scope)]
        if corrects:
            blends.append(blend(self.top, setup, priors, "pool"))
        return Spec(
            StackLearner,
            axes={"members": len(members), "signals": SIGNALS},
            panel=self._panel(setup, loss),
            members=chain(members[: len(members) - bool(setup.context)], setup),
            residuals=self._residuals(loss, len(priors)),
            corrections=chain(self._shifts(setup), setup, first=1),
            blends=blends,
            fallback=fallback(self.fallback_in(setup), setup),
            gradient=setup.gradient,
            context=context_layer(setup, len(members) - 1, len(priors) - 1 if corrects else None),
            causes=[CAUSES.index(cause) for cause in SIGNAL_CAUSES],
            last=last_layer(self.reshapings(setup), setup=setup),
        )

    def _panel(self, setup: Setup, loss: BaseLoss) -> Spec:
        return Spec(
            Panel,
            gauge=Spec(LossScale),
            options=_options(len(self.members_in(setup))),
            bounded=loss.on_probabilities or loss.on_votes or setup.classes > 0,
            prior=setup.weights / setup.weights.max(),
            everyone=[1.0] * setup.experts,
        )

    def _residuals(self, loss: BaseLoss, options: int) -> Spec:
        series = Spec(Trend, quick_rate=1.0, slow_rate=0.1)
        cell = Spec(Trend, scope="cell", quick_rate=0.3, slow_rate=0.03)
        return Spec(
            Residuals,
            signals=Spec(Signals, axes={"clock": 1}, series=series, cell=cell),
            options=_options(options),
            # The log loss's slope is unbounded, and its Newton step is the error.
            by_slope=loss.has_gradient and loss.kind != LOG,
            margin=1 / 8 if loss.on_probabilities or loss.kind == CUSTOM else 0.0,
        )


def _options(count: int) -> Spec:
    return Spec(Advice, axes={"experts": count}, floor=-math.inf, ceiling=math.inf, classes=False)


@dataclass(frozen=True, kw_only=True, repr=False)
class Auto(Stack):
    """Blend several ways of weighting the experts, then correct the blend from its own errors.

    Guarantee: AdaHedge's, against the plain mean and each of its other members, on losses divided
    by each series' usual loss. It claims no bound against the experts.

    Pick it: unless you need a certificate. It needs no tuning.

    Example:
        >>> import hedgerow as hr
        >>> rows, outcomes = [[100.0, 110.0]] * 1000, [150.0] * 1000
        >>> round(hr.combine(rows, outcomes, rule=hr.Auto()).forecast[-1])
        150
        >>> round(hr.combine(rows, outcomes, rule=hr.Auto(convex=True)).forecast[-1])
        110
    """

    members: tuple[Weighting, ...] = (
        Mean(prior=4.0, fallback=True),
        RobustMean(),
        InverseLoss(discount=0.9, scope="series"),
        Member(scope="position", patience=8),
        Member(discount=0.97, scope="cell"),
        InverseLoss(discount=0.99, scope="cell"),
        Member(discount=0.8, scope="position", gradient=False, prior=2.0, only="quantiles"),
    )
    top: Rule = _PATIENT_TOP
    scope: Scope = "pool"
    corrections: tuple[Correction | Reshaping, ...] = (
        RobustRegression(penalty=20.0, crowding=0.65, limit=25.0),
        RobustRegression(
            scope="position",
            penalty=20.0,
            persistence=0.999,
            experts=96,
            level=False,
            limit=2.0,
            prior=2.0,
        ),
        Tilt(penalty=100.0, beyond=96, prior=0.5),
        RobustRegression(persistence=0.997, experts=16, crowding=0.25, only="blocks"),
        Tilt(penalty=100.0, prior=2.0, only="blocks"),
        *RESHAPINGS,
    )
