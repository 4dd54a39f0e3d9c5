"""The losses by which forecasts are judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow._engine.faults import LARGEST
from hedgerow._engine.loop import Call, Task
from hedgerow._engine.memory import Memory
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.scoring import (
    ABSOLUTE,
    CUSTOM,
    LOG,
    LOG_WEALTH,
    PERCENTAGE,
    PINBALL,
    SQUARE,
    Scoring,
)
from hedgerow._jit.compiler import function_address
from hedgerow._jit.lanes import first, spread
from hedgerow._jit.layout import Spec, planned
from hedgerow._jit.records import part, setting
from hedgerow._jit.vectors import float64s
from hedgerow._util.arrays import Floats
from hedgerow._util.checks import number, split_spec
from hedgerow.errors import HedgerowError, unknown

Function = Callable[[float, float], float]

# On votes coded 0 and 1, a mistake is an absolute error.
_KINDS = {
    "square": SQUARE,
    "absolute": ABSOLUTE,
    "percentage": PERCENTAGE,
    "pinball": PINBALL,
    "log": LOG,
    "brier": SQUARE,
    "zero_one": ABSOLUTE,
    "log_wealth": LOG_WEALTH,
}
_PARAMETERS = {"pinball": "quantile", "log": "clip"}


@dataclass(frozen=True)
class BaseLoss:
    """A built-in loss, and what every loss can do."""

    name: str
    quantile: float = 0.5
    clip: float = 1e-15
    convex: bool = True
    functions: tuple[Function, Function | None] | None = None

    def __str__(self) -> str:
        parameter = None if self.functions else _PARAMETERS.get(self.name)
        if parameter is None or getattr(self, parameter) == getattr(BaseLoss, parameter):
            return self.name
        return f"{self.name}:{parameter}={getattr(self, parameter)!r}"

    @property
    def kind(self) -> int:
        return CUSTOM if self.functions else _KINDS[self.name]

    @property
    def has_gradient(self) -> bool:
        return self.functions is None or self.functions[1] is not None

    @property
    def on_probabilities(self) -> bool:
        return not self.functions and self.name in ("log", "brier")

    @property
    def on_votes(self) -> bool:
        return not self.functions and self.name == "zero_one"

    @property
    def domain(self) -> tuple[float, float]:
        """The least and the largest forecast that the loss takes."""
        if self.on_probabilities or self.on_votes:
            return 0.0, 1.0
        return (1 / LARGEST if self.kind == LOG_WEALTH else -LARGEST), LARGEST

    def part(self, levels: Sequence[float] = (), classes: bool = False, tie: int = 1) -> Spec:
        """The compiled form, for one value a row, quantiles at `levels`, or classes."""
        value, gradient = (_address(each) for each in self.functions or (None, None))
        return Spec(
            Scoring,
            kind=self.kind,
            levels=levels or [self.quantile],
            clip=self.clip,
            classes=classes,
            tie=tie,
            probabilities=self.on_probabilities,
            custom_value=value,
            custom_gradient=gradient,
        )

    def value(self, forecast: ArrayLike, outcome: ArrayLike) -> Floats:
        """The loss of each forecast; the arguments broadcast, and NaN gives NaN."""
        return self._evaluate(forecast, outcome, False)

    def gradient(self, forecast: ArrayLike, outcome: ArrayLike) -> Floats:
        """A subgradient of the loss with respect to each forecast."""
        if not self.has_gradient:
            raise HedgerowError(f"The loss {self.name!r} was given no gradient.")
        return self._evaluate(forecast, outcome, True)

    def _evaluate(self, forecast: ArrayLike, outcome: ArrayLike, slopes: bool) -> Floats:
        forecasts, outcomes = np.broadcast_arrays(forecast, outcome)
        values, outcomes = (np.array(a, np.float64, order="C") for a in (forecasts, outcomes))
        memory = Memory(_evaluator(self, slopes))
        memory.run(Schedule.immediate(values.size), results=values, outcomes=outcomes)
        return values


class Loss(BaseLoss):
    """Your own loss: `value(forecast, outcome)`, and its `gradient` with respect to the forecast.

    Only a convex loss gets the gradient trick and a bound.

    Args:
        value: a function from two floats to one, which Numba can compile.
        gradient: likewise. Giving it declares the loss convex, unless `convex=False`.
        convex: whether the loss is convex in the forecast.
        name: what summaries call it; by default the function's name.

    Example:
        >>> import hedgerow as hr
        >>> quartic = hr.Loss(lambda x, y: (x - y) ** 4, lambda x, y: 4 * (x - y) ** 3)
        >>> hr.combine([[1, 3], [1, 3]], [1, 1], rule="mlpoly", loss=quartic).forecast
        array([2., 1.])
    """

    def __init__(
        self,
        value: Function,
        gradient: Function | None = None,
        *,
        convex: bool | None = None,
        name: str | None = None,
    ) -> None:
        function_address(value, "A loss")
        _address(gradient)
        super().__init__(
            name or str(getattr(value, "__name__", "custom")),
            convex=gradient is not None if convex is None else convex,
            functions=(value, gradient),
        )


def _address(function: Function | None) -> int:
    return 0 if function is None else function_address(function, "A loss or its gradient")


class _Evaluating(Task):
    """Replaces each forecast by its loss or slope."""

    scoring: Scoring = part()
    slopes: bool = setting()

    def issue(self, call: Call, row: int) -> int:
        values, outcome = float64s(call.results), float64s(call.outcomes)[row]
        if values[row] != values[row] or outcome != outcome:
            values[row] = np.nan
        elif self.slopes:
            values[row] = self.scoring.slope(values[row], outcome, 0)
        else:
            values[row] = first(self.scoring.value(spread(values[row]), outcome, 0))
        return 0


@planned
def _evaluator(loss: BaseLoss, slopes: bool) -> Spec:
    return Spec(_Evaluating, axes={"components": 1}, scoring=loss.part(), slopes=slopes)


def as_loss(loss: str | BaseLoss) -> BaseLoss:
    """The loss that a name such as `"pinball:quantile=0.9"` stands for."""
    if isinstance(loss, BaseLoss):
        return loss
    if not isinstance(loss, str):
        raise HedgerowError(f"loss must be a name or an hr.Loss, not {loss!r}.")
    name, parameters = split_spec(loss)
    name = name.replace("-", "_")
    if name not in _KINDS:
        raise unknown("loss", name, _KINDS)
    found = BaseLoss(name)
    for key, value in parameters.items():
        if key != _PARAMETERS.get(name):
            raise unknown(f"parameter of {name} loss", key, filter(None, [_PARAMETERS.get(name)]))
        checked: Any = number(key, value, below=1 if key == "quantile" else 0.5)
        found = replace(found, **{key: checked})
    return found
