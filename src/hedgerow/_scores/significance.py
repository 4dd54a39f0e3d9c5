"""Whether one forecaster's gain on another is more than luck.

The test is Diebold and Mariano's, with the equal-weighted cosine estimate of the variance (Lazarus,
Lewis, Stock and Watson, 2018). It allows for errors that are correlated over time, and adding up
all series at each time first allows for any correlation between them.
"""

import math
from dataclasses import dataclass

import numpy as np

from hedgerow._jit.compiler import kernel
from hedgerow._job.codes import ranks
from hedgerow._util.arrays import Codes, Flags, Floats, Ticks

SIGNIFICANT = 0.05
ROUNDING = 1e-9
"""Losses that differ by less than this share are equal."""
# One series with a loss of zero must not take a geometric mean to zero or infinity.
_LARGEST_RATIO = 1000.0
# More cosines would gain little power, and would miss slow swings such as the seasons.
_MOST_COSINES = 12
_FEWEST_ROUNDS = 8
_PERIODS = 512


def p_value(differences: Floats, overlap: float = 0, counts: Floats | None = None) -> float:
    """The two-sided p-value for a mean difference of zero; NaN if there are too few times.

    Args:
        differences: the summed differences in loss at each time, in order.
        overlap: how many further times are forecast before a time's outcome is known.
        counts: how many rows each time has, if not one.
    """
    rounds = len(differences) / (1 + overlap)
    if rounds < _FEWEST_ROUNDS or not np.isfinite(differences).all():
        return math.nan
    counts = np.ones(len(differences)) if counts is None else counts
    cosines = int(np.clip(0.4 * rounds ** (2 / 3), 1, _MOST_COSINES))
    shares, total = counts / counts.sum(), float(differences.sum())
    # Time is measured in rows, so that a stretch with few series counts for little.
    periods = ((shares.cumsum() - shares / 2) * _PERIODS).astype(np.intp)
    swings = np.bincount(periods, differences - total * shares, _PERIODS)
    angles = np.outer(np.arange(1, cosines + 1), np.arange(_PERIODS) + 0.5) * np.pi / _PERIODS
    error = math.hypot(*(np.cos(angles) * swings).sum(axis=1)) * math.sqrt(2 / cosines)
    return student_tails(total / error, cosines) if error else float(total == 0)


def student_tails(t: float, freedom: int) -> float:
    """The chance that Student's t lies further from 0 (Abramowitz and Stegun, 26.7.3 and 26.7.4).

    Importing SciPy for this would add a tenth of a second to every run of the command line.
    """
    angle, odd = math.atan(abs(t) / math.sqrt(freedom)), freedom % 2
    term, series = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    inside = math.sin(angle) * series
    return max(1 - ((angle + inside) * 2 / math.pi if odd else inside), 0.0)


def log_ratios(ours: Floats, theirs: Floats) -> Floats:
    """The logarithm of each ratio of losses, within limits; 0 where both are zero."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratios = np.where(ours == theirs, 1, ours / theirs)
    return np.asarray(np.log(ratios.clip(1 / _LARGEST_RATIO, _LARGEST_RATIO)))


def relative_loss(ours: Floats, theirs: Floats, rows: Floats) -> Floats:
    """The geometric mean of the ratios of losses by series (the first axis), weighted by rows."""
    total = rows.sum(axis=0)
    logs = (rows * log_ratios(ours, theirs)).sum(axis=0)
    return np.asarray(np.exp(logs / np.where(total > 0, total, np.nan)))


def have_size(series: Codes, outcomes: Floats, count: int) -> Flags:
    """The series that a `relative_loss` is taken over: those with an outcome other than 0, if any.

    Ratios in the others, such as products that no longer sell, are huge and of no consequence.
    """
    found = np.zeros(count, bool)
    found[series[np.abs(outcomes) > 0]] = True
    return found if found.any() else ~found


@dataclass(frozen=True)
class Gain:
    """One forecaster against a rival, on the rows that both answered."""

    ratio: float
    """Its loss over the rival's; NaN if losses can be negative."""
    p_value: float
    """NaN if there are too few times to tell."""


_READ_ONLY = "Array({}, 1, 'A', readonly=True)".format
_CODES, _FLOATS = _READ_ONLY("i4"), _READ_ONLY("f8")


@kernel(f"void({_CODES}, {_FLOATS}, {_FLOATS}, {_FLOATS}, f8[:, ::1])")
def _sum_by_series(series: Codes, plain: Floats, ours: Floats, theirs: Floats, out: Floats) -> None:
    """Of the rows that both answered: their count, each of the three losses, and the least."""
    for row in range(len(series)):
        if not math.isnan(ours[row] + theirs[row]):
            at = series[row]
            out[0, at] += 1
            out[1, at] += plain[row]
            out[2, at] += ours[row]
            out[3, at] += theirs[row]
            out[4, at] = min(out[4, at], ours[row], theirs[row])


@kernel(f"void({_CODES}, {_CODES}, {_FLOATS}, {_FLOATS}, {_FLOATS}, f8[:, ::1])")
def _sum_by_step(
    steps: Codes, series: Codes, scales: Floats, ours: Floats, theirs: Floats, out: Floats
) -> None:
    """Of the same rows: their count, and the differences in loss, times their series' scale."""
    for row in range(len(steps)):
        if not math.isnan(ours[row] + theirs[row]):
            out[0, steps[row]] += 1
            out[1, steps[row]] += (ours[row] - theirs[row]) * scales[series[row]]


class GainTest:
    """Compares forecasters by their losses in each row, which are NaN where one gave no answer."""

    def __init__(
        self, times: Ticks, overlap: float = 0, scales: tuple[Codes, Floats] | None = None
    ) -> None:
        """`scales` has each row's series and the plain mean's loss, to compare `relative_loss`."""
        distinct, self.steps = ranks(times)
        self.step_count, self.overlap, self.is_relative = len(distinct), overlap, scales is not None
        series, self.plain = scales or (np.zeros(len(times), np.int32), np.zeros(len(times)))
        self.series = series.astype(np.int32, copy=False)

    def __call__(self, ours: Floats, theirs: Floats) -> Gain:
        ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
        sums = np.zeros((5, self.series.max(initial=0) + 1))
        _sum_by_series(self.series, self.plain, ours, theirs, sums)
        sizes, base, own, rival, least = sums
        if not sizes.any():
            return Gain(math.nan, math.nan)
        if self.is_relative:
            ratio = float(relative_loss(own, base, sizes) / relative_loss(rival, base, sizes))
            # Dividing by both forecasters' loss favours neither, however short the series.
            scales = np.divide(sizes, own + rival, np.zeros(len(sizes)), where=own + rival > 0)
            level = math.isclose(ratio, 1, rel_tol=ROUNDING)
        else:
            ratio = float(own[0] / rival[0]) if least[0] >= 0 and rival[0] else math.nan
            scales, level = np.ones(1), math.isclose(own[0], rival[0], rel_tol=ROUNDING)
        if level:
            return Gain(1.0, 1.0)
        counts, differences = by_step = np.zeros((2, self.step_count))
        _sum_by_step(self.steps, self.series, scales, ours, theirs, by_step)
        if self.is_relative and (ratio > 1) != (differences.sum() > 0):
            return Gain(ratio, 1.0)
        return Gain(ratio, p_value(differences[counts > 0], self.overlap, counts[counts > 0]))
