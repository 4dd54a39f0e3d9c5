"""The correction that reads context: a small regression for each column, added up."""

from dataclasses import dataclass

import numpy as np

from hedgerow._engine.context import BINS, MISSING, Context
from hedgerow._engine.mixer import dot
from hedgerow._jit.lanes import maximum, minimum, sum_of, where
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Record, issued, kept, part, scratch, setting
from hedgerow._jit.vectors import Matrix, Vector, blocks
from hedgerow.rules.base import Setup
from hedgerow.stack.kalman import project, update
from hedgerow.stack.parts import Scope
from hedgerow.stack.residuals import Residuals
from hedgerow.stack.robust import RobustRegression, RobustRegressionState
from hedgerow.stack.signals import CONSTANT

# A number's curve is a line with four hinges: max(sign * score - knot, floor).
_SIGNS, _KNOTS, _FLOORS = (1, -1, 1, 1, 1), (0, 1, 0, 1, 2), (-np.inf, 0, 0, 0, 0)
# Each curve or category acts in three ways: by itself, in proportion to the forecast's level, and
# through the cell's last settled row, since experts that follow past outcomes lag behind context.
PLAIN, BY_LEVEL, BY_CHANGE = range(3)
_WAYS = 3
TERMS = _WAYS * len(_SIGNS)
# A category is 0 or 1, while a number that stands out has several terms of up to 4.
CATEGORY_SIZE = 5.0
# A column's fit is used in full while at least half of it proves true, as it is taken to at first.
GATE_SLOPE, GATE_DOUBT = 2.0, 1.0


class LastContext(Record):
    """The context of a cell's latest settled row."""

    scores: Vector = kept("context")
    bins: Vector = kept("context")


class Columns(Record):
    """Each column's own Kalman filter. They share one surprise, and ignore their covariances."""

    last: LastContext = part()
    penalty: float = setting()
    signs: Vector = setting()
    knots: Vector = setting()
    floors: Vector = setting()
    ways: Vector = setting()
    coefficients: Matrix = kept("context", "terms")
    learned: Matrix = kept("context_terms", "terms")
    pending: Matrix = kept("context", "terms")
    effects: Matrix = kept("context_ways", "bins")
    effects_learned: Matrix = kept("context_ways", "bins")
    explained: Vector = kept("context")
    claimed: Vector = kept("context")
    """Sums of a column's fit times what it had to explain, and times itself. They set its gate."""
    last_scores: Vector = issued("context")
    last_bins: Vector = issued("context")
    scores: Vector = scratch("context")
    bins: Vector = scratch("context")
    texts: Vector = scratch("context")
    features: Matrix = scratch("context", "terms")
    gains: Matrix = scratch("context", "terms")
    gates: Vector = scratch("context")
    """How much of each column's fit is used: none of it, if the column has proved to be noise."""
    fits: Vector = scratch("context")
    variances: Vector = scratch("context")
    size: float = scratch()
    level: float = scratch()

    def load(self, context: Context) -> None:
        for k in blocks(self.scores):
            self.scores[k], self.bins[k] = context.scores[k], context.bins[k]
            self.texts[k] = context.texts[k]

    def recall(self) -> None:
        for k in blocks(self.last_scores):
            known = (self.last.bins[k] > MISSING) & (self.bins[k] > MISSING)
            self.last_scores[k] = where(known, self.last.scores[k], self.scores[k])
            self.last_bins[k] = self.last.bins[k]

    def remember(self) -> None:
        for k in blocks(self.last_scores):
            self.last.scores[k], self.last.bins[k] = self.scores[k], self.bins[k]

    def fit(self, size: float, level: float) -> float:
        """Set `fits` and `gates`, and return the gated sum. `size` is that of a usual error."""
        self.size, self.level, total = size, level, 0.0
        for k in blocks(self.gates):
            ratio = (self.explained[k] + GATE_DOUBT) / (self.claimed[k] + 2 * GATE_DOUBT)
            self.gates[k] = maximum(minimum(GATE_SLOPE * ratio, 1), 0)
        for column in range(len(self.fits)):
            fitted = 0.0
            if self.texts[column] > 0:
                for way in range(_WAYS):
                    row, bin, value = self.entry(column, way)
                    fitted += value * self.effects[row][bin]
            else:
                fitted = self.fit_number(column, self.scores[column])
            self.fits[column] = fitted
            total += self.gates[column] * fitted
        return total

    def fit_number(self, column: int, score: float) -> float:
        features, before, fitted = self.features[column], self.last_scores[column], 0.0
        for k in blocks(features):
            sign, knot, floor, way = self.signs[k], self.knots[k], self.floors[k], self.ways[k]
            curve = maximum(sign * score - knot, floor)
            change = curve - maximum(sign * before - knot, floor)
            term = where(way == PLAIN, curve, where(way == BY_LEVEL, self.level * curve, change))
            features[k] = self.size * term
            fitted += self.size * term * self.coefficients[column][k]
        return float(sum_of(fitted))

    def entry(self, column: int, way: int) -> tuple[int, int, float]:
        """Where one effect of a category lies, and the feature that it multiplies."""
        bin = int(self.last_bins[column] if way == BY_CHANGE else self.bins[column])
        value = CATEGORY_SIZE * self.size * (self.level if way == BY_LEVEL else 1.0)
        return _WAYS * column + way, bin, value if bin != MISSING else 0.0

    def project(self) -> float:
        """After `fit`: set `variances`, and return their gated sum."""
        total, penalty = 0.0, self.penalty
        for column in range(len(self.fits)):
            variance = 0.0
            if self.texts[column] > 0:
                for way in range(_WAYS):
                    row, bin, value = self.entry(column, way)
                    variance += value * value * (1 / penalty - self.effects_learned[row][bin])
            elif self.bins[column] != MISSING:
                features, gain = self.features[column], self.gains[column]
                first, pending = TERMS * column, self.pending[column]
                variance = project(self.learned, first, pending, 1.0, penalty, features, gain)
            self.variances[column] = variance
            total += self.gates[column] * variance
        return total

    def update(self, surprise: float, variance: float, noise: float) -> None:
        """Each column learns as if its own gate were open, so that a closed one can open again."""
        for column in range(len(self.fits)):
            fitted, gate = self.fits[column], self.gates[column]
            self.explained[column] += fitted * (surprise + gate * fitted) / noise
            self.claimed[column] += fitted * fitted / noise
            own = surprise - (1 - gate) * fitted
            total = variance + (1 - gate) * self.variances[column]
            if self.texts[column] > 0:
                for way in range(_WAYS):
                    row, bin, value = self.entry(column, way)
                    gain = value * (1 / self.penalty - self.effects_learned[row][bin])
                    self.effects[row][bin] += gain * own / total
                    self.effects_learned[row][bin] += gain * gain / total
            elif self.bins[column] != MISSING:
                features, gains = self.features[column], self.gains[column]
                pending, coefficients = self.pending[column], self.coefficients[column]
                update(pending, features, gains, coefficients, own, total)


class ContextRegressionState(RobustRegressionState):
    columns: Columns = part()

    def fit(self, residuals: Residuals) -> float:
        features = self.gather(residuals)
        columns = self.columns.fit(features[CONSTANT], residuals.signals.level)
        return dot(features, self.coefficients) + columns

    def stretch(self, error: float, residual: float) -> float:
        # A far outcome pulls no harder than a near one, but leaves the filter less sure. So an
        # effect that is large and keeps returning, such as a promotion's, is soon learned in full.
        return max(1.0, error / max(1.0, abs(residual)))

    def learn(self, residuals: Residuals, target: float, noise: float) -> None:
        surprise, features = target - self.fit(residuals), self.used(residuals)
        variance = noise + self.project(features) + self.columns.project()
        update(self.pending, features, self.gain, self.coefficients, surprise, variance)
        self.columns.update(surprise, variance, noise)


@dataclass(frozen=True, kw_only=True)
class ContextRegression(RobustRegression):
    """The correction that a stack gains when its job has context."""

    scope: Scope = "position"
    crowding: float = 0.5
    limit: float = 200.0

    def state(self, setup: Setup, index: int) -> Spec:
        axes = {"terms": TERMS, "bins": BINS}
        axes |= {"context_terms": setup.context * TERMS, "context_ways": setup.context * _WAYS}
        columns = Spec(
            Columns,
            axes=axes,
            last=Spec(LastContext, scope="cell"),
            penalty=self.penalty,
            signs=_SIGNS * _WAYS,
            knots=_KNOTS * _WAYS,
            floors=_FLOORS * _WAYS,
            ways=np.repeat(range(_WAYS), len(_SIGNS)),
        )
        return self._robust(ContextRegressionState, setup, index, columns=columns)
