"""What a row's values are compared with: the experts' median, unless that has jumped too."""

import math

from hedgerow._engine.faults import LARGEST
from hedgerow._engine.median import middle_pair
from hedgerow._engine.plausible import ALIKE, STEADY_ERROR, YOUNG, Plausible, is_placeholder
from hedgerow._engine.rows import TOO_LARGE
from hedgerow._jit.lanes import is_number, sum_of, where
from hedgerow._jit.records import Record, issued, kept, part, scratch
from hedgerow._jit.steps import rare, step
from hedgerow._jit.vectors import Vector, blocks

# A median this many times beyond the range is taken to be in another unit.
OTHER_UNIT = 30.0
# Experts agree if half lie within `CLOSE` of their median, and all but a fifth within `LOOSE`.
CLOSE, LOOSE = 0.05, 0.25
# It takes a closer agreement than that to doubt a young series' outcome.
UNANIMOUS = 0.01
# A row is faint if all its forecasts are below this share of the series' mean size.
FAINT = 0.02
# This many faint rows in a row are a change of unit, in a series with ten times as many others.
FAINT_RUN = 24.0


@step
def unit_for(ratio: float) -> float:
    """The power of two that is nearest to the power of ten nearest to `ratio`."""
    return 2.0 ** math.floor(math.floor(math.log10(ratio) + 0.5) * math.log2(10.0) + 0.5)


@step
@rare
def middle_of(values: Vector) -> tuple[float, float]:
    """`middle_pair`, compiled once for all the steps that seldom run."""
    return middle_pair(values)


class Baseline(Record):
    """All its values are in `unit`s."""

    plausible: Plausible = part()
    series_unit: float = kept(start=1.0)
    majority: float = kept()
    """While most experts are far from the series' past: 1 if they were last right, -1 if wrong."""
    faint_run: float = kept()
    faint_total: float = kept()
    faint_miss: float = kept()
    size_before: float = kept()
    """The present faint run: its length, summed outcomes and errors, and the size before it."""
    longest_faint_run: float = kept()
    unit: float = issued(start=1.0)
    """What the row's values were divided by: 1, unless the series has changed its unit."""
    median: float = issued(start=math.nan)
    spread: float = issued()
    """The experts' median distance from `median`; 0 in a row that is plainly ordinary."""
    jumped: bool = issued()
    """Whether `median` is itself far from the series' past."""
    faint: bool = issued()
    blind: bool = issued(start=1.0)
    """Whether the screen had no past to choose `median` by, or the row lacks its middle level."""
    outvoted: float = issued(start=math.nan)
    """The median of all experts, if it was passed over for a minority's value."""
    known_error: float = scratch()
    """The series' usual error, if a job that was saved without a screen knows it; else 0."""
    agreed: bool = scratch()
    sound: Vector = scratch()
    """The row's values, less those that cannot be meant whatever the others are."""
    distances: Vector = scratch()

    def nearer_middle(self, below: float, above: float) -> float:
        """Of two middle values, the one nearer to the last median; their mean may be half wild."""
        level = self.plausible.level
        # Counts tie exactly in one unit and not in another, so the test is just off the tie.
        return above if level - below > (1 + 1e-6) * (above - level) else below

    @rare
    def error(self) -> float:
        """How far from `median` an outcome may be expected to lie."""
        plausible, size = self.plausible, abs(self.median)
        if plausible.count >= YOUNG:
            return plausible.expected_error(self.median)
        if self.known_error > 0:
            return max(plausible.usual_error(self.median), self.known_error, self.spread)
        # Few rows prove little, unless they were forecast very well or the experts agree closely.
        if (
            0 < self.spread < UNANIMOUS * size
            or 0 < plausible.error < UNANIMOUS * size * plausible.count
        ):
            return max(plausible.usual_error(self.median), STEADY_ERROR * size)
        # Forecasts of a series around zero, such as returns, may be far smaller than its outcomes.
        straddle = not plausible.count and 2 * self.spread > size
        return max(plausible.expected_error(self.median), self.spread * (10 if straddle else 1))

    @rare
    def has_jumped(self, value: float) -> bool:
        """Whether a value lies an order of magnitude outside the series' past."""
        plausible, level = self.plausible, self.plausible.level
        reason = plausible.judge(value, level, plausible.expected_error(level))
        # The last row may have been a night's, so a rise is measured against the range as well.
        if reason == TOO_LARGE:
            return abs(value) > ALIKE * plausible.largest()
        return reason > 0

    def locate(self, values: Vector) -> float:
        """Set `median` and `spread`. Returns the factor by which this has changed `unit`."""
        plausible, sound = self.plausible, self.sound
        for k in blocks(values):
            sound[k] = values[k]
        for expert in range(len(values)):
            value = values[expert] * self.unit
            if abs(value) > LARGEST or (
                is_placeholder(value) and not plausible.has_reached(values[expert])
            ):
                sound[expert] = math.nan
        below, above = middle_of(sound)
        if below == -math.inf:
            # Nothing in the row can serve, so it is compared with the last.
            self.median, self.agreed = plausible.level if plausible.count else math.nan, False
            return 1.0
        larger = above if abs(above) > abs(below) else below
        self.median = self.nearer_middle(below, above) if plausible.count else larger
        self.measure_spread()
        is_steady = plausible.count < YOUNG or not self.has_jumped(self.median)
        return 1.0 if is_steady else self.take_sides()

    def measure_spread(self) -> None:
        distances, size, given, apart = self.distances, abs(self.median), 0.0, 0.0
        for k in blocks(distances):
            distances[k] = abs(self.sound[k] - self.median)
            given += where(is_number(distances[k]), 1, 0)
            apart += where(distances[k] > LOOSE * size, 1, 0)
        below, above = middle_of(distances)
        # Of two experts, one is the median. With no past to go by, either may be the sound one.
        self.spread = below if below > 0 or self.plausible.count else above
        self.agreed = self.spread < CLOSE * size and sum_of(apart) <= max(1.0, sum_of(given) / 5)

    def take_sides(self) -> float:
        """Most experts are far from the series' past. Side with them, or with one who is not."""
        plausible, median, level = self.plausible, self.median, self.plausible.level
        steady, nearest = math.inf, plausible.nearest()
        for expert in range(len(self.sound)):
            if abs(self.sound[expert] - level) < abs(steady - level):
                steady = self.sound[expert]
        size = abs(median)
        extreme = size > OTHER_UNIT * plausible.largest() or 0 < OTHER_UNIT * size < abs(nearest)
        distrusted = self.majority < 0 or (extreme and self.majority == 0)
        if distrusted and not self.has_jumped(steady):
            self.median, self.outvoted, self.spread = steady, median, 0.0
            return 1.0
        self.jumped = True
        if not (extreme and nearest * median > 0 and self.spread < LOOSE * size):
            return 1.0
        shift = unit_for(size / plausible.size)
        self.unit, self.median, self.spread = self.unit * shift, median / shift, self.spread / shift
        return shift

    def follows_jump(self, outcome: float, suspect: bool) -> bool:
        """Take in the outcome of a row that jumped; return whether it fits the row."""
        plausible, shift = self.plausible, self.series_unit / self.unit
        past = plausible.level * shift
        # Once an earlier row has made the jump good, this one is like any other.
        if shift == 1 and not self.has_jumped(self.median):
            return True
        if abs(outcome - past) <= abs(outcome - self.median) and not self.has_jumped(
            outcome / shift
        ):
            self.majority = -1.0
            return False
        if suspect and shift != 1 and abs(outcome) < abs(self.median):
            # The series has stopped, and the little that the experts forecast is no new unit.
            plausible.add(self.median / shift, outcome / shift, True)
            return False
        return True

    def count_faint(self, outcome: float) -> bool:
        """Take in a believed outcome; return whether it shows that the unit has become larger.

        A series that comes near zero has faint rows anyway, so only a long run of them tells.
        """
        plausible = self.plausible
        if outcome == 0:
            return False
        if not (self.faint and abs(outcome) < FAINT * plausible.size):
            self.longest_faint_run = max(self.longest_faint_run, self.faint_run)
            self.faint_run = 0.0
            return False
        if not self.faint_run:
            self.faint_total, self.faint_miss, self.size_before = 0.0, 0.0, plausible.size
        self.faint_run += 1
        self.faint_total += abs(outcome)
        self.faint_miss += abs(outcome - self.median)
        needed = max(FAINT_RUN, 2 * self.longest_faint_run)
        ratio = self.faint_total / self.faint_run / self.size_before
        if self.faint_run < needed or plausible.count < 10 * needed or ratio > FAINT / 4:
            return False
        # A new unit is forecast as well as the old one, whereas a night's readings are mere noise.
        if self.faint_miss > self.faint_total / 2:
            return False
        self.series_unit, self.faint_run = self.series_unit * unit_for(ratio), 0.0
        return True
