"""Several tables as one: a table for each model, or for each stretch of time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from hedgerow._job.inputs import plain_name
from hedgerow._util.names import quantile_name
from hedgerow._util.ticks import DATED, decimal_times
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.choosing import find_experts, new_column
from hedgerow.tables.columns import (
    UNNAMED_MODEL,
    VALUE_NAMES,
    Columns,
    class_labels,
    parse_columns,
)
from hedgerow.tables.experts import are_labels
from hedgerow.tables.frames import Frame, as_text, numbers_of, without_nan
from hedgerow.tables.long import group_rows
from hedgerow.tables.request import Request
from hedgerow.tables.shaping import found, widened, with_roles
from hedgerow.tables.sources import Input
from hedgerow.tables.times import Times, read_times

_KEY_ROLES = ("pool", "series", "time", "issued")


@dataclass
class _Piece:
    """One table, with its forecasts under the names that they will have among the others'."""

    title: str
    keys: dict[str, list[pl.Series]]
    """The columns of each of `_KEY_ROLES`."""
    models: dict[str, list[pl.Series]]
    facts: list[pl.Series]
    """Outcomes, context and limits, on which the tables must agree."""
    others: list[pl.Series]

    @property
    def forecasts(self) -> list[pl.Series]:
        return [column for columns in self.models.values() for column in columns]


def gather(inputs: Sequence[Input], request: Request) -> tuple[pl.DataFrame, Request]:
    """One wide table, matched by series, time and time of issue; and the request for it."""
    pieces = []
    for each in inputs:
        try:
            pieces.append(_piece(each, request))
        except HedgerowError as error:
            raise type(error)(f"In {each.title}: {error}") from None
    main = [piece for piece in pieces if piece.models] or pieces
    names = {
        role: next(([key.name for key in p.keys[role]] for p in main if p.keys[role]), [])
        for role in _KEY_ROLES
    }
    _check_keys(main, names)
    table = _joined(pieces, main, names, request)
    roles: dict[str, Any] = {role: tuple(columns) for role, columns in names.items() if columns}
    roles |= {"issued": names["issued"][0]} if names["issued"] else {}
    models = list(dict.fromkeys(model for piece in pieces for model in piece.models))
    settled = {role: value for role, value in roles.items() if not request.setting(role)}
    renames = {
        old: new
        for role in _KEY_ROLES
        if (wanted := request.setting(role))
        for old, new in zip(names[role], [wanted] if role == "issued" else wanted, strict=False)
    }
    return table.rename(renames), request.giving(**settled).choosing_among(models)


def _piece(source: Input, request: Request) -> _Piece:
    frame = source.frame
    # A table may call its time or series otherwise than the first one, or the saved job, does.
    lacking = [r for r in ("time", "series") if request.setting(r) and not found(frame, request, r)]
    given = {name: request.setting(name) for name in (*_KEY_ROLES, "target", "context", "known")}
    given = {**{n: v for n, v in given.items() if v}, **request.given}
    given |= {name: request.setting(name) for name in ("floor", "cap", "block")}
    own = replace(request, given={n: v for n, v in given.items() if n not in lacking}, saved=None)
    own = with_roles(frame, replace(own, experts=None))
    if not found(frame, own, "time"):
        raise HedgerowError("Tables are matched by time, and this has no time column (`time`).")
    frame = source.with_times_as_written(found(frame, own, "time", "issued"))
    if long := widened(frame, own):
        frame = long.frame
    keys = {role: [frame[name] for name in found(frame, own, role)] for role in _KEY_ROLES}
    target = frame.find(own.setting("target", "y"))
    facts = [*filter(None, [target]), *found(frame, own, "known", "context", "floor", "cap")]
    taken = {*facts, *found(frame, own, *_KEY_ROLES)}
    free = [name for name in frame.names if name not in taken]
    if source.name and target and not free and request.truth is not None:
        # Darts names a forecast after the series that it forecasts.
        free, facts, target = [target], facts[1:], None
    columns = _forecast_columns(frame, free, frame[target] if target else None, request)
    by_model = bool(long and long.layout.model)
    names = {} if by_model else _model_names(source, columns, request)
    columns = columns.without(
        [name for name in columns.names if names and columns.part(name).expert not in names]
    )
    models: dict[str, list[pl.Series]] = {}
    for name in columns.names:
        part = columns.part(name)
        model = names.get(part.expert, part.expert)
        if part.label or part.quantile:
            suffixed = part.quantile and quantile_name(part.quantile, part.spelling, model)
            new = name if model == part.expert else suffixed or f"{model}:{part.label}"
        else:
            new = model
        models.setdefault(model, []).append(frame[name].alias(new))
    saved = request.saved
    if saved and not by_model and request.experts is None and {*models} & {*saved.experts}:
        for model in request.among([name for name in models if name not in saved.experts]):
            raise new_column(model)
    unused = [name for name in free if name not in columns.names]
    frame = frame if long else source.as_written(frame, unused)
    others = [frame[name] for name in unused]
    return _Piece(source.title, keys, models, [frame[name] for name in facts], others)


def _forecast_columns(
    frame: Frame, free: list[str], outcomes: pl.Series | None, request: Request
) -> Columns:
    loss, rule = request.setting("loss"), request.setting("rule")
    votes = loss.on_votes if loss else bool(rule and rule.default_loss == "zero_one")
    labels = class_labels(free)
    classes = bool(labels) and (loss.on_probabilities if loss else are_labels(outcomes, labels))
    known = [*(request.saved.experts if request.saved else ()), *map(str, request.experts or ())]
    levels_given = bool(request.setting("quantiles"))
    columns = parse_columns(free, classes, known)
    return find_experts(frame, columns, outcomes, known, votes=votes, levels_given=levels_given)[0]


def _model_names(source: Input, columns: Columns, request: Request) -> dict[str, str]:
    """The new names of a table's models, if it is the table of one. Any others are dropped."""
    models = list(dict.fromkeys(columns.experts))
    usual = [model for model in models if plain_name(model) in VALUE_NAMES]
    name = source.name
    if name is None and len(models) == 1:
        # Files that each call their one forecast `yhat`, say, are told apart by their names.
        anonymous = usual and usual[0] not in (request.saved.experts if request.saved else ())
        name = source.stem if anonymous or source.is_known_model(request.saved) else None
    if name is None:
        return {}
    if len(usual) > 1 and name not in models:
        usual = [min(usual, key=lambda model: VALUE_NAMES.index(plain_name(model)))]
    own = [model for model in models if plain_name(model) == plain_name(name)] or usual
    # Quantiles without a model's name belong to the one point forecast.
    if len(named := [m for m in models if m != UNNAMED_MODEL or m in columns.names]) <= 1:
        own = models
    elif own and len(named) < len(models):
        own = [*own, UNNAMED_MODEL]
    return dict.fromkeys(own, name)


def _check_keys(pieces: Sequence[_Piece], names: Mapping[str, list[str]]) -> None:
    timed = {model for piece in pieces if piece.keys["issued"] for model in piece.models}
    for piece in pieces:
        for role, columns in names.items():
            # The same models' live forecasts, which follow their backtest, have no cutoff.
            live = role == "issued" and piece.models.keys() <= timed
            if role != "time" and len(piece.keys[role]) != len(columns) and not live:
                raise HedgerowError(
                    f"In {piece.title}: There is no column {listing(columns)}, as other tables "
                    "have, so its rows cannot be matched with theirs."
                )


def _joined(
    pieces: Sequence[_Piece], main: Sequence[_Piece], names: dict[str, list[str]], request: Request
) -> pl.DataFrame:
    shown: list[pl.Series] = []
    matched: dict[str, pl.Series] = {}
    owner = pl.concat([pl.repeat(n, _height(p), eager=True) for n, p in enumerate(pieces)])
    for role, columns in names.items():
        if role in ("time", "issued") and columns:
            matched[role], written = _times(pieces, role, columns, request)
            shown += written
            continue
        for place, name in enumerate(columns):
            cells = _stacked([p.keys[role][place : place + 1] for p in pieces], pieces, name)
            matched[f"{role} {name}"] = as_text(cells)
            shown.append(cells)
    keys = pl.DataFrame(matched)
    # The hour that repeats when clocks go back has each key twice.
    keys = keys.with_columns(again=pl.int_range(pl.len()).over(owner, *keys.columns))
    in_main = owner.is_in([n for n, piece in enumerate(pieces) if any(piece is p for p in main)])
    wanted = keys.filter(in_main)
    first = in_main.arg_true().gather(group_rows(wanted).first)
    rows = keys[first]
    table = {column.name: column.gather(first) for column in shown}
    givers: dict[str, str] = {}
    for number, piece in enumerate(pieces):
        # A table of outcomes or context alone need not have every key.
        lacking = [role for role in _KEY_ROLES if not piece.models and not piece.keys[role]]
        on = [name for name in keys.columns if name.split()[0] not in lacking]
        own = keys.filter(owner == number).select(on).with_row_index()
        places = rows.join(own, on, "left", nulls_equal=True, maintain_order="left")["index"]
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


def _height(piece: _Piece) -> int:
    return len(piece.keys["time"][0])


def _stacked(columns: Sequence[list[pl.Series]], pieces: Sequence[_Piece], name: str) -> pl.Series:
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
    pieces: Sequence[_Piece], role: str, names: list[str], request: Request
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
