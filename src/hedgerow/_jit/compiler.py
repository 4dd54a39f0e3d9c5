"""Turn a kernel into something to call: loaded from the cache, or compiled."""

import gc
import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from hedgerow._jit import plain, plain_records, store
from hedgerow._jit.fingerprint import fingerprint
from hedgerow._jit.layout import Layout
from hedgerow._jit.mistakes import cause_of
from hedgerow._jit.records import binder
from hedgerow._jit.target import PLAIN
from hedgerow._jit.vectors import tuple_reader
from hedgerow.errors import HedgerowError

Kernel = Callable[..., Any]
# An entry point is only valid while the result that it came from is alive.
_results: dict[str, Any] = {}


@cache
def _announce() -> None:
    """Say why the run is pausing, once in each process."""
    message = "hedgerow: compiling for this machine, which takes a few seconds, once."
    logging.getLogger("hedgerow").warning(message)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects, and scanning them takes a tenth of its time."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def _load(name: str) -> Any:
    if (content := store.load(name)) is None:
        return None
    rtsys.initialize(cpu_target.target_context)
    return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(content))


def _compile(function: Kernel, signature: str, name: str, names: dict[str, Any]) -> Any:
    _announce()
    copy = FunctionType(function.__code__, function.__globals__ | names)
    copy.__qualname__ = name  # kernels from different processes must not share a symbol
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    with _collector_paused():
        (result,) = numba.njit(signature, **options)(copy).overloads.values()
    return result


def _interpreted(function: Kernel, names: dict[str, Any]) -> Kernel:
    copy = FunctionType(function.__code__, function.__globals__ | names)
    run = plain.with_float_arithmetic(copy)

    def quietly(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return run(*arguments)

    return quietly


def _entry(
    function: Kernel, signature: str, names: dict[str, Any], sources: Any = (), saved: bool = True
) -> Kernel:
    """`function` compiled with `names` among its globals. `sources` are what those are made of.

    The result skips Numba's dispatch, so its arguments must have exactly the signature's types.
    """
    if PLAIN:
        return _interpreted(function, names)
    name = f"{function.__name__.strip('_')}_{fingerprint(function, signature, sources)}"
    with global_compiler_lock:  # threads that arrive together compile once
        if name not in _results:
            result = _load(name) if saved else None
            if result is None:
                result = _compile(function, signature, name, names)
                if saved and not result.library.has_dynamic_globals:
                    store.save(name, serialize.dumps(result._reduce()))
            _results[name] = result
    return _results[name].entry_point  # type: ignore[no-any-return]


def compile_loop(function: Kernel, signature: str, layout: Layout, call: Any) -> Kernel:
    """Compile a kernel for the classes of a layout. It may use two more functions:

    - `bind(plan, homes)`, the layout's root record, given the addresses of its plan and scopes;
    - `call_at(address)`, the named tuple of integers, of class `call`, that lies there.
    """
    bind = (plain_records.binder if PLAIN else binder)(layout.type)
    names = {"bind": bind, "call_at": tuple_reader(call)}
    # A user's steps may depend on anything, so they are compiled afresh in each process.
    return _entry(function, signature, names, (layout.type, call), saved=layout.is_builtin)


def native_address(loop: Kernel) -> int:
    """Where compiled code can call what `compile_loop` returned."""
    result = next(each for each in list(_results.values()) if each.entry_point is loop)
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def kernel(signature: str) -> Callable[[Kernel], Kernel]:
    """Decorate a plain loop over arrays, to be compiled at its first call."""

    def decorate(function: Kernel) -> Kernel:
        entry = cache(lambda: _entry(function, signature, {}))
        return wraps(function)(lambda *arguments: entry()(*arguments))

    return decorate


def function_address(function: Any, role: str) -> int:
    """Compile a user's function of two floats, for `lanes.apply`. Errors call it by its `role`."""
    function, cause = getattr(function, "py_func", function), "it is not written in Python"
    if isinstance(function, FunctionType):
        if PLAIN:
            plain.FUNCTIONS[id(function)] = plain.with_float_arithmetic(function)
            return id(function)
        try:
            return int(_c_function(function).address)
        except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
            cause = cause_of(error)
    raise HedgerowError(
        f"{role} must be a plain function from two floats to a float, which Numba can compile; "
        f"{getattr(function, '__name__', function)!r} is not: {cause}."
    )


@cache
def _c_function(function: Any) -> Any:
    return numba.cfunc("f8(f8, f8)", error_model="numpy")(function)
