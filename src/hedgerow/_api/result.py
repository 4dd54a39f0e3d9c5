"""What `combine` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._api.base_result import BaseResult
from hedgerow._api.combiner import Combiner
from hedgerow._engine.loop import ISSUE
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.source import Source
from hedgerow._job.batch import SEPARATOR
from hedgerow._job.job import NEVER, Job
from hedgerow._job.labels import vote_labels
from hedgerow._job.run import Run
from hedgerow._job.settings import Settings
from hedgerow._job.storage import save_job
from hedgerow._scores.totals import Totals, add_up, quantile_scores
from hedgerow._util.arrays import Codes, Flags, Floats
from hedgerow._util.atomic import PathLike
from hedgerow._util.names import OFFSET, OUTPUT
from hedgerow.alerts import Alert
from hedgerow.errors import HedgerowError
from hedgerow.losses import as_loss
from hedgerow.report.summary import COUNTS, as_json, describe_combination, shares

if TYPE_CHECKING:
    from hedgerow.report.view import View
    from hedgerow.tables.frames import Frame


@dataclass(eq=False, repr=False, kw_only=True)
class Result(BaseResult):
    """A combination's forecasts, in the order of the input's rows, and how it did.

    Scores, tables and the saved state are worked out from the input when first asked for.
    """

    run: Run
    frame: "Frame | None" = None
    render: Callable[["Result"], Any] | None = None
    """Makes `table`, if the input's rows are not the rows that were combined."""
    _sample: bytes = field(init=False)

    def __post_init__(self) -> None:
        self._sample = self._take_sample()

    @property
    def settings(self) -> Settings:
        return self.run.job.settings

    @property
    def alerts(self) -> list[Alert]:
        """Everything about this run that a person should look at."""
        return self.run.alerts

    @cached_property
    def forecast(self) -> NDArray[Any]:
        """One value a row, or one for each quantile level or class; NaN where there is none."""
        values = self.run.outputs["forecast"]
        # The state remembers these rows, whatever the caller goes on to do with the array.
        values = values.copy() if self.run.ordering else values
        if self.settings.loss.on_votes:
            return vote_labels(values[:, 0], self.run.job.labels)
        return values if self.settings.quantiles or self.settings.classes else values[:, 0]

    @cached_property
    def offset(self) -> Floats:
        """The part of each forecast that `weights` times the experts' forecasts leaves over."""
        values = self.run.outputs.get("correction", None)
        values = 0 * self.run.outputs["forecast"] + 0 if values is None else values
        return values if self.settings.quantiles or self.settings.classes else values[:, 0]

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        """The columns that `table` adds, by name: the forecast, and any intervals' ends."""
        settings, outputs = self.settings, self.run.outputs
        if settings.classes or settings.quantiles:
            values = [*self.forecast.T]
        else:
            values = [self.forecast, *(outputs[settings.ends_output].T if settings.ends else ())]
        return dict(zip(settings.output_names, values, strict=True))

    @cached_property
    def table(self) -> Any:
        """The input with `columns` added, as the same kind of dataframe; None for arrays."""
        if self.render:
            return self.render(self)
        return None if self.frame is None else self.frame.extended(self.columns)

    @cached_property
    def weight_table(self) -> Any:
        """The input's key and time columns, then each expert's weight; None for arrays."""
        if self.weights is None:
            raise HedgerowError("The weights were not kept: leave keep_weights on.")
        if self.frame is None:
            return None
        settings, frame = self.settings, self.frame
        roles = (*settings.pool, *settings.series, settings.issued or "", *settings.time)
        keys = [name for name in dict.fromkeys(map(frame.find, filter(None, roles))) if name]
        weights = dict(zip(self.experts, self.weights.T, strict=True))
        if self.offset.ndim == 1 and "correction" in self.run.outputs:
            weights[OFFSET] = self.offset
        return frame.extended(weights, keys)

    @cached_property
    def series(self) -> list[Any]:
        """The name of each row of `regrets` and `bounds`; a tuple if it has several columns."""
        job = self.run.job
        names = job.series if self.settings.series else [job.pools[pool] for pool in job.pool_of]
        return [tuple(name.split(SEPARATOR)) if SEPARATOR in name else name for name in names]

    @property
    def series_of_row(self) -> Codes:
        """Each row's index into `series`."""
        count = len(self.regret)
        return (
            self.run.rows["series"][:count]
            if "series" in self.run.rows
            else np.zeros(count, np.int32)
        )

    @property
    def outcomes(self) -> Floats:
        """The outcome that stands for each row, as a number; NaN while there is none."""
        return self.run.rows["outcome"][: len(self.regret)]

    @property
    def skipped(self) -> Flags:
        """The rows that came too late to be given a forecast."""
        return np.zeros(len(self.regret), bool) if self.run.skipped is None else self.run.skipped

    @cached_property
    def totals(self) -> Totals:
        """Summed losses by series, over the input's rows and the earlier ones that it settles."""
        return add_up(self.standing.setup, len(self.run.job.series), self._scored("forecast"))

    @cached_property
    def scores(self) -> dict[str, float]:
        """Mean losses: "hedgerow", each expert's over the rows it answered, "mean" and "median".

        Where they apply, "hedgerow pinball", "hedgerow coverage-80" and "hedgerow log" follow.
        """
        totals = self.totals
        scores = {OUTPUT: totals.average(totals.combined)}
        scores |= zip(self.experts, totals.by_expert(totals.experts).tolist(), strict=True)
        for name, total in [("mean", totals.mean), ("median", totals.median)]:
            scores[f"{name} of experts" if name in scores else name] = totals.average(total)
        return scores | {f"{OUTPUT} {name}": value for name, value in self.other_scores.items()}

    @cached_property
    def other_scores(self) -> dict[str, float]:
        """The combination's pinball loss and coverage, or its log and Brier loss."""
        settings, setup, scores = self.settings, self.standing.setup, {}
        if settings.loss.on_probabilities:
            other = as_loss("brier" if settings.loss.name == "log" else "log")
            for loss in (settings.loss, other):
                totals = add_up(
                    replace(setup, loss=loss), len(self.run.job.series), self._scored("forecast")
                )
                scores[loss.name] = totals.average(totals.combined)
        levels = settings.quantiles or settings.ends
        if levels:
            name = "forecast" if settings.quantiles else settings.ends_output
            _, outcomes, results, _ = zip(*self._scored(name), strict=True)
            scores |= quantile_scores(np.concatenate(results), np.concatenate(outcomes), levels)
        return scores

    @cached_property
    def latest_weights(self) -> Floats:
        """Who holds the weight now: what each series' last row would get, averaged over series."""
        run, count = self.run, len(self.regret)
        source, series = run.batch.source, self.series_of_row
        rows = np.flatnonzero(source.has_values() & ~self.skipped)
        times = run.rows["time"][:count] if "time" in run.rows else np.arange(count)
        if not len(rows) and run.job.ledger:
            ledger = run.job.ledger
            source, series, times = Source(ledger["values"]), ledger["series"], ledger["time"]
            rows = np.flatnonzero(ledger["experts"])
        newest = np.full(len(run.job.series), NEVER)
        np.maximum.at(newest, series[rows], times[rows])
        rows = rows[times[rows] == newest[series[rows]]]
        weights = np.full((len(rows), len(self.experts)), np.nan)
        self.standing.memory.copy().run(
            Schedule.of(ISSUE, np.arange(len(rows)), np.zeros(len(rows))),
            source=Source(source.take(rows)),
            series_of_row=series[rows],
            weights=weights,
        )
        return np.asarray(np.nansum(weights, axis=0) / max(len(rows), 1))

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The facts that `print(result)` words, as JSON data."""
        settings, totals, run = self.settings, self.totals, self.run
        best = totals.best_expert
        regrets = self.regrets[~np.isnan(self.regrets)]
        summary = {
            "rule": repr(self.rule),
            "rule_name": self.rule.name,
            "loss": str(settings.loss),
            "rows": len(self.regret),
            "scored_rows": int(totals.rows.sum()),
            "series": len(run.job.series),
            "columns": {
                role: list(names) if isinstance(names, tuple) else [names]
                for role in ("target", "time", "series", "pool", "issued", "known")
                if (names := getattr(settings, role)) and self.frame is not None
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
            "other_scores": self.other_scores,
            "weights": shares(self.experts, self.latest_weights),
            "regret": regrets.max() if len(regrets) else None,
            "bound": self.bound,
            "counts": dict.fromkeys(COUNTS, 0) | run.counts | {"expired": run.expired},
        }
        return as_json(summary)  # type: ignore[no-any-return]

    @cached_property
    def combiner(self) -> Combiner:
        """A `Combiner` that goes on from the end of this run."""
        return Combiner.resuming(self.job.copy())

    @cached_property
    def job(self) -> Job:
        """What `save` writes."""
        if "series" in self.run.rows:  # else no row is remembered, and the input is not read
            self._check_input()
        return self.run.finish()

    def save(self, path: PathLike) -> None:
        """Write the state from which `combine(resume=path)` or `load(path)` goes on."""
        save_job(self.job, path)

    def __str__(self) -> str:
        return describe_combination(self.summary)

    def _read_view(self) -> "View":
        from hedgerow.report.reading import view_of_combination

        return view_of_combination(self)

    def _scored(self, name: str) -> list[tuple[Source, Floats, Floats, Codes | None]]:
        self._check_input()
        run, outcomes, count = self.run, self.outcomes, len(self.regret)
        if run.fresh is not None and not run.fresh.all():
            outcomes = np.where(run.fresh, outcomes, np.nan)
        parts = [(run.batch.source, outcomes, run.outputs[name], run.rows.get("series"))]
        if run.scored is not None and len(entries := run.scored):
            ledger = run.job.ledger
            earlier = Source(ledger["values"][entries]), run.rows["outcome"][count + entries]
            parts.append((*earlier, ledger[name][entries], ledger["series"][entries]))
        return parts

    def _take_sample(self) -> bytes:
        """A few rows of the input, to notice an array that is reused before it is scored."""
        batch = self.run.batch
        values, count = batch.source.values, len(batch.outcomes)
        some = slice(None, None, 1 if count * batch.source.experts < 4096 else count // 16 + 1)
        sample = values[some].tobytes() if isinstance(values, np.ndarray) else b""
        return sample + batch.outcomes[some].tobytes()

    def _check_input(self) -> None:
        if self._take_sample() != self._sample:
            raise HedgerowError(
                "The input arrays have changed since combine was called. Scores are worked out "
                "when first read: read them before reusing the arrays, or pass copies."
            )
