"""A series' record of the blend's errors, in the form that corrections learn from."""

import math

from hedgerow._engine.advice import Advice
from hedgerow._engine.scoring import Scoring
from hedgerow._jit.lanes import is_number, maximum, minimum, spread, sum_of, where
from hedgerow._jit.records import Record, issued, kept, part, scratch, setting
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.stack.panel import Panel, averaged, error_of, tracked
from hedgerow.stack.signals import SLOW_RATE, TO_MEAN, TO_MEDIAN, Signals, clipped

SIZE_RATE = 0.02
# The most that one error teaches, in units of the series' mean absolute error.
LARGEST_RESIDUAL = 3.0
# An expert's distance from the blend counts up to that much, or this many times the usual distance.
REACH = 3.0
# Experts who agree on a value are left uncorrected while they miss less often than this.
RESTING_MISSES, RESTING_RATE = 0.25, 0.1


class Residuals(Record):
    """What the corrections of a stack share. They work in units of the mean absolute error."""

    signals: Signals = part(saved_as="")
    options: Advice = part()
    """The blend, then each corrected forecast."""
    by_slope: bool = setting()
    """Whether a residual is the loss's slope, sized like an error, or the error itself."""
    margin: float = setting()
    """How much of the blend's distance from 0 or 1 must remain, where the loss may end there."""
    misses: float = kept()
    error_size: float = kept()
    slope_size: float = kept()
    slow_misses: float = kept()
    slow_size: float = kept()
    distance_size: float = kept()
    """The usual distance of an expert from the blend."""
    lowest: float = kept()
    highest: float = kept()
    rest: float = kept()
    """The value, besides 0, on which the experts last agreed and were right, such as a capacity."""
    rest_misses: float = kept()
    zero_misses: float = kept()
    """The recent share of rows on which they agreed on 0, as on solar power at night, and erred."""
    blend: Vector = issued("components")
    issued_size: float = issued()
    reach: float = issued(start=LARGEST_RESIDUAL)
    resting: bool = issued()
    """Whether the experts all gave 0 or `rest`, so that there is nothing to correct."""
    unit: float = scratch()
    """One over `issued_size`, or 0 before the first error."""
    share: float = scratch()
    centre: float = scratch()
    """The blend, averaged over its quantile levels: corrections move them all together."""
    distances: Vector = scratch()
    """Each awake expert's distance from the blend, up to `reach`."""
    floored: bool = scratch()
    capped: bool = scratch()
    outcome: float = scratch()
    shrink: float = scratch()
    """Takes a row's signals from the error size at its issue to that at its settling."""
    residual: float = scratch()
    error_now: float = scratch()
    slope_now: float = scratch()
    slow_now: float = scratch()
    """The three sizes as this row left them: by a later stage, other rows may have moved them."""
    offset: float = scratch()
    kept_share: float = scratch()
    """How much of `offset` the fallback has left in the forecast."""
    terms: Vector = scratch("signals")
    """How much of the offset is due to each signal."""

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
        agreed = self.agreed(advice)
        misses = self.zero_misses if agreed == 0 else self.rest_misses if agreed == self.rest else 1
        self.resting = misses < RESTING_MISSES
        self.measure(share)
        self.reach = max(LARGEST_RESIDUAL, REACH * self.unit * self.distance_size)
        mean, _ = self.locate(advice)
        signals = self.signals
        signals.gather(self.centre, panel.last, self.unit, self.slow_size)
        signals.values[TO_MEAN] = clipped(self.unit * mean, self.reach)
        signals.values[TO_MEDIAN] = clipped(self.unit * (median - self.centre), self.reach)

    def agreed(self, advice: Advice) -> float:
        """The one value that all awake experts gave, or NaN."""
        value = advice.low[0]
        for component in range(len(self.blend)):
            if advice.low[component] != value or advice.high[component] != value:
                return math.nan
        return float(value)

    def measure(self, share: float) -> None:
        self.unit = 1 / self.issued_size if self.issued_size > 1e-290 else 0.0
        self.share, self.centre = share, self.mean_of(self.options, 0, share)

    def mean_of(self, options: Advice, index: int, share: float) -> float:
        total = 0.0
        for component in range(len(self.blend)):
            value = options.values[component][index]
            total += share * value if value == value else 0.0
        return total

    def locate(self, advice: Advice) -> tuple[float, float]:
        """Set `distances`; return their mean and their mean size, in the data's units."""
        distances, total, sizes = self.distances, 0.0, 0.0
        unit, reach, share = self.unit, self.reach, self.share
        for k in blocks(distances):
            awake, distance = advice.awake[k] > 0, spread(0.0)
            for component in range(len(self.blend)):
                gap = advice.values[component][k] - self.blend[component]
                distance += where(awake & is_number(gap), share * gap, 0)
            total, sizes = total + distance, sizes + abs(distance)
            distances[k] = maximum(minimum(unit * distance, reach), -reach)
        return float(sum_of(total) / advice.attendance), float(sum_of(sizes) / advice.attendance)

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
        offset = 0.0 if self.resting else self.issued_size * correction
        for component in range(len(self.blend)):
            self.options.values[component][index] = self.moved(component, offset)

    def move_of(self, index: int) -> float:
        """How far a corrected forecast lies from the blend, in the data's units."""
        return self.mean_of(self.options, index, self.share) - self.centre

    def miss_of(self, advice: Advice, scoring: Scoring, index: int) -> tuple[float, float]:
        """The size of an option's error, and how hard the loss pulls the option upwards."""
        error, pull = 0.0, 0.0
        for component in range(len(self.blend)):
            value = self.options.values[component][index]
            miss = error_of(advice, component, value, self.outcome)
            if miss != 0:
                error += self.share * abs(miss)
                pull -= scoring.slope(value, self.outcome, component) if self.by_slope else -miss
        # Slopes at levels on either side of the outcome can cancel, but for rounding.
        counts = abs(pull) < math.inf and (len(self.blend) == 1 or abs(pull) > 1e-9)
        return error, pull if counts else 0.0

    def residual_of(self, error: float, pull: float) -> float:
        """A miss as the loss's slope sees it, in units of the present error size."""
        if pull == 0:
            return 0.0
        # A slope does not shrink with the error, but what is learned from it should.
        return clipped(pull / self.slope_now, LARGEST_RESIDUAL * min(1.0, error / self.error_now))

    def reckon(self, advice: Advice, scoring: Scoring, outcome: float) -> None:
        """Take in the outcome: set `residual` and `shrink`, and update the series' record."""
        self.outcome = outcome
        self.measure(scoring.share(self.blend))
        self.lowest, self.highest = min(self.lowest, outcome), max(self.highest, outcome)
        for component in range(len(self.blend)):
            self.lowest = min(self.lowest, advice.low[component])
            self.highest = max(self.highest, advice.high[component])
        agreed = self.agreed(advice)
        if agreed == 0:
            self.zero_misses += RESTING_RATE * ((outcome != 0) - self.zero_misses)
        elif agreed == outcome and agreed != self.rest:
            self.rest, self.rest_misses = outcome, 0.0
        elif agreed == self.rest:
            self.rest_misses += RESTING_RATE * ((outcome != agreed) - self.rest_misses)
        error, pull = self.miss_of(advice, scoring, 0)
        _, distance = self.locate(advice)
        if pull != 0:
            self.misses, self.slow_misses = self.misses + 1, self.slow_misses + 1
            self.error_size = tracked(self.error_size, error, SIZE_RATE, self.misses, False)
            self.slope_size = tracked(self.slope_size, abs(pull), SIZE_RATE, self.misses, False)
            self.slow_size = tracked(self.slow_size, error, SLOW_RATE, self.slow_misses, False)
            self.distance_size = averaged(self.distance_size, distance, SIZE_RATE, self.slow_misses)
        self.error_now, self.slope_now = self.error_size, self.slope_size
        self.slow_now, self.residual = self.slow_size, self.residual_of(error, pull)
        self.shrink = self.issued_size / self.error_size if self.issued_size > 0 else 0.0
        self.signals.note(self.residual * self.error_size, self.centre, outcome)
