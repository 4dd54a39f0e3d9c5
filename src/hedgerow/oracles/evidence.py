"""The rows of a run that can be scored, with every series in order of time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._api.allocation import Allocation
from hedgerow._api.result import Result
from hedgerow._engine.scoring import LOG
from hedgerow._scores.significance import GainTest
from hedgerow._scores.totals import COMBINED
from hedgerow._util.arrays import Flags, Floats
from hedgerow.errors import HedgerowError
from hedgerow.oracles.objective import Objective
from hedgerow.rules.base import Setup


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the experts said and what happened. For bare losses, `values` are the losses."""

    setup: Setup
    size: int
    """How many rows the input has."""
    rows: NDArray[np.intp]
    """Where the scored rows lie in the input."""
    starts: NDArray[np.intp]
    """Where each series after the first begins among the scored rows."""
    values: Floats
    """(rows, components, experts); NaN is an expert asleep."""
    outcomes: Floats
    test: GainTest
    """For losses in the order of `rows`."""

    @classmethod
    def of(cls, run: Result | Allocation) -> "Evidence":
        size, setup, suspect = len(run.regret), run._standing.setup, None
        if isinstance(run, Allocation):
            source, outcomes, series = run._source, run.loss, np.zeros(size, np.int32)
            order = run._losses.order if run._losses else None
            rows = np.arange(size) if order is None else order
            times, overlap = rows.argsort(), 0.0
        else:
            sheet, source = run._scored.sheet, run._scored.run.batch.source
            outcomes = np.where(np.isnan(sheet.losses[:, COMBINED]), np.nan, sheet.outcomes)
            series, times, overlap = sheet.column("series"), sheet.column("time"), sheet.overlap
            rows = np.lexsort([sheet.column("issued"), times, series])
            suspect = sheet.suspects("expert_marks")
        rows = rows[(source.has_values() & ~np.isnan(outcomes))[rows]]
        if not len(rows):
            raise HedgerowError("No row has both a forecast and an outcome: nothing can be scored.")
        values = np.ascontiguousarray(source.take(rows))
        if suspect is not None:
            values = np.where(suspect[rows, None], np.nan, values)
        if setup.classes:
            values /= values.sum(axis=1, keepdims=True)
        starts = np.flatnonzero(np.diff(series[rows])) + 1
        return cls(
            setup, size, rows, starts, values, outcomes[rows], GainTest(times[rows], overlap)
        )

    @cached_property
    def awake(self) -> Flags:
        return ~np.isnan(self.values)

    @cached_property
    def filled(self) -> Floats:
        """`values`, with the mean (or the majority) of the awake experts in a sleeper's place."""
        if self.awake.all():
            return self.values
        mean = self.mix(np.ones(self.setup.experts))
        if self.setup.loss and self.setup.loss.on_votes:
            mean = np.where(mean == 0.5, self.setup.tie, mean.round())
        return np.where(self.awake, self.values, mean[:, :, None])

    def mix(self, weights: Floats) -> Floats:
        """The weighted mean of the awake experts, as (rows, components)."""
        mass = np.einsum("rck,k->rc", self.awake, weights)
        return np.asarray(np.nan_to_num(self.values) @ weights / np.where(mass > 0, mass, np.nan))

    @cached_property
    def cells(self) -> Flags:
        """The components of each row that the loss looks at."""
        if self.setup.classes and self.setup.loss and self.setup.loss.kind == LOG:
            return np.asarray(self.outcomes[:, None] == np.arange(self.setup.classes))
        return np.asarray(self.awake.any(axis=2))

    def in_cells(self, values: NDArray[Any]) -> NDArray[Any]:
        """Merge the first two axes, of rows and components, into one of cells."""
        return values.reshape(-1, *values.shape[2:]) if self.cells.all() else values[self.cells]

    @cached_property
    def objective(self) -> Objective:
        assert self.setup.loss is not None
        row, component = np.nonzero(self.cells)
        targets = (
            1.0 * (self.outcomes[row] == component) if self.setup.classes else self.outcomes[row]
        )
        if not self.setup.levels:
            return Objective.of(self.setup.loss, targets)
        levels, counts = np.array(self.setup.levels)[component], self.cells.sum(axis=1)[row]
        return Objective(self.setup.loss, targets, ((1 - levels) / counts, levels / counts))

    def losses(self, forecasts: Floats) -> Floats:
        """Each row's loss, for forecasts shaped (rows, components) or like `values`."""
        if self.setup.loss is None:
            return forecasts[:, 0]
        losses = self.objective.value(self.in_cells(forecasts).T).T
        if len(losses) == len(forecasts):
            return losses
        counts = self.cells.sum(axis=1)
        return np.add.reduceat(losses, counts.cumsum() - counts)

    @cached_property
    def expert_losses(self) -> Floats:
        """(rows, experts): the loss of following an expert, or the others while it sleeps."""
        return self.losses(self.filled)

    def scatter(self, values: NDArray[Any], filler: float = np.nan) -> NDArray[Any]:
        """Put the scored rows' `values` back in the input's order."""
        scattered = np.full((self.size, *values.shape[1:]), filler)
        scattered[self.rows] = values
        return scattered
