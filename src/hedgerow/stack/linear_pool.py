"""The linear pool: the quantiles of a mixture of the experts' distributions."""

import math
from dataclasses import dataclass

from hedgerow._engine.advice import Advice
from hedgerow._jit.lanes import is_number, maximum, minimum, spread, sum_of, where
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import kept, scratch
from hedgerow._jit.vectors import Matrix, Vector, blocks
from hedgerow.rules.base import Setup
from hedgerow.stack.level_weights import ByRecord, LossHistory
from hedgerow.stack.reshaping import Candidates

# This share of the mixture is spread evenly over the experts' range. Otherwise rounding would
# decide where a quantile lies in a gap between two experts.
EVEN_SHARE = 1e-4
# The mixture is exact at the edges of a grid's cells, and taken to be linear within each.
LEAST_CELLS, CELLS_PER_LEVEL = 31, 8
# Two quantiles closer than this share of the mixture's width are one point.
NARROWEST = 1e-6


class LinearPoolState(LossHistory):
    """Each distribution is linear between its quantiles, and holds its tails at the outer two."""

    merits: Vector = kept(start=1.0)
    knots: Matrix = scratch("components", "experts")
    """The experts' quantiles at the given levels, ascending, and later less `centre`."""
    given: Vector = scratch("components")
    """The levels that anybody gave."""
    places: Vector = scratch()
    jumps: Vector = scratch()
    bends: Vector = scratch()
    """At one knot of each expert: its place on the grid, and the changes in mass and in density."""
    densities: Vector = scratch()
    intercepts: Vector = scratch("cells")
    slopes: Vector = scratch("cells")
    """What the knots in each cell add to the line that the mixture's mass follows beyond them."""
    centre: float = scratch()
    width: float = scratch()

    def rate(self) -> None:
        for k in blocks(self.merits):
            usual, paid = spread(0.0), spread(0.0)
            for level in range(len(self.paid)):
                usual += self.usual[level][k] + self.doubts[level]
                paid += self.paid[level][k] + self.doubts[level]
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
            self.measure(count)
            if self.width > NARROWEST * (high - low):
                self.tabulate(candidates.levels, count, low, high)
                self.invert(advice, candidates, count, low, high)

    def measure(self, count: int) -> None:
        """Set `centre` and `width` to the knots' mean and their mean distance from it."""
        weights, sums, distances = self.weights, 0.0, 0.0
        for index in range(count):
            for k in blocks(weights):
                self.knots[index][k] = where(weights[k] > 0, self.knots[index][k], 0)
                sums += weights[k] * self.knots[index][k]
        self.centre = sum_of(sums) / (count * (1 - EVEN_SHARE))
        for index in range(count):
            for k in blocks(weights):
                self.knots[index][k] = where(weights[k] > 0, self.knots[index][k] - self.centre, 0)
                distances += weights[k] * abs(self.knots[index][k])
        self.width = sum_of(distances) / count

    def squeezed(self, value: float) -> float:
        """The grid is even in this number, so that a far tail does not coarsen the centre."""
        return (value - self.centre) / (self.width + abs(value - self.centre))

    def tabulate(self, levels: Vector, count: int, low: float, high: float) -> None:
        """Sort the knots into the grid's cells, which takes linear time."""
        intercepts, slopes, weights = self.intercepts, self.slopes, self.weights
        start, last_cell = self.squeezed(low), len(slopes) - 1.0
        scale = len(slopes) / (self.squeezed(high) - start)
        for k in blocks(slopes):
            intercepts[k], slopes[k] = 0, 0
        for index in range(count):
            knots, following = self.knots[index], self.knots[min(index + 1, count - 1)]
            level = levels[int(self.given[index])]
            part = (levels[int(self.given[index + 1])] if index + 1 < count else 1.0) - level
            for k in blocks(weights):
                gap, mass = following[k] - knots[k], part * weights[k]
                density = where(gap > NARROWEST * self.width, mass / gap, 0)
                jump = where(density > 0, 0, mass) + (0.0 if index else level) * weights[k]
                self.bends[k] = density - self.densities[k] if index else density
                self.jumps[k], self.densities[k] = jump - self.bends[k] * knots[k], density
                place = scale * (knots[k] / (self.width + abs(knots[k])) - start)
                self.places[k] = minimum(maximum(place, 0), last_cell)
            for expert in range(len(weights)):
                cell = int(self.places[expert])
                intercepts[cell] += self.jumps[expert]
                slopes[cell] += self.bends[expert]

    def invert(
        self, advice: Advice, candidates: Candidates, count: int, low: float, high: float
    ) -> None:
        """Walk up the grid, and offer each quantile as the mixture's mass passes its level."""
        start, cells = self.squeezed(low), len(self.slopes)
        step, slope = (self.squeezed(high) - start) / cells, EVEN_SHARE / (high - low)
        left, before, found = low - self.centre, 0.0, 0
        intercept = -slope * left
        for cell in range(cells):
            intercept, slope = intercept + self.intercepts[cell], slope + self.slopes[cell]
            edge = start + step * (cell + 1)
            right = self.width * edge / (1 - abs(edge))
            mass = intercept + slope * right
            while found < count and mass >= candidates.levels[int(self.given[found])]:
                level, found = int(self.given[found]), found + 1
                share = (candidates.levels[level] - before) / (mass - before)
                value = self.centre + left + share * (right - left)
                # A mixture's quantile lies among those of its parts.
                value = max(min(value, advice.high[level]), advice.low[level])
                candidates.offer(self.index, level, value)
            left, before = right, mass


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
    >>> rule = hr.Stack(members=[hr.stack.Mean()], corrections=[hr.stack.LinearPool(prior=1e6)])
    >>> apart = [[0, 1, 2], [10, 11, 12]]
    >>> result = hr.combine([apart] * 2, [6, 6], quantiles=[0.25, 0.5, 0.75], rule=rule)
    >>> result.forecast[1].round()
    array([ 1.,  6., 11.])
    """

    def state(self, setup: Setup, index: int) -> Spec:
        axes = {"cells": CELLS_PER_LEVEL * len(setup.levels) + LEAST_CELLS}
        return Spec(LinearPoolState, axes=axes, **self.settings(setup, index))
