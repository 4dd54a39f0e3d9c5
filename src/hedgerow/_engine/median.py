"""The middle of a row's values, found by counting on lanes instead of sorting."""

import math

from hedgerow._jit.lanes import (
    WIDTH,
    is_number,
    max_of,
    maximum,
    min_of,
    minimum,
    spread,
    sum_of,
    where,
)
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Vector, blocks

# Ranking takes quadratic time, but on lanes it is the quicker way up to this many values.
_MOST_RANKED = 3 * WIDTH


@step
def middle_pair(values: Vector) -> tuple[float, float]:
    """The two middle numbers of `values`: the same if their count is odd, -inf if it is 0."""
    counts, lows, highs = 0.0, math.inf, -math.inf
    for k in blocks(values):
        counts += where(is_number(values[k]), 1, 0)
        lows, highs = minimum(values[k], lows), maximum(values[k], highs)
    if len(values) <= _MOST_RANKED:
        return _by_rank(values, sum_of(counts) / 2)
    return _by_narrowing(values, sum_of(counts) / 2, min_of(lows), max_of(highs))


@step
def _by_rank(values: Vector, half: float) -> tuple[float, float]:
    below, above = -math.inf, -math.inf
    for k in blocks(values):
        own, lesser = values[k], spread(0.0)
        for other in range(len(values)):
            lesser += where(values[other] < own, 1, 0)
        below = maximum(where(lesser < half, own, -math.inf), below)
        above = maximum(where(lesser <= half, own, -math.inf), above)
    return float(max_of(below)), float(max_of(above))


@step
def _by_narrowing(values: Vector, half: float, low: float, high: float) -> tuple[float, float]:
    """Close in on the middle from `low` and `high`, by guesses that assume an even spread."""
    under_low, up_to_high = 0.0, 2 * half
    while low < high:
        guess = low + (high - low) * (half - under_low) / (up_to_high - under_low)
        guess = guess if low <= guess < high else low
        counts, belows, aboves = 0.0, -math.inf, math.inf
        for k in blocks(values):
            value = values[k]
            counts += where(value <= guess, 1, 0)
            belows = maximum(where(value <= guess, value, -math.inf), belows)
            aboves = minimum(where(value > guess, value, math.inf), aboves)
        count = sum_of(counts)
        if count == half:
            return float(max_of(belows)), float(min_of(aboves))
        if count < half:
            low, under_low = min_of(aboves), count
        else:
            high, up_to_high = max_of(belows), count
    return high, high
