"""The best fixed weights: which solver suits which loss."""

import numpy as np
from scipy import linalg

from hedgerow._engine.scoring import CUSTOM, SQUARE
from hedgerow._util.arrays import Flags, Floats
from hedgerow.oracles.descent import searched_mix
from hedgerow.oracles.kinked import kinked_convex_mix, kinked_linear_mix
from hedgerow.oracles.objective import Objective
from hedgerow.oracles.smooth import least_squares_mix, newton_mix


def convex_weights(objective: Objective, filled: Floats, awake: Flags) -> tuple[Floats, bool]:
    """The best convex weights found, and whether none are better.

    `filled` is (cells, experts), with the mean of the awake experts in a sleeper's place.
    """
    present, count = awake.any(axis=0), awake.shape[1]
    if not present.all():
        weights = np.zeros(count)
        weights[present], exact = convex_weights(objective, filled[:, present], awake[:, present])
        return weights, exact
    starts = [np.full(count, 1 / count)]
    if objective.loss.kind != CUSTOM:
        starts.append(_without_sleepers(objective, filled))
        if awake.all():
            return starts[-1], True
    starts.append(1.0 * (np.arange(count) == objective.value(filled.T).sum(axis=1).argmin()))
    return searched_mix(
        filled, awake.astype(float), objective.value, objective.slope, starts
    ), False


def _without_sleepers(objective: Objective, forecasts: Floats) -> Floats:
    if objective.kinks:
        return kinked_convex_mix(forecasts - objective.targets[:, None], *objective.kinks)
    if objective.loss.kind == SQUARE:
        return least_squares_mix(forecasts - objective.targets[:, None])
    # Where all agree the weights do not matter, and a shared blunder would only add rounding.
    open_cells = np.ptp(forecasts, axis=1) > 0
    if not open_cells.any():
        return np.full(forecasts.shape[1], 1 / forecasts.shape[1])
    disputed = Objective.of(objective.loss, objective.targets[open_cells])
    return newton_mix(forecasts[open_cells], disputed.value, disputed.slope, disputed.curvature)


def linear_weights(objective: Objective, forecasts: Floats) -> Floats:
    """The best weights of any sign and sum, under square loss or a loss of two straight pieces."""
    norms = np.linalg.norm(forecasts, axis=0)
    norms[norms == 0] = 1
    design, noise = forecasts / norms, max(forecasts.shape) * np.finfo(float).eps
    if objective.kinks is None:
        return np.asarray(np.linalg.lstsq(design, objective.targets, noise)[0] / norms)
    basis, sizes, back = linalg.svd(design, full_matrices=False, overwrite_a=True)
    rank = np.count_nonzero(sizes > noise * sizes[0])
    along = kinked_linear_mix(basis[:, :rank], objective.targets, *objective.kinks)
    return np.asarray(along / sizes[:rank] @ back[:rank] / norms)
