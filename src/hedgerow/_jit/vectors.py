"""Views of memory for compiled steps: no reference counts, no allocation, no negative indexes.

`vector[3]` is a float. `for k in blocks(vector)` visits it a few at a time, and then `vector[k]` is
lanes. Blocks run past `len(vector)` into padding, which the engine provides.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NewType, Protocol, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from hedgerow._jit import plain
from hedgerow._jit.lanes import (
    DOUBLE,
    DOUBLES,
    INDEX,
    LANES,
    WIDTH,
    WORD,
    define,
    intrinsic,
    shuffle,
)

Block = NewType("Block", object)
T = TypeVar("T")


class Vector(Protocol):
    """Floats in a row, usually one for each expert. It takes `len` and indexes from 0, no more.

    Example:
        >>> import hedgerow as hr
        >>> class State(hr.RuleState):
        ...     wealth: hr.Vector = hr.kept(start=1.0)
        ...
        ...     def weigh(self, awake: hr.Vector, out: hr.Vector):
        ...         for k in range(len(out)):
        ...             out[k] = self.wealth[k]
    """

    def __len__(self) -> int: ...
    def __getitem__(self, index: int | Block, /) -> Any: ...
    def __setitem__(self, index: int | Block, value: Any, /) -> None: ...


class Matrix(Protocol):
    """Vectors of one length; `matrix[i][k]` reads one entry or block."""

    def __len__(self) -> int: ...
    def __getitem__(self, row: int, /) -> Vector: ...


def padded(size: int) -> int:
    """The room that a vector takes: whole blocks, with at least one spare entry."""
    return (size // WIDTH + 1) * WIDTH


def structure(*members: Any) -> Callable[[T], T]:
    """Declare that the values of a Numba type are a plain struct of `members`."""
    fields = [(f"member{index}", member) for index, member in enumerate(members)]

    def declare(kind: T) -> T:
        register_model(kind)(lambda manager, found: models.StructModel(manager, found, fields))
        return kind

    return declare


def pack(builder: Any, *values: Any) -> Any:
    """The struct that holds these LLVM values."""
    return cgutils.make_anonymous_struct(builder, values)


def _unpack(builder: Any, value: Any) -> Any:
    return cgutils.unpack_tuple(builder, value, len(value.type.elements))


FLOATS, INT = types.CPointer(types.float64), types.int64


@structure(FLOATS, INT, INT)
class VectorType(types.Type):  # type: ignore[misc]
    """Data, size and room."""


@structure(FLOATS, INT, INT, INT)
class MatrixType(types.Type):  # type: ignore[misc]
    """Data, the size and room of a row, and the number of rows."""


@structure(INT)
class BlockType(types.Type):  # type: ignore[misc]
    """The index of a block's first entry."""


@structure(types.EphemeralPointer(INT), INT)
class BlocksType(types.SimpleIteratorType):  # type: ignore[misc]
    """The next block, and where to stop."""


VECTOR, MATRIX, BLOCK = VectorType("vector"), MatrixType("matrix"), BlockType("block")
BLOCKS = BlocksType("blocks", BLOCK)


def apart(builder: Any, access: Any, kind: str = "vector") -> Any:
    """Promise LLVM that this load or store overlaps none of another kind. Returns it."""
    node = builder.module.add_metadata
    name = node([kind, node(["hedgerow"]), WORD(0)])
    access.set_metadata("tbaa", node([name, name, WORD(0)]))
    return access


def _entry(builder: Any, vector: Any, index: Any) -> Any:
    return builder.gep(builder.extract_value(vector, 0), [index], inbounds=True)


def _block(builder: Any, vector: Any, block: Any) -> Any:
    entry = _entry(builder, vector, builder.extract_value(block, 0))
    return builder.bitcast(entry, DOUBLES.as_pointer())


def _row(builder: Any, matrix: Any, row: Any) -> Any:
    _, size, room, _ = _unpack(builder, matrix)
    return pack(builder, _entry(builder, matrix, builder.mul(row, room)), size, room)


def _store(locate: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any, index: Any, value: Any) -> Any:
        if value.type == DOUBLES:
            # Else `v[k] = where(mask, new, v[k])` becomes a masked store, many times slower on AMD.
            value = intrinsic("arithmetic.fence")(builder, value)
        apart(builder, builder.store(value, locate(builder, vector, index), align=8))
        return cgutils.voidptr_t(None)

    return emit


def _load(locate: Callable[..., Any]) -> Callable[..., Any]:
    return lambda b, vector, index: apart(b, b.load(locate(b, vector, index), align=8))


def _check_index(context: Any, builder: Any, vector: Any, index: Any, *_: Any) -> None:
    # As an unsigned number, a negative index is too large as well.
    with builder.if_then(builder.icmp_unsigned(">=", index, builder.extract_value(vector, 1))):
        step = context.fndesc.qualname
        message = f"{step} used an index outside 0 to len(vector) - 1"
        context.call_conv.return_user_exc(builder, IndexError, (message,))


define(operator.getitem, types.float64, (VECTOR, INT), _load(_entry), _check_index)
define(operator.getitem, LANES, (VECTOR, BLOCK), _load(_block))
define(operator.getitem, VECTOR, (MATRIX, INT), _row)
define(operator.setitem, types.none, (VECTOR, INT, types.float64), _store(_entry), _check_index)
define(operator.setitem, types.none, (VECTOR, BLOCK, LANES), _store(_block))
define(len, INT, (VECTOR,), lambda builder, vector: builder.extract_value(vector, 1))
define(len, INT, (MATRIX,), lambda builder, matrix: builder.extract_value(matrix, 3))


def _start_blocks(builder: Any, vector: Any) -> Any:
    counter = cgutils.alloca_once_value(builder, WORD(0))
    return pack(builder, counter, builder.extract_value(vector, 2))


@lower_builtin("iternext", BlocksType)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _next_block(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    counter, room = _unpack(builder, values[0])
    start = builder.load(counter)
    result.set_valid(builder.icmp_signed("<", start, room))
    result.yield_(pack(builder, start))
    builder.store(builder.add(start, WORD(WIDTH), flags=["nsw"]), counter)


def _view(builder: Any, address: Any, size: Any) -> Any:
    whole_blocks = builder.and_(size, WORD(-WIDTH))
    return pack(builder, builder.inttoptr(address, DOUBLE.as_pointer()), size, whole_blocks)


def _tail(builder: Any, vector: Any) -> Any:
    _, size, start = _unpack(builder, vector)
    present = ir.Constant(ir.VectorType(WORD, WIDTH), None)
    present = builder.insert_element(present, builder.sub(size, start), INDEX(0))
    lanes = ir.Constant(present.type, list(range(WIDTH)))
    mask = builder.icmp_signed("<", lanes, shuffle(builder, present, [0] * WIDTH))
    address = _block(builder, vector, pack(builder, start))
    values = [address, INDEX(8), mask, ir.Constant(DOUBLES, [math.nan] * WIDTH)]
    kind = ir.FunctionType(DOUBLES, [value.type for value in values])
    load = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.load.v{WIDTH}f64.p0")
    return builder.call(load, values)


def _prefetch(builder: Any, address: Any) -> Any:
    values = [builder.inttoptr(address, cgutils.voidptr_t), INDEX(0), INDEX(3), INDEX(1)]
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), values)
    return cgutils.voidptr_t(None)


def _pointer(dtype: type, target: Any, widened: type) -> Any:
    def pointer(address: int) -> plain.Pointer:
        return plain.Pointer(address, dtype, widened)

    def emit(builder: Any, address: Any) -> Any:
        return builder.inttoptr(address, target.as_pointer())

    pointer.__qualname__ = f"{dtype.__name__}s"
    return define(pointer, types.CPointer(getattr(types, dtype.__name__)), (INT,), emit)


def tuple_reader(kind: Any) -> Any:
    """A function from an address to the named tuple of integers, of this class, that lies there."""
    count = len(kind._fields)

    def tuple_at(address: int) -> Any:
        words = int64s(address)
        return kind(*(words[index] for index in range(count)))

    def emit(builder: Any, address: Any) -> Any:
        return builder.load(builder.inttoptr(address, ir.ArrayType(WORD, count).as_pointer()))

    return define(tuple_at, types.NamedUniTuple(INT, count, kind), (INT,), emit)


blocks: Callable[[Vector], Iterator[Block]] = define(plain.blocks, BLOCKS, (VECTOR,), _start_blocks)
view: Callable[[int, int], Vector] = define(plain.view, VECTOR, (INT, INT), _view)
tail: Callable[[Vector], Any] = define(plain.tail, LANES, (VECTOR,), _tail)
last_block: Callable[[Vector], Block] = define(
    plain.last_block,
    BLOCK,
    (VECTOR,),
    lambda b, v: pack(b, b.sub(b.extract_value(v, 2), WORD(WIDTH))),
)
prefetch: Callable[[int], None] = define(plain.prefetch, types.none, (INT,), _prefetch)
float64s = _pointer(np.float64, DOUBLE, np.float64)
float32s = _pointer(np.float32, ir.FloatType(), np.float64)
int64s = _pointer(np.int64, WORD, int)
int32s = _pointer(np.int32, ir.IntType(32), int)
int8s = _pointer(np.int8, ir.IntType(8), int)
