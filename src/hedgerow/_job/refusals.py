"""Say why the compiled loop refused a row."""

from collections.abc import Sequence

import numpy as np

from hedgerow._engine import faults
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError
from hedgerow.losses import BaseLoss
from hedgerow.rules.base import Method, Setup


def _cause(value: float, loss: BaseLoss | None) -> str:
    if np.isinf(value):
        return f"{value} is infinite; leave the cell empty if there is no value"
    if abs(value) > faults.LARGEST:
        return f"{value:g} is past the limit of {faults.LARGEST:g}"
    if loss and loss.on_probabilities:
        return f"{value:g} is not a probability in [0, 1], as {loss.name} loss needs"
    return f"{value:g} is not allowed under {loss} loss, which is undefined there"


def bad_outcome(place: str, column: str, outcome: float, loss: BaseLoss | None) -> HedgerowError:
    return HedgerowError(f"{place}, column {column!r}: the outcome {_cause(outcome, loss)}.")


def refusal(
    kind: int, place: str, values: Floats, experts: Sequence[str], rule: Method, setup: Setup
) -> HedgerowError:
    """The error for a fault in the row at `place`, whose `values` are (components, experts)."""
    if kind == faults.BAD_VALUE:
        floor, ceiling = setup.loss.domain if setup.loss else (-faults.LARGEST, faults.LARGEST)
        component, expert = np.argwhere((values < floor) | (values > ceiling))[0]
        cause = _cause(values[component, expert], setup.loss)
    elif kind == faults.BAD_PROBABILITIES:
        totals = np.where(np.isnan(values).all(axis=0), 1, values.sum(axis=0))
        expert = np.abs(totals - 1).argmax()
        cause = f"the probabilities sum to {totals[expert]:g}, not 1"
        cause = "some classes have no probability" if np.isnan(totals[expert]) else cause
    elif kind == faults.ASLEEP:
        expert = np.isnan(values).any(axis=0).argmax()
        cause = f"the expert is asleep, and {rule.name} needs every expert in every row"
    elif kind == faults.OUT_OF_RANGE:
        expert = np.nanargmax(np.abs(values[0] - (np.nanmean(values) if setup.loss else 0.5)))
        seen = f"; they run from {np.nanmin(values):g} to {np.nanmax(values):g} here"
        cause = f"{rule.name} needs {rule.assumption}{'' if setup.loss else seen}"
    elif kind == faults.LATE:
        return HedgerowError(
            f"{place}: {rule.name} cannot run with a delay; it needs each outcome before the next "
            "forecast."
        )
    else:
        return HedgerowError(f"{place}: the loss {setup.loss} or its gradient is not finite.")
    return HedgerowError(f"{place}, column {experts[expert]!r}: {cause}.")
