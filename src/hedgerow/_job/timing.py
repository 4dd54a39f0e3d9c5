"""When each row is issued, and the first issue that may learn from its outcome.

The distinct times of a pool are its *steps*; the distinct occasions on which it issues rows are
its *moments*. Both are numbered across all pools, pool by pool, so no loop runs over pools.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow._job.codes import look_up, paired_ranks, ranks, run_starts
from hedgerow._job.job import MOST_POSITIONS, Job
from hedgerow._job.ledger import FOREVER, Columns
from hedgerow._job.spans import Duration, Span
from hedgerow._util.arrays import Codes, Flags, Ticks
from hedgerow._util.ticks import DATED, DAY
from hedgerow.errors import HedgerowError


@dataclass(frozen=True)
class Timeline:
    """Distinct times, sorted by pool and then by time."""

    pool: Codes
    time: Ticks
    wall: Ticks
    """The same times on the local clock."""
    of_row: Codes

    @classmethod
    def of(cls, pool: Codes, time: Ticks, offset: Ticks | None) -> "Timeline":
        distinct, codes = ranks(time)
        pools, places, of_row = paired_ranks(pool, codes, len(distinct))
        times = wall = (
            distinct if len(places) == len(distinct) and not pools.any() else distinct[places]
        )
        if offset is not None:
            # The least, so that series in different zones give one answer in any order.
            offsets = np.full(len(times), FOREVER)
            np.minimum.at(offsets, of_row, offset)
            wall = times + offsets
        return cls(pools, times, wall, of_row)

    @cached_property
    def first(self) -> Ticks:
        """For each time, the index of its pool's first."""
        return _first_of_run(run_starts(self.pool))

    def opening(self, job: Job) -> Codes:
        """For each of the job's pools, the index of the first time in its window."""
        pools = np.arange(len(job.pools), dtype=np.int32)
        return first_reaching(self.pool, self.time, pools, job.oldest)

    def on(self, span: Span) -> Ticks:
        """The times on the clock by which `span` is measured."""
        return self.wall if isinstance(span, Duration) and span.calendar else self.time

    def later(self, span: Span) -> Ticks:
        return span.after(self.on(span)) if isinstance(span, Duration) else self.time + span


@dataclass(frozen=True)
class Timing:
    """By row, except `step_due`."""

    moment: Codes
    due: Codes
    """The first moment that may learn from the row's outcome."""
    position: Codes | None
    step_due: Codes
    """`due` for each step, as far as the settings alone decide it."""
    block_start: Ticks | None
    """For each step, the first of its block; None if rows carry their own issue times."""
    moments: Timeline


@dataclass(frozen=True)
class Ordering:
    """How a run's rows were ordered and timed."""

    order: Codes
    """The rows that have a place in the window, by series, time and issue time."""
    steps: Timeline
    timing: Timing
    issued: Flags
    """Those of them that have a forecast, from this run or an earlier one."""
    timed: Flags
    """All rows but the single rounds whose key was no time."""


def _first_of_run(starts: Flags) -> Ticks:
    return np.maximum.accumulate(np.where(starts, np.arange(len(starts)), 0))


def first_reaching(pools: Codes, limits: Ticks, pool: Codes, times: Ticks) -> Codes:
    """For each time, the first index of its pool from which on every limit is at least that time.

    If there is none, the index after the pool's last.
    """
    if pools.any() or pool.any():
        distinct, places = ranks(limits)
        stride = np.int64(len(distinct) + 1)
        limits, times = pools * stride + places, pool * stride + np.searchsorted(distinct, times)
    # The wall clock runs back in autumn; an outcome waits until it has passed for good.
    return np.searchsorted(np.minimum.accumulate(limits[::-1])[::-1], times).astype(np.int32)


def time_rows(job: Job, rows: Columns, steps: Timeline, forecast: Flags) -> Timing:
    """Work out the timing of `rows`, of which those marked `forecast` have experts' values."""
    settings = job.settings
    for name in ("block", "delay", "lag", "window"):
        if isinstance(getattr(settings, name), Duration) and job.clock not in (None, *DATED):
            shown = "known" if name == "lag" else name
            raise HedgerowError(f"{shown} is a duration, which needs a time column of dates.")
    if settings.lag and job.clock == "decimal":
        raise HedgerowError("known is a number of time units, which needs whole-numbered times.")
    if settings.lag and isinstance(settings.lag, int) and job.clock in DATED:
        raise HedgerowError(f"known={settings.lag} needs a unit, as in '{settings.lag}d'.")
    block_start = None
    if settings.issued:
        moments, moment, position, step_due = _by_issue_time(job, rows, steps, forecast)
    else:
        moments, block_start, step_due = _by_block(job, steps)
        moment, position = look_up(moments.of_row, steps.of_row), None
        if settings.block != 1:
            within = np.arange(len(steps.time)) - block_start
            if job.clock == "count" and isinstance(settings.block, int):
                within = steps.time % settings.block
            within = np.minimum(within, MOST_POSITIONS - 1)
            position = look_up(within.astype(np.int32), steps.of_row)
    if settings.lag:
        limits, known = moments.on(settings.lag), steps.later(settings.lag)
        step_due = np.maximum(step_due, first_reaching(moments.pool, limits, steps.pool, known))
    due = look_up(step_due, steps.of_row)
    if "known" in rows:
        pool = job.pools_of(rows["series"])
        published = first_reaching(moments.pool, moments.time, pool, rows["known"])
        due = np.maximum(due, published)
    if settings.issued:
        due = np.maximum(due, moment + np.int32(1))
    return Timing(moment, due, position, step_due, block_start, moments)


def _by_block(job: Job, steps: Timeline) -> tuple[Timeline, Ticks, Codes]:
    """A block is issued just before its first time, so it never knows what is known only then."""
    block, delay, counted = job.settings.block, job.settings.delay, job.clock == "count"
    if isinstance(block, Duration):
        period = block.floor(steps.wall)
        # Below a day, the hour that repeats in autumn starts blocks of its own.
        number = period if block.calendar else period - (steps.wall - steps.time)
    elif block == 1 or counted:
        number = steps.time // block
    else:
        skipped = job.forgotten - steps.opening(job)
        number = (np.arange(len(steps.time)) + skipped[steps.pool]) // block
    starts = run_starts(steps.pool, number)
    heads, of_step = np.flatnonzero(starts), np.cumsum(starts, dtype=np.int32) - np.int32(1)
    wall = (period if isinstance(block, Duration) else steps.wall)[heads] - 1
    time = wall - (steps.wall[heads] - steps.time[heads])
    moments, block_start = Timeline(steps.pool[heads], time, wall, of_step), heads[of_step]
    if isinstance(block, int) and block > 1 and job.clock in DATED:
        _refuse_drift(job, steps, block, block_start)
    if isinstance(delay, Duration):
        due = first_reaching(moments.pool, moments.on(delay), steps.pool, steps.later(delay))
        return moments, block_start, np.maximum(due, of_step + np.int32(1))
    if counted:  # the ledger keeps only open rows then, so blocks are missing from it
        due = first_reaching(moments.pool, number[heads], steps.pool, number + delay + 1)
        return moments, block_start, due
    return moments, block_start, of_step + np.int32(min(delay, len(heads)) + 1)


def _refuse_drift(job: Job, steps: Timeline, block: int, block_start: Ticks) -> None:
    recent = steps.time >= job.oldest[steps.pool]
    spacing = np.diff(steps.time, prepend=0)
    regular = np.bincount(steps.pool, (spacing == DAY / block) & recent)
    heads = np.flatnonzero(run_starts(steps.pool, recent) & recent)
    at_midnight = np.zeros(len(regular), bool)
    at_midnight[steps.pool[heads]] = steps.wall[heads] % DAY == 0
    daily = at_midnight & (2 * regular > np.bincount(steps.pool, recent))
    adrift = steps.wall[block_start] != steps.wall // DAY * DAY
    if (adrift := adrift & recent & daily[steps.pool]).any():
        when = steps.wall[adrift.argmax()].astype("datetime64[us]").astype("datetime64[m]")
        raise HedgerowError(
            f"block={block} is a day, but from {when} its blocks drift across midnight, because of "
            "a clock change or missing rows. Use block='1d', which follows the calendar."
        )


def _by_issue_time(
    job: Job, rows: Columns, steps: Timeline, forecast: Flags
) -> tuple[Timeline, Codes, Codes, Codes]:
    settings, issuers = job.settings, np.flatnonzero(forecast)
    offsets = rows["issued_offset"][issuers] if "issued_offset" in rows else None
    moments = Timeline.of(job.pools_of(rows["series"][issuers]), rows["issued"][issuers], offsets)
    moment, position = np.zeros((2, len(forecast)), np.int32)
    moment[issuers] = moments.of_row
    # A row's position is the rank of its time among those that its moment forecasts.
    stride = np.int64(len(steps.time))
    pairs, of_row = ranks(moments.of_row * stride + steps.of_row[issuers])
    starts = run_starts(pairs // stride)
    rank = np.arange(len(pairs)) - _first_of_run(starts)
    position[issuers] = np.minimum(rank, MOST_POSITIONS - 1)[of_row]
    delay = settings.delay
    if isinstance(delay, Duration):
        passed = steps.later(delay)
    else:
        ahead = np.arange(len(steps.time)) + min(delay, len(steps.time))
        inside = np.minimum(ahead, len(steps.time) - 1)
        exists = (ahead == inside) & (steps.pool[inside] == steps.pool)
        passed = np.where(exists, steps.time[inside], FOREVER)
    due = first_reaching(moments.pool, moments.on(delay), steps.pool, passed)
    if settings.hub:
        earliest = steps.time[pairs[starts] % stride]
        due = np.maximum(due, first_reaching(moments.pool, earliest - 1, steps.pool, steps.time))
    elif settings.known and not delay:
        due = np.zeros_like(due)  # the column alone decides, even if it is earlier than the time
    return moments, moment, position, due
