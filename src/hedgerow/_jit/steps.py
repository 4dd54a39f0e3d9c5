"""Steps: functions that are compiled only as part of the kernel that calls them.

Numba would optimise and emit every step by itself, then again inside each caller, which takes
most of a cold start. Here a step is only translated, and LLVM works once, on the whole kernel.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin

from hedgerow._jit.mistakes import mistake_in
from hedgerow._jit.plain import with_float_arithmetic
from hedgerow._jit.target import PLAIN

F = TypeVar("F", bound=Callable[..., Any])
STEPS: set[Callable[..., Any]] = set()


class _Unfinished(JITCodeLibrary):  # type: ignore[misc]
    """Holds a step's LLVM code for linking, and neither optimises nor emits it."""

    is_rare = False

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions if self.is_rare else ():
            if function.blocks and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
                function.attributes.add("cold")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def finalize(self) -> None:
        # Linking its callees here would copy each step again at every level above it.
        self._finalized = True

    def callees(self) -> list[Any]:
        """What a kernel must link after this step: all that it calls, callers first."""
        return list(dict.fromkeys(self._linking_libraries))


class _Lean(compiler.Compiler):  # type: ignore[misc]
    """Skips the passes for arrays and closures, which our own steps lack."""

    SKIPPED = ("rewrite", "inline", "dead_branch", "legalization")

    def define_pipelines(self) -> list[Any]:
        (manager,) = super().define_pipelines()
        manager.passes = [
            entry
            for entry in manager.passes
            if not any(word in entry[0].name().lower() for word in self.SKIPPED)
        ]
        return [manager]


def is_builtin(defined: Any) -> bool:
    """Whether a class or function is hedgerow's own, not a user's."""
    return bool(defined.__module__.partition(".")[0] == "hedgerow")


@cache
def _translate(function: Any, arguments: tuple[Any, ...]) -> Any:
    flags, target = compiler.Flags(), cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    is_rare = getattr(function, "is_rare", False)
    flags.error_model, flags.forceinline = "numpy", not is_rare
    # Only a user's step may allocate arrays, and only there are indexes checked.
    flags.nrt = flags.boundscheck = not is_builtin(function)
    pipeline = _Lean if is_builtin(function) else compiler.Compiler
    library = _Unfinished(target.codegen(), function.__qualname__)
    library.is_rare = is_rare
    typing = cpu_target.typing_context
    try:
        return compiler.compile_extra(
            typing, target, function, arguments, None, flags, {}, library, pipeline
        )
    except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
        if is_builtin(function):
            raise
        raise mistake_in(function, error) from None


@cache
def template_of(function: Any) -> type:
    """Teach Numba to call `function`, or a method, once translated for each set of types."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function
        this = None  # Numba sets it on a bound method

        def generic(self, given: tuple[Any, ...], keywords: Any) -> Any:
            if keywords:
                return None
            given = tuple(map(types.unliteral, given))
            translated = _translate(function, given if self.this is None else (self.this, *given))
            return signature(translated.signature.return_type, *given, recvr=self.this)

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, called: Any, values: Any) -> Any:
        translated = _translate(function, called.args)
        context.add_linking_libs([translated.library, *translated.library.callees()])
        return context.call_internal(builder, translated.fndesc, called, values)

    return Template


def step(function: F) -> F:
    """Let compiled code call a plain function, with positional arguments."""
    if PLAIN:
        return wraps(function)(lambda *values: with_float_arithmetic(function)(*values))  # type: ignore[return-value]
    STEPS.add(function)
    infer_global(function, types.Function(template_of(function)))
    return function


def rare(function: F) -> F:
    """Mark a large step or method that seldom runs, so that it is not copied into each caller."""
    function.is_rare = True  # type: ignore[attr-defined]
    return function
