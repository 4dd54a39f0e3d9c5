"""Coverage and interval score of `level=`, against a rolling quantile of the same errors.

``python benchmarks/intervals.py FOLDER`` reads load_victoria.csv, pm25_beijing.csv and price_de.csv
there. The rolling quantile gets its best window in hindsight, over all errors or by position.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import hedgerow as hr

SETS = {
    "load_victoria": {"loss": "square", "block": 48, "delay": 0},
    "pm25_beijing": {"loss": "square", "block": 1, "delay": 5},
    "price_de": {"loss": "absolute", "block": 24, "delay": 0},
}
WINDOWS = (25, 50, 100, 200, 336, 1000, 3000, 10_000)
# Scoring starts once every method has had this many blocks of errors.
WARM_UP = 30


def interval_score(low, high, y, level):
    """Gneiting and Raftery's: the width, plus a penalty for the distance of a miss."""
    return high - low + 200 / (100 - level) * (np.maximum(low - y, 0) + np.maximum(y - high, 0))


def rolling_quantile(errors, quantile, window, block, delay, by_position):
    """For each row, that quantile of the latest errors known when it was issued."""
    rows = np.arange(len(errors))
    frame = pl.DataFrame({"error": errors, "position": rows % block * by_position}).fill_nan(None)
    rolled = pl.col("error").rolling_quantile(quantile, "linear", window, min_samples=1)
    values = frame.select(rolled.forward_fill().over("position"))["error"].to_numpy()
    latest = rows - (delay + 1) * block if by_position else (rows // block - delay) * block - 1
    return np.where(latest >= 0, values[latest], np.nan)


def compare(path, loss, block, delay):
    result = hr.combine(path, loss=loss, block=block, delay=delay, level=[80, 95])
    errors = result._scored.outcomes - result.forecast
    scored = ~np.isnan(errors) & (np.arange(len(errors)) >= (WARM_UP + delay) * block)
    for level in result.settings.level:
        ends = (result.intervals[f"hedgerow-{side}-{level:g}"] for side in ("lo", "hi"))
        ours = interval_score(*ends, result._scored.outcomes, level)[scored].mean()
        rivals = {}
        for window in WINDOWS:
            for by_position in {False, block > 1}:
                ends = (
                    rolling_quantile(errors, share / 200, window, block, delay, by_position)
                    for share in (100 - level, 100 + level)
                )
                name = f"{window}{' by position' * by_position}"
                rivals[name] = interval_score(*ends, errors, level)[scored].mean()
        best = min(rivals, key=rivals.get)
        covered = result.scores[f"hedgerow coverage-{level:g}"]
        print(
            f"{path.stem:15}{level:6g}{covered:10.1%}{ours:10.2f}{rivals[best]:10.2f}"
            f"{ours / rivals[best]:7.2f}  {best}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print(f"{'':15}{'level':>6}{'coverage':>10}{'score':>10}{'rolling':>10}{'ratio':>7}  window")
    for name, timing in SETS.items():
        compare(folder / f"{name}.csv", **timing)
