"""The last layer of a stack on quantiles, as the rest of the stack and its own parts see it."""

from dataclasses import dataclass

from hedgerow._engine.advice import Advice
from hedgerow._engine.scoring import Scoring
from hedgerow._jit.records import Record, issued, kept, part, scratch, setting
from hedgerow._jit.vectors import Vector
from hedgerow.rules.base import Setup
from hedgerow.stack.panel import Panel
from hedgerow.stack.parts import Component


@dataclass(frozen=True, kw_only=True)
class Reshaping(Component):
    """A correction that moves each quantile by itself. Other kinds of forecast ignore it."""

    def suits(self, setup: Setup) -> bool:
        """Whether it has anything to do in this run."""
        return len(setup.levels) > 1


class LastLayer(Record):
    """Does nothing, which is all that a stack without reshapings needs."""

    def apply(self, advice: Advice, panel: Panel, mixed: Vector, offset: Vector) -> None:
        """Move the forecast in `mixed`, and add each move to `offset`."""

    def before(self, mixed: Vector) -> Vector:
        """The row's forecast as it was before `apply`."""
        return mixed

    def absorb(self, advice: Advice, scoring: Scoring, panel: Panel, mixed: Vector) -> float:
        """Learn the outcome that `panel` has assessed; return the widest regret to an option."""
        return 0.0

    def charge(self, weight: float) -> None:
        """Count that row in the layer's blend, with the weight that the other layers give it."""


class Candidates(Record):
    """What the reshapings of a stack share: their inputs, and the forecasts that they offer."""

    options: Advice = part()
    """The forecast of the layer below, then each reshaping's."""
    levels: Vector = setting("components")
    negative: bool = kept()
    """Whether the series has had a negative forecast or outcome."""
    below: Vector = issued("components")
    """The forecast of the layer below. It is NaN at a level that nobody gave."""
    say: Vector = scratch()
    """Each expert's prior weight, times how awake it is."""
    shares: Vector = scratch("options")
    """Each option's share of the final forecast."""
    outcome: float = scratch()

    def offer(self, index: int, level: int, value: float) -> None:
        """Set one quantile of an option. A series that was never negative stays so."""
        self.options.values[level][index] = value if self.negative or not value < 0 else 0.0
