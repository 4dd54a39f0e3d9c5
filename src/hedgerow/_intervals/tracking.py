"""Intervals around a point forecast, by online conformal tracking.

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

from hedgerow._engine.loop import Call, Task
from hedgerow._engine.rows import CAP, FLOOR
from hedgerow._engine.source import read_row, write_row
from hedgerow._intervals.context import CLUES_PER_COLUMN, ContextClues, context_clues
from hedgerow._intervals.sizes import HEIGHT, MEDIUM, Sizes, sizes, within
from hedgerow._jit.lanes import is_number, maximum, minimum, sum_of, where
from hedgerow._jit.layout import Spec, planned
from hedgerow._jit.records import Many, Record, issued, kept, part, scratch, setting
from hedgerow._jit.vectors import Vector, blocks, float64s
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


class Certainty(Record):
    """A forecast that tends to be exactly right, such as no solar power at night."""

    forecast: float = kept(start=math.nan)
    """The latest forecast that was exact."""
    count: float = kept()
    share: float = kept()
    """How often that forecast has lately been exact."""

    def chance(self, forecast: float) -> float:
        """The chance that this forecast is exact."""
        return self.share if abs(forecast - self.forecast) <= EXACT * abs(forecast) else 0.0

    def add(self, forecast: float, exact: bool) -> None:
        if not abs(forecast - self.forecast) <= EXACT * abs(forecast):
            if not exact:
                return
            self.forecast, self.count, self.share = forecast, 0.0, 0.0
        # Starting as if after one miss keeps a single lucky hit from closing an interval.
        self.count += 1
        self.share += (exact - self.share) / min(self.count + 1, 2 * MEDIUM)


class Tracking(Task):
    """Reads the experts as its source and their combination as `centres`; writes the ends."""

    sizes: Sizes = part(saved_as="")
    context: ContextClues = part()
    shape: Tracker = part(saved_as="model")
    by_position: Tracker = part()
    by_height: Many[Tracker] = part()
    certainty: Certainty = part()
    floor: float = setting()
    ceiling: float = setting()
    keeps_sign: bool = setting()
    blocked: bool = setting()
    tails: Vector = setting("ends")
    """The share of outcomes that should lie beyond each end."""
    densities: Vector = setting("ends")
    """Roughly how fast that share falls with the logarithm of the end's distance."""
    negative: bool = kept(saved_as="history.negative")
    corrections: Vector = kept("levels")
    """The widest level first, like the lower ends."""
    ends: Vector = issued("ends")
    chance: float = issued()
    """That the forecast is exact."""
    values: Vector = scratch()
    degrees: Vector = scratch()
    limits: Vector = scratch("limits")
    work: Vector = scratch("ends")
    both_sides: Vector = scratch("ends")

    def issue(self, call: Call, row: int) -> int:
        sizes, forecast = self.sizes, float64s(call.centres)[row]
        sizes.forecast = forecast
        for end in range(len(self.ends)):
            self.ends[end] = math.nan
        if not math.isnan(forecast):
            self.context.read(call, row, sizes)
            sizes.estimate(forecast, self.disagreement(call, row, forecast))
            self.chance = self.certainty.chance(forecast)
            # With neither an error nor a disagreement to go by, any width would be invented.
            if sizes.size > 0 or sizes.seen or self.chance:
                self.read_limits(call, row)
                self.place_ends(forecast)
        write_row(self.ends, call.results, row)
        return 0

    def disagreement(self, call: Call, row: int, forecast: float) -> float:
        """The awake experts' mean distance from the forecast."""
        values, distances, counts = self.values, 0.0, 0.0
        read_row(call.source, row, 0, values)
        if call.degrees:
            read_row(call.degrees, row, 0, self.degrees)
        negatives = 0.0
        for k in blocks(values):
            if call.degrees:
                values[k] = where(self.degrees[k] > 0, values[k], math.nan)
            distances += where(is_number(values[k]), abs(values[k] - forecast), 0)
            counts += where(is_number(values[k]), 1, 0)
            negatives += where(values[k] < 0, 1, 0)
        if sum_of(negatives) > 0:
            self.negative = True
        return float(sum_of(distances) / sum_of(counts))

    def read_limits(self, call: Call, row: int) -> None:
        """Fill `limits` with the tightest of the caller's, the loss's and the series' own."""
        limits = self.limits
        floor = max(self.floor, 0.0) if self.keeps_sign and not self.negative else self.floor
        limits[FLOOR], limits[CAP] = math.nan, math.nan
        if call.limits:
            read_row(call.limits, row, 0, limits)
        limits[FLOOR] = limits[FLOOR] if limits[FLOOR] > floor else floor
        limits[CAP] = limits[CAP] if limits[CAP] < self.ceiling else self.ceiling

    def height_groups(self) -> tuple[int, float]:
        """The lower of the two groups of heights that share the row, and the upper one's share."""
        place = within(self.sizes.clues[HEIGHT] / HEIGHT_STEP, HEIGHTS // 2) + HEIGHTS // 2
        group = min(int(place), HEIGHTS - 2)
        return group, place - group

    def place_ends(self, forecast: float) -> None:
        ends, logs, levels = self.ends, self.work, len(self.corrections)
        group, share = self.height_groups()
        for k in blocks(logs):
            logs[k] = 0
        self.shape.apply(logs, 1.0, self.densities)
        self.by_position.apply(logs, 1.0, self.densities)
        self.by_height[group].apply(logs, 1 - share, self.densities)
        self.by_height[group + 1].apply(logs, share, self.densities)
        low, high, floor, cap = forecast, forecast, self.limits[FLOOR], self.limits[CAP]
        for level in range(levels - 1, -1, -1):
            upper, correction = 2 * levels - 1 - level, self.corrections[level]
            reach = self.sizes.reach() if self.is_open(level) else 0.0
            low = min(low, max(forecast - reach * math.exp(logs[level] + correction), floor))
            high = max(high, min(forecast + reach * math.exp(logs[upper] + correction), cap))
            ends[level], ends[upper] = low, high

    def is_open(self, end: int) -> bool:
        """Whether the forecast is too often wrong to be this end's whole interval."""
        return 1 - self.chance > 2 * self.tails[end]

    def settle(self, call: Call, row: int, outcome: float, just_issued: bool) -> int:
        sizes = self.sizes
        if math.isnan(sizes.forecast):
            return 0
        self.negative = self.negative or outcome < 0
        exact = abs(outcome - sizes.forecast) <= EXACT * abs(outcome)
        self.certainty.add(sizes.forecast, exact)
        # Any interval covers an exact forecast, so such a row says nothing of the right width.
        weight = 0.0 if exact else sizes.learn(outcome)
        self.context.learn(sizes, outcome, weight)
        if weight:
            self.track(outcome, weight)
            self.correct(outcome)
        return 0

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


@planned
def interval_layout(levels: tuple[float, ...], setup: Setup, pooled: bool) -> Spec:
    """The task that lays intervals at these ascending percentages around a rule's forecasts.

    Like a `pooled` rule, it then learns across a pool's series, and goes below zero only on a
    series that has.
    """
    tails = (100 - np.array([*levels[::-1], *levels])) / 200
    gaussian = np.log([-NormalDist().inv_cdf(tail) * math.sqrt(math.pi / 2) for tail in tails])
    floor, ceiling = setup.loss.domain if setup.loss else (-math.inf, math.inf)
    pool, position = ("pool", "position") if pooled else ("series", "cell")
    return Spec(
        Tracking,
        axes={"experts": setup.experts, "levels": len(levels), "ends": len(tails), "limits": 2},
        sizes=sizes(pooled, CLUES_PER_COLUMN * setup.context),
        context=context_clues(setup.context),
        shape=Spec(Tracker, scope=pool, logs=gaussian, start=gaussian[0], heaviest_round=math.inf),
        # A pool's series tend to miss together, which must not pass for a trait of their group.
        by_position=Spec(Tracker, scope=position, start=0.0, heaviest_round=1.0),
        by_height=[Spec(Tracker, scope=pool, start=0.0, heaviest_round=1.0)] * HEIGHTS,
        certainty=Spec(Certainty),
        floor=floor,
        ceiling=ceiling,
        keeps_sign=pooled,
        blocked=setup.blocked,
        tails=tails,
        densities=-1.3 * tails * np.log(2 * tails),
    )
