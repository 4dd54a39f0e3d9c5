"""Intervals around a point forecast, by online conformal tracking.

Each end lies at `size * exp(shape + correction)` from the forecast:

- `size` is the row's expected absolute error, from a log-linear model of the errors so far;
- `shape` tracks that end's quantile of the errors, once they are divided by their sizes;
- `correction` is the conformal step. It widens a series' interval after each miss and narrows it
  after each hit, so the share of misses tends to the level's, however wrong the model is.
"""

import math
from statistics import NormalDist

import numpy as np

from hedgerow._engine.loop import Call, Task
from hedgerow._engine.source import read_row, write_row
from hedgerow._jit.lanes import is_number, sum_of, where
from hedgerow._jit.layout import Spec, planned
from hedgerow._jit.records import Record, issued, kept, part, scratch, setting
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Matrix, Vector, blocks, float64s
from hedgerow.rules.base import Setup

# Memories, in outcomes: of a series' usual error, of one position's, and of the latest.
LONG, MEDIUM, SHORT = 1000.0, 30.0, 3.0
# The size model's clues, and the coefficients that it starts from and is drawn towards.
CONSTANT, POSITION, LATEST, DISAGREEMENT, HEIGHT = range(5)
PRIOR, PRIOR_WEIGHT = (0.0, 0.5, 0.2, 0.2, 0.0), 20.0
# A series' clues count half once it has this many outcomes.
MATURITY = 10.0
# Memories of the shared parts, in rounds.
SIZE_MEMORY, SHAPE_MEMORY = 2500.0, 500.0
# The Gaussian starting shape counts for this many outcomes.
SHAPE_WEIGHT = 50.0
# The conformal step takes about this many outcomes to undo an error at level 0; more at others.
PATIENCE = 150.0
# Limits, all but the first two as logarithms. They keep one wild outcome from lasting.
WILD_ERROR, WILD_RATIO = 10.0, 4.0
MOST_NARROWING, MOST_WIDENING, MOST_STEP, MOST_DRIFT = 2.5, 1.5, 0.1, 5.0


@step
def _within(value: float, limit: float) -> float:
    return max(-limit, min(value, limit))


@step
def _log_ratio(value: float, usual: float, least: float) -> float:
    """About log(value / usual), but never below log(least)."""
    return math.log(least + (1 - least) * min(value / usual, 1e6)) if usual > 0 else 0.0


class History(Record):
    """Moving averages over one series' settled rows."""

    count: float = kept()
    error: float = kept()
    latest_error: float = kept()
    disagreement: float = kept()
    forecast: float = kept()
    swing: float = kept()
    lag: float = kept()
    """The most outcomes that have come between a row's issue and its own."""
    negative: bool = kept()

    def add(self, error: float, disagreement: float, forecast: float) -> None:
        # A series that has not erred yet, such as a product before its launch, has not begun.
        self.count = self.count + 1 if self.error else 1.0
        rate = 1 / min(self.count, LONG)
        self.error += rate * (error - self.error)
        self.latest_error += (error - self.latest_error) / min(self.count, SHORT)
        self.disagreement += rate * (disagreement - self.disagreement)
        self.forecast += rate * (forecast - self.forecast)
        self.swing += rate * (abs(forecast - self.forecast) - self.swing)


class Position(Record):
    """How a series' errors at one position in the block compare with its usual error."""

    count: float = kept()
    ratio: float = kept(start=1.0)

    def add(self, ratio: float) -> None:
        self.count += 1
        self.ratio += (ratio - self.ratio) / min(self.count + SHORT, MEDIUM)


class Model(Record):
    """What series can share, since it has no units. It changes only between rounds."""

    prior: Vector = setting("clues")
    gram: Matrix = kept("clues", "clues")
    moments: Vector = kept("clues")
    coefficients: Vector = kept("clues")
    tails: Vector = setting("ends")
    """The share of outcomes that should lie beyond each end."""
    densities: Vector = setting("ends")
    """Roughly how fast that share falls with the logarithm of the end's distance."""
    shapes: Vector = kept("ends")
    excess: Vector = kept("ends")
    """This round's outcomes beyond each end, less those expected."""
    arrived: float = kept()
    evidence: float = kept()
    log_ratios: float = kept()
    ratios: float = kept()
    error_per_disagreement: float = kept(start=1.0)

    def size(self, clues: Vector) -> float:
        """A row's expected absolute error, over its series' usual one."""
        total = 0.0
        for clue in range(len(clues)):
            total += self.coefficients[clue] * clues[clue]
        return math.exp(max(-MOST_NARROWING, min(total, MOST_WIDENING)))

    def add_size(self, clues: Vector, target: float, weight: float) -> None:
        for row in range(len(clues)):
            self.moments[row] += weight * clues[row] * target
            for k in blocks(clues):
                self.gram[row][k] += weight * clues[row] * clues[k]

    def add_shape(self, error: float, weight: float) -> None:
        ends = len(self.shapes)
        self.arrived += weight
        for end in range(ends):
            beyond = (error if 2 * end >= ends else -error) > math.exp(self.shapes[end])
            self.excess[end] += weight * (beyond - self.tails[end])

    def close_round(self) -> None:
        self.evidence = self.evidence * (1 - 1 / SHAPE_MEMORY) + self.arrived
        for end in range(len(self.shapes)):
            rate = min(1 / (self.densities[end] * (self.evidence + SHAPE_WEIGHT)), MOST_STEP)
            moved = self.shapes[end] + _within(rate * self.excess[end], MOST_STEP)
            self.shapes[end], self.excess[end] = _within(moved, MOST_DRIFT), 0.0
        self.arrived = 0.0
        self.error_per_disagreement = math.exp(self.log_ratios / (self.ratios + 1))
        # Ridge regression, by one Gauss-Seidel sweep a round from the last solution.
        coefficients = self.coefficients
        for row in range(len(coefficients)):
            residual = self.moments[row] - PRIOR_WEIGHT * (coefficients[row] - self.prior[row])
            for column in range(len(coefficients)):
                residual -= self.gram[row][column] * coefficients[column]
            coefficients[row] += residual / (self.gram[row][row] + PRIOR_WEIGHT)
            self.moments[row] *= 1 - 1 / SIZE_MEMORY
            for k in blocks(coefficients):
                self.gram[row][k] *= 1 - 1 / SIZE_MEMORY


class Tracking(Task):
    """Reads the experts as its source and their combination as `centres`; writes the ends."""

    history: History = part()
    position: Position = part()
    model: Model = part()
    floor: float = setting()
    ceiling: float = setting()
    keeps_sign: bool = setting()
    corrections: Vector = kept("levels")
    """The widest level first, like the lower ends."""
    forecast: float = issued(start=math.nan)
    disagreement: float = issued()
    usual: float = issued()
    size: float = issued()
    seen: float = issued()
    clues: Vector = issued("clues")
    ends: Vector = issued("ends")
    values: Vector = scratch()
    degrees: Vector = scratch()

    def issue(self, call: Call, row: int) -> int:
        self.forecast = float64s(call.centres)[row]
        for end in range(len(self.ends)):
            self.ends[end] = math.nan
        if not math.isnan(self.forecast):
            if self.model.arrived:
                self.model.close_round()
            self.read_experts(call, row)
            self.estimate_size()
            # With neither an error nor a disagreement to go by, any width would be invented.
            if self.size > 0 or self.seen:
                self.place_ends()
        write_row(self.ends, call.results, row)
        return 0

    def read_experts(self, call: Call, row: int) -> None:
        values, distances, counts = self.values, 0.0, 0.0
        read_row(call.source, row, 0, values)
        if call.degrees:
            read_row(call.degrees, row, 0, self.degrees)
        negatives = 0.0
        for k in blocks(values):
            if call.degrees:
                values[k] = where(self.degrees[k] > 0, values[k], math.nan)
            distances += where(is_number(values[k]), abs(values[k] - self.forecast), 0)
            counts += where(is_number(values[k]), 1, 0)
            negatives += where(values[k] < 0, 1, 0)
        self.disagreement = sum_of(distances) / sum_of(counts)
        if sum_of(negatives) > 0:
            self.history.negative = True

    def estimate_size(self) -> None:
        history, clues = self.history, self.clues
        seen = history.count
        disagreement = (history.disagreement * seen + self.disagreement) / (seen + 1)
        # The experts' disagreement stands in for one outcome, so a new series has a width.
        usual = (history.error * seen + self.model.error_per_disagreement * disagreement) / (
            seen + 1
        )
        trust = seen / (seen + MATURITY)
        height = (self.forecast - history.forecast) / (history.swing + 0.1 * usual)
        for k in blocks(clues):
            clues[k] = 0.0
        clues[CONSTANT] = 1.0
        clues[POSITION] = trust * _log_ratio(self.position.ratio, 1.0, 0.02)
        clues[LATEST] = trust * _log_ratio(history.latest_error, usual, 0.2)
        clues[DISAGREEMENT] = trust * _log_ratio(self.disagreement, disagreement, 0.1)
        clues[HEIGHT] = trust * math.asinh(_within(height, 1e6)) if usual > 0 else 0.0
        self.seen, self.usual, self.size = seen, usual, usual * self.model.size(clues)

    def doubt(self) -> float:
        """A size estimated from few errors is itself uncertain, as Student's t allows for."""
        return 1 + 1.5 / (1 + self.seen)

    def place_ends(self) -> None:
        ends, shapes, levels = self.ends, self.model.shapes, len(self.corrections)
        floor = (
            max(self.floor, 0.0) if self.keeps_sign and not self.history.negative else self.floor
        )
        reach, low, high = self.size * self.doubt(), self.forecast, self.forecast
        for level in range(levels - 1, -1, -1):
            upper, correction = 2 * levels - 1 - level, self.corrections[level]
            low = min(low, max(self.forecast - reach * math.exp(shapes[level] + correction), floor))
            above = self.forecast + reach * math.exp(shapes[upper] + correction)
            high = max(high, min(above, self.ceiling))
            ends[level], ends[upper] = low, high

    def settle(self, call: Call, row: int, outcome: float, just_issued: bool) -> int:
        if math.isnan(self.forecast):
            return 0
        history, model, error = self.history, self.model, abs(outcome - self.forecast)
        history.lag = max(history.lag, history.count - self.seen)
        if self.size > 0 and self.seen:
            # Errors that were all open together are mostly one error, and count as one.
            weight = self.seen / (self.seen + MATURITY) / (1 + history.lag)
            # The working response of a gamma regression with a log link.
            target = math.log(self.size / self.usual) + min(error / self.size, WILD_RATIO) - 1
            model.add_size(self.clues, target, weight)
            model.add_shape((outcome - self.forecast) / (self.size * self.doubt()), weight)
            self.position.add(min(error / self.usual, WILD_RATIO))
            self.correct(outcome)
        if self.size > 0 and history.count >= SHORT:
            error = min(error, WILD_ERROR * max(self.size, history.error, history.latest_error))
        history.add(error, self.disagreement, self.forecast)
        history.negative = history.negative or outcome < 0
        if history.error > 0 and history.disagreement > 0:
            model.log_ratios += math.log(history.error) - math.log(history.disagreement)
            model.ratios += 1
        return 0

    def correct(self, outcome: float) -> None:
        """The conformal step, on the intervals that were really issued."""
        ends, corrections, model = self.ends, self.corrections, self.model
        for level in range(len(corrections)):
            allowed = 2 * model.tails[level]
            missed = outcome < ends[level] or outcome > ends[len(ends) - 1 - level]
            # A step must wait out the lag before it shows, or the width would oscillate.
            patience = PATIENCE / math.sqrt(allowed) + 4 * self.history.lag
            change = (missed - allowed) / (2 * model.densities[level] * patience)
            corrections[level] = _within(corrections[level] + change, MOST_DRIFT)


@planned
def interval_layout(levels: tuple[float, ...], setup: Setup, pooled: bool) -> Spec:
    """The task that lays intervals at these ascending percentages around a rule's forecasts.

    Like a `pooled` rule, it then learns across a pool's series, and goes below zero only on a
    series that has.
    """
    tails = (100 - np.array([*levels[::-1], *levels])) / 200
    gaussian = np.array([-NormalDist().inv_cdf(tail) for tail in tails]) * math.sqrt(math.pi / 2)
    floor, ceiling = setup.loss.domain if setup.loss else (-math.inf, math.inf)
    sizes = {"experts": setup.experts, "clues": len(PRIOR), "levels": len(levels)}
    return Spec(
        Tracking,
        axes=sizes | {"ends": len(tails)},
        history=Spec(History),
        position=Spec(Position, scope="cell"),
        model=Spec(
            Model,
            scope="pool" if pooled else "series",
            prior=PRIOR,
            coefficients=PRIOR,
            tails=tails,
            densities=-1.3 * tails * np.log(2 * tails),
            shapes=np.log(gaussian),
        ),
        floor=floor,
        ceiling=ceiling,
        keeps_sign=pooled,
    )
