"""A command's input and output files."""

import os
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from hedgerow.cli.terminal import stage
from hedgerow.errors import HedgerowError
from hedgerow.tables.files import FileTable, read_file, write_table
from hedgerow.tables.writing import STANDARD_STREAM, check_format

_TABLE_FLAGS = ("--output", "--weights", "--evaluate")


def read_input(flags: Namespace, path: str, keys: Sequence[str] = ()) -> pl.DataFrame:
    """A table, read as the flags say. `keys` are further columns to keep as text."""
    return _read(flags, path, keys).table


def _read(flags: Namespace, path: str, keys: Sequence[str]) -> FileTable:
    with _stage_for(path, "Reading"):
        return read_file(
            path,
            encoding=flags.encoding,
            missing=flags.missing or (),
            decimal=flags.decimal,
            text=keys,
            sheet=flags.sheet if path in _input_paths(flags) else None,
        )


def _named_inputs(flags: Namespace) -> list[tuple[str | None, str]]:
    """Each FILE, and the model that NAME=FILE says it holds."""
    given = flags.file if isinstance(flags.file, list) else [flags.file]
    split = (("", "", each) if Path(each).exists() else each.partition("=") for each in given)
    return [(name or None, path) if path else (None, name) for name, _, path in split]


def _input_paths(flags: Namespace) -> list[str]:
    return [path for _, path in _named_inputs(flags)]


def read_forecasts(
    flags: Namespace, keys: Sequence[str] = ()
) -> tuple[list[FileTable] | Path | None, list[FileTable] | None]:
    """The forecasts (a hub's folder is left to the library), and the tables of `--truth`."""
    keys = [*keys, *(flags.series or ()), *(flags.pool or ())]
    paths, forecasts = _input_paths(flags), None
    if len(paths) == 1 and paths[0] != STANDARD_STREAM and Path(paths[0]).is_dir():
        forecasts = Path(paths[0])
    tables = [] if forecasts else _named_inputs(flags)
    files = [replace(_read(flags, path, keys), model=name) for name, path in tables]
    truth = [_read(flags, path, keys) for path in flags.truth or ()]
    return forecasts or files or None, truth or None


def write_tables(tables: Mapping[str, pl.DataFrame]) -> None:
    """Write each table to its path."""
    for path, table in tables.items():
        with _stage_for(path, "Writing"):
            write_table(table, path)


def _stage_for(path: str, description: str) -> AbstractContextManager[None]:
    """A bar would garble a table that is typed or printed on the same terminal."""
    return nullcontext() if path == STANDARD_STREAM else stage(description)


def check_paths(flags: Namespace) -> None:
    """Refuse, before any work is done, outputs that would destroy a file or cannot be written."""

    def given(*names: str) -> list[tuple[str, str]]:
        values = {f"--{name}": getattr(flags, name, None) or [] for name in names}
        listed = {flag: [v] if isinstance(v, str) else v for flag, v in values.items()}
        return [(flag, path) for flag, paths in listed.items() for path in paths]

    inputs = [("the input", path) for path in _input_paths(flags)] + given("truth", "retract")
    outputs = given("state", "output", "weights", "evaluate", "report")
    for paths, stream in ((inputs, "input"), (outputs, "output")):
        if len(both := [flag for flag, path in paths if path == STANDARD_STREAM]) > 1:
            raise HedgerowError(f"{' and '.join(both)} cannot both be standard {stream}.")
    taken = {_identity(path): flag for flag, path in inputs}
    for flag, path in outputs:
        if path == STANDARD_STREAM:
            if flag not in _TABLE_FLAGS:
                raise HedgerowError(f"{flag} needs a file, not standard output.")
            continue
        if Path(path).is_dir() or not Path(path).parent.is_dir():
            raise HedgerowError(f"{flag} {path!r} is not a file in a folder that exists.")
        if flag in _TABLE_FLAGS:
            check_format(path)
        other = taken.setdefault(_identity(path), flag)
        if other != flag and not Path(path).is_char_device():
            raise HedgerowError(f"{flag} {path} would overwrite {other}. Choose another name.")


def _identity(path: str) -> object:
    """What is equal for two names of one file, through links and redirections."""
    with suppress(OSError, ValueError):
        status = os.fstat(sys.stdin.fileno()) if path == STANDARD_STREAM else Path(path).stat()
        return status.st_dev, status.st_ino
    return os.path.realpath(path)
