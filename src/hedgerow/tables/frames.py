"""Any dataframe in, and the same kind out."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow.errors import HedgerowError, unknown
from hedgerow.inputs import as_array, is_empty


class Frame:
    """A pandas, polars or Arrow table, whose columns are read as polars series, by text names.

    A pandas index that has a name, or holds dates, can be read like a column.
    """

    def __init__(self, table: Any) -> None:
        table = _detached(table)
        try:
            self._table = nw.from_native(table, eager_only=True)
        except nw.exceptions.DuplicateError as error:
            raise HedgerowError(f"Two columns have the same name. {error}") from None
        except TypeError:
            raise HedgerowError(f"Cannot read a {type(table).__name__} as a table.") from None
        self._native = table
        self._labels = {str(label): label for label in self._table.columns}
        self._read: dict[str, pl.Series] = {}
        self.index: dict[str, Any] = {}
        if (index := nw.maybe_get_index(self._table)) is not None:
            for level, name in enumerate(index.names):
                values = index.get_level_values(level)
                name = name or ("time" if values.dtype.kind == "M" else None)
                if name is not None and str(name) not in self._labels:
                    self.index[str(name)] = values
        self.names = [*self._labels, *self.index]

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, name: str) -> pl.Series:
        column = self._read.get(name)
        if column is None:
            cells = (
                self.index[name].to_series()
                if name in self.index
                else self._native[self._labels[name]]
            )
            column = self._read[name] = _as_polars(name, cells)
        return column

    @cached_property
    def _by_plain_name(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for name in self.names:
            plain = name.strip().lower()
            found[plain] = None if plain in found else name
        return found

    def find(self, name: str) -> str | None:
        """The column of that name, or else the only one that differs by case or stray spaces."""
        if name in self._labels or name in self.index:
            return name
        return self._by_plain_name.get(name.strip().lower())

    def require(self, name: str, role: str) -> str:
        if (found := self.find(name)) is None:
            raise unknown(f"{role} column", name, self.names)
        return found

    def beside(self, outcomes: Any) -> pl.Series | None:
        """Outcomes that came apart from the table, as a column of it, if they have that shape."""
        cells = as_array(outcomes, "the outcomes")
        if cells.shape not in ((len(self),), (len(self), 1)):
            return None
        if hasattr(outcomes, "iloc") and (index := nw.maybe_get_index(self._table)) is not None:
            other = outcomes.index
            if (
                not other.equals(index)
                and other.nlevels == index.nlevels
                and other.isin(index).all()
            ):
                raise HedgerowError(
                    "The outcomes have the table's index in another order. Align them with "
                    "y.loc[table.index], or pass y.to_numpy() to take them as they lie."
                )
        if isinstance(outcomes, pl.Series) or (cells.ndim == 1 and hasattr(outcomes, "iloc")):
            return _as_polars(str(outcomes.name), outcomes)
        return pl.Series("y", cells.reshape(-1)) if cells.dtype.kind in "fiub" else None

    def extended(self, columns: Mapping[str, NDArray[Any]], keep: list[str] | None = None) -> Any:
        """The caller's table, or just its columns `keep`, with these added. NaN becomes missing."""
        table = self._table
        added = [_series(name, values, table.implementation) for name, values in columns.items()]
        table = table.with_columns(added)
        if keep is not None:
            labels = [self._labels[name] for name in keep if name in self._labels]
            table = table[[*labels, *columns]] if labels else table[list(columns)]
        return table.to_native()


def _detached(table: Any) -> Any:
    """The same data, not copied, but safe from a later sort or edit of the caller's table."""
    if isinstance(table, pl.LazyFrame):
        return table.collect()
    if isinstance(table, pl.DataFrame):
        return table.clone()
    return table.copy(deep=False) if hasattr(table, "iloc") else table


def _series(name: str, values: NDArray[Any], backend: Any) -> Any:
    if values.dtype == object:
        return nw.new_series(name, values.tolist(), backend=backend)
    series = nw.new_series(name, np.ascontiguousarray(values), backend=backend)
    needs_null = (
        not backend.is_pandas_like() and values.dtype.kind == "f" and np.isnan(values).any()
    )
    return series.fill_nan(None) if needs_null else series


def _as_polars(name: str, cells: Any) -> pl.Series:
    if isinstance(cells, pl.Series):
        return cells
    if not hasattr(cells, "iloc"):  # Arrow
        return pl.Series(name, cells)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "fiub":
        return pl.Series(name, cells.to_numpy())
    if str(cells.dtype).startswith("period"):
        cells = cells.dt.to_timestamp()
    try:
        return pl.Series(name, pl.from_pandas(cells))
    except (ImportError, TypeError, ValueError):
        # Without pyarrow, or with text among numbers, cells are taken one by one.
        return pl.Series(
            name, [None if is_empty(cell) else cell for cell in cells.tolist()], strict=False
        )


def numbers_of(column: pl.Series) -> NDArray[Any]:
    """A column as numbers, not copied if it can be helped; an empty cell is NaN."""
    if column.dtype.is_float():
        return column.to_numpy()
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64).to_numpy()
    text = text_of(column)
    numbers = text.cast(pl.Float64, strict=False)
    if (strays := numbers.is_null() & text.is_not_null()).any():
        row = strays.arg_true()[0]
        raise HedgerowError(
            f"Row {row + 1}, column {column.name!r}: {text[row]!r} is not a number. If it marks a "
            "missing value, leave the cell empty (or pass --missing)."
        )
    return numbers.to_numpy()


def without_nan(column: pl.Series) -> pl.Series:
    """A column of any type, with null as its only kind of empty cell."""
    return column.fill_nan(None) if column.dtype.is_float() else column


def text_of(column: pl.Series) -> pl.Series:
    """A column as text without stray spaces; an empty cell is null."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        raise HedgerowError(f"Column {column.name!r} holds {column.dtype}, not numbers or text.")
    return column.cast(pl.String).str.strip_chars().replace("", None)


def cells_of(column: pl.Series) -> NDArray[Any]:
    """A column of labels: numbers, booleans or text."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.to_numpy()
    return text_of(column).to_numpy()
