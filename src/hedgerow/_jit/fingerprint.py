"""A digest of all that a kernel is compiled from, by which the cache names it.

It follows the names that the kernel's code uses, through steps, record classes and constants in any
module. So comments and unrelated code can change, and the files can move, without a new compile.
"""

import hashlib
import inspect
from collections.abc import Iterator
from enum import Enum
from functools import cache
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from hedgerow._jit import target
from hedgerow._jit.records import ManyType, RecordType, fields_of
from hedgerow._jit.steps import STEPS, is_builtin


def fingerprint(*sources: Any) -> str:
    """The digest of functions, record types and constants, as compiled for this machine."""
    words = [target.description(), _machinery(), *_describe(sources, set())]
    return hashlib.sha256("\0".join(words).encode()).hexdigest()[:32]


@cache
def _machinery() -> str:
    """This folder decides what every primitive compiles to, so its whole text counts."""
    modules = [Path(__file__).with_stem(name) for name in _MACHINERY]
    return hashlib.sha256(b"".join(module.read_bytes() for module in modules)).hexdigest()


_USABLE = (Number, str, tuple, Enum, np.ndarray, np.generic, np.ufunc, type, ModuleType, NoneType)
_MACHINERY = ("compiler", "lanes", "records", "steps", "threads", "vectors")


def _describe(value: Any, seen: set[Any]) -> Iterator[str]:
    if isinstance(value, RecordType):
        yield from _describe((value.record, value.name, *value.parts.items()), seen)
    elif isinstance(value, ManyType):
        yield from _describe(("many", value.item), seen)
    elif isinstance(value, tuple | list):
        yield f"{len(value)} of {getattr(value, '_fields', '')}"
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.tolist()))
    elif isinstance(value, CodeType):
        yield repr((value.co_code, value.co_names, value.co_argcount))
        yield from _describe(value.co_consts, seen)
    elif inspect.ismodule(value):
        yield value.__name__
    elif inspect.isfunction(value) or inspect.isclass(value):
        yield f"{value.__module__}.{value.__qualname__}"
        if is_builtin(value) and not value.__module__.startswith(__package__) and value not in seen:
            seen.add(value)
            inside = _of_class(value) if inspect.isclass(value) else _of_function(value)
            yield from _describe(inside, seen)
        elif inspect.isfunction(value) and value.__module__.startswith(__package__):
            # A primitive that was made for some class, such as a `tuple_reader`.
            yield from _describe([cell.cell_contents for cell in value.__closure__ or ()], seen)
    else:
        yield repr(value)


def _of_class(record: type) -> list[Any]:
    if issubclass(record, Enum):
        return list(record)
    declared = fields_of(record)  # type: ignore[arg-type]
    fields = [(name, f.place, f.axes, f.kind) for name, f in declared.items()]
    methods = inspect.getmembers(record, inspect.isfunction)
    return [getattr(record, "_fields", fields), [m for m in methods if not m[0].startswith("__")]]


def _of_function(function: FunctionType) -> list[Any]:
    names, scopes = _names(function.__code__), [function.__globals__]
    # A name may also be an attribute of one of our modules, as in `faults.LATE`.
    scopes += [
        vars(value)
        for value in map(function.__globals__.get, names)
        if inspect.ismodule(value) and value.__name__.startswith("hedgerow.")
    ]
    used = [(name, scope[name]) for scope in scopes for name in names if name in scope]
    used = [(name, value) for name, value in used if _compiled_code_can_use(value)]
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, list(vars(function)), used, enclosed]


def _compiled_code_can_use(value: Any) -> bool:
    """A code object also lists attribute names, and one of those may match an unrelated global."""
    if inspect.isfunction(value) and is_builtin(value):
        return value in STEPS or value.__module__.startswith(__package__)
    if inspect.isclass(value) and is_builtin(value):
        return issubclass(value, tuple | Enum)
    return inspect.isfunction(value) or inspect.isbuiltin(value) or isinstance(value, _USABLE)


def _names(code: CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for each in inner for name in _names(each))]
