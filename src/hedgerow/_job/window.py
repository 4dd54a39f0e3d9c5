"""Which rows a job goes on remembering, so that its state does not grow with its history."""

from dataclasses import dataclass

import numpy as np

from hedgerow._job.job import Columns, Job
from hedgerow._job.spans import Duration
from hedgerow._job.timing import Timeline, Timing, first_reaching
from hedgerow._util.arrays import Codes, Flags, Ticks
from hedgerow._util.ticks import DATED, DAY

# By default: 1000 steps, fewer (down to 100) if a pool would then hold over a million rows, but
# never less than 30 blocks or 14 days.
MOST_STEPS, LEAST_STEPS, MOST_ROWS, LEAST_BLOCKS, LEAST_TIME = 1000, 100, 1_000_000, 30, 14 * DAY


@dataclass(frozen=True)
class Window:
    kept: Codes
    """The rows to remember, in order."""
    expired: int
    """How many forecasts stop waiting for their outcome."""
    forgotten: Ticks
    oldest: Ticks


def close_window(
    job: Job,
    rows: Columns,
    order: Codes,
    steps: Timeline,
    timing: Timing,
    issued: Flags,
    count: int,
) -> Window:
    """Cut each pool's history. `rows` from `count` on come from the ledger."""
    waiting, pool = rows["ticket"] >= 0, job.pools_of(rows["series"])
    pending = waiting & ~np.isnan(rows["outcome"])
    forgotten, oldest = job.forgotten, job.oldest
    if job.clock == "count":
        # Rows without a time cannot come again, so only the open ones matter.
        block, delay, window = job.settings.block, job.settings.delay, job.settings.window
        assert not any(isinstance(span, Duration) for span in (block, delay, window))
        reach = (window or MOST_STEPS) + block * (delay + 1)  # type: ignore[operator]
        recent = waiting & (job.counted[rows["series"]] - rows["time"] <= min(reach, 2**62))
    else:
        start = np.searchsorted(steps.pool, np.arange(len(job.pools)))
        cut = _first_kept(job, rows, steps, timing, issued, count, start)
        recent = steps.of_row >= cut[pool]
        # An outcome that is still to be learned stays, however old, and so does its step.
        stragglers = np.unique(steps.of_row[pending & ~recent])
        forgotten = (
            forgotten + cut - start - np.bincount(steps.pool[stragglers], minlength=len(cut))
        )
        oldest = np.where(cut > start, steps.time[np.minimum(cut, len(steps.time) - 1)], oldest)
    keep = recent | pending
    return Window(order[keep[order]], int(np.count_nonzero(waiting & ~keep)), forgotten, oldest)


def _first_kept(
    job: Job,
    rows: Columns,
    steps: Timeline,
    timing: Timing,
    issued: Flags,
    count: int,
    start: Ticks,
) -> Ticks:
    pools, window, step = np.arange(len(start), dtype=np.int32), job.settings.window, steps.of_row

    def latest(values: Codes, among: Flags | slice) -> Codes:
        found = np.full(len(pools), -1, np.int32)
        np.maximum.at(found, steps.pool[step[among]], values[among])
        return found

    # The window ends at the first step whose outcome the latest issue could not know.
    passed = timing.step_due <= latest(timing.moment, issued)[steps.pool]
    end = start + np.bincount(steps.pool[passed], minlength=len(pools))
    if window is None:
        # Forecasts that run ahead of every outcome get at least one more run to be settled.
        seen = np.maximum(
            latest(step, ~np.isnan(rows["outcome"])), latest(step, slice(count, None))
        )
        end = np.minimum(end, seen + 1)
    end = np.maximum(np.minimum(end, np.append(start[1:], len(steps.time)) - 1), start)
    inside = np.minimum(end, len(steps.time) - 1)
    if isinstance(window, Duration):
        cut = first_reaching(steps.pool, steps.later(window), pools, steps.on(window)[inside])
    elif window:
        cut = end - window
    else:
        cut = end - np.clip(MOST_ROWS // np.bincount(job.pool_of), LEAST_STEPS, MOST_STEPS)
        if job.clock in DATED:
            lately = first_reaching(steps.pool, steps.time, pools, steps.time[inside] - LEAST_TIME)
            cut = np.minimum(cut, lately)
    if timing.block_start is not None:
        heads = np.flatnonzero(timing.block_start == np.arange(len(steps.time)))
        back = np.searchsorted(heads, inside, "right") - 1 - (0 if window else LEAST_BLOCKS)
        cut = np.minimum(timing.block_start[np.clip(cut, 0, inside)], heads[np.maximum(back, 0)])
    return np.maximum(cut, first_reaching(steps.pool, steps.time, pools, job.oldest))
