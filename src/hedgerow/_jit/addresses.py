"""The addresses by which compiled code finds arrays."""

import ctypes
import math
import weakref
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from hedgerow._jit.target import PLAIN
from hedgerow._util.arrays import Floats

_word_at, _HEADER = ctypes.c_ssize_t.from_address, object.__basicsize__
# In plain Python: the bytes of each living array whose address was taken, to check indexes against.
_extents: dict[int, tuple[int, int]] = {}


def address_of(array: NDArray[Any] | None) -> int:
    """Where an array's data starts; whoever uses the address must keep the array alive."""
    if PLAIN and array is not None:
        _note_extent(array)
    # NumPy's ABI puts the pointer right after the object's header. `ctypes.data` takes ten times
    # as long, which is a third of a small run.
    return 0 if array is None else _word_at(id(array) + _HEADER).value


def aligned(shape: tuple[int, ...]) -> Floats:
    """An uninitialised array that starts on a cache line: a block astride two is twice as slow."""
    room = np.empty(math.prod(shape) + 7)
    return np.ndarray(shape, buffer=room, offset=-address_of(room) % 64)


def _note_extent(array: NDArray[Any]) -> None:
    while isinstance(array.base, np.ndarray):
        array = array.base
    if id(array) not in _extents:
        _extents[id(array)] = byte_bounds(array)
        weakref.finalize(array, _extents.pop, id(array), None)


def array_at(address: int, dtype: type) -> NDArray[Any]:
    """In plain Python: the numbers from an address to the end of its array, if it lies in one."""
    ends = [end for start, end in list(_extents.values()) if start <= address < end]
    count = (max(ends, default=address) - address) // np.dtype(dtype).itemsize
    if not count:
        return np.empty(0, dtype)
    memory = (ctypes.c_char * (max(ends) - address)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype, count)
