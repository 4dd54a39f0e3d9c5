"""Online ridge regression: weights of any sign, which need not sum to 1."""

import math
from dataclasses import dataclass

import numpy as np

from hedgerow._engine.advice import Advice
from hedgerow._engine.combining import Learner
from hedgerow._engine.faults import ASLEEP
from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import dot
from hedgerow._engine.scoring import SQUARE, Scoring
from hedgerow._jit.lanes import is_number, where
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import issued, kept, scratch, setting
from hedgerow._jit.vectors import Matrix, Vector, blocks
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError
from hedgerow.rules.base import Method, Setup

# Memory and the time of a round grow with the square of this.
MOST_EXPERTS = 4096


class RidgeLearner(Learner):
    prior: Vector = setting()
    discount: float = setting()
    lam: float = kept()
    """The penalty. If none was given, it is 0 until the prior's first error sets its scale."""
    applied: float = kept()
    """How much of `lam` the factor holds."""
    factor: Matrix = kept("experts", "experts")
    """Upper triangular F with F'F = lam I + the sum of x x'."""
    moments: Vector = kept()
    """The sum of x (y - prior . x): the solution is the weights' distance from the prior."""
    cost: float = kept()
    rounds: float = kept()
    late_rounds: float = kept()
    played_at: float = issued()
    row: Vector = scratch()

    def forecast(self, advice: Advice, scoring: Scoring) -> int:
        if not advice.all_awake():
            return ASLEEP
        weights, factor, solved = self.weights, self.factor, self.row
        for k in blocks(weights):
            weights[k], solved[k] = 0, self.moments[k]
        if self.applied > 0:
            for i in range(len(weights)):
                value = solved[i] / factor[i][i]
                for k in blocks(solved):
                    solved[k] -= value * factor[i][k]
                solved[i] = value
            for i in range(len(weights) - 1, -1, -1):
                weights[i] = (solved[i] - dot(factor[i], weights)) / factor[i][i]
        for k in blocks(weights):
            weights[k] += self.prior[k]
        self.mixed[0], self.played_at = dot(weights, self.load(advice)), self.rounds
        return 0

    def learn(self, advice: Advice, scoring: Scoring, outcome: float, losses: Vector) -> int:
        if self.lam == 0:
            self.lam = dot(self.prior, losses)
        self.regularise()
        row = self.load(advice)
        miss = outcome - dot(self.prior, row)
        for k in blocks(row):
            self.moments[k] = self.discount * (self.moments[k] + miss * row[k])
        self.cost += (outcome - self.mixed[0]) ** 2 * self.absorb(row)
        self.late_rounds += self.played_at != self.rounds
        self.rounds += 1
        if self.discount < 1:
            for i in range(len(row)):
                for k in blocks(row):
                    self.factor[i][k] *= math.sqrt(self.discount)
            self.applied *= self.discount
            self.regularise()
        return 0

    def load(self, advice: Advice) -> Vector:
        for k in blocks(self.row):
            self.row[k] = where(is_number(advice.values[0][k]), advice.values[0][k], 0)
        return self.row

    def regularise(self) -> None:
        """Top the factor's penalty up to `lam`."""
        row = self.row
        for i in range(len(row) if self.applied < self.lam else 0):
            for k in blocks(row):
                row[k] = 0
            row[i] = math.sqrt(self.lam - self.applied)
            self.absorb(row)
        self.applied = self.lam

    def absorb(self, row: Vector) -> float:
        """Rotate `row` into the factor, which stays accurate for near-identical experts.

        Returns g / (1 + g), for the row's leverage g before the update.
        """
        cosines = 1.0
        for i in range(len(row)):
            if row[i] != 0:
                upper = self.factor[i]
                length = math.sqrt(upper[i] * upper[i] + row[i] * row[i])
                cosine, sine = upper[i] / length, row[i] / length
                for k in blocks(row):
                    upper[k], row[k] = (
                        cosine * upper[k] + sine * row[k],
                        cosine * row[k] - sine * upper[k],
                    )
                row[i] = 0
                cosines *= cosine
        return 1 - cosines * cosines


@dataclass(frozen=True, kw_only=True)
class Ridge(Method):
    """Regress the outcome on the forecasts, shrinking towards the prior by `lam`.

    By default `lam` is the experts' mean squared error in the first round where they have one.

    Guarantee: square-loss regret to any fixed weights u at most lam ‖u - prior‖^2 plus the sum of
    squared errors, each discounted by its row's leverage.

    Pick it: when the experts share a bias or a scale error, and none sleeps. A round costs K^2, or
    K^3 with a discount.

    Paper: Azoury and Warmuth (2001), "Relative loss bounds for on-line density estimation with the
    exponential family of distributions".

    Args:
        lam: how strongly the weights are pulled to the prior, in the units of the squared outcome.
            By default it is set from the first errors.

    Example:
        >>> import hedgerow as hr
        >>> forecasts, outcomes = [[2, 1], [4, 5], [6, 5], [8, 9]], [1, 2, 3, 4]
        >>> hr.combine(forecasts, outcomes, rule=hr.Ridge(lam=0.01)).forecast.round(1)
        array([1.5, 3.2, 3. , 4. ])
    """

    lam: float | None = None

    rejects = frozenset({"gradient", "sleeping"})

    def __post_init__(self) -> None:
        self.check("lam", optional=True)

    def validate(self, setup: Setup) -> None:
        super().validate(setup)
        loss = setup.loss
        if not loss or loss.kind != SQUARE or loss.on_probabilities or setup.components > 1:
            raise HedgerowError("Ridge combines point forecasts under square loss only.")
        if setup.experts > MOST_EXPERTS:
            raise HedgerowError(f"Ridge takes at most {MOST_EXPERTS:,} experts.")

    def learner(self, setup: Setup) -> Spec:
        return Spec(RidgeLearner, prior=setup.weights, discount=setup.discount, lam=self.lam or 0.0)

    def bounds(self, learner: Snapshot, setup: Setup) -> Floats | None:
        if setup.discount < 1:
            return None
        distance = 1 - 2 * learner.prior + learner.prior @ learner.prior
        return np.where(learner.late_rounds > 0, np.nan, learner.lam * distance + learner.cost)
