"""Each expert's record on the rows where it stood far from the others.

A twelvefold promotion and a tenfold slip look alike. What tells them apart is whether this expert's
far forecasts have come true before, in this series or in another of its pool.
"""

from hedgerow._jit.records import Record, kept
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Matrix

# An expert is proven once its hits outnumber its misses by this many.
PROOF = 2.0
# A record vouches for a forecast up to this many times as far out as any that came true.
MARGIN = 3.0
SIDES = 3


@step
def side_of(value: float, median: float) -> int:
    """0 for a value that is smaller in size than the median, 1 if larger, 2 if across zero."""
    return 2 if value * median < 0 else 1 if abs(value) > abs(median) else 0


@step
def stretch_of(value: float, median: float, error: float) -> float:
    """How many times larger or smaller than the median a value is."""
    size, other = abs(median), abs(value)
    return other / max(size, error, 1e-290) if other > size else size / max(other, 1e-6 * size)


@step
def bears_out(outcome: float, value: float, median: float) -> bool:
    """Whether the outcome left the median by between half and twice as much as a forecast did."""
    return value != median and 0.5 < (outcome - median) / (value - median) < 2


class Foresight(Record):
    """A pool's record for each side. Being sums and maxima, it takes the series in any order."""

    hits: Matrix = kept("sides", "experts")
    misses: Matrix = kept("sides", "experts")
    farthest: Matrix = kept("sides", "experts")
    """The largest stretch among the hits."""

    def covers(self, expert: int, side: int, stretch: float) -> bool:
        return bool(stretch <= MARGIN * self.farthest[side][expert])

    def chance(self, expert: int, side: int) -> float:
        """The share of a proven expert's far forecasts that came true; 0 for any other expert."""
        hits, misses = self.hits[side][expert], self.misses[side][expert]
        return float(hits / (hits + misses)) if hits - misses >= PROOF else 0.0

    def add(self, expert: int, side: int, stretch: float, hit: bool, is_new: bool) -> None:
        if hit:
            self.farthest[side][expert] = max(self.farthest[side][expert], stretch)
        if is_new:
            (self.hits if hit else self.misses)[side][expert] += 1
