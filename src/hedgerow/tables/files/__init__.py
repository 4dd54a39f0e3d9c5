"""Read a table from a file as people save it, and write one back."""

import codecs
import csv
import gzip
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable
from io import BufferedIOBase
from pathlib import Path
from typing import IO

import polars as pl

from hedgerow._util.atomic import PathLike, replacing
from hedgerow.errors import HedgerowError
from hedgerow.tables.files import limits
from hedgerow.tables.files.cells import Conventions, blank_sentinels, protect_formulas
from hedgerow.tables.files.delimited import read_csv
from hedgerow.tables.files.excel import read_workbook, write_workbook
from hedgerow.tables.files.layout import name_columns

STANDARD_STREAM = "-"

_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_SUFFIXES = (".parquet", ".pq")
_UNWRITTEN_SUFFIXES = (".xls", ".ods", ".json", ".html", ".zip", ".zst", ".bz2", ".xz", ".feather")
_NEVER_GZIPPED = tuple(f"{suffix}.gz" for suffix in (*_PARQUET_SUFFIXES, ".xlsx"))
_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error, zlib.error, EOFError)


def read_table(
    path: PathLike,
    *,
    encoding: str | None = None,
    missing: Iterable[str] = (),
    text: Iterable[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """Read CSV, Parquet or a workbook, gzipped or not; "-" is standard input.

    Numbers and booleans are typed. Times stay as they were spelled, and so do the columns named
    in `text`. A column of numbers with a stray word stays text, its numbers in plain form.

    `encoding` defaults to UTF-8, `missing` adds markers of an empty cell, `decimal` is "." or ","
    where the file cannot tell, and `sheet` picks a workbook's sheet by name.
    """
    conventions = Conventions.of(missing=missing, text=text, decimal=decimal)
    name = "standard input" if path == STANDARD_STREAM else path
    try:
        with tempfile.TemporaryDirectory(prefix="hedgerow-") as scratch:
            file = _unpacked(path, Path(scratch))
            start = _first_bytes(file)
            if start == _PARQUET:
                table = _read_parquet(file)
            elif start in _WORKBOOKS:
                table = read_workbook(file, sheet, conventions)
            else:
                table = read_csv(_as_utf8(file, encoding, Path(scratch)), conventions)
            return blank_sentinels(table, conventions)
    except UnicodeError as error:
        raise HedgerowError(
            f"Cannot read {name}: it is not {encoding or 'UTF-8'} text. Name its encoding with "
            "--encoding: often cp1252 for a Windows CSV, or utf-16 for Excel's Unicode text."
        ) from error
    except HedgerowError as error:
        raise HedgerowError(f"Cannot read {name}: {error}") from error
    except OSError as error:
        raise HedgerowError(f"Cannot read {name}: {_cause(error)}.") from error
    except _DAMAGE as error:
        raise HedgerowError(f"Cannot read {name}: it is damaged ({_cause(error)}).") from error


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write Parquet, xlsx, TSV or CSV as the name says, all at once; "-" is standard output."""
    check_format(path)
    name = str(path).lower()
    try:
        if path == STANDARD_STREAM:
            # Through Python's own stream, so that a closed pipe raises as it does anywhere else.
            for start in range(0, max(frame.height, 1), 100_000):
                rows = protect_formulas(frame.slice(start, 100_000))
                sys.stdout.buffer.write(rows.write_csv(include_header=start == 0).encode())
            sys.stdout.buffer.flush()
            return
        with replacing(path) as draft, draft.open("wb") as file:
            if name.endswith(_PARQUET_SUFFIXES):
                frame.write_parquet(file)
            elif name.endswith(".xlsx"):
                write_workbook(frame, file)
            else:
                protect_formulas(frame).write_csv(
                    file,
                    separator="\t" if name.removesuffix(".gz").endswith(".tsv") else ",",
                    compression="gzip" if name.endswith(".gz") else "uncompressed",
                    check_extension=False,
                )
    except BrokenPipeError:
        raise
    except (OSError, pl.exceptions.PolarsError) as error:
        raise HedgerowError(f"Cannot write {path}: {_cause(error)}.") from error


def check_format(path: PathLike) -> None:
    """Refuse an output whose name promises a format that is not written."""
    name = str(path).lower()
    if name.removesuffix(".gz").endswith(_UNWRITTEN_SUFFIXES) or name.endswith(_NEVER_GZIPPED):
        raise HedgerowError(f"Cannot write {path}: choose .csv, .tsv, .csv.gz, .parquet or .xlsx.")


def _cause(error: BaseException) -> str:
    return str(getattr(error, "strerror", None) or error).partition("\n")[0][:200].rstrip(".")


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


def _read_parquet(file: Path) -> pl.DataFrame:
    scan = pl.scan_parquet(file, glob=False)
    limits.check_shape(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
    table = scan.collect()
    return name_columns(table, table.columns)
