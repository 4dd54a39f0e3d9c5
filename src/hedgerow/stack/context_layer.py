"""What context adds to a stack: one more member, and one more correction if it makes any."""

import math
from typing import Any

from hedgerow._engine.advice import Advice
from hedgerow._engine.context import Context, context_reader
from hedgerow._engine.loop import Call
from hedgerow._engine.scoring import Scoring
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Record, issued, part
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Vector, float64s
from hedgerow.rules.base import Setup
from hedgerow.stack.context_regression import ContextRegression, ContextRegressionState
from hedgerow.stack.context_trust import ContextTrust, ContextTrustState
from hedgerow.stack.panel import Panel
from hedgerow.stack.residuals import Residuals

MOST_COLUMNS = 100
TRUST, REGRESSION = ContextTrust(prior=2.0), ContextRegression()


class ContextLayer(Record):
    """Does nothing, so that a job without context neither runs nor compiles the rest."""

    def read(self, call: Call, row: int) -> None:
        pass

    def weigh(self, panel: Panel) -> None:
        """Propose the last member's weights."""

    def correct(self, advice: Advice, residuals: Residuals) -> None:
        """Offer the last corrected forecast."""

    def attribute(self, residuals: Residuals, shares: Vector, causes: int) -> float:
        """Write each column's part of the offset from the address `causes` on; return their sum."""
        return 0.0

    def columns(self) -> int:
        return 0

    def vouches(self, ratio: float, is_new: bool) -> bool:
        return False

    def assess(self, panel: Panel, residuals: Residuals) -> None:
        """Take in a settled row's context."""

    def learn_weights(self, advice: Advice, panel: Panel) -> None:
        pass

    def learn_correction(self, advice: Advice, scoring: Scoring, residuals: Residuals) -> None:
        pass


@step
def _withdraw_last(options: Advice) -> None:
    for component in range(len(options.values)):
        options.values[component][len(options.awake) - 1] = math.nan


class ConvexContextLayer(ContextLayer):
    context: Context = part()
    trust: ContextTrustState = part()
    offered: bool = issued()
    """False for a row that was issued before the job had context."""

    def read(self, call: Call, row: int) -> None:
        self.offered = True
        self.context.read(call, row)

    def weigh(self, panel: Panel) -> None:
        self.trust.propose(panel, self.context)

    def columns(self) -> int:
        return len(self.context.scores)

    def vouches(self, ratio: float, is_new: bool) -> bool:
        return self.offered and self.context.vouches(ratio, is_new)

    def assess(self, panel: Panel, residuals: Residuals) -> None:
        if self.offered:
            self.context.learn()
        else:
            _withdraw_last(panel.options)
            _withdraw_last(residuals.options)

    def learn_weights(self, advice: Advice, panel: Panel) -> None:
        if self.offered:
            self.trust.absorb(advice, panel, self.context)


class CorrectingContextLayer(ConvexContextLayer):
    regression: ContextRegressionState = part()

    def correct(self, advice: Advice, residuals: Residuals) -> None:
        self.regression.columns.load(self.context)
        self.regression.columns.recall()
        self.regression.propose(advice, residuals)

    def attribute(self, residuals: Residuals, shares: Vector, causes: int) -> float:
        columns, effect, total = (
            self.regression.columns,
            self.regression.effect(residuals, shares),
            0.0,
        )
        self.regression.attribute(residuals, shares)
        for column in range(len(columns.fits)):
            float64s(causes)[column] = cause = effect * columns.gates[column] * columns.fits[column]
            total += cause
        return total

    def learn_correction(self, advice: Advice, scoring: Scoring, residuals: Residuals) -> None:
        if self.offered:
            self.regression.columns.load(self.context)
            self.regression.absorb(advice, scoring, residuals)
            self.regression.columns.remember()


def context_layer(setup: Setup, member: int, correction: int | None) -> Spec:
    """The layer whose member and correction have these places in their blends."""
    if not setup.context:
        return Spec(ContextLayer)
    parts: dict[str, Any] = {"context": context_reader(), "trust": TRUST.state(setup, member)}
    if correction is None:
        return Spec(ConvexContextLayer, **parts)
    return Spec(CorrectingContextLayer, regression=REGRESSION.state(setup, correction), **parts)
