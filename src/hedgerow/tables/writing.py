"""Write a table in the format that its file's name says."""

import gzip
import re
import sys
from contextlib import nullcontext
from datetime import date
from pathlib import Path
from typing import IO, cast

import polars as pl

from hedgerow._util.atomic import PathLike, replacing
from hedgerow._util.forks import refuse_if_forked
from hedgerow.errors import HedgerowError
from hedgerow.tables.frames import TEXT, any_cell, as_text, is_opaque, without_nan

STANDARD_STREAM = "-"

_BINARY = {"parquet": "parquet", "pq": "parquet", "arrow": "ipc", "feather": "ipc", "ipc": "ipc"}
_UNWRITTEN = r"\.(xls[mb]?|ods|(nd)?jsonl?|html?|xml|zip|zst|bz2|xz|orc|avro|pkl|h5|rds|arrows)"
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_FORMULA = r"^[=+\-@\t\r]"
_HARMLESS = r"^[-+][0-9.,:\- ]*(?:[eE][-+]?[0-9]+)?$"


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write the format that the name says, all at once; "-" is standard output."""
    refuse_if_forked()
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
            if kind := _BINARY.get(Path(name).suffix[1:]):
                getattr(frame, f"write_{kind}")(file)
            elif name.endswith(".xlsx"):
                _write_workbook(frame, file)
            else:
                separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
                packed = name.endswith(".gz")
                with gzip.GzipFile("", "wb", 6, file) if packed else nullcontext(file) as stream:
                    protect_formulas(frame).write_csv(
                        cast("IO[bytes]", stream), separator=separator
                    )
    except BrokenPipeError:
        raise
    except (OSError, pl.exceptions.PolarsError) as error:
        raise HedgerowError(f"Cannot write {path}: {cause_of(error)}.") from error


def check_format(path: PathLike) -> None:
    """Refuse an output whose name promises a format that is not written."""
    if re.search(rf"{_UNWRITTEN}(\.gz)?$|\.({'|'.join(_BINARY)}|xlsx)\.gz$", str(path).lower()):
        formats = ".csv, .tsv, .csv.gz, .parquet, .arrow or .xlsx"
        raise HedgerowError(f"Cannot write {path}: choose {formats}.")


def cause_of(error: BaseException) -> str:
    return str(getattr(error, "strerror", None) or error).partition("\n")[0][:200].rstrip(".")


def _write_workbook(frame: pl.DataFrame, file: IO[bytes]) -> None:
    """Write one sheet, in which text is never a formula or a link."""
    import xlsxwriter

    if frame.height >= _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
        raise HedgerowError(
            f"{frame.height:,} rows by {frame.width:,} columns do not fit in a workbook. "
            "Write .csv or .parquet."
        )
    frame = pl.DataFrame(map(_storable, frame))
    options = {
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet("hedgerow")
        sheet.add_write_handler(str, type(sheet).write_string)
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, frame.width - 1, 18)
        sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
        for number, row in enumerate(frame.iter_rows(), start=1):
            sheet.write_row(number, 0, row)


def _storable(column: pl.Series) -> pl.Series:
    """What a cell cannot hold as a number or a date is written as text."""
    if (dtype := column.dtype) in (pl.Date, pl.Datetime):
        unfit = getattr(dtype, "time_zone", None) or (column.dt.date() < date(1900, 3, 1)).any()
        return column.dt.to_string("iso:strict") if unfit else column
    long = dtype.is_numeric() and not dtype.is_float() and (column.abs() >= 1e15).any()
    column = as_text(column) if long or is_opaque(column) or dtype in TEXT else without_nan(column)
    if column.dtype == pl.String and (over := column.str.len_chars() > _CELL_CHARACTERS).any():
        place = f"Row {over.arg_true()[0] + 1}, column {column.name!r}"
        raise HedgerowError(f"{place}: the text is too long for a workbook. Write .csv instead.")
    return column


def protect_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """Ready a table for CSV: text that a spreadsheet would run gets a leading quote."""

    def protect(column: pl.Series) -> pl.Series:
        if column.dtype.is_float():
            return column.fill_nan(None) if column.is_nan().any() else column
        if column.dtype not in (*TEXT, pl.Binary):
            return column
        if not any_cell(text := as_text(column), pl.first().str.contains(_FORMULA)):
            return text
        risky = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
        return ("'" + text).zip_with(risky, text)

    names = protect(pl.Series(table.columns, dtype=pl.String))
    return pl.DataFrame(protect(column).alias(n) for column, n in zip(table, names, strict=True))
