"""Degrees of waking that come as a table of their own."""

from collections.abc import Sequence
from typing import Any

from hedgerow._job.inputs import is_table
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.frames import Frame


def in_order_of(experts: Sequence[str], awake: Any, beside: Frame | None) -> Any:
    """A table's columns, matched to the experts by name, as an array; anything else as it is."""
    if not is_table(awake):
        return awake
    if beside is not None:
        beside.check_aligned(awake, "awake")
    frame = Frame(awake)
    found = list(map(frame.find, experts))
    numbers = list(map(str, range(len(experts))))
    if not any(found) and len(frame.table.labels) == len(experts):
        # Where one side has only numbers for names, the order is all there is to go by.
        own = frame.names[: len(experts)]
        found = [*own] if numbers in (own, list(experts)) else found
    if missing := [expert for expert, name in zip(experts, found, strict=True) if name is None]:
        raise HedgerowError(f"awake has no column for {listing(missing)}.")
    return frame.source([found]).take(slice(None))[:, 0]
