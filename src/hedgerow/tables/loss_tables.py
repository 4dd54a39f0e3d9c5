"""A dataframe of losses, for `allocate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._engine.source import Source
from hedgerow._job.inputs import check_size, expert_names, is_path
from hedgerow._job.settings import read_settings
from hedgerow._util.arrays import Ticks
from hedgerow.errors import HedgerowError
from hedgerow.tables.experts import NOT_NAMED, why_not_experts
from hedgerow.tables.frames import Frame
from hedgerow.tables.roles import columns_in, find_roles
from hedgerow.tables.settling import as_polars
from hedgerow.tables.times import Times, read_times, refuse_gaps


@dataclass(frozen=True)
class LossTable:
    frame: Frame
    source: Source
    experts: tuple[str, ...]
    left_out: dict[str, str]
    time: list[str]
    times: Times | None
    order: Ticks | None
    """The rows in order of time, unless they lie so already."""


def read_losses(
    table: Any, experts: Sequence[Any] | None, time: Any, time_format: str | None
) -> LossTable:
    frame = Frame(as_polars(table) if is_path(table) else table)
    check_size(len(frame), 1)
    named = None if experts is None else [frame.require(n, "expert") for n in expert_names(experts)]
    roles = find_roles(frame, read_settings({"time": time}), None, named or ())
    if roles.get("series"):
        raise HedgerowError(
            f"allocate plays one series, but there is a column {roles['series'][0]!r}."
        )
    taken = [frame.require(name, "time") for name in columns_in(roles)]
    spoken_for = {*taken, *(named or ())}
    others = [name for name in frame.names if name not in spoken_for]
    if named is None:
        left_out = why_not_experts(frame, others, None, False)
    else:
        left_out = dict.fromkeys(others, NOT_NAMED)
    names = named or [name for name in others if name not in left_out]
    check_size(len(frame), len(names))
    source = frame.source([names])
    order = times = None
    if roles.get("time"):
        times = read_times(
            [frame[frame.require(name, "time")] for name in roles["time"]], time_format
        )
        refuse_gaps(times, roles["time"][0])
        if not (times.ticks[1:] > times.ticks[:-1]).all():
            order = np.argsort(times.ticks, kind="stable")
            if len(twice := np.flatnonzero(np.diff(times.ticks[order]) == 0)):
                first, second = order[twice[0] : twice[0] + 2] + 1
                raise HedgerowError(f"Row {second} is a duplicate of row {first}: it has its time.")
    return LossTable(
        frame, source, tuple(names), left_out, list(roles.get("time", ())), times, order
    )
