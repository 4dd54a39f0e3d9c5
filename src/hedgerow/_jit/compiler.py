"""The one place that compiles, and the cache on disk."""

import gc
import hashlib
import inspect
import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from hedgerow._jit.records import is_builtin
from hedgerow._jit.steps import KernelCompiler

_lock = threading.RLock()
_log = logging.getLogger("hedgerow")


class _Notice(event.Listener):  # type: ignore[misc]
    """Says, once a process, why the run is pausing. A cache hit raises no event."""

    said = False

    def on_start(self, _: Any) -> None:
        if not _Notice.said:
            _Notice.said = True
            _log.warning("hedgerow: compiling for this machine, which takes a few seconds, once.")

    def on_end(self, _: Any) -> None:
        pass


class _Cache(FunctionCache):  # type: ignore[misc]
    """Loads a kernel without first importing all that Numba can compile, SciPy included."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _modules(name: str, found: set[str]) -> None:
    """Add a module of hedgerow and all that it takes functions or classes from."""
    found.add(name)
    for value in vars(sys.modules[name]).values():
        defined = inspect.isfunction(value) or inspect.isclass(value)
        if defined and is_builtin(value) and value.__module__ not in found:
            _modules(value.__module__, found)


@cache
def _source(module: str) -> bytes:
    return Path(inspect.getfile(sys.modules[module])).read_bytes()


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


def compile_kernel(
    function: Any,
    signature: Any,
    *,
    variant: str = "",
    records: Iterable[type] = (),
    names: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compile `function`, or load it from the cache, with `names` added to its globals.

    The result skips Numba's dispatch, so its arguments must have exactly the signature's types.
    """
    records = list(records)
    modules: set[str] = set()
    for owner in [function, *filter(is_builtin, records)]:
        _modules(owner.__module__, modules)
    # Numba's cache knows a function by its name and watches only its file; the steps lie elsewhere.
    digest = hashlib.sha256(variant.encode() + b"".join(map(_source, sorted(modules))))
    copy = FunctionType(function.__code__, function.__globals__ | (names or {}))
    copy.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:20]}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    kernel = numba.njit(pipeline_class=KernelCompiler, **options)(copy)
    # A user's steps may depend on anything, so they are compiled afresh in each process.
    if all(map(is_builtin, records)):
        with suppress(RuntimeError):  # no folder is writable
            kernel._cache = _Cache(copy)
    with _lock, _collector_paused(), event.install_listener("numba:compile", _Notice()):
        entry: Callable[..., Any] = kernel.compile(signature)
    _alive.append(kernel)
    return entry


_alive: list[Any] = []


def kernel(signature: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate a plain loop over arrays, to be compiled at its first call."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = cache(lambda: compile_kernel(function, signature))

        def call(*arguments: Any) -> Any:
            with _lock:  # threads that arrive together compile once
                entry = compiled()
            return entry(*arguments)

        return call

    return decorate
