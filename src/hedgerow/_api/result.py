"""What `combine` returns."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from hedgerow._api.base_result import BaseResult
from hedgerow._api.combiner import Combiner
from hedgerow._api.summarising import summarise
from hedgerow._health.explanation import Explanation, explain_row
from hedgerow._health.monitors import alerts_after
from hedgerow._job.run import Run
from hedgerow._job.settings import Settings
from hedgerow._job.storage import save_job
from hedgerow._scores.scored_run import ScoredRun
from hedgerow._scores.too_good import too_good
from hedgerow._util.arrays import Floats
from hedgerow._util.atomic import PathLike
from hedgerow._util.names import OFFSET, OUTPUT
from hedgerow.alerts import Alert
from hedgerow.errors import HedgerowError
from hedgerow.report.summary import as_json, describe_combination

if TYPE_CHECKING:
    from hedgerow.report.view import View
    from hedgerow.tables.frames import Frame


class Result(BaseResult):
    """A combination's forecasts, in the order of the input's rows, and how it did.

    Scores, tables and the saved state are worked out from the input when first asked for.

    Example:
        >>> import hedgerow as hr
        >>> result = hr.combine([[1.0, 4.0], [2.0, 5.0]], [2.0, 3.0], experts=["low", "high"])
        >>> print(f"{result.forecast[0]:.2f}", result.scores["low"])
        2.50 1.0
        >>> result.summary["best_expert"]["name"]
        'low'
    """

    def __init__(
        self,
        run: Run,
        frame: "Frame | None" = None,
        render: Callable[["Result"], Any] | None = None,
        timed: bool = False,
    ) -> None:
        # `render` makes `table` if the input's rows are not the rows that were combined, and
        # `timed` says that the caller stated a timing, even if it is the default.
        self._timed = timed
        self._scored, self._render, count = ScoredRun(run, frame), render, run.batch.source.rows
        super().__init__(
            experts=list(run.job.experts),
            weights=run.outputs.get("weights"),
            regret=run.regret[:count],
            standing=self._scored.standing,
            trace=None if run.trace is None else run.trace[:count],
        )

    @property
    def settings(self) -> Settings:
        return self._scored.run.job.settings

    @cached_property
    def alerts(self) -> list[Alert]:
        """Everything about this run that a person should look at."""
        self._scored.check_input()
        run, doubts = self._scored.run, [] if self._timed else too_good(self._scored.sheet)
        return [*doubts, *run.alerts, *alerts_after(run)]

    def explain(self, row: int) -> Explanation:
        """Take one forecast apart: each expert's value and weight, and the correction by cause.

        Args:
            row: its position, as in `forecast[row]`.

        Example:
            >>> import hedgerow as hr
            >>> result = hr.combine([[1.0, 4.0]], [2.0], experts=["low", "high"])
            >>> print(f"{result.explain(0).forecast:.2f}")
            2.50
        """
        self._scored.check_input()
        return explain_row(self._scored.run, row)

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
        alerts = [alert.as_dict() for alert in self.alerts]
        facts = {"alerts": alerts} | summarise(self._scored) | {"scores": self.scores}
        return as_json(facts)  # type: ignore[no-any-return]

    def evaluate(self, by: Any = None) -> Any:
        """A table of scores for the combination, the plain mean, the median and each expert.

        It has the run's own loss, and where they apply MAE, RMSE, bias, each interval's coverage,
        and on a panel the loss relative to the plain mean's in the same series. It is the same
        kind of dataframe as the input, and a polars one for arrays and files.

        Args:
            by: what to break the scores down by: "series", "position", "horizon", "year", "month",
                "weekday", "hour" or any column; a list of those; or a label for each row.

        Example:
            >>> import hedgerow as hr
            >>> result = hr.combine([[1.0, 4.0], [2.0, 5.0]], [2.0, 3.0], experts=["low", "high"])
            >>> result.evaluate().filter(kind="expert").select("forecaster", "mae", "bias").rows()
            [('low', 1.0, -1.0), ('high', 2.0, 2.0)]
        """
        from hedgerow._api.evaluation import evaluate

        return evaluate(self._scored, by)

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

        return view_of_combination(self._scored, self.summary)
