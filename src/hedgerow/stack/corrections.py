"""The second layer of a stack: small regressions that foretell the blend's error."""

from dataclasses import dataclass
from typing import Any

from hedgerow._engine.advice import Advice
from hedgerow._engine.mixer import dot
from hedgerow._engine.scoring import Scoring
from hedgerow._jit.lanes import maximum, minimum, sum_of, where
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import kept, scratch, setting
from hedgerow._jit.vectors import Matrix, Vector, blocks
from hedgerow._util.checks import whole
from hedgerow.rules.base import Setup
from hedgerow.stack.kalman import project, update
from hedgerow.stack.parts import Component, Proposer, Scope, check_scope
from hedgerow.stack.residuals import LARGEST_RESIDUAL, Residuals
from hedgerow.stack.signals import TO_LAST, clipped

# In units of the series' mean absolute error: the most that a cautious correction moves the
# forecast, and that the last outcome's distance from the blend counts for.
LARGEST_MOVE, LARGEST_STEP = 2.0, 6.0


@dataclass(frozen=True, kw_only=True)
class Correction(Component):
    """Anything that can be one of a stack's `corrections`.

    `penalty` is how many rows' worth of belief there is in no correction, and `persistence` how
    much of each coefficient outlives a round.
    """

    scope: Scope = "pool"
    penalty: float = 50.0
    persistence: float = 0.999

    def __post_init__(self) -> None:
        super().__post_init__()
        check_scope(self.scope)
        self.check("penalty")
        self.check("persistence", at_most=1)

    def settings(self, index: int) -> dict[str, Any]:
        return {"index": index, "penalty": self.penalty, "persistence": self.persistence}


class CorrectionState(Proposer):
    penalty: float = setting()
    persistence: float = setting()
    due: bool = kept()


class RegressionState(CorrectionState):
    """A Kalman filter, whose result does not depend on the order of a round's rows."""

    reads_experts: bool = setting()
    limits: Vector = setting()
    """The most that each signal counts for. The experts' features come after these."""
    reach: float = setting()
    largest_move: float = setting()
    coefficients: Vector = kept("features")
    learned: Matrix = kept("features", "features")
    pending: Vector = kept("features")
    fade: float = kept(start=1.0)
    features: Vector = scratch("features")
    few: Vector = scratch("few")
    """Stands in for `features` when only the first of them are in use."""
    gain: Vector = scratch("features")
    fitted: float = scratch()

    def used(self, residuals: Residuals) -> Vector:
        return self.features if self.reads_experts else self.few

    def gather(self, residuals: Residuals) -> Vector:
        features, limits, signals = self.used(residuals), self.limits, residuals.signals.values
        for k in blocks(features if len(features) < len(limits) else limits):
            features[k] = maximum(minimum(signals[k], limits[k]), -limits[k])
        if self.reads_experts:
            distances, first, reach = residuals.distances, len(limits), self.reach
            for expert in range(len(distances)):
                features[first + expert] = clipped(distances[expert], reach)
        return features

    def count_round(self) -> None:
        pass

    def start_round(self) -> None:
        self.count_round()
        coefficients, keep = self.coefficients, self.persistence
        self.due, self.fade = False, self.fade * keep * keep
        if keep < 1:
            for k in blocks(coefficients):
                coefficients[k] = where(abs(coefficients[k]) > 1e-100, keep * coefficients[k], 0)

    def fit(self, residuals: Residuals) -> float:
        return dot(self.gather(residuals), self.coefficients)

    def propose(self, advice: Advice, residuals: Residuals) -> None:
        if self.due:
            self.start_round()
        self.fitted = self.fit(residuals)
        residuals.offer(self.index, clipped(self.fitted, self.largest_move))

    def effect(self, residuals: Residuals, shares: Vector) -> float:
        """What one unit of the fitted value has added to the offset."""
        move = residuals.kept_share * shares[self.index] * residuals.move_of(self.index)
        return move / self.fitted if abs(self.fitted) > 1e-100 else 0.0

    def attribute(self, residuals: Residuals, shares: Vector) -> None:
        features, limits, effect = self.used(residuals), self.limits, self.effect(residuals, shares)
        for k in blocks(features if len(features) < len(limits) else limits):
            term = effect * self.coefficients[k] * features[k]
            residuals.terms[k] += where(limits[k] > 0, term, 0)

    def absorb(self, advice: Advice, scoring: Scoring, residuals: Residuals) -> None:
        self.due, shrink = True, residuals.shrink
        if shrink > 1e-100:
            self.learn(residuals, residuals.residual / shrink, 1 / (shrink * shrink))

    def learn(self, residuals: Residuals, target: float, noise: float) -> None:
        """Move towards a target of variance `noise`, both in the units of the row's signals."""
        surprise, features = target - self.fit(residuals), self.used(residuals)
        variance = noise + self.project(features)
        update(self.pending, features, self.gain, self.coefficients, surprise, variance)

    def project(self, features: Vector) -> float:
        fade, self.fade = self.fade, 1.0
        return project(self.learned, 0, self.pending, fade, self.penalty, features, self.gain)


@dataclass(frozen=True, kw_only=True)
class Regression(Correction):
    """Cautious ridge regression of the error on recent errors, the last outcome and the experts.

    It reads each expert's distance from the blend only if there are at most `experts` of them,
    since its cost grows with the square of their number.

    >>> Regression(scope="series", experts=10).penalty
    50.0
    """

    experts: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "experts", whole(f"{self.name}'s experts", self.experts))

    def state(self, setup: Setup, index: int) -> Spec:
        limits = [LARGEST_RESIDUAL] * TO_LAST + [LARGEST_STEP]
        cautious = {"reach": LARGEST_RESIDUAL, "largest_move": LARGEST_MOVE}
        return self._filter(RegressionState, setup, index, limits, len(limits), **cautious)

    def _filter(
        self, record: type, setup: Setup, index: int, limits: list[float], few: int, **values: Any
    ) -> Spec:
        # The room never shrinks, so that a state can be resumed with more experts.
        room = min(setup.experts, self.experts)
        return Spec(
            record,
            axes={"features": len(limits) + room, "few": few},
            scope=self.scope,
            reads_experts=room == setup.experts,
            limits=limits,
            **self.settings(index),
            **values,
        )


class TiltState(CorrectionState):
    active: bool = setting()
    coefficients: Vector = kept()
    curvature: Vector = kept()
    pull: Vector = kept()
    damping: Vector = kept()
    """A bound on the round's curvature, whatever the experts' correlation: no step overshoots."""
    features: Vector = scratch()

    def fit(self, residuals: Residuals) -> tuple[float, float]:
        """Set `features`; return the fitted value, and the sum of the features' sizes."""
        fitted, sizes = 0.0, 0.0
        for k in blocks(self.features):
            feature = maximum(minimum(residuals.distances[k], LARGEST_RESIDUAL), -LARGEST_RESIDUAL)
            self.features[k] = feature
            fitted, sizes = fitted + self.coefficients[k] * feature, sizes + abs(feature)
        return float(sum_of(fitted)), float(sum_of(sizes))

    def propose(self, advice: Advice, residuals: Residuals) -> None:
        coefficients, curvature, keep = self.coefficients, self.curvature, self.persistence
        if self.due:
            self.due = False
            for k in blocks(coefficients):
                move = self.pull[k] / (self.penalty + curvature[k] + self.damping[k])
                coefficients[k] = keep * (coefficients[k] + move)
                curvature[k] *= keep * keep
                self.pull[k], self.damping[k] = 0, 0
        fitted = self.fit(residuals)[0] if self.active else 0.0
        residuals.offer(self.index, clipped(fitted, LARGEST_MOVE))

    def absorb(self, advice: Advice, scoring: Scoring, residuals: Residuals) -> None:
        if not self.active:
            return
        fitted, sizes = self.fit(residuals)
        shrink = residuals.shrink
        surprise, total = residuals.residual - shrink * fitted, shrink * sizes
        self.due = True
        for k in blocks(self.features):
            feature = shrink * self.features[k]
            self.pull[k] += surprise * feature
            self.curvature[k] += feature * feature
            self.damping[k] += abs(feature) * (total - abs(feature))


@dataclass(frozen=True, kw_only=True)
class Tilt(Correction):
    """Regression of the error on each expert's distance from the blend, at O(K) a row.

    It takes one diagonal Newton step a round, so it serves any number of experts. It corrects
    nothing unless there are more than `beyond` of them.

    >>> Tilt(penalty=100).scope
    'pool'
    """

    beyond: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "beyond", whole("Tilt's beyond", self.beyond))

    def state(self, setup: Setup, index: int) -> Spec:
        active = setup.experts > self.beyond
        return Spec(TiltState, scope=self.scope, active=active, **self.settings(index))
