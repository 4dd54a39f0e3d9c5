"""Turn what callers give for each row, besides forecasts, into the engine's inputs."""

import math
from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.rows import CAP, CATEGORY, FLOOR, NUMBER
from hedgerow._engine.source import Column, Source
from hedgerow._job.inputs import as_array, as_numbers, is_empty
from hedgerow._job.job import Job
from hedgerow._job.ledger import Columns
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError

ContextColumn = tuple[Column, Column]
"""A context column's numbers and its categories; None for a kind that it lacks."""


@lru_cache(maxsize=4096)
def category_code(text: str) -> float:
    """A category as a positive number, the same in every process, so that no job need list them."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=6).digest()) + 1.0


def context_cell(cell: Any) -> tuple[float, float]:
    """One value as a number and a category, of which at least one is NaN."""
    if isinstance(cell, (float, int, np.number, np.bool_)):
        return float(cell), np.nan
    if is_empty(cell) or not (text := str(cell).strip()):
        return np.nan, np.nan
    # A file may spell as text what a dataframe held as a number or a flag.
    try:
        return float({"true": "1", "false": "0"}.get(text.lower(), text)), np.nan
    except ValueError:
        return np.nan, category_code(text)


def context_column(cells: NDArray[Any]) -> ContextColumn:
    if cells.dtype.kind in "fiub":
        return np.asarray(cells, np.float64), None
    distinct = {
        cell: context_cell(cell) for cell in dict.fromkeys(cells.tolist()) if not is_empty(cell)
    }
    pairs = np.array([distinct.get(cell, (np.nan, np.nan)) for cell in cells.tolist()])
    return pairs[:, NUMBER].copy(), pairs[:, CATEGORY].copy()


def context_of_arrays(context: Any) -> dict[str, NDArray[Any]]:
    """Columns by name, from an array (rows, columns) or (rows,), a mapping or a dataframe."""
    names = context.keys() if hasattr(context, "keys") else getattr(context, "columns", None)
    if names is not None:
        return {str(name): as_array(context[name], "the context") for name in names}
    cells = as_array(context, "the context")
    if cells.ndim not in (1, 2):
        raise HedgerowError(f"context must have the shape (rows, columns), not {cells.shape}.")
    return {str(index): column for index, column in enumerate(cells.reshape(len(cells), -1).T)}


def context_of_round(context: Any, job: Job) -> dict[str, Any] | None:
    """One round's context by name, from a mapping or from values in the job's order."""
    if context is None or hasattr(context, "items"):
        return None if context is None else {str(name): cell for name, cell in context.items()}
    cells = as_array(context, "the context").reshape(-1).tolist()
    names = job.settings.context or tuple(map(str, range(len(cells))))
    if len(cells) != len(names):
        raise HedgerowError(f"Expected {len(names)} context values. To change them, pass a dict.")
    return dict(zip(names, cells, strict=True))


def load_round_inputs(
    job: Job, cells: Columns, context: Mapping[str, Any] | None, floor: Any, cap: Any
) -> bool:
    """Fill in a single row's context and limits, and return whether it has any.

    A limit that is not given is the job's.
    """
    limits = []
    for name, given in [("floor", floor), ("cap", cap)]:
        if isinstance(limit := getattr(job.settings, name) if given is None else given, str):
            raise HedgerowError(
                f"This job's {name} is the column {limit!r}: pass its value as {name}=."
            )
        limit = math.nan if limit is None else limit
        limits.append(limit if type(limit) is float else as_numbers(limit, name).item())
    if limits[FLOOR] > limits[CAP]:
        raise HedgerowError(f"The floor {limits[FLOOR]:g} lies above the cap {limits[CAP]:g}.")
    cells["inputs/limits"][0, 0] = limits
    if job.context:
        given = context or {}
        cells["inputs/context"][0].T[:] = [context_cell(given.get(name)) for name in job.context]
    return bool(context) or not all(map(math.isnan, limits))


def context_source(job: Job, columns: Mapping[str, ContextColumn], rows: int) -> Source:
    """The input for all of the job's context columns, of which `columns` are present."""
    for name, pair in columns.items():
        if any(cells is not None and cells.shape != (rows,) for cells in pair):
            raise HedgerowError(f"The context {name!r} needs one value for each of {rows} rows.")
    pairs = [columns.get(name, (None, None)) for name in job.context]
    return Source([[pair[kind] for pair in pairs] for kind in (NUMBER, CATEGORY)], rows)


def limits_source(floor: Any, cap: Any, rows: int) -> Source | None:
    """The input for a floor and a cap, each None, a number or a number for each row."""
    if floor is None and cap is None:
        return None
    limits = [_limit(name, given, rows) for name, given in [("floor", floor), ("cap", cap)]]
    if (crossed := limits[FLOOR] > limits[CAP]).any():
        row = int(crossed.argmax())
        low, high = (np.broadcast_to(limit, rows)[row] for limit in limits)
        raise HedgerowError(f"Row {row + 1}: the floor {low:g} lies above the cap {high:g}.")
    return Source(np.broadcast_to(np.stack(np.broadcast_arrays(*limits), -1), (rows, 2))[:, None])


def _limit(name: str, given: Any, rows: int) -> Floats:
    values = np.asarray(as_numbers(np.nan if given is None else given, name), np.float64)
    if values.shape not in ((), (rows,)):
        raise HedgerowError(f"{name} must be a number, or one for each of {rows} rows.")
    return values
