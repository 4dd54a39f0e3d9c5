"""Turn what callers pass into numbers, or say which cell is not one."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.source import Source
from hedgerow._util.checks import number
from hedgerow._util.names import OUTPUT, matches
from hedgerow.errors import HedgerowError, listing, unknown

MOST_ROWS = 500_000_000
MOST_EXPERTS = 1_000_000
# Names that are not an expert's: an interval's end, and our own output.
BAND = re.compile(r"(.+)-(lo|hi)-(\d+(?:\.\d+)?)", re.DOTALL | re.IGNORECASE)
OWN = re.compile(rf"{OUTPUT}($|[-:])", re.IGNORECASE)


def is_table(data: Any) -> bool:
    """Whether `data` is a dataframe, told without importing any library of them."""
    kind = type(data)
    # A single column exports an Arrow stream too, but has a type of its own.
    stream = hasattr(kind, "__arrow_c_stream__") and {"dtype", "type"}.isdisjoint(dir(kind))
    # The class is asked first, since a lazy frame warns when its columns are read.
    return stream or hasattr(kind, "columns") or hasattr(data, "columns")


def are_tables(data: Any) -> bool:
    """Whether `data` is a table, a file, a list of them, or a mapping from models to them."""
    if isinstance(data, Mapping | list | tuple):
        by_model = isinstance(data, Mapping)
        data = next(iter(data.values() if isinstance(data, Mapping) else data), None)
        if by_model and hasattr(data, "iloc"):
            return True  # a pandas series, with its times in the index
    return is_table(data) or is_path(data)


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def as_array(data: Any, what: str) -> NDArray[Any]:
    """An array of anything; a masked cell is an empty one."""
    if type(data) is np.ndarray:
        return data
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), None, data.data)  # type: ignore[call-overload,no-any-return]
    try:
        array = np.asarray(data)
    except ValueError:
        raise HedgerowError(f"The rows of {what} differ in length.") from None
    # NumPy turns every cell into text if one is.
    return np.asarray(data, object) if array.dtype.kind in "US" else array


def as_numbers(data: Any, what: str, columns: Sequence[Any] = ()) -> NDArray[Any]:
    """An array of real numbers, not copied if it is one. None becomes NaN."""
    array = as_array(data, what)
    if array.dtype.kind in "fiub":
        return array
    numbers = np.empty(array.shape)
    for index, cell in np.ndenumerate(array):
        try:
            if isinstance(cell, str | bytes | complex | np.datetime64):
                raise TypeError
            numbers[index] = math.nan if is_empty(cell) else float(cell)
        except (TypeError, ValueError, OverflowError):
            if columns:
                place = f", column {columns[index[0]]!r}"
            else:
                place = f", row {index[0] + 1}" if index else ""
                place += f", column {index[1] + 1}" if len(index) > 1 else ""
            shown = cell.item() if isinstance(cell, np.generic) else cell
            raise HedgerowError(f"In {what}{place}: {shown!r} is not a number.") from None
    return numbers


def is_empty(cell: Any) -> bool:
    """Whether a cell is None, NaN or pandas' NA."""
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def one_row(values: Any, experts: Sequence[str], what: str) -> tuple[NDArray[Any], list[str]]:
    """One round's values in the order of `experts`, then any newcomers', and their names."""
    cells, newcomers = by_expert(values, experts, what)
    if cells.ndim != 1:
        raise HedgerowError(f"Expected one number for each expert, not the shape {cells.shape}.")
    return as_numbers(cells, what, [*experts, *newcomers]), newcomers


def by_expert(values: Any, experts: Sequence[str], what: str) -> tuple[NDArray[Any], list[str]]:
    """As `one_row`, with the cells as they came. Without `experts`, positions name the new ones."""
    if hasattr(values, "items"):
        named = {str(name): value for name, value in values.items()}
        known = set(experts)
        newcomers = sorted(name for name in named if name not in known) if experts else list(named)
        shape = np.shape(next(iter(named.values()))) if named else ()
        absent = np.full(shape, None) if shape else None
        return as_array(
            [named.get(name, absent) for name in [*experts, *newcomers]], what
        ), newcomers
    cells = as_array(values, what)
    if cells.ndim and not experts:
        return cells, list(expert_names(len(cells)))
    if cells.shape[:1] != (len(experts),):
        raise HedgerowError(
            f"Expected {what} of {len(experts)} experts, but their shape is {cells.shape}. To add "
            "an expert or leave one out, pass a dict by name."
        )
    return cells, []


def check_size(rows: int, experts: int) -> None:
    if not rows or not experts:
        raise HedgerowError(f"There is nothing to combine: no {'experts' if rows else 'rows'}.")
    if rows > MOST_ROWS or experts > MOST_EXPERTS:
        raise HedgerowError(
            f"{rows:,} rows of {experts:,} experts is past the limit for one call: "
            f"{MOST_ROWS:,} rows and {MOST_EXPERTS:,} experts."
        )


def expert_names(experts: int | str | Sequence[Any]) -> tuple[str, ...]:
    """Names from a count, whose experts are "0", "1" and so on, or from any labels."""
    if isinstance(experts, int | np.integer):
        check_size(1, max(int(experts), 0))
        return tuple(map(str, range(experts)))
    names = (experts,) if isinstance(experts, str) else tuple(map(str, experts))
    check_size(1, len(names))
    if len(set(names)) < len(names):
        twice = next(name for index, name in enumerate(names) if name in names[:index])
        raise HedgerowError(f"The expert {twice!r} is named twice.")
    return names


def array_experts(experts: Sequence[Any] | None, count: int) -> tuple[str, ...]:
    """The names of an array's `count` columns."""
    names = expert_names(count if experts is None else experts)
    if len(names) != count:
        raise HedgerowError(f"There are {count} columns, but {len(names)} experts are named.")
    return names


def check_excluded(exclude: Sequence[str], names: Sequence[str]) -> None:
    """Refuse a name to exclude that is not there: it is mistyped. A pattern may match nothing."""
    for each in exclude:
        if not {*"*?["} & {*each} and not any(matches(name, [each]) for name in names):
            raise unknown("expert to exclude", each, names)


def as_prior(prior: Any, experts: Sequence[str]) -> tuple[float, ...] | None:
    """One positive weight for each expert, from a sequence or from a mapping by name."""
    if prior is None:
        return None
    if isinstance(prior, Mapping) or hasattr(prior, "items"):
        by_name = {str(name): weight for name, weight in prior.items()}
        if strangers := by_name.keys() - set(experts):
            raise unknown("expert in prior", min(strangers), experts)
        if missing := [name for name in experts if name not in by_name]:
            raise HedgerowError(f"prior has no weight for {listing(missing)}.")
        prior = [by_name[name] for name in experts]
    if np.shape(prior) != (len(experts),):
        raise HedgerowError(f"prior needs one weight for each of the {len(experts)} experts.")
    weights = [number(f"The prior of {n!r}", w) for n, w in zip(experts, prior, strict=True)]
    if min(weights) < 1e-100 * max(weights):
        raise HedgerowError("The prior's weights must lie within a factor of 1e100 of each other.")
    return tuple(weights)


def plain_name(name: str) -> str:
    """What two spellings of one column's name have in common."""
    return name.strip().lower()


def as_degrees(awake: Any, source: Source) -> Source | None:
    """How awake each expert is in each row, from 0 to 1."""
    if awake is None:
        return None
    degrees = as_numbers(awake, "awake")
    if degrees.shape != (source.rows, source.experts):
        shape = (source.rows, source.experts)
        raise HedgerowError(f"awake must have the shape {shape}, not {degrees.shape}.")
    if not (degrees.min() >= 0 and degrees.max() <= 1):
        row, column = np.argwhere(~((degrees >= 0) & (degrees <= 1)))[0]
        raise HedgerowError(
            f"In awake, row {row + 1}, column {column + 1}: {degrees[row, column]} is not 0 to 1."
        )
    return Source(degrees[:, None, :])
