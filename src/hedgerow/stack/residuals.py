"""A series' record of the blend's errors, in the form that corrections learn from."""

import math

from hedgerow._engine.advice import Advice
from hedgerow._engine.scoring import Scoring
from hedgerow._jit.lanes import is_number, maximum, minimum, sum_of, where
from hedgerow._jit.records import Record, issued, kept, part, scratch, setting
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.stack.panel import Panel, averaged, error_of, tracked

SIGNALS = 7
SIZE_RATE = 0.02
# In units of the series' mean absolute error: the most that a correction moves the forecast, that
# an error or an expert's distance counts for, and that the last outcome's distance does.
LARGEST_MOVE, LARGEST_SIGNAL, LARGEST_STEP = 2.0, 3.0, 6.0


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
    blend: Vector = issued("components")
    issued_size: float = issued()
    signals: Vector = issued("signals")
    centre: float = scratch()
    """The blend, averaged over its quantile levels: corrections move them all together."""
    distances: Vector = scratch()
    """Each trusted expert's distance from the blend, clipped."""
    floored: bool = scratch()
    capped: bool = scratch()
    shrink: float = scratch()
    """Takes a row's signals from the error size at its issue to that at its settling."""
    residual: float = scratch()

    def observe(self, advice: Advice, panel: Panel, blend: Vector, share: float) -> None:
        """Gather what may foretell the error of `blend`, whose components each have `share`."""
        self.issued_size, median = self.error_size, 0.0
        self.floored = self.lowest >= 0
        self.capped = self.margin > 0 and max(self.highest, advice.high[0]) <= 1
        for component in range(len(blend)):
            self.blend[component] = self.options.values[component][0] = blend[component]
            self.floored = self.floored and advice.low[component] >= 0
            if blend[component] == blend[component]:
                median += share * panel.median[component]
        signals, unit = self.signals, self.unit()
        signals[0], signals[1] = self.series.quick, self.series.slow
        signals[2], signals[3] = self.cell.quick, self.cell.slow
        signals[4] = self.locate(advice, panel.trusted, share)
        signals[5] = median - self.centre
        for k in blocks(signals):
            signals[k] = maximum(minimum(unit * signals[k], LARGEST_SIGNAL), -LARGEST_SIGNAL)
        signals[6] = clipped(unit * (panel.last - self.centre), LARGEST_STEP)

    def unit(self) -> float:
        return 1 / self.issued_size if self.issued_size > 1e-290 else 0.0

    def locate(self, advice: Advice, trusted: Vector, share: float) -> float:
        """Set `centre` and `distances`; return how far the experts' mean is from the blend."""
        distances, unit, self.centre = self.distances, self.unit(), 0.0
        for k in blocks(distances):
            distances[k] = 0
        for component in range(len(self.blend)):
            values, blend = advice.values[component], self.blend[component]
            if blend == blend:
                self.centre += share * blend
                for k in blocks(distances):
                    given = is_number(values[k]) & (trusted[k] > 0)
                    distances[k] += where(given, share * (values[k] - blend), 0)
        total, heads = 0.0, 0.0
        for k in blocks(distances):
            total, heads = total + distances[k], heads + trusted[k]
            distances[k] = maximum(minimum(unit * distances[k], LARGEST_SIGNAL), -LARGEST_SIGNAL)
        return float(sum_of(total) / sum_of(heads))

    def moved(self, component: int, offset: float) -> float:
        """One component of the blend plus `offset`, within what the series and the loss allow."""
        blend = self.blend[component]
        value = blend + offset
        if self.floored and value < self.margin * blend:
            return float(self.margin * blend)
        if self.capped and value > 1 - self.margin * (1 - blend):
            return float(1 - self.margin * (1 - blend))
        return float(value)

    def offer(self, index: int, correction: float) -> None:
        """Set one corrected forecast."""
        offset = self.issued_size * clipped(correction, LARGEST_MOVE)
        for component in range(len(self.blend)):
            self.options.values[component][index] = self.moved(component, offset)

    def reckon(self, advice: Advice, scoring: Scoring, panel: Panel) -> None:
        """Take in the outcome: set `residual` and `shrink`, and update the series' record."""
        outcome, share, error, pull = panel.outcome, scoring.share(self.blend), 0.0, 0.0
        self.lowest, self.highest = min(self.lowest, outcome), max(self.highest, outcome)
        for component in range(len(self.blend)):
            blend = self.blend[component]
            self.lowest = min(self.lowest, advice.low[component])
            self.highest = max(self.highest, advice.high[component])
            miss = error_of(advice, component, blend, outcome)
            if miss != 0:
                error += share * abs(miss)
                slope = scoring.slope(blend, outcome, component) if self.by_slope else -miss
                pull -= slope
        residual = 0.0
        # Slopes at levels on either side of the outcome can cancel, but for rounding.
        if 0 < abs(pull) < math.inf and (len(self.blend) == 1 or abs(pull) > 1e-9):
            self.misses += 1
            self.error_size = tracked(self.error_size, error, SIZE_RATE, self.misses, False)
            self.slope_size = tracked(self.slope_size, abs(pull), SIZE_RATE, self.misses, False)
            # A slope does not shrink with the error, but what is learned from it should.
            limit = LARGEST_SIGNAL * min(1.0, error / self.error_size)
            residual = clipped(pull / self.slope_size, limit)
        self.residual = residual
        self.shrink = self.issued_size / self.error_size if self.issued_size > 0 else 0.0
        self.series.note(residual * self.error_size)
        self.cell.note(residual * self.error_size)
        self.locate(advice, panel.trusted, share)
