"""`combine` on a Spark or Dask dataframe, and what it returns."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import polars as pl
import pyarrow as pa

from hedgerow._job.inputs import is_path
from hedgerow._job.job import Job
from hedgerow._job.settings import Settings
from hedgerow._util.atomic import PathLike
from hedgerow.alerts import Alert
from hedgerow.errors import HedgerowError, StateError, listing
from hedgerow.integrations.distributed import partition
from hedgerow.integrations.distributed.partition import Output
from hedgerow.integrations.distributed.plan import Plan, make_plan
from hedgerow.integrations.distributed.state_table import BLOBS, blank_job
from hedgerow.tables.frames import Frame
from hedgerow.tables.request import Request


class Engine(Protocol):
    """What a library of distributed dataframes must do."""

    name: str

    def owns(self, table: Any) -> bool:
        """Whether this is one of the library's dataframes."""

    def empty(self, table: Any) -> Any:
        """A local table with the same columns and no rows."""

    def apply(self, plan: Plan, output: Output, table: Any, state: Any) -> Any:
        """Bring each pool's rows and state into one partition, for `run_partition`."""

    def collect(self, table: Any) -> pa.Table:
        """Compute a small table."""

    def first_header(self, state: Any) -> bytes | None:
        """The header of any one row of a state table."""

    def read(self, path: str, beside: Any) -> Any:
        """A saved state table, to be used with the table `beside`."""

    def write(self, state: Any, path: str) -> None:
        """Save a state table as a new folder, whole or not at all."""


@dataclass(eq=False, repr=False)
class LazyResult:
    """A combination that is still to be computed. Each table is lazy, and a pass of its own."""

    engine: Engine
    plan: Plan
    source: Any
    earlier: Any
    """The state table that the run goes on from, if any."""

    @property
    def experts(self) -> list[str]:
        return list(self.plan.job.experts)

    @property
    def settings(self) -> Settings:
        return self.plan.job.settings

    @cached_property
    def table(self) -> Any:
        """The input with the forecast's columns added. Its rows come in any order."""
        return self._apply(partition.forecasts(self.plan, list(map(str, self.source.columns))))

    @cached_property
    def weight_table(self) -> Any:
        """The input's key and time columns, then each expert's weight."""
        if not self.plan.options["keep_weights"]:
            raise HedgerowError("The weights were not kept: leave keep_weights on.")
        return self._apply(partition.weights(self.plan))

    @cached_property
    def state(self) -> Any:
        """A table with a row for each pool, from which `combine(resume=)` goes on."""
        return self._apply(partition.state(self.plan))

    @cached_property
    def scores(self) -> dict[str, float]:
        """Mean losses: "hedgerow", each expert's, "mean" and "median". Reading it runs the job."""
        parts = pl.DataFrame(self.engine.collect(self._apply(partition.totals())))
        totals = parts.group_by("name", maintain_order=True).sum()
        return {name: loss / rows if rows else math.nan for name, loss, rows in totals.iter_rows()}

    @cached_property
    def alerts(self) -> list[Alert]:
        """Everything about this run that a person should look at. Reading it runs the job."""
        return partition.read_alerts(self.engine.collect(self._apply(partition.alerts())))

    def save(self, path: PathLike) -> None:
        """Run the job, and write `state` as Parquet to a folder that does not exist yet."""
        self.engine.write(self.state, os.fspath(path))

    def _apply(self, output: Output) -> Any:
        return self.engine.apply(self.plan, output, self.source, self.earlier)

    def __repr__(self) -> str:
        left_out = f"; left out: {listing(self.plan.left_out)}" if self.plan.left_out else ""
        return (
            f"LazyResult({self.settings.rule.name} on {self.engine.name}, pooled by "
            f"{listing(self.plan.keys)}; experts: {listing(self.experts)}{left_out})"
        )


def combine_lazily(
    engine: Engine, table: Any, request: Request, resume: Any, options: Mapping[str, Any]
) -> LazyResult:
    """Plan a run. No row is read, except one header of a state table."""
    if not engine.owns(table):
        raise HedgerowError(f"Pass a plain {engine.name} dataframe, not a {type(table)}.")
    empty = Frame(engine.empty(table))
    if resume is None:
        return LazyResult(engine, make_plan(empty, request, options, engine.name), table, None)
    saved, state = _resumed(engine, resume, table, request.given.get("loss"))
    saved.has_run_elsewhere = True
    plan = make_plan(empty, replace(request, saved=saved), options, engine.name)
    return LazyResult(engine, plan, table, state)


def _resumed(engine: Engine, resume: Any, table: Any, loss: Any) -> tuple[Job, Any]:
    if isinstance(resume, LazyResult) and engine.owns(resume.source):
        return resume.plan.job.copy(), resume.state
    state = engine.read(os.fspath(resume), table) if is_path(resume) else resume
    if not engine.owns(state) or not set(BLOBS) <= set(state.columns):
        raise StateError(
            f"On {engine.name}, resume takes an earlier {engine.name} result, its `state` table, "
            "or the folder that it was saved to."
        )
    if (header := engine.first_header(state)) is None:
        raise StateError("The state table has no rows. To start afresh, leave resume out.")
    job = blank_job(header, loss)
    if missing := [key for key in job.settings.pool if key not in state.columns]:
        raise StateError(f"The state table has lost its key column {listing(missing)}.")
    return job, state


def occupied(path: str) -> StateError:
    """The error for saving over a state, which tables that are still lazy may need."""
    return StateError(
        f"{path} exists. Save each run's state to a new folder: lazy tables may still read the old."
    )
