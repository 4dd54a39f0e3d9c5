"""The addresses by which compiled code finds arrays."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._util.arrays import Floats

_word_at, _HEADER = ctypes.c_ssize_t.from_address, object.__basicsize__


def address_of(array: NDArray[Any] | None) -> int:
    """Where an array's data starts; whoever uses the address must keep the array alive."""
    # NumPy's ABI puts the pointer right after the object's header. `ctypes.data` takes ten times
    # as long, which is a third of a small run.
    return 0 if array is None else _word_at(id(array) + _HEADER).value


def aligned(shape: tuple[int, ...]) -> Floats:
    """An uninitialised array that starts on a cache line: a block astride two is twice as slow."""
    room = np.empty(math.prod(shape) + 7)
    return np.ndarray(shape, buffer=room, offset=-address_of(room) % 64)
