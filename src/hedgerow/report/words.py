"""Numbers as a reader wants them."""

import math

MINUS = "\N{MINUS SIGN}"


def number(value: float | None) -> str:
    """About four significant digits."""
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    text = f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:z.4g}"
    return text.replace("-", MINUS)


def percent(share: float) -> str:
    """Never 0% or 100% unless it is exactly that."""
    if 0 < share < 0.001:
        return f"{100 * share:.1g}%".replace("-", MINUS)
    if 0.999 < share < 1:
        return ">99.9%"
    if share > 1e4:
        return f"{100 * share:.1e}%"
    whole = share == 0 or 0.1 <= share <= 0.99 or share >= 1
    return f"{share:,.0%}" if whole else f"{share:.1%}"


def signed(excess: float, relative: bool) -> str:
    """A difference in loss, as a share or in the loss's own unit."""
    if math.isnan(excess):
        return number(excess)
    sign = "+" if excess > 0 else MINUS if excess < 0 else ""
    return sign + (percent if relative else number)(abs(excess))
