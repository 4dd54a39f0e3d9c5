"""Weights for each quantile level, which vary smoothly from one level to the next."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._engine.advice import Advice
from hedgerow._engine.mixer import best_awake
from hedgerow._engine.scoring import Scoring
from hedgerow._jit.lanes import Lanes, first, is_number, minimum, spread, sum_of, where
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import kept, scratch, setting
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Matrix, Vector, blocks
from hedgerow._util.checks import whole
from hedgerow.rules.base import Setup
from hedgerow.stack.members import BENEFIT_OF_DOUBT
from hedgerow.stack.panel import HEAVIEST
from hedgerow.stack.parts import Proposer, Scope, check_scope
from hedgerow.stack.reshaping import Candidates, Reshaping


@step
def raised(base: Lanes, power: int) -> Lanes:
    """A whole power by repeated squaring, which is many times faster than by logarithms."""
    result = spread(1.0)
    while power:
        result, base, power = result * base if power & 1 else result, base * base, power >> 1
    return result


class LossHistory(Proposer):
    """Each expert's loss at each level, beside the plain mean's on the same rows."""

    discount: float = setting()
    power: int = setting()
    due: bool = kept()
    rounds: float = kept()
    paid: Matrix = kept("components", "experts")
    usual: Matrix = kept("components", "experts")
    all_usual: Vector = kept("components")
    """The plain mean's loss on all rows, whoever was awake."""
    weights: Vector = scratch()
    means: Vector = scratch("components")
    doubts: Vector = scratch("components")
    """What is added to both losses, so that a short record counts for little."""

    def close_round(self) -> None:
        keep = self.discount
        self.due, self.rounds = False, keep * (self.rounds + 1)
        for level in range(len(self.paid)):
            paid, usual = self.paid[level], self.usual[level]
            self.all_usual[level] *= keep
            self.doubts[level] = 1e-9 + BENEFIT_OF_DOUBT * self.all_usual[level] / self.rounds
            for k in blocks(paid):
                # What is left of a long-absent expert's record would be a slow, denormal number.
                paid[k] = where(paid[k] > 1e-100, keep * paid[k], 0)
                usual[k] = where(usual[k] > 1e-100, keep * usual[k], 0)

    def weigh(self, merits: Vector, values: Vector, say: Vector) -> float:
        """Set `weights` to a power of `merits`, for those who gave `values`; return their sum."""
        weights, total = self.weights, 0.0
        for k in blocks(weights):
            weights[k] = where(is_number(values[k]), say[k], 0)
        unit = 1 / best_awake(merits, weights)
        for k in blocks(weights):
            power = raised(where(weights[k] > 0, unit * merits[k], 0), self.power)
            weights[k] = where(power > 1e-100, weights[k] * power, 0)
            total += weights[k]
        return float(sum_of(total))

    def absorb(self, advice: Advice, scoring: Scoring, candidates: Candidates) -> None:
        means, outcome, count = self.means, candidates.outcome, len(self.means)
        centre, size, share = 0.0, 0.0, scoring.share(candidates.below)
        for level in range(count):
            means[level] = advice.low[level] + advice.mean_rise(level)
            centre += share * means[level] if means[level] == means[level] else 0.0
        for level in range(count):
            size += share * abs(means[level] - centre) if means[level] == means[level] else 0.0
        # Each row has its own scale, so that an epidemic's peak does not drown its other weeks.
        size += scoring.loss_of(means, outcome)
        if not size > 1e-12 * abs(outcome):
            return
        self.due, unit = True, 1 / size
        for level in range(count):
            if means[level] == means[level]:
                values, paid, usual = advice.values[level], self.paid[level], self.usual[level]
                loss = unit * first(scoring.value(spread(means[level]), outcome, level))
                self.all_usual[level] += loss
                for k in blocks(values):
                    awake = where(is_number(values[k]), advice.awake[k], 0)
                    own = unit * scoring.value(values[k], outcome, level)
                    paid[k] += awake * minimum(own, HEAVIEST)
                    usual[k] += awake * loss


@dataclass(frozen=True, kw_only=True)
class ByRecord(Reshaping):
    """A reshaping that weights each expert by its loss, relative to the mean's, to -`power`."""

    power: int = 16
    discount: float = 0.93
    scope: Scope = "pool"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "power", whole(f"{self.name}'s power", self.power))
        self.check("discount", at_most=1)
        check_scope(self.scope)

    def settings(self, setup: Setup, index: int) -> dict[str, Any]:
        discount = self.discount * setup.discount
        return {"scope": self.scope, "index": index, "power": self.power, "discount": discount}


class LevelWeightsState(LossHistory):
    carry: Vector = setting("components")
    """How much of a level's record counts at the next level up."""
    merits: Matrix = kept("components", "experts", start=1.0)
    """The plain mean's loss over the expert's, both summed over nearby levels."""
    lower: Matrix = scratch("components", "experts")

    def smooth(self) -> None:
        """Sum the records under an exponential kernel, in one pass up and one pass down."""
        merits, lower, count = self.merits, self.lower, len(self.carry)
        for k in blocks(self.weights):
            usual, paid = spread(0.0), spread(0.0)
            for level in range(count):
                usual += self.usual[level][k] + self.doubts[level]
                paid += self.paid[level][k] + self.doubts[level]
                merits[level][k], lower[level][k] = usual, paid
                usual, paid = self.carry[level] * usual, self.carry[level] * paid
            usual, paid = spread(0.0), spread(0.0)
            for level in range(count - 1, -1, -1):
                usual, paid = self.carry[level] * usual, self.carry[level] * paid
                merits[level][k] = (merits[level][k] + usual) / (lower[level][k] + paid)
                usual += self.usual[level][k] + self.doubts[level]
                paid += self.paid[level][k] + self.doubts[level]

    def propose(self, advice: Advice, candidates: Candidates) -> None:
        if self.due:
            self.close_round()
            self.smooth()
        for level in range(len(self.carry)):
            values, low, rise = advice.values[level], advice.low[level], 0.0
            total = self.weigh(self.merits[level], values, candidates.say)
            for k in blocks(values):
                rise += where(self.weights[k] > 0, self.weights[k] * (values[k] - low), 0)
            if total > 0:
                candidates.offer(self.index, level, low + sum_of(rise) / total)


@dataclass(frozen=True, kw_only=True)
class LevelWeights(ByRecord):
    """Average each quantile with weights of its own, which vary smoothly across levels.

    An expert with a good centre and poor tails is then trusted only in the centre. The idea is that
    of Berrisch and Ziel, "CRPS learning" (2023).

    Args:
        bandwidth: a loss at one level counts 1/e as much at a level this far away.
        power: weights fall as this power of an expert's loss, relative to the plain mean's.
        discount: how much of the experts' record outlives a round.
        scope: which rows share a record.
        prior: its weight before any outcome, where the stack's own forecast has 1.

    >>> import hedgerow as hr
    >>> rule = hr.Stack(corrections=[hr.stack.LevelWeights(bandwidth=0.1)])
    >>> hr.combine([[[1, 2], [3, 6]]], [2], quantiles=[0.1, 0.9], rule=rule).forecast
    array([[2., 4.]])
    """

    bandwidth: float = 0.15

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check("bandwidth")

    def state(self, setup: Setup, index: int) -> Spec:
        carry = np.exp(-np.diff(setup.levels, append=math.inf) / self.bandwidth)
        return Spec(LevelWeightsState, carry=carry, **self.settings(setup, index))
