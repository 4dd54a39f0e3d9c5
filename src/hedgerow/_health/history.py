"""A job's recent rows, read in the same way from a run and from a saved state."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._health.rows import (
    Index,
    Reader,
    ledger_reader,
    on_clock,
    run_reader,
    spell_time,
)
from hedgerow._job.codes import run_starts
from hedgerow._job.job import Job
from hedgerow._job.ledger import FOREVER, NEVER, Columns, column
from hedgerow._job.run import Run
from hedgerow._job.timing import Timeline, Timing, time_rows
from hedgerow._job.window import LEAP, MOST_STEPS
from hedgerow._util.arrays import Codes, Flags, Ticks
from hedgerow._util.ticks import DATED, DAY, HOUR, time_of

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

    def set_aside(self, marks: str, rows: Index) -> Flags:
        """Which of these rows' cells are set aside in `marks`; one column if the job has none."""
        found = self.take(marks, rows)
        return np.zeros((len(rows), 1), bool) if found is None else found > 0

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
            "series": self.job.series_name(self.series[row]) if in_series else None,
        }


def history_of_run(run: Run) -> History | None:
    """The rows that the job remembers after this run; None if none has a forecast."""
    job, rows, read = run.job, run.rows, run_reader(run)
    if run.ordering is None:  # one series without times, each row settled at once
        count = len(rows["outcome"])
        places = np.arange(max(count - MOST_STEPS, 0), count)
        places = places[~np.isnan(run.outputs["forecast"][places]).all(axis=1)]
        series, numbers = np.zeros(len(places), np.int32), places + job.counted[0] - count
        return _counted(job, series, numbers, places, read)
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
    given, timed, read = ledger["experts"] > 0, column(ledger, "timed") > 0, ledger_reader(job)
    turn = column(ledger, "issue_order")
    if not (given & timed).any() or turn[~timed].max(initial=0) > max(turn[timed].max(), 0):
        # The job has gone on in single rounds whose keys are no times, so their order must do.
        places = np.flatnonzero(given & ~timed)
        places = places[np.lexsort((turn[places], ledger["series"][places]))]
        series = ledger["series"][places]
        numbers = np.arange(len(series)) - np.searchsorted(series, series, "right")
        return _counted(on_clock(job, None), series, numbers + job.counted[series], places, read)
    job = on_clock(job, job.clock or job.key_clock)
    names = ledger.keys() & {"series", "time", "offset", "issued", "issued_offset", "known"}
    entries = slice(None) if timed.all() else timed
    rows = {name: ledger[name][entries] for name in (*names, "outcome")}
    steps = Timeline.of(job.pools_of(rows["series"]), rows["time"], rows.get("offset"))
    timing, places = time_rows(job, rows, steps, given[entries]), np.flatnonzero(given[entries])
    key = (rows["series"] * np.int64(len(steps.time)) + steps.of_row)[places]
    if (key[1:] < key[:-1]).any():  # single rounds are appended as they come
        places = places[key.argsort(kind="stable")]
    found, entry = _arranged(job, rows, timing, places, read, job.forgotten), np.flatnonzero(timed)
    return found and replace(found, places=entry[found.places])


def _counted(
    job: Job, series: Codes, numbers: Ticks, places: Index, read: Reader
) -> History | None:
    """Rows that have no time, but a number within their series. No outcome of theirs is due."""
    if not len(places):
        return None
    age = (numbers[np.searchsorted(series, series, "right") - 1] - numbers).astype(np.int32)
    due, outcome = np.zeros(len(places), bool), read("outcome", places)
    return History(job, series, numbers, age, due, outcome, places, read, len(places) >= MOST_STEPS)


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
    usual = np.median(gaps) if len(gaps) and job.clock != "decimal" else np.inf
    # A row with a mistyped year would be the latest for years, and hide all that is wrong.
    far = used[1:][(np.diff(pool[used]) == 0) & (np.diff(start[used]) > LEAP * usual)]
    if len(far := far[age[far] == 0]) and (stray := np.isin(moment, far)).sum() < len(places) / 10:
        return _arranged(job, rows, timing, places[~stray], read, forgotten)
    if job.clock in DATED and usual < 20 * HOUR:
        age[used] = (start[latest[used]] - start[used]) // DAY
    due = (timing.due[places] <= latest[moment]) & (job.clock != "count")
    if job.settings.known and job.clock != "decimal":
        # An outcome that has not come has no date of publication: allow it the usual wait.
        known, published = ~np.isnan(outcome), rows["known"][places]
        waits = (published - time)[known & (published > NEVER)]
        wait = np.quantile(waits, 0.9, method="higher") if len(waits) else 0
        due &= known | (time + wait < start[latest[moment]])
    ages = age.astype(np.int32)[moment]
    return History(job, series, time, ages, due, outcome, places, read, bool(forgotten.any()))
