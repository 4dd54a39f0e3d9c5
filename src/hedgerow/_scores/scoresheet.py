"""The rows of a run that are scored, and how the combination stands against its rivals on them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.scoring import LOG_WEALTH
from hedgerow._engine.source import Source
from hedgerow._job.run import Run
from hedgerow._scores.significance import Gain, GainTest, have_size
from hedgerow._scores.totals import (
    COMBINED,
    EXPERTS,
    MEAN,
    Part,
    Totals,
    add_up,
    expert_losses,
    unscored,
)
from hedgerow._util.arrays import Codes, Flags, Floats


class Scoresheet:
    """The batch's rows, then some `entries` of the ledger. Arrays by row follow that order.

    A row that was sent twice is scored once. An outcome that was set aside as suspect is not
    scored, and an expert whose forecast was set aside counts as asleep.
    """

    def __init__(self, run: Run, entries: Codes | None) -> None:
        self.run, self.setup, self.count = run, run.job.setup, run.batch.source.rows
        self.series_count = len(run.job.series)
        self.entries = np.empty(0, np.int32) if entries is None else entries
        self._latest_asked: dict[int, Floats] = {}

    def pick(self, column: NDArray[Any]) -> NDArray[Any]:
        """The sheet's rows of an array that lists the batch's rows and then the whole ledger's."""
        if not len(self.entries):
            return column[: self.count]
        return np.concatenate([column[: self.count], column[self.count + self.entries]])

    def column(self, name: str) -> NDArray[Any]:
        """One of `Run.rows`. If the run lacks it, times count the rows and the others are 0."""
        if name in self.run.rows:
            return self.pick(self.run.rows[name])
        size = self.count + len(self.entries)
        return np.arange(size) if name == "time" else np.zeros(size, np.int32)

    def output(self, name: str) -> Floats:
        """One of `Run.outputs`."""
        new = self.run.outputs[name]
        if not len(self.entries):
            return new
        return np.concatenate([new, self.run.job.ledger[name][self.entries]])

    @property
    def quantiles(self) -> Floats:
        """The combination's quantiles, or the ends of its intervals."""
        settings = self.run.job.settings
        return self.output("forecast" if settings.quantiles else settings.ends_output)

    def suspects(self, name: str) -> Flags | None:
        """Which values one of the engine's `MARKS` sets aside; None if it sets none aside."""
        # A single rule uses every value, even one that its intervals set aside.
        if not self.run.job.settings.rule.pooled or (marks := self.run.marks.get(name)) is None:
            return None
        marks = self.pick(marks)
        if len(self.entries) and (earlier := self.run.job.ledger.get(name)) is not None:
            latest = marks[self.count :]
            latest[:] = np.where(latest != 0, latest, earlier[self.entries])
        return marks > 0 if marks.max(initial=0) > 0 else None

    @cached_property
    def outcomes(self) -> Floats:
        """The latest version of each outcome; NaN where the row is not to be scored."""
        outcomes, fresh = self.column("outcome"), self.run.fresh
        if fresh is not None and not fresh.all():
            outcomes = np.where(np.r_[fresh, np.ones(len(self.entries), bool)], outcomes, np.nan)
        if (suspect := self.suspects("outcome_marks")) is not None:
            outcomes = np.where(suspect[:, 0], np.nan, outcomes)
        return outcomes

    @cached_property
    def parts(self) -> list[Part]:
        sources = [(self.run.batch.source, slice(self.count))]
        if len(self.entries):
            values = self.run.job.ledger["values"][self.entries]
            sources.append((Source(values), slice(self.count, None)))
        forecasts, series = self.output("forecast"), self.column("series")
        suspect = self.suspects("expert_marks")
        awake = None if suspect is None else (~suspect[:, None]).astype(np.float32)
        return [
            Part(
                source,
                self.outcomes[rows],
                forecasts[rows],
                series[rows],
                None if awake is None else Source(awake[rows]),
            )
            for source, rows in sources
        ]

    @cached_property
    def _sums(self) -> tuple[Totals, Floats]:
        losses = unscored(len(self.outcomes), EXPERTS)
        return add_up(self.setup, self.series_count, self.parts, trace=losses), losses

    @property
    def totals(self) -> Totals:
        return self._sums[0]

    @property
    def losses(self) -> Floats:
        """Each row's loss at `COMBINED`, `MEAN` and `MEDIAN`; NaN if it is not scored."""
        return self._sums[1]

    def losses_of(self, expert: int) -> Floats:
        if expert not in self._latest_asked:
            self._latest_asked = {expert: expert_losses(self.setup, self.parts, expert)}
        return self._latest_asked[expert]

    @cached_property
    def is_relative(self) -> bool:
        """Whether forecasters are compared within each series, because series differ in size."""
        loss = self.run.job.settings.loss
        if loss.on_probabilities or loss.on_votes or loss.kind == LOG_WEALTH:
            return False
        totals = self.totals
        least = min(totals.experts.min(), totals.combined.min(), totals.mean.min())
        return bool(np.count_nonzero(totals.rows) > 1 and least >= 0)

    @cached_property
    def passed_over(self) -> Flags | None:
        """The rows of a panel that do not count when forecasters are ranked; None if all do.

        They are those of series without size, and a new job's rows that were issued before any
        outcome of their series was known. Those show nothing of what the rule learns, yet can be
        a third of a cross-validation.
        """
        if not self.is_relative:
            return None
        series, scored = self.column("series"), ~np.isnan(self.losses[:, COMBINED])
        counts = scored
        if self.run.ordering and not self.run.job.ledger:
            timing = self.run.ordering.timing
            first = np.full(self.series_count, np.iinfo(np.int32).max, np.int32)
            np.minimum.at(first, series[scored], self.pick(timing.due)[scored])
            trained = scored & (self.pick(timing.moment) >= first[series])
            counts = trained if trained.any() else scored
        sized = have_size(series, np.where(counts, self.outcomes, 0), self.series_count)
        passed_over: Flags = scored & ~(counts & sized[series])
        return passed_over if passed_over.any() else None

    @cached_property
    def compared(self) -> Totals:
        """The totals that rank forecasters: those of the rows that are not `passed_over`."""
        if self.passed_over is None:
            return self.totals
        outcomes = np.split(np.where(self.passed_over, np.nan, self.outcomes), [self.count])
        parts = [replace(p, outcomes=own) for p, own in zip(self.parts, outcomes, strict=False)]
        return add_up(self.setup, self.series_count, parts)

    @cached_property
    def rival(self) -> int | None:
        """The expert to beat, by `compared`."""
        totals = self.compared
        if not self.is_relative:
            return totals.best_expert
        return totals.least(totals.against_combined())

    @cached_property
    def overlap(self) -> float:
        """How many further times are usually forecast before an outcome is known."""
        if (ordering := self.run.ordering) is None:
            return 0
        timing, some = ordering.timing, slice(None, None, len(ordering.issued) // 1000 + 1)
        waits = (timing.due[some] - timing.moment[some])[ordering.issued[some]]
        steps_per_issue = len(ordering.steps.time) / (timing.moment.max() + 1)
        return float(max(steps_per_issue * np.median(waits) - 1, 0)) if len(waits) else 0

    @cached_property
    def _test(self) -> GainTest:
        series: Codes = self.column("series")
        scales = (series, self.losses[:, MEAN]) if self.is_relative else None
        return GainTest(self.column("time"), self.overlap, scales)

    @cached_property
    def _compared_losses(self) -> Floats:
        ours = self.losses[:, COMBINED]
        return ours if self.passed_over is None else np.where(self.passed_over, np.nan, ours)

    def gain_on(self, losses: Floats) -> Gain:
        """The combination against a rival that has these losses, on the rows of `compared`."""
        return self._test(self._compared_losses, losses)
