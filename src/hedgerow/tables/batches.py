"""A dataframe as a batch of rows for a job."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._engine.source import Source
from hedgerow._job.arrays import alert_missing_levels, outcome_array, stacked_source
from hedgerow._job.batch import Batch
from hedgerow._job.inputs import check_size, expert_names, plain_name
from hedgerow._job.job import Job
from hedgerow._job.labels import code_votes
from hedgerow._job.opening import code_outcomes, open_job, takes_labels
from hedgerow._job.settings import Settings, band_quantiles, new_settings
from hedgerow._util.arrays import Floats
from hedgerow._util.names import matches, quantile_name
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.choosing import choose_experts
from hedgerow.tables.columns import Columns
from hedgerow.tables.frames import Frame, cells_of, numbers_of
from hedgerow.tables.keys import alert_lookalikes, read_keys
from hedgerow.tables.roles import find_roles
from hedgerow.tables.row_inputs import read_row_inputs
from hedgerow.tables.times import Times, read_times, refuse_gaps
from hedgerow.tables.zones import in_zone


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
    check_size(len(frame) or bool(saved), 1)
    named = None if experts is None else expert_names(experts)
    before = saved.settings if saved else None
    met = (*saved.ignored, *saved.experts) if saved else ()
    given = find_roles(frame, given, before, [*(named or ()), *met])
    settings = open_job(saved, given).settings
    # A job that has run may be given the same options each day, and a table without outcomes.
    first = saved is None or (not saved.has_run and "target" in given)
    target = _target(frame, settings, outcomes is None and first)
    columns = Columns([], {})
    left_out: dict[str, str] = {}
    if stacked is None:
        stated = frame.beside(outcomes) if outcomes is not None else None
        stated = frame[target] if target and stated is None else stated
        columns, left_out = choose_experts(
            frame, settings, saved, stated, named, exclude, "loss" in given
        )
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
    unused |= {name for name in job.experts if matches(name, exclude)}  # even without a column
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


def _shape(columns: Columns, settings: Settings, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a new job takes from the names of its columns."""
    compound = columns.compound
    if labels := tuple(dict.fromkeys(part.label for part in compound.values() if part.label)):
        return {"classes": labels}
    ends = {name: (part.quantile, part.expert) for name, part in compound.items() if part.quantile}
    if not ends:
        return {}

    def fits(spelling: str | None) -> int:
        return sum(quantile_name(q, spelling, model) == name for name, (q, model) in ends.items())

    spelling = max(dict.fromkeys(compound[name].spelling for name in ends), key=fits)
    levels = tuple(sorted({quantile for quantile, _ in ends.values()}))
    widths = tuple(sorted({round(abs(200 * quantile - 100), 10) for quantile in levels}))
    central = 0.5 not in levels and (spelling is None or "|" in spelling)
    wants_point = "level" in given or ("loss" in given and settings.loss.name != "pinball")
    if len(ends) == len(columns.names) and not wants_point:
        return {"quantiles": band_quantiles(widths) if central else levels, "spelling": spelling}
    suits = settings.rule.takes("sleeping") and not settings.loss.on_votes
    if not suits or {"level", "quantiles"} & given.keys():
        return {"spelling": spelling}
    return {"spelling": spelling} | ({"bands": widths} if central else {"tails": levels})


def _sources(
    frame: Frame, job: Job, columns: Columns, left_out: dict[str, str], prior: Any
) -> tuple[Source, Source | None]:
    """The main forecasts and the bands. Columns that neither needs are added to `left_out`."""
    settings = job.settings
    # For each class or level, and for the point forecast under None: each expert's column.
    held: dict[Any, dict[str, str]] = defaultdict(dict)
    for name in columns.names:
        part = columns.part(name)
        if part.label and part.label not in settings.classes:
            raise HedgerowError(
                f"Column {name!r} is not one of the classes {listing(settings.classes)}."
            )
        held[part.label or part.quantile][part.expert] = name
    # A point forecast and a median stand in for each other.
    held[None], held[0.5] = held[0.5] | held[None], held[None] | held[0.5]
    main: list[Any] = [*settings.classes] or [round(q, 9) for q in settings.quantiles] or [None]
    ends = [round(quantile, 9) for quantile in settings.band_levels]
    used = {name for component in (*main, *ends) for name in held[component].values()}
    for name in columns.names:
        if name not in used:
            is_end = columns.part(name).quantile
            left_out[name] = "an interval's end" if is_end else "of no class or level"
    if not any(held[component] for component in main) and not job.experts:
        raise HedgerowError("No column holds an expert's forecasts of the levels or classes asked.")
    job.admit(list(dict.fromkeys(columns.without(left_out).experts)), prior)
    check_size(len(frame) or 1, len(job.experts))
    if settings.loss.on_votes:
        votes = {expert: _votes(frame, job, name) for expert, name in held[None].items()}
        return Source([list(map(votes.get, job.experts))], len(frame)), None

    def source(components: Sequence[Any]) -> Source:
        return frame.source([list(map(held[each].get, job.experts)) for each in components])

    if len(main) > 1 and settings.quantiles:
        alert_missing_levels(source(main), job)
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
    alert_lookalikes(keys.series, job.series)
    if not settings.time:
        if settings.timezone:
            raise HedgerowError("timezone needs a time column of dates.")
        # Without times nothing says which of two series' rows came first, so none share a pool.
        if not pool and job.pools != [""]:
            batch.pool_names = keys.series
        return

    def read(names: Sequence[str | None], preferred: str | None) -> Times | None:
        found = [frame[each] for name in names if name and (each := frame.find(name))]
        return (
            in_zone(read_times(found, time_format, preferred), settings.timezone) if found else None
        )

    time = read([frame.require(name, "time") for name in settings.time], job.time_format)
    assert time is not None
    if not len(frame) and job.clock:  # An empty column does not show what kind of times it holds.
        kind: Any = job.clock
        time = Times(time.ticks, time.ticks if kind == "zoned" else None, kind, None)
    refuse_gaps(time, settings.time[0])
    batch.time, job.time_format = time, time.format or job.time_format
    batch.known = read([settings.known], job.time_format)
    batch.issued = issued = read([settings.issued], job.time_format)
    # Only Nixtla's live frames are known to be issued at the step before their first.
    implied = job.has_run and plain_name(settings.issued or "") == "cutoff"
    if settings.issued and not issued and not implied and batch.source.has_values().any():
        frame.require(settings.issued, "issued")
    if issued and not implied:
        needed = batch.source.has_values()
        if plain_name(settings.issued or "") == "cutoff" and issued.missing is not None:
            live = issued.missing & np.isnan(batch.outcomes)
            needed = needed & (~live | issued.missing.all())
        refuse_gaps(issued, str(settings.issued), needed)
