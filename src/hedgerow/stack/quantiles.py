"""The layer that blends a stack's quantiles with reshapings of them, and `Auto`'s own."""

import math
from collections.abc import Sequence
from typing import Any

from hedgerow._engine.advice import Advice
from hedgerow._engine.scoring import Scoring
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Record, kept, part
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.rules.adahedge import AdaHedge
from hedgerow.rules.base import Setup
from hedgerow.stack.blend import Blend
from hedgerow.stack.calibration import ErrorQuantile, Recalibration
from hedgerow.stack.level_weights import LevelWeights
from hedgerow.stack.linear_pool import LinearPool
from hedgerow.stack.panel import Panel, widest_among
from hedgerow.stack.parts import Proposer, chain
from hedgerow.stack.reshaping import Candidates, LastLayer, Reshaping
from hedgerow.stack.rounds import rounds

RESHAPINGS: tuple[Reshaping, ...] = (
    LevelWeights(prior=7.0),
    LinearPool(prior=9.0),
    Recalibration(prior=3.0),
    ErrorQuantile(around="forecast", prior=3.0),
    ErrorQuantile(around="mean", prior=3.0),
)
# The layer's AdaHedge starts from a mixability gap of this many usual rounds' losses.
START_GAP = 3.0


class Progress(Record):
    rows: float = kept()
    """How many the open round has had."""
    started: bool = kept()
    """Whether the pool has had an outcome."""


class QuantileLayer(LastLayer):
    """AdaHedge over the forecast of the layer below and each reshaping of it."""

    candidates: Candidates = part()
    reshapings: Proposer = part()
    blend: Blend = part()
    progress: Progress = part()

    def apply(self, advice: Advice, panel: Panel, mixed: Vector, offset: Vector) -> None:
        candidates, shares = self.candidates, self.blend.shares
        options = candidates.options
        if self.progress.rows or not self.blend.ready:
            self.open_round()
        for k in blocks(shares):
            candidates.shares[k] = shares[k]
        for k in blocks(panel.say):
            candidates.say[k] = panel.say[k]
        for level in range(len(mixed)):
            candidates.below[level] = mixed[level]
            candidates.negative = candidates.negative or advice.low[level] < 0
            for k in blocks(shares):
                options.values[level][k] = mixed[level]
        self.reshapings.propose(advice, candidates)
        for level in range(len(mixed)):
            move = 0.0
            for option in range(1, len(shares)):
                # With nothing learned, the forecast is the plain average that users expect.
                if not self.progress.started:
                    options.values[level][option] = mixed[level]
                move += shares[option] * (options.values[level][option] - mixed[level])
            mixed[level] += move
            offset[level] += move

    def open_round(self) -> None:
        # A hub's round has hundreds of rows that err together, and AdaHedge would leap to the
        # leader of a few weeks. A larger gap lowers its rate, and still bounds the regret.
        rule: Any = self.blend.rounds.rule
        rule.gap_sum = max(rule.gap_sum, START_GAP * max(self.progress.rows, 1.0))
        self.progress.rows = 0.0
        self.blend.refresh()

    def before(self, mixed: Vector) -> Vector:
        return self.candidates.below

    def absorb(self, advice: Advice, scoring: Scoring, panel: Panel, mixed: Vector) -> float:
        candidates, excess, outcome = self.candidates, self.blend.excess, panel.outcome
        candidates.outcome, candidates.negative = outcome, candidates.negative or outcome < 0
        self.reshapings.absorb(advice, scoring, candidates)
        scoring.expert_losses(candidates.options, mixed, outcome, excess)
        paid = scoring.loss_of(mixed, outcome)
        return widest_among(excess, self.blend.rounds.everyone, paid)

    def charge(self, weight: float) -> None:
        self.blend.charge(weight)
        self.progress.rows, self.progress.started = self.progress.rows + (weight > 0), True


def last_layer(reshapings: Sequence[Reshaping], setup: Setup) -> Spec:
    """The layer in which AdaHedge blends a stack's forecast with these reshapings of it."""
    if not reshapings:
        return Spec(LastLayer)
    assert setup.loss is not None
    priors = [1.0, *(each.prior for each in reshapings)]
    over_options = {"experts": len(priors)}
    options = Spec(Advice, axes=over_options, floor=-math.inf, ceiling=math.inf, classes=False)
    return Spec(
        QuantileLayer,
        axes={"options": len(priors)},
        candidates=Spec(Candidates, options=options, levels=setup.levels or [setup.loss.quantile]),
        reshapings=chain(reshapings, setup, first=1),
        blend=Spec(
            Blend, axes=over_options, scope="pool", rounds=rounds(AdaHedge(), setup, priors, 1.0)
        ),
        progress=Spec(Progress, scope="pool"),
    )
