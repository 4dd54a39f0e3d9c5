"""What a caller passes as tables: a dataframe, a file, a list of them, or one for each model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from hedgerow._job.inputs import is_path
from hedgerow._job.job import Job
from hedgerow.errors import HedgerowError
from hedgerow.tables.files import FileTable, read_file
from hedgerow.tables.frames import Frame


@dataclass(frozen=True)
class Input:
    frame: Frame
    file: FileTable | None
    name: str | None
    """The model's, if the caller gave one."""
    number: int

    @property
    def path(self) -> str | None:
        return None if self.file is None else os.fspath(self.file.path)

    @property
    def title(self) -> str:
        return repr(self.name) if self.name else self.path or f"table {self.number}"

    @property
    def stem(self) -> str | None:
        """The file's name without its folder and endings."""
        return self.path and Path(self.path).name.partition(".")[0]

    def is_known_model(self, job: Job | None) -> bool:
        """Whether it is a file named for one of a job's experts, which has no column in it."""
        return bool(job and self.stem in job.experts and not any(map(self.frame.find, job.experts)))

    def as_written(self, frame: Frame, names: Sequence[str]) -> Frame:
        """`frame`, with the file's own text in those of these columns that reading changed."""
        changed = self.file.changed(names) if self.file else []
        return Frame(frame.table.native.with_columns(changed)) if changed else frame

    def with_times_as_written(self, names: Sequence[str]) -> Frame:
        """As a number, 2024.10 cannot be told from 2024.1."""
        floats = [name for name in names if self.file and name in self.frame.floats]
        written = self.as_written(self.frame, floats)
        plain = all(written[n].cast(pl.Float64, strict=False).equals(self.frame[n]) for n in floats)
        return written if plain else self.frame


def open_inputs(tables: Any, keys: Sequence[str]) -> list[Input]:
    """Read any files, keeping their columns `keys` as text."""
    if isinstance(tables, Mapping):
        named: list[tuple[str | None, Any]] = [(str(n), table) for n, table in tables.items()]
    else:
        named = [(None, t) for t in (tables if isinstance(tables, list | tuple) else [tables])]
    if not named:
        raise HedgerowError("There is nothing to combine: no tables.")
    inputs = []
    for number, (name, table) in enumerate(named, 1):
        if name and hasattr(table, "iloc") and table.ndim == 1:
            table = table.to_frame(name)
        table = read_file(table, text=keys) if is_path(table) else table
        if isinstance(table, FileTable):
            inputs.append(Input(Frame(table.table), table, name or table.model, number))
        else:
            inputs.append(Input(Frame(table), None, name, number))
    return inputs


def stacked(inputs: Sequence[Input]) -> pl.DataFrame:
    """Tables of the same things, end to end."""
    frames = [each.frame for each in inputs]
    tables = [pl.DataFrame([frame[name] for name in frame.names]) for frame in frames]
    first = frames[0]
    tables = [table.rename(lambda name: first.find(name) or name) for table in tables]
    return pl.concat(tables, how="diagonal_relaxed")


def as_one(tables: Any, keys: Sequence[str], what: str) -> Any:
    """A list of tables of outcomes as one table. Anything else as it is."""
    if not isinstance(tables, list | tuple):
        return tables
    inputs = open_inputs(tables, keys)
    first = inputs[0].frame
    for each in inputs:
        shared = {first.find(name) for name in each.frame.names} - {None}
        if len(shared) < min(len(first.names), len(each.frame.names)):
            raise HedgerowError(f"The tables of {what} need the same columns: see {each.title}.")
    return stacked(inputs)
