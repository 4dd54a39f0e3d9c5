"""A table's context, floor and cap, as the engine's inputs."""

import numpy as np
import polars as pl

from hedgerow._engine.source import Source
from hedgerow._job.job import Job
from hedgerow._job.row_inputs import ContextColumn, context_cell, context_source, limits_source
from hedgerow.alerts import alert
from hedgerow.errors import HedgerowError
from hedgerow.tables.frames import Frame, numbers_of, text_of


def read_row_inputs(frame: Frame, job: Job, has_forecasts: bool) -> dict[str, Source]:
    """A table of outcomes alone needs none of these columns, and a running job may lack context."""
    settings, inputs = job.settings, {}
    named = [("context", name) for name in settings.context]
    for role, name in [*named, ("floor", settings.floor), ("cap", settings.cap)]:
        if isinstance(name, str) and (frame.find(name) or name) == frame.find(settings.target):
            raise HedgerowError(
                f"{name!r} is the outcome, which is not known when a row is issued, so it cannot "
                f"be the {role}."
            )
    if not has_forecasts:
        return {}
    columns = {}
    for name in settings.context:
        if found := frame.find(name) if job.has_run else frame.require(name, "context"):
            columns[name] = _context_column(frame[found])
        else:
            message = f"The context column {name!r} is absent, so these rows do without it."
            alert("missing_context", f"{message} To drop it for good, name the others as context.")
    if columns:
        inputs["context"] = context_source(job, columns, len(frame))
    floor, cap = (
        frame.numbers(frame.require(limit, role)) if isinstance(limit, str) else limit
        for role, limit in [("floor", settings.floor), ("cap", settings.cap)]
    )
    if limits := limits_source(floor, cap, len(frame)):
        inputs["limits"] = limits
    return inputs


def _context_column(column: pl.Series) -> ContextColumn:
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return numbers_of(column), None
    text = text_of(column).fill_null("")
    distinct = text.unique()
    pairs = np.array([context_cell(cell) for cell in distinct]).reshape(-1, 2)
    places = text.replace_strict(distinct, pl.int_range(len(distinct), eager=True)).to_numpy()
    numbers, categories = pairs.T
    return numbers[places], categories[places]
