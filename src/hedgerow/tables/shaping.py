"""What a request makes of one table: its roles, and a column for each model if it was long."""

from dataclasses import replace

import polars as pl

from hedgerow._job.inputs import expert_names
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.frames import Frame
from hedgerow.tables.request import Request
from hedgerow.tables.roles import columns_in, find_roles
from hedgerow.tables.widening import Widened, long_layout, refuse_untimed_folds, widen


def with_roles(frame: Frame, request: Request) -> Request:
    """The request, with the table's usual columns in the roles that it leaves open."""
    _refuse_units(frame)
    saved, named = request.saved, () if request.experts is None else expert_names(request.experts)
    spoken_for = [*named, *((*saved.ignored, *saved.experts) if saved else ())]
    roles = find_roles(frame, request.given, saved.settings if saved else None, spoken_for)
    return replace(request, given=roles)


def found(frame: Frame, request: Request, *roles: str) -> list[str]:
    """Those of the table's columns that have these roles."""
    names = columns_in({role: request.setting(role, ()) for role in roles})
    return list(dict.fromkeys(filter(None, map(frame.find, names))))


def widened(frame: Frame, request: Request) -> Widened | None:
    """The table with a column for each model and level, if it has a row for each."""
    keys = found(frame, request, "pool", "series") + found(frame, request, "time")
    keys = list(dict.fromkeys(keys + found(frame, request, "issued")))
    facts = found(frame, request, "known", "context", "floor", "cap")
    target = frame.find(request.setting("target", "y"))
    taken = {*keys, *facts, target or ""}
    # A column called `value` or `model` that is an expert does not make the table long.
    experts = [*(request.experts or ()), *(request.saved.experts if request.saved else ())]
    layout = long_layout(frame, keys, taken)
    if layout is None or (layout.model and {layout.model, layout.value} & {*map(str, experts)}):
        return None
    if not request.setting("time") or request.outcomes is not None:
        raise HedgerowError(
            f"The table is long, with a row for each {listing(layout.names)}. It needs a time "
            "column, and its outcomes in a column or as `truth`."
        )
    time = [frame.require(name, "time") for name in request.setting("time")]
    if not request.setting("issued") and not request.setting("block"):
        refuse_untimed_folds(frame, found(frame, request, "pool", "series"), time)
    return widen(frame, layout, keys, facts, target)


def _refuse_units(frame: Frame) -> None:
    """A first row of words over columns of numbers would be blamed cell by cell, or not at all."""
    if len(frame) < 2 or any(
        name in frame.floats and frame[name][:1].count() for name in frame.names[:3]
    ):
        return
    heads = [frame[name].head(20) for name in frame.names if name not in frame.floats]
    words = [
        head[0]
        for head in heads
        if head.dtype == pl.String and head[0] is not None and head[1:].count()
        if (head.is_not_null() & head.cast(pl.Float64, strict=False).is_null()).arg_true().to_list()
        == [0]
    ]
    if len(words) > 1:
        raise HedgerowError(
            f"Row 1 holds {listing(words)} above numbers, so it seems to be a row of units or a "
            "second header. Remove it."
        )
