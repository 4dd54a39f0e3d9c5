"""Monitors of what a job is fed: experts that stop or stick, and outcomes that stop.

Each looks for a spell that is still going on, and is far longer than is the habit. It looks
first at the job as a whole, then at single series.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._health.history import History
from hedgerow._health.rows import Index
from hedgerow._health.spells import Spells, find_spells
from hedgerow._job.codes import run_starts
from hedgerow._job.labels import series_label
from hedgerow._util.arrays import Flags, Floats
from hedgerow._util.plurals import counted
from hedgerow.alerts import Alert
from hedgerow.report.summary import figure

# An expert is expected to deliver once it has done so in 7 periods, and in 90% of the last 28
# (75% if it missed them in one outage, where a specialist has many).
# While the window slides over a long gap, 3 periods at its start keep the alert standing.
_RECORD, _REGULAR, _AFTER_OUTAGE, _LATELY, _REMNANT = 7, 0.9, 0.75, 28, 3
# Three periods let outcomes pause for a weekend, and a single series miss a beat.
_PATIENCE = 3
# Where a third of the experts, and at least this many, come and go as in a hub, none is missed.
_CROWD = 5
# A move counts if it is this share of the series' usual one, and a spell if this share of it moves.
_LIVELY = 0.25


@dataclass(frozen=True)
class _Periods:
    """Flags that hold for every row of a period: of one series, or of all series together."""

    flags: Flags
    group: Index
    row: Index
    """The period's first row."""

    @classmethod
    def by_series(cls, history: History, rows: Index, flags: Flags) -> "_Periods":
        heads = np.flatnonzero(run_starts(history.series[rows], history.age[rows]))
        flags = flags if len(heads) == len(rows) else np.logical_and.reduceat(flags, heads)
        return cls(flags, history.series[rows[heads]], rows[heads])

    def together(self, history: History) -> "_Periods":
        order = np.argsort(-history.age[self.row], kind="stable")
        heads = np.flatnonzero(run_starts(history.age[self.row[order]]))
        flags = np.logical_and.reduceat(self.flags[order], heads)
        return _Periods(flags, np.zeros(len(heads), np.int32), self.row[order[heads]])

    def are_current(self, history: History, spells: Spells) -> Flags:
        """Which of the groups are series that were still forecast in the latest period."""
        return np.isin(self.group[spells.last], history.series[history.latest])[:, None]


def feed_alerts(history: History) -> list[Alert]:
    """The alerts about experts and outcomes that stand after the last row."""
    alerts = list(_outcomes_stopped(history))
    # Only an expert that is absent or unchanged in a series' last row can be in a spell.
    last = history.latest
    current = np.searchsorted(history.ends, last + 1)
    now = _signatures(history, last)
    before = _signatures(history, np.maximum(last - 1, history.starts[current]))
    absent, same = np.isnan(now) & history.in_use, now == before
    if not (absent | same).any():
        return alerts
    suspects = current[((absent & ~absent.all(axis=0)) | same).any(axis=1)]
    rows = history.rows_of(np.union1d(history.sample(), history.sample(suspects)))
    values = _signatures(history, rows)
    alerts += _experts_stopped(history, rows, np.isnan(values), absent)
    return [*alerts, *_experts_stuck(history, rows, values, same)]


def _signatures(history: History, rows: Index) -> Floats:
    """One number for each row and expert: its forecast, or a weighted sum of its components."""
    values = history.take("values", rows)
    if values.shape[1] == 1:
        return values[:, 0]  # type: ignore[no-any-return]
    # Unequal weights, since class probabilities always add up to 1.
    sums = np.zeros_like(values[:, 0])
    for component in range(values.shape[1]):
        sums += np.nan_to_num(values[:, component]) * np.sqrt(component + 2)
    return np.where(np.isnan(values).all(axis=1), np.nan, sums)


def _outcomes_stopped(history: History) -> Iterator[Alert]:
    missing = np.isnan(history.outcome)
    if not (missing & history.due).any():
        return
    rows = np.flatnonzero(history.due)
    each = _Periods.by_series(history, rows, missing[rows, None])
    for periods, whole in [(each.together(history), True), (each, False)]:
        spells = find_spells(periods.flags, periods.group)
        stopped = spells.unusual(_PATIENCE)
        if not whole:
            stopped &= (spells.record >= _RECORD) & periods.are_current(history, spells)
        if len(firsts := spells.first[stopped]):
            row = int(periods.row[firsts[0]])
            series, found = _in_series(history, periods.row[firsts], whole)
            waiting = missing & history.due & (history.age <= history.age[row])
            waiting &= whole or np.isin(history.series, periods.group[firsts])
            yield Alert(
                "outcomes_stopped",
                f"No outcome has come{series} for the forecasts from {history.when(row)} on: "
                f"{counted(int(waiting.sum()), 'row')} should have had one by now, and nothing is "
                "learned without. Check the feed; if outcomes always take this long, state that "
                "with block, delay or known.",
                **found,
            )
            return


def _experts_stopped(history: History, rows: Index, absent: Flags, now: Flags) -> Iterator[Alert]:
    if not now.any() or history.job.settings.hub:  # a hub's teams come and go
        return
    each = _Periods.by_series(history, rows, absent)
    together, left = each.together(history), np.asarray(now.any(axis=0))
    record = _REMNANT if history.has_forgotten else _RECORD
    for periods, whole in [(together, True), (each, False)]:
        experts = np.flatnonzero(left & now.all(axis=0) if whole else left)
        spells = find_spells(periods.flags[:, experts], periods.group, lately=_LATELY)
        stopped = spells.unusual(1 if whole else _PATIENCE)
        stopped &= spells.share >= np.where(spells.breaks > 1, _REGULAR, _AFTER_OUTAGE)
        stopped &= (spells.breaks == 0) | (spells.length > spells.longest)
        stopped &= (spells.record >= record) & (whole or periods.are_current(history, spells))
        for column in np.flatnonzero(stopped.any(axis=0)):
            expert, firsts = experts[column], periods.row[spells.first[stopped[:, column], column]]
            left[expert] = False
            if _follows_outage(history, firsts[0]) or _among_crowd(history, together, firsts[0]):
                continue
            name, (series, found) = history.job.experts[expert], _in_series(history, firsts, whole)
            yield Alert(
                "expert_stopped",
                f"{name!r} has delivered nothing{series} from {history.when(firsts[0])} on, so the "
                "others share its weight. Restore its feed, or retire it with exclude.",
                expert=name,
                **found,
            )


def _among_crowd(history: History, together: _Periods, first: int) -> bool:
    """Whether many experts came and went before this row."""
    before = together.flags[history.age[together.row] > history.age[first]][:, history.in_use]
    irregular = np.count_nonzero(before.sum(axis=0) > (1 - _REGULAR) * len(before))
    return bool(irregular >= max(_CROWD, before.shape[1] / 3))


def _follows_outage(history: History, first: int) -> bool:
    """Whether outcomes ceased just before this row, for about as long as the spell from it on.

    An expert that is built on the latest outcomes cannot deliver then, and is not at fault.
    """
    age = history.age[first]
    mine = (
        (history.series == history.series[first]) & (history.age <= age + _PATIENCE) & history.due
    )
    ages, missing = history.age[mine], np.isnan(history.outcome[mine])
    lost, had_come = np.unique(ages[missing]), (ages[~missing] > age).any()
    return bool(had_come and len(lost) and lost[-1] >= age and age + 1 <= 2 * len(lost))


def _experts_stuck(history: History, rows: Index, values: Floats, now: Flags) -> Iterator[Alert]:
    if not (left := np.asarray(now.any(axis=0))).any():
        return
    series = history.series[rows]
    change = np.diff(values, axis=0, prepend=np.nan)
    change[run_starts(series)] = np.nan
    same, moved, lively = change == 0, np.abs(change) > 0, _lively(history, rows, change)
    for whole in (True, False)[len(history.starts) == 1 :]:
        experts = np.flatnonzero(left & now.all(axis=0) if whole else left)
        if not len(experts):
            continue
        counts = same[:, experts] & lively[:, None]
        periods = _Periods(same[:, experts], series, rows)
        if whole:
            both = np.hstack([~moved[:, experts], ~counts])
            periods = _Periods.by_series(history, rows, both).together(history)
            still, idle = np.hsplit(periods.flags, 2)
            periods, counts = _Periods(still, periods.group, periods.row), ~idle
        spells = find_spells(periods.flags, periods.group, counts=counts)
        # An expert that repeats itself by habit, as one that rounds does, can do so for long.
        stuck = spells.length >= (_PATIENCE - whole) * (spells.longest * (spells.habit > 0) + 1)
        stuck &= spells.length >= _LIVELY * (spells.last[:, None] + 1 - spells.first)
        stuck &= spells.record > _RECORD
        stuck &= whole or periods.are_current(history, spells)
        # The value must have stood for the whole of the latest period.
        began = history.age[periods.row[np.maximum(spells.first - 2, 0)]]
        stuck &= (began > 0) & (history.age.max() >= _RECORD)
        for column in np.flatnonzero(stuck.any(axis=0)):
            expert = experts[column]
            firsts = periods.row[spells.first[stuck[:, column], column] - 1]
            left[expert] = False
            everywhere = whole or len(firsts) == len(history.latest) > 1
            where, found = _in_series(history, firsts, everywhere)
            name, value = (
                history.job.experts[expert],
                history.take("values", firsts[:1])[0, :, expert],
            )
            what = figure(value[0]) if len(value) == 1 and not everywhere else "one forecast"
            yield Alert(
                "expert_stuck",
                f"{name!r} has been stuck on {what}{where or ' in every series' * everywhere} from "
                f"{history.when(firsts[0])} on. Check its feed, or retire it with exclude.",
                expert=name,
                **found,
            )


def _lively(history: History, rows: Index, change: Floats) -> Flags:
    """The rows in which a forecast should have moved: not at night, nor while a river is dry.

    The outcome decides. Where it is not known yet, the experts' mean does.
    """
    starts = run_starts(history.series[rows])
    # One wild value must not make every real move look small.
    wild = history.set_aside("expert_marks", rows)
    given = np.isfinite(change) & ~wild & ~np.roll(wild, 1, axis=0)
    outcome = np.where(
        history.set_aside("outcome_marks", rows)[:, 0], np.nan, history.outcome[rows]
    )
    moves = [np.where(given, change, 0).sum(axis=1) / np.maximum(given.sum(axis=1), 1)]
    moves.append(np.where(starts, np.nan, np.diff(outcome, prepend=np.nan)))
    lively, series = np.zeros(len(rows), bool), starts.cumsum() - 1
    for move in np.abs(moves):
        known = ~np.isnan(move)
        usual = np.bincount(series, np.where(known, move, 0)) / np.bincount(series, known).clip(1)
        lively = np.where(known, move > _LIVELY * usual[series], lively)
    return lively


def _in_series(history: History, firsts: Index, whole: bool) -> tuple[str, dict[str, Any]]:
    """Words for the series in which spells begin at these rows, and the place of the first."""
    named = not whole and len(history.job.series) > 1
    place = history.place(firsts[0], in_series=named)
    if not named:
        return "", place
    name = series_label(history.job.series_name(history.series[firsts[0]]))
    more = f" and {counted(len(firsts) - 1, 'other')}" if len(firsts) > 1 else ""
    return f" in the series {name!r}{more}", place
