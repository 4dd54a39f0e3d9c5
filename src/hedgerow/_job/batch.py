"""Rows as a job takes them, whether they came from arrays, a dataframe or a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from hedgerow._engine.source import Source
from hedgerow._util.arrays import Codes, Flags, Floats, Ticks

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


@dataclass(kw_only=True)
class Batch:
    """One call's rows. Sources have a column for each of the job's experts, in its order."""

    source: Source
    outcomes: Floats
    inputs: dict[str, Source] = field(default_factory=dict)
    """Those of the engine's `ROW_INPUTS` that the rows have."""
    series: Codes | None = None
    """Each row's index into `series_names`; None for a single series."""
    series_names: Sequence[str] = ("",)
    pool_names: Sequence[str] = ("",)
    """The pool of each of `series_names`."""
    time: Clock | None = None
    """Without it, a series' rows are counted in the order given."""
    issued: Clock | None = None
    known: Clock | None = None
    truth: Callable[[list[str], Ticks], tuple[Floats, Ticks | None]] | None = None
    """Looks up the outcomes, and when they were known, of earlier rows. It is given each row's
    pool and series, joined by `SEPARATOR`, and its time."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each unused column is not an expert."""
    place: Callable[[int], str] | None = None
    """Describes a row for a message, if there is more to say than its number."""

    def describe(self, row: int) -> str:
        return f"Row {row + 1}{self.place(row) if self.place else ''}"
