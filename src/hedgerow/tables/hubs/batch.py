"""The settings that a hub's columns imply, and its combination in the caller's kind of table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgerow._job.batch import Batch
from hedgerow._job.inputs import check_excluded, check_size
from hedgerow._job.job import Job
from hedgerow._util.names import matches
from hedgerow.errors import HedgerowError, listing
from hedgerow.losses import as_loss
from hedgerow.tables.batches import Stacked
from hedgerow.tables.choosing import EXCLUDED
from hedgerow.tables.experts import NOT_NAMED
from hedgerow.tables.frames import Frame
from hedgerow.tables.hubs.columns import (
    HORIZON,
    MODEL,
    ORACLE,
    OUTCOME,
    OUTPUT_ID,
    OUTPUT_TYPE,
    ROUND,
    TARGET,
    VALUE,
    standard_names,
    task_ids,
)
from hedgerow.tables.hubs.config import HubConfig, hub_root, read_config
from hedgerow.tables.hubs.dates import Calendar, read_calendar
from hedgerow.tables.hubs.folder import list_model_files, read_model_files
from hedgerow.tables.hubs.submission import within_limits
from hedgerow.tables.hubs.target_data import (
    as_of_deadline,
    find_target_data,
    outcomes_for,
    read_truth,
    with_time,
)
from hedgerow.tables.hubs.tasks import POINTS, Hub, describe_task, read_hub
from hedgerow.tables.libraries import Table, as_table
from hedgerow.tables.long import LongTable
from hedgerow.tables.request import Request
from hedgerow.tables.settling import as_polars, read_batch

# A reference date is not a cutoff: its own outcome is reported after the round has closed.
DEFAULT_DELAY = 1
# The output types that one job can combine, in order of preference.
_OUTPUT_TYPES = ("quantile", "pmf", *POINTS)
_TYPES_OF_LOSS = {
    "pinball": ("quantile",),
    "log": ("pmf",),
    "brier": ("pmf",),
    "square": ("mean", "median"),
}


@dataclass(frozen=True)
class HubRows:
    """Makes a result's hubverse rows."""

    hub: Hub
    config: HubConfig | None
    schema: pl.Schema
    spelling: Mapping[str, str]
    """The caller's name for each column."""
    like: Table
    """A table of the kind that the caller gave."""

    def __call__(self, result: Any) -> Any:
        values, whole = result.forecast.reshape(self.hub.asked.shape), False
        if self.config:
            values, whole = within_limits(values, self.hub.tasks, self.hub.output_type, self.config)
        types = dict(self.schema)
        types[VALUE] = types[VALUE] if types[VALUE].is_float() else pl.Float64()
        types[VALUE] = pl.Int64() if whole else types[VALUE]
        text_first = pl.Float64 if types[OUTPUT_ID].is_numeric() else pl.String
        rows = self.hub.rows(values).with_columns(pl.col(OUTPUT_ID).cast(text_first))
        return self.converted(rows.select(pl.col(name).cast(each) for name, each in types.items()))

    def converted(self, rows: pl.DataFrame) -> Any:
        typed = [self.spelling[name] for name in rows.columns if name in self.spelling]
        typed = [name for name in typed if name != self.spelling.get(VALUE)]
        return self.like.imitating(rows.rename(dict(self.spelling), strict=False), typed)


def read_hub_batch(source: Any, request: Request) -> tuple[Job, Batch, Frame, HubRows]:
    """`source` is a folder or a hubverse table. The frame that comes back has a row a task."""
    if request.outcomes is not None or request.setting("level"):
        raise HedgerowError("A hub's outcomes come as `truth`, and its intervals as quantiles.")
    root = hub_root(source) if isinstance(source, Path) else None
    config = read_config(root) if root else None
    long, spelling = _read_rows(source, config)
    columns, everyone = long.frame.columns, long.names(MODEL)[0]
    if not request.saved:
        check_excluded(request.exclude, everyone)
    if request.truth is None and request.saved is None:
        usual = next((name for name in ("y", OUTCOME, ORACLE) if name in columns), None)
        request = (
            request.giving(target=usual) if usual and not request.setting("target") else request
        )
    target, known = (request.setting(name) for name in ("target", "known"))
    carried = {"outcome": target, "known": known}
    carried = {role: name for role, name in carried.items() if name in columns}
    schema = long.frame.drop(MODEL, *carried.values()).schema

    named_time = next(iter(request.setting("time", ())), None)
    long, output_type, left_out = _of_one_type(_of_target(long, target), request)
    long, calendar, request = _dated(long, config, request, left_out)
    ids = request.setting("quantiles") or request.setting("classes", ())
    hub = read_hub(long, output_type, ids, **carried)
    truth = None
    if "outcome" not in carried:
        table = _truth_of(hub, root, request)
        if table is not None and len(request.setting("time")) == 1:
            table = with_time(table, request.setting("time")[0], config, named_time)
        if table is not None:
            _check_targets(hub.tasks, table)
            column = target if target in table or not _is_target(long, target) else None
            truth = outcomes_for(hub, as_of_deadline(table, config), column or "y")
    job, batch = hub_batch(_of_experts(hub, request, everyone), calendar, config, truth, request)
    unchosen = [name for name in hub.models if name not in request.among(everyone)]
    reasons = {name: EXCLUDED if matches(name, request.exclude) else NOT_NAMED for name in unchosen}
    batch.left_out = reasons | left_out
    job.ignored = sorted({*job.ignored, *unchosen} - {*request.among(everyone)})
    like = as_table(as_table(hub.tasks if root else source).rows(np.empty(0, np.int64)))
    render = HubRows(hub, config, schema, spelling, like)
    return job, batch, Frame(render.converted(hub.tasks)), render


def hub_batch(
    hub: Hub,
    calendar: Calendar,
    config: HubConfig | None,
    truth: tuple[LongTable, str] | None,
    request: Request,
) -> tuple[Job, Batch]:
    """A job and its batch, in which all of `hub`'s models are experts."""
    request = _with_shape(request, hub, calendar, config, None if truth is None else truth[0].frame)
    series = request.setting("series", ())
    # A task id that a target does not use is empty, and still tells series apart.
    unused = [name for name in series if name in hub.tasks and hub.tasks[name].has_nulls()]
    tasks = hub.tasks.with_columns(pl.col(unused).cast(pl.String).fill_null(""))
    request = replace(request, experts=None, exclude=())
    job, batch = read_batch(Frame(tasks), request, truth, Stacked(hub.forecasts, hub.models))
    batch.place = _Task(hub.tasks)
    return job, batch


def _read_rows(source: Any, config: HubConfig | None) -> tuple[LongTable, Mapping[str, str]]:
    """The rows under the hubverse's column names, and the caller's name for each column."""
    if isinstance(source, Path):
        long = read_model_files(list_model_files(source), config)
        return long, config.spelling if config else {}
    table = as_polars(source)
    check_size(len(table), 1)
    names = standard_names(table.columns)
    if MODEL not in names.values():
        raise HedgerowError(
            f"Hubverse rows need a {MODEL!r} column to be combined. A single model's file has "
            "none: give the hub's model-output folder instead."
        )
    return LongTable(table.rename(names)), {standard: own for own, standard in names.items()}


def _is_target(long: LongTable, name: str | None) -> bool:
    """Whether `name` is one of the hub's targets, and so not the name of a column of outcomes."""
    if not name or name == "y" or name in long.frame or TARGET not in long.frame:
        return False
    return bool((long.frame[TARGET].cast(pl.String) == name).any())


def _of_target(long: LongTable, name: str | None) -> LongTable:
    if not _is_target(long, name):
        return long
    return long.keep((long.frame[TARGET].cast(pl.String) == name).fill_null(False))


def _of_one_type(long: LongTable, request: Request) -> tuple[LongTable, str, dict[str, str]]:
    """The rows of the job's output type, or else of the type that suits the loss."""
    check_size(len(long.frame), 1)
    types, wanted, loss = long.frame[OUTPUT_TYPE], request.setting("hub"), request.setting("loss")
    uniform = not types.has_nulls() and (types == types[0]).all()
    present = sorted(map(str, types.head(1) if uniform else types.unique()))
    suited = _TYPES_OF_LOSS.get(loss.name, POINTS) if loss else _OUTPUT_TYPES
    choices = (wanted,) if wanted else suited
    chosen = next((name for name in choices if name in present), None)
    if chosen is None:
        purpose = f"for {loss.name} loss" if loss and not wanted else "to combine"
        raise HedgerowError(
            f"No rows have an output type {purpose}: {listing(choices)}. "
            f"The table has {listing(present)}. `ensemble` combines every type."
        )
    left_out = {f"{name} rows": "another output type" for name in present if name != chosen}
    return long if uniform else long.keep((types == chosen).fill_null(False)), chosen, left_out


def _dated(
    long: LongTable, config: HubConfig | None, request: Request, left_out: dict[str, str]
) -> tuple[LongTable, Calendar, Request]:
    """The rows that forecast a date, and the request with the columns of both dates named."""
    table, frame = long.frame, Frame(long.frame)
    time = tuple(filter(None, map(frame.find, request.setting("time", ()))))
    issued = request.setting("issued")
    calendar = read_calendar(table, config, issued and frame.find(issued), next(iter(time), None))
    if calendar.time is None:
        raise HedgerowError(
            f"Which of {listing(task_ids(table.columns))} is the date that a row forecasts? Name "
            "it as `time` (--time), or add a column 'target_end_date'."
        )
    roles: dict[str, Any] = {"time": time if len(time) > 1 else (calendar.time,)}
    resumed = request.saved and request.saved.has_run
    if calendar.issued and (frame.find(issued) if issued else not resumed):
        roles["issued"] = calendar.issued
    elif not (issued or resumed or request.setting("delay")) and _has_several(table, HORIZON):
        raise HedgerowError(
            f"Which of {listing(task_ids(table.columns))} is the date of the round? Without it, "
            "a far horizon would learn from the future. Name it as `issued` (--issued)."
        )
    long = replace(long, frame=table.with_columns(**calendar.derived))
    dated = long.frame.select(pl.all_horizontal(pl.col(roles["time"]).is_not_null())).to_series()
    if not dated.any():
        raise HedgerowError(f"No row to combine has a {listing(roles['time'])}.")
    if not dated.all():
        left_out["rows without a date"] = "only `ensemble` combines them"
    return long.keep(dated), calendar, request.giving(**roles)


def _has_several(table: pl.DataFrame, name: str) -> bool:
    return name in table and table[name].drop_nulls().n_unique() > 1


def _truth_of(hub: Hub, root: Path | None, request: Request) -> pl.DataFrame | None:
    """The caller's truth, or else the target data in the hub's folder."""
    if request.truth is not None:
        return read_truth(request.truth, hub.tasks.columns)
    if found := find_target_data(root) if root else []:
        oracles = [table for table in found if ORACLE in standard_names(table.columns).values()]
        series = [table for table in found if not any(table is each for each in oracles)]
        chosen = (oracles or series) if hub.output_type == "pmf" else (series or oracles)
        return read_truth(pl.concat(chosen, how="diagonal_relaxed"), hub.tasks.columns)
    if request.saved is None:
        raise HedgerowError("A hub's outcomes are in its target data: pass it as truth (--truth).")
    return None


def _check_targets(tasks: pl.DataFrame, truth: pl.DataFrame) -> None:
    if TARGET not in truth and _has_several(tasks, TARGET):
        raise HedgerowError(
            f"The forecasts have the targets {listing(tasks[TARGET].unique().sort())}, and the "
            f"truth has no column {TARGET!r} to say which it measures. Name that target as the "
            "second argument (--target)."
        )


def _of_experts(hub: Hub, request: Request, everyone: Sequence[str]) -> Hub:
    """The chosen models. One that was named, but gave only other output types, is asleep."""
    experts = request.among(hub.models if request.experts is None else everyone)
    if not {*experts} & {*hub.models} and not request.saved:
        raise HedgerowError(f"None of the models that are left has {hub.output_type} rows.")
    if experts != hub.models:
        places = [hub.models.index(name) if name in hub.models else -1 for name in experts]
        forecasts = hub.forecasts.take(places, axis=2)
        forecasts[:, :, np.equal(places, -1)] = np.nan
        hub = replace(hub, forecasts=forecasts, models=experts)
    if hub.output_type == "quantile":
        hub.alert_missing_levels()
    return hub


def _with_shape(
    request: Request,
    hub: Hub,
    calendar: Calendar,
    config: HubConfig | None,
    truth: pl.DataFrame | None,
) -> Request:
    """The remaining settings of a new job: all other task ids tell its series apart."""
    settings: dict[str, Any] = {"hub": hub.output_type}
    if request.saved and request.saved.has_run:
        return request.giving(**settings)
    if hub.output_type in ("quantile", "pmf"):
        settings["classes" if hub.output_type == "pmf" else "quantiles"] = tuple(hub.ids)
    elif hub.output_type == "median" and not request.saved:
        settings["loss"] = as_loss("absolute")
    roles = [request.setting(name) for name in ("issued", "target", "known")]
    taken = {*request.setting("time"), *roles, *calendar.redundant, ROUND}
    # A class can depend on the horizon, as a change since the reference date does.
    by_horizon = truth is None or (HORIZON in truth and truth[HORIZON].count() > 0)
    if request.setting("issued") and not (hub.output_type == "pmf" and by_horizon):
        taken.add(HORIZON)
    series = tuple(name for name in hub.tasks.columns if name not in taken)
    # Targets may keep different calendars, and a delay counts the steps of a pool.
    pool = tuple(name for name in (config.target_columns if config else [TARGET]) if name in series)
    defaults = {"series": series, "pool": pool, "delay": DEFAULT_DELAY}
    return replace(request, given=defaults | settings | dict(request.given))


@dataclass(frozen=True)
class _Task:
    tasks: pl.DataFrame

    def __call__(self, row: int) -> str:
        return f" of the tasks ({describe_task(self.tasks, row)})"
