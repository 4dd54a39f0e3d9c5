"""Number, look up and sort a table's rows by small integers, in linear time and on all threads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.workers import at_once, mapped, shares
from hedgerow._jit.compiler import kernel
from hedgerow._util.arrays import Codes, Flags, Ticks

# Below this, NumPy's sort takes less time than loading a compiled loop.
_SMALL = 50_000
# A hash table for this many values stays in the cache, so it is tried first.
_FEW = 20_000


@kernel("void(i4[::1], i4[::1], i4[::1])")
def _look_up(table: Codes, codes: Codes, out: Codes) -> None:
    for row in range(len(codes)):
        out[row] = table[codes[row]]


def look_up(table: Codes, codes: Codes) -> Codes:
    """`table[codes]`, for which NumPy would first widen the codes, and on one thread."""
    if len(codes) < _SMALL:
        return table[codes]
    if not table.any():
        return np.zeros(len(codes), np.int32)
    table, codes = (np.require(each, np.int32, "C") for each in (table, codes))
    out = np.empty_like(codes)
    at_once(lambda share: _look_up(table, codes[share], out[share]), shares(len(codes)))
    return out


@kernel("i8(Array(i8, 1, 'C', readonly=True), i4[::1], i4[::1], i8[::1], i4[::1])")
def _number(values: Ticks, table: Codes, codes: Codes, distinct: Ticks, firsts: Codes) -> int:
    """Number the values as they first appear. Return how many there are, or -1 if too many."""
    count, mask = 0, len(table) - 1
    for row in range(len(values)):
        value = values[row]
        slot = ((value ^ (value >> 29)) * -7046029254386353131 >> 31) & mask
        while table[slot] and distinct[table[slot] - 1] != value:
            slot = (slot + 1) & mask
        if not table[slot]:
            if count == len(distinct):
                return -1
            distinct[count], firsts[count], count = value, row, count + 1
            table[slot] = count
        codes[row] = table[slot] - 1
    return count


def groups(values: Ticks) -> tuple[Codes, Codes]:
    """A row for each distinct value, in order of value, and each row's place among those."""
    if len(values) < _SMALL:
        return sorted_groups(values)
    values, codes = np.ascontiguousarray(values, np.int64), np.empty(len(values), np.int32)

    def number(share: slice) -> Codes:
        for room in (_FEW, share.stop - share.start):
            table = np.zeros(1 << (room * 3 // 2).bit_length(), np.int32)
            firsts: Codes = np.empty(room, np.int32)
            count = _number(values[share], table, codes[share], np.empty(room, np.int64), firsts)
            if count >= 0:
                break
        return firsts[:count] + np.int32(share.start)

    parts = shares(len(values))
    found = at_once(number, parts)
    firsts = np.concatenate(found)
    examples, places = sorted_groups(values[firsts])
    renumbering = np.split(places, np.cumsum([len(each) for each in found]))
    at_once(lambda n: _look_up(renumbering[n], codes[parts[n]], codes[parts[n]]), range(len(parts)))
    return firsts[examples], codes


def sorted_groups(values: NDArray[Any], order: Any = None) -> tuple[Codes, Codes]:
    """`groups` by sorting, for values of any kind. Each one's row is its first in `order`."""
    order = np.asarray(values.argsort() if order is None else order, np.int32)
    starts, places = run_starts(values[order]), np.empty_like(order)
    places[order] = starts.cumsum() - 1
    return order[starts], places


def ranks(values: Ticks) -> tuple[Ticks, Codes]:
    """The distinct values in order, and each value's place among them."""
    if all((some[1:] > some[:-1]).all() for some in (values[:_SMALL], values[_SMALL - 1 :])):
        return values, np.arange(len(values), dtype=np.int32)
    examples, codes = groups(values)
    return values[examples], codes


def paired_ranks(major: Codes, minor: Codes, minors: int) -> tuple[Codes, Codes, Codes]:
    """The distinct pairs in order, as two arrays, and each pair's place among them."""
    if not major.max(initial=0):
        return np.zeros(minors, np.int32), np.arange(minors, dtype=np.int32), minor
    pairs, places = ranks(mapped(lambda high, low: high * np.int64(minors) + low, major, minor))
    return (pairs // minors).astype(np.int32), (pairs % minors).astype(np.int32), places


def find_pairs(series: Codes, time: Ticks, asked_series: Codes, asked_time: Ticks) -> Ticks:
    """For each series and time asked, the first place that has them both, or -1."""
    if not len(series):
        return np.full(len(asked_series), -1)
    distinct, steps = ranks(time)
    pairs = series * np.int64(len(distinct)) + steps
    order = pairs.argsort(kind="stable")
    asked = asked_series * np.int64(len(distinct)) + np.searchsorted(distinct, asked_time)
    found = order[np.minimum(np.searchsorted(pairs[order], asked), len(order) - 1)]
    return np.where((series[found] == asked_series) & (time[found] == asked_time), found, -1)


def largest_by(owner: Codes, values: NDArray[Any], count: int, least: int) -> NDArray[Any]:
    """The largest value of each of `count` owners, and at least `least`."""
    found = np.full(count, least, values.dtype)
    np.maximum.at(found, owner, values)
    return found


def run_starts(*columns: NDArray[Any]) -> Flags:
    """Where a row differs from the one before it, in any of these columns."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


@kernel("void(i4[::1], i4[::1], i4[::1], i4[::1])")
def _count(order: Codes, key: Codes, keys: Codes, counts: Codes) -> None:
    for index in range(len(order)):
        keys[index] = key[order[index]]
        counts[keys[index]] += 1


@kernel("void(i4[::1], i4[::1], i4[::1], i4[::1])")
def _place(order: Codes, keys: Codes, starts: Codes, out: Codes) -> None:
    for index in range(len(order)):
        out[starts[keys[index]]] = order[index]
        starts[keys[index]] += 1


def sort_by(order: Codes, *keys: Codes) -> Codes:
    """Reorder rows by small non-negative keys, the first foremost. It is stable."""
    for key in reversed(keys):
        if len(order) and (largest := int(key.max())):
            order = _sorted_by(order, key, largest + 1)
    return order


def _sorted_by(order: Codes, key: Codes, size: int) -> Codes:
    # Each thread counts its own share, so it must have more rows than there are keys.
    parts = shares(len(order), size)
    keys, out = np.empty_like(order), np.empty_like(order)
    counts = np.zeros((len(parts), size), np.int32)
    at_once(lambda n: _count(order[parts[n]], key, keys[parts[n]], counts[n]), range(len(parts)))
    totals = counts.sum(axis=0, dtype=np.int32)
    starts = counts.cumsum(axis=0, dtype=np.int32) - counts + (totals.cumsum(dtype="i4") - totals)
    at_once(lambda n: _place(order[parts[n]], keys[parts[n]], starts[n], out), range(len(parts)))
    return out
