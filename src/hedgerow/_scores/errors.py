"""Absolute, squared and signed errors, and coverage, of every forecaster in every group of rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow._engine.loop import BOTH
from hedgerow._engine.memory import Memory, Snapshot
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.scoring import LOG_WEALTH
from hedgerow._jit.lanes import is_number, where
from hedgerow._jit.layout import Spec, planned
from hedgerow._jit.records import Record, kept, part, scratch, setting
from hedgerow._jit.vectors import Matrix, Vector, blocks
from hedgerow._job.codes import paired_ranks, run_starts, sort_by
from hedgerow._scores.significance import have_size, log_ratios
from hedgerow._scores.totals import (
    Judging,
    Part,
    Totals,
    blank_memory,
    central_intervals,
    judging_spec,
)
from hedgerow._util.arrays import Codes, Flags, Floats
from hedgerow.rules.base import Setup

# The sums for all series of all groups could be larger than the table, so they come in pieces.
_NUMBERS_AT_ONCE = 2_000_000


class _Errors(Record):
    """Sums for each of some forecasters."""

    centre: int = setting()
    """The component that is a point forecast, or -1."""
    lows: Vector = setting("intervals")
    highs: Vector = setting("intervals")
    """The components at which each interval ends."""
    points: Vector = kept()
    absolute: Vector = kept()
    square: Vector = kept()
    signed: Vector = kept()
    intervals: Matrix = kept("intervals", "experts")
    covered: Matrix = kept("intervals", "experts")

    def add(self, values: Matrix, outcome: float) -> None:
        if self.centre >= 0:
            centres = values[self.centre]
            for k in blocks(centres):
                error = where(is_number(centres[k]), centres[k] - outcome, 0)
                self.points[k] += where(is_number(centres[k]), 1, 0)
                self.absolute[k] += abs(error)
                self.square[k] += error * error
                self.signed[k] += error
        for index in range(len(self.lows)):
            low, high = values[int(self.lows[index])], values[int(self.highs[index])]
            for k in blocks(low):
                self.intervals[index][k] += where(is_number(low[k] + high[k]), 1, 0)
                self.covered[index][k] += where((low[k] <= outcome) & (high[k] >= outcome), 1, 0)


class _Plain(_Errors):
    """The combination, the mean and the median, as if they were three experts."""

    values: Matrix = scratch("components", "experts")


class _Measuring(Judging):
    of_plain: _Plain = part()
    of_experts: _Errors = part()

    def notice(self, place: int) -> None:
        for component in range(len(self.forecast)):
            self.of_plain.values[component][place] = self.forecast[component]

    def finish(self, outcome: float) -> None:
        self.of_plain.add(self.of_plain.values, outcome)
        self.of_experts.add(self.advice.values, outcome)


def _centre(setup: Setup) -> int:
    assert setup.loss is not None
    if setup.classes or setup.loss.on_votes or setup.loss.kind == LOG_WEALTH:
        return -1
    return next((i for i, level in enumerate(setup.levels or [0.5]) if level == 0.5), -1)


@planned
def _measuring(setup: Setup) -> Spec:
    ends = central_intervals(setup.levels).values()
    axes = {"intervals": len(ends)}
    lows, highs = ([pair[side] for pair in ends] for side in (0, 1))
    settings: dict[str, Any] = {"centre": _centre(setup), "lows": lows, "highs": highs}
    return judging_spec(
        setup,
        _Measuring,
        of_plain=Spec(_Plain, axes=axes | {"experts": 3}, **settings),
        of_experts=Spec(_Errors, axes=axes, **settings),
    )


def measure(
    setup: Setup, parts: Sequence[Part], groups: Codes, series: Codes | None = None
) -> dict[str, Floats]:
    """Scores by name, each as (groups, 3 + experts): the combination, mean, median, each expert.

    `groups` numbers the rows of all parts from 0. With `series` there is a "relative_loss" too.
    """
    count = int(groups.max()) + 1
    group_of_cell, cells = np.arange(count, dtype=np.int32), groups
    if series is not None:
        group_of_cell, _, cells = paired_ranks(groups, series, int(series.max()) + 1)
    outcomes = np.concatenate([each.outcomes for each in parts])
    sized = None if series is None else have_size(cells, outcomes, len(group_of_cell))
    sums: dict[str, Floats] = {}
    for piece, memory in _by_cell(setup, parts, cells, len(group_of_cell)):
        owners = group_of_cell[piece]
        starts = np.flatnonzero(run_starts(owners))
        for name, values in _sums(memory, None if sized is None else sized[piece]).items():
            if name not in sums:
                sums[name] = np.zeros((count, *values.shape[1:]))
            sums[name][owners[starts]] += (
                values if len(starts) == len(owners) else np.add.reduceat(values, starts)
            )

    def mean(name: str, over: str) -> Floats:
        return np.asarray(sums[name] / np.where(sums[over] > 0, sums[over], math.nan))

    scores = {"rows": sums["rows"], "loss": mean("loss", "rows")}
    if series is not None:
        scores["relative_loss"] = np.exp(mean("logs", "sized_rows"))
    if _centre(setup) >= 0:
        scores["mae"], scores["rmse"] = mean("absolute", "points"), mean("square", "points") ** 0.5
        scores["bias"] = mean("signed", "points")
    coverage = mean("covered", "intervals").swapaxes(0, 1)
    return scores | dict(zip(central_intervals(setup.levels), coverage, strict=True))


def _by_cell(
    setup: Setup, parts: Sequence[Part], cells: Codes, count: int
) -> Iterator[tuple[slice, Memory]]:
    """The sums for each range of cells."""
    layout = _measuring(setup)
    size = max(_NUMBERS_AT_ONCE // layout.sizes["series"], 1)
    by_part = np.split(cells, np.cumsum([part.source.rows for part in parts])[:-1])
    parts = [replace(part, series=own % size) for part, own in zip(parts, by_part, strict=True)]
    pieces = []
    for own in by_part:
        order = sort_by(np.arange(len(own), dtype=np.int32), own // size)
        pieces.append(
            np.split(order, np.bincount(own // size, minlength=count // size + 1).cumsum())
        )
    for index, first in enumerate(range(0, count, size)):
        memory = blank_memory(layout, min(size, count - first))
        for each, rows in zip(parts, pieces, strict=True):
            each.judge(memory, Schedule.of(BOTH, rows[index], np.zeros(len(rows[index]), np.int32)))
        yield slice(first, first + size), memory


def _sums(memory: Memory, sized: Flags | None) -> dict[str, Floats]:
    totals, fields = Totals.of(memory), Snapshot(memory)
    sums = {
        name: np.concatenate([getattr(fields.of_plain, name), getattr(fields.of_experts, name)], -1)
        for name in ("points", "absolute", "square", "signed", "intervals", "covered")
    }
    sums["rows"] = np.column_stack([*[totals.rows] * 3, totals.expert_rows])
    sums["loss"] = np.column_stack([totals.combined, totals.mean, totals.median, totals.experts])
    if sized is not None:
        baseline = np.column_stack([*[totals.mean] * 3, totals.mean_alongside])
        sums["sized_rows"] = sums["rows"] * sized[:, None]
        sums["logs"] = sums["sized_rows"] * log_ratios(sums["loss"], baseline)
    return sums
