"""What a series' past and a row's date say about the blend's next error."""

import math

from hedgerow._engine.loop import Call
from hedgerow._engine.source import read_row
from hedgerow._jit.records import Record, issued, kept, part, scratch, setting
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.stack.panel import averaged

# Where each signal lies. Saved coefficients rely on this order.
LAST_ERROR, SERIES_ERROR, CELL_ERROR, SLOW_CELL_ERROR, TO_MEAN, TO_MEDIAN, TO_LAST = range(7)
LAST_STEP, BLEND_STEP, TO_CELL_LAST, CONSTANT, LEVEL, EXTREMITY, SINE, COSINE, MONDAY = range(7, 16)
SIGNALS = MONDAY + 7
SIGNAL_CAUSES = (
    ["recent errors"] * 4
    + ["experts"] * 2
    + ["recent errors"] * 4
    + ["level"] * 3
    + ["calendar"] * 9
)

SLOW_RATE = 0.002
LARGEST_LEVEL = 4.0
_DAY, _YEAR = 86_400e6, 365.2425


@step
def clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


class Trend(Record):
    """A quick and a slow average of the residuals, and the latest outcome."""

    quick_rate: float = setting()
    slow_rate: float = setting()
    count: float = kept()
    quick: float = kept()
    slow: float = kept()
    outcome: float = kept(start=math.nan)

    def note(self, residual: float, outcome: float) -> None:
        self.count += 1
        self.quick = averaged(self.quick, residual, self.quick_rate, self.count)
        self.slow = averaged(self.slow, residual, self.slow_rate, self.count)
        self.outcome = outcome


class Signals(Record):
    """A row's signals, in units of the series' mean absolute error when the row was issued."""

    series: Trend = part()
    cell: Trend = part()
    step: float = kept()
    """From the outcome before the latest to the latest."""
    blend: float = kept(start=math.nan, saved_as="settled_blend")
    levels: float = kept()
    mean_level: float = kept()
    level_spread: float = kept()
    values: Vector = issued("signals", saved_as="signals")
    level: float = issued()
    """The blend's distance from its average in the series, in mean absolute deviations."""
    dated: bool = issued()
    clock: Vector = scratch("clock")

    def read_clock(self, call: Call, row: int) -> None:
        self.dated = call.clock != 0
        if self.dated:
            read_row(call.clock, row, 0, self.clock)
            self.dated = math.isfinite(self.clock[0])

    def gather(self, blend: float, last: float, unit: float, usual: float) -> None:
        """Fill in all but the experts' signals. `usual` is the long-run size of an error."""
        values, series, cell = self.values, self.series, self.cell
        values[LAST_ERROR], values[SERIES_ERROR] = series.quick, series.slow
        values[CELL_ERROR], values[SLOW_CELL_ERROR] = cell.quick, cell.slow
        values[TO_LAST], values[LAST_STEP] = last - blend, self.step
        values[BLEND_STEP] = blend - self.blend if self.blend == self.blend else 0.0
        values[TO_CELL_LAST] = cell.outcome - blend if cell.outcome == cell.outcome else 0.0
        spread, level = self.level_spread, 0.0
        # A blend that varies only by rounding has no level.
        if spread > 1e-9 * usual:
            level = clipped((blend - self.mean_level) / spread, LARGEST_LEVEL)
        self.level = level
        values[CONSTANT], values[LEVEL] = usual, usual * level
        values[EXTREMITY] = usual * abs(level)
        for index in range(SINE, SIGNALS):
            values[index] = 0.0
        if self.dated:
            self.gather_calendar(usual)
        for k in blocks(values):
            values[k] *= unit

    def gather_calendar(self, usual: float) -> None:
        values, day = self.values, self.clock[0] / _DAY
        angle = 2 * math.pi * (day / _YEAR - math.floor(day / _YEAR))
        values[SINE], values[COSINE] = usual * math.sin(angle), usual * math.cos(angle)
        # Day 0 was a Thursday.
        today = MONDAY + (math.floor(day) + 3) % 7
        for index in range(MONDAY, SIGNALS):
            values[index] = usual * ((index == today) - 1 / 7)

    def note(self, residual: float, blend: float, outcome: float) -> None:
        """Take in a settled row."""
        before = self.series.outcome
        self.step, self.blend = outcome - before if before == before else 0.0, blend
        self.series.note(residual, outcome)
        self.cell.note(residual, outcome)
        if residual == 0:
            return  # exact rows, such as nights, say nothing of how errors vary with the level
        self.levels += 1
        distance = abs(blend - self.mean_level) if self.levels > 1 else 0.0
        self.mean_level = averaged(self.mean_level, blend, SLOW_RATE, self.levels)
        self.level_spread = averaged(self.level_spread, distance, SLOW_RATE, self.levels)
