"""Rows as a job takes them, whether they came from arrays, a dataframe or a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from hedgerow._engine.source import Source
from hedgerow._util.arrays import Codes, Flags, Floats, Ticks
from hedgerow.alerts import Alert

T = TypeVar("T", bound=tuple[Any, ...])
# Joins the values of several key columns into one name.
SEPARATOR = "\x1f"


class Clock(Protocol):
    """A column of times, as `tables.times.Times` describes it."""

    @property
    def ticks(self) -> Ticks: ...
    @property
    def offsets(self) -> Ticks | None: ...
    @property
    def kind(self) -> str: ...
    @property
    def missing(self) -> Flags | None: ...


class Outcomes(NamedTuple):
    """Versions of outcomes, in any order."""

    series: Codes
    time: Ticks
    known: Ticks
    """When each was published; `FOREVER` if it has no date, which makes it the latest."""
    value: Floats

    def where(self, chosen: Flags) -> "Outcomes":
        return Outcomes(
            self.series[chosen], self.time[chosen], self.known[chosen], self.value[chosen]
        )


def joined(parts: Sequence[T]) -> T:
    """Named tuples of columns as one."""
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(kw_only=True)
class Batch:
    """One call's rows. Sources have a column for each of the job's experts, in its order."""

    source: Source
    outcomes: Floats
    inputs: dict[str, Source] = field(default_factory=dict)
    """The inputs of `_engine/rows.py` that the rows have."""
    series: Codes | None = None
    """Each row's index into `series_names`; None for a single series."""
    series_names: Sequence[str] = ("",)
    pool_names: Sequence[str] = ("",)
    """The pool of each of `series_names`."""
    time: Clock | None = None
    """Without it, a series' rows are counted in the order given."""
    issued: Clock | None = None
    known: Clock | None = None
    truth: Callable[[list[str]], Outcomes] | None = None
    retractions: Callable[[list[str]], Outcomes] | None = None
    """Each looks up all that a second table says of the job's series, which it is given as pool
    and series joined by `SEPARATOR`. With `truth`, `outcomes` is only a sample of that."""
    alerts: list[Alert] = field(default_factory=list)
    """What a person should know about how the rows were read."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each unused column is not an expert."""
    place: Callable[[int], str] | None = None
    """Describes a row for a message, if there is more to say than its number."""

    @classmethod
    def empty(cls, components: int, experts: int) -> "Batch":
        source = Source(np.empty((0, components, experts)))
        return cls(source=source, outcomes=np.empty(0), series_names=(), pool_names=())

    def describe(self, row: int) -> str:
        return f"Row {row + 1}{self.place(row) if self.place else ''}"
