"""Assemble a rule and a run's setup into something the engine runs, and read its standing."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.allocating import Allocating
from hedgerow._engine.memory import Memory, Snapshot, restored
from hedgerow._engine.screened import combining_spec
from hedgerow._engine.tally import Tally
from hedgerow._jit.layout import Layout, Spec, planned
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError
from hedgerow.rules.base import Method, Rule, Setup


@planned
def task_layout(rule: Method, setup: Setup) -> Spec:
    """The task that combines forecasts under `setup.loss`, or without one allocates on losses."""
    rule.validate(setup)
    axes = {"experts": setup.experts, "components": setup.components, "context": setup.context}
    advice, tally = setup.advice(), Spec(Tally, discount=setup.discount)
    if setup.loss:
        return combining_spec(
            screen=getattr(rule, "screen", None),
            axes=axes,
            advice=advice,
            tally=tally,
            scoring=setup.scoring(),
            learner=rule.learner(setup),
            votes=setup.loss.on_votes,
            seed=-1 if setup.seed is None else setup.seed,
        )
    if not isinstance(rule, Rule):
        raise HedgerowError(f"{rule.name} needs forecasts and outcomes: use it with combine.")
    mixer = rule.mixer(setup)
    return Spec(Allocating, axes=axes, advice=advice, tally=tally, mixer=mixer, votes=rule.votes)


def with_newcomers(rule: Method, setup: Setup, count: int) -> Setup:
    """The setup once `count` more experts have joined, each with the mean prior weight."""
    if not rule.takes("sleeping"):
        raise HedgerowError(f"{rule.name} needs every expert in every row, so none can join later.")
    prior = setup.prior and setup.prior + (sum(setup.prior) / setup.experts,) * count
    return replace(setup, experts=setup.experts + count, prior=prior)


def moved(memory: Memory, layout: Layout) -> Memory:
    """The same memory under a layout with more experts, or with other settings."""
    return restored(layout, memory.counts(), memory.pool_of, memory.export())


@dataclass(frozen=True)
class Regrets:
    """Regrets and their bounds, by series and expert. NaN marks an expert that never woke."""

    memory: Memory
    rule: Method
    setup: Setup
    lapsed: bool = False
    """Whether a newcomer has voided the proof."""

    @cached_property
    def regrets(self) -> Floats:
        regrets = Snapshot(self.memory).tally.regret
        return np.where(np.isinf(regrets), np.nan, regrets)

    @cached_property
    def discounted_regrets(self) -> Floats:
        if self.setup.discount == 1:
            return self.regrets
        return np.where(np.isnan(self.regrets), np.nan, Snapshot(self.memory).tally.discounted)

    @cached_property
    def discounted_bounds(self) -> Floats | None:
        loss, drawn = self.setup.loss, self.setup.seed is not None
        counts_mistakes = isinstance(self.rule, Rule) and self.rule.votes
        # A vote rule's proof is about its majority; any other's is about a draw from its weights.
        covered = not loss or (drawn != counts_mistakes if loss.on_votes else loss.convex)
        if self.lapsed or not covered:
            return None
        bounds = self.rule.bounds(Snapshot(self.memory, "learner." if loss else ""), self.setup)
        if bounds is None or not np.isfinite(bounds).any():
            return None
        # A proof covers the forecasts of a replay, not those that were given before it.
        bounds = bounds + Snapshot(self.memory).tally.excess
        # Some certificates are attained exactly, so rounding must not leave them a hair short.
        bounds = bounds + 1e-12 * np.abs(bounds)
        return np.where(np.isnan(self.regrets) | np.isinf(bounds), np.nan, bounds)

    @cached_property
    def bounds(self) -> Floats | None:
        if self.discounted_bounds is None or self.setup.discount == 1:
            return self.discounted_bounds
        # The proof covers only the discounted regret; what was forgotten is added as it occurred.
        return self.discounted_bounds + np.maximum(self.regrets - self.discounted_regrets, 0)

    @cached_property
    def bound(self) -> float | None:
        """The bound for each series' best expert; the largest of them if there are several."""
        if self.bounds is None:
            return None
        series = np.flatnonzero(~np.isnan(self.regrets).all(axis=1))
        if not len(series):
            return 0.0
        bound = max(
            self.bounds[series, np.nanargmax(regrets[series], axis=1)].max()
            for regrets in (self.regrets, self.discounted_regrets)
        )
        return None if np.isnan(bound) else float(bound)


def carried_forward(regret: Floats, starts: NDArray[np.integer] | int = 0) -> Floats:
    """Give a row that taught nothing the regret before it; `starts` is each row's first peer."""
    source = np.maximum.accumulate(np.where(np.isnan(regret), -1, np.arange(len(regret))))
    return np.where(source >= starts, regret[source], 0.0)
