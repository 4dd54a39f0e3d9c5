"""Rows that have left the window, of whose outcomes a job keeps only a checksum for each series.

That is enough to tell a history that is merely sent again from one with a revision in it.
"""

import numpy as np

from hedgerow._job.batch import Outcomes
from hedgerow._job.codes import run_starts
from hedgerow._job.job import Job
from hedgerow._job.ledger import Columns
from hedgerow._util.arrays import Codes, Flags, Floats, Ticks

_ODD = np.int64(-7046029254386353131)


def _totals(job: Job, series: Codes, time: Ticks, value: Floats) -> tuple[Ticks, Ticks]:
    """By series: how many outcomes, and their checksum. Rows are sorted, and a time counts once."""
    counts = np.roll(run_starts(series, time), -1) & ~np.isnan(value)
    # Single precision hides the last digit, which a trip through text can move.
    with np.errstate(over="ignore"):
        bits = (value[counts] + 0.0).astype(np.float32).view(np.int32)
    mixed = (time[counts] * _ODD + bits) * _ODD
    sums = np.zeros(len(job.series), np.int64)
    np.add.at(sums, series[counts], (mixed ^ (mixed >> 29)) * _ODD)
    return np.bincount(series[counts], minlength=len(sums)), sums


def seal(job: Job, rows: Columns, order: Codes, kept: Codes) -> None:
    """Note the rows of `order` that are not `kept`."""
    is_kept = np.zeros(len(rows["series"]), bool)
    is_kept[kept] = True
    if job.clock != "count" and len(gone := order[~is_kept[order]]):
        series, time = rows["series"][gone], rows["time"][gone]
        job.sealed, job.sealed_from = job.sealed.copy(), job.sealed_from.copy()
        np.maximum.at(job.sealed, series, time)
        np.minimum.at(job.sealed_from, series, time)
        count, checksum = _totals(job, series, time, rows["outcome"][gone])
        job.sealed_count, job.sealed_sum = job.sealed_count + count, job.sealed_sum + checksum


def are_sealed(job: Job, series: Codes, time: Ticks) -> Flags:
    return (time >= job.sealed_from[series]) & (time <= job.sealed[series])


def compare_sealed(job: Job, old: Outcomes) -> tuple[Flags, Flags]:
    """By series: whether `old` has its whole sealed history, and whether that has been revised.

    A whole history replaces the job's record of it, so that a revision is reported once.
    """
    order = np.flatnonzero(are_sealed(job, old.series, old.time))
    order = order[np.lexsort((old.known[order], old.time[order], old.series[order]))]
    count, checksum = _totals(job, old.series[order], old.time[order], old.value[order])
    is_whole = count >= job.sealed_count
    is_revised = (count == job.sealed_count) & (checksum != job.sealed_sum)
    job.sealed_count = np.where(is_whole, count, job.sealed_count)
    job.sealed_sum = np.where(is_whole, checksum, job.sealed_sum)
    return is_whole, is_revised
