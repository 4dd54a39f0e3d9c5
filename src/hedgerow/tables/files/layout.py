"""Find the table among a file's rows: below its titles, above its notes, with usable names."""

import re
from collections.abc import Sequence

import polars as pl

from hedgerow.errors import HedgerowError
from hedgerow.tables.files.cells import PROTECTED, Conventions
from hedgerow.tables.times import holds_dates

# The rows in which the header is looked for.
HEAD_ROWS = 200

_VALUE = re.compile(r"[-+]?\.?\d[-+\d.,:/ eETZ]*")
_UNNAMED = re.compile(r"|Unnamed: 0|\.\.\.1|__index_level_0__")
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|average|mean)\W*")


def _is_value(cell: str) -> bool:
    """Whether a cell is a number or a date, and so unlikely to be a name."""
    return _VALUE.fullmatch(cell) is not None


def find_header(rows: Sequence[Sequence[str]], width: int) -> int | None:
    """The index of the row of names in a table `width` cells wide, or None.

    Titles and notes leave some of the table's columns empty, so the header is no lower than the
    first row that fills them all. Of those rows it is the one with the most words.
    """
    filled = [{n for n, cell in enumerate(row) if cell} for row in rows]
    used = {n for cells in filled for n in cells if n < width}
    words: dict[int, int] = {}
    for index, (row, cells) in enumerate(zip(rows, filled, strict=True)):
        if not cells or max(cells) >= width:
            continue
        if 2 * len(cells) > len(used) or cells == used - {0}:
            words[index] = sum(not _is_value(row[n]) for n in cells)
        if cells >= used - {0} and index in words:
            break
    header = max(words, key=words.__getitem__, default=None)
    if header is None or words[header] or _numbers_columns(rows[header], rows[header + 1 :]):
        return header
    return None


def _numbers_columns(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row is 0, 1, 2... or 1, 2, 3..., as the names of a saved matrix are."""
    names = [cell for cell in row if cell]
    if row[0] and set(names) <= {cell for cells in below for cell in cells}:
        return False  # It could as well be the first row of losses.
    return any(names == [str(n + first) for n in range(len(names))] for first in (0, 1))


def name_columns(table: pl.DataFrame, header: Sequence[str]) -> pl.DataFrame:
    """Give each column a distinct name. Those with neither a name nor a value are dropped."""
    header = [re.sub(PROTECTED, r"\1", name.strip()) for name in header]
    has_time = any(name.lower() in ("time", "ds") for name in header)
    named: dict[str, pl.Series] = {}
    for place, (column, name) in enumerate(zip(table, header, strict=True)):
        if is_unnamed(name):
            if column.count() == 0:
                continue
            if named and not name:
                name = f"column {place + 1}"
            elif not has_time and holds_dates(column):
                name, has_time = "time", True
            else:
                name, column = "row", column.cast(pl.String)
        distinct, copy = name, 1
        while distinct in named or (distinct != header[place] and distinct in header):
            copy += 1
            distinct = f"{name} ({copy})"
        named[distinct] = column
    return pl.DataFrame(named)


def is_unnamed(name: str) -> bool:
    """Whether a header cell is empty, or is what pandas or R put there in place of nothing."""
    return _UNNAMED.fullmatch(name) is not None


def filled_rows(table: pl.DataFrame) -> pl.Series:
    return table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()


def trim_rows(table: pl.DataFrame, conventions: Conventions) -> pl.DataFrame:
    """Drop empty rows and the notes below the table, and refuse a row of totals."""
    if all(column.has_nulls() for column in table):
        table = table.filter(filled_rows(table))
    if table.width < 2 or table.dtypes[0] != pl.String:
        return table
    labels = table.to_series()
    rows = table.height
    while rows and _is_note(table.row(rows - 1)):
        rows -= 1
    last = (labels[rows - 1] if rows > 1 else None) or ""
    is_label = not conventions.is_key(labels.name)  # A series may well be called Total.
    if is_label and _TOTAL.fullmatch(last) and (labels == last).sum() == 1:
        raise HedgerowError(f"row {rows} ({last!r}) sums up the others. Remove it.")
    return table.head(rows)


def _is_note(row: tuple[str | None, ...]) -> bool:
    first, *rest = row
    if first is None or any(cell is not None for cell in rest):
        return False
    return not _is_value(first) and not holds_dates(pl.Series([first]))
