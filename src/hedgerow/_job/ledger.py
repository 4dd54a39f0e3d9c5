"""The ledger: a column for each fact about the rows that a job remembers. See docs/state.md.

Every row is here, however it came: in a table, in an array, or as a single round.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.rows import MARKS
from hedgerow._engine.source import are_numbers
from hedgerow._util.arrays import Codes

Columns = dict[str, NDArray[Any]]
NEVER, FOREVER = np.iinfo(np.int64).min, np.iinfo(np.int64).max
# `issue_order` and `settle_order` number the events since the checkpoint from 1. Otherwise:
NOT_YET, BEFORE_CHECKPOINT = -1, 0
# Bits of the column `live`: the row was issued by `predict`; its outcome came by `update`.
ISSUED_LIVE, SETTLED_LIVE = 1, 2

# What a row has in a column that it lacks. Any column not listed holds floats, and NaN.
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(["series", "position", "experts"], np.int32(0)),
    **dict.fromkeys(["ticket", "checkpoint_ticket"], np.int32(-1)),
    **dict.fromkeys(["issue_order", "settle_order"], np.int32(NOT_YET)),
    **dict.fromkeys(["time", "offset", "issued_offset"], np.int64(0)),
    **dict.fromkeys(["known", "version"], np.int64(NEVER)),
    **dict.fromkeys(["issued", "later_known"], np.int64(FOREVER)),
    **dict.fromkeys(["live", *MARKS], np.int8(0)),
    "timed": np.int8(1),
    "key": None,
    "inputs/degrees": 1.0,
}
BY_EXPERT = ("values", "weights", "expert_marks", "inputs/degrees", "inputs/bands")
BY_CONTEXT = ("causes", "context_marks", "inputs/context")


def blank(name: str, *shape: int) -> NDArray[Any]:
    return np.full(shape, _DEFAULTS.get(name, np.nan))


def size(ledger: Columns) -> int:
    return len(ledger["series"]) if ledger else 0


def column(ledger: Columns, name: str) -> NDArray[Any]:
    """A column of single values, or its defaults."""
    return ledger[name] if name in ledger else blank(name, size(ledger))


def stacked(ledgers: Sequence[Columns]) -> Columns:
    """The rows of all, with defaults in whatever columns or entries some of them lack."""
    ends, whole = np.cumsum([size(each) for each in ledgers]), {}
    for name in dict.fromkeys(name for each in ledgers for name in each):
        shapes = {each[name].shape[1:] for each in ledgers if name in each}
        if len(shapes) == 1 and all(name in each for each in ledgers):
            whole[name] = np.concatenate([each[name] for each in ledgers])
            continue
        whole[name] = blank(name, ends[-1], *map(max, zip(*shapes, strict=True)))
        for end, each in zip(ends, ledgers, strict=True):
            if (part := each.get(name)) is not None:
                whole[name][end - len(part) : end, *map(slice, part.shape[1:])] = part
    return whole


def merged(ledger: Columns, entries: Codes, new: Columns) -> Columns:
    """The ledger's `entries`, with the rows of `new` in place of the negative ones.

    Each column is copied only once, which is most of a daily step's work.
    """
    places, whole = np.flatnonzero(entries < 0), {}
    for name in ledger | new:
        if name in ledger:
            whole[name] = ledger[name].take(entries, axis=0, mode="clip")
        else:
            whole[name] = blank(name, len(entries), *new[name].shape[1:])
        whole[name][places] = new[name] if name in new else _DEFAULTS.get(name, np.nan)
    return whole


def taken(ledger: Columns, rows: Any) -> Columns:
    """Some rows, by their numbers."""
    return {name: values.take(rows, axis=0) for name, values in ledger.items()}


def have_outcomes(rows: Columns) -> NDArray[np.bool_]:
    """Which rows can settle. A withdrawn outcome keeps its turn, in case it comes back."""
    given = are_numbers(rows.get("learned", rows["outcome"]))
    return given | (rows["version"] > NEVER) if "version" in rows else given


def open_rows(ledger: Columns) -> Columns:
    """The rows that hold a ticket."""
    rows = np.flatnonzero(column(ledger, "ticket") >= 0)
    return taken(ledger, rows) if len(rows) else {}


def widened(ledger: Columns, names: Sequence[str], count: int) -> Columns:
    """The ledger once `count` experts or context columns have joined, with no share in its rows."""
    wider = {}
    for name in ledger.keys() & names:
        more = blank(name, *ledger[name].shape[:-1], count)
        if name in ("weights", "causes"):
            more.fill(0)
        wider[name] = np.concatenate([ledger[name], more], axis=-1)
    return ledger | wider
