"""The last layer of a stack: small regressions that foretell the blend's error."""

import math
from dataclasses import dataclass
from typing import Any

from hedgerow._engine.advice import Advice
from hedgerow._engine.mixer import dot
from hedgerow._engine.scoring import Scoring
from hedgerow._jit.lanes import sum_of, where
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import kept, scratch, setting
from hedgerow._jit.vectors import Matrix, Vector, blocks
from hedgerow._util.checks import whole
from hedgerow.rules.base import Setup
from hedgerow.stack.parts import Component, Proposer, Scope, check_scope
from hedgerow.stack.residuals import SIGNALS, Residuals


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
    coefficients: Vector = kept("features")
    learned: Matrix = kept("features", "features")
    """Times `fade`, the prior covariance less the present one; so a newcomer's entries are 0."""
    fade: float = kept(start=1.0)
    features: Vector = scratch("features")
    gain: Vector = scratch("features")

    def gather(self, residuals: Residuals) -> None:
        features = self.features
        for k in blocks(residuals.signals):
            features[k] = residuals.signals[k]
        if self.reads_experts:
            for expert in range(len(residuals.distances)):
                features[SIGNALS + expert] = residuals.distances[expert]

    def propose(self, advice: Advice, residuals: Residuals) -> None:
        coefficients = self.coefficients
        if self.due:
            self.due, self.fade = False, self.fade * self.persistence * self.persistence
            for k in blocks(coefficients):
                faded = self.persistence * coefficients[k]
                coefficients[k] = where(abs(faded) > 1e-100, faded, 0)
        self.gather(residuals)
        residuals.offer(self.index, dot(coefficients, self.features))

    def absorb(self, advice: Advice, scoring: Scoring, residuals: Residuals) -> None:
        self.gather(residuals)
        features, gain, learned = self.features, self.gain, self.learned
        shrink, fade = residuals.shrink, self.fade
        used = features if self.reads_experts else residuals.signals
        for k in blocks(used):
            # Two sums, since each addition waits for the last.
            even, odd = 0.0, 0.0
            for row in range(0, len(used) - 1, 2):
                even += features[row] * learned[row][k]
                odd += features[row + 1] * learned[row + 1][k]
            if len(used) % 2:
                even += features[len(used) - 1] * learned[len(used) - 1][k]
            gain[k] = shrink * (features[k] / self.penalty - fade * (even + odd))
        root = 1 / math.sqrt(1 + shrink * dot(gain, features))
        surprise = root * (residuals.residual - shrink * dot(self.coefficients, features))
        for k in blocks(used):
            # What is left of a long-silent feature would slow the sums down as a denormal.
            gain[k] = where(abs(gain[k]) > 1e-100, root * gain[k], 0)
            self.coefficients[k] += surprise * gain[k]
        for row in range(len(used)):
            entries, factor = learned[row], gain[row]
            for k in blocks(used):
                entries[k] = fade * entries[k] + factor * gain[k]
        self.due, self.fade = True, 1.0


@dataclass(frozen=True, kw_only=True)
class Regression(Correction):
    """Ridge regression of the error on recent errors, the last outcome and the experts' middle.

    It also reads each expert's distance from the blend, if there are at most `experts` of them:
    its cost grows with the square of their number.
    """

    experts: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "experts", whole("Regression's experts", self.experts))

    def state(self, setup: Setup, index: int) -> Spec:
        # The room never shrinks, so that a state can be resumed with more experts.
        room = min(setup.experts, self.experts)
        return Spec(
            RegressionState,
            axes={"features": SIGNALS + room},
            scope=self.scope,
            reads_experts=room == setup.experts,
            **self.settings(index),
        )


class TiltState(CorrectionState):
    coefficients: Vector = kept()
    curvature: Vector = kept()
    pull: Vector = kept()
    damping: Vector = kept()
    """A bound on the round's curvature, whatever the experts' correlation: no step overshoots."""

    def propose(self, advice: Advice, residuals: Residuals) -> None:
        coefficients, curvature, keep = self.coefficients, self.curvature, self.persistence
        if self.due:
            self.due = False
            for k in blocks(coefficients):
                move = self.pull[k] / (self.penalty + curvature[k] + self.damping[k])
                coefficients[k] = keep * (coefficients[k] + move)
                curvature[k] *= keep * keep
                self.pull[k], self.damping[k] = 0, 0
        residuals.offer(self.index, dot(coefficients, residuals.distances))

    def absorb(self, advice: Advice, scoring: Scoring, residuals: Residuals) -> None:
        distances, shrink, sizes = residuals.distances, residuals.shrink, 0.0
        for k in blocks(distances):
            sizes += abs(distances[k])
        total = shrink * sum_of(sizes)
        surprise = residuals.residual - shrink * dot(self.coefficients, distances)
        self.due = True
        for k in blocks(distances):
            feature = shrink * distances[k]
            self.pull[k] += surprise * feature
            self.curvature[k] += feature * feature
            self.damping[k] += abs(feature) * (total - abs(feature))


@dataclass(frozen=True, kw_only=True)
class Tilt(Correction):
    """Regression of the error on each expert's distance from the blend, at O(K) a row.

    It takes one diagonal Newton step a round, so it serves any number of experts.
    """

    def state(self, setup: Setup, index: int) -> Spec:
        return Spec(TiltState, scope=self.scope, **self.settings(index))
