"""Bernstein Online Aggregation, in its scale-free form and as in the paper."""

import math
from dataclasses import dataclass
from typing import Any

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round, RuleState, best_awake
from hedgerow._jit.lanes import Lanes, exp, maximum, sqrt, sum_of, where
from hedgerow._jit.records import kept, scratch
from hedgerow._jit.vectors import Block, Vector, blocks
from hedgerow._util.arrays import Floats
from hedgerow.rules.base import Setup
from hedgerow.rules.ranged import RangedRule
from hedgerow.rules.second_order import SecondOrderState, second_order_certificate


class ScaleFreeBOAState(RuleState):
    variance: Vector = kept(decay=2)
    corrected: Vector = kept(decay=1)
    """Regret less its second-order correction."""
    rates: Vector = scratch()
    scores: Vector = scratch()

    def weigh(self, awake: Vector, out: Vector) -> None:
        prior, rates, scores, untried = self.prior, self.rates, self.scores, 0.0
        for k in blocks(out):
            tried = self.variance[k] > 0
            rates[k] = where(tried, 1 / sqrt(2.2 * self.variance[k]), 0)
            scores[k] = where(tried, rates[k] * self.corrected[k], -math.inf)
            untried += where(tried, 0, awake[k])
        # Beside an awake expert that keeps its prior, the sleepers' share of the rest matters.
        mixed = sum_of(untried) > 0
        best, mass, total = best_awake(scores, prior if mixed else awake), 0.0, 0.0
        for k in blocks(out):
            out[k] = where(rates[k] > 0, prior[k] * rates[k] * exp(scores[k] - best), 0)
            mass += where(rates[k] > 0, prior[k], 0)
            total += out[k]
        if mixed:
            share = sum_of(mass) / sum_of(total)
            for k in blocks(out):
                out[k] = where(rates[k] > 0, share * out[k], prior[k])

    def update(self, round: Round) -> None:
        for k in blocks(self.variance):
            regret = round.regrets[k]
            self.variance[k] += regret * regret
            correction = regret * regret / sqrt(2.2 * self.variance[k])
            self.corrected[k] += where(self.variance[k] > 0, regret - correction, 0)


class PaperBOAState(SecondOrderState):
    corrected: Vector = kept()

    def rate(self, variance: Lanes) -> Lanes:
        return sqrt(self.complexity / maximum(variance, 4 * self.complexity))

    def next_score(self, k: Block, regret: Lanes, before: Lanes, after: Lanes) -> Lanes:
        self.corrected[k] += regret - before * regret * regret
        return after * self.corrected[k]


@dataclass(frozen=True, kw_only=True)
class BOA(RangedRule):
    """Exponential weights on regret with a second-order correction, at a rate for each expert.

    Guarantee: none for the default, scale-free form. With `loss_range`, regret to each expert of
    the order of sqrt(V ln K), where V is the summed squared regret to it.

    Pick it: for forecasts, when you want smooth weights that never reach 0, or to match opera.

    Paper: Wintenberger (2017), "Optimal learning with Bernstein online aggregation".

    Args:
        loss_range: a promise that no round's losses differ by more. Giving it selects the paper's
            form.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.BOA())
        >>> run.weights[-1].round(2)
        array([0.32, 0.67, 0.01])
    """

    @property
    def State(self) -> type[RuleState]:  # type: ignore[override]
        return ScaleFreeBOAState if self.loss_range is None else PaperBOAState

    def takes(self, mode: str) -> bool:
        return super().takes(mode) or self.loss_range is None

    def values(self, setup: Setup) -> dict[str, Any]:
        return {} if self.loss_range is None else super().values(setup)

    def certificate(self, state: Snapshot) -> Floats | None:
        return None if self.loss_range is None else second_order_certificate(state)
