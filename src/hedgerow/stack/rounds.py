"""A rule that learns from all the outcomes between two issues as one round."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hedgerow._engine.mixer import Round, RuleState, dot, restrict, teach
from hedgerow._jit.lanes import max_of, maximum, min_of, minimum
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Record, kept, part, setting
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.errors import HedgerowError
from hedgerow.rules.base import Rule, Setup

# Losses are scaled to about 1, so this much is rounding, and must not tip a rule.
NEGLIGIBLE = 1e-11
# A patient rule lets rows wait while they are less than this share of all that it has seen, and
# none of them has caused a regret this many times the average.
WAITING_SHARE, URGENT = 1 / 64, 8.0


class Rounds(Record):
    """Adds rows up as they settle, in any order, and feeds the rule when it is next asked."""

    rule: RuleState = part()
    round: Round = part()
    everyone: Vector = setting()
    discount: float = setting()
    patience: float = setting()
    """The most rows that may wait: one row hardly moves a rule that has seen thousands."""
    due: bool = kept()
    rows: float = kept()
    waiting: float = kept()
    regrets: float = kept()
    pending: Vector = kept()
    """Each option's loss beyond that of the mixtures which were issued."""

    def add(self, excess: Vector, weight: float) -> None:
        if weight > 0:
            self.rows, self.waiting = self.rows + 1, self.waiting + 1
            if self.waiting >= min(self.patience, WAITING_SHARE * self.rows):
                self.due = True
            for k in blocks(excess):
                self.pending[k] += weight * excess[k]

    def hurry(self, regret: float) -> None:
        """Let no row wait after one that has caused this much regret."""
        if regret > 0:
            self.regrets += regret
            if regret * self.rows > URGENT * self.regrets:
                self.due = True

    def play(self, out: Vector) -> None:
        """Fill `out` with the rule's weights over all its options."""
        self.rule.weigh(self.everyone, out)
        restrict(out, self.everyone, self.rule.prior)

    def close(self, weights: Vector) -> None:
        """End the round. A rule that `needs_weights` is given `weights` as those it now plays."""
        rule, round, pending = self.rule, self.round, self.pending
        lows, highs = 0.0, 0.0
        for k in blocks(pending):
            lows, highs = minimum(pending[k], lows), maximum(pending[k], highs)
        round.least = min_of(lows)
        round.spread = max_of(highs) - round.least
        self.due, self.waiting, round.drift = False, 0.0, 0.0
        if rule.needs_weights():
            for k in blocks(weights):
                round.weights[k] = weights[k]
            round.drift = -dot(weights, pending)
        round.paid = max(-round.least - round.drift, 0.0)
        for k in blocks(pending):
            round.enter(k, pending[k] - round.least, round.paid, round.spread, self.everyone)
            pending[k] = 0
        # Forgetting through a long tie would only run the state down to nothing.
        if round.spread > NEGLIGIBLE and len(pending) > 1:
            teach(rule, round, self.discount)


def check_rule(rule: object, role: str) -> None:
    """Refuse a rule that cannot take pooled, scaled losses."""
    if not isinstance(rule, Rule):
        raise HedgerowError(f"{role} must be a rule on losses such as hr.MLPoly(), not {rule!r}.")
    if getattr(rule, "loss_range", None) or not all(map(rule.takes, ("gradient", "sleeping"))):
        raise HedgerowError(f"{role} must take losses of any size, which {rule!r} does not.")


def rounds(
    rule: Rule, setup: Setup, priors: Sequence[float], discount: float, patience: int = 1
) -> Spec:
    """`rule` over options of these prior weights, forgetting by `discount` and by the run's own."""
    options, prior = len(priors), tuple(priors) if len(set(priors)) > 1 else None
    setup = replace(setup, experts=options, prior=prior, discount=discount * setup.discount)
    rule.validate(setup)
    return Spec(
        Rounds,
        axes={"experts": options},
        rule=rule.state(setup),
        round=Spec(Round),
        everyone=np.ones(options),
        discount=setup.discount,
        # Forgetting goes by rounds, which waiting would make longer.
        patience=patience if setup.discount == 1 else 1,
    )
