"""What is worked out from a run of `combine`: the internals behind a `Result`."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.loop import ISSUE
from hedgerow._engine.memory import Memory
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.source import Source
from hedgerow._job.batch import SEPARATOR
from hedgerow._job.job import Job
from hedgerow._job.labels import vote_labels
from hedgerow._job.run import Run
from hedgerow._scores.scoresheet import Scoresheet
from hedgerow._scores.totals import Totals, add_up, quantile_scores
from hedgerow._util.arrays import Codes, Flags, Floats
from hedgerow.errors import HedgerowError
from hedgerow.losses import as_loss

# Asking a series for its weights takes a copy of its memory, so a larger panel is sampled.
_MOST_SERIES = 5000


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
            self.check_input()
        return self.run.finish()

    @cached_property
    def sheet(self) -> Scoresheet:
        """The input's rows, and the earlier ones that it repeats, settles or revises."""
        self.check_input()
        return Scoresheet(self.run, self.run.scored)

    @property
    def totals(self) -> Totals:
        return self.sheet.totals

    @cached_property
    def other_scores(self) -> dict[str, float]:
        """The combination's pinball loss and coverage, or its log and Brier loss."""
        settings, sheet, scores = self.settings, self.sheet, {}
        if settings.loss.on_probabilities:
            for loss in (settings.loss, as_loss("brier" if settings.loss.name == "log" else "log")):
                totals = add_up(replace(sheet.setup, loss=loss), sheet.series_count, sheet.parts)
                scores[loss.name] = totals.average(totals.combined)
        if levels := settings.quantiles or settings.ends:
            scores |= quantile_scores(sheet.quantiles, sheet.outcomes, levels)
        return scores

    @cached_property
    def latest_weights(self) -> Floats:
        """Who holds the weight now: the mean over the rows of each series' last issue."""
        run, ledger = self.run, self.run.job.ledger
        inputs = {"source": run.batch.source} | run.batch.inputs
        rows, start = np.flatnonzero(run.batch.source.has_values() & ~self.skipped), 0
        if not len(rows) and ledger:
            inputs = {"source": Source(ledger["values"])}
            rows, start = np.flatnonzero(ledger["experts"]), self.count
        series, positions = np.zeros(1, np.int32), None
        if run.ordering:
            timing, series = run.ordering.timing, run.rows["series"][start + rows]
            moments, newest = (
                timing.moment[start + rows],
                np.full(len(run.job.series), -1, np.int32),
            )
            np.maximum.at(newest, series, moments)
            present = np.flatnonzero(newest >= 0)
            if len(present) > _MOST_SERIES:
                newest[np.random.default_rng(0).permutation(present)[_MOST_SERIES:]] = -1
            last = moments == newest[series]
            rows, series = rows[last], series[last]
            if timing.position is not None:
                positions = timing.position[start + rows]
        else:
            rows = rows[-1:]
        if not len(rows):
            return np.zeros(len(run.job.experts))
        chosen, places = np.unique(series, return_inverse=True)
        weights = np.full((len(rows), len(run.job.experts)), np.nan)
        memory = _copy_of_series(self.standing.memory, chosen)
        memory.grow(positions=0 if positions is None else int(positions.max(initial=0)) + 1)
        read = [name for name in ("context", "degrees", "source") if name in inputs]
        memory.run(
            Schedule.of(ISSUE, np.arange(len(rows)), np.zeros(len(rows))),
            **{name: Source(inputs[name].take(rows)) for name in read},
            series_of_row=places.astype(np.int32),
            position_of_row=positions,
            weights=weights,
        )
        return np.asarray(np.nansum(weights, axis=0) / len(rows))

    def _take_sample(self) -> bytes:
        """A few rows of the input, to notice an array that is reused before it is scored."""
        batch = self.run.batch
        values, count = batch.source.values, len(batch.outcomes)
        some = slice(None, None, 1 if count * batch.source.experts < 4096 else count // 16 + 1)
        sample = values[some].tobytes() if isinstance(values, np.ndarray) else b""
        return sample + batch.outcomes[some].tobytes()

    def check_input(self) -> None:
        if self._take_sample() != self._sample:
            raise HedgerowError(
                "The input arrays have changed since combine was called. Scores are worked out "
                "when first read: read them before reusing the arrays, or pass copies."
            )


def _copy_of_series(memory: Memory, series: Codes) -> Memory:
    """A memory of only these series, in ascending order, and of their pools."""
    pools, pool_of = np.unique(memory.pool_of[series], return_inverse=True)
    twin, nothing = Memory(memory.layout, memory.positions), np.empty(0, np.int32)
    twin.rearrange(pool_of.astype(np.int32), nothing, nothing)
    for scope, kept in {"series": series, "cell": series, "pool": pools, "position": pools}.items():
        twin.arrays[scope][:] = memory.arrays[scope][kept]
    return twin
