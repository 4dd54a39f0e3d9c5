"""Rebalance a portfolio online, and set it beside the best constant portfolio in hindsight.

Usage: python examples/portfolio.py [RATIOS.csv]

The file has a column for each asset and a row for each day: that day's price over the day
before's. A `time` column is optional. Without a file, a volatile market is simulated.
"""

import sys

import numpy as np
import polars as pl

import hedgerow as hr


def simulated(days=5000, assets=8):
    """No asset grows on average, but a mix that is rebalanced every day does."""
    swings = np.random.default_rng(0).normal(size=(days, assets))
    return np.exp(swings * np.linspace(0.01, 0.05, assets))


def wealth(ratios):
    """What one unit grows to. Under `log_wealth` loss, a "forecast" is the day's return."""
    unused = np.ones(len(ratios))
    best = hr.hindsight(ratios, unused, loss="log_wealth")
    returns = {
        "best constant portfolio (hindsight)": best.convex.forecast,
        "best single asset (hindsight)": best.expert.forecast,
        "equal weights": ratios.mean(axis=1),
    }
    for rule in ("hedge:eta=0.05", "adahedge", "mlpoly", "ogd"):
        returns[rule] = hr.combine(ratios, unused, rule=rule, loss="log_wealth").forecast
    return {name: np.prod(daily) for name, daily in returns.items()}


if __name__ == "__main__":
    if len(sys.argv) > 1:
        table = pl.read_csv(sys.argv[1], infer_schema_length=None)
        ratios = table.drop("time", strict=False).to_numpy()
    else:
        ratios = simulated()
    for name, final in wealth(ratios).items():
        print(f"{name:36} {final:10.1f}")
