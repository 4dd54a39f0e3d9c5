"""The value and gradient of each loss, as compiled steps."""

from hedgerow._engine.advice import Advice
from hedgerow._engine.faults import LARGEST
from hedgerow._jit.lanes import Lanes, apply, first, is_number, log, maximum, spread, where
from hedgerow._jit.records import Record, scratch, setting
from hedgerow._jit.steps import rare
from hedgerow._jit.vectors import Vector, blocks

SQUARE, ABSOLUTE, PERCENTAGE, PINBALL, LOG, LOG_WEALTH, CUSTOM = range(7)
# A forecast this close to its outcome, relative to the experts' size, is on the loss's kink.
_ROUNDING = 2e-15


class Scoring(Record):
    """A loss. Over several components it is their sum for classes, and their mean for quantiles."""

    kind: int = setting()
    levels: Vector = setting("components")
    """Each component's quantile level, for pinball loss."""
    clip: float = setting()
    classes: bool = setting()
    """Whether components are classes, and the outcome is the index of one."""
    probabilities: bool = setting()
    tie: float = setting()
    """Which of the votes 0 and 1 wins a tie."""
    custom_value: int = setting()
    custom_gradient: int = setting()
    components: Vector = scratch("components")
    """Only its length is used: a kernel knows if that is 1, and then has no test for classes."""

    def admits(self, outcome: float) -> bool:
        if self.probabilities and not self.classes:
            return 0 <= outcome <= 1
        return abs(outcome) <= LARGEST and (outcome != 0 or self.kind != PERCENTAGE)

    def target(self, outcome: float, component: int) -> float:
        """What one component should have been."""
        if len(self.components) == 1 or not self.classes:
            return outcome
        return 1.0 if outcome == component else 0.0

    def value(self, forecast: Lanes, target: float, component: int) -> Lanes:
        kind, error = self.kind, forecast - target
        if kind == SQUARE:
            return error * error
        if kind == ABSOLUTE:
            return abs(error)
        if kind == PINBALL:
            level = self.levels[component]
            return maximum((1 - level) * error, -level * error)
        if kind == PERCENTAGE:
            return abs(error) / abs(target)
        return self.costly_value(forecast, target)

    @rare
    def costly_value(self, forecast: Lanes, target: float) -> Lanes:
        kind, error = self.kind, forecast - target
        if kind == CUSTOM:
            return apply(self.custom_value, forecast, target)
        if kind == LOG_WEALTH:
            return -log(forecast)
        # Shrinking towards the middle, unlike clamping, keeps the loss convex.
        loss, clip = 0.0 * error, self.clip
        if target > 0:
            loss -= target * log(clip + (1 - 2 * clip) * forecast)
        if target < 1 and not self.classes:
            loss -= (1 - target) * log(clip + (1 - 2 * clip) * (1 - forecast))
        return loss

    def slope(self, forecast: float, target: float, component: int) -> float:
        """A subgradient of `value`."""
        kind = self.kind
        if kind == SQUARE:
            return 2 * (forecast - target)
        if kind == PINBALL:
            return float((target < forecast) - self.levels[component])
        if kind == ABSOLUTE or kind == PERCENTAGE:  # noqa: SIM109
            sign = 1.0 * (forecast > target) - 1.0 * (forecast < target)
            return sign if kind == ABSOLUTE else sign / abs(target)
        if kind == CUSTOM:
            return float(first(apply(self.custom_gradient, forecast, target)))
        if kind == LOG_WEALTH:
            return -1 / forecast
        clip, shrink = self.clip, 1 - 2 * self.clip
        missed = 0.0 if self.classes else (1 - target) / (clip + shrink * (1 - forecast))
        return shrink * (missed - target / (clip + shrink * forecast))

    def share(self, forecast: Vector) -> float:
        """The weight of each component in the row's loss."""
        if len(forecast) == 1 or self.classes:
            return 1.0
        given = 0
        for component in range(len(forecast)):
            given += forecast[component] == forecast[component]
        return 1 / given

    def loss_of(self, forecast: Vector, outcome: float) -> float:
        """The loss of a forecast, over the components that it has."""
        total = 0.0
        for component in range(len(forecast)):
            if forecast[component] == forecast[component]:
                lanes = spread(forecast[component])
                total += first(self.value(lanes, self.target(outcome, component), component))
        return total * self.share(forecast)

    def expert_losses(self, advice: Advice, mixed: Vector, outcome: float, out: Vector) -> None:
        """Fill `out` with each expert's loss. Where one gave no value, `mixed` stands in."""
        share, started = self.share(mixed), False
        for component in range(len(mixed)):
            values, own = advice.values[component], mixed[component]
            target = self.target(outcome, component)
            if own == own:
                for k in blocks(out):
                    given = where(is_number(values[k]), values[k], own)
                    loss = share * self.value(given, target, component)
                    out[k] = out[k] + loss if started else loss
                started = True

    def slope_at(self, advice: Advice, forecast: float, outcome: float, component: int) -> float:
        # Rounding must not choose the side of a kink, or units and column order would.
        target = self.target(outcome, component)
        size = max(abs(advice.low[component]), abs(advice.high[component]))
        on_kink = self.kind <= PINBALL and abs(forecast - target) <= _ROUNDING * size
        return self.slope(target if on_kink else forecast, target, component)

    def linearised(self, advice: Advice, mixed: Vector, outcome: float, out: Vector) -> None:
        """The gradient trick: each expert's loss to first order around `mixed`, less its own."""
        share, started = self.share(mixed), False
        for component in range(len(mixed)):
            values, own = advice.values[component], mixed[component]
            if own == own:
                slope = share * self.slope_at(advice, own, outcome, component)
                for k in blocks(out):
                    loss = where(is_number(values[k]), slope * (values[k] - own), 0)
                    out[k] = out[k] + loss if started else loss
                started = True
