"""Series and pools, from the columns that name them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hedgerow._arrays import Codes
from hedgerow.errors import HedgerowError
from hedgerow.job.batch import SEPARATOR
from hedgerow.job.codes import ranks
from hedgerow.tables.frames import Frame


@dataclass(frozen=True)
class Keys:
    codes: Codes | None
    """Each row's index into `series`; None if there is only one."""
    series: list[str]
    pools: list[str]
    """The pool of each series."""


def read_keys(frame: Frame, series: Sequence[str], pool: Sequence[str]) -> Keys:
    """Keys are compared as text, so that 7 in one day's file is "7" in the next."""
    columns = [frame[name] for name in dict.fromkeys([*pool, *series])]
    if not columns:
        return Keys(None, [""], [""])
    codes = _codes(columns[0])
    for column in columns[1:]:
        further = _codes(column)
        codes = ranks(codes.astype(np.int64) * (int(further.max()) + 1) + further)[1]
    example = np.empty(int(codes.max()) + 1, np.int32)
    example[codes] = np.arange(len(codes), dtype=np.int32)

    def names(chosen: Sequence[str]) -> list[str]:
        if not chosen:
            return [""] * len(example)
        parts = pl.DataFrame([_text(frame[name].gather(example)) for name in chosen])
        return parts.select(pl.concat_str(pl.all(), separator=SEPARATOR)).to_series().to_list()

    return Keys(codes, names(series), names(pool))


def _text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _codes(column: pl.Series) -> Codes:
    column = column.fill_nan(None) if column.dtype.is_float() else column
    if column.has_nulls():
        row = column.is_null().arg_true()[0]
        raise HedgerowError(f"Row {row + 1}, column {column.name!r}: the key is empty.")
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise HedgerowError(f"Column {column.name!r} holds {column.dtype}, which cannot be a key.")
    if column.dtype == pl.String:
        # Most tables list a series' rows together, and comparing neighbours beats hashing.
        runs = column.rle() if column.head(1000).rle().len() < 250 else None
        heads = column if runs is None else runs.struct.field("value")
        coded = heads.cast(pl.Enum(heads.unique().sort())).to_physical().to_numpy().astype(np.int32)
        return coded if runs is None else np.repeat(coded, runs.struct.field("len").to_numpy())
    physical = column.to_physical()
    if not physical.dtype.is_integer() or physical.dtype in (pl.UInt64, pl.Int128):
        physical = column.rank("dense")
    return ranks(physical.cast(pl.Int64).to_numpy())[1]
