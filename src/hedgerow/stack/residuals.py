"""A series' record of the blend's errors, in the form that corrections learn from."""

import math

from hedgerow._engine.advice import Advice
from hedgerow._engine.lanes import maximum, minimum, sum_of, where
from hedgerow._engine.records import Record, issued, kept, part, scratch, setting
from hedgerow._engine.scoring import Scoring
from hedgerow._engine.steps import step
from hedgerow._engine.vectors import Vector, blocks
from hedgerow.stack.panel import Panel, averaged, error_of, tracked

SIGNALS = 7
SIZE_RATE = 0.02
# In units of the series' mean absolute error: the most that a correction moves the forecast, that
# an error or an expert's distance counts for, and that the last outcome's distance does.
LARGEST_MOVE, LARGEST_SIGNAL, LARGEST_STEP = 1.5, 3.0, 6.0


@step
def clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


class Trend(Record):
    """A quick and a slow average of the residuals."""

    quick_rate: float = setting()
    slow_rate: float = setting()
    count: float = kept()
    quick: float = kept()
    slow: float = kept()

    def note(self, residual: float) -> None:
        self.count += 1
        self.quick = averaged(self.quick, residual, self.quick_rate, self.count)
        self.slow = averaged(self.slow, residual, self.slow_rate, self.count)


class Residuals(Record):
    """What the corrections of a stack share. They work in units of the mean absolute error."""

    series: Trend = part()
    cell: Trend = part()
    options: Advice = part()
    """The blend, then each corrected forecast."""
    by_slope: bool = setting()
    """Whether a residual is the loss's slope, sized like an error, or the error itself."""
    margin: float = setting()
    """How much of the blend's distance from 0 or 1 must remain, where the loss may end there."""
    misses: float = kept()
    error_size: float = kept()
    slope_size: float = kept()
    lowest: float = kept()
    highest: float = kept()
    issued_size: float = issued()
    signals: Vector = issued("signals")
    floor: float = scratch()
    ceiling: float = scratch()
    distances: Vector = scratch()
    """Each trusted expert's distance from the blend, clipped."""
    shrink: float = scratch()
    """Takes a row's signals from the error size at its issue to that at its settling."""
    residual: float = scratch()

    def observe(self, advice: Advice, panel: Panel, blend: float) -> None:
        """Gather what may foretell the error of this row's `blend`."""
        self.options.values[0][0], self.issued_size = blend, self.error_size
        values, trusted, rises, heads = advice.values[0], panel.trusted, 0.0, 0.0
        for k in blocks(values):
            rises += where(trusted[k] > 0, values[k] - blend, 0)
            heads += where(trusted[k] > 0, 1, 0)
        signals, unit = self.signals, self.unit()
        signals[0], signals[1] = self.series.quick, self.series.slow
        signals[2], signals[3] = self.cell.quick, self.cell.slow
        signals[4], signals[5] = sum_of(rises) / sum_of(heads), panel.median[0] - blend
        for k in blocks(signals):
            signals[k] = maximum(minimum(unit * signals[k], LARGEST_SIGNAL), -LARGEST_SIGNAL)
        signals[6] = clipped(unit * (panel.last - blend), LARGEST_STEP)
        self.floor, self.ceiling = -math.inf, math.inf
        if min(self.lowest, advice.low[0]) >= 0:
            self.floor = self.margin * blend
        if self.margin > 0 and max(self.highest, advice.high[0]) <= 1:
            self.ceiling = 1 - self.margin * (1 - blend)
        self.locate(advice, trusted)

    def unit(self) -> float:
        return 1 / self.issued_size if self.issued_size > 1e-290 else 0.0

    def locate(self, advice: Advice, trusted: Vector) -> None:
        values, blend, unit = advice.values[0], self.options.values[0][0], self.unit()
        for k in blocks(values):
            distance = where(trusted[k] > 0, unit * (values[k] - blend), 0)
            self.distances[k] = maximum(minimum(distance, LARGEST_SIGNAL), -LARGEST_SIGNAL)

    def offer(self, index: int, correction: float) -> None:
        """Set one corrected forecast, within the limits."""
        values = self.options.values[0]
        moved = values[0] + self.issued_size * clipped(correction, LARGEST_MOVE)
        values[index] = min(max(moved, self.floor), self.ceiling)

    def reckon(self, advice: Advice, scoring: Scoring, panel: Panel) -> None:
        """Take in the outcome: set `residual` and `shrink`, and update the series' record."""
        blend, outcome = self.options.values[0][0], panel.outcome
        error = error_of(advice, 0, blend, outcome)
        pull = -scoring.slope(blend, outcome, 0) if self.by_slope else error
        residual = 0.0
        if error != 0 and 0 < abs(pull) < math.inf:
            self.misses += 1
            self.error_size = tracked(self.error_size, abs(error), SIZE_RATE, self.misses)
            self.slope_size = tracked(self.slope_size, abs(pull), SIZE_RATE, self.misses)
            residual = clipped(pull / self.slope_size, LARGEST_SIGNAL)
        self.residual = residual
        self.shrink = self.issued_size / self.error_size if self.issued_size > 0 else 0.0
        self.series.note(residual * self.error_size)
        self.cell.note(residual * self.error_size)
        self.lowest = min(self.lowest, outcome, advice.low[0])
        self.highest = max(self.highest, outcome, advice.high[0])
        self.locate(advice, panel.trusted)
