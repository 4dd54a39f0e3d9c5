"""Long tables, with a row for each model and task, as one row a task."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError
from hedgerow.tables.frames import Frame, text_of, without_nan

# Tasks x components x models: 8 GB. Only a mistaken key makes a table this sparse and wide.
MOST_CELLS = 2**30

Indices = NDArray[np.uint32]
_ROW = "hedgerow row"


@dataclass(frozen=True)
class Groups:
    """Rows that share their keys, numbered in order of first appearance."""

    first: Indices
    """Each group's first row."""
    codes: Indices
    """Each row's group."""


def group_rows(keys: pl.DataFrame) -> Groups:
    """Group equal rows. Long tables repeat keys in runs, so only each run's start is hashed."""
    changed = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
    starts = keys.select((changed | (pl.int_range(pl.len()) == 0)).arg_true()).to_series()
    heads = keys if len(starts) == len(keys) else keys[starts]
    leaders = heads.with_row_index(_ROW).select(pl.first(_ROW).over(keys.columns))[_ROW].to_numpy()
    leads = leaders == np.arange(len(leaders), dtype=np.uint32)
    numbers = np.cumsum(leads, dtype=np.uint32) - np.uint32(1)
    codes = numbers[leaders]
    if heads is not keys:
        codes = np.repeat(codes, np.diff(starts.to_numpy(), append=len(keys)))
    return Groups(starts.to_numpy()[leads], codes)


@dataclass(frozen=True)
class LongTable:
    """Some rows of a long table, which remember their places in it for messages."""

    frame: pl.DataFrame
    places: pl.Series | None = None
    files: Sequence[tuple[int, str]] = ()
    """Where each file starts, if the table was read from several."""

    def keep(self, wanted: pl.Series) -> "LongTable":
        if wanted.all():
            return self
        places = wanted.arg_true() if self.places is None else self.places.filter(wanted)
        return replace(self, frame=self.frame.filter(wanted), places=places)

    def number(self, row: int) -> str:
        """A row's number where the user will look for it."""
        place = int(row if self.places is None else self.places[int(row)])
        if not self.files:
            return str(place + 1)
        start, name = self.files[bisect_right(self.files, place, key=lambda file: file[0]) - 1]
        return f"{place - start + 1} of {name}"

    def refusal(self, row: int, column: str, cause: str) -> HedgerowError:
        cell = self.frame[column][int(row)]
        shown = "an empty cell" if cell is None else repr(cell)
        return HedgerowError(f"Row {self.number(row)}, column {column!r}: {shown} {cause}.")

    def numbers(self, column: str) -> Floats:
        """A column as finite numbers, NaN where it is empty."""
        cells = self.frame[column]
        if not cells.dtype.is_numeric() and cells.dtype not in (pl.Boolean, pl.String):
            cells = text_of(cells)
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() > cells.null_count():  # tidying is slow, and seldom needed
            cells = text_of(cells).replace("NA", None)
            numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() > cells.null_count():
            row = (numbers.is_null() & cells.is_not_null()).arg_true()[0]
            raise self.refusal(row, column, "is not a number")
        if (infinite := numbers.is_infinite()).any():
            raise self.refusal(infinite.arg_true()[0], column, "is not finite")
        return numbers.to_numpy()

    def names(self, column: str) -> tuple[list[str], Indices]:
        """A column's names, sorted so that row order changes nothing, and each row's name."""
        groups = group_rows(self.frame.select(column))
        names = self.frame[column].gather(groups.first).cast(pl.String)
        if names.has_nulls():
            raise self.refusal(groups.first[names.is_null().arg_true()[0]], column, "is not a name")
        return names.sort().to_list(), (names.rank("dense") - 1).to_numpy()[groups.codes]

    def rows_giving(self, column: str | None, tasks: Groups) -> Indices:
        """For each task, a row that has its value of `column`, on which its rows must agree."""
        if column is None:
            return tasks.first
        cells = without_nan(self.frame[column])
        given = np.flatnonzero(cells.is_not_null().to_numpy())
        source = tasks.first.copy()
        source[tasks.codes[given]] = given
        if (differs := cells != cells.gather(source[tasks.codes])).any():
            row = differs.arg_true()[0]
            other = self.number(source[tasks.codes[row]])
            raise self.refusal(row, column, f"differs from row {other}, which is for the same time")
        return source

    def scatter(self, values: Floats, axes: Sequence[tuple[Indices, int]], hint: str) -> Floats:
        """Put each row's value in its cell. `axes` gives each row's index and the axis' length."""
        shape = [length for _, length in axes]
        if np.prod(shape, dtype=float) > MOST_CELLS:
            raise HedgerowError(
                f"{shape[0]:,} tasks by {shape[-1]:,} models make more than {MOST_CELLS:,} cells. "
                "Check the key columns, or combine the table in pieces with `resume`."
            )
        cells = np.zeros(len(values), np.int32)
        for codes, length in axes:
            cells *= length
            cells += codes.view(np.int32)
        given = ~np.isnan(values)
        kept = slice(None) if given.all() else given
        filled = np.full(shape, np.nan)
        filled.reshape(-1)[cells[kept]] = values[kept]
        if filled.size - np.count_nonzero(np.isnan(filled)) < np.count_nonzero(given):
            rows, taken = np.flatnonzero(given), cells[given]
            again = pl.Series(taken).is_first_distinct().arg_min() or 0
            first, second = rows[np.argmax(taken == taken[again])], rows[again]
            raise HedgerowError(
                f"Rows {self.number(first)} and {self.number(second)} give the same model's "
                f"forecast of the same thing. {hint}"
            )
        return filled


def first_column(frame: Frame, names: Iterable[str], taken: Collection[str] = ()) -> str | None:
    """The first of these columns that the frame has, and that has no other role."""
    return next((name for name in map(frame.find, names) if name and name not in taken), None)
