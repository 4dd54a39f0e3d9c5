"""The one channel for everything that a person should look at."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from hedgerow.errors import HedgerowWarning


@dataclass(frozen=True)
class Alert:
    """Something about a run that a person should look at. The manual lists the kinds.

    `series`, `time` and `expert` say where, or are None. An alert about many rows names the first.

    Example:
        >>> import hedgerow as hr
        >>> result = hr.combine([[1.0, 3.0], [None, None]], [2.0, None])
        >>> [alert.kind for alert in result.alerts]
        ['no_forecast']
    """

    kind: str
    message: str
    series: str | tuple[str, ...] | None = None
    time: datetime | float | None = None
    expert: str | None = None

    def __str__(self) -> str:
        return self.message

    def as_dict(self) -> dict[str, Any]:
        """The alert as JSON data."""
        time = self.time.isoformat() if isinstance(self.time, datetime) else self.time
        series = list(self.series) if isinstance(self.series, tuple) else self.series
        return vars(self) | {"series": series, "time": time}


_collected: ContextVar[list[Alert] | None] = ContextVar("alerts", default=None)


@contextmanager
def collecting() -> Iterator[list[Alert]]:
    """While open, `alert` adds to the list that this yields. Nested ones share the outer list."""
    found = _collected.get()
    found = [] if found is None else found
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)


def alert(kind: str, message: str, **where: Any) -> None:
    """Add an alert to the run under way. Outside a run, as in `read_table`, it is a warning."""
    if (found := _collected.get()) is None:
        warnings.warn(message, HedgerowWarning, stacklevel=2)
    else:
        found.append(Alert(kind, message, **where))
