"""A dataframe as a batch of rows for a job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow._arrays import Floats
from hedgerow._engine.source import Source
from hedgerow.errors import HedgerowError, StateError, listing
from hedgerow.inputs import check_size, expert_names
from hedgerow.job.arrays import outcome_array, stacked_source
from hedgerow.job.batch import Batch
from hedgerow.job.job import Job, band_quantiles
from hedgerow.job.opening import code_outcomes, open_job, takes_labels
from hedgerow.job.settings import Settings, new_settings
from hedgerow.labels import code_votes
from hedgerow.tables.experts import (
    Column,
    are_labels,
    copies_of,
    named_columns,
    parse_column,
    why_not_expert,
)
from hedgerow.tables.frames import Frame, cells_of, numbers_of
from hedgerow.tables.keys import read_keys
from hedgerow.tables.roles import columns_in, find_roles
from hedgerow.tables.times import Times, read_times, refuse_gaps


@dataclass(frozen=True)
class Stacked:
    """Forecasts that come beside a table rather than in its columns."""

    values: Floats
    """By row, component and expert."""
    experts: Sequence[str]


def batch_from_table(
    frame: Frame,
    outcomes: Any,
    saved: Job | None,
    given: Mapping[str, Any],
    *,
    experts: Sequence[Any] | None = None,
    prior: Any = None,
    time_format: str | None = None,
    stacked: Stacked | None = None,
) -> tuple[Job, Batch]:
    """Read a table for a new job, or for `saved`. `outcomes` is None if they are in a column."""
    check_size(len(frame), 1)
    named = None if experts is None else expert_names(experts)
    before = saved.settings if saved else None
    given = find_roles(frame, given, before, [*(named or ()), *(saved.ignored if saved else ())])
    settings = open_job(saved, given).settings
    # A job that has run may be given the same options each day, and a table without outcomes.
    first = saved is None or (saved.clock is None and "target" in given)
    target = _target(frame, settings, outcomes is None and first)
    columns: list[Column] = []
    left_out: dict[str, str] = {}
    if stacked is None:
        stated = frame.beside(outcomes) if outcomes is not None else None
        stated = frame[target] if target and stated is None else stated
        columns, left_out = _choose(frame, settings, saved, stated, named, "loss" in given)
    job = saved or Job(new_settings({**_shape(columns, settings, given), **given}))
    if outcomes is not None:
        coded = outcome_array(job, outcomes, len(frame))
    elif target is None:
        coded = np.full(len(frame), np.nan)
    else:
        cells = cells_of(frame[target]) if takes_labels(job) else numbers_of(frame[target])
        coded = code_outcomes(job, cells, lambda at: f"Row {at[0] + 1}, column {target!r}")
    source, bands = _sources(frame, job, columns, left_out, prior, stacked)
    used = {column.name for column in columns} - left_out.keys()
    unused = {name for name, reason in left_out.items() if reason != "empty"}
    job.ignored = sorted({*job.ignored, *unused} - used)
    batch = Batch(source=source, bands=bands, outcomes=coded, left_out=left_out)
    _add_keys_and_times(frame, job, batch, time_format)
    return job, batch


def _target(frame: Frame, settings: Settings, needed: bool) -> str | None:
    found = frame.find(settings.target)
    if found is None and needed:
        raise HedgerowError(
            f"There is no outcome column {settings.target!r} among {listing(frame.names, 25)}. "
            "Name it as the second argument (--target)."
        )
    return found


def _choose(
    frame: Frame,
    settings: Settings,
    saved: Job | None,
    outcomes: pl.Series | None,
    named: Sequence[str] | None,
    loss_given: bool,
) -> tuple[list[Column], dict[str, str]]:
    """The experts' columns, and why each other column without a role is left out."""
    for role in ("time", "series", "pool", *(() if saved else ("issued", "known"))):
        for name in columns_in({role: getattr(settings, role)}):
            frame.require(name, role)
    roles = set(map(frame.find, columns_in(vars(settings))))
    free = [name for name in frame.names if name not in roles]
    labels = [parse_column(name, True).label for name in free if ":" in name]
    classes = bool(settings.classes) or (
        not saved
        and len(labels) >= 2
        and (settings.loss.on_probabilities or (not loss_given and are_labels(outcomes, labels)))
    )
    if named is not None:
        columns = named_columns(frame, free, named, classes, saved.experts if saved else ())
        used = {column.name for column in columns}
        return columns, {name: "not among the experts named" for name in free if name not in used}
    left_out, columns = {}, []
    known, ignored = (set(saved.experts), set(saved.ignored)) if saved else (set(), set())
    for name in free:
        column = parse_column(name, classes)
        if name in ignored or column.expert in ignored:
            reason = "left out of earlier runs"
        elif column.expert in known:
            reason = None
        else:
            reason = why_not_expert(frame, name, outcomes, settings.loss.on_votes)
            if known and not reason and frame[name].null_count() < len(frame):
                raise StateError(
                    f"The column {name!r} is new to this state. Say whether it is an expert, by "
                    "naming all those in use with `experts` (--experts); later runs remember."
                )
            reason = reason or ("empty" if known else None)
        if reason:
            left_out[name] = reason
        else:
            columns.append(column)
    if outcomes is not None and not known:
        copies = copies_of(frame, outcomes, [column.name for column in columns])
        if len(copies) < len(columns):
            left_out |= dict.fromkeys(copies, "a copy of the outcome")
    if not columns and not known:
        reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:8])
        raise HedgerowError(f"No column holds an expert's forecasts. {reasons}".strip())
    return [column for column in columns if column.name not in left_out], left_out


def _shape(
    columns: Sequence[Column], settings: Settings, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The settings that a new job takes from the names of its columns."""
    if labels := tuple(dict.fromkeys(column.label for column in columns if column.label)):
        return {"classes": labels}
    ends = [column.quantile for column in columns if column.quantile]
    levels = tuple(sorted({round(abs(200 * quantile - 100), 10) for quantile in ends}))
    if ends and len(ends) == len(columns):
        return {"quantiles": band_quantiles(levels)}
    suits = settings.rule.takes("sleeping") and not settings.loss.on_votes
    return {"bands": levels} if suits and not {"level", "quantiles"} & given.keys() else {}


def _sources(
    frame: Frame,
    job: Job,
    columns: Sequence[Column],
    left_out: dict[str, str],
    prior: Any,
    stacked: Stacked | None,
) -> tuple[Source, Source | None]:
    """The main forecasts and the bands. Columns that neither needs are added to `left_out`."""
    if stacked:
        job.admit(stacked.experts, prior)
        return stacked_source(job, stacked.values, stacked.experts), None
    settings = job.settings
    # A column holds a class or a quantile; a point forecast stands for the median.
    main: list[Any] = [*settings.classes] or [round(q, 9) for q in settings.quantiles] or [0.5]
    ends = [round(quantile, 9) for quantile in band_quantiles(settings.bands)]
    values: dict[tuple[Any, str], NDArray[Any]] = {}
    for column in columns:
        component = column.label or round(column.quantile or 0.5, 9)
        if component in main or component in ends:
            values[component, column.expert] = _values(frame, job, column.name)
        elif column.label:
            raise HedgerowError(
                f"Column {column.name!r} is not one of the classes {listing(main)}."
            )
        else:
            left_out[column.name] = (
                "an interval's end" if column.quantile else "of no class or level"
            )
    if not values and not job.experts:
        raise HedgerowError("No column holds an expert's forecasts of the levels or classes asked.")
    job.admit(list(dict.fromkeys(expert for _, expert in values)), prior)
    check_size(len(frame), len(job.experts))

    def source(components: Sequence[Any]) -> Source:
        table = [[values.get((each, expert)) for expert in job.experts] for each in components]
        return Source(table, len(frame))

    return source(main), source(ends) if ends else None


def _values(frame: Frame, job: Job, name: str) -> NDArray[Any]:
    if not job.settings.loss.on_votes:
        return numbers_of(frame[name])
    return code_votes(
        cells_of(frame[name]), job.labels, lambda at: f"Row {at[0] + 1}, column {name!r}"
    )


def _add_keys_and_times(frame: Frame, job: Job, batch: Batch, time_format: str | None) -> None:
    settings = job.settings
    series = [frame.require(name, "series") for name in settings.series]
    pool = [frame.require(name, "pool") for name in settings.pool]
    keys = read_keys(frame, series, pool)
    batch.series, batch.series_names, batch.pool_names = keys.codes, keys.series, keys.pools
    if not settings.time:
        # Without times nothing says which of two series' rows came first, so none share a pool.
        if not pool and job.pools != [""]:
            batch.pool_names = keys.series
        return

    def read(names: Sequence[str | None], preferred: str | None) -> Times | None:
        found = [frame[each] for name in names if name and (each := frame.find(name))]
        return read_times(found, time_format, preferred) if found else None

    time = read([frame.require(name, "time") for name in settings.time], job.time_format)
    assert time is not None
    refuse_gaps(time, settings.time[0])
    batch.time, job.time_format = time, time.format or job.time_format
    batch.known = read([settings.known], job.time_format)
    batch.issued = issued = read([settings.issued], job.time_format)
    # Only Nixtla's live frames are known to be issued at the step before their first.
    implied = job.ledger and str(settings.issued).strip().lower() == "cutoff"
    if settings.issued and not issued and not implied and batch.source.has_values().any():
        frame.require(settings.issued, "issued")
    if issued and not implied:
        refuse_gaps(issued, str(settings.issued), batch.source.has_values())
