"""Turn the marks that the engine puts on doubtful values into alerts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.rows import BOLD, JUMPED, NUMBER, REASONS, TOO_LARGE
from hedgerow._job.job import Job
from hedgerow._job.labels import series_label
from hedgerow._util.arrays import Codes, Ticks
from hedgerow._util.ticks import show_time, time_of
from hedgerow.alerts import Alert

if TYPE_CHECKING:
    from hedgerow._job.run import Run

MOST_ALERTS = 100
"""Of each kind, in one run. The latest are listed, and one more alert counts the rest."""
# Marked rows that are at most this many steps apart, or a block, belong to one run.
_GAP = 2
NO_FORECAST = "no expert gave a usable forecast, so there is none."

Reader = Callable[[str, int, int], float]
"""Gives the value behind a mark, from the name of the marks, the row and the column."""


def suspect_alerts(run: "Run") -> list[Alert]:
    """The alerts for the marks that a run made."""
    if not any(marks.any() for marks in run.marks.values()):
        return []
    job, batch, count = run.job, run.batch, run.batch.source.rows

    def read(name: str, row: int, column: int) -> float:
        if name == "outcome_marks":
            return float(run.rows["outcome"][row])
        if row >= count:
            return np.nan
        if name == "context_marks":
            return float(batch.inputs["context"].take(slice(row, row + 1))[0, NUMBER, column])
        values = batch.source.take(slice(row, row + 1))[0, :, column]
        middle, largest = values[len(values) // 2], values[np.nan_to_num(np.abs(values)).argmax()]
        return float(largest if run.marks[name][row, column] == TOO_LARGE else middle)

    if "time" in run.rows:
        return marked_alerts(job, run.marks, run.rows["series"], run.rows["time"], read)
    times = np.arange(job.counted[0] - count, job.counted[0])
    return marked_alerts(job, run.marks, np.zeros(count, np.int32), times, read)


def marked_alerts(
    job: Job,
    marks: Mapping[str, NDArray[np.int8]],
    series: Codes,
    times: Ticks | None,
    read: Reader,
) -> list[Alert]:
    """One alert for each run of marks in a series and column, in order of time within each kind.

    `marks` holds some of the engine's `MARKS`, each (rows, columns). `series` and `times` are the
    rows' own, in any order; without `times` the rows are taken to be in order.
    """
    cells = {name: _marked(each) for name, each in marks.items() if each.any()}
    if not cells:
        return []
    ticks = np.arange(len(series)) if times is None else times
    steps = _steps(series, ticks, np.concatenate([rows for rows, _ in cells.values()]))
    gap, alerts = max(_GAP, job.memories["forecast"].positions), []
    for name, (rows, columns) in cells.items():
        reasons = marks[name][rows, columns]
        for kind, chosen in _kinds(name, reasons).items():
            if not chosen.any():
                continue
            some, places = rows[chosen], columns[chosen]
            # A jump is the whole row's doing, so its experts share one alert.
            owners = series[some].astype(np.int64) * marks[name].shape[1]
            firsts, lasts, counts = _runs(
                owners + places * (kind != "level_jump"), steps[some], gap
            )
            order = np.argsort(ticks[some[lasts]], kind="stable")
            for index in order[-MOST_ALERTS:]:
                row, column = int(some[firsts[index]]), int(places[firsts[index]])
                span = None if times is None else (times[row], times[some[lasts[index]]])
                spell = _Spell(job, kind, int(series[row]), column, span, int(counts[index]))
                alerts.append(spell.alert(read(name, row, column), marks[name][row, column]))
            if len(unlisted := order[:-MOST_ALERTS]):
                message = (
                    f"{len(unlisted):,} earlier alerts of the kind {kind}, about "
                    f"{counts[unlisted].sum():,} values, are not listed."
                )
                alerts.append(Alert(kind, message))
    return alerts


def _marked(marks: NDArray[np.int8]) -> tuple[NDArray[Any], NDArray[Any]]:
    return np.divmod(np.flatnonzero(marks.ravel() != 0), marks.shape[1])


def _kinds(name: str, reasons: NDArray[np.int8]) -> dict[str, NDArray[np.bool_]]:
    if name != "expert_marks":
        return {f"suspect_{name.removesuffix('_marks')}": reasons > 0}
    return {
        "suspect_forecast": reasons > 0,
        "bold_forecast": reasons == BOLD,
        "level_jump": reasons == JUMPED,
    }


def _steps(series: Codes, ticks: Ticks, marked: NDArray[Any]) -> NDArray[np.int64]:
    """Number the distinct times within each series that has a marked row."""
    affected = np.zeros(int(series.max()) + 1, bool)
    affected[series[marked]] = True
    rows = np.flatnonzero(affected[series])
    rows = rows[np.lexsort((ticks[rows], series[rows]))]
    steps = np.zeros(len(series), np.int64)
    steps[rows[1:]] = np.cumsum(ticks[rows[1:]] != ticks[rows[:-1]])
    return steps


def _runs(owners: NDArray[Any], steps: NDArray[Any], gap: int) -> tuple[NDArray[Any], ...]:
    """For each run of cells with one owner: its first cell, its last, and its distinct steps."""
    order = np.lexsort((steps, owners))
    strides = np.diff(steps[order], prepend=0)
    opens = (np.diff(owners[order], prepend=-1) != 0) | (strides > gap)
    starts = np.flatnonzero(opens)
    counts = np.add.reduceat((opens | (strides > 0)).astype(np.int64), starts)
    return order[starts], order[np.append(starts[1:], len(order)) - 1], counts


@dataclass(frozen=True)
class _Spell:
    """A run of marked values."""

    job: Job
    kind: str
    series: int
    column: int
    span: tuple[int, int] | None
    count: int

    def alert(self, value: float, reason: int) -> Alert:
        job, kind = self.job, self.kind
        expert = job.experts[self.column] if kind.endswith("_forecast") else None
        number = "" if np.isnan(value) else f" {value:.6g}"
        why = REASONS[int(reason)]
        fate = "set aside" if job.settings.rule.pooled else "left out of the intervals"
        if kind == "suspect_outcome":
            what = f"the outcome{number} {why}, so it was {fate}."
        elif kind == "suspect_context":
            what = f"the value{number} of {job.context[self.column]!r} is wild, so it was ignored."
        elif kind == "level_jump":
            what = "most experts' forecasts are far from the series' past. They were followed."
        else:
            ending = f", so it was {fate}." if reason > 0 else ", but may be meant. It was used."
            what = f"the forecast{number} of {expert!r} {why}{ending}"
        if self.count > 1:
            last = f", up to {_time(job, self.span[1])}" if self.span else ""
            what += f" The same goes for {self.count - 1:,} more{last}."
        return _placed(job, kind, what, self.series, self.span and self.span[0], expert)


def blank_alert(job: Job, tick: int | None) -> Alert:
    """The alert for a round of the job's first series in which nobody is awake."""
    return _placed(job, "no_forecast", NO_FORECAST, 0, tick, None)


def _placed(job: Job, kind: str, what: str, index: int, tick: int | None, expert: Any) -> Alert:
    series = job.series_name(index)
    place = [f"series {series_label(series)!r}"] if series else []
    place += [] if tick is None else [_time(job, tick)]
    message = f"{', '.join(place)}: {what}" if place else what
    time = None if tick is None else time_of(tick, job.clock)
    return Alert(kind, message[0].upper() + message[1:], series, time, expert)


def _time(job: Job, tick: int) -> str:
    clock = job.clock or "count"
    return f"row {tick + 1}" if clock == "count" else f"time {show_time(tick, clock)}"
