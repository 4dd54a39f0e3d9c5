"""The plain data that a report is made from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from hedgerow._job.labels import series_label
from hedgerow._scores.scoresheet import Scoresheet
from hedgerow._scores.significance import Gain
from hedgerow._scores.totals import Totals
from hedgerow._util.arrays import Codes, Floats, Ticks
from hedgerow.errors import unknown

Kind = Literal["values", "probabilities", "votes", "wealth", "losses"]
Reader = Callable[[Ticks], Floats]
"""Gives some rows of a table that may be too large to copy whole."""

_CELLS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Band:
    label: str
    low: Floats
    high: Floats


@dataclass(frozen=True, kw_only=True)
class View:
    """A run of `combine` or `allocate`. Arrays by row include those that a state remembers."""

    kind: Kind
    summary: Mapping[str, Any]
    experts: Sequence[str]
    series: Sequence[Any]
    totals: Totals
    """Of the rows on which forecasters are ranked."""
    best: int | None
    """The expert to beat."""
    by_series: bool = False
    """Whether losses are compared within each series, so that large series do not decide."""
    gain_on: Callable[[int], Gain]
    """The combination against `MEAN`, `MEDIAN`, or `EXPERTS` plus an expert's index."""
    history: Scoresheet | None = None
    """For `combine`: the scores of all rows, those that the state remembers too."""
    first_horizon: int = 1
    cell: Callable[[str, int], str] = lambda _, row: f"as in row {row + 1}"
    """The input's text in a column and row."""
    regrets: Floats
    bounds: Floats | None
    resumed: bool = False
    corrected: bool = False
    """Whether forecasts hold more than the weighted experts."""

    order: Ticks
    """The rows to draw, by time and then by issue time."""
    times: Floats
    dated: bool = False
    """Whether `times` are microseconds since 1970, rather than numbers."""
    time_name: str
    series_of_row: Codes
    regret: Floats
    values: Reader
    """Each expert's forecast or loss, NaN when it is asleep."""
    weights: Reader | None

    lines: Mapping[str, Floats]
    """By label: the forecast, each class's probability, or the loss that was paid."""
    bands: Sequence[Band] = ()
    """The widest first."""
    outcomes: Floats = field(default_factory=lambda: np.empty(0))
    labels: Sequence[str] = ()
    """The class or vote that each code in `outcomes` stands for."""

    @property
    def is_panel(self) -> bool:
        return len(self.series) > 1

    @property
    def scored_rows(self) -> int:
        return int(self.totals.rows.sum())

    @property
    def has_sleepers(self) -> bool:
        """Whether some expert sat out some of the scored rows."""
        return bool((self.totals.expert_rows.sum(axis=0) < self.scored_rows).any())

    @property
    def final_regrets(self) -> Floats:
        """Each series' regret against its best expert; NaN if it has learned nothing."""
        return np.asarray(np.fmax.reduce(self.regrets, axis=1))

    @property
    def row_noun(self) -> str:
        return "round" if self.kind == "losses" else "row"

    @property
    def plain_name(self) -> str:
        """What one would do with the experts, without learning."""
        return "plain majority" if self.kind == "votes" else "plain mean"

    def series_name(self, index: int) -> str:
        return series_label(self.series[index])

    def find_series(self, name: object) -> int | None:
        """The index of a series, named as in the input; None stands for all."""
        if name is None:
            return None
        names = [series_label(each) for each in self.series]
        if series_label(name) not in names:
            raise unknown("series", name, filter(None, names))
        return names.index(series_label(name))

    def rows_of(self, series: int | None) -> Ticks:
        if series is None:
            return self.order
        return np.extract(self.series_of_row[self.order] == series, self.order)


def slices(rows: int, width: int) -> Iterator[slice]:
    """Cut a table into pieces that are cheap to copy."""
    size = max(_CELLS_AT_ONCE // width, 1)
    return (slice(start, start + size) for start in range(0, rows, size))
