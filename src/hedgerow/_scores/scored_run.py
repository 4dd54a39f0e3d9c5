"""What is worked out from a run of `combine`: the internals behind a `Result`."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.loop import ISSUE
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.source import Source
from hedgerow._job.batch import SEPARATOR
from hedgerow._job.job import NEVER, Job
from hedgerow._job.labels import vote_labels
from hedgerow._job.run import Run
from hedgerow._scores.totals import Totals, add_up, quantile_scores
from hedgerow._util.arrays import Codes, Flags, Floats
from hedgerow.errors import HedgerowError
from hedgerow.losses import as_loss


class ScoredRun:
    """A run, with its columns, scores and final state. Each is worked out when first read."""

    def __init__(self, run: Run, frame: Any = None) -> None:
        self.run, self.settings, self.count = run, run.job.settings, run.batch.source.rows
        self.frame = frame
        """The `tables.frames.Frame` of the rows that were combined; None for arrays."""
        self.standing = run.job.standing(run.final)
        self._sample = self._take_sample()

    @cached_property
    def forecast(self) -> NDArray[Any]:
        values = self.run.outputs["forecast"]
        # The state remembers these rows, whatever the caller goes on to do with the array.
        values = values.copy() if self.run.ordering else values
        if self.settings.loss.on_votes:
            return vote_labels(values[:, 0], self.run.job.labels)
        return values if self.settings.quantiles or self.settings.classes else values[:, 0]

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        """The columns that a table gains, by name: the forecast, and any intervals' ends."""
        settings, outputs = self.settings, self.run.outputs
        if settings.classes or settings.quantiles:
            values = [*self.forecast.T]
        else:
            values = [self.forecast, *(outputs[settings.ends_output].T if settings.ends else ())]
        return dict(zip(settings.output_names, values, strict=True))

    @cached_property
    def series(self) -> list[Any]:
        """The name of each series; a tuple if it has several columns."""
        job = self.run.job
        names = job.series if self.settings.series else [job.pools[pool] for pool in job.pool_of]
        return [tuple(name.split(SEPARATOR)) if SEPARATOR in name else name for name in names]

    @property
    def series_of_row(self) -> Codes:
        """Each row's index into `series`."""
        series = self.run.rows.get("series")
        return np.zeros(self.count, np.int32) if series is None else series[: self.count]

    @property
    def outcomes(self) -> Floats:
        """The latest version of each row's outcome, as a number; NaN while there is none."""
        return self.run.rows["outcome"][: self.count]

    @property
    def skipped(self) -> Flags:
        """The rows that came too late to be given a forecast."""
        return np.zeros(self.count, bool) if self.run.skipped is None else self.run.skipped

    @cached_property
    def job(self) -> Job:
        """The job after this run, ready to be saved or resumed."""
        if "series" in self.run.rows:  # else no row is remembered, and the input is not read
            self._check_input()
        return self.run.finish()

    @cached_property
    def totals(self) -> Totals:
        """Summed losses by series, over the input's rows and the earlier ones that it settles."""
        return add_up(self.standing.setup, len(self.run.job.series), self._scored("forecast"))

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
        run, count = self.run, self.count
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
        weights = np.full((len(rows), len(run.job.experts)), np.nan)
        self.standing.memory.copy().run(
            Schedule.of(ISSUE, np.arange(len(rows)), np.zeros(len(rows))),
            source=Source(source.take(rows)),
            series_of_row=series[rows],
            weights=weights,
        )
        return np.asarray(np.nansum(weights, axis=0) / max(len(rows), 1))

    def _scored(self, name: str) -> list[tuple[Source, Floats, Floats, Codes | None]]:
        self._check_input()
        run, outcomes, count = self.run, self.outcomes, self.count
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
