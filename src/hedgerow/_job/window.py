"""Which rows a job goes on remembering, so that its state does not grow with its history."""

from dataclasses import dataclass

import numpy as np

from hedgerow._job.codes import largest_by, run_starts, sort_by
from hedgerow._job.job import Job
from hedgerow._job.ledger import BEFORE_CHECKPOINT, ISSUED_LIVE, NEVER, Columns, column
from hedgerow._job.spans import Duration
from hedgerow._job.timing import Ordering, Timeline, Timing, first_reaching
from hedgerow._util.arrays import Codes, Flags, Ticks
from hedgerow._util.ticks import DATED, DAY

# By default: 1000 steps, fewer (down to 100) if a pool would then hold over a million rows, but
# never less than 30 blocks or 14 days.
MOST_STEPS, LEAST_STEPS, MOST_ROWS, LEAST_BLOCKS, LEAST_TIME = 1000, 100, 1_000_000, 30, 14 * DAY
# A step that lies this many usual gaps after the one before it may be mistyped.
LEAP = 100
_LAST = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Window:
    kept: Codes
    """The rows to remember, in order."""
    expired: Flags
    """The rows that stop waiting for their outcome."""
    passed: Flags
    """By event: whether it is logged, and the checkpoint moves past it."""
    forgotten: Ticks
    oldest: Ticks


def close_window(job: Job, rows: Columns, ordering: Ordering, order: Codes, count: int) -> Window:
    """Cut each pool's history. `order` places each event; rows from `count` on are the ledger's."""
    steps, series, waiting = ordering.steps, rows["series"], rows["ticket"] >= 0
    forgotten, oldest = job.forgotten, job.oldest
    is_round = np.append(np.zeros(count, bool), column(job.ledger, "live") & ISSUED_LIVE > 0)
    has_time = ordering.timed & (job.clock not in (None, "count"))
    recent = _latest_rounds(job, series, order, is_round | ~has_time)
    pins, is_stale_round = recent.copy(), ~ordering.timed & ~recent
    if job.clock is None:
        stays_open = is_round
    elif job.clock == "count":
        # Rows without a time cannot come again, so only the open ones matter.
        block, delay, window = job.settings.block, job.settings.delay, job.settings.window
        assert not any(isinstance(span, Duration) for span in (block, delay, window))
        span = (window or MOST_STEPS) + block * (delay + 1)  # type: ignore[operator]
        stays_open = job.counted[series] - rows["time"] <= min(span, 2**62)
    else:
        pool, opening, step = job.pools_of(series), steps.opening(job), steps.of_row
        end = _end(job, rows, ordering, count)
        pools = np.arange(len(end), dtype=np.int32)
        cut = np.maximum(_first_kept(job, steps, ordering.timing, pools, end), opening)
        recent |= (step >= cut[pool]) & has_time
        pins |= recent & (step <= end[pool]) & ~is_round  # a time far ahead is recent for years
        forgotten = forgotten + cut - opening
        oldest = np.where(cut > opening, steps.time[np.minimum(cut, len(steps.time) - 1)], oldest)
        # A series that lags the whole window has one of its own, for its open rows.
        own = largest_by(series, step * ordering.issued, len(job.series), 0)[series]
        stays_open = (own < cut[pool]) & (own - step <= (end - cut)[pool])
    # An outcome that is still to be learned stays, however old.
    stays_open = waiting & (stays_open | is_round | recent | ~np.isnan(rows["outcome"]))

    # The checkpoint moves up to the first event of a recent row. Any row with a later event stays.
    unit, is_logged = job.units_of(series).repeat(2), order > BEFORE_CHECKPOINT
    pinned = np.where(is_logged & pins.repeat(2), -order, -_LAST)
    reach = -largest_by(unit, pinned, len(job.series), -_LAST)
    if is_stale_round.any():
        # Rounds without a time never move the window, so they push the checkpoint themselves.
        pushed = largest_by(unit, order * is_stale_round.repeat(2), len(job.series), 0)
        reach = np.maximum(reach, pushed + 1)
    passed = is_logged & (order < reach[unit])
    is_logged &= ~passed
    keep, listed = recent | stays_open | is_logged[::2] | is_logged[1::2], ordering.order
    if job.settings.issued and len(listed):  # the rows of one time stay or leave together
        starts = np.flatnonzero(run_starts(series[listed], steps.of_row[listed]))
        sizes = np.diff(starts, append=len(listed))
        keep[listed] = np.logical_or.reduceat(keep[listed], starts).repeat(sizes)
    untimed = np.flatnonzero(keep & ~ordering.timed).astype(np.int32)
    kept = np.concatenate([listed[keep[listed]], untimed])
    return Window(kept, waiting & ~stays_open, passed, forgotten, oldest)


def _latest_rounds(job: Job, series: Codes, order: Codes, among: Flags) -> Flags:
    """Of the logged rows `among`, each pool's latest: as many as a window would hold."""
    recent, window = np.zeros(len(series), bool), job.settings.window
    if among.any():
        pool, latest_event = job.pools_of(series), np.maximum(order[::2], order[1::2])
        rounds = np.flatnonzero(among & (latest_event > BEFORE_CHECKPOINT)).astype(np.int32)
        rounds = sort_by(rounds, pool, latest_event)
        after = np.searchsorted(pool[rounds], pool[rounds], "right") - np.arange(len(rounds))
        sizes = np.bincount(job.pool_of)
        most = sizes * (min(window, _LAST) if isinstance(window, int) else _usual_steps(sizes))
        recent[rounds[after <= most[pool[rounds]]]] = True
    return recent


def _usual_steps(series: Ticks) -> Ticks:
    return np.clip(MOST_ROWS // series, LEAST_STEPS, MOST_STEPS)


def leaps(job: Job, steps: Timeline) -> Ticks:
    """The steps that lie far after the one before, with fewer steps beyond than behind them."""
    if job.clock not in ("integer", *DATED):
        return np.empty(0, np.int64)
    gaps = np.diff(steps.time, prepend=steps.time[:1]).astype(float)
    found = np.flatnonzero(gaps > LEAP * gaps.min(where=gaps > 0, initial=np.inf))
    first = np.searchsorted(steps.pool, steps.pool[found])
    behind, beyond = found - first, np.searchsorted(steps.pool, steps.pool[found], "right") - found
    usual = (steps.time[found - 1] - steps.time[first]) / np.maximum(behind - 1, 1)
    return np.asarray(found[(behind > np.maximum(beyond, 2)) & (gaps[found] > LEAP * usual)])


def _end(job: Job, rows: Columns, ordering: Ordering, count: int) -> Ticks:
    """By pool: the first step whose outcome the latest issue could not know."""
    steps, timing, pools = ordering.steps, ordering.timing, len(job.pools)
    start, step = np.searchsorted(steps.pool, np.arange(pools)), steps.of_row

    def latest(values: Codes, among: Flags | slice) -> Codes:
        return largest_by(steps.pool[step[among]], values[among], pools, -1)

    passed = timing.step_due <= latest(timing.moment, ordering.issued)[steps.pool]
    end = start + np.bincount(steps.pool[passed], minlength=pools)
    if job.settings.window is None:
        # Forecasts that run ahead of every outcome get at least one more run to be settled.
        seen = np.maximum(
            latest(step, ~np.isnan(rows["outcome"])), latest(step, slice(count, None))
        )
        np.minimum(end, seen + 1, out=end)
    far = leaps(job, steps)  # one mistyped year must not push every real row out of the window
    np.minimum.at(end, steps.pool[far], far - 1)
    return np.asarray(np.maximum(np.minimum(end, np.append(start[1:], len(steps.time)) - 1), start))


def _first_kept(job: Job, steps: Timeline, timing: Timing, pools: Codes, end: Ticks) -> Ticks:
    """The first step of each window that ends at `end`."""
    window, inside = job.settings.window, np.minimum(end, len(steps.time) - 1)
    cut: Codes | Ticks
    if isinstance(window, Duration):
        cut = first_reaching(steps.pool, steps.later(window), pools, steps.on(window)[inside])
    elif window:
        cut = end - window
    else:
        cut = end - _usual_steps(np.bincount(job.pool_of))[pools]
        if job.clock in DATED:
            lately = first_reaching(steps.pool, steps.time, pools, steps.time[inside] - LEAST_TIME)
            cut = np.minimum(cut, lately)
    if timing.block_start is not None:
        heads = np.flatnonzero(timing.block_start == np.arange(len(steps.time)))
        back = np.searchsorted(heads, inside, "right") - 1 - (0 if window else LEAST_BLOCKS)
        cut = np.minimum(timing.block_start[np.clip(cut, 0, inside)], heads[np.maximum(back, 0)])
    return np.asarray(cut, np.int64)


def had_left_window(job: Job, steps: Timeline, timing: Timing, rows: Ticks, known: Ticks) -> Flags:
    """Whether a job run at every issue would have forgotten each row by the time it is revised."""
    left, dated = np.zeros(len(rows), bool), known > NEVER
    if dated.any() and len(timing.moments.time):
        step, moments = steps.of_row[rows[dated]], timing.moments
        pools = steps.pool[step]
        previous = first_reaching(moments.pool, moments.time, pools, known[dated]) - 1
        end = np.searchsorted(np.maximum.accumulate(timing.step_due), previous, "right")
        end = np.minimum(end, first_reaching(steps.pool, steps.time, pools, known[dated]))
        end = np.minimum(end, np.searchsorted(steps.pool, pools, "right") - 1)
        left[dated] = step < _first_kept(job, steps, timing, pools, np.maximum(end, step))
    return left
