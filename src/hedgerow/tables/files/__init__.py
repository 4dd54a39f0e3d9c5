"""Read a table from a file as people save it."""

import codecs
import csv
import glob
import gzip
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import IO, Any

import polars as pl

from hedgerow._util.atomic import PathLike
from hedgerow._util.forks import refuse_if_forked
from hedgerow.errors import HedgerowError
from hedgerow.tables.files import limits
from hedgerow.tables.files.cells import Conventions, Written, blank_sentinels
from hedgerow.tables.files.delimited import read_csv
from hedgerow.tables.files.excel import read_workbook
from hedgerow.tables.files.layout import name_columns
from hedgerow.tables.libraries import any_time_zone, with_usable_times
from hedgerow.tables.writing import STANDARD_STREAM, cause_of, write_table

__all__ = ["FileTable", "read_file", "read_table", "write_table"]

_GZIP, _PARQUET, _ARROW = b"\x1f\x8b", b"PAR1", b"ARRO"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error, zlib.error, EOFError)


@dataclass
class FileTable:
    """A file's table. `changed` gives, as they were written, those columns that typing changed."""

    path: PathLike
    table: pl.DataFrame
    changed: Callable[[Sequence[str]], list[pl.Series]]
    model: str | None = None
    columns = property(lambda self: self.table.columns)


def read_table(path: PathLike, **options: Any) -> pl.DataFrame:
    """Read CSV, Parquet, Arrow or a workbook, gzipped or not; "-" is standard input.

    Numbers and booleans are typed. Times stay as they were spelled, and so do the columns named
    in `text`. A column of numbers with a stray word stays text, its numbers in plain form.

    `encoding` defaults to UTF-8, `missing` adds markers of an empty cell, `decimal` is "." or ","
    where the file cannot tell, and `sheet` picks a workbook's sheet by name.
    """
    return read_file(path, **options).table


def read_file(
    path: PathLike, *, encoding: str | None = None, sheet: str | None = None, **cells: Any
) -> FileTable:
    refuse_if_forked()
    conventions, scratch = Conventions.of(**cells), Path(tempfile.mkdtemp(prefix="hedgerow-"))
    weakref.finalize(conventions, shutil.rmtree, scratch, ignore_errors=True)
    name = "standard input" if path == STANDARD_STREAM else path
    try:
        file = _unpacked(path, scratch)
        if (start := _first_bytes(file)) in (_PARQUET, _ARROW):
            table = _read_typed(file, start == _PARQUET)
            written: Written = table.select
        elif start in _WORKBOOKS:
            table, written = read_workbook(file, sheet, conventions)
        else:
            table, written = read_csv(_as_utf8(file, encoding, scratch), conventions)
    except UnicodeError as error:
        raise HedgerowError(
            f"Cannot read {name}: it is not {encoding or 'UTF-8'} text. Name its encoding with "
            "--encoding: often cp1252 for a Windows CSV, or utf-16 for Excel's Unicode text."
        ) from error
    except HedgerowError as error:
        raise HedgerowError(f"Cannot read {name}: {error}") from error
    except OSError as error:
        raise HedgerowError(f"Cannot read {name}: {cause_of(error)}.") from error
    except _DAMAGE as error:
        raise HedgerowError(f"Cannot read {name}: it is damaged ({cause_of(error)}).") from error

    def changed(names: Sequence[str]) -> list[pl.Series]:
        typed = blank_sentinels(table.select(names), conventions)
        return [old for old in written(names) if not typed[old.name].cast(old.dtype).equals(old)]

    return FileTable(path, blank_sentinels(table, conventions), changed)


def _first_bytes(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(4)


def _unpacked(path: PathLike, scratch: Path) -> Path:
    """The input as a plain file, which polars can map and which can be read twice."""
    file = Path(path)
    if path == STANDARD_STREAM:
        file = _spool(sys.stdin.buffer, scratch / "piped")
    elif not file.is_file():
        with file.open("rb") as pipe:
            file = _spool(pipe, scratch / "piped")
    limits.check_bytes(file.stat().st_size)
    if _first_bytes(file).startswith(_GZIP):
        with file.open("rb") as packed, gzip.open(packed) as unpacked:
            return _spool(unpacked, scratch / "unpacked", packed)
    return file


def _spool(stream: IO[bytes] | BufferedIOBase, file: Path, packed: IO[bytes] | None = None) -> Path:
    with file.open("wb") as copy:
        while chunk := stream.read(1 << 20):
            copy.write(chunk)
            limits.check_bytes(copy.tell(), packed.tell() if packed else None)
    return file


def _as_utf8(file: Path, encoding: str | None, scratch: Path) -> Path:
    try:
        if encoding is None or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
            return file
        recoded = scratch / "recoded"
        with file.open(encoding=encoding) as old, recoded.open("w", encoding="utf-8") as new:
            shutil.copyfileobj(old, new)
    except LookupError as error:
        raise HedgerowError(f"{encoding!r} is not the name of an encoding.") from error
    return recoded


def _read_typed(file: Path, parquet: bool) -> pl.DataFrame:
    with any_time_zone():
        scan = pl.scan_parquet(file, glob=False) if parquet else pl.scan_ipc(glob.escape(str(file)))
        limits.check_shape(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        table = pl.DataFrame(map(with_usable_times, scan.collect()))
    return name_columns(table, table.columns)
