"""The errors and warnings that hedgerow raises on purpose."""

import difflib
from collections.abc import Iterable


class HedgerowError(ValueError):
    """Input, a setting or a file that hedgerow refuses. The message says why.

    Example:
        >>> import hedgerow as hr
        >>> try:
        ...     hr.FixedShare(alpha=2)
        ... except hr.HedgerowError as error:
        ...     print(error)
        FixedShare's alpha must be a number above 0 and below 1, not 2.
    """


class StateError(HedgerowError):
    """A saved state that is damaged, too new, in use, or contradicted by the settings.

    Example:
        >>> import hedgerow as hr
        >>> first = hr.combine([[1, 2]], [1], rule="mlpoly")
        >>> try:
        ...     hr.combine([[1, 2]], [1], rule="boa", resume=first)
        ... except hr.StateError:
        ...     print("A running job keeps its rule.")
        A running job keeps its rule.
    """


class HedgerowWarning(UserWarning):
    """Something was left out of a run that otherwise succeeded."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names, for a message."""
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def unknown(kind: str, name: object, choices: Iterable[str]) -> HedgerowError:
    """The error for a name that is not among `choices`, with the likeliest one suggested."""
    choices = list(choices)
    close = difflib.get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return HedgerowError(
        f"Unknown {kind} {name!r}.{hint} Choose from: {listing(choices, 25) or 'none'}."
    )
