"""The settings that a hub's columns imply, and its combination in the caller's kind of table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgerow._job.batch import Batch
from hedgerow._job.inputs import check_size
from hedgerow._job.job import Job
from hedgerow.errors import HedgerowError, listing
from hedgerow.losses import as_loss
from hedgerow.tables.batches import Stacked
from hedgerow.tables.experts import NOT_NAMED
from hedgerow.tables.frames import Frame
from hedgerow.tables.hubs.folder import ValueLimits, read_model_output, read_value_limits
from hedgerow.tables.hubs.tasks import (
    HORIZON,
    ISSUED_COLUMNS,
    TARGET,
    VALUE,
    Hub,
    outcomes_for,
    read_hub,
    task_ids,
)
from hedgerow.tables.libraries import Table, as_table
from hedgerow.tables.long import LongTable
from hedgerow.tables.request import Request
from hedgerow.tables.settling import as_polars, read_batch
from hedgerow.tables.truth import OUTCOME_COLUMNS, TIME_COLUMNS

# A reference date is not a cutoff: its own outcome is reported after the round has closed.
DEFAULT_DELAY = 1


@dataclass(frozen=True)
class Submission:
    """Makes a result's hubverse rows."""

    hub: Hub
    limits: Sequence[ValueLimits]
    like: Table
    """A table of the kind that the caller gave."""

    def __call__(self, result: Any) -> Any:
        values = result.forecast.reshape(self.hub.asked.shape).copy()
        for limits in self.limits:
            limits.impose(self.hub.tasks, values)
        rows = self.hub.submission(values)
        if self.limits and all(limits.whole for limits in self.limits):
            rows = rows.cast({VALUE: pl.Int64})
        return _converted(rows, self.like)


def _converted(rows: pl.DataFrame, like: Table) -> Any:
    return like.imitating(rows, [name for name in rows.columns if name != VALUE])


def read_hub_batch(source: Any, request: Request) -> tuple[Job, Batch, Frame, Submission]:
    """`source` is a folder or a hubverse table. The frame that comes back has a row a task."""
    folder = source if isinstance(source, Path) else None
    long = read_model_output(folder) if folder else LongTable(as_polars(source))
    check_size(len(long.frame), 1)
    if request.outcomes is not None or request.setting("level"):
        raise HedgerowError("A hub's outcomes come as `truth`, and its intervals as quantiles.")
    request = _with_roles(request, long.frame.columns)
    loss, target, known = (request.setting(name) for name in ("loss", "target", "known"))
    hub = read_hub(
        long,
        time=request.setting("time"),
        loss=loss and loss.name,
        output_type=request.setting("hub"),
        ids=request.setting("quantiles") or request.setting("classes", ()),
        target=target if target in long.frame.columns else None,
        known=known if known in long.frame.columns else None,
    )
    truth = None
    if request.truth is not None:
        table = as_polars(request.truth, task_ids(long.frame.columns))
        _check_targets(hub.tasks, table)
        truth = outcomes_for(hub.output_type, table, target or "y")
    elif request.saved is None and target not in long.frame.columns:
        raise HedgerowError("A hub's outcomes are in its target data: pass it as truth (--truth).")
    request = _with_shape(request, hub, None if truth is None else truth[0].frame)
    series = request.setting("series", ())
    # A task id that a target does not use is empty, and still tells series apart.
    unused = [name for name in series if name in hub.tasks and hub.tasks[name].has_nulls()]
    tasks = hub.tasks.with_columns(pl.col(unused).cast(pl.String).fill_null(""))

    experts = request.among(hub.models)
    chosen = [hub.models.index(name) for name in experts]
    values = hub.forecasts if experts == hub.models else hub.forecasts.take(chosen, axis=2)
    job, batch = read_batch(
        Frame(tasks), replace(request, experts=None), truth, Stacked(values, experts)
    )
    unchosen = [name for name in hub.models if name not in experts]
    batch.left_out = dict.fromkeys(unchosen, NOT_NAMED)
    job.ignored = sorted({*job.ignored, *unchosen} - {*experts})
    batch.place = _Task(hub.tasks)
    like = as_table(as_table(hub.tasks if folder else source).rows(np.empty(0, np.int64)))
    limits = read_value_limits(folder, hub.output_type) if folder else []
    limits = [each for each in limits if each.rows_of(hub.tasks).any()]
    return job, batch, Frame(_converted(hub.tasks, like)), Submission(hub, limits, like)


def _with_roles(request: Request, columns: Sequence[str]) -> Request:
    """Name the time, the issue time and any outcome column, unless the caller or the state has."""

    def usual(names: Sequence[str]) -> str | None:
        return next((name for name in names if name in columns), None)

    time = request.setting("time") or (usual(TIME_COLUMNS),)
    if not set(time) <= set(columns):
        raise HedgerowError(
            f"Which of {listing(task_ids(columns))} is the date that a row forecasts? Name it as "
            "`time` (--time), or add a column 'target_end_date'."
        )
    roles = {"time": time, "issued": request.setting("issued", usual(ISSUED_COLUMNS))}
    if request.truth is None and request.saved is None:
        roles["target"] = request.setting("target", usual(OUTCOME_COLUMNS))
    return request.giving(**{role: name for role, name in roles.items() if name})


def _check_targets(tasks: pl.DataFrame, truth: pl.DataFrame) -> None:
    if TARGET in tasks and TARGET not in truth and tasks[TARGET].n_unique() > 1:
        raise HedgerowError(
            f"The forecasts have the targets {listing(tasks[TARGET].unique().sort())}, and the "
            f"truth has no column {TARGET!r} to say which it measures. Add one."
        )


def _with_shape(request: Request, hub: Hub, truth: pl.DataFrame | None) -> Request:
    """The remaining settings of a new job: all other task ids tell its series apart."""
    settings: dict[str, Any] = {"hub": hub.output_type}
    if request.saved and request.saved.has_run:
        return request.giving(**settings)
    if hub.output_type in ("quantile", "pmf"):
        settings["classes" if hub.output_type == "pmf" else "quantiles"] = tuple(hub.ids)
    elif hub.output_type == "median" and not request.saved:
        settings["loss"] = as_loss("absolute")
    taken = {*request.setting("time"), request.setting("issued")}
    # A class can depend on the horizon, as a change since the reference date does.
    by_horizon = truth is None or (HORIZON in truth and truth[HORIZON].count() > 0)
    if request.setting("issued") and not (hub.output_type == "pmf" and by_horizon):
        taken.add(HORIZON)
    series = tuple(name for name in task_ids(hub.schema.names()) if name not in taken)
    # Targets may keep different calendars, and a delay counts the steps of a pool.
    pool = (TARGET,) if TARGET in series else ()
    defaults = {"series": series, "pool": pool, "delay": DEFAULT_DELAY}
    return replace(request, given=defaults | settings | dict(request.given))


@dataclass(frozen=True)
class _Task:
    tasks: pl.DataFrame

    def __call__(self, row: int) -> str:
        ids = ", ".join(
            f"{name} {value}" for name, value in self.tasks.row(row, named=True).items()
        )
        return f" of the tasks ({ids})"
