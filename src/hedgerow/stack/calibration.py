"""Reshapings that make the share of outcomes below each quantile match its level."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from hedgerow._engine.advice import Advice
from hedgerow._engine.scoring import PINBALL, Scoring
from hedgerow._intervals.ends import Ends, ends_spec
from hedgerow._intervals.sizes import within
from hedgerow._jit.lanes import sum_of
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import kept, part, scratch, setting
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.errors import unknown
from hedgerow.rules.base import Setup
from hedgerow.stack.parts import Proposer, Scope, check_scope
from hedgerow.stack.reshaping import Candidates, Reshaping

# The most that the logarithm of a stretch moves in one round, and in all.
MOST_STEP, MOST_STRETCH = 0.3, 7.0


class RecalibrationState(Proposer):
    scores: Vector = setting("components")
    """Each level's quantile of the standard normal distribution."""
    sensitivities: Vector = setting("components")
    """For normal errors, how fast `misses` falls with the logarithm of the stretch."""
    patience: float = setting()
    discount: float = setting()
    rounds: float = kept()
    rows: float = kept()
    misses: Vector = kept("components")
    """This round's outcomes beyond each quantile, less those expected, times the score's size."""
    stretches: Vector = kept("components")
    """As logarithms."""
    blend: Vector = scratch("components")

    def close_round(self) -> None:
        """Take a Newton step. Levels about as far from the median share their evidence."""
        scores = self.scores
        self.rounds = self.discount * self.rounds + 1
        for level in range(len(scores)):
            misses, sensitivity = 0.0, 0.0
            for k in blocks(scores):
                distance = abs(scores[k]) - abs(scores[level])
                kernel = 1 / (1 + distance * distance)
                misses += kernel * self.misses[k]
                sensitivity += kernel * self.sensitivities[k]
            step = sum_of(misses) / (
                sum_of(sensitivity) * self.rows * (self.rounds + self.patience)
            )
            stretch = self.stretches[level] + within(step, MOST_STEP)
            self.stretches[level] = within(stretch, MOST_STRETCH)
        self.rows = 0.0
        for k in blocks(scores):
            self.misses[k] = 0

    def propose(self, advice: Advice, candidates: Candidates) -> None:
        if self.rows:
            self.close_round()
        blend, shares = self.blend, candidates.shares
        for level in range(len(blend)):
            options, move, total = candidates.options.values[level], 0.0, 0.0
            for option in range(self.index):
                # The least share keeps this an average when the blend has dropped them all.
                share = max(shares[option], 1e-300)
                move, total = move + share * (options[option] - options[0]), total + share
            blend[level] = options[0] + move / total
        centre = self.centre()
        for level in range(len(blend)):
            extra = (blend[level] - centre) * (math.exp(self.stretches[level]) - 1)
            candidates.offer(self.index, level, blend[level] + extra)

    def centre(self) -> float:
        """The median of `blend`, between the two levels nearest to it; or else the nearest one."""
        blend, scores, lower, upper = self.blend, self.scores, -1, -1
        for level in range(len(blend)):
            if blend[level] == blend[level] and upper < 0:
                lower, upper = (level, -1) if scores[level] <= 0 else (lower, level)
        if lower < 0 or upper < 0:
            return float(blend[max(lower, upper)])
        share = scores[lower] / (scores[lower] - scores[upper])
        return float(blend[lower] + share * (blend[upper] - blend[lower]))

    def absorb(self, advice: Advice, scoring: Scoring, candidates: Candidates) -> None:
        self.rows += 1
        for level in range(len(self.scores)):
            error = candidates.outcome - candidates.options.values[level][self.index]
            # An outcome that lies on a quantile, as counts of zero do, pulls it neither way.
            if abs(error) > 1e-12 * abs(candidates.outcome):
                self.misses[level] += self.scores[level] * (candidates.levels[level] - (error < 0))


@dataclass(frozen=True, kw_only=True)
class Recalibration(Reshaping):
    """Stretch the quantiles around their median until they are missed as often as they should be.

    It widens a forecast whose experts are all too sure, and narrows one whose experts are too
    vague. What it stretches is the blend of the stack's forecast and the reshapings before it.

    Args:
        patience: how many rounds' worth of belief there is in no stretch.
        discount: how much of the evidence outlives a round.
        scope: which rows share a stretch.
        prior: its weight before any outcome, where the stack's own forecast has 1.

    >>> import numpy as np, hedgerow as hr
    >>> y = np.random.default_rng(0).normal(size=2000)
    >>> too_sure = np.tile([-0.3, 0.3], (2000, 1, 1))
    >>> rule = hr.Stack(corrections=[hr.stack.Recalibration()])
    >>> result = hr.combine(too_sure, y, quantiles=[0.1, 0.9], rule=rule)
    >>> round(result.scores["hedgerow coverage-80"], 1)
    0.8
    """

    patience: float = 12.0
    discount: float = 0.9
    scope: Scope = "position"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check("patience")
        self.check("discount", at_most=1)
        check_scope(self.scope)

    def state(self, setup: Setup, index: int) -> Spec:
        scores = np.array([NormalDist().inv_cdf(level) for level in setup.levels])
        return Spec(
            RecalibrationState,
            scope=self.scope,
            index=index,
            scores=scores,
            sensitivities=[score * score * NormalDist().pdf(score) for score in scores],
            patience=self.patience,
            discount=self.discount * setup.discount,
        )


class ErrorQuantileState(Proposer):
    interval: Ends = part()
    end: int = setting()
    around_mean: bool = setting()

    def propose(self, advice: Advice, candidates: Candidates) -> None:
        interval = self.interval
        centre = advice.low[0] + advice.mean_rise(0) if self.around_mean else candidates.below[0]
        interval.place(advice, centre, -math.inf, math.inf)
        if not math.isnan(interval.ends[self.end]):
            candidates.offer(self.index, 0, interval.ends[self.end])

    def absorb(self, advice: Advice, scoring: Scoring, candidates: Candidates) -> None:
        self.interval.learn(candidates.outcome)


@dataclass(frozen=True, kw_only=True)
class ErrorQuantile(Reshaping):
    """Under pinball loss on point forecasts, add that quantile of the errors to a forecast.

    It is the end of the interval that `level=` would lay around it.

    Args:
        around: the stack's own "forecast", which the loss already pulls part of the way, or the
            experts' plain "mean".
        prior: its weight before any outcome, where the stack's own forecast has 1.

    >>> import numpy as np, hedgerow as hr
    >>> y = np.random.default_rng(0).normal(size=2000)
    >>> result = hr.combine(np.zeros((2000, 1)), y, loss="pinball:quantile=0.9")
    >>> float(np.mean(y < result.forecast).round(1))
    0.9
    """

    around: Literal["forecast", "mean"] = "forecast"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.around not in ("forecast", "mean"):
            raise unknown("centre", self.around, ("forecast", "mean"))

    def suits(self, setup: Setup) -> bool:
        pinball = setup.loss is not None and setup.loss.kind == PINBALL
        return pinball and setup.components == 1 and _level(setup) != 0.5

    def state(self, setup: Setup, index: int) -> Spec:
        level = _level(setup)
        interval = ends_spec((abs(200 * level - 100),), setup, pooled=True)
        return Spec(
            ErrorQuantileState,
            index=index,
            interval=interval,
            end=int(level > 0.5),
            around_mean=self.around == "mean",
        )


def _level(setup: Setup) -> float:
    assert setup.loss is not None
    return setup.levels[0] if setup.levels else setup.loss.quantile
