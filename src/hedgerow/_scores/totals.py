"""Mean losses of a combination, of its experts, and of their plain mean and median."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hedgerow._engine.advice import Advice
from hedgerow._engine.combining import sort_given
from hedgerow._engine.loop import Call, Task
from hedgerow._engine.memory import Memory, Snapshot
from hedgerow._engine.mixer import TIE
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.scoring import Scoring
from hedgerow._engine.source import Source
from hedgerow._jit.lanes import where
from hedgerow._jit.layout import Spec, planned
from hedgerow._jit.records import kept, part, scratch, setting
from hedgerow._jit.vectors import Vector, blocks, float64s
from hedgerow._util.arrays import Codes, Floats
from hedgerow.losses import BaseLoss
from hedgerow.rules.base import Setup

# An expert competes for "best" if it answered this share of the rows that the busiest one did.
_REGULAR = 0.95


class _Judging(Task):
    """Adds up losses by series. The combined forecasts are read from `results`."""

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
        for component in range(len(forecast)):
            forecast[component] = advice.median(component, losses)
        self.median += self.plain_loss(outcome)
        for component in range(len(forecast)):
            forecast[component] = advice.low[component] + advice.mean_rise(component)
        self.scoring.expert_losses(advice, forecast, outcome, losses)
        self.mean += self.plain_loss(outcome)
        self.rows += 1
        self.combined += combined
        for k in blocks(losses):
            self.experts[k] += where(advice.awake[k] > 0, losses[k], 0)
            self.expert_rows[k] += advice.awake[k]
            self.alongside[k] += combined * advice.awake[k]
        return 0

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


@planned
def _judging(setup: Setup) -> Spec:
    assert setup.loss is not None
    return Spec(
        _Judging,
        axes={"experts": setup.experts, "components": setup.components},
        advice=setup.advice(),
        scoring=setup.scoring(),
        votes=setup.loss.on_votes,
    )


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
    """The combination's loss over each expert's rows."""

    def average(self, total: Floats) -> float:
        """The mean over all rows of `combined`, `mean` or `median`."""
        return float(total.sum() / self.rows.sum()) if self.rows.any() else math.nan

    def by_expert(self, total: Floats) -> Floats:
        """The mean over each expert's rows of `experts` or `alongside`; NaN without any."""
        rows = self.expert_rows.sum(axis=0)
        return np.asarray(total.sum(axis=0) / np.where(rows > 0, rows, np.nan))

    @property
    def best_expert(self) -> int | None:
        """The one that gained most on the combination, among the busiest if any answered half."""
        rows, excess = self.expert_rows.sum(axis=0), (self.experts - self.alongside).sum(axis=0)
        needed = _REGULAR * rows.max() if 2 * rows.max() >= self.rows.sum() else 0
        competes = (rows > 0) & (rows >= needed) & ~np.isnan(excess)
        return int(np.where(competes, excess, np.inf).argmin()) if competes.any() else None


def add_up(
    setup: Setup, series_count: int, parts: Iterable[tuple[Source, Floats, Floats, Codes | None]]
) -> Totals:
    """Total the losses of parts of a run, each given as forecasts, outcomes, results and series."""
    memory = Memory(_judging(setup))
    memory.rearrange(np.zeros(series_count, np.int32), np.empty(0, np.int32), np.empty(0, np.int32))
    for source, outcomes, results, series in parts:
        schedule = Schedule.immediate(source.rows)
        memory.run(
            schedule, source=source, outcomes=outcomes, results=results, series_of_row=series
        )
    fields = Snapshot(memory)
    numbers = (getattr(fields, name)[:, 0] for name in ("rows", "combined", "mean", "median"))
    return Totals(*numbers, fields.experts, fields.expert_rows, fields.alongside)  # type: ignore[call-arg]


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
    places = {round(level, 9): index for index, level in enumerate(levels)}
    for level in sorted(places, reverse=True):
        if level < 0.5 and round(1 - level, 9) in places:
            low, high = forecasts[:, places[level]], forecasts[:, places[round(1 - level, 9)]]
            if (given := ~np.isnan(low + high)).any():
                covered = (low <= outcomes) & (outcomes <= high)
                scores[f"coverage-{100 - 200 * level:.10g}"] = float(covered[given].mean())
    return scores
