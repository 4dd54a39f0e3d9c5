"""What lets compiled threads wait for each other, and call a kernel by its address.

These exist only in compiled code: plain Python has one thread at a time, so it never needs them.
"""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from hedgerow._jit.lanes import WORD, define
from hedgerow._jit.vectors import INT

_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_LOOP_ARGUMENTS = (*[INT] * 6, types.float64)


def _load(builder: Any, address: Any) -> Any:
    return builder.load_atomic(builder.inttoptr(address, WORD.as_pointer()), "acquire", 8)


def _store(builder: Any, address: Any, value: Any) -> Any:
    builder.store_atomic(value, builder.inttoptr(address, WORD.as_pointer()), "release", 8)
    return cgutils.voidptr_t(None)


def _pause(builder: Any) -> Any:
    if _IS_X86:
        kind = ir.FunctionType(ir.VoidType(), [])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), []
        )
    else:
        builder.fence("seq_cst")
    return cgutils.voidptr_t(None)


def _call(builder: Any, address: Any, *values: Any) -> Any:
    convention = cpu_target.target_context.call_conv
    kind = convention.get_function_type(INT, _LOOP_ARGUMENTS)
    kernel = builder.inttoptr(address, kind.as_pointer())
    return convention.call_function(builder, kernel, INT, _LOOP_ARGUMENTS, values)[1]


def receive(address: int) -> Any:
    """The integer that was last sent there. All that its sender wrote before is then visible."""


def send(address: int, value: int) -> None:
    """Store an integer for another thread to `receive`."""


def pause() -> None:
    """Idle for a few tens of nanoseconds, inside a loop that waits."""


def call_loop(address: int, *arguments: float) -> Any:
    """Call the loop at its `native_address`. It must not raise."""


define(receive, INT, (INT,), _load)
define(send, types.none, (INT, INT), _store)
define(pause, types.none, (), _pause)
define(call_loop, INT, (INT, *_LOOP_ARGUMENTS), _call)
