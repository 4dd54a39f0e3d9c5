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

# In plain Python: the bytes of each living array whose address was taken, to check indexes against.
_extents: dict[int, tuple[int, int]] = {}


def address_of(array: NDArray[Any] | None) -> int:
    """Where an array's data starts; whoever uses the address must keep the array alive."""
    if array is None:
        return 0
    if PLAIN:
        _note_extent(array)
    return array.ctypes.data


def aligned(shape: tuple[int, ...]) -> Floats:
    """An uninitialised array that starts on a cache line, so that no block lies across two."""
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
