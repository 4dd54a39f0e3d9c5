"""Run a job on a table, whatever its layout: wide, long, or a forecast hub's."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgerow._job.advance import advance
from hedgerow._job.batch import Batch
from hedgerow._job.inputs import as_degrees, check_size, expert_names, is_path
from hedgerow._job.job import Job
from hedgerow._job.matching import DuplicateRows
from hedgerow._job.run import Run
from hedgerow.errors import HedgerowError
from hedgerow.tables.awake import in_order_of
from hedgerow.tables.columns import parse_columns
from hedgerow.tables.frames import Frame
from hedgerow.tables.hubs.batch import read_hub_batch
from hedgerow.tables.hubs.tasks import is_hub
from hedgerow.tables.long import LongTable, long_columns, widen
from hedgerow.tables.request import Request
from hedgerow.tables.roles import columns_in, find_roles
from hedgerow.tables.settling import as_polars, read_batch
from hedgerow.tables.times import Times
from hedgerow.tables.times.clock_changes import unfold_repeated_hour

__all__ = ["Request", "combine_table"]


def combine_table(
    table: Any, request: Request, options: Mapping[str, Any]
) -> tuple[Run, Frame, Callable[[Any], Any] | None]:
    """The run, the table of the rows that were combined, and what makes the output table."""
    if is_path(table):
        table = Path(table) if Path(table).is_dir() else as_polars(table, _keys(request))
    elif isinstance(table, pl.LazyFrame):
        table = table.collect()
    render = None
    if isinstance(table, Path) or is_hub((frame := Frame(table)).names):
        job, batch, frame, render = read_hub_batch(table, request)
    else:
        job, batch, frame = _read_plain(frame, request)
    if degrees := as_degrees(in_order_of(job.experts, request.awake, frame), batch.source):
        batch.inputs["degrees"] = degrees
    return _advance_past_clock_changes(job, batch, options), frame, render


def _keys(request: Request) -> list[str]:
    return [*request.setting("pool", ()), *request.setting("series", ())]


def _read_plain(frame: Frame, request: Request) -> tuple[Job, Batch, Frame]:
    check_size(len(frame), 1)
    named = [] if request.experts is None else expert_names(request.experts)
    saved, known = request.saved, request.given.get("known")
    truth = None if request.truth is None else as_polars(request.truth, _keys(request))
    # A `known` that is no column would be taken for a duration, but it may be one of the truth's.
    apart = {"known": known} if truth is not None and known and Frame(truth).find(known) else {}
    given = {name: value for name, value in request.given.items() if name not in apart}
    spoken_for = [*named, *(saved.ignored if saved else ())]
    roles = find_roles(frame, given, saved.settings if saved else None, spoken_for)
    request = replace(request, given=roles | apart)

    times = [*request.setting("time", ()), request.setting("issued")]
    keys = [found for name in (*_keys(request), *times) if name and (found := frame.find(name))]
    taken = [*columns_in(roles), *keys, *named, *(saved.experts if saved else ())]
    if long := long_columns(frame, keys, [*taken, request.setting("target", "y")]):
        frame, request = _widened(frame, request, list(dict.fromkeys(keys)), *long)
    settled = None if truth is None else (LongTable(truth), request.setting("target", "y"))
    return *read_batch(frame, request, settled), frame


def _widened(
    frame: Frame, request: Request, keys: list[str], model: str, value: str
) -> tuple[Frame, Request]:
    """A long table with a column for each model instead, and the request with those as experts."""
    if not request.setting("time") or request.outcomes is not None:
        raise HedgerowError(
            f"The table is long, with a row for each {model!r}. It needs a time column, and its "
            "outcomes in a column or as `truth`."
        )
    for name in request.setting("time"):
        frame.require(name, "time")
    target, known = (
        frame.find(request.setting(*role)) for role in [("target", "y"), ("known", "")]
    )
    kept = [name for name in (*keys, target, known) if name]
    narrow = pl.DataFrame([frame[name] for name in dict.fromkeys([*kept, model, value])])
    rows, forecasts = widen(narrow, model, value, keys, target)
    tasks = Frame(frame.table.rows(rows.astype(np.int64)))
    wide = Frame(tasks.extended(forecasts, list(dict.fromkeys(kept))))
    models = list(dict.fromkeys(parse_columns(list(forecasts), classes=True).experts))
    return wide, replace(request, experts=request.among(models))


def _advance_past_clock_changes(job: Job, batch: Batch, options: Mapping[str, Any]) -> Run:
    """Local times without a zone repeat an hour each autumn; any other duplicate is an error."""
    try:
        return advance(job, batch, **options)
    except DuplicateRows:
        if not isinstance(batch.time, Times) or batch.time.kind != "local":
            raise
    group = np.zeros(batch.source.rows, np.int64) if batch.series is None else batch.series
    if batch.issued:
        group = np.unique(np.c_[group, batch.issued.ticks], axis=0, return_inverse=True)[1]
    batch.time = unfold_repeated_hour(batch.time, group)
    return advance(job, batch, **options)
