"""A regression that follows the run's own loss, and reads the level and the calendar too."""

import math
from dataclasses import dataclass
from typing import Any

from hedgerow._engine.advice import Advice
from hedgerow._engine.scoring import Scoring
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import kept, setting
from hedgerow._jit.vectors import Vector
from hedgerow.errors import HedgerowError
from hedgerow.rules.base import Setup
from hedgerow.stack.corrections import LARGEST_MOVE, Regression, RegressionState
from hedgerow.stack.residuals import LARGEST_RESIDUAL, Residuals
from hedgerow.stack.signals import CONSTANT, MONDAY, SIGNALS

# The most that a signal counts for, in units of the series' mean absolute error.
LARGEST_SIGNAL = 25.0
# After this many rounds, a filter of more than `AFFORDABLE` features learns from only some rounds,
# so that its mean cost stops growing. Steps of the golden ratio pick them, and fit no season.
SETTLED_AFTER, AFFORDABLE = 1000, 40
_GOLDEN = (math.sqrt(5) - 1) / 2


class RobustRegressionState(RegressionState):
    reads_level: bool = setting()
    crowding: float = setting()
    attention: float = setting()
    """The share of rounds that it learns from, once it has settled."""
    rounds: float = kept()
    rows: float = kept()
    noise: float = kept(start=1.0)
    """How many rows of a round count as one."""
    skips: bool = kept()

    def used(self, residuals: Residuals) -> Vector:
        weekdays = self.reads_level and residuals.signals.dated
        return self.features if self.reads_experts or weekdays else self.few

    def count_round(self) -> None:
        self.noise = self.rows**self.crowding if self.rows > 1 else 1.0
        self.rounds, self.rows = self.rounds + 1, 0.0
        turn = self.rounds * _GOLDEN
        self.skips = self.rounds > SETTLED_AFTER and turn - math.floor(turn) >= self.attention

    def stretch(self, error: float, residual: float) -> float:
        """By how much to lengthen a row's step, and to lower its weight."""
        return 1.0

    def absorb(self, advice: Advice, scoring: Scoring, residuals: Residuals) -> None:
        self.due, self.rows = True, self.rows + 1
        if residuals.shrink > 1e-100 and not self.skips:
            # One Newton step from the forecast that was issued, so the order of rows plays no part.
            error, pull = residuals.miss_of(advice, scoring, self.index)
            residual = residuals.residual_of(error, pull)
            stretch = self.stretch(error / residuals.error_now, residual)
            step = stretch * residual / residuals.shrink
            target = residuals.unit * residuals.move_of(self.index) + step
            size = residuals.slow_now if self.reads_level else residuals.error_now
            size *= residuals.unit
            self.learn(residuals, target, stretch * self.noise * size * size)


@dataclass(frozen=True, kw_only=True)
class RobustRegression(Regression):
    """Regression of the error under the run's own loss, on more signals than `Regression` reads.

    With `level` it also reads a constant, the blend's level, the season and the weekday. It moves
    the forecast by at most `limit` mean absolute errors. The n rows of a round count as
    ``n ** (1 - crowding)`` independent ones.

    >>> RobustRegression(scope="series", level=False, limit=2).limit
    2.0
    """

    penalty: float = 30.0
    persistence: float = 1.0
    level: bool = True
    limit: float = 12.0
    crowding: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check("limit")
        if self.crowding != 0:
            self.check("crowding", at_most=1)
        if not isinstance(self.level, bool):
            raise HedgerowError(f"{self.name}'s level must be True or False, not {self.level!r}.")

    def state(self, setup: Setup, index: int) -> Spec:
        return self._robust(RobustRegressionState, setup, index)

    def _robust(self, record: type, setup: Setup, index: int, **values: Any) -> Spec:
        # A probability's errors are mostly tiny, and its rare large ones foretell little.
        cautious = setup.loss is not None and setup.loss.on_probabilities
        count = SIGNALS if self.level else CONSTANT
        features = count + (setup.experts if setup.experts <= self.experts else 0)
        return self._filter(
            record,
            setup,
            index,
            [LARGEST_RESIDUAL if cautious else LARGEST_SIGNAL] * count,
            MONDAY if self.level else count,
            reach=LARGEST_RESIDUAL if cautious else math.inf,
            largest_move=min(self.limit, LARGEST_MOVE) if cautious else self.limit,
            reads_level=self.level,
            crowding=self.crowding,
            attention=(AFFORDABLE / features) ** 2,
            **values,
        )
