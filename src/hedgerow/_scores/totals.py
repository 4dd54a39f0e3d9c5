"""Mean losses of a combination, of its experts, and of their plain mean and median."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from hedgerow._engine.advice import Advice
from hedgerow._engine.combining import sort_given
from hedgerow._engine.loop import Call, Task
from hedgerow._engine.median import middle_pair
from hedgerow._engine.memory import Memory, Snapshot
from hedgerow._engine.mixer import TIE
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.scoring import Scoring
from hedgerow._engine.source import Source, write_row
from hedgerow._engine.workers import fill, on_threads
from hedgerow._jit.lanes import where
from hedgerow._jit.layout import Layout, Spec, planned
from hedgerow._jit.records import kept, part, scratch, setting
from hedgerow._jit.vectors import Vector, blocks, float64s
from hedgerow._scores.significance import relative_loss
from hedgerow._util.arrays import Codes, Floats
from hedgerow.losses import BaseLoss
from hedgerow.rules.base import Setup

# An expert competes for "best" if it answered this share of the rows that the busiest one did.
_REGULAR = 0.95
# Threads add up stretches of rows. Each has totals for every series, so it must have many rows.
_LEAST_STRETCH, _ROWS_PER_SERIES, _MOST_STRETCHES = 50_000, 20, 8
COMBINED, MEAN, MEDIAN, EXPERTS = range(4)
"""Places among forecasters; the experts follow the other three."""


class Judging(Task):
    """Adds up losses by series. The combined forecasts are read from `results`.

    Each row's losses go to `trace` (the combination, the mean, the median) and `weights` (each
    expert), if the call has them.
    """

    advice: Advice = part()
    scoring: Scoring = part()
    votes: bool = setting()
    rows: float = kept()
    combined: float = kept()
    mean: float = kept()
    median: float = kept()
    experts: Vector = kept()
    expert_rows: Vector = kept()
    alongside: Vector = kept()
    mean_alongside: Vector = kept()
    forecast: Vector = scratch("components")
    losses: Vector = scratch()

    def issue(self, call: Call, row: int) -> int:
        return 0

    def settle(self, call: Call, row: int, outcome: float, just_issued: bool) -> int:
        advice, forecast, losses, given = self.advice, self.forecast, self.losses, False
        for component in range(len(forecast)):
            forecast[component] = float64s(call.results)[row * len(forecast) + component]
            given = given or not math.isnan(forecast[component])
        if not given or advice.read(call, row) or not advice.attendance:
            return 0
        combined = self.scoring.loss_of(forecast, outcome)
        self.notice(COMBINED)
        for component in range(len(forecast)):
            below, above = middle_pair(advice.values[component])
            forecast[component] = below + (above - below) / 2
        median = self.plain_loss(outcome)
        self.notice(MEDIAN)
        for component in range(len(forecast)):
            forecast[component] = advice.low[component] + advice.mean_rise(component)
        self.scoring.expert_losses(advice, forecast, outcome, losses)
        mean = self.plain_loss(outcome)
        self.notice(MEAN)
        self.rows += 1
        self.combined += combined
        self.mean += mean
        self.median += median
        for k in blocks(losses):
            awake = advice.awake[k]
            self.experts[k] += where(awake > 0, losses[k], 0)
            self.expert_rows[k] += awake
            self.alongside[k] += combined * awake
            self.mean_alongside[k] += mean * awake
            losses[k] = where(awake > 0, losses[k], math.nan)
        if call.trace:
            trace = float64s(call.trace + 24 * row)
            trace[COMBINED], trace[MEAN], trace[MEDIAN] = combined, mean, median
        write_row(losses, call.weights, row)
        self.finish(outcome)
        return 0

    def notice(self, place: int) -> None:
        """For a subclass: `forecast` now holds that of the combination, the mean or the median."""

    def finish(self, outcome: float) -> None:
        """For a subclass: the row has been scored."""

    def plain_loss(self, outcome: float) -> float:
        """The loss of `forecast`, once it is made a vote, a distribution or ordered quantiles."""
        forecast, tie = self.forecast, self.scoring.tie
        if self.votes:
            forecast[0] = tie if abs(forecast[0] - tie) <= 0.5 + TIE else 1 - tie
        elif self.scoring.classes:
            total = 0.0
            for component in range(len(forecast)):
                total += forecast[component]
            for component in range(len(forecast)):
                forecast[component] = forecast[component] / total if total else 1 / len(forecast)
        else:
            sort_given(forecast)
        return self.scoring.loss_of(forecast, outcome)


def judging_spec(setup: Setup, task: type = Judging, **parts: Any) -> Spec:
    assert setup.loss is not None
    return Spec(
        task,
        axes={"experts": setup.experts, "components": setup.components},
        advice=setup.advice(),
        scoring=setup.scoring(),
        votes=setup.loss.on_votes,
        **parts,
    )


_judging = planned(judging_spec)


@dataclass(frozen=True)
class Part:
    """Rows to score. One without an outcome or a combined forecast is passed over."""

    source: Source
    outcomes: Floats
    forecasts: Floats
    series: Codes | None = None
    awake: Source | None = None
    """0 for each value that is to count as missing, and 1 for the others."""

    def judge(self, memory: Memory, schedule: Schedule, **out: Any) -> None:
        memory.run(
            schedule,
            source=self.source,
            degrees=self.awake,
            outcomes=self.outcomes,
            results=self.forecasts,
            series_of_row=self.series,
            **out,
        )


def blank_memory(layout: Layout, series_count: int) -> Memory:
    memory, nothing = Memory(layout), np.empty(0, np.int32)
    memory.rearrange(np.zeros(series_count, np.int32), nothing, nothing)
    return memory


@dataclass(frozen=True)
class Totals:
    """Summed losses by series, over the rows that have a forecast and an outcome."""

    rows: Floats
    combined: Floats
    mean: Floats
    median: Floats
    experts: Floats
    """By series and expert, over the rows that the expert answered."""
    expert_rows: Floats
    alongside: Floats
    mean_alongside: Floats
    """The combination's loss, and the plain mean's, over each expert's rows."""

    @classmethod
    def of(cls, memory: Memory) -> "Totals":
        sums = [getattr(Snapshot(memory), field.name) for field in fields(cls)]
        return cls(*(each[:, 0] for each in sums[:4]), *sums[4:])

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def average(self, total: Floats) -> float:
        """The mean over all rows of `combined`, `mean` or `median`."""
        return float(total.sum() / self.rows.sum()) if self.rows.any() else math.nan

    def by_expert(self, total: Floats) -> Floats:
        """The mean over each expert's rows of `experts` or `alongside`; NaN without any."""
        rows = self.expert_rows.sum(axis=0)
        return np.asarray(total.sum(axis=0) / np.where(rows > 0, rows, np.nan))

    def against_combined(self, losses: Floats | None = None) -> Floats:
        """Each expert's `relative_loss` over the combination's, on its own rows.

        Given `mean` or `median`, the same for that.
        """
        ours, plain, rows = self.combined, self.mean, self.rows
        if losses is None:
            losses, ours, plain = self.experts, self.alongside, self.mean_alongside
            rows = self.expert_rows
        return relative_loss(losses, plain, rows) / relative_loss(ours, plain, rows)

    @property
    def best_expert(self) -> int | None:
        """The one that gained most on the combination, among the busiest if any answered half."""
        return self.least((self.experts - self.alongside).sum(axis=0))

    def least(self, scores: Floats) -> int | None:
        """The expert with the least score, among the busiest if any answered half the rows."""
        rows = self.expert_rows.sum(axis=0)
        needed = _REGULAR * rows.max() if 2 * rows.max() >= self.rows.sum() else 0
        competes = (rows > 0) & (rows >= needed) & ~np.isnan(scores)
        return int(np.where(competes, scores, np.inf).argmin()) if competes.any() else None


def add_up(setup: Setup, series_count: int, parts: Sequence[Part], **by_row: Floats) -> Totals:
    """The totals. Each row's losses go into the outputs `by_row` that `Judging` describes."""
    stretches, start = [], 0
    for each in parts:
        out = {name: array[start:] for name, array in by_row.items()}
        # Stretches do not depend on the number of threads, and so neither does rounding.
        rows = each.source.rows
        count = min(rows // max(_LEAST_STRETCH, _ROWS_PER_SERIES * series_count), _MOST_STRETCHES)
        cuts = np.linspace(0, rows, max(count, 1) + 1).astype(int).tolist()
        stretches += [(each, Schedule(None, None, [*ends], 1), out) for ends in pairwise(cuts)]
        start += rows

    def total_of(stretch: tuple[Part, Schedule, dict[str, Floats]]) -> Totals:
        each, schedule, out = stretch
        each.judge(memory := blank_memory(_judging(setup), series_count), schedule, **out)
        return Totals.of(memory)

    return reduce(operator.add, on_threads(total_of, stretches, start >= 2 * _LEAST_STRETCH))


def unscored(rows: int, *width: int) -> Floats:
    """Room for losses by row, which stay NaN where a row is not scored."""
    fill(losses := np.empty((rows, *width)), np.nan)
    return losses


def expert_losses(setup: Setup, parts: Sequence[Part], expert: int) -> Floats:
    """One expert's loss in each row, without reading the others; NaN where it is not scored."""

    def alone(source: Source) -> Source:
        columns = [[source.column(each, expert)] for each in range(source.components)]
        return Source(columns, source.rows)

    losses = unscored(sum(each.source.rows for each in parts))
    parts = [
        replace(
            each, source=alone(each.source), awake=each.awake and alone(each.awake), series=None
        )
        for each in parts
    ]
    add_up(replace(setup, experts=1, prior=None), 1, parts, weights=losses)
    return losses


def central_intervals(levels: Sequence[float]) -> dict[str, tuple[int, int]]:
    """By the name of its coverage, the places of each central interval's ends; narrowest first."""
    places = {round(level, 9): index for index, level in enumerate(levels)}
    return {
        f"coverage-{100 - 200 * level:.10g}": (places[level], places[round(1 - level, 9)])
        for level in sorted(places, reverse=True)
        if level < 0.5 and round(1 - level, 9) in places
    }


def quantile_scores(
    forecasts: Floats, outcomes: Floats, levels: Sequence[float]
) -> dict[str, float]:
    """Mean pinball loss, and the coverage of each central interval, as a share."""
    known = ~np.isnan(outcomes) & ~np.isnan(forecasts).all(axis=1)
    if not known.any():
        return {}
    forecasts, outcomes, scores = forecasts[known], outcomes[known], {}
    losses = [
        BaseLoss("pinball", level).value(forecasts[:, i], outcomes)
        for i, level in enumerate(levels)
    ]
    scores["pinball"] = float(np.nanmean(losses))
    for name, ends in central_intervals(levels).items():
        low, high = (forecasts[:, end] for end in ends)
        if (given := ~np.isnan(low + high)).any():
            scores[name] = float(((low <= outcomes) & (outcomes <= high))[given].mean())
    return scores
