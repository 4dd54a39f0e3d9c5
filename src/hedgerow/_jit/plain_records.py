"""Records as plain Python objects, which read the same plans and memory as compiled code."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from hedgerow._jit import plain
from hedgerow._jit.addresses import array_at
from hedgerow._jit.records import SCOPES, WORDS_PER_FIELD, Field, ManyType, RecordType, fields_of
from hedgerow._util.arrays import Floats, Ticks

_TICKET, _SCRATCH, _SERIES = map(SCOPES.index, ("ticket", "scratch", "series"))


class _Bound:
    """A record during one event: its part of the plan, every scope's memory, and its own scope."""

    __slots__ = ("_found", "_homes", "_plan", "_scope")

    def __init__(self, plan: Ticks, homes: list[Floats], scope: int) -> None:
        self._plan, self._homes, self._scope = plan, homes, scope
        self._found: dict[str, Any] = {}

    def _memory(self, field: Field) -> Floats:
        if field.place in ("setting", "decays"):
            return self._plan.view(np.float64)
        return self._homes[{"ticket": _TICKET, "scratch": _SCRATCH}.get(field.place, self._scope)]


def _enter(kind: Any, plan: Ticks, homes: list[Floats], scope: int) -> Any:
    if not isinstance(kind, ManyType):
        return _class_of(kind)(plan, homes, SCOPES.index(kind.scope) if kind.scope else scope)
    places = plan[1 : 1 + 2 * plan[0]].reshape(-1, 2).tolist()
    return plain.Items([_enter(kind.item, plan[offset:], homes, home) for offset, home in places])


def _constant(record: _Bound, field: Field, start: int, part: Any) -> Any:
    """What stays the same throughout an event: a part, a view of memory, or a setting."""
    if field.place == "part":
        offset = record._plan[start] if isinstance(part, ManyType) else start
        return _enter(part, record._plan[offset:], record._homes, record._scope)
    first, size, room, rows = record._plan[start : start + WORDS_PER_FIELD].tolist()
    memory = record._memory(field)
    if not field.axes:
        return memory[start] if field.kind is float else field.kind(first)
    if len(field.axes) == 1:
        return plain.Vector(memory[first : first + room].reshape(room), size)
    table = memory[first : first + rows * room].reshape(rows, room)
    return plain.Items([plain.Vector(row, size) for row in table])


def _property(name: str, field: Field, start: int, part: Any) -> property:
    def found(record: _Bound) -> Any:
        if name not in record._found:
            record._found[name] = _constant(record, field, start, part)
        return record._found[name]

    def load(record: _Bound) -> Any:
        value = record._memory(field)[record._plan[start]]
        return value if field.kind is float else field.kind(value)

    def store(record: _Bound, value: float) -> None:
        record._memory(field)[record._plan[start]] = value

    is_constant = field.axes or field.place in ("setting", "part")
    return property(found) if is_constant else property(load, store)


@cache
def _class_of(kind: RecordType) -> Any:
    members: dict[str, Any] = {
        name: plain.with_float_arithmetic(method)
        for name, method in inspect.getmembers(kind.record, inspect.isfunction)
        if not name.startswith("__")
    }
    for name, field in fields_of(kind.record).items():
        members[name] = _property(name, field, kind.starts[name], kind.parts.get(name))
    # With no slot for it, assigning to a field that was not declared fails, as it does compiled.
    return type(kind.record.__name__, (_Bound,), members | {"__slots__": ()})


def binder(kind: RecordType) -> Callable[[int, int], Any]:
    """A function from the addresses of a plan and of the scopes' table to its record."""

    def bind(plan: int, homes: int) -> Any:
        words = array_at(plan, np.int64)
        words.flags.writeable = False
        addresses = array_at(homes, np.int64)[: len(SCOPES)].tolist()
        return _enter(kind, words, [array_at(each, np.float64) for each in addresses], _SERIES)

    return bind
