"""Check one round's forecasts and outcome as the caller gave them."""

from typing import Any

from hedgerow._engine.faults import BAD_OUTCOME
from hedgerow._job.inputs import BAND, OWN, as_array, as_numbers, by_expert
from hedgerow._job.job import Job
from hedgerow._job.labels import code_votes
from hedgerow._job.opening import code_outcomes
from hedgerow._job.refusals import bad_outcome, refusal
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError


def read_forecasts(job: Job, forecasts: Any) -> tuple[Floats, list[str], list[Any]]:
    """A row as (components, experts), any new experts, and the labels with any new one."""
    labels = list(job.labels)
    cells, newcomers = by_expert(forecasts, job.experts, "the forecasts")
    for name in newcomers:
        if OWN.match(name) or BAND.fullmatch(name):
            what = "hedgerow's own output" if OWN.match(name) else "an interval's end"
            raise HedgerowError(f"{name!r} is {what}, not an expert: leave it out.")
    names, width = job.experts + newcomers, job.settings.widths["forecast"]
    if not names or cells.ndim > 2 or cells.size != len(names) * width:
        raise HedgerowError(
            f"Expected {width} value(s) from each of one or more experts, not the shape "
            f"{cells.shape}. For several, create the Combiner with `quantiles` or `classes`."
        )
    if job.settings.loss.on_votes:
        cells = code_votes(cells, labels, lambda at: f"Column {names[at[0]]!r}")
    return as_numbers(cells, "the forecasts", names).reshape(-1, width).T, newcomers, labels


def read_outcome(job: Job, outcome: Any) -> tuple[list[Any], float]:
    """The labels with any new one, and the outcome as the engine takes it."""
    cell, trial = as_array(outcome, "the outcome"), Job(job.settings, labels=list(job.labels))
    if cell.size != 1:
        raise HedgerowError(f"update takes one outcome, not the shape {cell.shape}.")
    return trial.labels, code_outcomes(trial, cell.reshape(1), lambda _: "The outcome").item()


def round_refusal(
    job: Job, kind: int, series: Any, values: Floats, outcome: float = 0
) -> HedgerowError:
    """The error for one of the engine's faults."""
    place = "This round" if series is None else f"Series {series!r}"
    if kind == BAD_OUTCOME:
        return bad_outcome(place, job.settings.target, outcome, job.settings.loss)
    return refusal(kind, place, values, job.experts, job.settings.rule, job.setup)
