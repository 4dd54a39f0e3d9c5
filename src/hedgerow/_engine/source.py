"""Read rows where they lie: any order of axes, one column at a time, any common number type."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.workers import in_pieces, mapped
from hedgerow._jit.addresses import address_of
from hedgerow._jit.lanes import WIDTH
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import (
    Vector,
    blocks,
    float32s,
    float64s,
    int32s,
    int64s,
    last_block,
    prefetch,
    tail,
    view,
)
from hedgerow._util.arrays import Flags, Floats

# The first two are float64 with no expert absent, side by side or not.
_PACKED, _COLUMNS, _FLOAT64, _FLOAT32, _INT64, _INT32 = range(6)
_TYPES = {
    np.dtype(np.float64): _FLOAT64,
    np.dtype(np.float32): _FLOAT32,
    np.dtype(np.int64): _INT64,
    np.dtype(np.int32): _INT32,
}
_WIDE = 200
Column = NDArray[Any] | None


def are_numbers(values: NDArray[Any]) -> Flags:
    """Which cells are not NaN."""
    return mapped(np.equal, values, values)


class Source:
    """The experts' values by row, component and expert, without a copy.

    Compiled code reads `table`: the number type, the bytes from row to row, then the address of
    each column (0 for an absent one), or only of each component if a row's experts are adjacent.
    """

    def __init__(self, values: NDArray[Any] | Sequence[Sequence[Column]], rows: int = 0) -> None:
        """Take an array (rows, components, experts), or each component's columns of `rows`."""
        self.values: Any
        if isinstance(values, np.ndarray):
            self.values = values if values.dtype in _TYPES else values.astype(np.float64)
            self.rows, self.components, self.experts = values.shape
            self.table = self._describe_array(self.values)
        else:
            kinds = {(c.dtype, c.strides) for row in values for c in row if c is not None}
            if len(kinds) != 1 or next(iter(kinds))[0] not in _TYPES:
                kinds = {(np.dtype(np.float64), (8,))}
                values = [[c if c is None else _doubles(c) for c in row] for row in values]
            self.values = values
            self.rows, self.components, self.experts = rows, len(values), len(values[0])
            dtype, strides = kinds.pop()
            addresses = [address_of(column) for row in values for column in row]
            kind = _COLUMNS if _TYPES[dtype] == _FLOAT64 and all(addresses) else _TYPES[dtype]
            self.table = np.array([kind, strides[0], *addresses], np.int64)
        self.address = address_of(self.table)

    def _describe_array(self, values: NDArray[Any]) -> NDArray[np.int64]:
        start, (by_row, by_component, by_expert) = address_of(values), values.strides
        starts = [start + component * by_component for component in range(self.components)]
        if (kind := _TYPES[values.dtype]) == _FLOAT64 and by_expert == 8:
            return np.array([_PACKED, by_row, *starts], np.int64)
        columns = (start + by_expert * np.arange(self.experts) for start in starts)
        return np.concatenate([(_COLUMNS if kind == _FLOAT64 else kind, by_row), *columns])

    def column(self, component: int, expert: int) -> Column:
        """One expert's values in every row, or None if it is absent."""
        if isinstance(self.values, np.ndarray):
            return self.values[:, component, expert]
        return self.values[component][expert]  # type: ignore[no-any-return]

    def _columns(self) -> Iterator[tuple[int, int, Column]]:
        for component, expert in product(range(self.components), range(self.experts)):
            yield component, expert, self.column(component, expert)

    def take(self, rows: NDArray[np.integer] | slice) -> Floats:
        """A copy of some rows, as (rows, components, experts)."""
        if isinstance(self.values, np.ndarray):
            return self.values[rows].astype(np.float64)
        count = len(range(self.rows)[rows]) if isinstance(rows, slice) else len(rows)
        taken = np.empty((self.components, self.experts, count))
        for component, expert, column in self._columns():
            taken[component, expert] = np.nan if column is None else column[rows]
        return taken.transpose(2, 0, 1)

    def packed(self, room: Floats | None) -> "Source":
        """The same values with each row in one piece, for reading rows out of order.

        They go into `room` if that has their size.
        """
        if self.table[0] == _PACKED:
            return self
        columns = [[self.column(c, e) for e in range(self.experts)] for c in range(self.components)]
        return pack(columns, self.rows, room)

    def has_values(self) -> Flags:
        """For each row, whether any cell is not empty. It stops as soon as it knows."""
        found, empty = np.zeros(self.rows, bool), None
        for _, _, column in self._columns():
            if column is None:
                continue
            if empty is None:
                found = are_numbers(column)
                empty = np.flatnonzero(~found)
            else:
                found[empty] = are_numbers(column[empty])
                empty = empty[~found[empty]]
            if not len(empty):
                break
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing in another process.
        return Source, (self.values, self.rows)


def pack(columns: Sequence[Sequence[Any]], rows: int, room: Floats | None = None) -> Source:
    """Copy columns, by component and expert, so that each row is in one piece.

    A column is None, or anything whose slices NumPy can read. `room` is used if it has their size.
    """
    shape = rows, len(columns), len(columns[0])
    fits = room is not None and room.size == math.prod(shape)
    values = room.reshape(shape) if room is not None and fits else np.empty(shape)

    def copy(piece: slice) -> None:
        for component, expert in product(*map(range, shape[1:])):
            column = columns[component][expert]
            values[piece, component, expert] = np.nan if column is None else column[piece]

    # Each piece costs a call for each column, so it must not be too short.
    in_pieces(rows, copy, min(math.prod(shape[1:]), 16))
    return Source(values)


def _doubles(column: NDArray[Any]) -> Floats:
    return np.ascontiguousarray(column, np.float64)


@step
def _prefetch_if_wide(address: int, count: int) -> None:
    """Start fetching the next row, if it is longer than the processor looks ahead by itself."""
    for offset in range(0, 8 * count if count > _WIDE else 0, 64):
        prefetch(address + offset)


@step
def read_row(source: int, row: int, component: int, out: Vector) -> None:
    """Fill `out` with one component of a row, and its padding with NaN."""
    table, count = int64s(source), len(out)
    kind, shift = table[0], row * table[1]
    if kind == _PACKED:
        values = view(table[2 + component] + shift, count)
        for k in blocks(values):
            out[k] = values[k]
        out[last_block(out)] = tail(values)
        _prefetch_if_wide(table[2 + component] + shift + table[1], count)
        return
    out[last_block(out)] = math.nan
    if kind == _COLUMNS:
        for expert in range(count):
            out[expert] = float64s(table[2 + component * count + expert] + shift)[0]
        return
    for expert in range(count):
        column = table[2 + component * count + expert]
        if not column:
            out[expert] = math.nan
        elif kind == _FLOAT64:
            out[expert] = float64s(column + shift)[0]
        elif kind == _FLOAT32:
            out[expert] = float32s(column + shift)[0]
        elif kind == _INT64:
            out[expert] = int64s(column + shift)[0]
        else:
            out[expert] = int32s(column + shift)[0]


@step
def foresee_row(source: int, row: int) -> None:
    """Start fetching the two ends of a packed row, and the rest of its last block."""
    if source:
        size = int64s(source)[1]
        start = int64s(source)[2] + row * size
        prefetch(start)
        prefetch(start + size - 8)
        prefetch(start + size + 8 * WIDTH - 16)


@step
def write_row(values: Vector, array: int, row: int) -> None:
    """Store `values` as a row of the C-ordered array at an address, if there is one."""
    if array:
        target = view(array + 8 * row * len(values), len(values))
        for k in blocks(target):
            target[k] = values[k]
        for index in range(len(values) & -WIDTH, len(values)):
            target[index] = values[index]
        _prefetch_if_wide(array + 8 * (row + 1) * len(values), len(values))
