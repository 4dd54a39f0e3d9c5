"""Each expert's record on the rows where it stood far from the others.

A twelvefold promotion and a tenfold slip look alike. What tells them apart is whether this expert's
far forecasts have come true before, in this series or in another of its pool.
"""

from hedgerow._jit.records import Record, kept
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Matrix

# A record mostly reflects the latest 1 / (1 - FADE) far forecasts.
FADE = 0.95
# An expert is proven once its hits outnumber its misses by about two.
PROOF = 1.5
# A record vouches for a forecast up to this many times as far out as any that came true.
MARGIN = 3.0


@step
def side_of(value: float, median: float) -> int:
    """1 for a value that is larger in size than the median, else 0."""
    return 1 if abs(value) > abs(median) else 0


@step
def stretch_of(value: float, median: float, error: float) -> float:
    """How many times larger or smaller than the median a value is."""
    size, other = abs(median), abs(value)
    return other / max(size, error, 1e-290) if other > size else size / max(other, 1e-6 * size)


@step
def bears_out(outcome: float, value: float, median: float) -> bool:
    """Whether the outcome left the median by between half and twice as much as a forecast did."""
    return 0.5 < (outcome - median) / (value - median) < 2


class Foresight(Record):
    """A pool's record, kept apart for forecasts that were far smaller and far larger."""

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
        if is_new:
            self.hits[side][expert] = FADE * self.hits[side][expert] + (1.0 if hit else 0.0)
            self.misses[side][expert] = FADE * self.misses[side][expert] + (0.0 if hit else 1.0)
        if hit:
            self.farthest[side][expert] = max(self.farthest[side][expert], stretch)
