"""Numbers and names as a reader wants them."""

import math

from hedgerow.summary import _COUNTS as COUNTS
from hedgerow.summary import counted as count
from hedgerow.summary import printable as printable

__all__ = ["COUNTS", "count", "number", "percent", "printable", "shortened", "signed"]

_MINUS = "\N{MINUS SIGN}"


def number(value: float | None) -> str:
    """About four significant digits."""
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    text = f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"
    return text.replace("-", _MINUS)


def percent(share: float) -> str:
    """Never 0% or 100% unless it is exactly that."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    whole = share in (0, 1) or 0.1 <= share <= 0.99 or share > 1
    return f"{share:,.0%}" if whole else f"{share:.1%}"


def signed(excess: float, relative: bool) -> str:
    """A difference in loss, as a share or in the loss's own unit."""
    if math.isnan(excess):
        return number(excess)
    sign = "+" if excess > 0 else _MINUS if excess < 0 else ""
    if relative and 0 < abs(excess) < 0.001:
        return f"{sign}{100 * abs(excess):.1g}%"
    return sign + (percent if relative else number)(abs(excess))


def shortened(name: str, most: int = 32) -> str:
    """Keep both ends of a long name, since either may be what tells it from the others."""
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
