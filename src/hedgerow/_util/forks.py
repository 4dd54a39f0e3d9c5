"""Refuse to use polars in a process that was forked after polars started its threads.

A fork copies no threads, so polars would wait forever for those of the parent.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from hedgerow.errors import HedgerowError

_state = {"started": False, "lost": False}


def _look_for_threads() -> None:
    # Only Linux lists threads like this, and only there is forking ever the default.
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has just ended
            _state["started"] |= bool(re.fullmatch(rb"polars-\d+\n", name.read_bytes()))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_look_for_threads, after_in_child=lambda: _state.update(lost=_state["started"])
    )


def refuse_if_forked() -> None:
    """Call this before reading or writing any table."""
    if _state["lost"]:
        raise HedgerowError(
            "This process was forked after polars had started its threads, so reading a table "
            'would hang. Start workers with multiprocessing.get_context("spawn"), or give them '
            "arrays."
        )
