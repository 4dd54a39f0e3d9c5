"""A loss with its outcomes bound in, in the form that the solvers need."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hedgerow._engine.faults import LARGEST
from hedgerow._engine.scoring import ABSOLUTE, LOG, LOG_WEALTH, PERCENTAGE, PINBALL
from hedgerow._util.arrays import Floats
from hedgerow.losses import BaseLoss

CellFunction = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Objective:
    """The loss of each cell's forecast. A cell is a row, or one class or quantile of a row."""

    loss: BaseLoss
    targets: Floats
    kinks: tuple[Floats, Floats] | None
    """For a loss of two straight pieces: the cost of a unit too much, and of a unit too little."""

    @classmethod
    def of(cls, loss: BaseLoss, targets: Floats) -> "Objective":
        if loss.kind not in (ABSOLUTE, PERCENTAGE, PINBALL):
            return cls(loss, targets, None)
        over, under = (loss.gradient(side * 2 * LARGEST, targets) for side in (1, -1))
        return cls(loss, targets, (over, -under))

    def value(self, forecasts: Floats) -> Floats:
        """The losses of `forecasts`, whose last axis runs over the cells."""
        if self.kinks is None:
            return self.loss.value(self._inside(forecasts), self.targets)
        errors = forecasts - self.targets
        return np.asarray(np.maximum(self.kinks[0] * errors, -self.kinks[1] * errors))

    def slope(self, forecasts: Floats) -> Floats:
        if self.kinks is None:
            return self.loss.gradient(self._inside(forecasts), self.targets)
        return np.where(forecasts > self.targets, self.kinks[0], -self.kinks[1])

    def curvature(self, forecasts: Floats) -> Floats:
        """The second derivative of a logarithmic loss: the square of each logarithm's slope."""
        yes, no = (self.loss.gradient(self._inside(forecasts), side) ** 2 for side in (1, 0))
        return yes if self.loss.kind == LOG_WEALTH else self.targets * yes + (1 - self.targets) * no

    def _inside(self, forecasts: Floats) -> Floats:
        # Rounding can take a mix of certainties a hair past 1, where there is no logarithm.
        return np.clip(forecasts, 0, 1) if self.loss.kind == LOG else forecasts
