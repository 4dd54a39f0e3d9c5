"""What one series has looked like, and so which values it cannot have meant."""

import math

from hedgerow._engine.rows import BOLD, NEGATIVE, TOO_LARGE, TOO_SMALL, ZERO
from hedgerow._jit.records import Record, kept, setting
from hedgerow._jit.steps import rare, step

# A value within this many usual errors of the experts' median is never doubted.
NEAR = 8.0
# The exception is a placeholder outside the series' range, which need only lie this many away.
ODD = 3.0
# A value is too large at this many times the median, this many times the largest value seen, and
# this many usual errors from the median, all at once. The first two also say what is too small.
TIMES_MEDIAN, TIMES_RANGE, ERRORS = 5.0, 2.0, 30.0
# At this many times both the median and the usual error, it is too large even within the range.
TIMES_ANYWAY = 30.0
# Values within this factor of each other are of the same order of magnitude.
ALIKE = 3.0
# A series keeps clear of zero while its smallest value is above this share of its largest, and
# this many usual errors.
CLEARANCE, CLEAR_ERRORS = 1 / 30, 4.0
# A series is steady if, after this many outcomes, its smallest is above this share of its largest.
# Its expected error is then at most this share of the median.
SETTLED, STEADY, STEADY_ERROR = 50.0, 0.25, 0.1
# While every outcome has been zero, the experts' values say little of how large one can be.
UNTRIED = 100.0
# With fewer outcomes than this, the range says little.
YOUNG = 10.0
# How fast the usual error adapts, and the ends of the range close in.
ERROR_RATE, RANGE_RATE = 0.02, 0.0003
# One miss counts for at most this many usual errors.
HEAVIEST_MISS = 5.0


@step
def is_placeholder(value: float) -> bool:
    """Whether feeds commonly write this number in place of a missing one."""
    return 99 <= abs(value) <= 1e10 and _is_telltale(value)


@step
@rare
def _is_telltale(value: float) -> bool:
    size = abs(value)
    # The limits of 16- and 32-bit integers.
    if size == 32767 or value == -32768 or size == 65535 or 2**31 - 1 <= size <= 2**31:
        return True
    # All nines, such as -99, 999 and 9999.9. A positive 99 is too often meant.
    gap = 10.0 ** math.ceil(math.log10(size)) - size
    nines = gap == 1 or abs(gap - 0.1) < 1e-3 or abs(gap - 0.01) < 1e-3
    return nines and (value < 0 or size > 100)


class Plausible(Record):
    """A series' range and usual error, from the rows that were believed."""

    slack: float = setting()
    """Multiplies the limits of what is too large or too small."""
    count: float = kept()
    lowest: float = kept(start=math.inf)
    highest: float = kept(start=-math.inf)
    """The range of the outcomes and of the experts' median."""
    level: float = kept()
    """The latest median."""
    error: float = kept()
    size: float = kept()
    """The median's mean absolute error, and its mean size."""
    misses: float = kept()
    """How many rows were not exact, counted up to `YOUNG`."""
    surge: float = kept(start=1.0)
    """The factor by which the latest outcome raised the largest size, as in an epidemic."""
    has_moved: bool = kept()
    """Whether any outcome has been other than zero."""
    has_been_negative: bool = kept()

    def usual_error(self, median: float) -> float:
        """The error to expect of a row. It is larger where the median is, as in an epidemic."""
        size = abs(median)
        return self.error * size / self.size if size > self.size > 0 else self.error

    def expected_error(self, median: float) -> float:
        """The usual error, plus a margin while there have been few rows.

        In a steady series it is bounded, so that a spell of large errors lets no blunder through.
        """
        size, rows = abs(median), self.count + 1
        error = self.usual_error(median) + 2 * size / (rows * rows)
        is_steady = (
            self.count >= SETTLED and max(self.lowest, -self.highest) > STEADY * self.largest()
        )
        return min(error, STEADY_ERROR * max(size, self.size / 2)) if is_steady else error

    def most_negative(self) -> float:
        """The value below which one is too negative for a series that has never been."""
        positive = self.count > 1 and self.highest > 0 and not self.has_been_negative
        return -self.slack * self.highest / 2 if positive else -math.inf

    def has_reached(self, value: float) -> bool:
        return self.lowest <= value <= self.highest

    def largest(self) -> float:
        return max(self.highest, -self.lowest, 0.0)

    def nearest(self) -> float:
        """The end of the range that is nearer to zero; 0 unless the series keeps clear of zero."""
        least = max(CLEARANCE * self.largest(), CLEAR_ERRORS * self.error)
        least = min(least, STEADY * self.largest()) if self.count >= SETTLED else least
        return self.lowest if self.lowest > least else self.highest if self.highest < -least else 0

    def is_ordinary(self, low: float, high: float, median: float) -> bool:
        """A quick test that no value from `low` to `high` is suspect or bold."""
        odd, near = ODD * self.error, max(NEAR * self.error, 0.99 * abs(median))
        return (
            (low >= min(self.lowest, median - odd))
            & (high <= max(self.highest, median + odd))
            & (max(high - median, median - low) <= near)
        )

    def limit(self, median: float, error: float) -> float:
        """The size beyond which a value is too large; 0 if the series has no size yet."""
        size, largest = abs(median), self.largest()
        limit = max(
            TIMES_MEDIAN * size,
            TIMES_RANGE * largest * self.surge * self.surge,
            size + ERRORS * error,
        )
        limit = self.slack * min(limit, TIMES_ANYWAY * max(size, error, largest / 300))
        return limit if self.has_moved or not self.count else UNTRIED * limit

    @rare
    def judge(self, value: float, median: float, error: float) -> int:
        """Why `value` stands out in a row with this median and usual error; 0 if it does not."""
        if abs(value - median) <= NEAR * error:
            return 0
        if abs(value) > self.limit(median, error) > 0:
            return TOO_LARGE
        if self.has_reached(value):
            return 0
        nearest = self.nearest() if self.count else median
        if nearest * median > 0 and abs(median) > CLEAR_ERRORS * error:
            least = min(abs(median) / TIMES_MEDIAN, abs(nearest) / TIMES_RANGE) / self.slack
            if value * math.copysign(1.0, median) < least:
                return ZERO if value == 0 else NEGATIVE if value < 0 < median else TOO_SMALL
        return NEGATIVE if value < self.most_negative() else BOLD

    def add(self, median: float, outcome: float, widens: bool) -> None:
        """Count a row. Its outcome is left out of the range unless it `widens` it."""
        miss, size = abs(outcome - median), abs(median)
        reached, centre = outcome if widens else median, median
        if self.count >= YOUNG and miss > HEAVIEST_MISS * self.error > 0:
            # A median that missed by so much is no evidence of the series' range.
            miss, centre = min(miss, HEAVIEST_MISS * self.usual_error(median)), reached
        if self.count:
            self.lowest += RANGE_RATE * (centre - self.lowest)
            self.highest += RANGE_RATE * (centre - self.highest)
        self.count += 1
        rate = ERROR_RATE if self.count * ERROR_RATE > 1 else 1 / self.count
        # Through a long run of zeros these would become denormal numbers, which are slow.
        self.error += rate * (miss - self.error) if self.error + miss > 1e-290 else 0.0
        if miss > 0 and self.misses < YOUNG:
            # Exact rows, as before a product's launch, say nothing of how large a miss will be.
            self.misses += 1
            self.error = max(self.error, miss / self.misses)
        self.size += rate * (size - self.size) if self.size + size > 1e-290 else 0.0
        if outcome != 0:
            self.has_moved = True
        if outcome < 0:
            self.has_been_negative = True
        self.level, self.surge, largest = median, 1.0, self.largest()
        if abs(reached) > largest > 0 and self.count > YOUNG:
            self.surge = min(abs(reached) / largest, TIMES_RANGE)
        self.lowest = min(self.lowest, centre, reached)
        self.highest = max(self.highest, centre, reached)
