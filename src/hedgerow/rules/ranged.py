"""Rules that need to know how far apart the losses can be."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round, RuleState
from hedgerow._jit.records import kept, setting
from hedgerow._util.arrays import Floats
from hedgerow.rules.base import Rule, Setup


class RangedState(RuleState):
    adapts: bool = setting()
    scale: float = kept()
    """The loss range: as given, or the largest spread so far if it `adapts`."""
    rescaled: bool = kept()
    """Whether some round was learned under a smaller range."""

    def widen(self, round: Round) -> None:
        if self.adapts and round.spread > self.scale:
            self.rescaled = self.rescaled or self.scale > 0
            self.scale = round.spread


class NormalisedState(RangedState):
    """For rules whose steps need regrets in [-1, 1], and so divide them by the range."""

    def admits(self, round: Round) -> bool:
        return self.adapts or round.spread <= self.scale * (1 + 1e-9) + 1e-15 * abs(round.least)

    def update(self, round: Round) -> None:
        self.widen(round)
        if round.spread > 0:
            self.advance(round)

    def advance(self, round: Round) -> None:
        raise NotImplementedError


def range_values(loss_range: float | None, setup: Setup) -> dict[str, Any]:
    """Bare losses have range 1 by default; forecasts' losses show theirs as they come."""
    adapts = loss_range is None and setup.loss is not None
    return {"adapts": adapts, "scale": 0.0 if adapts else loss_range or 1.0}


def in_range_units(certificate: Floats, state: Snapshot) -> Floats:
    """Scale a certificate on normalised regrets. Its proof needs one range throughout."""
    return np.where(state.rescaled > 0, np.nan, certificate * state.scale)


@dataclass(frozen=True, kw_only=True)
class RangedRule(Rule):
    """A rule with a `loss_range`: a promise that no round's losses differ by more."""

    loss_range: float | None = None
    assumption = (
        "no round's losses to differ by more than loss_range (for bare losses, 1 by default)"
    )

    def __post_init__(self) -> None:
        # Its square must be a float too.
        self.check("loss_range", optional=True, above=1e-140, below=1e140)

    def values(self, setup: Setup) -> dict[str, Any]:
        return range_values(self.loss_range, setup)
