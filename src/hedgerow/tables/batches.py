"""A dataframe as a batch of rows for a job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hedgerow._engine.source import Source
from hedgerow._job.arrays import outcome_array, stacked_source
from hedgerow._job.batch import Batch
from hedgerow._job.inputs import check_excluded, check_size, expert_names, plain_name
from hedgerow._job.job import Job
from hedgerow._job.labels import code_votes
from hedgerow._job.opening import code_outcomes, open_job, takes_labels
from hedgerow._job.settings import Settings, band_quantiles, new_settings
from hedgerow._util.arrays import Floats
from hedgerow._util.names import matches
from hedgerow.errors import HedgerowError, StateError, listing
from hedgerow.tables.columns import Columns, class_labels, named_columns, parse_columns
from hedgerow.tables.experts import NOT_NAMED, are_labels, copies_of, why_not_experts
from hedgerow.tables.frames import Frame, cells_of, numbers_of
from hedgerow.tables.keys import read_keys
from hedgerow.tables.roles import columns_in, find_roles
from hedgerow.tables.row_inputs import read_row_inputs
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
    exclude: Sequence[str] = (),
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
    first = saved is None or (not saved.has_run and "target" in given)
    target = _target(frame, settings, outcomes is None and first)
    columns = Columns([], {})
    left_out: dict[str, str] = {}
    if stacked is None:
        stated = frame.beside(outcomes) if outcomes is not None else None
        stated = frame[target] if target and stated is None else stated
        columns, left_out = _choose(frame, settings, saved, stated, named, exclude, "loss" in given)
    job = saved or Job(new_settings({**_shape(columns, settings, given), **given}))
    if outcomes is not None:
        coded = outcome_array(job, outcomes, len(frame))
    elif target is None:
        coded = np.full(len(frame), np.nan)
    else:
        cells = cells_of(frame[target]) if takes_labels(job) else numbers_of(frame[target])
        coded = code_outcomes(job, cells, lambda at: f"Row {at[0] + 1}, column {target!r}")
    if stacked:
        job.admit(stacked.experts, prior)
        source, bands = stacked_source(job, stacked.values, stacked.experts), None
    else:
        source, bands = _sources(frame, job, columns, left_out, prior)
    unused = {name for name, reason in left_out.items() if reason != "empty"}
    if ignored := {*job.ignored, *unused}:
        job.ignored = sorted(ignored.difference(columns.without(left_out).names))
    inputs = {} if bands is None else {"bands": bands}
    wanted = job.settings.context or (job.settings.floor, job.settings.cap) != (None, None)
    if wanted:
        inputs |= read_row_inputs(frame, job, bool(source.has_values().any()))
    batch = Batch(source=source, inputs=inputs, outcomes=coded, left_out=left_out)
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
    exclude: Sequence[str],
    loss_given: bool,
) -> tuple[Columns, dict[str, str]]:
    """The experts' columns, and why each other column without a role is left out."""
    for role in ("time", "series", "pool", *(() if saved else ("issued", "known"))):
        for name in columns_in({role: getattr(settings, role)}):
            frame.require(name, role)
    roles = set(map(frame.find, columns_in(vars(settings))))
    free = [name for name in frame.names if name not in roles]
    classes = bool(settings.classes)
    if not classes and not saved and (labels := class_labels(free)):
        classes = settings.loss.on_probabilities or (
            not loss_given and are_labels(outcomes, labels)
        )
    known, ignored = (set(saved.experts), set(saved.ignored)) if saved else (set(), set())
    columns = parse_columns(free, classes)
    if saved:
        columns = columns.spelled_as(known, ignored)
    owners = list(zip(free, columns.experts, strict=True))
    if not saved:
        check_excluded(exclude, [*dict.fromkeys([*columns.experts, *frame.names])])
    excluded = [n for n, owner in owners if matches(n, exclude) or matches(owner, exclude)]
    if named is not None:
        columns = named_columns(frame, columns, named, known).without(excluded)
        used = set(columns.names)
        return columns, {name: NOT_NAMED for name in free if name not in used}
    unsure, reasons = free, {}
    if known or ignored:
        retired = (name for name, owner in owners if name in ignored or owner in ignored)
        reasons = dict.fromkeys(retired, "left out of earlier runs")
        unsure = [name for name, owner in owners if owner not in known and name not in reasons]
    reasons |= why_not_experts(frame, unsure, outcomes, settings.loss.on_votes)
    reasons |= dict.fromkeys(excluded, "excluded")
    for name in unsure if known else ():
        if name not in reasons and frame[name].null_count() < len(frame):
            raise StateError(
                f"The column {name!r} is new to this state. Say whether it is an expert, by "
                "naming all those in use with `experts` (--experts); later runs remember."
            )
        reasons.setdefault(name, "empty")
    left_out = {name: reasons[name] for name in free if name in reasons}
    columns = columns.without(left_out)
    if outcomes is not None and not known:
        copies = dict.fromkeys(copies_of(frame, outcomes, columns.names), "a copy of the outcome")
        if 0 < len(copies) < len(columns.names):
            columns, left_out = columns.without(copies), left_out | copies
    if not columns.names and not known:
        why = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:8])
        raise HedgerowError(f"No column holds an expert's forecasts. {why}".strip())
    return columns, left_out


def _shape(columns: Columns, settings: Settings, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a new job takes from the names of its columns."""
    compound = columns.compound.values()
    if labels := tuple(dict.fromkeys(parts.label for parts in compound if parts.label)):
        return {"classes": labels}
    ends = [parts.quantile for parts in compound if parts.quantile]
    levels = tuple(sorted({round(abs(200 * quantile - 100), 10) for quantile in ends}))
    if ends and len(ends) == len(columns.names):
        return {"quantiles": band_quantiles(levels)}
    suits = settings.rule.takes("sleeping") and not settings.loss.on_votes
    return {"bands": levels} if suits and not {"level", "quantiles"} & given.keys() else {}


def _sources(
    frame: Frame, job: Job, columns: Columns, left_out: dict[str, str], prior: Any
) -> tuple[Source, Source | None]:
    """The main forecasts and the bands. Columns that neither needs are added to `left_out`."""
    settings = job.settings
    # A column holds a class or a quantile; a point forecast stands for the median.
    main: list[Any] = [*settings.classes] or [round(q, 9) for q in settings.quantiles] or [0.5]
    ends = [round(quantile, 9) for quantile in band_quantiles(settings.bands)]
    held: dict[Any, dict[str, str]] = {component: {} for component in (*main, *ends)}
    points = [name for name in columns.names if name not in columns.compound]
    unused = {} if 0.5 in held else dict.fromkeys(points, "of no class or level")
    held.get(0.5, {}).update(zip(points, points, strict=True))
    for name, (expert, quantile, label) in columns.compound.items():
        if (component := label or round(quantile or 0.5, 9)) in held:
            held[component][expert] = name
        elif label:
            raise HedgerowError(f"Column {name!r} is not one of the classes {listing(main)}.")
        else:
            unused[name] = "an interval's end" if quantile else "of no class or level"
    left_out |= unused
    if not any(held.values()) and not job.experts:
        raise HedgerowError("No column holds an expert's forecasts of the levels or classes asked.")
    job.admit(list(dict.fromkeys((columns.without(unused) if unused else columns).experts)), prior)
    check_size(len(frame), len(job.experts))
    if settings.loss.on_votes:
        votes = {expert: _votes(frame, job, name) for expert, name in held[0.5].items()}
        return Source([list(map(votes.get, job.experts))], len(frame)), None

    def source(components: Sequence[Any]) -> Source:
        return frame.source([list(map(held[each].get, job.experts)) for each in components])

    return source(main), source(ends) if ends else None


def _votes(frame: Frame, job: Job, name: str) -> Floats:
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
    implied = job.has_run and plain_name(settings.issued or "") == "cutoff"
    if settings.issued and not issued and not implied and batch.source.has_values().any():
        frame.require(settings.issued, "issued")
    if issued and not implied:
        refuse_gaps(issued, str(settings.issued), batch.source.has_values())
