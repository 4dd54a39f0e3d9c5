"""Series and pools, from the columns that name them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hedgerow._engine.workers import in_pieces
from hedgerow._job.batch import SEPARATOR
from hedgerow._job.codes import groups, look_up
from hedgerow._util.arrays import Codes
from hedgerow.alerts import alert
from hedgerow.errors import HedgerowError
from hedgerow.tables.frames import Frame, as_text, is_opaque, without_nan

# polars sorts this many keys faster than the job does.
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
    example, codes = _groups(columns[0])
    for column in columns[1:]:
        others, further = _groups(column)
        example, codes = groups(codes.astype(np.int64) * len(others) + further)
    names, pools = (_names([frame[name][example] for name in role]) for role in (series, pool))
    if len(example) > _MANY:
        # A job sorts its series, which takes no time if they come sorted.
        keys = _names([each for each in (pools, names) if each is not None], "\0")
        assert keys is not None
        order, places = keys.arg_sort().to_numpy(), np.empty(len(example), np.int32)
        places[order] = np.arange(len(order))
        names, pools = (None if each is None else each[order] for each in (names, pools))
        codes = look_up(places, codes)
    listed = ([""] * len(example) if each is None else each.to_list() for each in (names, pools))
    return Keys(codes, *listed)


def alert_lookalikes(series: Sequence[str], earlier: Sequence[str]) -> None:
    """Say so, once, if a new series differs from another only in case, spaces or leading zeros."""
    if len(series) + len(earlier) < 2 or not (new := {*series}.difference(earlier)):
        return
    names = pl.Series([*earlier, *new], dtype=pl.String)
    plain = names.str.to_lowercase().str.replace_all(r"^0+|\s", "")
    twins = plain.is_duplicated() & (pl.int_range(len(names), eager=True) >= len(earlier))
    if twins.any():
        name = min(names.filter(twins))
        alike = names.filter(plain == plain.filter(names == name)[0])
        other = min(each for each in alike if each != name)
        one, two = (each.replace(SEPARATOR, ", ") for each in (name, other))
        message = f"{one!r} and {two!r} are two series. If they are one, spell them alike."
        where = tuple(name.split(SEPARATOR)) if SEPARATOR in name else name
        alert("similar_series", message, series=where)


def _names(columns: list[pl.Series], separator: str = SEPARATOR) -> pl.Series | None:
    parts = [as_text(column) for column in columns]
    if len(parts) > 1:
        return pl.select(pl.concat_str(parts, separator=separator)).to_series()
    return parts[0] if parts else None


def _groups(column: pl.Series) -> tuple[Codes, Codes]:
    column = without_nan(column)
    if column.has_nulls():
        row = column.is_null().arg_true()[0]
        raise HedgerowError(f"Row {row + 1}, column {column.name!r}: the key is empty.")
    if is_opaque(column) and column.dtype != pl.Binary:
        raise HedgerowError(f"Column {column.name!r} holds {column.dtype}, which cannot be a key.")
    if column.dtype == pl.Int64:
        return groups(column.to_numpy())
    # Among a million keys, two share a 64-bit hash once in 30 million tables; their rows would
    # then be refused as duplicates.
    hashes = np.empty(len(column), np.uint64)
    in_pieces(len(column), lambda rows: np.copyto(hashes[rows], column[rows].hash().to_numpy()))
    return groups(hashes.view(np.int64))
