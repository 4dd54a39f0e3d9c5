"""A local search for convex weights, where no exact method applies.

Weights renormalised over the awake experts make the problem non-convex, and a user's own loss
has no known shape.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import optimize

from hedgerow._util.arrays import Floats
from hedgerow.oracles.objective import CellFunction

# An expert may outweigh another by this many factors of e: enough to act only as its stand-in.
_DEPTH = 30.0
_MOST_STEPS = 300
# On a larger table, only the most promising start is followed.
_CELLS_FOR_ONE_START = 2_000_000


def searched_mix(
    filled: Floats,
    awake: Floats,
    value: CellFunction,
    slope: CellFunction,
    starts: Iterable[Floats],
) -> Floats:
    """The best weights found from any of `starts`, and never worse than one of them.

    `awake` holds ones and zeros; a sleeper's cell of `filled` may hold any finite number.
    """
    centre = filled.mean(axis=1)
    spread = (filled - centre[:, None]) * awake
    unit = abs(value(centre).sum()) or 1.0

    def in_weights(weights: Floats) -> tuple[float, Floats]:
        mass = awake @ weights
        offset = spread @ weights / mass
        pull = slope(centre + offset) / (mass * unit)
        return value(centre + offset).sum() / unit, pull @ spread - (pull * offset) @ awake

    def in_logs(logs: Floats) -> tuple[float, Floats]:
        total, gradient = in_weights(np.exp(logs))
        return total, gradient * np.exp(logs)

    def total(weights: Floats) -> float:
        return in_weights(weights)[0]

    floor = np.exp(-_DEPTH)
    found = sorted((np.maximum(start, floor) for start in starts), key=total)
    for start in found[: 1 if filled.size > _CELLS_FOR_ONE_START else None]:
        # Logarithms find orders of precedence among sleepers, but cannot revive a weight near
        # zero; plain weights can.
        logs = _descend(in_logs, np.log(0.9 * start + 0.1 / len(start)), -_DEPTH, _DEPTH)
        found.append(np.exp(logs - logs.max()))
    best = min(found, key=total)
    polished = _descend(in_weights, best, np.minimum(best, floor), np.inf)
    best = min(best, polished, key=total)
    return np.asarray(best / best.sum())


def _descend(
    total: Callable[[Floats], tuple[float, Floats]], start: Floats, low: Floats | float, high: float
) -> Floats:
    return optimize.minimize(
        total,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(low, high),
        options={"maxiter": _MOST_STEPS, "maxfun": 2 * _MOST_STEPS, "ftol": 1e-11, "gtol": 1e-10},
    ).x
