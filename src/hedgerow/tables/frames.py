"""Any dataframe in, and the same kind out."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, compress
from typing import Any
from uuid import UUID

import polars as pl
from numpy.typing import NDArray

from hedgerow._engine.source import Source, pack
from hedgerow._engine.workers import at_once, shares
from hedgerow._job.inputs import as_array, plain_name
from hedgerow.errors import HedgerowError, unknown
from hedgerow.tables.libraries import Arrays, as_table, from_pandas

TEXT = (pl.String, pl.Categorical, pl.Enum)
# A table of so many rows, and at most so many columns, is quick to copy row by row.
_LONG, _NARROW = 100_000, 64


class Frame:
    """A pandas, polars or Arrow table, whose columns are read as polars series, by text names.

    A pandas index that has a name, or holds dates, can be read like a column.
    """

    def __init__(self, table: Any) -> None:
        self.table = as_table(table)
        labels = self.table.labels
        self._labels = dict(zip(map(str, labels), labels, strict=True))
        if len(self._labels) < len(labels):
            twice = Counter(map(str, labels)).most_common(1)[0][0]
            raise HedgerowError(f"Two columns have the same name, {twice!r}.")
        self.index = {n: level for n, level in self.table.index().items() if n not in self._labels}
        self.names = [*self._labels, *self.index]
        self._length = len(self.table.native)
        self._read: dict[str, pl.Series] = {}
        self._numbers: dict[str, NDArray[Any]] = {}

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, name: str) -> pl.Series:
        if name not in self._read:
            self._read[name] = (
                from_pandas(name, self.index[name].to_series())
                if name in self.index
                else self.table.column(self._labels[name])
            )
        return self._read[name]

    @cached_property
    def floats(self) -> set[str]:
        """The columns that are known to hold floats without being read."""
        return set(compress(self._labels, self.table.floats()))

    def numbers(self, name: str) -> NDArray[Any]:
        if name not in self._numbers:
            self._numbers[name] = numbers_of(self[name])
        return self._numbers[name]

    def source(self, columns: Sequence[Sequence[str | None]]) -> Source:
        """Columns of numbers, named by component and expert; None for one that is absent."""
        given = [name for name in chain.from_iterable(columns) if name is not None]
        if len(self) >= _LONG and len(given) <= _NARROW and all(map(self._is_in_pieces, given)):
            # Such columns must be copied anyway, and a panel would then be copied again by rows.
            return pack(
                [[None if n is None else self[n] for n in row] for row in columns], len(self)
            )
        # A column in several pieces, or with empty cells, is copied, so threads help.
        parts = [given[share] for share in shares(len(given), width=len(self))]
        at_once(lambda some: list(map(self.numbers, some)), parts)
        read = [[None if n is None else self.numbers(n) for n in row] for row in columns]
        return Source(read, len(self))

    def _is_in_pieces(self, name: str) -> bool:
        column = self[name]
        return column.n_chunks() > 1 and (column.dtype.is_float() or column.dtype.is_integer())

    @cached_property
    def _by_plain_name(self) -> dict[str, str | None]:
        # Beside ("gam", "0.9"), pandas calls the column y ("y", "").
        labels = self._labels.items()
        padded = {n: at[0] for n, at in labels if isinstance(at, tuple) and not any(at[1:])}
        return {plain_name(str(top)): n for n, top in padded.items()} | by_plain_name(self.names)

    def find(self, name: str) -> str | None:
        """The column of that name, or else the only one that differs by case or stray spaces."""
        if name in self._labels or name in self.index:
            return name
        return self._by_plain_name.get(plain_name(name))

    def require(self, name: str, role: str) -> str:
        if (found := self.find(name)) is None:
            raise unknown(f"{role} column", name, self.names)
        return found

    def check_aligned(self, other: Any, name: str) -> None:
        """Refuse pandas data that is to be taken row by row, but lists the same rows otherwise."""
        if hasattr(other, "iloc") and hasattr(self.table.native, "iloc"):
            ours, theirs = self.table.native.index, other.index
            if (
                not theirs.equals(ours)
                and theirs.nlevels == ours.nlevels
                and theirs.isin(ours).all()
            ):
                raise HedgerowError(
                    f"{name} has the table's index in another order. Align it with "
                    f"{name}.loc[table.index], or pass {name}.to_numpy() to take it as it lies."
                )

    def beside(self, outcomes: Any) -> pl.Series | None:
        """Outcomes that came apart from the table, as a column of it, if they have that shape."""
        cells = as_array(outcomes, "the outcomes")
        if cells.shape not in ((len(self),), (len(self), 1)):
            return None
        self.check_aligned(outcomes, "y")
        if isinstance(outcomes, pl.Series):
            return outcomes
        if cells.ndim == 1 and hasattr(outcomes, "iloc"):
            return from_pandas(str(outcomes.name), outcomes)
        return pl.Series("y", cells.reshape(-1)) if cells.dtype.kind in "fiub" else None

    def extended(self, columns: Arrays, keep: list[str] | None = None) -> Any:
        """The caller's table, or just its columns `keep`, with these added. NaN becomes missing."""
        if keep is not None:
            keep = [self._labels[name] for name in keep if name in self._labels]
        return self.table.extended(columns, keep)


def by_plain_name(names: Sequence[str]) -> dict[str, str | None]:
    """Names by their plain spelling; None where several share it."""
    plain = list(map(plain_name, names))
    found: dict[str, str | None] = dict(zip(plain, names, strict=True))
    if len(found) < len(plain):
        found |= {name: None for name, count in Counter(plain).items() if count > 1}
    return found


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


def is_opaque(column: pl.Series) -> bool:
    """Whether a column's cells are neither numbers, text nor times."""
    dtype = column.dtype
    return dtype.is_nested() or dtype in (pl.Object, pl.Binary) or hasattr(dtype, "ext_name")


def any_cell(column: pl.Series, test: pl.Expr) -> bool:
    """Whether `test` holds for a cell of `pl.first()`. A long column is read on all threads."""
    engine: Any = "streaming" if len(column) >= _LONG else "in-memory"
    return bool(column.to_frame().lazy().select(test.any()).collect(engine=engine).item())


def without_nan(column: pl.Series) -> pl.Series:
    """A column of any type, with null as its only kind of empty cell."""
    return column.fill_nan(None) if column.dtype.is_float() else column


def as_text(column: pl.Series) -> pl.Series:
    """A column as text, in which a whole number reads the same whether or not it was a float."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Binary:
        distinct = column.unique().drop_nulls()
        spelled = pl.Series(map(_spell_bytes, distinct), dtype=pl.String)
        return column.replace_strict(distinct, spelled, default=None)
    return column if column.dtype == pl.String else column.cast(pl.String)


def _spell_bytes(cell: bytes) -> str:
    """Arrow and Parquet hold a UUID as its 16 bytes."""
    text = cell.decode(errors="surrogateescape")
    return text if text.isprintable() else str(UUID(bytes=cell)) if len(cell) == 16 else cell.hex()


def text_of(column: pl.Series) -> pl.Series:
    """A column as text without stray spaces; an empty cell is null."""
    if is_opaque(column) or column.dtype == pl.Duration:
        raise HedgerowError(f"Column {column.name!r} holds {column.dtype}, not numbers or text.")
    return column.cast(pl.String).str.strip_chars().replace("", None)


def cells_of(column: pl.Series) -> NDArray[Any]:
    """A column of labels: numbers, booleans or text."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.to_numpy()
    return text_of(column).to_numpy()
