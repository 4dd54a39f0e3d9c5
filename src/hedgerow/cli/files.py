"""A command's input and output files."""

import os
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import polars as pl

from hedgerow.cli.terminal import stage
from hedgerow.errors import HedgerowError
from hedgerow.tables.files import STANDARD_STREAM, check_format, read_table, write_table

_TABLE_FLAGS = ("--output", "--weights")


def read_input(flags: Namespace, path: str, keys: Sequence[str] = ()) -> pl.DataFrame:
    """A table, read as the flags say. `keys` are further columns to keep as text."""
    with _stage_for(path, "Reading"):
        return read_table(
            path,
            encoding=flags.encoding,
            missing=flags.missing or (),
            decimal=flags.decimal,
            text=keys,
            sheet=flags.sheet if path == flags.file else None,
        )


def read_forecasts(
    flags: Namespace, keys: Sequence[str] = ()
) -> tuple[pl.DataFrame | Path, pl.DataFrame | None]:
    """The forecasts (a hub's folder is left to the library), and the table of `--truth`."""
    keys = [*keys, *(flags.series or ()), *(flags.pool or ())]
    folder = flags.file != STANDARD_STREAM and Path(flags.file).is_dir()
    forecasts = Path(flags.file) if folder else read_input(flags, flags.file, keys)
    return forecasts, None if flags.truth is None else read_input(flags, flags.truth, keys)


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

    def given(*names: str) -> dict[str, str]:
        paths = {f"--{name}": getattr(flags, name, None) for name in names}
        return {flag: path for flag, path in paths.items() if path is not None}

    inputs = {"the input": flags.file} | given("truth", "retract")
    outputs = given("state", "output", "weights", "report")
    for paths, stream in ((inputs, "input"), (outputs, "output")):
        if len(both := [flag for flag, path in paths.items() if path == STANDARD_STREAM]) > 1:
            raise HedgerowError(f"{' and '.join(both)} cannot both be standard {stream}.")
    taken = {_identity(path): flag for flag, path in inputs.items()}
    for flag, path in outputs.items():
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
