"""The middle of a row's values, without branches that the processor would mispredict."""

import math

from hedgerow._jit.lanes import WIDTH, is_number, max_of, maximum, spread, sum_of, where
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Vector, blocks

# Ranking takes quadratic time, but on lanes it is the quicker way up to this many values.
_MOST_RANKED = 12 * WIDTH


@step
def middle_pair(values: Vector, room: Vector) -> tuple[float, float]:
    """The two middle numbers of `values`, or minus infinity if all are NaN.

    They are the same when the count is odd. `room` is another vector of that length to work in.
    """
    return _by_rank(values) if len(values) <= _MOST_RANKED else _by_partition(values, room)


@step
def _by_rank(values: Vector) -> tuple[float, float]:
    counts = 0.0
    for k in blocks(values):
        counts += where(is_number(values[k]), 1, 0)
    half, below, above = sum_of(counts) / 2, -math.inf, -math.inf
    for k in blocks(values):
        own, lesser = values[k], spread(0.0)
        for other in range(len(values)):
            lesser += where(values[other] < own, 1, 0)
        below = maximum(where(lesser < half, own, -math.inf), below)
        above = maximum(where(lesser <= half, own, -math.inf), above)
    return float(max_of(below)), float(max_of(above))


@step
def _by_partition(values: Vector, room: Vector) -> tuple[float, float]:
    """Quickselect, in linear time on average."""
    count = 0
    for index in range(len(values)):
        room[count] = values[index]
        count += values[index] == values[index]
    if not count:
        return -math.inf, -math.inf
    middle, left, right = count // 2, 0, count
    while right - left > 1:
        a, b, c = room[left], room[(left + right) // 2], room[right - 1]
        pivot, split = max(min(a, b), min(max(a, b), c)), left
        # The lesser values go first, then those equal to the pivot.
        for index in range(left, right):
            value = room[index]
            room[index], room[split] = room[split], value
            split += value < pivot
        if middle < split:
            right = split
            continue
        for index in range(split, right):
            value = room[index]
            room[index], room[split] = room[split], value
            split += value <= pivot
        if middle < split:
            break
        left = split
    below = room[middle] if count % 2 else -math.inf
    for index in range(0 if count % 2 else middle):
        below = max(below, room[index])
    return float(below), float(room[middle])
