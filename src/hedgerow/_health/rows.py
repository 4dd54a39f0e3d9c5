"""Read rows by the ledger's column names, from a saved job or from a run, and name them."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._job.job import Job
from hedgerow._job.run import Run
from hedgerow._util.atomic import PathLike
from hedgerow._util.ticks import HOUR, show_time

if TYPE_CHECKING:
    from hedgerow.tables.hubs.state import EnsembleState

Index = NDArray[Any]
Reader = Callable[[str, Index], Any]
"""Gives some rows of a column that is named as in the ledger, or None if there is no such one."""


def ensemble_at(path: PathLike) -> "EnsembleState | None":
    """An ensemble's state, which is a zip file; None for any other. Only it needs polars."""
    with suppress(OSError), Path(path).open("rb") as file:
        if file.read(2) == b"PK":
            from hedgerow.tables.hubs.state import load_ensemble

            return load_ensemble(path)
    return None


def on_clock(job: Job, clock: str | None) -> Job:
    """The job, for looking at rows whose times are of this kind."""
    twin = copy(job)
    twin.clock = clock
    return twin


def spell_time(job: Job, tick: int, offset: int = 0) -> str:
    """A time as the user wrote it: with its offset from UTC, if it had a zone."""
    if job.clock in (None, "count"):
        return f"row {tick + 1}"
    if job.clock != "zoned":
        return show_time(tick, job.clock)
    hours, minutes = divmod(abs(int(offset)) * 60 // HOUR, 60)
    wall = show_time(tick + offset, "zoned").removesuffix(" UTC")
    return f"{wall}{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def spell_series(name: str | tuple[str, ...] | list[str] | None) -> str:
    return name if isinstance(name, str) else ",".join(name or ())


def ledger_reader(job: Job) -> Reader:
    return lambda name, rows: job.ledger[name][rows] if name in job.ledger else None


def run_reader(run: Run) -> Reader:
    """Reads a run's rows, the batch's and then the ledger's, without building the next ledger."""
    batch, ledger = run.batch, run.job.ledger
    count, sources = batch.source.rows, {"values": batch.source}
    sources |= {f"inputs/{name}": source for name, source in batch.inputs.items()}

    def read(name: str, rows: Index) -> Any:
        if name in run.rows:
            return run.rows[name][rows]
        new, parts = rows < count, []
        if name in run.outputs:
            parts.append((new, run.outputs[name][rows[new]]))
        elif name in sources:
            parts.append((new, sources[name].take(rows[new])))
        if name in ledger and not (parts and new.all()):
            parts.append((~new, ledger[name][rows[~new] - count]))
        if name in run.marks:
            # Marks of earlier runs stand, unless this run has judged the value again.
            marks = run.marks[name][rows]
            for where, earlier in parts:
                marks[where] = np.where(marks[where], marks[where], earlier)
            return marks
        if len(parts) == 1 and parts[0][0].all():
            return parts[0][1]
        column = np.full((len(rows), *parts[0][1].shape[1:]), np.nan) if parts else None
        for where, values in parts:
            column[where] = values  # type: ignore[index]
        return column

    return read
