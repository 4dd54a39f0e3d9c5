"""How large a row's error is expected to be: a log-linear regression on clues to its size."""

import math

from hedgerow._engine.mixer import dot
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Record, issued, kept, part, setting
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Matrix, Vector, blocks

# Memories, in outcomes: of a series' usual error, of one position's, and of the latest.
LONG, MEDIUM, SHORT = 1000.0, 30.0, 3.0
# A position's usual forecast is that of about this many blocks.
HABIT = 10.0
# The clues, and the coefficients that the regression starts from and is drawn towards.
CONSTANT, POSITION, LATEST, DISAGREEMENT, HEIGHT, MOVE, NOVELTY, PEERS, CLUES = range(9)
PRIOR, PRIOR_WEIGHT = (0.0, 0.5, 0.2, 0.2, 0.0, 0.0, 0.0, 1.0), 20.0
# The regression's memory, in rounds.
MEMORY = 2500.0
# A series' clues count half once it has this many outcomes.
MATURITY = 10.0
# Finer distinctions than the first five clues wait for this many outcomes, over all series.
WARM_UP = 50.0
# An error teaches as if it were at most this many times the expected one, since tails are heavy.
HEAVIEST_ERROR, HEAVIEST_RATIO = 10.0, 4.0
# How far the clues may move a size from the series' usual one, as logarithms.
MOST_NARROWING, MOST_WIDENING = 2.5, 1.5


@step
def within(value: float, limit: float) -> float:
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
    """The forecast's mean distance from its own average."""
    lag: float = kept()
    """The most outcomes that have come between a row's issue and its own."""

    def trust(self) -> float:
        """How much the series' clues count, from 0 to 1."""
        return self.count / (self.count + MATURITY)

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
    """A series' record at one position in the block, or at one horizon."""

    count: float = kept()
    ratio: float = kept(start=1.0)
    """Its errors over the series' usual error."""
    lag: float = kept()
    outcome: float = kept(start=math.nan)
    forecast: float = kept(start=math.nan)
    """The latest outcome, and the usual forecast."""

    def add(self, ratio: float, forecast: float, outcome: float) -> None:
        self.count += 1
        self.ratio += (ratio - self.ratio) / min(self.count + SHORT, MEDIUM)
        usual = forecast if math.isnan(self.forecast) else self.forecast
        self.outcome, self.forecast = outcome, usual + (forecast - usual) / min(self.count, HABIT)


class Peers(Record):
    """Errors over their series' usual one, averaged across series."""

    total: float = kept()
    count: float = kept()

    def add(self, ratio: float) -> None:
        self.total, self.count = self.total + ratio, self.count + 1

    def mean(self, guess: float) -> float:
        return (self.total + MATURITY * guess) / (self.count + MATURITY)


class SizeModel(Record):
    """What series can share, since it has no units. It changes only between rounds."""

    prior: Vector = setting("clues")
    gram: Matrix = kept("clues", "clues")
    moments: Vector = kept("clues")
    coefficients: Vector = kept("clues")
    due: bool = kept()
    outcomes: float = kept()
    warm: bool = kept()
    log_ratios: float = kept()
    ratios: float = kept()
    error_per_disagreement: float = kept(start=1.0)

    def size(self, clues: Vector) -> float:
        """A row's expected absolute error, over its series' usual one."""
        return math.exp(max(-MOST_NARROWING, min(dot(self.coefficients, clues), MOST_WIDENING)))

    def add(self, clues: Vector, target: float, weight: float) -> None:
        self.due, self.outcomes = True, self.outcomes + 1
        for row in range(len(clues)):
            share, entries = weight * clues[row], self.gram[row]
            if share:
                self.moments[row] += share * target
                for k in blocks(clues):
                    entries[k] += share * clues[k]

    def close_round(self) -> None:
        self.due, self.warm = False, self.outcomes >= WARM_UP
        self.error_per_disagreement = math.exp(self.log_ratios / (self.ratios + 1))
        # Ridge regression, by one Gauss-Seidel sweep a round from the last solution.
        coefficients = self.coefficients
        for row in range(len(coefficients)):
            entries = self.gram[row]
            residual = self.moments[row] - PRIOR_WEIGHT * (coefficients[row] - self.prior[row])
            residual -= dot(entries, coefficients)
            coefficients[row] += residual / (entries[row] + PRIOR_WEIGHT)
            self.moments[row] *= 1 - 1 / MEMORY
            for k in blocks(coefficients):
                entries[k] *= 1 - 1 / MEMORY


class Sizes(Record):
    """The expected absolute error of a row, and what its outcome teaches about later ones."""

    history: History = part()
    position: Position = part()
    model: SizeModel = part()
    peers: Peers = part()
    peers_here: Peers = part()
    """At all positions, and at this one."""
    forecast: float = issued(start=math.nan)
    disagreement: float = issued()
    usual: float = issued()
    size: float = issued()
    seen: float = issued()
    seen_here: float = issued(start=math.inf)
    """How many outcomes the series had at the row's issue, and how many at its position."""
    clues: Vector = issued("clues")
    """The caller fills those from `CLUES` on."""

    def estimate(self, forecast: float, disagreement: float) -> None:
        """Set `size`; `disagreement` is the experts' mean distance from the forecast."""
        history, position, model, clues = self.history, self.position, self.model, self.clues
        if model.due:
            model.close_round()
        seen = history.count
        typical = (history.disagreement * seen + disagreement) / (seen + 1)
        # The experts' disagreement stands in for one outcome, so a new series has a width.
        usual = (history.error * seen + model.error_per_disagreement * typical) / (seen + 1)
        trust = history.trust()
        height = (forecast - history.forecast) / (history.swing + 0.1 * usual)
        clues[CONSTANT] = 1.0
        clues[POSITION] = trust * _log_ratio(position.ratio, 1.0, 0.02)
        clues[LATEST] = trust * _log_ratio(history.latest_error, usual, 0.2)
        clues[DISAGREEMENT] = trust * _log_ratio(disagreement, typical, 0.1)
        clues[HEIGHT] = trust * math.asinh(within(height, 1e6)) if usual > 0 else 0.0
        clues[MOVE], clues[NOVELTY], clues[PEERS] = 0.0, 0.0, 0.0
        if model.warm and position.count < MEDIUM:
            # Until a series has its own record at a horizon, it borrows that of the pool.
            overall = self.peers.mean(1.0)
            borrowed = _log_ratio(self.peers_here.mean(overall), overall, 0.02)
            clues[PEERS] = (1 - position.count / MEDIUM) * borrowed
        if model.warm and not math.isnan(position.outcome):
            # Against recent errors, or at an epidemic's peak these would repeat the other clues.
            recent = max(usual, history.latest_error)
            clues[MOVE] = trust * _log_ratio(abs(forecast - position.outcome), recent, 0.5)
            clues[NOVELTY] = trust * _log_ratio(abs(forecast - position.forecast), recent, 0.5)
        self.forecast, self.disagreement, self.seen_here = forecast, disagreement, position.count
        self.seen, self.usual, self.size = seen, usual, usual * model.size(clues)

    def reach(self) -> float:
        """`size`, and more if it rests on few errors, as Student's t allows for."""
        return self.size * (1 + 1.5 / (1 + self.seen))

    def learn(self, outcome: float) -> float:
        """Learn the row's error. Returns its weight, which is 0 if it had no size to test."""
        history, position, model = self.history, self.position, self.model
        error, weight = abs(outcome - self.forecast), 0.0
        history.lag = max(history.lag, history.count - self.seen)
        position.lag = max(position.lag, position.count - self.seen_here)
        if self.size > 0 and self.seen:
            # Errors that were all open together are mostly one error, and count as one.
            weight = self.seen / (self.seen + MATURITY) / (1 + history.lag)
            # The working response of a gamma regression with a log link.
            target = math.log(self.size / self.usual) + min(error / self.size, HEAVIEST_RATIO) - 1
            model.add(self.clues, target, weight)
            ratio = min(error / self.usual, HEAVIEST_RATIO)
            position.add(ratio, self.forecast, outcome)
            self.peers.add(ratio)
            self.peers_here.add(ratio)
        if self.size > 0 and history.count >= SHORT:
            error = min(error, HEAVIEST_ERROR * max(self.size, history.error, history.latest_error))
        history.add(error, self.disagreement, self.forecast)
        if history.error > 0 and history.disagreement > 0:
            model.log_ratios += math.log(history.error) - math.log(history.disagreement)
            model.ratios += 1
        return weight


def sizes_spec(pooled: bool, more_clues: int = 0) -> Spec:
    """A size model, which the series of a pool share if it is `pooled`."""
    prior = PRIOR + (0.0,) * more_clues
    return Spec(
        Sizes,
        axes={"clues": len(prior)},
        history=Spec(History, scope="series"),
        position=Spec(Position, scope="cell"),
        peers=Spec(Peers, scope="pool" if pooled else "series"),
        peers_here=Spec(Peers, scope="position" if pooled else "cell"),
        model=Spec(
            SizeModel, scope="pool" if pooled else "series", prior=prior, coefficients=prior
        ),
    )
