"""Rules and losses as text: `hedge:eta=0.5`, and the checks that their parameters share."""

import math
import re
from numbers import Integral, Real
from typing import Any

from hedgerow.errors import HedgerowError


def split_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Turn `name:key=value,key=value` into the name and its parameters."""
    name, _, rest = spec.partition(":")
    parameters = {}
    for item in filter(str.strip, re.split("[,;]", rest)):
        key, equals, value = item.partition("=")
        if not equals:
            raise HedgerowError(f"In {spec!r}, write each parameter as name=value, not {item!r}.")
        parameters[key.strip().lower()] = _value(value.strip())
    return name.strip().lower(), parameters


def _value(text: str) -> Any:
    if "/" in text:
        return tuple(_value(item) for item in text.split("/"))
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def number(
    name: str, value: Any, *, above: float = 0, below: float = math.inf, at_most: float = math.nan
) -> float:
    """`value` as a float, if it is a number within the range."""
    real = isinstance(value, Real) and not isinstance(value, bool)
    if real and above < value and (value < below if math.isnan(at_most) else value <= at_most):
        return float(value)
    upper = f"below {below:g}" if below < math.inf else "finite"
    upper = upper if math.isnan(at_most) else f"at most {at_most:g}"
    raise HedgerowError(f"{name} must be a number above {above:g} and {upper}, not {value!r}.")


def whole(name: str, value: Any, *, least: int = 0) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) < 2**62:
        return int(value)
    raise HedgerowError(f"{name} must be a whole number of at least {least}, not {value!r}.")
