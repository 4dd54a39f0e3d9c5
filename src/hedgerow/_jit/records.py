"""Records: classes whose fields live in plain arrays and whose methods compile.

A record class only declares. `Layout` gives every field of a tree of records its place and writes
those places, with the settings, into a *plan*. Compiled code sees a record as a few pointers, so
methods can call and override each other, and hold other records, at no cost.
"""

import inspect
import operator
import typing
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
    signature,
)
from numba.extending import lower_builtin

from hedgerow._jit.lanes import DOUBLE, WIDTH, WORD, define
from hedgerow._jit.steps import is_builtin, template_of
from hedgerow._jit.vectors import (
    FLOATS,
    INT,
    MATRIX,
    VECTOR,
    Matrix,
    Vector,
    apart,
    pack,
    padded,
    structure,
)

SCOPES = ("scratch", "ticket", "series", "pool", "position", "cell")
WORDS_PER_FIELD = 4

Place = Literal["kept", "ticket", "scratch", "setting", "part", "span", "decays"]
R_co = TypeVar("R_co", covariant=True)


@dataclass(frozen=True)
class Field:
    """Where a field lives, and its shape: the last of `axes` runs along a vector."""

    place: Place
    axes: tuple[str, ...] = ()
    start: float = 0.0
    decay: int = 0
    kind: Any = None
    saved_as: str | None = None
    """Its name in state files, if that is not the attribute's. A part may have the empty name."""


def kept(*axes: str, start: float = 0.0, decay: int = 0, saved_as: str | None = None) -> Any:
    """Declare a `float` or `Vector` that a rule remembers from round to round.

    Args:
        axes: what a vector runs over, if not the experts.
        start: its first value, also in a saved job that lacks the field.
        decay: 1 or 2 to have forgetting multiply it by `discount ** decay`.
        saved_as: its name in state files. Pass the old name when you rename the attribute.

    Example:
        >>> import hedgerow as hr
        >>> class State(hr.RuleState):
        ...     wealth: hr.Vector = hr.kept(start=1.0)
        ...     squares: float = hr.kept(decay=2)
    """
    return Field("kept", axes, start, decay, saved_as=saved_as)


def issued(*axes: str, start: float = 0.0, saved_as: str | None = None) -> Any:
    """Written when a row is issued, and found again when that row settles. Saved as `kept` is."""
    return Field("ticket", axes, start, saved_as=saved_as)


def scratch(*axes: str) -> Any:
    """Working room, whose content does not outlive an event."""
    return Field("scratch", axes)


def setting(*axes: str) -> Any:
    """Declare a constant of the run, which the rule's parameter of the same name fills.

    Changing its value compiles nothing.

    Example:
        >>> import hedgerow as hr
        >>> class State(hr.RuleState):
        ...     eta: float = hr.setting()
    """
    return Field("setting", axes)


def part(*, saved_as: str | None = None) -> Any:
    """Another record, or `Many` of one class."""
    return Field("part", saved_as=saved_as)


class Many(Protocol, Generic[R_co]):
    """Records of one class, each with its own settings and scope."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> R_co: ...


class Record:
    """Base of every record class. Vectors run over the experts unless they name another axis."""

    needs_order: ClassVar[bool] = False
    """Whether a pool that has this record must run on one thread."""


@cache
def fields_of(record: type) -> dict[str, Field]:
    """The declared fields of a record class, inherited ones first."""
    fields, kinds = {}, typing.get_type_hints(record)
    for name, field in inspect.getmembers(record, lambda value: isinstance(value, Field)):
        if field.place != "part" and kinds.get(name) not in _KINDS:
            raise TypeError(f"{record.__name__}.{name} must be annotated as a float or a Vector")
    for name, kind in kinds.items():
        field = getattr(record, name, None)
        if isinstance(field, Field):
            axes = field.axes or (("experts",) if kind is Vector else ())
            fields[name] = replace(field, axes=axes, kind=kind)
    return fields


def has_span(record: type) -> bool:
    """Whether one of its fields is a view of all those that it keeps."""
    return any(field.place == "span" for field in fields_of(record).values())


_WORDS = types.CPointer(INT)
# Its plan, the current address of each scope, and the three scopes that its own fields use.
_PLAN, _HOMES, _KEPT, _TICKET, _SCRATCH = range(5)
_pointers = structure(_WORDS, _WORDS, FLOATS, FLOATS, FLOATS)


@_pointers
class RecordType(types.Type):  # type: ignore[misc]
    """What Numba specialises on: a record's class, its scope and its parts', never a setting.

    The one size that it knows is whether there is a single component, as in a point forecast. Then
    the loops over components vanish.
    """

    def __init__(
        self,
        record: type,
        parts: Mapping[str, Any],
        is_single: bool,
        scope: str | None,
        in_span: bool,
    ) -> None:
        self.record, self.parts, self.is_single = record, dict(parts), is_single
        self.in_span = in_span
        """Whether a span, its own or a holder's, covers what it keeps."""
        self.scope = scope
        """None if it keeps its fields where its holder does, or where the plan says."""
        sizes = [getattr(parts.get(name), "words", WORDS_PER_FIELD) for name in fields_of(record)]
        *starts, self.words = accumulate(sizes, initial=0)
        self.starts = dict(zip(fields_of(record), starts, strict=True))
        """Where each field's words begin. A part's lie among them, so finding it takes no load."""
        inner = ",".join(str(kind) for kind in parts.values())
        # Notebooks redefine classes under the same name.
        unique = "" if is_builtin(record) else f"@{id(record)}"
        name = f"{record.__module__.split('.')[-1]}.{record.__name__}{unique}"
        super().__init__(f"{name}[{is_single:d}{in_span:d}{scope or ''}]({inner})")


@_pointers
class ManyType(types.Type):  # type: ignore[misc]
    def __init__(self, item: RecordType) -> None:
        self.item = item
        super().__init__(f"many({item})")


_KINDS = {float: types.float64, int: INT, bool: types.boolean, Vector: VECTOR, Matrix: MATRIX}


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:
        if field := fields_of(record.record).get(name):
            return record.parts[name] if field.place == "part" else _KINDS[field.kind]
        method = getattr(record.record, name, None)
        return (
            types.BoundFunction(template_of(method), record) if inspect.isfunction(method) else None
        )


@infer_global(len)
@infer_global(operator.getitem)
class _Items(AbstractTemplate):  # type: ignore[misc]
    def generic(self, given: tuple[Any, ...], keywords: Any) -> Any:
        if not isinstance(given[0], ManyType):
            return None
        return signature(given[0].item, given[0], INT) if given[1:] else signature(INT, given[0])


def _word(builder: Any, plan: Any, index: Any) -> Any:
    word = builder.load(builder.gep(plan, [WORD(index) if isinstance(index, int) else index]))
    # A plan never changes, so LLVM may read it once, outside the loops.
    word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return word


def _at_least(builder: Any, word: Any, least: int) -> Any:
    """Knowing how small a loop's count can be saves a test before it."""
    word.set_metadata("range", builder.module.add_metadata([WORD(least), WORD(2**40)]))
    return word


def _home(builder: Any, homes: Any, scope: Any) -> Any:
    home = apart(builder, builder.load(builder.gep(homes, [scope])), "home")
    return builder.inttoptr(home, DOUBLE.as_pointer())


def _enter(builder: Any, holder: Any, offset: Any, scope: Any) -> Any:
    plan, homes, own, ticket, spare = cgutils.unpack_tuple(builder, holder, 5)
    home = own if scope is None else _home(builder, homes, scope)
    return pack(builder, builder.gep(plan, [offset]), homes, home, ticket, spare)


def _alone(builder: Any, access: Any, record: RecordType, name: str) -> Any:
    """Let a number stay in a register while other fields are written, unless a span covers it."""
    return apart(builder, access, "vector" if record.in_span else f"field {name}")


def _locate(builder: Any, record: RecordType, value: Any, name: str) -> tuple[Field, Any, Any]:
    """A field, a reader of its words in the plan, and its address."""
    fields = fields_of(record.record)
    plan, start = builder.extract_value(value, _PLAN), record.starts[name]
    holder = {"kept": _KEPT, "span": _KEPT, "ticket": _TICKET, "scratch": _SCRATCH}
    base = builder.extract_value(value, holder.get(fields[name].place, _PLAN))
    return (
        fields[name],
        lambda index: _word(builder, plan, start + index),
        lambda: builder.gep(
            builder.bitcast(base, DOUBLE.as_pointer()), [_word(builder, plan, start)]
        ),
    )


@lower_getattr_generic(RecordType)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, record: RecordType, value: Any, name: str) -> Any:
    field, word, address = _locate(builder, record, value, name)
    if isinstance(part := record.parts.get(name), ManyType):
        return _enter(builder, value, word(0), None)
    if part is not None:
        scope = part.scope and WORD(SCOPES.index(part.scope))
        return _enter(builder, value, WORD(record.starts[name]), scope)
    if field.axes:
        shape = [word(1 + index) for index in range(len(field.axes) + 1)]
        for size, least in zip(shape, (0, WIDTH, 0), strict=False):
            _at_least(builder, size, least)
        if record.is_single and field.place != "setting":
            if field.axes[-1] == "components":
                shape[:2] = WORD(1), WORD(padded(1))
            if field.axes[:-1] == ("components",):
                shape[2] = WORD(1)
        return pack(builder, address(), *shape)
    if field.place != "setting":
        number = _alone(builder, builder.load(address()), record, name)
        return context.cast(builder, number, types.float64, _KINDS[field.kind])
    if field.kind is float:
        return builder.bitcast(word(0), DOUBLE)
    return context.cast(builder, word(0), INT, _KINDS[field.kind])


@lower_setattr_generic(RecordType)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, call: Any, values: Any, name: str) -> None:
    field, _, address = _locate(builder, call.args[0], values[0], name)
    if field.axes or field.place in ("setting", "part"):
        raise TypeError(f"self.{name} cannot be assigned: only single numbers that are kept can")
    number = context.cast(builder, values[1], call.args[1], types.float64)
    _alone(builder, builder.store(number, address()), call.args[0], name)


@lower_builtin(len, ManyType)  # type: ignore[untyped-decorator]
def _count(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return _at_least(builder, _word(builder, builder.extract_value(values[0], _PLAN), 0), 1)


@lower_builtin(operator.getitem, ManyType, INT)  # type: ignore[untyped-decorator]
def _item(context: Any, builder: Any, call: Any, values: Any) -> Any:
    # After the count come an offset and a scope for each item.
    plan = builder.gep(builder.extract_value(values[0], _PLAN), [builder.shl(values[1], WORD(1))])
    return _enter(builder, values[0], _word(builder, plan, 1), _word(builder, plan, 2))


def binder(record: RecordType) -> Any:
    """A compiled function from the addresses of a plan and of the scopes' table to its record."""

    def emit(builder: Any, plan: Any, homes: Any) -> Any:
        # Unrolling loops over a few blocks makes the kernel slower, both to compile and to run.
        builder.function.attributes.add("optsize")
        plan, homes = (builder.inttoptr(address, WORD.as_pointer()) for address in (plan, homes))
        scopes = (WORD(SCOPES.index(name)) for name in ("series", "ticket", "scratch"))
        return pack(builder, plan, homes, *(_home(builder, homes, scope) for scope in scopes))

    return define(lambda plan, homes: None, record, (INT, INT), emit)
