"""What `Auto` adds for quantile forecasts."""

from collections.abc import Sequence

from hedgerow._jit.layout import Spec
from hedgerow.rules.base import Rule, Setup
from hedgerow.stack.reshaping import LastLayer, Reshaping

RESHAPINGS: tuple[Reshaping, ...] = ()


def last_layer(reshapings: Sequence[Reshaping], top: Rule, setup: Setup) -> Spec:
    """The layer in which `top` blends a stack's forecast with these reshapings of it."""
    return Spec(LastLayer)
