"""Group rows by time, so that a figure has a few hundred points however long the run."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.dates import date2num

from hedgerow._job.codes import run_starts
from hedgerow._util.arrays import Floats, Ticks
from hedgerow._util.plurals import counted
from hedgerow._util.ticks import DAY, HOUR, MINUTE, SECOND
from hedgerow.report.view import Reader, View, slices
from hedgerow.report.words import number

# Whole days and weeks, so that a daily or weekly cycle averages out and leaves no false ripple.
_DURATIONS = [
    (length * unit, counted(length, name))
    for name, unit, lengths in [
        ("second", SECOND, (1, 10)),
        ("minute", MINUTE, (1, 5, 15)),
        ("hour", HOUR, (1, 3, 6)),
        ("day", DAY, (1, 2, 3)),
        ("week", 7 * DAY, (1, 2, 4, 13)),
        ("year", 365.2425 * DAY, (1, 2, 5, 10, 100)),
    ]
    for length in lengths
]
_MOST_CELLS = 2_000_000


@dataclass(frozen=True)
class Periods:
    """Stretches of time, placed as on a matplotlib axis. A long pause is a period without rows."""

    rows: Ticks
    of_row: Ticks
    """The period of each of `rows`, ascending."""
    centres: Floats
    edges: Floats
    length: str | None
    """In words; None if each time is a period of its own."""

    @property
    def averaging(self) -> str:
        return f", means over {self.length}" if self.length else ""

    def means(self, read: Reader, width: int) -> Floats:
        """By period and column, the mean of the values that are not NaN."""
        sums, counts = np.zeros((2, len(self.centres), width))
        for part in slices(len(self.rows), width):
            values, periods = read(self.rows[part]).reshape(-1, width), self.of_row[part]
            starts, given = _starts(periods), ~np.isnan(values)
            sums[periods[starts]] += np.add.reduceat(np.where(given, values, 0.0), starts)
            counts[periods[starts]] += np.add.reduceat(given, starts, dtype=np.int32)
        return np.asarray(sums / np.where(counts > 0, counts, np.nan))

    def mean(self, column: Floats) -> Floats:
        return self.means(column.__getitem__, 1)[:, 0]

    def reduce(self, function: np.ufunc, column: Floats) -> Floats:
        reduced, starts = np.full(len(self.centres), np.nan), _starts(self.of_row)
        reduced[self.of_row[starts]] = function.reduceat(column[self.rows], starts)
        return reduced


def periods_of(view: View, rows: Ticks, most: int, width: int = 1) -> Periods:
    """Group rows that are in order of time; into fewer periods if each holds `width` numbers."""
    most = min(most, max(_MOST_CELLS // width, 10))
    times, length = view.times[rows], None
    starts = _starts(times)
    if len(starts) > most:
        size, length = _round_length(view, (times[-1] - times[0]) / most)
        origin = times[0] // DAY * DAY if view.dated else times[0]
        starts = _starts((times - origin) // size)
    sizes = np.diff(starts, append=len(rows))
    centres = (times[starts] + times[starts + sizes - 1]) / 2
    if view.dated:
        centres = centres / DAY + date2num(np.datetime64("1970"))  # type: ignore[no-untyped-call]
    steps = np.diff(centres)
    half = np.median(steps) / 2 if len(steps) else 0.5
    paused = steps > max(8 * half, np.ptp(centres) / 50)
    ends = centres + np.append(np.where(paused, half, steps / 2), half)
    edges = np.sort(np.concatenate([centres[:1] - half, ends, centres[1:][paused] - half]))
    places = np.arange(len(centres)) + np.append(0, paused.cumsum())
    centres = np.sort(np.append(centres, (centres[1:] - steps / 2)[paused]))
    return Periods(rows, np.repeat(places, sizes), centres, edges, length)


def _starts(ascending: Floats | Ticks) -> Ticks:
    return np.flatnonzero(run_starts(ascending))


def _round_length(view: View, least: float) -> tuple[float, str]:
    if view.dated:
        return next((each for each in _DURATIONS if each[0] >= least), _DURATIONS[-1])
    power = 10.0 ** math.floor(math.log10(least))
    size = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    if view.summary["columns"].get("time"):
        return size, f"{number(size)} units of time"
    return size, counted(int(size), view.row_noun)
