"""Forecasts and outcomes that come as arrays."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.source import Source
from hedgerow._job.batch import Batch
from hedgerow._job.inputs import (
    array_experts,
    as_array,
    as_degrees,
    as_numbers,
    check_excluded,
    check_size,
)
from hedgerow._job.job import Job
from hedgerow._job.labels import code_votes
from hedgerow._job.opening import code_outcomes, open_job
from hedgerow._job.row_inputs import context_column, context_source, limits_source
from hedgerow._util.arrays import Floats
from hedgerow._util.names import matches
from hedgerow.alerts import alert
from hedgerow.errors import HedgerowError, StateError

_COLUMN_SETTINGS = {"target", "time", "series", "pool", "issued", "known"}


def batch_from_arrays(
    forecasts: Any,
    outcomes: Any,
    saved: Job | None,
    given: Mapping[str, Any],
    experts: Sequence[Any] | None,
    prior: Any,
    exclude: Sequence[str] = (),
) -> tuple[Job, Batch]:
    """Check arrays (rows, experts) or (rows, experts, components), and their outcomes."""
    values = as_array(forecasts, "the forecasts")
    if values.ndim not in (2, 3):
        shown = f"of shape {values.shape}" if values.ndim else f"a {type(forecasts).__name__}"
        raise HedgerowError(
            "The forecasts must be a dataframe, or an array of shape (rows, experts) or (rows, "
            f"experts, levels or classes), not {shown}."
        )
    check_size(*values.shape[:2])
    if not _COLUMN_SETTINGS.isdisjoint(given):
        raise HedgerowError("Only a dataframe has columns to name; these forecasts are an array.")
    if outcomes is None and saved is None:
        raise HedgerowError("An array of forecasts needs an array of outcomes: combine(x, y).")
    if saved is None:
        given = _shaped(given, values.shape[2:])
    if "timezone" in given:
        raise HedgerowError("timezone needs a time column of dates; these forecasts are an array.")
    job = open_job(saved, given)
    if len(job.series) > 1:
        raise StateError("The state has several series, so it needs a table that names them.")
    if exclude:
        numbered = experts is None and len(job.experts) != values.shape[1]
        labels = array_experts(None if numbered else experts or job.experts, values.shape[1])
        check_excluded(exclude, [*labels, *job.experts])
        kept = [place for place, name in enumerate(labels) if not matches(name, exclude)]
        if prior is not None and not hasattr(prior, "items") and len(prior) == len(labels):
            prior = [prior[place] for place in kept]
        values, experts = values[:, kept], [labels[place] for place in kept]
    if experts is None and job.experts:
        if values.shape[1] != len(job.experts):
            raise StateError(
                f"The state has {len(job.experts)} experts, and the array {values.shape[1]} "
                "columns. Name the columns with `experts`."
            )
        names: Sequence[str] = job.experts
    else:
        names = array_experts(experts, values.shape[1])
    coded = outcome_array(job, [None] * len(values) if outcomes is None else outcomes, len(values))
    if job.settings.loss.on_votes:
        values = code_votes(values, job.labels, lambda at: f"Row {at[0] + 1}, column {at[1] + 1}")
    values = as_numbers(values, "the forecasts")
    job.admit(names, prior)
    if exclude or job.ignored:
        retired = (name for name in job.experts if matches(name, exclude))
        job.ignored = sorted({*job.ignored, *retired}.difference(names))
    source = stacked_source(
        job, values[:, None] if values.ndim == 2 else values.swapaxes(1, 2), names
    )
    if len(job.settings.quantiles) > 1:
        alert_missing_levels(source, job)
    named = {"series_names": job.series, "pool_names": job.pools} if job.series else {}
    return job, Batch(source=source, outcomes=coded, **named)  # type: ignore[arg-type]


def add_inputs(
    job: Job, batch: Batch, awake: Any, context: Mapping[str, NDArray[Any]], floor: Any, cap: Any
) -> None:
    """Give a batch what came beside its arrays. A limit that is not given is the job's."""
    rows, settings = batch.source.rows, job.settings
    if degrees := as_degrees(awake, batch.source):
        batch.inputs["degrees"] = degrees
    if context:
        columns = {name: context_column(cells) for name, cells in context.items()}
        batch.inputs["context"] = context_source(job, columns, rows)
    floor, cap = (settings.floor if floor is None else floor), settings.cap if cap is None else cap
    if limits := limits_source(floor, cap, rows):
        batch.inputs["limits"] = limits


def alert_missing_levels(source: Source, job: Job) -> None:
    """Say so if an expert gives some of a row's quantiles and not others."""
    step = max(1, 2**20 // (source.experts * len(job.settings.quantiles)))
    partly = np.zeros(source.experts, bool)
    for start in range(0, source.rows, step):
        empty = np.isnan(source.take(slice(start, start + step)))
        partly |= (empty.any(axis=1) & ~empty.all(axis=1)).any(axis=0)
    for expert in compress(job.experts, partly):
        message = (
            f"{expert!r} gives only some of the quantile levels. The others share its weight at "
            "the rest, which bends the combined distribution. Fill them in, or leave it out."
        )
        alert("missing_levels", message, expert=expert)


def _shaped(given: Mapping[str, Any], components: tuple[int, ...]) -> Mapping[str, Any]:
    """Settings for a third axis that was not described: under log or Brier loss, it is classes."""
    if not components or "quantiles" in given or "classes" in given:
        return given
    if "loss" in given and given["loss"].on_probabilities:
        return {**given, "classes": tuple(map(str, range(components[0])))}
    raise HedgerowError(
        f"Each expert gives {components[0]} values. Pass their levels as `quantiles`, or for class "
        "probabilities loss='log' or loss='brier'."
    )


def outcome_array(job: Job, outcomes: Any, count: int) -> Floats:
    cells = as_array(outcomes, "the outcomes")
    if cells.shape not in ((count,), (count, 1)):
        raise HedgerowError(
            f"There are {count} rows of forecasts, so the outcomes must have the shape ({count},), "
            f"not {cells.shape}."
        )
    return code_outcomes(job, cells.reshape(count), lambda at: f"Row {at[0] + 1} of the outcomes")


def stacked_source(job: Job, values: NDArray[Any], names: Sequence[str]) -> Source:
    """An array (rows, components, `names`) as a source over all the job's experts."""
    if values.shape[1] != (width := job.settings.widths["forecast"]):
        raise HedgerowError(f"Each expert must give {width} value(s) a row, not {values.shape[1]}.")
    if list(names) == job.experts:
        return Source(values)
    index = {name: column for column, name in enumerate(names)}
    columns = [
        [values[:, component, index[name]] if name in index else None for name in job.experts]
        for component in range(width)
    ]
    return Source(columns, len(values))
