"""Read delimited text. The first rows settle the layout, then polars reads the file once."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import polars as pl

from hedgerow.errors import HedgerowError
from hedgerow.tables.files import limits
from hedgerow.tables.files.cells import (
    Conventions,
    Written,
    clean_text,
    type_columns,
    whole_if_exact,
)
from hedgerow.tables.files.layout import (
    HEAD_ROWS,
    filled_rows,
    find_header,
    is_unnamed,
    name_columns,
    trim_rows,
)

# The comma comes last, because files with the others use it inside numbers.
_SEPARATORS = "\t;| ,"
_HEAD_CHARACTERS = 8 << 20

# Not "06" or a long id, whose digits a float would lose.
_PLAIN_NUMBER = r"-?(?:0|[1-9]\d{0,14}|\d*\.\d+|\d+\.\d*)(?:[eE][-+]?\d+)?"
# Told of decimal commas, polars still reads 1.234 as a little over one.
_GROUPED = r"[0-9]\.[0-9]{3}(?:[^0-9]|$)"


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    lines_above: int
    sample: list[list[str]]


# Older versions of polars pad short lines unasked, and lack the option.
_PAD_SHORT_LINES: dict[str, Any] = (
    {"missing_columns": "insert"} if int(pl.__version__.split(".")[0]) > 1 else {}
)


def read_csv(file: Path, conventions: Conventions) -> tuple[pl.DataFrame, Written]:
    """Read a UTF-8 file."""
    head = _head(file)
    layout = _find_layout(head)
    line_end = "\r" if head[layout.lines_above - 1].endswith("\r") else "\n"
    width = len(layout.header)
    scan = partial(
        pl.scan_csv,
        file,
        has_header=False,
        skip_lines=layout.lines_above,
        eol_char=line_end,
        raise_if_empty=False,
        glob=False,
    )
    lines = scan(separator="\0", quote_char=None, schema={"line": pl.String})
    limits.check_shape(1, width)
    if file.stat().st_size * width > limits.MAX_CELLS:
        limits.check_shape(lines.select(pl.len()).collect().item(), width)

    def any_line(test: pl.Expr) -> bool:
        return bool(lines.select(test.any()).collect(engine="streaming").item())

    conventions = conventions.for_separator(layout.separator)
    mark = conventions.mark_shown_by({cell for row in layout.sample for cell in row})
    if mark == "," and (layout.separator == "," or any_line(pl.col("line").str.contains(_GROUPED))):
        mark = None
    numbers, whole = _plain_columns(layout, mark, conventions) if mark else ({}, [])

    def read(numbers: dict[str, str]) -> pl.LazyFrame:
        schema = {str(n): pl.Float64 if str(n) in numbers else pl.String for n in range(width)}
        if not any(map(str.strip, islice(_lines(file), layout.lines_above, None))):
            return pl.LazyFrame(schema=schema)  # older polars would take the header for a row
        return scan(
            separator=layout.separator,
            schema=schema,
            null_values=numbers or None,
            decimal_comma=mark == "," and bool(numbers),
            **_PAD_SHORT_LINES,
        )

    try:
        try:
            table = read(numbers).collect()
        except pl.exceptions.ComputeError:
            table = read({}).collect()  # A later cell is not as plain as the first ones.
    except pl.exceptions.PolarsError:
        _check_lines(file, layout)
        raise
    if table.to_series(-1).has_nulls():
        # polars pads a short line, which would put its cells under the wrong names.
        separators = pl.col("line").str.count_matches(layout.separator, literal=True)
        if any_line(separators.is_between(1, width - 2)):
            _check_lines(file, layout)
    table = table.with_columns(whole_if_exact(table[name]) for name in whole)
    named = name_columns(table := clean_text(table), layout.header)
    places = (
        c.name for c, n in zip(table, layout.header, strict=True) if c.count() or not is_unnamed(n)
    )
    place_of, rows = dict(zip(named.columns, places, strict=True)), trim_rows(named, conventions)

    def written(names: Sequence[str]) -> list[pl.Series]:
        parsed = {name: pl.col(place_of[name]) for name in names if rows[name].dtype != pl.String}
        again = clean_text(read({}).select(**parsed).collect()) if parsed else named.clear()
        again = again.filter(filled_rows(named)).head(len(rows)) if parsed else again
        return [(again if name in parsed else rows)[name] for name in names]

    return type_columns(rows, conventions), written


def _lines(file: Path) -> Iterator[str]:
    with file.open(encoding="utf-8-sig", newline="") as stream:
        while line := stream.readline(limits.MAX_LINE + 1):
            if len(line) > limits.MAX_LINE:
                raise HedgerowError(f"a line passes the limit of {limits.MAX_LINE:,} characters.")
            yield line


def _head(file: Path) -> list[str]:
    """The first lines, cut where polars cuts them."""
    head, size = [], 0
    for line in islice(_lines(file), 2 * HEAD_ROWS):
        head.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS:
            break
    text = "".join(head)
    if "\0" in text:
        raise UnicodeError("NUL is no character of a text file")
    if not text.strip():
        raise HedgerowError("it is empty.")
    return re.findall(r"[^\n]*\n|[^\n]+", text) if "\n" in text else head


def _find_layout(head: list[str]) -> _Layout:
    has_commas = any("," in line for line in head)
    for separator in _SEPARATORS.replace(" ", "") if has_commas else _SEPARATORS:
        if layout := _layout_under(separator, head):
            return layout
    raise HedgerowError(
        "it has no row of column names that fits the rows below. A table needs one name for "
        "each column, and commas, semicolons or tabs between cells."
    )


def _layout_under(separator: str, head: list[str]) -> _Layout | None:
    is_last_resort = separator == _SEPARATORS[-1]
    if not is_last_resort and not any(separator in line for line in head):
        return None
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    for cells in reader:
        if any(row := [cell.strip() for cell in cells]):
            rows.append(row)
            ends.append(reader.line_num)
    if not rows:
        raise HedgerowError("it is empty.")
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (width * widths[width], width))
    index = find_header(rows, width)
    if index is None:
        return None
    header, sample = rows[index][:width], rows[index + 1 :]
    fitting = sum(len(row) >= width for row in sample)
    if not is_last_resort and (width == 1 or (sample and 2 * fitting < len(sample))):
        return None
    if any(any(row[len(header) :]) for row in sample if len(row) == width):
        # R's write.table quotes the row names, and gives their column no name.
        if len(header) == width - 1 and head[ends[index]].startswith('"'):
            return _Layout(separator, ["", *header], ends[index], sample)
        return _Layout(separator, header, ends[index], sample) if is_last_resort else None
    return _Layout(separator, header + [""] * (width - len(header)), ends[index], sample)


def _plain_columns(
    layout: _Layout, mark: str, conventions: Conventions
) -> tuple[dict[str, str], list[str]]:
    """Columns that polars can parse itself, each with its marker of an empty cell.

    Also those of them that start with whole numbers only.
    """
    plain = re.compile(_PLAIN_NUMBER.replace(".", mark), re.ASCII)
    numbers, whole = {}, []
    columns = zip_longest(layout.header, *layout.sample, fillvalue="")
    for place, (name, *cells) in enumerate(islice(columns, len(layout.header))):
        if is_unnamed(name) or conventions.is_key(name):
            continue
        others = {cell for cell in set(cells) if cell and not plain.fullmatch(cell)}
        if len(others) <= 1 and all(map(conventions.is_missing, others)):
            numbers[str(place)] = min(others, default="NA")
            if not any(mark in cell for cell in cells):
                whole.append(str(place))
    return numbers, whole


def _check_lines(file: Path, layout: _Layout) -> None:
    """Walk the file slowly, to name the line that polars refused or padded."""
    reader = csv.reader(_lines(file), delimiter=layout.separator, strict=True)
    named = len(layout.header) - (not layout.header[-1])
    start = 1
    try:
        for cells in reader:
            is_data = start > layout.lines_above and any(cell.strip() for cell in cells[1:])
            if is_data and not named <= len(cells) <= len(layout.header):
                raise HedgerowError(
                    f"line {start} has {len(cells)} cells, and the header has {named}."
                )
            start = reader.line_num + 1
    except csv.Error as error:
        raise HedgerowError(f"line {start} has a quotation mark without its pair.") from error
