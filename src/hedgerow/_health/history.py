"""A job's recent rows, read in the same way from a run and from a saved state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._job.batch import SEPARATOR
from hedgerow._job.codes import run_starts
from hedgerow._job.job import NEVER, Columns, Job
from hedgerow._job.run import Run
from hedgerow._job.timing import FOREVER, Timeline, Timing, time_rows
from hedgerow._job.window import MOST_STEPS
from hedgerow._util.arrays import Codes, Flags, Ticks
from hedgerow._util.ticks import DATED, DAY, HOUR, show_time, time_of

Index = NDArray[Any]
Reader = Callable[[str, Index], Any]
"""Gives some rows of a column that is named as in the ledger, or None if there is no such one."""

# Records and scores come from a sample of a large panel's series, so that they cost little.
_MOST_ROWS, _MOST_VALUES, _LEAST_SERIES = 50_000, 4_000_000, 4


@dataclass(frozen=True)
class History:
    """The window's rows that have a forecast, by series and then in the order of issue.

    A *period* is a block or a time of issue, or 24 hours of them if there are several a day.
    """

    job: Job
    series: Codes
    time: Ticks
    age: Codes
    """How many periods the row lies before the latest one of its pool."""
    due: Flags
    """Whether the job's timing says that the outcome is known by now."""
    outcome: NDArray[np.float64]
    places: Index
    """Where `read` finds each row."""
    read: Reader
    has_forgotten: bool
    """Whether earlier rows have left the window."""

    def take(self, name: str, rows: Index) -> Any:
        """Some rows of a ledger column; None if the job does not keep it."""
        return self.read(name, self.places[rows])

    @cached_property
    def starts(self) -> Index:
        """Each series' first row."""
        return np.flatnonzero(run_starts(self.series))

    @cached_property
    def ends(self) -> Index:
        """The row after each series' last."""
        return np.append(self.starts[1:], len(self.series))

    @cached_property
    def latest(self) -> Index:
        """The last row of each series that was forecast in the latest period."""
        return np.asarray(self.ends[self.age[self.ends - 1] == 0] - 1)

    @cached_property
    def in_use(self) -> Flags:
        """For each expert, whether it has not been retired."""
        return np.isin(self.job.experts, self.job.ignored, invert=True)

    def sample(self, series: Index | None = None) -> Index:
        """All of these places in `starts`, or an even choice of them if they hold too many rows."""
        series = np.arange(len(self.starts)) if series is None else series
        values = len(self.job.experts) * self.job.settings.widths["forecast"]
        rows = (self.ends - self.starts)[series].sum()
        room = len(series) * min(_MOST_ROWS, _MOST_VALUES // values) // max(rows, 1)
        count = min(max(room, _LEAST_SERIES), len(series))
        return series[np.arange(count) * len(series) // max(count, 1)]

    def rows_of(self, series: Index) -> Index:
        """The rows of these places in `starts`."""
        sizes = (self.ends - self.starts)[series]
        shifts: Index = np.repeat(self.ends[series] - sizes.cumsum(), sizes)
        return np.arange(len(shifts)) + shifts

    def when(self, row: int) -> str:
        """A row's time for a message, on its own clock."""
        offset = self.take("offset", np.array([row]))
        return spell_time(self.job, self.time[row], 0 if offset is None else offset[0])

    def place(self, row: int, *, in_series: bool) -> dict[str, Any]:
        """The `time` and `series` of an alert about this row."""
        timed = self.job.clock not in (None, "count")
        return {
            "time": time_of(self.time[row], self.job.clock) if timed else None,
            "series": series_name(self.job, self.series[row]) if in_series else None,
        }


def spell_time(job: Job, tick: int, offset: int = 0) -> str:
    """A time as the user wrote it: with its offset from UTC, if it had a zone."""
    if job.clock in (None, "count"):
        return f"row {tick + 1}"
    if job.clock != "zoned":
        return show_time(tick, job.clock)
    hours, minutes = divmod(abs(int(offset)) * 60 // HOUR, 60)
    wall = show_time(tick + offset, "zoned").removesuffix(" UTC")
    return f"{wall}{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def series_name(job: Job, series: int) -> str | tuple[str, ...] | None:
    """A series as `Result.series` names it; None if the job has no names."""
    name = job.series[series] or job.pools[job.pool_of[series]]
    return tuple(name.split(SEPARATOR)) if SEPARATOR in name else name or None


def spell_series(name: str | tuple[str, ...] | list[str] | None) -> str:
    return name if isinstance(name, str) else ",".join(name or ())


def ledger_reader(job: Job) -> Reader:
    return lambda name, rows: job.ledger[name][rows] if name in job.ledger else None


def run_reader(run: Run) -> Reader:
    """Reads a run's rows, the batch's and then the ledger's, without building the next ledger."""
    batch, ledger = run.batch, run.job.ledger
    count, sources = batch.source.rows, {"values": batch.source}
    sources |= {f"inputs/{name}": source for name, source in batch.inputs.items()}

    def read(name: str, rows: Index) -> Any:
        if name in run.rows:
            return run.rows[name][rows]
        new, parts = rows < count, []
        if name in run.outputs:
            parts.append((new, run.outputs[name][rows[new]]))
        elif name in sources:
            parts.append((new, sources[name].take(rows[new])))
        if name in ledger and not (parts and new.all()):
            parts.append((~new, ledger[name][rows[~new] - count]))
        if name in run.marks:
            # Marks of earlier runs stand, unless this run has judged the value again.
            marks = run.marks[name][rows]
            for where, earlier in parts:
                marks[where] = np.where(marks[where], marks[where], earlier)
            return marks
        if len(parts) == 1 and parts[0][0].all():
            return parts[0][1]
        column = np.full((len(rows), *parts[0][1].shape[1:]), np.nan) if parts else None
        for where, values in parts:
            column[where] = values  # type: ignore[index]
        return column

    return read


def history_of_run(run: Run) -> History | None:
    """The rows that the job remembers after this run; None if none has a forecast."""
    job, rows, read = run.job, run.rows, run_reader(run)
    if run.ordering is None:  # one series without times, each row settled at once
        places = np.arange(max(len(rows["outcome"]) - MOST_STEPS, 0), len(rows["outcome"]))
        places = places[~np.isnan(run.outputs["forecast"][places]).all(axis=1)]
        time, age = places + job.counted[0] - len(rows["outcome"]), places[-1:] - places
        series, due = np.zeros(len(places), np.int32), np.zeros(len(places), bool)
        if not len(places):
            return None
        outcome = rows["outcome"][places]
        return History(job, series, time, age, due, outcome, places, read, bool(places[0]))
    assert run.window is not None
    kept = run.window.kept
    if job.clock == "count":  # the state keeps only the open ones, but this run has the others
        kept = run.ordering.order
        kept = kept[job.counted[rows["series"][kept]] - rows["time"][kept] <= MOST_STEPS]
    kept = kept[run.ordering.issued[kept]]
    return _arranged(job, rows, run.ordering.timing, kept, read, run.window.forgotten)


def history_of_job(job: Job) -> History | None:
    """The rows that a saved job remembers; None if none has a forecast."""
    if not (ledger := job.ledger):
        return None
    steps = Timeline.of(job.pools_of(ledger["series"]), ledger["time"], ledger.get("offset"))
    timing = time_rows(job, ledger, steps, forecast := ledger["experts"] > 0)
    places = np.flatnonzero(forecast)
    return _arranged(job, ledger, timing, places, ledger_reader(job), job.forgotten)


def _arranged(
    job: Job, rows: Columns, timing: Timing, places: Index, read: Reader, forgotten: Ticks
) -> History | None:
    """`places` are in order of series and time."""
    if not len(places):
        return None
    if job.settings.issued:
        key = rows["series"][places] * np.int64(timing.moment.max() + 1) + timing.moment[places]
        places = places[key.argsort(kind="stable")]
    series, time, outcome = (rows[name][places] for name in ("series", "time", "outcome"))
    moment = timing.moment[places]
    # Moments are numbered pool by pool, so what holds for each can be worked out on short arrays.
    pool, start = np.zeros(moment.max() + 1, np.int32), np.full(moment.max() + 1, FOREVER)
    pool[moment] = job.pools_of(series)
    np.minimum.at(start, moment, rows["issued"][places] if job.settings.issued else time)
    used, last = np.flatnonzero(start != FOREVER), np.zeros(len(job.pools), np.int32)
    last[pool[used]] = used
    latest = last[pool]
    age = latest - np.arange(len(pool))
    gaps = np.diff(start[used])[np.diff(pool[used]) == 0]
    if job.clock in DATED and len(gaps) and np.median(gaps) < 20 * HOUR:
        age[used] = (start[latest[used]] - start[used]) // DAY
    due = (timing.due[places] <= latest[moment]) & (job.clock != "count")
    if job.settings.known and (known := ~np.isnan(outcome)).any() and job.clock != "decimal":
        # An outcome that has not come has no date of publication: allow it the usual wait.
        wait = np.quantile((rows["known"][places] - time)[known], 0.9, method="higher")
        due &= known | (time + wait < np.where(start == FOREVER, NEVER, start)[latest][moment])
    ages = age.astype(np.int32)[moment]
    return History(job, series, time, ages, due, outcome, places, read, bool(forgotten.any()))
