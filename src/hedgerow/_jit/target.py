"""The machine that code is compiled for, as Numba's settings describe it."""

import sys
from functools import cache

import llvmlite
import numba
from numba.core import config
from numba.core.codegen import get_host_cpu_features
from numba.core.registry import cpu_target

PLAIN: bool = bool(config.DISABLE_JIT)
"""Whether `NUMBA_DISABLE_JIT` is set, so that steps run as plain Python."""

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDTH = 1 if PLAIN else 8 if "+avx512f" in _FEATURES.split(",") else 4
"""How many floats make a block."""

_SETTINGS = ("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK", "USING_SVML")


@cache
def description() -> str:
    """All that shapes the machine code of a kernel, apart from its source."""
    processor = cpu_target.target_context.codegen().magic_tuple()
    versions = numba.__version__, llvmlite.__version__, sys.implementation.cache_tag
    return repr((WIDTH, processor, versions, [getattr(config, name) for name in _SETTINGS]))
