"""Read workbooks."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from hedgerow.alerts import alert
from hedgerow.errors import HedgerowError, listing, unknown
from hedgerow.tables.files import limits
from hedgerow.tables.files.cells import Conventions, Written, clean_text, type_columns
from hedgerow.tables.files.layout import HEAD_ROWS, find_header, name_columns, trim_rows
from hedgerow.tables.frames import as_text

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_LAST_CELL = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_ERROR_VALUE = re.compile(rb"<v>(#[A-Z/0]+[!?])</v>")


def read_workbook(
    file: Path, sheet: str | None, conventions: Conventions
) -> tuple[pl.DataFrame, Written]:
    """Read the named sheet, or else the first visible one that holds a table."""
    import fastexcel

    try:
        _inspect(file)
        book = fastexcel.read_excel(file.read_bytes())
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names)
        names = book.sheet_names if sheet is None else [sheet]
        found = {name: _table(book, name, hidden_too=sheet is not None) for name in names}
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise HedgerowError("it is not a workbook, or it is damaged.") from error
    tables = {name: table for name, table in found.items() if table is not None}
    if not tables:
        raise HedgerowError("no sheet has a row of column names.")
    with_numbers = [name for name, table in tables.items() if _has_numbers(table)]
    chosen, *others = with_numbers or tables
    if others:
        alert("sheet", f"Read the sheet {chosen!r}, not {listing(others)}. Choose with --sheet.")
    text = trim_rows(tables[chosen], conventions)
    table = pl.DataFrame(_typed(column, conventions) for column in text)
    return table, lambda names: [text[n] for n in names if not as_text(table[n]).equals(text[n])]


def _inspect(file: Path) -> None:
    """A sheet is held as a dense grid, so one stray cell far away can fill the memory."""
    if not zipfile.is_zipfile(file):
        limits.check_bytes(file.stat().st_size, most=limits.MAX_WORKBOOK_BYTES)
        return
    with zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.check_bytes(size, file.stat().st_size, limits.MAX_WORKBOOK_BYTES)
        for name in archive.namelist():
            xml = archive.read(name) if name.startswith("xl/worksheets/") else b""
            if error := _ERROR_VALUE.search(xml):  # fastexcel says nothing of these
                alert("error_cells", f"A sheet has cells with {error[1].decode()}, read as empty.")
            if last := _LAST_CELL.search(xml, 0, 4096):
                columns = sum((letter - 64) * 26**n for n, letter in enumerate(last[1][::-1]))
                limits.check_shape(int(last[2]), columns, limits.MAX_WORKBOOK_CELLS)


def _table(book: "ExcelReader", name: str, *, hidden_too: bool) -> pl.DataFrame | None:
    """A sheet's cells as text below their names, to be typed as a CSV file's are."""
    sheet = book.load_sheet(name, header_row=None, dtypes="string")
    if not sheet.height or not (hidden_too or sheet.visible == "visible"):
        return None
    cells = clean_text(sheet.to_polars())
    head = cells.head(HEAD_ROWS).fill_null("").rows()
    index = find_header(head, cells.width)
    if index is None:
        return None
    numbers = book.load_sheet(name, header_row=None, dtypes="float").to_polars()
    exact = pl.DataFrame(map(_exact, cells[index + 1 :], numbers[index + 1 :]))
    return name_columns(exact, head[index])


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Undo what fastexcel does to cells as text: it rounds numbers, and pads dates and clocks."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = text.zip_with(~rounded, numbers.cast(pl.String)).str.strip_prefix("1899-12-31 ")
    days = text.str.strip_suffix(" 00:00:00")
    return text if days.str.contains(":").any() else days


def _typed(column: pl.Series, conventions: Conventions) -> pl.Series:
    """Only numbers stored as text have commas. In any other column the point is decimal."""
    has_commas = column.str.contains(",", literal=True).any()
    conventions = replace(
        conventions, unsettled=",", decimal=conventions.decimal if has_commas else "."
    )
    return type_columns(column.to_frame(), conventions).to_series()


def _has_numbers(table: pl.DataFrame) -> bool:
    head = table.head(HEAD_ROWS).cast(pl.Float64, strict=False)
    return sum(column.count() > 0 for column in head) > 1
