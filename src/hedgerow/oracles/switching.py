"""The best sequence of experts with a limited number of switches.

Time is proportional to rounds x experts x switches. Halving the rounds recursively, as in
Hirschberg's alignment algorithm, recovers the sequence without a table of back-pointers.
"""

import numpy as np
from numpy.typing import NDArray

from hedgerow._jit.compiler import kernel
from hedgerow._util.arrays import Floats

_ANYONE = -1


@kernel("void(float64[:, ::1], int64, int64, int64, float64[:, ::1])")
def _sweep(losses: Floats, start: int, stop: int, step: int, costs: Floats) -> None:
    """Carry `costs[j, k]`, the least loss that holds expert k after at most j switches."""
    for t in range(start, stop, step):
        cheapest = np.inf
        for j in range(costs.shape[0]):
            after_switch, cheapest = cheapest, np.inf
            for k in range(costs.shape[1]):
                stayed = costs[j, k] + losses[t, k]
                cheapest = min(cheapest, stayed)
                costs[j, k] = min(stayed, after_switch)


def _costs(losses: Floats, rounds: range, switches: int, held: int) -> Floats:
    """The least losses over `rounds` for one who held expert `held` just before them."""
    costs = np.zeros((switches + 1, losses.shape[1]))
    if held != _ANYONE:
        costs[0] = np.inf
        costs[0, held] = 0.0
    _sweep(losses, rounds.start, rounds.stop, rounds.step, costs)
    return costs


def best_sequence(losses: Floats, switches: int) -> NDArray[np.intp]:
    """The expert to follow in each round, for the least total of finite `losses`."""
    losses = np.require(losses, np.float64, ["C", "W"])
    path = np.asarray(losses.argmin(axis=1))
    if np.count_nonzero(np.diff(path)) <= switches:
        return path
    # A switch that gains nothing is left unused.
    needed = int(_costs(losses, range(len(losses)), switches, _ANYONE).min(axis=1).argmin())
    pending = [(0, len(losses), needed, _ANYONE, _ANYONE)]
    while pending:
        start, stop, budget, before, after = pending.pop()
        if start == stop or (budget == 0 and max(before, after) != _ANYONE):
            path[start:stop] = max(before, after)
            continue
        middle = (start + stop) // 2
        totals = _costs(losses, range(start, middle), budget, before) + losses[middle]
        totals += _costs(losses, range(stop - 1, middle, -1), budget, after)[::-1]
        spent, expert = divmod(int(totals.argmin()), losses.shape[1])
        path[middle] = expert
        pending.append((start, middle, spent, before, expert))
        pending.append((middle + 1, stop, budget - spent, expert, after))
    return path
