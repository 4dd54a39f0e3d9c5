"""Small made-up panels, and each timing as a plain statement of who may learn from whom."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np
import polars as pl

EXPERTS = ["a", "b", "c"]
START = datetime(2024, 5, 1)
HOUR = timedelta(hours=1)


def make_panel(seed=0, *, steps=24, series=3, gaps=True, horizons=0, votes=False):
    """Six-hourly rows. With `gaps`: ragged series, sleepers and missing outcomes."""
    random = np.random.default_rng(seed)
    rows = []
    for name in range(series):
        for step in range(steps):
            if gaps and name and random.random() < 0.15:
                continue
            outcome, time = random.uniform(0.3, 0.7), START + 6 * step * HOUR
            row = {
                "series": f"s{name}",
                "time": time,
                "published": time + int(random.integers(20)) * HOUR,
                "y": None if gaps and random.random() < 0.1 else outcome,
            }
            for ahead in range(1, horizons + 1) or [None]:
                values = outcome + random.uniform(-0.1, 0.1, 3) * np.roll([1, 2, 3], name)
                asleep = random.random(3) < (0.15 if gaps else 0)
                cells = zip(EXPERTS, values, asleep, strict=True)
                advice = {expert: None if off else value for expert, value, off in cells}
                made = {"made": time - 6 * ahead * HOUR} if ahead else {}
                rows.append(row | made | advice)
    table = pl.DataFrame(rows, infer_schema_length=None)
    return table.with_columns(pl.col("y", *EXPERTS).round()) if votes else table


def _step(row):
    return (row["time"] - START) // (6 * HOUR)


def _midnight(row):
    return row["time"].replace(hour=0)


@dataclass(frozen=True)
class Timing:
    options: dict
    moment: object
    """When a row is issued."""
    sees: object
    """Whether the first row may learn from the second's outcome."""
    panel: dict = field(default_factory=dict)


TIMINGS = {
    "at once": Timing({}, _step, lambda row, other: _step(other) < _step(row)),
    "delay": Timing({"delay": 2}, _step, lambda row, other: _step(other) < _step(row) - 2),
    "block": Timing(
        {"block": 3, "delay": 1},
        lambda row: _step(row) // 3,
        lambda row, other: _step(other) // 3 < _step(row) // 3 - 1,
    ),
    "durations": Timing(
        {"block": "1d", "delay": "12h"},
        _midnight,
        lambda row, other: other["time"] < _midnight(row) - 12 * HOUR,
    ),
    "known after": Timing(
        {"known": "12h"}, _step, lambda row, other: other["time"] + 12 * HOUR < row["time"]
    ),
    "known column": Timing(
        {"known": "published"}, _step, lambda row, other: other["published"] < row["time"]
    ),
    "issued": Timing(
        {"issued": "made"},
        lambda row: row["made"],
        lambda row, other: other["time"] <= row["made"],
        {"horizons": 3},
    ),
    "issued and known": Timing(
        {"issued": "made", "known": "published"},
        lambda row: row["made"],
        lambda row, other: other["published"] <= row["made"],
        {"horizons": 2},
    ),
}
