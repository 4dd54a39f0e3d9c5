"""The linear pool: the quantiles of a mixture of the experts' distributions."""

import math
from dataclasses import dataclass

from hedgerow._engine.advice import Advice
from hedgerow._jit.lanes import is_number, maximum, where
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import kept, scratch
from hedgerow._jit.vectors import Matrix, Vector, blocks
from hedgerow.rules.base import Setup
from hedgerow.stack.level_weights import ByRecord, Records
from hedgerow.stack.reshaping import Candidates

# This share of the mixture is spread evenly over the experts' range. Otherwise rounding would
# decide where a quantile lies in a gap between two experts.
EVEN_SHARE = 1e-4
# Two quantiles closer than this share of that range are one point, whose density is infinite.
NARROWEST = 1e-6


class LinearPoolState(Records):
    """Each distribution is linear between its quantiles, and holds its tails at the outer two."""

    merits: Vector = kept(start=1.0)
    knots: Matrix = scratch("components", "experts")
    """The experts' quantiles at the levels that anybody gave, made to ascend."""
    given: Vector = scratch("components")
    """Which levels those are."""
    passed: Vector = scratch()
    """How many of each expert's knots the sweep has passed."""
    densities: Vector = scratch()
    """Each expert's part in the mixture's density, where the sweep is."""
    next_knots: Vector = scratch("nodes")
    owners: Vector = scratch("nodes")
    """A tournament tree of each expert's next knot, with the least at node 1."""

    def rate(self) -> None:
        for k in blocks(self.merits):
            usual, paid = 0.0 * self.merits[k], 0.0 * self.merits[k]
            for level in range(len(self.paid)):
                usual += self.usual[level][k] + self.doubt(level)
                paid += self.paid[level][k] + self.doubt(level)
            self.merits[k] = usual / paid

    def propose(self, advice: Advice, candidates: Candidates) -> None:
        if self.due:
            self.close_round()
            self.rate()
        knots, count, low, high = self.knots, 0, math.inf, -math.inf
        for level in range(len(knots)):
            if advice.low[level] <= advice.high[level]:
                for k in blocks(self.merits):
                    value = advice.values[level][k]
                    # An expert that lacks a level is NaN from there on, and so takes no part.
                    earlier = knots[count - 1][k] if count else value
                    knots[count][k] = where(is_number(value), maximum(value, earlier), math.nan)
                low, high = min(low, advice.low[level]), max(high, advice.high[level])
                self.given[count], count = level, count + 1
        total = self.weigh(self.merits, knots[count - 1], candidates.say)
        if total > 0 and high > low:
            for k in blocks(self.merits):
                self.weights[k] *= (1 - EVEN_SHARE) / total
            self.sweep(advice, candidates, count, low, high)

    def sweep(
        self, advice: Advice, candidates: Candidates, count: int, low: float, high: float
    ) -> None:
        """Walk up through the knots, and offer each quantile as the mixture's mass passes it."""
        levels, given, knots, experts = candidates.levels, self.given, self.knots, len(self.weights)
        for expert in range(experts):
            self.passed[expert], self.densities[expert] = 0.0, 0.0
            self.next_knots[experts + expert] = (
                knots[0][expert] if self.weights[expert] else math.inf
            )
            self.owners[experts + expert] = expert
        for node in range(experts - 1, 0, -1):
            winner = 2 * node + (self.next_knots[2 * node + 1] < self.next_knots[2 * node])
            self.next_knots[node], self.owners[node] = self.next_knots[winner], self.owners[winner]
        at, mass, density, found = low, 0.0, EVEN_SHARE / (high - low), 0
        while found < count:
            knot, expert, level = self.next_knots[1], int(self.owners[1]), int(given[found])
            reached = mass + density * (knot - at)
            if not reached < levels[level]:
                value = at + max(levels[level] - mass, 0.0) / density
                value = max(min(value, knot, advice.high[level]), advice.low[level])
                candidates.offer(self.index, level, value)
                found += 1
                continue
            index, weight = int(self.passed[expert]), self.weights[expert]
            start, is_last = levels[int(given[index])], index + 1 == count
            following = math.inf if is_last else knots[index + 1][expert]
            part = weight * ((1.0 if is_last else levels[int(given[index + 1])]) - start)
            is_point = is_last or following - knot < NARROWEST * (high - low)
            own = 0.0 if is_point else part / (following - knot)
            at, mass = knot, reached + is_point * part + (index == 0) * weight * start
            density += own - self.densities[expert]
            self.passed[expert], self.densities[expert] = index + 1, own
            self.replace(expert, following)

    def replace(self, expert: int, knot: float) -> None:
        """Give an expert its next knot, and replay its way up the tree."""
        keys, owners, node = self.next_knots, self.owners, len(self.weights) + expert
        keys[node], owner = knot, float(expert)
        while node > 1:
            rival, rival_owner = keys[node ^ 1], owners[node ^ 1]
            knot, owner, node = min(knot, rival), rival_owner if rival < knot else owner, node >> 1
            keys[node], owners[node] = knot, owner


@dataclass(frozen=True, kw_only=True)
class LinearPool(ByRecord):
    """Average the experts' distributions, not their quantiles, so that disagreement adds width.

    An expert that lacks some of a row's levels is left out of that row's pool.

    Args:
        power: weights fall as this power of an expert's loss, relative to the plain mean's.
        discount: how much of the experts' record outlives a round.
        scope: which rows share a record.
        prior: its weight before any outcome, where the stack's own forecast has 1.

    >>> import hedgerow as hr
    >>> rule = hr.Stack(corrections=[hr.stack.LinearPool(prior=1e6)])
    >>> experts = [[[0, 1, 2], [10, 11, 12]]]
    >>> hr.combine(experts, [6], quantiles=[0.25, 0.5, 0.75], rule=rule).forecast.round(1)
    array([[ 1.,  6., 11.]])
    """

    def state(self, setup: Setup, index: int) -> Spec:
        axes = {"nodes": 2 * setup.experts}
        return Spec(LinearPoolState, axes=axes, **self.settings(setup, index))
