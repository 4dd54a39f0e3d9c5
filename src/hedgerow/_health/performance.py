"""Monitors of how a job is doing: against the plain mean, and against its intervals' levels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow._engine.source import Source
from hedgerow._health.history import History
from hedgerow._health.rows import Index
from hedgerow._scores.totals import Part, Totals, add_up
from hedgerow._util.arrays import Codes, Floats
from hedgerow.alerts import Alert
from hedgerow.rules.base import Setup

# How many periods a fault must last at least, and how far the monitors look back.
_SHORTEST, _LONGEST = 14, 112
# The test is repeated every day, from any start, so it asks for far more than 2 standard errors.
_STANDARD_ERRORS = 4.0
# What is too little to act on, however certain.
_LOSS_MARGIN, _MISS_RATIO, _MISS_MARGIN, _FEW_MISSES = 0.1, 2.0, 0.1, 10
# Misses come in clumps, so a period's rows count as at most this many independent ones.
_INDEPENDENT = 4


@dataclass(frozen=True)
class Settled:
    """The rows of the latest periods that have an outcome, of a sample of a large panel."""

    history: History
    rows: Index
    period: Codes
    """Each row's period, counting back from the latest that has an outcome."""

    @classmethod
    def of(cls, history: History, periods: int) -> "Settled":
        rows = history.rows_of(history.sample())
        rows = rows[~np.isnan(history.outcome[rows])]
        used = np.bincount(history.age[rows]) > 0
        period = (used.cumsum(dtype=np.int32) - np.int32(1))[history.age[rows]]
        rows, period = rows[period < periods], period[period < periods]
        trusted = ~history.set_aside("outcome_marks", rows)[:, 0]
        return cls(history, rows[trusted], period[trusted])

    @cached_property
    def periods(self) -> int:
        return int(self.period.max(initial=-1)) + 1

    def by_period(self, values: np.ndarray) -> Floats:
        return np.bincount(self.period, values, self.periods).astype(float)

    def totals(self, setup: Setup) -> Totals:
        """Losses by period."""
        values, forecast = (self.history.take(name, self.rows) for name in ("values", "forecast"))
        part = Part(Source(values), self.history.outcome[self.rows], forecast, self.period)
        return add_up(setup, self.periods, [part])

    def intervals(self) -> Iterator[tuple[float, Floats, Floats]]:
        """Each central interval's level in percent, and its ends in each row."""
        settings = self.history.job.settings
        levels = np.round(settings.quantiles or settings.ends, 9).tolist()
        name = "forecast" if settings.quantiles else settings.ends_output
        if levels and (ends := self.history.take(name, self.rows)) is not None:
            for low, level in reversed([*enumerate(levels)]):
                if level < 0.5 and (upper := round(1 - level, 9)) in levels:
                    yield round(100 - 200 * level, 7), ends[:, low], ends[:, levels.index(upper)]

    def first_row(self, span: int) -> int:
        """The earliest row of the latest `span` periods."""
        rows = self.rows[self.period < span]
        return int(rows[self.history.time[rows].argmin()])


def performance_alerts(history: History, *, has_loss: bool) -> list[Alert]:
    """The alerts about scores that stand after the last row."""
    settled = Settled.of(history, _LONGEST)
    if settled.periods < _SHORTEST:
        return []
    found = [_trailing(settled) if has_loss else None, _miscovering(settled)]
    return [alert for alert in found if alert]


def _beyond_chance(excess: Floats, least_variance: float = 0.0) -> int:
    """For how many of the latest periods the values have been above 0; 0 if chance explains it.

    It takes the likeliest start, and allows for luck that comes in runs, as seen since or before.
    """
    if len(excess) < _SHORTEST or excess[: _SHORTEST // 2].sum() <= 0:
        return 0
    evidence = excess.cumsum() / np.sqrt(np.arange(len(excess)) + 1)
    span = _SHORTEST + int(evidence[_SHORTEST - 1 :].argmax())
    stretches = [excess[:span], excess[span:]][: 1 + (len(excess) - span >= 2 * _SHORTEST)]
    persistence = max(_persistence(stretch, least_variance) for stretch in stretches)
    variance = max(excess[:span].var(ddof=1), least_variance)
    error = np.sqrt(variance * (1 + persistence) / (1 - persistence))
    return span if evidence[span - 1] > _STANDARD_ERRORS * error else 0


def _persistence(values: Floats, least_variance: float) -> float:
    """The correlation of each value with the next, within limits that keep the test useful."""
    centred = values - values.mean()
    # Values that barely vary say nothing about it.
    squares = max(centred @ centred, least_variance * len(values) / _INDEPENDENT)
    return float(np.clip(centred[1:] @ centred[:-1] / squares, 0, 0.8)) if squares else 0.0


def _trailing(settled: Settled) -> Alert | None:
    history = settled.history
    totals = settled.totals(history.job.setup)
    # Relative differences, so that one wild period does not drown all the others.
    size = np.abs(totals.combined) + np.abs(totals.mean)
    excess = (totals.combined - totals.mean) / np.where(size > 0, size, 1)
    span = _beyond_chance(excess)
    ours, theirs = totals.combined[:span].sum(), totals.mean[:span].sum()
    usual = totals.average(totals.mean) * totals.rows[:span].sum()
    if not (theirs > 0 and ours - theirs > _LOSS_MARGIN * max(theirs, usual)):
        return None
    row = settled.first_row(span)
    return Alert(
        "trailing_mean",
        f"From {history.when(row)} on, the combination's loss is {ours / theirs - 1:.0%} above "
        "that of the experts' plain mean, which is more than chance explains. Check the outcomes "
        "and the timing, and try other rules with compare.",
        **history.place(row, in_series=False),
    )


def _miscovering(settled: Settled) -> Alert | None:
    """The alert for the widest interval that misses its level."""
    history = settled.history
    outcome = history.outcome[settled.rows]
    for level, low, high in reversed([*settled.intervals()]):
        # An outcome on an end, as 0 at night, counts in the interval's favour either way.
        given, nominal = ~np.isnan(low + high), 1 - level / 100
        rows = settled.by_period(given)
        outside = settled.by_period((outcome < low) | (outcome > high))
        not_inside = settled.by_period((outcome <= low) | (outcome >= high))
        most = min(max(_MISS_RATIO * nominal, nominal + _MISS_MARGIN), (1 + nominal) / 2)
        if len(used := np.flatnonzero(rows)) < _SHORTEST:
            continue
        chance = nominal * (1 - nominal) * np.mean(1 / np.minimum(rows[used], _INDEPENDENT))
        for misses, side, limit in [(outside, 1, most), (not_inside, -1, nominal / _FEW_MISSES)]:
            span = used[: _beyond_chance(side * (misses[used] / rows[used] - nominal), chance)]
            if side * (misses[span].sum() - limit * rows[span].sum()) > 0:
                row, held = (
                    settled.first_row(span[-1] + 1),
                    1 - outside[span].sum() / rows[span].sum(),
                )
                return Alert(
                    "coverage",
                    f"From {history.when(row)} on, the {level:g}% interval has held {held:.0%} of "
                    "the outcomes, which chance does not explain: it is too "
                    f"{'narrow' if side > 0 else 'wide'}.",
                    **history.place(row, in_series=False),
                )
    return None
