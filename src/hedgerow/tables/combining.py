"""Run a job on a table, whatever its layout."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.inputs import as_degrees
from hedgerow.job.advance import Advance, advance
from hedgerow.job.batch import Batch
from hedgerow.job.job import Job
from hedgerow.job.matching import DuplicateRows
from hedgerow.tables.batches import batch_from_table
from hedgerow.tables.frames import Frame
from hedgerow.tables.times import Times, unfold_repeated_hour


@dataclass(frozen=True)
class Request:
    """What `combine` was asked, with `given` holding the settings that a job keeps."""

    outcomes: Any
    saved: Job | None
    given: Mapping[str, Any]
    experts: Sequence[Any] | None
    prior: Any
    truth: Any
    awake: Any
    time_format: str | None


def combine_table(
    table: Any, request: Request, options: Mapping[str, Any]
) -> tuple[Advance, Frame, Callable[[Any], Any] | None]:
    """The run, the table of the rows that were combined, and what makes the output table."""
    if request.truth is not None:
        raise HedgerowError("truth is not supported")
    frame = Frame(table)
    job, batch = batch_from_table(
        frame,
        request.outcomes,
        request.saved,
        request.given,
        experts=request.experts,
        prior=request.prior,
        time_format=request.time_format,
    )
    batch.degrees = as_degrees(request.awake, batch.source)
    return _advance_past_clock_changes(job, batch, options), frame, None


def _advance_past_clock_changes(job: Job, batch: Batch, options: Mapping[str, Any]) -> Advance:
    """Local times without a zone repeat an hour each autumn; any other duplicate is an error."""
    try:
        return advance(job, batch, **options)
    except DuplicateRows:
        if not isinstance(batch.time, Times) or batch.time.kind != "local":
            raise
    group = np.zeros(batch.source.rows, np.int64) if batch.series is None else batch.series
    if batch.issued:
        group = np.unique(np.c_[group, batch.issued.ticks], axis=0, return_inverse=True)[1]
    values = np.c_[batch.source.take(slice(None))[:, 0], batch.outcomes]
    batch.time = unfold_repeated_hour(batch.time, group, values)
    return advance(job, batch, **options)
