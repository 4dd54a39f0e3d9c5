"""The best convex weights under a smooth loss, by Newton's method."""

import numpy as np
from scipy import linalg, optimize

from hedgerow._util.arrays import Floats
from hedgerow.oracles.objective import CellFunction

_MOST_STEPS = 60
_TOLERANCE = 1e-10


def least_squares_mix(errors: Floats) -> Floats:
    """The convex weights that minimise the norm of `errors @ weights`.

    Minimising ``|errors @ v|^2 + (sum(v) - 1)^2`` over ``v >= 0`` gives a multiple of them,
    so non-negative least squares solves the problem exactly.
    """
    gram = errors.T @ errors
    norms = np.sqrt(np.diag(gram))
    if norms.min() == 0:
        return np.asarray((norms == 0) / np.count_nonzero(norms == 0))
    # With unit columns, one wild expert cannot drown the others in rounding.
    values, vectors = linalg.eigh(gram / np.outer(norms, norms), driver="evd")
    root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
    target = np.append(np.zeros(len(norms)), 1.0)
    scaled, _ = optimize.nnls(
        np.vstack([root, norms.min() / norms]), target, maxiter=50 * len(norms)
    )
    weights = scaled / norms
    return np.asarray(weights / weights.sum())


def newton_mix(
    forecasts: Floats, value: CellFunction, slope: CellFunction, curvature: CellFunction
) -> Floats:
    """The convex weights that minimise `value(forecasts @ weights).sum()`.

    Each step minimises the quadratic model over the simplex, then searches along the way there.
    """
    weights = np.full(forecasts.shape[1], 1 / forecasts.shape[1])
    for _ in range(_MOST_STEPS):
        mix = forecasts @ weights
        gradient, bend = slope(mix), curvature(mix)
        errors = forecasts - (mix - gradient / bend)[:, None]
        errors *= np.sqrt(bend)[:, None]
        direction = least_squares_mix(errors) - weights
        move = forecasts @ direction
        now, promised = value(mix).sum(), -gradient @ move
        if promised <= _TOLERANCE * abs(now):
            break
        # Stopping short of the boundary keeps a logarithm's argument well above zero.
        for step in (1 - 1e-3) * 0.5 ** np.arange(40):
            if value(mix + step * move).sum() <= now - 0.25 * step * promised:
                break
        else:
            break
        weights += step * direction
    # The last model's minimiser has exact zeros where `weights` has dust.
    landed = weights + direction
    better = value(forecasts @ landed).sum() <= value(forecasts @ weights).sum()
    return np.maximum(landed, 0) if better else weights
