"""How often hedgerow sees something where there is nothing.

    python benchmarks/false_alarms.py luck [--trials 2000]
    python benchmarks/false_alarms.py jobs cases.toml

`luck` gives the test of a gain two equally good forecasters. `jobs` counts the alerts of healthy
daily jobs. Each table under `[points]` in its manifest has a `file` and the `options` that give its
timing. Each set is run a day at a time, with 80% and 95% intervals unless it holds probabilities.
Rows whose times are numbers make a day each.
"""

import argparse
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from scipy import signal

import hedgerow as hr
from hedgerow._health.monitors import alerts_after
from hedgerow._scores.significance import SIGNIFICANT, GainTest
from hedgerow.tables.files import read_table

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


def false_alarms(times: int, series: int, memory: float, tails: int, trials: int) -> float:
    """Two equally good forecasters, whose errors are mostly shared by series of unlike size."""
    rng, found = np.random.default_rng(0), 0
    step, name = np.divmod(np.arange(times * series), series)
    sizes = rng.lognormal(0, 2, series)
    for _ in range(trials):
        shared, own = (rng.standard_t(tails, (2, times + 100, n)) for n in (1, series))
        errors = signal.lfilter([1], [1, -memory], shared + own / 2, axis=1)[:, 100:] * sizes
        ours, theirs = errors.reshape(2, -1)
        scales = (name, ((ours + theirs) / 2) ** 2) if series > 1 else None
        found += GainTest(step, scales=scales)(ours**2, theirs**2).p_value < SIGNIFICANT
    return found / trials


def luck(trials: int) -> None:
    print("times, series, autocorrelation, tails: false alarms")
    for world in WORLDS:
        print(f"{world}: {false_alarms(*world, trials):.1%}")


def count_alerts(manifest: Path) -> None:
    listed = tomllib.loads(manifest.read_text(encoding="utf-8"))
    print("| set | runs | with a new alert | with any | kinds |\n| --- | --- | --- | --- | --- |")
    for name, case in listed["points"].items():
        table, options = (
            read_table(manifest.parent / listed["folder"] / case["file"]),
            case["options"],
        )
        others = ("series", "time", "issued", "known", "y")
        experts = [c for c in table.columns if c not in others and not c.startswith("published_")]
        options |= {"experts": experts} | (
            {} if options["loss"] == "brier" else {"level": [80, 95]}
        )
        day = table[options.get("issued", "time")]
        day = day if day.dtype.is_numeric() else day.cast(pl.String).str.head(10)
        days = table.with_columns(day=day).partition_by("day", include_key=False)
        kinds, standing, new, alerted = Counter(), set(), 0, 0
        for rows in days:
            result = hr.combine(rows, **options)
            options = {"resume": result.combiner}
            now = {(alert.kind, alert.expert) for alert in alerts_after(result._scored.run)}
            kinds.update({kind for kind, _ in now})
            standing, new, alerted = now, new + bool(now - standing), alerted + bool(now)
        print(f"| {name} | {len(days):,} | {new} | {alerted} | {dict(kinds) or ''} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("luck").add_argument("--trials", type=int, default=2000)
    commands.add_parser("jobs").add_argument("manifest", type=Path)
    flags = parser.parse_args()
    if flags.command == "luck":
        luck(flags.trials)
    else:
        count_alerts(flags.manifest)
