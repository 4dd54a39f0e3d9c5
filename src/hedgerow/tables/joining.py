"""Match the rows of several tables by their keys, whatever their types and spellings."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import polars as pl

from hedgerow._util.ticks import DATED, decimal_times
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.frames import as_text, numbers_of, without_nan
from hedgerow.tables.request import Request
from hedgerow.tables.times import Times, read_times

KEY_ROLES = ("pool", "series", "time", "issued")
_ROW, _AGAIN = "row", "again"


@dataclass
class Piece:
    """One table, with its forecasts under the names that they will have among the others'."""

    title: str
    keys: dict[str, list[pl.Series]]
    """The columns of each of `KEY_ROLES`."""
    models: dict[str, list[pl.Series]]
    facts: list[pl.Series]
    """Outcomes, context and limits, on which the tables must agree."""
    others: list[pl.Series]

    @property
    def forecasts(self) -> list[pl.Series]:
        return [column for columns in self.models.values() for column in columns]


def joined(
    pieces: Sequence[Piece], main: Sequence[Piece], names: dict[str, list[str]], request: Request
) -> pl.DataFrame:
    shown: list[pl.Series] = []
    matched: dict[str, pl.Series] = {}
    for role, columns in names.items():
        if role in ("time", "issued") and columns:
            matched[role], written = _times(pieces, role, columns, request)
            shown += written
            continue
        for place, name in enumerate(columns):
            cells = _stacked([p.keys[role][place : place + 1] for p in pieces], pieces, name)
            matched[f"{role} {name}"] = as_text(cells)
            shown.append(cells)
    everything = pl.DataFrame(matched).with_row_index(_ROW)
    starts = accumulate(map(_height, pieces), initial=0)
    keys = [everything.slice(at, _height(p)) for at, p in zip(starts, pieces, strict=False)]
    rows = _all_rows(
        [own for own, p in zip(keys, pieces, strict=True) if any(p is m for m in main)]
    )
    table = {column.name: column.gather(rows[_ROW]) for column in shown}
    givers: dict[str, str] = {}
    for own, piece in zip(keys, pieces, strict=True):
        # A table of outcomes or context alone need not have every key.
        lacking = [role for role in KEY_ROLES if not piece.models and not piece.keys[role]]
        places = _places(rows, own, [name for name in matched if name.split()[0] not in lacking])
        for column in (*piece.facts, *piece.forecasts, *piece.others):
            name, cells = column.name, without_nan(column).gather(places)
            if name in table:
                cells, clash = _merged(table[name], cells)
                if clash is not None and not any(column is other for other in piece.others):
                    where = ", ".join(f"{c.name}={table[c.name][clash]}" for c in shown)
                    raise HedgerowError(
                        f"{givers[name]} and {piece.title} disagree on {name!r} at {where}. If "
                        "they are different models, name each: {name: table}, or NAME=FILE."
                    )
                if clash is not None:
                    name, cells = f"{name} ({piece.title})", column.gather(places)
            table[name] = cells
            givers.setdefault(name, piece.title)
        givers |= {column.name: piece.title for column in shown if column.name not in givers}
    return pl.DataFrame(table)


def _numbered(keys: pl.DataFrame) -> pl.DataFrame:
    """The hour that repeats when clocks go back has each key twice, so repeats are counted."""
    names = keys.drop(_ROW).columns
    repeats = keys.select(names).hash_rows().n_unique() < len(keys)
    again = pl.int_range(pl.len()).over(names) if repeats else pl.lit(0, pl.Int64)
    return keys.with_columns(again.alias(_AGAIN))


def _all_rows(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Each key of these tables, in order of first appearance."""
    first, *others = tables
    unlike = [table for table in others if not table.drop(_ROW).equals(first.drop(_ROW))]
    rows = pl.concat(map(_numbered, [first, *unlike]))
    return (
        rows.unique(rows.drop(_ROW).columns, keep="first", maintain_order=True) if unlike else rows
    )


def _places(rows: pl.DataFrame, own: pl.DataFrame, on: list[str]) -> pl.Series:
    """For each of `rows`, the row of a table that has its keys, or null."""
    if own.select(on).equals(rows.select(on)):
        return pl.int_range(len(own), eager=True)
    own = _numbered(own).select(*on, _AGAIN).with_row_index(_ROW)
    found = rows.drop(_ROW).join(
        own, [*on, _AGAIN], "left", nulls_equal=True, maintain_order="left"
    )
    return found[_ROW]


def _height(piece: Piece) -> int:
    return len(piece.keys["time"][0])


def _stacked(columns: Sequence[list[pl.Series]], pieces: Sequence[Piece], name: str) -> pl.Series:
    """One column of each table, end to end. Where their types differ, as text."""
    kinds = {found[0].dtype for found in columns if found}
    same = len(kinds) == 1
    blank = pl.Series(dtype=kinds.pop() if same else pl.String)
    parts = [
        (found[0] if same else as_text(found[0])) if found else blank.clear(_height(piece))
        for found, piece in zip(columns, pieces, strict=True)
    ]
    return pl.concat([part.alias(name) for part in parts])


def _times(
    pieces: Sequence[Piece], role: str, names: list[str], request: Request
) -> tuple[pl.Series, list[pl.Series]]:
    """The ticks of all rows, and the column(s) to show for them."""
    preferred = request.saved.time_format if request.saved else None
    read: list[Times | None] = []
    for piece in pieces:
        try:
            columns = piece.keys[role]
            read.append(read_times(columns, request.time_format, preferred) if columns else None)
        except HedgerowError as error:
            raise HedgerowError(f"In {piece.title}: {error}") from None
    kinds = {
        times.kind: p.title
        for times, p in zip(read, pieces, strict=True)
        if times and len(times.ticks)
    }
    if len(kinds) > 1:
        said = {"zoned": "dates with a zone", "local": "dates without a zone"}
        both = [f"{title} has {said.get(kind, f'{kind} numbers')}" for kind, title in kinds.items()]
        raise HedgerowError(f"The times cannot be matched: {', and '.join(both)}.")
    ticks = pl.concat(
        times.as_column() if times else pl.Series(dtype=pl.Int64).clear(_height(piece))
        for times, piece in zip(read, pieces, strict=True)
    )
    forms = {
        (times.format, *(column.dtype for column in piece.keys[role]))
        for times, piece in zip(read, pieces, strict=True)
        if times
    }
    if len(forms) == 1:
        columns = [[p.keys[role][n : n + 1] for p in pieces] for n in range(len(names))]  # type: ignore[misc]
        return ticks, [_stacked(c, pieces, name) for c, name in zip(columns, names, strict=True)]  # type: ignore[arg-type]
    if len(names) > 1:
        raise HedgerowError(f"The tables must all have their times in {listing(names)} alike.")
    kind, zone = (
        next(iter(kinds)),
        next((times.zone for times in read if times and times.zone), None),
    )
    if kind == "zoned" and not zone:
        return ticks, [_stacked([p.keys[role] for p in pieces], pieces, names[0])]
    if kind in DATED:
        moments = ticks.cast(pl.Datetime("us", "UTC" if zone else None)).alias(names[0])
        return ticks, [moments.dt.convert_time_zone(zone) if zone else moments]
    numbers = pl.Series(decimal_times(ticks.to_numpy())) if kind == "decimal" else ticks
    return ticks, [numbers.alias(names[0])]


def _merged(old: pl.Series, new: pl.Series) -> tuple[pl.Series, int | None]:
    """The cells that either column gives, and the first row where they give different ones."""
    if old.dtype.is_numeric() and new.dtype.is_numeric():
        # Many libraries keep outcomes in single precision.
        ours, theirs = (pl.Series(numbers_of(c), nan_to_null=True) for c in (old, new))
        differs = (ours - theirs).abs() > 1e-6 * ours.abs()
        old, new = (new, old) if old.dtype == pl.Float32 else (old, new)
    else:
        old, new = (old, new) if old.dtype == new.dtype else _alike(old, new)
        differs = old != new
    clash = differs.arg_true()[0] if differs.any() else None
    return pl.select(pl.coalesce(old, new)).to_series(), clash


def _alike(old: pl.Series, new: pl.Series) -> tuple[pl.Series, pl.Series]:
    if not old.count() or not new.count():
        kind = old.dtype if old.count() else new.dtype
        return old.cast(kind), new.cast(kind)
    return as_text(old), as_text(new)
