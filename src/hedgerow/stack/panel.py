"""A row as the members see it: its middle, and how much its losses count."""

import math

from hedgerow._engine.advice import Advice
from hedgerow._engine.scoring import Scoring
from hedgerow._jit.lanes import max_of, maximum, min_of, minimum, where
from hedgerow._jit.records import Record, issued, kept, part, scratch, setting
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Matrix, Vector, blocks

# Saved jobs rely on these: a change belongs in a recipe's parameters, which a state file holds.

# No row counts for more than this many ordinary ones.
HEAVIEST = 25.0
# The scale is a slow average of losses, but at least a third of a quick one.
SLOW, QUICK, QUICK_SHARE = 0.002, 0.1, 1 / 3
# A size drawn from so few values is not believed if it is this many times the next one.
DOUBTFUL, IMPLAUSIBLE = 6, 1000.0
ROUNDING = 1e-14
# Counts tie exactly in one unit and not in another, so comparisons are made just off the tie.
TIE = 1e-6


@step
def averaged(mean: float, value: float, rate: float, count: float) -> float:
    """A moving average, which is a plain one over its first 1 / rate values."""
    return mean + (value - mean) * max(rate, 1 / count)


@step
def believed(size: float, most: float, count: float) -> float:
    """A running `size`, cut down if it may stem from an outlier among the first few values."""
    return min(size, most) if count <= DOUBTFUL and most > 0 else size


@step
def tracked(size: float, value: float, rate: float, count: float, credible: bool) -> float:
    """A moving average of sizes, which one value cannot carry off unless it is `credible`."""
    size = believed(size, IMPLAUSIBLE * value, count)
    if size > 0 and not credible:
        value = min(value, HEAVIEST * size)
    return averaged(size, value, rate, count)


@step
def error_of(advice: Advice, component: int, forecast: float, target: float) -> float:
    """The outcome less the forecast, or 0 where that is only rounding."""
    size = max(abs(advice.low[component]), abs(advice.high[component]))
    return target - forecast if abs(target - forecast) > ROUNDING * size else 0.0


class LossScale(Record):
    """The usual size of a series' losses, which makes series of any units comparable."""

    misses: float = kept()
    slow: float = kept()
    quick: float = kept()

    def scale(self, loss: float, foreseen: bool) -> float:
        """Count a row's loss; return what to divide that row's losses by."""
        # Exact rows say nothing of how large the next miss will be.
        if loss > 0:
            self.misses += 1
            self.slow = tracked(self.slow, loss, SLOW, self.misses, foreseen)
            self.quick = tracked(self.quick, loss, QUICK, self.misses, foreseen)
        return max(self.slow, QUICK_SHARE * self.quick, loss / HEAVIEST)


class Panel(Record):
    """What the members of a stack share."""

    gauge: LossScale = part()
    options: Advice = part()
    """The members' forecasts."""
    bounded: bool = setting()
    """Whether forecasts are probabilities or votes, which have no units."""
    prior: Vector = setting()
    everyone: Vector = setting()
    outcomes: float = kept()
    last: float = kept()
    below: Vector = issued("components")
    above: Vector = issued("components")
    """The middle experts' values, which are one and the same when their number is odd."""
    say: Vector = scratch()
    """How awake each expert is, times its prior."""
    proposals: Matrix = scratch("members", "experts")
    """Each member's weights."""
    factors: Vector = scratch("members")
    """What makes each member's weights add up to 1."""
    median: Vector = scratch("components")
    outcome: float = scratch()
    weight: float = scratch()
    """What the row's losses are multiplied by, to make them about 1; 0 if it does not count."""
    usual: float = scratch()
    """The loss of the better middle expert, which like `losses` is measured from 0 up."""
    losses: Vector = scratch()
    own: Vector = scratch("components")

    def survey(self, advice: Advice) -> None:
        """Find the row's middle."""
        advice.find_middle()
        for component in range(len(self.median)):
            below, above = advice.below[component], advice.above[component]
            self.median[component] = below + (above - below) / 2
            self.below[component], self.above[component] = below, above
        for k in blocks(self.say):
            self.say[k] = advice.awake[k] * self.prior[k]

    def middle(self, component: int, towards: float) -> float:
        """The middle expert's value; of two, the one nearer to `towards`."""
        below, above = self.below[component], self.above[component]
        if below == -math.inf:
            return math.nan
        return float(above if towards - below > (1 + TIE) * (above - towards) else below)

    def assess(self, advice: Advice, scoring: Scoring, outcome: float, losses: Vector) -> None:
        """Take in an outcome and the experts' losses."""
        for component in range(len(self.own)):
            target = scoring.target(outcome, component)
            middle = self.middle(component, target)
            error = error_of(advice, component, middle, target)
            self.own[component] = target - error if middle == middle else middle
        self.outcome, self.last, self.outcomes = outcome, outcome, self.outcomes + 1
        best, worst = self.level(advice, scoring.loss_of(self.own, outcome), losses)
        if self.bounded:
            self.weight = 1.0
            return
        # A surprise that some expert saw coming is no outlier: it is what the weights are for.
        foreseen = (1 + TIE) * HEAVIEST * best < self.usual
        scale = self.gauge.scale(self.usual, foreseen)
        # While the middle has been exact, only the other experts can tell the size of a loss.
        scale = scale if scale > 0 else worst
        self.weight = 1 / scale if scale > 1e-290 else 0.0

    def level(self, advice: Advice, usual: float, losses: Vector) -> tuple[float, float]:
        """Set `usual` and `losses`; return the least loss, and the largest of an awake expert."""
        lows, highs = usual, usual
        for k in blocks(losses):
            lows = minimum(where(advice.awake[k] > 0, losses[k], usual), lows)
            highs = maximum(where(advice.awake[k] > 0, losses[k], usual), highs)
        best = min_of(lows)
        # A user's loss may be negative.
        zero = min(best, 0.0)
        for k in blocks(losses):
            self.losses[k] = losses[k] - zero
        self.usual = usual - zero
        return best - zero, max_of(highs) - zero

    def forecast_of(self, member: int) -> Vector:
        """What a member forecast for this row."""
        for component in range(len(self.own)):
            self.own[component] = self.options.values[component][member]
        return self.own

    def weight_of(self, widest: float) -> float:
        """What a row counts for, given the largest regret that it would cause."""
        return min(self.weight, HEAVIEST / float(widest))


@step
def widest_among(excess: Vector, present: Vector, centre: float) -> float:
    """Measure `excess` from `centre`, make it 0 for the absent, and return its largest size."""
    widest = 0.0
    for k in blocks(excess):
        excess[k] = where(present[k] > 0, excess[k] - centre, 0)
        # A NaN counts as infinite, which gives its row no weight.
        widest = maximum(minimum(abs(excess[k]), math.inf), widest)
    return float(max_of(widest))
