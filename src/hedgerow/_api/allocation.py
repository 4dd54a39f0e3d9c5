"""What `allocate` returns."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hedgerow._api.base_result import BaseResult
from hedgerow._engine.loop import ISSUE
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.source import Source
from hedgerow._util.arrays import Floats
from hedgerow._util.names import OUTPUT
from hedgerow.report.summary import as_json, describe_allocation, shares
from hedgerow.rules.running import Regrets

if TYPE_CHECKING:
    from hedgerow.report.view import View
    from hedgerow.tables.loss_tables import LossTable


class Allocation(BaseResult):
    """What `allocate` played, and what it cost.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.0, 1.0], [0.0, 1.0]], "followtheleader")
        >>> run.loss.tolist(), run.regret.tolist()
        ([0.5, 0.0], [0.5, 0.5])
    """

    def __init__(
        self,
        *,
        experts: list[str],
        weights: Floats | None,
        regret: Floats,
        standing: Regrets,
        trace: Floats | None,
        loss: Floats,
        source: Source,
        degrees: Source | None,
        losses: "LossTable | None",
    ) -> None:
        super().__init__(
            experts=experts, weights=weights, regret=regret, standing=standing, trace=trace
        )
        self.loss = loss
        """Each round's mean loss under the weights; for a vote rule, 1 if the vote was wrong."""
        self._source, self._degrees, self._losses = source, degrees, losses

    @cached_property
    def table(self) -> Any:
        """A dataframe's times with each expert's weight, the loss and the regret; else None."""
        if self._losses is None:
            return None
        columns = (
            {} if self.weights is None else dict(zip(self.experts, self.weights.T, strict=True))
        )
        columns |= {f"{OUTPUT}-loss": self.loss, f"{OUTPUT}-regret": self.regret}
        frame, replaced = self._losses.frame, {*columns, *self.experts}
        return frame.extended(columns, [name for name in frame.names if name not in replaced])

    @cached_property
    def _latest_weights(self) -> Floats:
        """The weights that the next round would be played with."""
        weights, anything = np.empty((1, len(self.experts))), np.zeros((1, 1, len(self.experts)))
        self._standing.memory.run(
            Schedule.of(ISSUE, [0], [0]), source=Source(anything), weights=weights
        )
        return np.asarray(weights[0])

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The facts that `print(run)` words, as JSON data."""
        regrets, best = self.regrets[0], None
        if not np.isnan(regrets).all():
            index = int(np.nanargmax(regrets))
            own = np.asarray(self._source.column(0, index), np.float64)
            share = 1.0 if self._degrees is None else self._degrees.column(0, index)
            share = np.where(np.isnan(own), 0.0, np.asarray(share))
            best = {"name": self.experts[index], "loss": np.nansum(share * own)}
            best |= {"rows": int(np.count_nonzero(share)), "combined": np.nansum(share * self.loss)}
        summary = {
            "alerts": [],
            "rule": repr(self.rule),
            "rule_name": self.rule.name,
            "rows": len(self.loss),
            "columns": {"time": self._losses.time} if self._losses and self._losses.time else {},
            "experts": self.experts,
            "left_out": self._losses.left_out if self._losses else {},
            "loss": np.nansum(self.loss),
            "best_expert": best,
            "weights": shares(self.experts, self._latest_weights),
            "regret": np.nanmax(regrets) if best else None,
            "regret_against": best and {"expert": best["name"], "series": None},
            "bound": self.bound,
        }
        return as_json(summary)  # type: ignore[no-any-return]

    def _read_view(self) -> "View":
        from hedgerow.report.reading import view_of_allocation

        return view_of_allocation(self)

    def __str__(self) -> str:
        return describe_allocation(self.summary)
