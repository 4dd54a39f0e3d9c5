"""Run a job on a table, whatever its layout: wide, long, or a forecast hub's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgerow._job.advance import advance
from hedgerow._job.batch import Batch
from hedgerow._job.inputs import as_degrees, check_size, is_path
from hedgerow._job.job import Job
from hedgerow._job.matching import DuplicateRows
from hedgerow._job.run import Run
from hedgerow.tables.awake import in_order_of
from hedgerow.tables.choosing import settle_doubts
from hedgerow.tables.columns import class_labels, parse_columns
from hedgerow.tables.frames import Frame
from hedgerow.tables.gathering import gather
from hedgerow.tables.hubs.batch import read_hub_batch
from hedgerow.tables.hubs.columns import MODEL, is_hub
from hedgerow.tables.long import LongTable
from hedgerow.tables.request import Request
from hedgerow.tables.settling import as_polars, no_rows, read_batch
from hedgerow.tables.shaping import found, widened, with_roles
from hedgerow.tables.sources import Input, as_one, open_inputs, stacked
from hedgerow.tables.times import Times
from hedgerow.tables.times.clock_changes import unfold_repeated_hour

Render = Callable[[Any], Any] | None


def combine_table(
    tables: Any, request: Request, options: Mapping[str, Any]
) -> tuple[Run, Frame, Render]:
    """The run, the table of the rows that were combined, and what makes the output table."""
    keys = _keys(request)
    request = replace(
        request,
        truth=as_one(request.truth, keys, "truth"),
        retract=as_one(request.retract, keys, "retract"),
    )
    if tables is None and request.saved:
        tables = no_rows(request.saved)
    inputs = [] if is_path(tables) and Path(tables).is_dir() else open_inputs(tables, keys)
    render: Render
    if not inputs or is_hub(inputs[0].frame.names):
        job, batch, frame, render = read_hub_batch(
            _hub(inputs) if inputs else Path(tables), request
        )
    else:
        job, batch, frame, render = _read_plain(inputs, request)
    if degrees := as_degrees(in_order_of(job.experts, request.awake, frame), batch.source):
        batch.inputs["degrees"] = degrees
    return _advance_past_clock_changes(job, batch, options), frame, render


def _keys(request: Request) -> list[str]:
    return [*request.setting("pool", ()), *request.setting("series", ())]


def _hub(inputs: Sequence[Input]) -> Any:
    if len(inputs) == 1 and not inputs[0].name:
        return inputs[0].frame.table.native
    table = stacked(inputs)
    if all(each.name for each in inputs):
        names = [pl.repeat(each.name, len(each.frame), eager=True) for each in inputs]
        table = table.with_columns(pl.concat(names).alias(MODEL))
    return inputs[0].frame.table.imitating(table, ())


def _read_plain(inputs: Sequence[Input], request: Request) -> tuple[Job, Batch, Frame, Render]:
    source = inputs[0]
    known, truth = request.given.get("known"), request.truth
    truth = None if truth is None else as_polars(truth, _keys(request))
    # A `known` that is no column would be taken for a duration, but it may be one of the truth's.
    apart = {"known": known} if truth is not None and known and Frame(truth).find(known) else {}
    request = replace(request, given={n: v for n, v in request.given.items() if n not in apart})
    several = len(inputs) > 1 or source.name or source.is_known_model(request.saved)
    if several:
        table, request = gather(inputs, request)
        source = Input(Frame(source.frame.table.imitating(table, ())), None, None, 1)
    settles = request.saved is not None and (truth is not None or request.retract is not None)
    check_size(len(source.frame) or settles, 1)
    request = with_roles(source.frame, request).giving(**apart)
    frame = source.with_times_as_written(found(source.frame, request, "time", "issued"))
    if long := None if several else widened(frame, request):
        frame, known_models = long.frame, request.saved.experts if request.saved else ()
        if long.layout.model:
            columns = parse_columns(long.forecasts, _are_classes(long.forecasts), known_models)
            models = settle_doubts(frame, columns, known_models).experts
            request = request.choosing_among(list(dict.fromkeys(models)))
    settled = None if truth is None else (LongTable(truth), request.setting("target", "y"))
    job, batch = read_batch(frame, request, settled)
    if long is None:
        return job, batch, source.as_written(frame, [*batch.left_out]), None
    used = {*long.kept, *long.layout.names, *long.layout.parts.names}
    unused = [name for name in long.source.names if name not in used]
    batch.left_out |= dict.fromkeys(unused, "not used in a long table")
    long = replace(long, source=source.as_written(long.source, unused))
    return job, batch, frame, long if long.layout.level else None


def _are_classes(names: Sequence[str]) -> bool:
    labels = class_labels(names)
    return len(labels) == len(names) > len(set(labels))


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
