"""The few things that hedgerow asks of a dataframe, in each library's own quickest words."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timezone
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgerow._job.inputs import is_empty
from hedgerow._util.forks import refuse_if_forked
from hedgerow._util.names import label_of
from hedgerow.errors import HedgerowError

Arrays = Mapping[str, NDArray[Any]]
_OFFSET = re.compile(r"(?:UTC?|GMT)?([+-])(\d\d?)(?::?(\d\d))?|Z")


class Table(Protocol):
    """A caller's table: not copied, but safe from a later sort or edit of it."""

    native: Any
    labels: list[Any]

    def floats(self) -> list[bool]:
        """For each column, whether it holds plain floats."""

    def column(self, label: Any) -> pl.Series: ...

    def index(self) -> dict[str, Any]:
        """The levels of the index that have a name or hold dates."""

    def rows(self, places: NDArray[np.integer]) -> Any:
        """Some rows, as a table of their own."""

    def extended(self, columns: Arrays, keep: Sequence[Any] | None) -> Any:
        """The table, or its columns `keep`, with these set. NaN becomes the library's missing."""

    def imitating(self, rows: pl.DataFrame, typed: Sequence[str]) -> Any:
        """`rows` in this table's library, with this table's types for the columns `typed`."""


def as_table(data: Any) -> Table:
    refuse_if_forked()
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return _Polars(data)
    if hasattr(data, "iloc") and hasattr(data, "take") and data.ndim == 2:
        return _Pandas(data)
    if hasattr(data, "column_names") and hasattr(data, "append_column"):
        return _Arrow(data)
    if hasattr(data, "__arrow_c_stream__"):
        return _Polars(pl.DataFrame(data))
    raise HedgerowError(f"Cannot read a value of type {type(data).__name__} as a table.")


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
        return _periods_as_dates(self.native.get_column(label))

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

    def index(self) -> dict[str, Any]:
        index = self.native.index
        levels = map(index.get_level_values, range(index.nlevels))
        named = ((each.name or _unnamed_role(each), each) for each in levels)
        return {str(name): level for name, level in named if name is not None}

    def rows(self, places: NDArray[np.integer]) -> Any:
        rows = self.native.take(places)
        return rows if self.index() else rows.reset_index(drop=True)

    def extended(self, columns: Arrays, keep: Sequence[Any] | None) -> Any:
        table = (self.native if keep is None else self.native.loc[:, keep]).copy(deep=False)
        cells = {name: _cells(values) for name, values in columns.items()}
        labels = table.columns
        if any(isinstance(label, tuple) for label in self.labels):
            cells = {_padded(name, labels.nlevels): values for name, values in cells.items()}
        if len(labels) + len(cells) > self._MOST_PIECES:
            pandas, old = _library_of(table), set(labels.tolist())
            new = {name: cells.pop(name) for name in list(cells) if name not in old}
            table = pandas.concat([table, pandas.DataFrame(new, table.index)], axis=1)
            table.columns.names = labels.names
        for name, values in cells.items():
            table[name] = values
        return table

    def imitating(self, rows: pl.DataFrame, typed: Sequence[str]) -> Any:
        pandas = _library_of(self.native)
        types = self.native.head(0).reset_index().dtypes[list(typed)].to_dict()

        def series(column: pl.Series) -> Any:
            if column.name in types or column.dtype == pl.Date or column.dtype.is_nested():
                return pandas.Series(column.to_list(), dtype=types.get(column.name))
            cells, zone = pandas.Series(column.to_numpy()), getattr(column.dtype, "time_zone", None)
            return cells.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else cells

        return pandas.DataFrame({column.name: series(column) for column in rows})


def _padded(name: str, levels: int) -> Any:
    label = label_of(name)
    parts = label if isinstance(label, tuple) else (label,)
    return label if levels == 1 else (*parts, *[""] * levels)[:levels]


def _unnamed_role(level: Any) -> str | None:
    """The name of a level of a pandas index that has none, if it holds the time."""
    if level.dtype.kind in "Mm" or level.inferred_type in ("period", "date", "datetime"):
        return "time"
    if level.dtype.kind == "i" and len(level) and not level.is_monotonic_increasing:
        return "year" if level.min() >= 1800 and level.max() < 2200 else None
    return (
        "date"
        if level.inferred_type == "string" and re.match(r"\d+[-/.QW]\d", level[:1].str.cat())
        else None
    )


@contextmanager
def any_time_zone() -> Iterator[None]:
    """While open, polars loads files whose zones it cannot use, for `with_usable_times`."""
    switch = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
    ours = switch not in os.environ
    os.environ.setdefault(switch, "1")
    try:
        yield
    finally:
        if ours:
            os.environ.pop(switch, None)


def with_usable_times(column: pl.Series) -> pl.Series:
    """A file's column, with any periods as dates and any fixed offset as text."""
    if isinstance(dtype := column.dtype, pl.Datetime) and _OFFSET.fullmatch(dtype.time_zone or ""):
        return _zoned(column.to_physical().cast(pl.Datetime(dtype.time_unit)), dtype.time_zone)
    return _periods_as_dates(column)


def _periods_as_dates(column: pl.Series) -> pl.Series:
    """Arrow and Parquet hold a pandas period as a count, which only pandas can read."""
    dtype: Any = column.dtype
    if not hasattr(dtype, "ext_name") or dtype.ext_name() != "pandas.period":
        return column
    counts = column.ext.storage().fill_null(np.iinfo(np.int64).min).to_numpy()
    frequency = json.loads(dtype.ext_metadata())["freq"]
    try:
        periods = import_module("pandas").PeriodIndex.from_ordinals(counts, freq=frequency)
    except ImportError:
        raise HedgerowError(f"Column {column.name!r} holds periods: install pandas.") from None
    return from_pandas(column.name, periods.to_series())


def from_pandas(name: str, cells: Any) -> pl.Series:
    """A pandas series as a polars one."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "fiub":
        return pl.Series(name, cells.to_numpy())
    if zone := getattr(getattr(cells.dtype, "pyarrow_dtype", cells.dtype), "tz", None):
        cells = cells if hasattr(cells.dtype, "tz") else cells.astype("datetime64[us, UTC]")
        moments = pl.Series(name, cells.dt.tz_convert(None).to_numpy())
        return _zoned(moments, zone)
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


def _zoned(moments: pl.Series, zone: Any) -> pl.Series:
    """Times in UTC, given without a zone, in a zone that is a name, an offset or a `tzinfo`."""
    if not isinstance(zone, str):
        fixed = zone.utcoffset(None)
        named = getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]  # dateutil's
        zone = named or str(zone) if fixed is None else str(timezone(fixed))
    if not (found := _OFFSET.fullmatch(zone)):
        return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    sign, hours, minutes = found[1] or "+", int(found[2] or 0), int(found[3] or 0)
    if not minutes or moments.is_empty():
        return _zoned(moments, f"Etc/GMT{'-' if sign == '+' else '+'}{hours}" if hours else "UTC")
    # polars has no type for an offset such as +05:30, but text can say it.
    shifted = moments.dt.offset_by(f"{sign.strip('+')}{hours}h{minutes}m")
    return shifted.dt.to_string("%FT%T%.f") + f"{sign}{hours:02}:{minutes:02}"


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
        cells = self.native[label]
        if zone := getattr(cells.type, "tz", None):
            return _zoned(pl.Series(label, cells.cast(self.arrow.timestamp(cells.type.unit))), zone)
        return _periods_as_dates(pl.Series(label, cells))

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
