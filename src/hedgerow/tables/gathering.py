"""Several tables as one: a table for each model, or for each stretch of time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from hedgerow._job.inputs import plain_name
from hedgerow._util.names import quantile_name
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
from hedgerow.tables.frames import Frame
from hedgerow.tables.joining import KEY_ROLES, Piece, joined
from hedgerow.tables.request import Request
from hedgerow.tables.shaping import found, widened, with_roles
from hedgerow.tables.sources import Input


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
        for role in KEY_ROLES
    }
    _check_keys(main, names)
    table = joined(pieces, main, names, request)
    roles: dict[str, Any] = {role: tuple(columns) for role, columns in names.items() if columns}
    roles |= {"issued": names["issued"][0]} if names["issued"] else {}
    models = list(dict.fromkeys(model for piece in pieces for model in piece.models))
    settled = {role: value for role, value in roles.items() if not request.setting(role)}
    renames = {
        old: new
        for role in KEY_ROLES
        if (wanted := request.setting(role))
        for old, new in zip(names[role], [wanted] if role == "issued" else wanted, strict=False)
    }
    return table.rename(renames), request.giving(**settled).choosing_among(models)


def _piece(source: Input, request: Request) -> Piece:
    frame = source.frame
    # A table may call its time or series otherwise than the first one, or the saved job, does.
    lacking = [r for r in ("time", "series") if request.setting(r) and not found(frame, request, r)]
    given = {name: request.setting(name) for name in (*KEY_ROLES, "target", "context", "known")}
    given = {**{n: v for n, v in given.items() if v}, **request.given}
    given |= {name: request.setting(name) for name in ("floor", "cap", "block")}
    own = replace(request, given={n: v for n, v in given.items() if n not in lacking}, saved=None)
    own = with_roles(frame, replace(own, experts=None))
    if not found(frame, own, "time"):
        raise HedgerowError("Tables are matched by time, and this has no time column (`time`).")
    frame = source.with_times_as_written(found(frame, own, "time", "issued"))
    if long := widened(frame, own):
        frame = long.frame
    keys = {role: [frame[name] for name in found(frame, own, role)] for role in KEY_ROLES}
    target = frame.find(own.setting("target", "y"))
    facts = [*filter(None, [target]), *found(frame, own, "known", "context", "floor", "cap")]
    taken = {*facts, *found(frame, own, *KEY_ROLES)}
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
    return Piece(source.title, keys, models, [frame[name] for name in facts], others)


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


def _check_keys(pieces: Sequence[Piece], names: Mapping[str, list[str]]) -> None:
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
