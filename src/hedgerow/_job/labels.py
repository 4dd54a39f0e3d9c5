"""Votes and classes: labels outside, numbers inside."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._job.inputs import is_empty
from hedgerow._util.arrays import Flags, Floats
from hedgerow.errors import HedgerowError, listing

Place = Callable[[tuple[int, ...]], str]


def spelled(value: Any) -> str:
    """A key or a class as a table's column spells it."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def series_label(name: object) -> str:
    """A series' name for a reader, whether it has one key or several."""
    return " / ".join(map(spelled, name)) if isinstance(name, tuple | list) else spelled(name)


def _empty(cells: NDArray[Any]) -> Flags:
    if cells.dtype == object:
        return np.array([is_empty(cell) for cell in cells.flat], bool).reshape(cells.shape)
    return np.asarray(cells != cells)


def _first(cells: NDArray[Any], flags: Flags) -> tuple[Any, tuple[int, ...]]:
    index = tuple(map(int, np.unravel_index(flags.argmax(), cells.shape)))
    cell = cells[index]
    return cell.item() if isinstance(cell, np.generic) else cell, index


def code_votes(cells: NDArray[Any], labels: list[Any], place: Place) -> Floats:
    """Code votes as 1 for `labels[0]` and 0 for `labels[1]`, adding to `labels` up to two."""
    left = ~_empty(cells)
    cells, codes = np.where(left, cells, np.zeros((), cells.dtype)), np.full(cells.shape, np.nan)
    for index in range(3):
        if not left.any():
            break
        label, where = _first(cells, left)
        if index == len(labels):
            fits = isinstance(label, str) or (isinstance(label, int | float) and np.isfinite(label))
            if (
                index == 2
                or not fits
                or (index and isinstance(label, str) != isinstance(labels[0], str))
            ):
                raise HedgerowError(
                    f"{place(where)}: {label!r} is an unknown label. Votes and outcomes take two "
                    f"labels{f', and these are {listing(labels)}' if labels else ''}."
                )
            labels.append(label)
        same = left & (cells == labels[index])
        codes[same], left = 1 - index, left & ~same
    return codes


def vote_labels(codes: Floats, labels: Sequence[Any]) -> NDArray[Any]:
    """The inverse of `code_votes`. An empty result is NaN among numbers, and else None."""
    empty = np.isnan(codes)
    numeric = not any(isinstance(label, str | bool) for label in labels)
    choices = [*labels[-1:], *labels[:1]] or [np.nan, np.nan]
    if empty.any():
        choices.append(np.nan if numeric else None)
    table = np.array(choices, object if isinstance(choices[0], str) else None)
    return table[np.where(empty, 2, codes).astype(np.intp)]


def code_classes(cells: NDArray[Any], classes: Sequence[str], place: Place) -> Floats:
    """Each outcome's index among `classes`, which are matched as text."""
    index, codes = {name: code for code, name in enumerate(classes)}, np.full(cells.shape, np.nan)
    given = ~_empty(cells)
    present = cells[given].tolist()
    found = {
        cell: index.get(str(cell), index.get(spelled(cell).lower(), -1)) for cell in {*present}
    }
    codes[given] = [found[cell] for cell in present]
    if (codes == -1).any():
        label, where = _first(cells, codes == -1)
        raise HedgerowError(
            f"{place(where)}: {label!r} is an unknown label. The classes are {listing(classes)}."
        )
    return codes
