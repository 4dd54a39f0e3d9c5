"""What `combine` returns."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._api.base_result import BaseResult
from hedgerow._api.combiner import Combiner
from hedgerow._job.run import Run
from hedgerow._job.settings import Settings
from hedgerow._job.storage import save_job
from hedgerow._scores.scored_run import ScoredRun
from hedgerow._util.arrays import Floats
from hedgerow._util.atomic import PathLike
from hedgerow._util.names import OFFSET, OUTPUT
from hedgerow.alerts import Alert
from hedgerow.errors import HedgerowError
from hedgerow.report.summary import COUNTS, as_json, describe_combination, shares

if TYPE_CHECKING:
    from hedgerow.report.view import View
    from hedgerow.tables.frames import Frame


class Result(BaseResult):
    """A combination's forecasts, in the order of the input's rows, and how it did.

    Scores, tables and the saved state are worked out from the input when first asked for.
    """

    def __init__(
        self,
        run: Run,
        frame: "Frame | None" = None,
        render: Callable[["Result"], Any] | None = None,
        **_: Any,
    ) -> None:
        """`render` makes `table`, if the input's rows are not the rows that were combined."""
        self._scored, self._render, count = ScoredRun(run, frame), render, run.batch.source.rows
        self.experts, self.weights = list(run.job.experts), run.outputs.get("weights")
        self.regret, self.standing = run.regret[:count], self._scored.standing
        self.trace = None if run.trace is None else run.trace[:count]

    @property
    def settings(self) -> Settings:
        return self._scored.run.job.settings

    @property
    def alerts(self) -> list[Alert]:
        """Everything about this run that a person should look at."""
        return self._scored.run.alerts

    @property
    def forecast(self) -> NDArray[Any]:
        """One value a row, or one for each quantile level or class; NaN where there is none."""
        return self._scored.forecast

    @cached_property
    def offset(self) -> Floats:
        """The part of each forecast that `weights` times the experts' forecasts leaves over."""
        values = self._scored.run.outputs.get("correction", None)
        values = 0 * self._scored.run.outputs["forecast"] + 0 if values is None else values
        return values if self.settings.quantiles or self.settings.classes else values[:, 0]

    @property
    def intervals(self) -> dict[str, Floats]:
        """The ends of the intervals around a point forecast, under their names in `table`."""
        return dict([*self._scored.columns.items()][1:]) if self.settings.ends else {}

    @cached_property
    def table(self) -> Any:
        """The input with the forecast added, as the same kind of dataframe; None for arrays."""
        if self._render:
            return self._render(self)
        return (
            None
            if self._scored.frame is None
            else self._scored.frame.extended(self._scored.columns)
        )

    @cached_property
    def weight_table(self) -> Any:
        """The input's key and time columns, then each expert's weight; None for arrays."""
        if self.weights is None:
            raise HedgerowError("The weights were not kept: leave keep_weights on.")
        if self._scored.frame is None:
            return None
        settings, frame = self.settings, self._scored.frame
        roles = (*settings.pool, *settings.series, settings.issued or "", *settings.time)
        keys = [name for name in dict.fromkeys(map(frame.find, filter(None, roles))) if name]
        weights = dict(zip(self.experts, self.weights.T, strict=True))
        if self.offset.ndim == 1 and "correction" in self._scored.run.outputs:
            weights[OFFSET] = self.offset
        return frame.extended(weights, keys)

    @property
    def series(self) -> list[Any]:
        """The name of each row of `regrets` and `bounds`; a tuple if it has several columns."""
        return self._scored.series

    @cached_property
    def scores(self) -> dict[str, float]:
        """Mean losses: "hedgerow", each expert's over the rows it answered, "mean" and "median".

        Where they apply, "hedgerow pinball", "hedgerow coverage-80" and "hedgerow log" follow.
        """
        totals = self._scored.totals
        scores = {OUTPUT: totals.average(totals.combined)}
        scores |= zip(self.experts, totals.by_expert(totals.experts).tolist(), strict=True)
        for name, total in [("mean", totals.mean), ("median", totals.median)]:
            scores[f"{name} of experts" if name in scores else name] = totals.average(total)
        return scores | {
            f"{OUTPUT} {name}": value for name, value in self._scored.other_scores.items()
        }

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The facts that `print(result)` words, as JSON data."""
        settings, totals, run = self.settings, self._scored.totals, self._scored.run
        best = totals.best_expert
        regrets = self.regrets[~np.isnan(self.regrets)]
        summary = {
            "alerts": [alert.as_dict() for alert in self.alerts],
            "rule": repr(self.rule),
            "rule_name": self.rule.name,
            "loss": str(settings.loss),
            "rows": len(self.regret),
            "scored_rows": int(totals.rows.sum()),
            "series": len(run.job.series),
            "columns": {
                role: list(names) if isinstance(names, tuple) else [names]
                for role in ("target", "time", "series", "pool", "issued", "known")
                if (names := getattr(settings, role)) and self._scored.frame is not None
            },
            "experts": self.experts,
            "left_out": run.batch.left_out,
            "combined": totals.average(totals.combined),
            "mean": totals.average(totals.mean),
            "median": totals.average(totals.median),
            "best_expert": None
            if best is None
            else {
                "name": self.experts[best],
                "loss": totals.by_expert(totals.experts)[best],
                "rows": int(totals.expert_rows[:, best].sum()),
                "combined": totals.by_expert(totals.alongside)[best],
            },
            "scores": self.scores,
            "other_scores": self._scored.other_scores,
            "weights": shares(self.experts, self._scored.latest_weights),
            "regret": regrets.max() if len(regrets) else None,
            "bound": self.bound,
            "counts": dict.fromkeys(COUNTS, 0) | run.counts | {"expired": run.expired},
        }
        return as_json(summary)  # type: ignore[no-any-return]

    @cached_property
    def combiner(self) -> Combiner:
        """A `Combiner` that goes on from the end of this run."""
        return Combiner.resuming(self._scored.job.copy())

    def save(self, path: PathLike) -> None:
        """Write the state from which `combine(resume=path)` or `load(path)` goes on."""
        save_job(self._scored.job, path)

    def __str__(self) -> str:
        return describe_combination(self.summary)

    def _read_view(self) -> "View":
        from hedgerow.report.reading import view_of_combination

        return view_of_combination(self)

    def __getattr__(self, name: str) -> Any:
        if name in _MOVED:
            return getattr(self._scored, name)
        raise AttributeError(f"'Result' object has no attribute {name!r}")


_MOVED = {"run", "job", "frame", "totals", "columns", "skipped", "latest_weights", "outcomes"}
_MOVED |= {"series_of_row", "other_scores"}
