"""The false-alarm rate of the test of luck, and the time that scores take.

Usage: python benchmarks/evaluation.py [luck] [speed]
"""

import sys
import time

import numpy as np
import polars as pl
from scipy import signal

import hedgerow as hr
from hedgerow._scores.significance import SIGNIFICANT, GainTest

TRIALS = 2000
# Times, series, the errors' autocorrelation, and the degrees of freedom of their tails.
WORLDS = [
    (30, 1, 0.0, 100),
    (100, 1, 0.5, 100),
    (100, 1, 0.9, 100),
    (1000, 1, 0.9, 100),
    (1000, 1, 0.9, 3),
    (30, 50, 0.5, 100),
    (200, 20, 0.8, 3),
]


def false_alarms(times: int, series: int, memory: float, tails: int) -> float:
    """Two equally good forecasters, whose errors are mostly shared by series of unlike size."""
    rng, found = np.random.default_rng(0), 0
    step, name = np.divmod(np.arange(times * series), series)
    sizes = rng.lognormal(0, 2, series)
    for _ in range(TRIALS):
        shared, own = (rng.standard_t(tails, (2, times + 100, n)) for n in (1, series))
        errors = signal.lfilter([1], [1, -memory], shared + own / 2, axis=1)[:, 100:] * sizes
        ours, theirs = errors.reshape(2, -1)
        scales = (name, ((ours + theirs) / 2) ** 2) if series > 1 else None
        found += GainTest(step, scales=scales)(ours**2, theirs**2).p_value < SIGNIFICANT
    return found / TRIALS


def luck() -> None:
    print("times, series, autocorrelation, tails: false alarms")
    for world in WORLDS:
        print(f"{world}: {false_alarms(*world):.1%}")


def speed() -> None:
    rng = np.random.default_rng(0)
    for rows, series in [(1000, 10), (100_000, 1), (1_000_000, 1), (1_000_000, 100_000)]:
        step, name = np.divmod(np.arange(rows), series)
        y = rng.normal(100, 5, rows)
        experts = {f"e{k}": y + rng.normal(0, 1 + k, rows) for k in range(10)}
        table = pl.DataFrame({"series": name, "time": step, "y": y, "kind": step % 7} | experts)
        started = time.process_time()
        result = hr.combine(table, exclude="kind")
        seconds = {"combine": time.process_time() - started}
        for by in ("summary", None, "series", "kind"):
            started = time.process_time()
            str(result) if by == "summary" else result.evaluate(by)
            seconds[str(by)] = time.process_time() - started
        print(f"{rows:,} rows, {series:,} series:", *(f"{n} {s:.2f} s" for n, s in seconds.items()))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["luck", "speed"]:
        {"luck": luck, "speed": speed}[part]()
