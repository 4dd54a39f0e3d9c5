"""Online gradient descent on the simplex."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round, RuleState
from hedgerow._jit.lanes import maximum, sum_of, where
from hedgerow._jit.records import kept
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Vector, blocks
from hedgerow._util.arrays import Floats
from hedgerow.rules.base import Rule, Setup


@step
def mean_and_squares(losses: Vector, prior: Vector) -> tuple[float, float]:
    """The losses' plain mean, and their summed squared distances from it."""
    sums, squares = 0.0, 0.0
    for k in blocks(losses):
        sums += where(prior[k] > 0, losses[k], 0)
    mean = sum_of(sums) / len(losses)
    for k in blocks(losses):
        squares += where(prior[k] > 0, (losses[k] - mean) * (losses[k] - mean), 0)
    return mean, sum_of(squares)


class OGDState(RuleState):
    weights: Vector = kept()
    squares: float = kept(decay=2)

    def weigh(self, awake: Vector, out: Vector) -> None:
        for k in blocks(out):
            out[k] = self.weights[k]

    def update(self, round: Round) -> None:
        weights, losses = self.weights, round.losses
        mean, squares = mean_and_squares(losses, self.prior)
        self.squares += squares
        if self.squares > 0:
            pace = 1 / math.sqrt(self.squares)
            for k in blocks(weights):
                weights[k] -= pace * (losses[k] - mean)
            self.project()

    def project(self) -> None:
        """Michelot's projection: raise the cut until nobody else falls below it. No sort."""
        weights, cut, kept_before = self.weights, -math.inf, math.inf
        while True:
            sums, counts = 0.0, 0.0
            for k in blocks(weights):
                above = (weights[k] > cut) & (self.prior[k] > 0)
                sums += where(above, weights[k], 0)
                counts += where(above, 1, 0)
            count = sum_of(counts)
            if count >= kept_before:
                break
            cut, kept_before = (sum_of(sums) - 1) / count, count
        for k in blocks(weights):
            weights[k] = maximum(weights[k] - cut, 0)


@dataclass(frozen=True, kw_only=True)
class OGD(Rule):
    """Step against the losses and project back onto the simplex, at a self-tuned pace.

    Guarantee: regret to any fixed mix at most 2 sqrt(Q), where Q sums the squares of the centred
    losses.

    Pick it: for a few experts whose best mix is spread out.

    Paper: Zinkevich (2003), "Online convex programming and generalized infinitesimal gradient
    ascent".

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.OGD())
        >>> run.weights[-1].round(2)
        array([0.86, 0.14, 0.  ])
    """

    State = OGDState
    rejects = frozenset[str]()

    def values(self, setup: Setup) -> dict[str, Any]:
        return {"weights": np.append(setup.weights, 1 / setup.experts)}

    def certificate(self, state: Snapshot) -> Floats:
        return np.asarray(2 * np.sqrt(state.squares))
