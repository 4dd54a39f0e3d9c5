"""Follow the regularised leader, within limits on each weight.

The bound. Let F(L) be the least of w·L + ψ(w)/η over the allowed weights. A round costs at most the
rise of F plus a gap. Since ψ is strongly convex, that gap is at most ηq/2, where q is the square of
half the spread (entropy) or of the centred losses' length (square); nor does it exceed what was
paid above the least loss. As ψ is not negative, a falling η only raises F. So the total loss is at
most the sum of the gaps plus u·L + ψ(u)/η, for every allowed mix u and the last rate η.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round, RuleState, dot
from hedgerow._jit.compiler import function_address
from hedgerow._jit.lanes import apply, first, maximum, min_of, minimum, sum_of, where
from hedgerow._jit.records import kept, scratch, setting
from hedgerow._jit.vectors import Vector, blocks
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError
from hedgerow.rules.base import Rule, Setup
from hedgerow.rules.exponential import GapState, exponential_weights, ratio
from hedgerow.rules.ogd import mean_and_squares


class FTRLState(GapState):
    eta: float = setting()
    """0 unless given."""
    is_square: bool = setting()
    is_limited: bool = setting()
    lower: Vector = setting()
    upper: Vector = setting()
    largest_penalty: float = setting()
    squares: float = kept(decay=2)
    gap_sum: float = kept(decay=1)
    last_rate: float = kept(start=math.inf)
    free: Vector = scratch()
    """1 for each weight that is not yet held at a limit."""
    shares: Vector = scratch()

    def rate(self) -> float:
        return self.eta if self.eta > 0 else math.sqrt(ratio(self.largest_penalty, self.squares))

    def update(self, round: Round) -> None:
        square = round.spread * round.spread / 4
        if self.is_square:
            square = mean_and_squares(round.losses, self.prior)[1]
        self.last_rate = self.rate()
        self.gap_sum += min(round.paid, self.last_rate * square / 2) if square > 0 else round.paid
        self.squares += square
        self.add_losses(round.losses)

    def weigh(self, awake: Vector, out: Vector) -> None:
        rate = self.rate()
        # The rate is infinite only while all experts are level, when any rate plays the same.
        self.minimise(rate if rate < math.inf else 0.0, awake, out)

    def minimise(self, rate: float, awake: Vector, out: Vector) -> None:
        """Ignore the limits, hold the weights on the side that oversteps more, and repeat."""
        if not self.is_square and not self.is_limited:
            exponential_weights(self.prior, self.gaps, rate, awake, out)
            return
        free, shares, budget = self.free, self.shares, 1.0
        for k in blocks(out):
            free[k], out[k] = where(self.prior[k] > 0, 1, 0), 0
        while True:
            self.share(rate, budget)
            total = 0.0
            for k in blocks(out):
                allowed = minimum(maximum(shares[k], self.lower[k]), self.upper[k])
                out[k] = where(free[k] > 0, allowed, out[k])
                total += out[k]
            side, newly_held, spent = 1.0 if sum_of(total) > 1 else -1.0, 0.0, 0.0
            for k in blocks(out):
                held = where(side * (out[k] - shares[k]) > 0, free[k], 0)
                free[k] -= held
                newly_held += held
                spent += (1 - free[k]) * out[k]
            if sum_of(newly_held) == 0:
                return
            budget = 1 - sum_of(spent)

    def share(self, rate: float, budget: float) -> None:
        """Fill `shares` with the best split of `budget` among the free weights, limits aside."""
        free, shares, gaps, leaders = self.free, self.shares, self.gaps, math.inf
        if not self.is_square:
            exponential_weights(self.prior, gaps, rate, free, shares)
            scale = budget / dot(shares, free)
            for k in blocks(shares):
                shares[k] *= scale
            return
        for k in blocks(shares):
            leaders = minimum(where(free[k] > 0, gaps[k], math.inf), leaders)
        leader = min_of(leaders)
        for k in blocks(shares):
            shares[k] = self.prior[k] - rate * (gaps[k] - leader)
        shift = (budget - dot(shares, free)) / dot(free, free)
        for k in blocks(shares):
            shares[k] += shift


class OwnFTRLState(FTRLState):
    """At the minimum, every weight off its limits has one marginal cost. Bisection finds it."""

    slope: int = setting()
    feasible: Vector = setting()
    """Any allowed weights. Their marginal costs lie on both sides of the one that is sought."""
    below: Vector = scratch()
    above: Vector = scratch()
    """Each weight of the minimum lies between these."""
    left: Vector = scratch()
    right: Vector = scratch()

    def marginal_cost(self, rate: float, expert: int, weight: float) -> float:
        slope = first(apply(self.slope, weight, self.prior[expert]))
        return float(rate * self.gaps[expert] + slope)

    def minimise(self, rate: float, awake: Vector, out: Vector) -> None:
        below, above, low, high = self.below, self.above, math.inf, -math.inf
        for k in range(len(out)):
            below[k], above[k] = self.lower[k], self.upper[k]
            if below[k] < above[k]:  # a weight pinned at 0 may have no slope
                cost = self.marginal_cost(rate, k, self.feasible[k])
                low, high = min(low, cost), max(high, cost)
        for _ in range(100):
            middle = (low + high) / 2
            too_high = self.spends_too_much(rate, middle)
            low, high = (low, middle) if too_high else (middle, high)
            least, most = 0.0, 0.0
            for k in range(len(out)):
                above[k] = self.right[k] if too_high else above[k]
                below[k] = below[k] if too_high else self.left[k]
                least, most = least + below[k], most + above[k]
            if most - least < 1e-14:
                break
        part = (1 - least) / (most - least) if most > least else 0.0
        for k in range(len(out)):
            out[k] = below[k] + part * (above[k] - below[k])

    def spends_too_much(self, rate: float, cost: float) -> bool:
        """Close in on the weights that have this cost, until their sum is clearly on one side."""
        left, right = self.left, self.right
        for block in blocks(left):
            left[block], right[block] = self.below[block], self.above[block]
        for _ in range(60):
            least, most = 0.0, 0.0
            for k in range(len(left)):
                weight = (left[k] + right[k]) / 2
                (right if self.marginal_cost(rate, k, weight) > cost else left)[k] = weight
                least, most = least + left[k], most + right[k]
            if least > 1 or most < 1:
                break
        return most >= 1


@dataclass(frozen=True, kw_only=True)
class FTRL(Rule):
    """Play the weights with the least past loss plus a penalty, within limits on each weight.

    Guarantee: regret to the best mix within the limits at most D / eta + eta Q / 2, and by default
    (2.3 sqrt(D) + 5) sqrt(Q). For entropy, D = ln K and Q sums the squares of half the spreads; for
    the square, D < 1/2 and Q sums the squares of the centred losses. None for your own penalty.

    Pick it: when no expert may get more, or less, than a set share.

    Paper: Shalev-Shwartz (2012), "Online learning and online convex optimization".

    Args:
        regulariser: `"entropy"` or `"square"`, each measured from the prior. For your own, make a
            subclass with a function `slope(weight, prior)`: the derivative of a convex penalty.
        eta: the learning rate. By default it is sqrt(D / Q), with Q as it stands.
        lower: the least weight, for all experts or for each in their order.
        upper: likewise, the largest. A sleeper's weight goes to the others on top of their limits.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.FTRL(upper=0.6))
        >>> run.weights[-1].round(2)
        array([0.6 , 0.39, 0.01])
    """

    regulariser: str = "entropy"
    eta: float | None = None
    lower: float | tuple[float, ...] = 0.0
    upper: float | tuple[float, ...] = 1.0

    slope: ClassVar[Callable[[float, float], float] | None] = None
    rejects = frozenset[str]()

    def __post_init__(self) -> None:
        if self.regulariser not in ("entropy", "square"):
            raise HedgerowError(
                f'{self.name}\'s regulariser must be "entropy" or "square", not '
                f"{self.regulariser!r}. For your own, make a subclass with a function `slope`."
            )
        self.check("eta", optional=True)
        for name in ("lower", "upper"):
            given = getattr(self, name)
            limits = np.ravel(given)
            if limits.dtype.kind not in "iuf" or not ((limits >= 0) & (limits <= 1)).all():
                raise HedgerowError(
                    f"{self.name}'s {name} must be a number from 0 to 1, or a list of one for each "
                    f"expert, not {given!r}."
                )
            floats = tuple(map(float, limits))
            object.__setattr__(self, name, floats if np.ndim(given) else floats[0])

    @property
    def State(self) -> type[RuleState]:  # type: ignore[override]
        return OwnFTRLState if type(self).slope else FTRLState

    def _limits(self, experts: int) -> tuple[Floats, Floats]:
        for name, limit in (("lower", self.lower), ("upper", self.upper)):
            if isinstance(limit, tuple) and len(limit) != experts:
                raise HedgerowError(
                    f"{self.name} has {len(limit)} {name} limits, but there are {experts} experts."
                )
        lower, upper = np.full(experts, self.lower), np.full(experts, self.upper)
        can_sum = experts == 1 or lower.sum() - 1e-9 <= 1 <= upper.sum() + 1e-9
        if not can_sum or (lower > upper).any():
            raise HedgerowError(
                f"No weights of {experts} experts sum to 1 within {self.name}'s limits, "
                f"lower={self.lower} and upper={self.upper}."
            )
        return lower, upper

    def values(self, setup: Setup) -> dict[str, Any]:
        (lower, upper), prior = self._limits(setup.experts), setup.weights
        is_square = self.regulariser == "square"
        # The penalty is largest with all weight on the expert whose prior is least.
        penalty = (1 + prior @ prior) / 2 - prior.min() if is_square else -np.log(prior.min())
        values = {"eta": self.eta or 0.0, "lower": lower, "upper": upper, "is_square": is_square}
        values |= {"largest_penalty": penalty, "is_limited": lower.any() or (upper < 1).any()}
        if slope := type(self).slope:
            part = np.clip((1 - lower.sum()) / ((upper - lower).sum() or 1), 0, 1)
            address = function_address(slope, f"{self.name}.slope")
            values |= {"slope": address, "feasible": lower + part * (upper - lower)}
        return values

    def certificate(self, state: Snapshot) -> Floats | None:
        if type(self).slope:
            return None
        # The best allowed mix gives the spare weight to the leaders in turn. What it lost to the
        # best expert is added, so that the certificate covers the regret to that expert too.
        order = np.argsort(state.gaps, axis=1)
        room = (state.upper - state.lower)[order]
        extra = np.clip(1 - state.lower.sum() - (room.cumsum(axis=1) - room), 0, room)
        behind = (state.lower[order] + extra) * np.take_along_axis(state.gaps, order, axis=1)
        to_the_mix = state.gap_sum + state.largest_penalty / state.last_rate
        return np.asarray(to_the_mix + behind.sum(axis=1, keepdims=True))
