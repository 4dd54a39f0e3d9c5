"""Hazan and Kale's rule: Hedge that also punishes an expert's variation."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from hedgerow._engine.mixer import Round
from hedgerow._engine.source import Source
from hedgerow._jit.records import kept, scratch, setting
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.errors import HedgerowError
from hedgerow.rules.base import Rule, Setup
from hedgerow.rules.exponential import mixability_gap, ratio
from hedgerow.rules.small_loss import UnitLossRule, UnitLossState


class HazanKaleState(UnitLossState):
    eta: float = setting()
    totals: Vector = kept()
    surrogate: Vector = scratch()

    def rate(self) -> float:
        return ratio(self.eta, self.scale)

    def update(self, round: Round) -> None:
        mixability_gap(self.prior, self.gaps, self.rate(), round)
        self.widen(round)
        penalty = 4 * self.eta / self.scale if self.scale > 0 else 0.0
        for k in blocks(self.totals):
            loss = round.least + round.losses[k]
            swing = loss - self.totals[k] / (self.rounds + 1)
            self.surrogate[k] = round.losses[k] + penalty * swing * swing
            self.totals[k] += loss
        self.add_losses(self.surrogate)


@dataclass(frozen=True, kw_only=True)
class HazanKale(UnitLossRule):
    """Hedge on each loss plus a penalty for straying from the expert's own mean.

    Guarantee: none is claimed.

    Pick it: to reproduce experiments. `eta="hindsight"` tunes on the whole table of losses, which
    only `allocate` allows.

    Paper: Hazan and Kale (2010), "Extracting certainty from uncertainty: regret bounded by
    variation in costs".

    Args:
        eta: the learning rate; or `"hindsight"`, which tunes it on the whole table, for
            experiments.
        loss_range: a promise that no round's losses differ by more. By default it is 1 for bare
            losses, and in `combine` the largest spread so far.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.HazanKale())
        >>> run.weights[-1].round(2)
        array([0.38, 0.36, 0.25])
    """

    eta: float | Literal["hindsight"] = 0.1

    State = HazanKaleState

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.eta != "hindsight":
            self.check("eta")

    def values(self, setup: Setup) -> dict[str, Any]:
        if self.eta == "hindsight":
            raise HedgerowError("HazanKale's eta='hindsight' looks ahead: only allocate takes it.")
        return super().values(setup) | {"eta": self.eta}

    def tuned(self, source: Source) -> Rule:
        if self.eta != "hindsight":
            return self
        losses = source.take(slice(None))[:, 0] / (self.loss_range or 1.0)
        if not np.isfinite(losses).all():
            raise HedgerowError("HazanKale's eta='hindsight' needs a finite loss in every cell.")
        totals, rounds = losses.cumsum(axis=0), np.arange(1, len(losses) + 1)[:, None]
        variation = np.square(losses).cumsum(axis=0) - np.square(totals) / rounds
        largest = variation[totals == totals.min(axis=1, keepdims=True)].max()
        tuned = math.sqrt(ratio(math.log(losses.shape[1]), 4 * largest))
        return replace(self, eta=min(0.1, tuned) or 0.1)
