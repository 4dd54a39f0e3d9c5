"""Four floats at a time, or eight with AVX-512, for compiled steps.

LLVM leaves short loops, sums, minima and `exp` scalar unless it may reorder arithmetic. Spelling
the lanes out keeps ten experts as fast, per expert, as a thousand, and fixes the order of every
sum, so that a batch and a single round agree to the last bit. A float mixes freely with lanes.
`plain.py` says what each primitive means.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, lower_cast, models, register_model

from hedgerow._jit import plain
from hedgerow._jit.target import WIDTH as WIDTH

Lanes: TypeAlias = Any

DOUBLE, INDEX, WORD = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
DOUBLES = ir.VectorType(DOUBLE, WIDTH)


class LanesType(types.Type):  # type: ignore[misc]
    def unify(self, context: Any, other: Any) -> Any:
        # Lets an accumulator start as a plain number.
        return self if isinstance(other, types.Number) else None


class MaskType(types.Type):  # type: ignore[misc]
    pass


LANES, MASK = LanesType("lanes"), MaskType("mask")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, DOUBLES))
register_model(MaskType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.IntType(1), WIDTH))
)


def shuffle(builder: Any, lanes: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(lanes, lanes, ir.Constant(ir.VectorType(INDEX, WIDTH), order))


def _all(value: float, kind: Any = DOUBLE) -> Any:
    return ir.Constant(ir.VectorType(kind, WIDTH), [value] * WIDTH)


@lower_cast(types.Number, LanesType)  # type: ignore[untyped-decorator]
def _spread(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    value = context.cast(builder, value, source, types.float64)
    return shuffle(builder, builder.insert_element(_all(0.0), value, INDEX(0)), [0] * WIDTH)


def define(
    function: Any,
    result: Any,
    arguments: tuple[Any, ...],
    emit: Callable[..., Any],
    check: Callable[..., None] | None = None,
) -> Any:
    """Make `function` compile to `emit(builder, *values)` for these argument types; return it.

    Where bounds are checked, `check(context, builder, *values)` comes first.
    """
    extends_builtin = function.__module__ in ("_operator", "builtins")

    def generic(self: Any, given: tuple[Any, ...], keywords: Any) -> Any:
        fits = len(given) == len(arguments) and all(
            found == wanted
            or (isinstance(found, types.Number) and isinstance(wanted, LanesType | types.Number))
            for found, wanted in zip(given, arguments, strict=True)
        )
        scalar = all(isinstance(found, types.Number) for found in given)
        return signature(result, *arguments) if fits and not (scalar and extends_builtin) else None

    def lower(context: Any, builder: Any, called: Any, values: Any) -> Any:
        if check and context.enable_boundscheck:
            check(context, builder, *values)
        return emit(builder, *values)

    template = type(function.__name__, (AbstractTemplate,), {"key": function, "generic": generic})
    infer_global(function, types.Function(template))
    lower_builtin(function, *arguments)(lower)
    return function


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def intrinsic(name: str) -> Callable[..., Any]:
    """What emits one of LLVM's own functions on lanes."""
    return lambda builder, *values: _call(builder, f"llvm.{name}.v{WIDTH}f64", *values)


def _compare(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def _reduce(join: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        distance = WIDTH
        while distance := distance // 2:
            partners = shuffle(builder, lanes, [lane ^ distance for lane in range(WIDTH)])
            lanes = join(builder, lanes, partners)
        return builder.extract_element(lanes, INDEX(0))

    return emit


def _by_lane(builder: Any, lanes: Any, emit: Callable[[Any], Any]) -> Any:
    for lane in map(INDEX, range(WIDTH)):
        lanes = builder.insert_element(lanes, emit(builder.extract_element(lanes, lane)), lane)
    return lanes


def _apply(builder: Any, address: Any, lanes: Any, second: Any) -> Any:
    function = builder.inttoptr(address, ir.FunctionType(DOUBLE, [DOUBLE, DOUBLE]).as_pointer())
    return _by_lane(builder, lanes, lambda first: builder.call(function, [first, second]))


_fused = intrinsic("fmuladd")
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52


def _exponential(builder: Any, x: Any) -> tuple[Any, Any, Any]:
    """With x = n ln 2 + r: exp(x), whether n is 0, and exp(r) - 1 - r. Branch-free."""
    clamped = _pick("<")(builder, _pick(">")(builder, x, _all(-708.0)), _all(709.0))
    rounded = _fused(builder, clamped, _all(1 / math.log(2)), _all(_ROUNDER))
    n = builder.fsub(rounded, _all(_ROUNDER))
    r = _fused(builder, n, _all(-_LN2_LOW), _fused(builder, n, _all(-_LN2_HIGH), clamped))
    # Estrin's scheme: the Taylor terms pair up, so they do not wait for each other.
    terms, power = [_all(1 / math.factorial(degree)) for degree in range(2, 14)], r
    while len(terms) > 1:
        pairs = [terms[start : start + 2] for start in range(0, len(terms), 2)]
        terms = [_fused(builder, p[1], power, p[0]) if len(p) == 2 else p[0] for p in pairs]
        power = builder.fmul(power, power)
    tail = builder.fmul(terms[0], builder.fmul(r, r))
    exponent = builder.add(builder.bitcast(rounded, _all(0, WORD).type), _all(1023, WORD))
    scale = builder.bitcast(builder.shl(exponent, _all(52, WORD)), DOUBLES)
    value = _fused(builder, builder.fadd(r, tail), scale, scale)
    value = builder.select(builder.fcmp_ordered("<", x, _all(-708.0)), _all(0.0), value)
    return value, builder.fcmp_ordered("==", n, _all(0.0)), tail


def _exp_excess(builder: Any, x: Any) -> Any:
    value, small, tail = _exponential(builder, x)
    return builder.select(small, tail, builder.fsub(builder.fsub(value, _all(1.0)), x))


_ONE, _TWO = (LANES,), (LANES, LANES)
for _name, _emit in [
    ("add", ir.IRBuilder.fadd),
    ("sub", ir.IRBuilder.fsub),
    ("mul", ir.IRBuilder.fmul),
    ("truediv", ir.IRBuilder.fdiv),
]:
    define(getattr(operator, _name), LANES, _TWO, _emit)
    define(getattr(operator, f"i{_name}"), LANES, _TWO, _emit)
for _name, _symbol in [("lt", "<"), ("le", "<="), ("eq", "=="), ("ge", ">="), ("gt", ">")]:
    define(getattr(operator, _name), MASK, _TWO, _compare(_symbol))
define(operator.and_, MASK, (MASK, MASK), ir.IRBuilder.and_)
define(operator.or_, MASK, (MASK, MASK), ir.IRBuilder.or_)
define(operator.neg, LANES, _ONE, ir.IRBuilder.fneg)
define(abs, LANES, _ONE, intrinsic("fabs"))

spread = define(plain.spread, LANES, _ONE, lambda builder, lanes: lanes)
where = define(plain.where, LANES, (MASK, LANES, LANES), ir.IRBuilder.select)
is_number = define(plain.is_number, MASK, _ONE, lambda b, x: b.fcmp_ordered("ord", x, x))
maximum = define(plain.maximum, LANES, _TWO, _pick(">"))
minimum = define(plain.minimum, LANES, _TWO, _pick("<"))
sqrt = define(plain.sqrt, LANES, _ONE, intrinsic("sqrt"))
log = define(plain.log, LANES, _ONE, intrinsic("log"))
log1p = define(
    plain.log1p, LANES, _ONE, lambda b, x: _by_lane(b, x, lambda v: _call(b, "log1p", v))
)
exp = define(plain.exp, LANES, _ONE, lambda builder, x: _exponential(builder, x)[0])
exp_excess = define(plain.exp_excess, LANES, _ONE, _exp_excess)
apply = define(plain.apply, LANES, (types.int64, LANES, types.float64), _apply)

first = define(plain.first, types.float64, _ONE, lambda b, x: b.extract_element(x, INDEX(0)))
sum_of = define(plain.sum_of, types.float64, _ONE, _reduce(ir.IRBuilder.fadd))
max_of = define(plain.max_of, types.float64, _ONE, _reduce(_pick(">")))
min_of = define(plain.min_of, types.float64, _ONE, _reduce(_pick("<")))
