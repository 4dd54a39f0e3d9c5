"""An `ensemble_algorithm` for sktime's `OnlineEnsembleForecaster`."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow._api.combiner import Combiner
from hedgerow._job.catalogue import RuleLike
from hedgerow._job.inputs import as_numbers
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError
from hedgerow.losses import BaseLoss


class Algorithm:
    """Weights for sktime's forecasters, in their order.

    sktime forms the weighted sum itself, so the default rule is one that weights describe in full:
    the median and the corrections of `Auto` would be lost.

    Args:
        n_estimators: the number of forecasters.
        rule, loss, prior, discount, gradient: as for `hedgerow.combine`.
    """

    def __init__(
        self,
        n_estimators: int,
        rule: RuleLike = "mlpoly",
        *,
        loss: str | BaseLoss | None = None,
        prior: Sequence[float] | None = None,
        discount: float | None = None,
        gradient: bool | None = None,
    ) -> None:
        self.combiner = Combiner(
            rule, n_estimators, loss=loss, prior=prior, discount=discount, gradient=gradient
        )
        self._last_outcomes: Floats = np.empty(0)
        self._slides = False

    @property
    def weights(self) -> Floats:
        return self.combiner.weights

    def update(self, y_pred: Any, y_true: Any) -> None:
        """Learn from forecasts (forecasters, horizons) of one cutoff, and their outcomes."""
        forecasts, outcomes = as_numbers(y_pred, "y_pred"), as_numbers(y_true, "y_true")
        count = len(self.combiner.experts)
        if outcomes.ndim != 1 or forecasts.shape != (count, len(outcomes)):
            raise HedgerowError(
                f"y_pred must have a row for each of the {count} forecasters and a column for each "
                f"outcome, but its shape is {forecasts.shape} and y_true's {outcomes.shape}."
            )
        sent = outcomes
        if slides := self._is_window_moved_by_one(outcomes):
            # sktime has forecast the steps after its cutoff, and only the last outcome is one.
            forecasts, outcomes = forecasts[:, :1], outcomes[-1:]
        combiner = copy.copy(self.combiner)  # so that a refused value leaves nothing half learned
        # All horizons were forecast with the same weights, before any of their outcomes came.
        for horizon, row in enumerate(forecasts.T):
            combiner.predict(row, key=horizon)
        for horizon, outcome in enumerate(outcomes.tolist()):
            if math.isnan(outcome):
                combiner.discard(horizon)
            else:
                combiner.update(outcome, key=horizon)
        self.combiner, self._last_outcomes, self._slides = combiner, sent.copy(), slides

    def _is_window_moved_by_one(self, outcomes: Floats) -> bool:
        """`update_predict` sends such windows, and sktime passes on no times to tell them by."""
        old, last = outcomes[:-1], self._last_outcomes
        if not len(old) or not np.array_equal(old, last[-len(old) :], equal_nan=True):
            return False
        # New outcomes may repeat the last ones by chance, if those are all the same.
        return self._slides or len(last) == len(old) == 1 or len(np.unique(old)) > 2

    def __repr__(self) -> str:
        return f"Algorithm({len(self.combiner.experts)}, {self.combiner.rule!r})"
