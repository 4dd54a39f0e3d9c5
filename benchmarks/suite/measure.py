"""Inputs, timers, and one line of the table."""

import time
import tracemalloc
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Line:
    case: str
    cost: str
    yardsticks: float | None
    rival: str
    ratio: float
    limit: float | None

    @property
    def gap(self):
        return self.ratio / self.limit if self.limit else 0

    def __str__(self):
        cells = [self.yardsticks, self.rival, self.ratio, self.limit, self.gap or None]
        shown = [f"{cell:.3g}" if isinstance(cell, int | float) else cell or "" for cell in cells]
        return f"| {' | '.join([self.case, self.cost, *shown])} |"


def seconds(work, budget=0.6):
    """The best of several calls, after one that may compile."""
    return in_turns([work], budget)[0]


def in_turns(works, budget=0.6):
    """`seconds` for each, taking turns so that a busy spell of the machine slows them all."""
    for work in works:
        work()
    times, spent = [], 0
    while len(times) < 2 or (spent < budget and len(times) < 2000):
        times.append([_once(work) for work in works])
        spent += sum(times[-1])
    return np.min(times, axis=0).tolist()


def _once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_bytes(work):
    """The most that NumPy and Python held at once during a call."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def yardstick(cells):
    values = np.random.default_rng(0).normal(size=min(cells, 10**7))
    return seconds(lambda: np.exp(values), 0.1) * cells / len(values)


def duration(elapsed):
    unit, size = next(pair for pair in [("s", 1), ("ms", 1e-3), ("µs", 0)] if elapsed >= pair[1])
    return f"{elapsed / (size or 1e-6):.3g} {unit}"


def timed(case, elapsed, cells, rival="yardstick", theirs=None, limit=None):
    floor = yardstick(cells)
    return Line(case, duration(elapsed), elapsed / floor, rival, elapsed / (theirs or floor), limit)


def forecasts(rows, experts, asleep=0.0):
    """Experts of unequal bias and noise, and their outcomes."""
    random = np.random.default_rng(rows + experts)
    outcomes = 50 + 5 * random.normal(size=rows)
    values = random.normal(size=(rows, experts))
    values *= random.uniform(0.5, 3, experts)
    values += outcomes[:, None] + random.normal(size=experts)
    if asleep:
        values[:, 1:][random.random((rows, experts - 1)) < asleep] = np.nan
    return values, outcomes


def panel(series, steps, experts):
    """A polars table with text keys, listed series by series."""
    values, outcomes = forecasts(series * steps, experts)
    row = pl.int_range(series * steps)
    table = pl.DataFrame(np.asfortranarray(values), schema=[f"model_{k}" for k in range(experts)])
    return table.with_columns(
        series=pl.format("store-{}", row // steps),
        time=datetime(2020, 1, 1) + pl.duration(hours=row % steps),
        y=outcomes,
    )
