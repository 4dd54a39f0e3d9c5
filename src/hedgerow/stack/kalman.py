"""The two steps of a Kalman filter on a regression's coefficients.

The covariance is stored as what has been `learned`: the prior covariance, which is the identity
over a penalty, less the present one. So the entries of a feature that is added later start as 0.
Several filters may share one matrix, each with the rows from its `first` on.
"""

import math

from hedgerow._jit.lanes import sum_of, where
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Matrix, Vector, blocks


@step
def project(
    learned: Matrix, first: int, fade: float, penalty: float, features: Vector, gain: Vector
) -> float:
    """Set `gain` to the covariance times the features; return the variance of the fitted value.

    `fade` is the share of `learned` that has not been forgotten since the last `update`.
    """
    count, variance, prior = len(features), 0.0, 1 / penalty
    for k in blocks(features):
        # Two sums, since each addition waits for the last.
        even, odd = 0.0, 0.0
        for row in range(0, count - 1, 2):
            even += features[row] * learned[first + row][k]
            odd += features[row + 1] * learned[first + row + 1][k]
        if count % 2:
            even += features[count - 1] * learned[first + count - 1][k]
        lanes = prior * features[k] - fade * (even + odd)
        # What is left of a long-silent feature would slow the sums down as a denormal.
        gain[k] = where(abs(lanes) > 1e-100, lanes, 0)
        variance += lanes * features[k]
    return max(float(sum_of(variance)), 0.0)


@step
def update(
    learned: Matrix,
    first: int,
    fade: float,
    features: Vector,
    gain: Vector,
    coefficients: Vector,
    surprise: float,
    variance: float,
) -> None:
    """Learn from a target that lies `surprise` above the fit, and has this total `variance`."""
    # Scaling both factors alike keeps the matrix exactly symmetric.
    root = 1 / math.sqrt(variance)
    for k in blocks(features):
        lanes = root * gain[k]
        coefficients[k] += root * surprise * lanes
        for row in range(len(features)):
            entries = learned[first + row]
            entries[k] = fade * entries[k] + (root * gain[row]) * lanes
