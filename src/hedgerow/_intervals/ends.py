"""The ends of intervals around a point forecast, by online conformal tracking.

Each end lies at `size * exp(shape + adjustments + correction)` from the forecast:

- `size` is the row's expected absolute error, from `sizes.py`;
- `shape` tracks that end's quantile of the errors, once they are divided by their sizes;
- the adjustments even out that end's misses over positions, and over low and high forecasts;
- `correction` is the conformal step. It widens a series' interval after each miss and narrows it
  after each hit, so the share of misses tends to the level's, however wrong the model is.
"""

import math
from statistics import NormalDist

import numpy as np

from hedgerow._engine.advice import Advice
from hedgerow._intervals.sizes import HEIGHT, MEDIUM, Sizes, sizes_spec, within
from hedgerow._jit.lanes import is_number, maximum, minimum, sum_of, where
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Many, Record, issued, kept, part, scratch, setting
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.rules.base import Setup

# A tracker's memory in rounds, and how many outcomes its starting point counts for.
MEMORY, START_WEIGHT = 500.0, 50.0
# The conformal step takes about this many outcomes to undo an error at level 0; more at others.
PATIENCE = 150.0
# The most that a logarithm of a distance moves in one round, and in all.
MOST_STEP, MOST_DRIFT = 0.1, 5.0
# Forecasts are grouped by the clue to their height, around this many points this far apart.
HEIGHTS, HEIGHT_STEP = 9, 0.4
# An outcome this close to its forecast, relative to its size, was forecast exactly.
EXACT = 1e-12
# An interval is lopsided if one side is less than this share of the other.
LOPSIDED = 0.15


class Tracker(Record):
    """Moves the logarithm of each end's distance until the right share of outcomes lies beyond."""

    logs: Vector = kept("ends", saved_as="shapes")
    excess: Vector = kept("ends")
    """This round's outcomes beyond each end, less those expected."""
    start: float = setting()
    heaviest_round: float = setting()
    """The most outcomes that one round counts for."""
    arrived: float = kept()
    evidence: float = kept()

    def add(self, excess: Vector, weight: float) -> None:
        self.arrived += weight
        for k in blocks(excess):
            self.excess[k] += weight * excess[k]

    def apply(self, logs: Vector, share: float, densities: Vector) -> None:
        """Add a share of its logarithms to `logs`."""
        if self.arrived:
            self.close_round(densities)
        for k in blocks(logs):
            logs[k] += share * self.logs[k]

    def close_round(self, densities: Vector) -> None:
        # A change of levels puts `logs` back at their start, and then no evidence stands.
        earlier = self.evidence if self.logs[0] != self.start else 0.0
        share = min(self.heaviest_round / self.arrived, 1.0)
        self.evidence, self.arrived = earlier * (1 - 1 / MEMORY) + share * self.arrived, 0.0
        for k in blocks(densities):
            rate = share * minimum(1 / (densities[k] * (self.evidence + START_WEIGHT)), MOST_STEP)
            moved = self.logs[k] + maximum(minimum(rate * self.excess[k], MOST_STEP), -MOST_STEP)
            self.logs[k], self.excess[k] = maximum(minimum(moved, MOST_DRIFT), -MOST_DRIFT), 0


@step
def _faded(share: float, hit: bool, count: float) -> float:
    """A moving share of hits. It starts as if after a miss, so one lucky hit closes no interval."""
    share += (hit - share) / min(count + 1, MEDIUM)
    return share if share > 1e-100 else 0.0


class Certainty(Record):
    """How often forecasts are exactly right, such as that of no solar power at night."""

    favourite: float = kept(start=math.nan)
    """The forecast that is most often exact, found by Boyer and Moore's majority vote."""
    votes: float = kept()
    share: float = kept()
    other_share: float = kept()
    """How often the favourite has lately been exact, and how often all other forecasts."""
    count: float = kept()
    other_count: float = kept()

    def is_favourite(self, forecast: float) -> bool:
        return abs(forecast - self.favourite) <= EXACT * abs(forecast)

    def chance(self, forecast: float) -> float:
        """The chance that this forecast is exact."""
        return self.share if self.is_favourite(forecast) else self.other_share

    def add(self, forecast: float, exact: bool) -> None:
        if not self.is_favourite(forecast):
            self.other_count, self.votes = self.other_count + 1, self.votes - exact
            self.other_share = _faded(self.other_share, exact, self.other_count)
            if not exact or self.votes >= 0:
                return
            self.favourite, self.votes, self.count, self.share = forecast, 0.0, 0.0, 0.0
        self.count, self.votes = self.count + 1, min(self.votes + exact, MEDIUM)
        self.share = _faded(self.share, exact, self.count)


class Ends(Record):
    """Call `place` when a row is issued, and `learn` with its outcome."""

    # A group of heights closes its round for the first row that is in it.
    needs_order = True

    sizes: Sizes = part(saved_as="")
    shape: Tracker = part(saved_as="model")
    by_position: Tracker = part()
    by_height: Many[Tracker] = part()
    certainty: Certainty = part()
    blocked: bool = setting()
    tails: Vector = setting("ends")
    """The share of outcomes that should lie beyond each end."""
    densities: Vector = setting("ends")
    """Roughly how fast that share falls with the logarithm of the end's distance."""
    corrections: Vector = kept("levels")
    """The widest level first, like the lower ends."""
    ends: Vector = issued("ends")
    chance: float = issued()
    """That the forecast is exact."""
    work: Vector = scratch("ends")
    both_sides: Vector = scratch("ends")

    def place(self, advice: Advice, forecast: float, floor: float, cap: float) -> None:
        """Fill `ends`, with NaN if there is nothing to go by."""
        sizes, values, distances, counts = self.sizes, advice.values[0], 0.0, 0.0
        for k in blocks(values):
            distances += where(is_number(values[k]), abs(values[k] - forecast), 0)
            counts += where(is_number(values[k]), 1, 0)
        sizes.estimate(forecast, sum_of(distances) / max(sum_of(counts), 1.0))
        self.chance = self.certainty.chance(forecast)
        for k in blocks(self.ends):
            self.ends[k] = math.nan
        # With neither an error nor a disagreement, any width would be invented.
        if sizes.size > 0 or sizes.seen or self.chance:
            self.spread_ends(forecast, floor, cap)

    def height_groups(self) -> tuple[int, float]:
        """The lower of the two groups of heights that share the row, and the upper one's share."""
        place = within(self.sizes.clues[HEIGHT] / HEIGHT_STEP, HEIGHTS // 2) + HEIGHTS // 2
        group = min(int(place), HEIGHTS - 2)
        return group, place - group

    def spread_ends(self, forecast: float, floor: float, cap: float) -> None:
        ends, logs, levels = self.ends, self.work, len(self.corrections)
        group, share = self.height_groups()
        for k in blocks(logs):
            logs[k] = 0
        self.shape.apply(logs, 1.0, self.densities)
        self.by_position.apply(logs, 1.0, self.densities)
        self.by_height[group].apply(logs, 1 - share, self.densities)
        self.by_height[group + 1].apply(logs, share, self.densities)
        low, high = forecast, forecast
        for level in range(levels - 1, -1, -1):
            upper, correction = 2 * levels - 1 - level, self.corrections[level]
            reach = self.sizes.reach() if self.is_open(level) else 0.0
            low = min(low, max(forecast - reach * math.exp(logs[level] + correction), floor))
            high = max(high, min(forecast + reach * math.exp(logs[upper] + correction), cap))
            ends[level], ends[upper] = low, high

    def is_open(self, end: int) -> bool:
        """Whether the forecast is too often wrong to be this end's whole interval."""
        return 1 - self.chance > 2 * float(self.tails[end])

    def learn(self, outcome: float) -> float:
        """Learn a row's outcome, and return the weight that its error had."""
        sizes = self.sizes
        exact = abs(outcome - sizes.forecast) <= EXACT * abs(outcome)
        self.certainty.add(sizes.forecast, exact)
        # Any interval covers an exact forecast, so such a row says nothing of the right width.
        weight = 0.0 if exact else sizes.learn(outcome)
        if weight:
            self.track(outcome, weight)
            self.correct(outcome)
        return weight

    def track(self, outcome: float, weight: float) -> None:
        sizes, ends, excess, both = self.sizes, self.ends, self.work, self.both_sides
        error, levels = (outcome - sizes.forecast) / sizes.reach(), len(self.corrections)
        for end in range(len(ends)):
            beyond = (error if end >= levels else -error) > math.exp(self.shape.logs[end])
            excess[end] = beyond - self.tails[end]
        self.shape.add(excess, weight)
        if not sizes.model.warm:
            return
        for level in range(levels):
            upper, tail, counts = 2 * levels - 1 - level, self.tails[level], self.is_open(level)
            low, high = counts * (outcome < ends[level]), counts * (outcome > ends[upper])
            below, above = sizes.forecast - ends[level], ends[upper] - sizes.forecast
            both[level] = (low + high) / 2 - counts * tail
            both[upper] = both[level]
            # An end that has closed in on a biased forecast leaves its misses to the other end.
            lopsided = min(below, above) < LOPSIDED * max(below, above)
            excess[level] = both[level] if lopsided else low - counts * tail
            excess[upper] = both[level] if lopsided else high - counts * tail
        group, share = self.height_groups()
        self.by_height[group].add(excess, weight * (1 - share))
        self.by_height[group + 1].add(excess, weight * share)
        # A position has too few outcomes to learn each side apart.
        self.by_position.add(both, self.blocked / (1 + sizes.position.lag))

    def correct(self, outcome: float) -> None:
        """The conformal step, on the intervals that were really issued."""
        ends, corrections = self.ends, self.corrections
        for level in range(len(corrections)):
            if self.is_open(level):
                allowed = 2 * self.tails[level]
                missed = outcome < ends[level] or outcome > ends[len(ends) - 1 - level]
                # A step must wait out the lag before it shows, or the width would oscillate.
                patience = PATIENCE / math.sqrt(allowed) + 4 * self.sizes.history.lag
                change = (missed - allowed) / (2 * self.densities[level] * patience)
                corrections[level] = within(corrections[level] + change, MOST_DRIFT)


def ends_spec(levels: tuple[float, ...], setup: Setup, pooled: bool, more_clues: int = 0) -> Spec:
    """Intervals at these ascending percentages. If `pooled`, a pool's series learn together."""
    tails = (100 - np.array([*levels[::-1], *levels])) / 200
    gaussian = np.log([-NormalDist().inv_cdf(tail) * math.sqrt(math.pi / 2) for tail in tails])
    pool, position = ("pool", "position") if pooled else ("series", "cell")
    return Spec(
        Ends,
        axes={"levels": len(levels), "ends": len(tails)},
        sizes=sizes_spec(pooled, more_clues),
        shape=Spec(Tracker, scope=pool, logs=gaussian, start=gaussian[0], heaviest_round=math.inf),
        # A pool's series tend to miss together, which must not pass for a trait of their group.
        by_position=Spec(Tracker, scope=position, start=0.0, heaviest_round=1.0),
        by_height=[Spec(Tracker, scope=pool, start=0.0, heaviest_round=1.0)] * HEIGHTS,
        certainty=Spec(Certainty),
        blocked=setup.blocked,
        tails=tails,
        densities=-1.3 * tails * np.log(2 * tails),
    )
