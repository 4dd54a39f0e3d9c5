"""Timers, and the tables that they print."""

import resource
import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import numpy as np


@dataclass(frozen=True)
class Bench:
    """The flags of a run, and a folder for its files."""

    folder: Path
    scale: float
    only: str
    processor: bool

    def size(self, usual, least=1):
        return max(round(usual * self.scale), least)

    def chosen(self, cases):
        return {name: case for name, case in cases.items() if self.only in name}

    def new_folder(self):
        return Path(mkdtemp(dir=self.folder))

    def clock(self):
        if not self.processor:
            return time.perf_counter()
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def once(self, work):
        start = self.clock()
        work()
        return self.clock() - start

    def best(self, *works, turns=3):
        """The least time of each, taken in turns so that a busy spell slows them all alike."""
        return np.min([[self.once(work) for work in works] for _ in range(turns)], axis=0).tolist()

    def growth(self, cases, sizes, unit="rows", memory=None, turns=2):
        """Print each case's time at each size, and what the last step up in size costs.

        A case takes a size, prepares its input, and returns the work to be timed.
        """
        if cases := self.chosen(cases):
            heading(unit, *(f"{size:,}" for size in sizes), "time grows", "memory", "it grows")
        for name, case in cases.items():
            works = [case(size) for size in sizes]
            works[0]()  # This one may compile.
            before, after = map(memory or traced_bytes, works[-2:])
            times = self.best(*works, turns=turns)
            held = f"{after / 1e6:,.0f} MB"
            line(name, *map(duration, times), times[-1] / times[-2], held, after / before)


def traced_bytes(work):
    """The most that NumPy and Python held at once during a call. polars' own is not seen."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def duration(seconds):
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]:
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def line(*cells):
    shown = (cell if isinstance(cell, str) else f"{cell:.1f}" for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def heading(*cells):
    print()
    line(*cells)
    line(*["---"] * len(cells))
