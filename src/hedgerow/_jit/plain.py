"""What each primitive means, in plain Python. With `NUMBA_DISABLE_JIT=1`, this is what runs.

A block is then a single number, and every index is checked. Numbers are NumPy's, so that dividing
by zero or overflowing gives infinity or NaN, as it does in compiled code.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._jit.addresses import array_at

Real = np.float64

_RAISING = ("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "pow", "ldexp", "sinh", "cosh")
_MATH = SimpleNamespace(**vars(math) | {name: getattr(np, name) for name in _RAISING})


@cache
def with_float_arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of a step in which `float` and `math` never raise on infinities or bad domains."""
    assert isinstance(function, FunctionType)
    names = function.__globals__ | {"float": Real}
    for name, value in function.__globals__.items():
        if value is math:
            names[name] = _MATH
        elif name in _RAISING and value is getattr(math, name):
            names[name] = getattr(np, name)
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


def spread(value: float) -> float:
    """A number in every lane."""
    return Real(value)


def where(condition: bool, chosen: float, other: float) -> float:
    """Choose in each lane. Both choices are computed first."""
    return Real(chosen if condition else other)


def is_number(value: float) -> bool:
    return value == value


def maximum(left: float, right: float) -> float:
    """The larger in each lane; `right` if either is NaN."""
    return Real(left if left > right else right)


def minimum(left: float, right: float) -> float:
    """The smaller in each lane; `right` if either is NaN."""
    return Real(left if left < right else right)


def sqrt(value: float) -> float:
    return Real(np.sqrt(value))


def log(value: float) -> float:
    return Real(np.log(value))


def log1p(value: float) -> float:
    return Real(np.log1p(value))


def exp(value: float) -> float:
    """Never infinite: it stops growing at 709. It is 0 below -708, and nearly 0 for NaN."""
    return Real(0.0 if value < -708 else math.exp(minimum(maximum(value, -708), 709)))


def exp_excess(value: float) -> float:
    """exp(x) - 1 - x, without cancellation near zero."""
    if abs(value) < math.log(2) / 2:
        return Real(sum(value**degree / math.factorial(degree) for degree in range(13, 1, -1)))
    return exp(value) - 1 - value


FUNCTIONS: dict[int, Callable[[float, float], float]] = {}
"""What `apply` finds at each address."""


def apply(address: int, values: float, second: float) -> float:
    """Call the function of two floats at an address from `function_address`, on each lane."""
    return Real(FUNCTIONS[address](Real(values), Real(second)))


def first(lanes: float) -> float:
    """The number in the first lane."""
    return Real(lanes)


def sum_of(lanes: float) -> float:
    """The sum over the lanes."""
    return Real(lanes)


def max_of(lanes: float) -> float:
    return Real(lanes)


def min_of(lanes: float) -> float:
    return Real(lanes)


class Block(int):
    """An index from `blocks`, which alone may reach into a vector's padding."""


def _checked(index: int, size: int) -> int:
    if not 0 <= operator.index(index) < size:
        raise IndexError(f"index {index} is outside 0 to {size - 1}")
    return index


class Vector:
    """`size` numbers, followed in `room` by any padding."""

    def __init__(self, room: NDArray[Any], size: int) -> None:
        self.room, self.size = room, size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Any:
        return self.room[index if type(index) is Block else _checked(index, self.size)]

    def __setitem__(self, index: int, value: float) -> None:
        self.room[index if type(index) is Block else _checked(index, self.size)] = value


class Pointer:
    """The numbers from an address to the end of the array that it lies in."""

    def __init__(self, address: int, dtype: type, widened: type) -> None:
        self.cells, self.widened = array_at(address, dtype), widened

    def __getitem__(self, index: int) -> Any:
        return self.widened(self.cells[_checked(index, len(self.cells))])

    def __setitem__(self, index: int, value: float) -> None:
        self.cells[_checked(index, len(self.cells))] = np.asarray(value).astype(self.cells.dtype)


class Items:
    """A matrix's rows, or a record's `Many` parts."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        return self.items[_checked(index, len(self.items))]


def blocks(vector: Vector) -> Iterator[Block]:
    """Visit a vector a block at a time, padding included."""
    return map(Block, range(len(vector.room)))


def last_block(vector: Vector) -> Block:
    return Block(len(vector.room) - 1)


def view(address: int, size: int) -> Vector:
    """A caller's floats. They have no padding, so `blocks` stops at the last whole block."""
    return Vector(array_at(address, np.float64)[:size].reshape(size), size)


def tail(vector: Vector) -> float:
    """What is left of a view after its whole blocks, filled up with NaN."""
    return Real(math.nan)


def prefetch(address: int) -> None:
    """Start loading an address into the processor's cache. Any address is safe."""
