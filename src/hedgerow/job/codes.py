"""Number the distinct values of an array, in linear time when they are few."""

import numpy as np

from hedgerow._arrays import Codes, Flags, Ticks
from hedgerow._engine.compiler import kernel

# Below this, NumPy's sort takes less time than loading a compiled loop.
_SMALL = 50_000


@kernel("i8(Array(i8, 1, 'C', readonly=True), i4[::1], i4[::1], i8[::1])")
def _number(values: Ticks, table: Codes, codes: Codes, distinct: Ticks) -> int:
    count, mask = 0, len(table) - 1
    for row in range(len(values)):
        value = values[row]
        slot = ((value ^ (value >> 29)) * -7046029254386353131 >> 31) & mask
        while table[slot] and distinct[table[slot] - 1] != value:
            slot = (slot + 1) & mask
        if not table[slot]:
            distinct[count], count = value, count + 1
            table[slot] = count
        codes[row] = table[slot] - 1
    return count


def ranks(values: Ticks) -> tuple[Ticks, Codes]:
    """The distinct values in order, and each value's place among them."""
    if (values[1:] > values[:-1]).all():
        return values, np.arange(len(values), dtype=np.int32)
    if len(values) < _SMALL:
        distinct, places = np.unique(values, return_inverse=True)
        return distinct, places.astype(np.int32)
    values = np.ascontiguousarray(values, np.int64)
    table = np.zeros(1 << (len(values) * 3 // 2).bit_length(), np.int32)
    codes, found = np.empty(len(values), np.int32), np.empty(len(values), np.int64)
    found = found[: _number(values, table, codes, found)]
    if (found[1:] > found[:-1]).all():
        return found.copy(), codes
    order, renumbered = np.argsort(found), np.empty(len(found), np.int32)
    renumbered[order] = np.arange(len(found), dtype=np.int32)
    return found[order], renumbered[codes]


def paired_ranks(major: Codes, minor: Codes, minors: int) -> tuple[Codes, Codes, Codes]:
    """The distinct pairs in order, as two arrays, and each pair's place among them."""
    if not major.any():
        return np.zeros(minors, np.int32), np.arange(minors, dtype=np.int32), minor
    pairs, places = ranks(major.astype(np.int64) * minors + minor)
    return (pairs // minors).astype(np.int32), (pairs % minors).astype(np.int32), places


def run_starts(*columns: Codes | Ticks | Flags) -> Flags:
    """Where a row differs from the one before it, in any of these columns."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts
