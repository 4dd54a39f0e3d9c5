"""The two steps of a Kalman filter on a regression's coefficients.

The covariance is stored as what has been `learned`: the prior covariance, which is the identity
over a penalty, less the present one. So the entries of a feature that is added later start as 0.
A row adds the outer product of a vector to that matrix. The vector is kept as `pending` and added
by the next row, so that each row passes over the matrix only once.
"""

import math

from hedgerow._jit.lanes import spread, sum_of, where
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Matrix, Vector, blocks


@step
def project(
    learned: Matrix,
    first: int,
    pending: Vector,
    fade: float,
    penalty: float,
    features: Vector,
    gain: Vector,
) -> float:
    """Set `gain` to the covariance times the features; return the variance of the fitted value.

    The filter's rows of `learned` start at `first`. Only the share `fade` of them is remembered.
    """
    variance, prior = 0.0, 1 / penalty
    for k in blocks(features):
        known, latest = spread(0.0), pending[k]
        for row in range(len(features)):
            entries = learned[first + row]
            entries[k] = entry = fade * (entries[k] + pending[row] * latest)
            known += features[row] * entry
        lanes = prior * features[k] - known
        # What is left of a long-silent feature would slow the sums down as a denormal.
        gain[k] = where(abs(lanes) > 1e-100, lanes, 0)
        variance += lanes * features[k]
    return max(float(sum_of(variance)), 0.0)


@step
def update(
    pending: Vector,
    features: Vector,
    gain: Vector,
    coefficients: Vector,
    surprise: float,
    variance: float,
) -> None:
    """After `project`: learn from a target `surprise` above the fit, of this total `variance`."""
    root, step = math.sqrt(variance), surprise / variance
    for k in blocks(features):
        pending[k] = gain[k] / root
        coefficients[k] += step * gain[k]
