"""The few things that hedgerow asks of a dataframe, in each library's own quickest words."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow._job.inputs import is_empty
from hedgerow.errors import HedgerowError

Arrays = Mapping[str, NDArray[Any]]


class Table(Protocol):
    """A caller's table: not copied, but safe from a later sort or edit of it."""

    native: Any
    labels: list[Any]

    def floats(self) -> list[bool]:
        """For each column, whether `matrix` can take it."""

    def column(self, label: Any) -> pl.Series: ...

    def matrix(self, labels: Sequence[Any]) -> NDArray[Any]:
        """Columns of floats as one array, with NaN in the empty cells."""

    def index(self) -> dict[str, Any]:
        """The levels of the index that have a name or hold dates."""

    def rows(self, places: NDArray[np.integer]) -> Any:
        """Some rows, as a table of their own."""

    def extended(self, columns: Arrays, keep: Sequence[Any] | None) -> Any:
        """The table, or its columns `keep`, with these set. NaN becomes the library's missing."""

    def imitating(self, rows: pl.DataFrame, typed: Sequence[str]) -> Any:
        """`rows` in this table's library, with this table's types for the columns `typed`."""


def as_table(data: Any) -> Table:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return _Polars(data)
    if hasattr(data, "iloc") and hasattr(data, "take") and data.ndim == 2:
        return _Pandas(data)
    if hasattr(data, "column_names") and hasattr(data, "append_column"):
        return _Arrow(data)
    raise HedgerowError(f"Cannot read a {type(data).__name__} as a table.")


def _library_of(table: Any) -> Any:
    """pandas, or the look-alike that made a table, which may be of a user's subclass."""
    kind = next(kind for kind in type(table).__mro__[::-1] if kind.__name__ == "DataFrame")
    return import_module(kind.__module__.partition(".")[0])


def _cells(values: NDArray[Any]) -> Any:
    # From a list, each library infers its own type for text.
    return values.tolist() if values.dtype == object else np.ascontiguousarray(values)


class _Polars:
    def __init__(self, table: pl.DataFrame | pl.LazyFrame) -> None:
        self.native = table.collect() if isinstance(table, pl.LazyFrame) else table.clone()
        self.labels = self.native.columns

    def floats(self) -> list[bool]:
        return [type(dtype) in (pl.Float64, pl.Float32) for dtype in self.native.dtypes]

    def column(self, label: str) -> pl.Series:
        return self.native.get_column(label)

    def matrix(self, labels: Sequence[str]) -> NDArray[Any]:
        return self.native[labels].to_numpy()

    def index(self) -> dict[str, Any]:
        return {}

    def rows(self, places: NDArray[np.integer]) -> pl.DataFrame:
        return self.native[places]

    def extended(self, columns: Arrays, keep: Sequence[str] | None) -> pl.DataFrame:
        added = [pl.Series(name, _cells(new), nan_to_null=True) for name, new in columns.items()]
        if keep is not None and not keep:
            return pl.DataFrame(added)
        table = self.native if keep is None else self.native[keep]
        replaces = not columns.keys().isdisjoint(self.labels if keep is None else keep)
        return table.with_columns(added) if replaces else table.hstack(added)

    def imitating(self, rows: pl.DataFrame, typed: Sequence[str]) -> pl.DataFrame:
        return rows


class _Pandas:
    # Past this many columns, pandas warns that adding them one by one is slow.
    _MOST_PIECES = 100

    def __init__(self, table: Any) -> None:
        self.native, self.labels = table.copy(deep=False), table.columns.tolist()

    def floats(self) -> list[bool]:
        plain = (np.dtypes.Float64DType, np.dtypes.Float32DType)
        return [type(dtype) in plain for dtype in self.native.dtypes.tolist()]

    def column(self, label: Any) -> pl.Series:
        return from_pandas(str(label), self.native[label])

    def matrix(self, labels: Sequence[Any]) -> NDArray[Any]:
        places = {label: place for place, label in enumerate(self.labels)}
        return np.asarray(self.native.take([places[label] for label in labels], axis=1).to_numpy())

    def index(self) -> dict[str, Any]:
        index = self.native.index
        levels = map(index.get_level_values, range(index.nlevels))
        named = (
            (each.name or ("time" if each.dtype.kind == "M" else None), each) for each in levels
        )
        return {str(name): level for name, level in named if name is not None}

    def rows(self, places: NDArray[np.integer]) -> Any:
        rows = self.native.take(places)
        return rows if self.index() else rows.reset_index(drop=True)

    def extended(self, columns: Arrays, keep: Sequence[Any] | None) -> Any:
        table = (self.native if keep is None else self.native.loc[:, keep]).copy(deep=False)
        cells = {name: _cells(values) for name, values in columns.items()}
        labels = table.columns
        if labels.nlevels > 1 or len(labels) + len(cells) > self._MOST_PIECES:
            pandas, old = _library_of(table), set(labels.tolist())
            new = {name: cells.pop(name) for name in columns if name not in old}
            table = pandas.concat([table, pandas.DataFrame(new, table.index)], axis=1)
            table.columns.name = labels.name
        for name, values in cells.items():
            table[name] = values
        return table

    def imitating(self, rows: pl.DataFrame, typed: Sequence[str]) -> Any:
        pandas = _library_of(self.native)
        types = self.native.head(0).reset_index().dtypes[list(typed)].to_dict()
        return pandas.DataFrame(
            {each.name: pandas.Series(each.to_list(), dtype=types.get(each.name)) for each in rows}
        )


def from_pandas(name: str, cells: Any) -> pl.Series:
    """A pandas series as a polars one."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "fiub":
        return pl.Series(name, cells.to_numpy())
    # polars has no periods or intervals, not even as categories.
    kind = getattr(cells.dtype, "categories", cells).dtype
    if kind.name.startswith("period"):
        cells = cells.astype(kind).dt.to_timestamp()
    elif kind.name.startswith("interval"):
        cells = cells.map(str, na_action="ignore")
    try:
        return pl.Series(name, pl.from_pandas(cells))
    except (ImportError, TypeError, ValueError):
        # Without pyarrow, or with text among numbers, cells are taken one by one.
        return pl.Series(
            name, [None if is_empty(cell) else cell for cell in cells.tolist()], strict=False
        )


class _Arrow:
    def __init__(self, table: Any) -> None:
        self.native, self.labels = table, table.schema.names

    @property
    def arrow(self) -> Any:
        return import_module("pyarrow")

    def floats(self) -> list[bool]:
        plain = self.arrow.float64().id, self.arrow.float32().id
        return [kind.id in plain for kind in self.native.schema.types]

    def column(self, label: str) -> pl.Series:
        return pl.Series(label, self.native[label])

    def matrix(self, labels: Sequence[str]) -> NDArray[Any]:
        return pl.DataFrame(self.native.select(labels)).to_numpy()

    def index(self) -> dict[str, Any]:
        return {}

    def rows(self, places: NDArray[np.integer]) -> Any:
        return self.native.take(places)

    def extended(self, columns: Arrays, keep: Sequence[str] | None) -> Any:
        table = self.native if keep is None else self.native.select(keep)
        fields = dict(zip(table.schema.names, table.schema, strict=True))
        cells = dict(zip(fields, table.columns, strict=True))
        for name, values in columns.items():
            cells[name] = self.arrow.array(_cells(values), from_pandas=True)
            fields[name] = self.arrow.field(name, cells[name].type)
        schema = self.arrow.schema(fields.values(), table.schema.metadata)
        return type(table).from_arrays(list(cells.values()), schema=schema)

    def imitating(self, rows: pl.DataFrame, typed: Sequence[str]) -> Any:
        cast = {name: rows[name].to_arrow().cast(self.native[name].type) for name in typed}
        return self.arrow.table({name: cast.get(name, rows[name]) for name in rows.columns})
