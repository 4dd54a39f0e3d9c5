"""One row of the experts' values: who is awake, their range, and mixing them."""

import math

from hedgerow._engine.faults import BAD_PROBABILITIES, BAD_VALUE
from hedgerow._engine.loop import Call
from hedgerow._engine.median import middle_pair
from hedgerow._engine.source import read_row
from hedgerow._jit.lanes import is_number, max_of, maximum, min_of, minimum, sum_of, where
from hedgerow._jit.records import Record, issued, scratch, setting
from hedgerow._jit.steps import rare
from hedgerow._jit.vectors import Matrix, Vector, blocks

# Class probabilities may be off by this much in total, as rounded ones are, and are rescaled.
SUM_TOLERANCE = 0.05


class Advice(Record):
    """A row's values. It has one component, or one for each quantile level or class."""

    floor: float = setting()
    ceiling: float = setting()
    classes: bool = setting()
    values: Matrix = issued("components", "experts", start=math.nan)
    """NaN for a sleeper, for a level that an expert lacks, and in the padding."""
    awake: Vector = issued()
    """Each expert's degree in [0, 1]: 1 if it gave any value, unless the caller gave degrees."""
    attendance: float = issued()
    """The sum of `awake`; 0 when there is nothing to combine."""
    low: Vector = issued("components")
    high: Vector = issued("components")
    """The awake experts' range; `low` is above `high` where nobody gave the component."""
    graded: bool = issued()
    """Whether the caller gave degrees."""
    degrees: Vector = scratch()
    below: Vector = scratch("components")
    above: Vector = scratch("components")
    """The two middle values, which are the same when the number of awake experts is odd."""
    has_middle: bool = scratch()

    def read(self, call: Call, row: int) -> int:
        """Load a row, and return any fault."""
        awake, degrees, attendance = self.awake, self.degrees, 0.0
        self.graded, self.has_middle = call.degrees != 0, False
        if call.degrees:
            read_row(call.degrees, row, 0, degrees)
        for component in range(len(self.values)):
            values = self.values[component]
            read_row(call.source, row, component, values)
            lows, highs, attendance = math.inf, -math.inf, 0.0
            for k in blocks(values):
                value = values[k]
                degree = where(is_number(value), 1, 0)
                if component or call.degrees:
                    if call.degrees:
                        value = where(degrees[k] > 0, value, math.nan)
                        degree, values[k] = where(is_number(value), degrees[k], 0), value
                    degree = maximum(degree, awake[k]) if component else degree
                awake[k] = degree
                attendance += degree
                lows, highs = minimum(value, lows), maximum(value, highs)
            low, high = min_of(lows), max_of(highs)
            if low < self.floor or high > self.ceiling:
                return BAD_VALUE
            self.low[component], self.high[component] = low, high
        self.attendance = sum_of(attendance)
        return self.rescale_classes() if self.classes else 0

    def rescale_classes(self) -> int:
        totals = self.degrees
        for k in blocks(totals):
            totals[k] = 0
            for component in range(len(self.values)):
                totals[k] += self.values[component][k]
        for expert in range(len(totals)):
            if self.awake[expert] and not abs(totals[expert] - 1) <= SUM_TOLERANCE:
                return BAD_PROBABILITIES
        for component in range(len(self.values)):
            for k in blocks(totals):
                self.values[component][k] /= totals[k]
            self.measure(component)
        return 0

    def measure(self, component: int) -> None:
        values, lows, highs = self.values[component], math.inf, -math.inf
        for k in blocks(values):
            lows, highs = minimum(values[k], lows), maximum(values[k], highs)
        self.low[component], self.high[component] = min_of(lows), max_of(highs)

    def all_awake(self) -> bool:
        return self.attendance == len(self.awake)

    def mix(self, weights: Vector, total: float, out: Vector) -> float:
        """Fill `out` with each component's convex mix, over the experts who gave it.

        `weights` add up to `total`. Returns how far the last component lies above its `low`,
        which is more exact than their difference.
        """
        rise = 0.0
        for component in range(len(out)):
            values, low = self.values[component], self.low[component]
            # Measuring from the lowest keeps the mix exact when all agree, whatever their size.
            sums, shares = 0.0, 0.0
            for k in blocks(values):
                sums += where(is_number(values[k]), weights[k] * (values[k] - low), 0)
                shares += where(is_number(values[k]), weights[k], 0)
            if len(out) == 1:
                rise = sum_of(sums) / total
            else:
                share = sum_of(shares)
                rise = sum_of(sums) / share if share > 0 else self.mean_rise(component)
            out[component] = min(low + rise, self.high[component]) if rise == rise else rise
        return rise

    def mean_rise(self, component: int) -> float:
        """How far the plain mean of a component lies above `low`; NaN if nobody gave it."""
        values, low, sums, counts = self.values[component], self.low[component], 0.0, 0.0
        for k in blocks(values):
            sums += where(is_number(values[k]), values[k] - low, 0)
            counts += where(is_number(values[k]), 1, 0)
        return float(sum_of(sums) / sum_of(counts))

    def find_middle(self) -> None:
        """Fill in `below` and `above`, unless they are up to date."""
        if not self.has_middle:
            self.has_middle = True
            for component in range(len(self.values)):
                below, above = middle_pair(self.values[component])
                self.below[component], self.above[component] = below, above

    def put_to_sleep(self, expert: int) -> None:
        """Drop an expert's values. Call `recount` after the last one."""
        self.awake[expert] = 0.0
        for component in range(len(self.values)):
            self.values[component][expert] = math.nan

    def recount(self) -> None:
        attendance = 0.0
        for k in blocks(self.awake):
            attendance += self.awake[k]
        self.attendance, self.has_middle = sum_of(attendance), False
        for component in range(len(self.values)):
            self.measure(component)

    @rare
    def scale(self, factor: float) -> None:
        """Change the unit. A power of two changes no digit, so it can be undone exactly."""
        for component in range(len(self.values)):
            values = self.values[component]
            for k in blocks(values):
                values[k] *= factor
            self.low[component] *= factor
            self.high[component] *= factor
        self.has_middle = False
