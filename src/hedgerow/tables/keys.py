"""Series and pools, from the columns that name them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hedgerow._arrays import Codes
from hedgerow.errors import HedgerowError
from hedgerow.job.batch import SEPARATOR
from hedgerow.job.codes import ranks
from hedgerow.tables.frames import Frame, without_nan

_MANY = 50_000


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
    names, pools = (
        _names([frame[name].gather(example) for name in role], len(example))
        for role in (series, pool)
    )
    if len(example) > _MANY:
        # A job sorts its series, which polars does faster than Python.
        keys = pl.DataFrame({"pool": pools, "name": names})
        order = keys.select(pl.arg_sort_by("pool", "name")).to_series()
        names, pools = names.gather(order), pools.gather(order)
        codes = np.argsort(order.to_numpy()).astype(np.int32)[codes]
    return Keys(codes, names.to_list(), pools.to_list())


def _names(columns: list[pl.Series], count: int) -> pl.Series:
    parts = [column if column.dtype == pl.String else _text(column) for column in columns]
    if len(parts) > 1:
        return pl.select(pl.concat_str(parts, separator=SEPARATOR)).to_series()
    return parts[0] if parts else pl.Series([""] * count)


def _text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _codes(column: pl.Series) -> Codes:
    column = without_nan(column)
    if column.has_nulls():
        row = column.is_null().arg_true()[0]
        raise HedgerowError(f"Row {row + 1}, column {column.name!r}: the key is empty.")
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise HedgerowError(f"Column {column.name!r} holds {column.dtype}, which cannot be a key.")
    if column.dtype == pl.Int64:
        return ranks(column.to_numpy())[1]
    # Among a million keys, two share a 64-bit hash once in 30 million tables; their rows would
    # then be refused as duplicates.
    return ranks(column.hash().to_numpy().view(np.int64))[1]
