"""What a user would otherwise run. Most give seconds a row, from a sample of the rows."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from river import base, ensemble
from sktime.forecasting.online_learning import NormalHedgeEnsemble

from suite.measure import seconds

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from twins import auto as auto_twin


def ml_poly(values, outcomes):
    """ML-Poly on gradients, with sleepers, one row at a time: its forecasts and its weights."""
    regret, variance, largest = np.zeros(values.shape[1]), np.zeros(values.shape[1]), 1e-300
    forecasts, played = np.empty(len(values)), np.empty(values.shape)
    for index, (row, outcome) in enumerate(zip(values, outcomes.tolist(), strict=False)):
        awake = ~np.isnan(row)
        weights = np.maximum(regret, 0) / (largest + variance) * awake
        weights = weights / total if (total := weights.sum()) else awake / awake.sum()
        forecast = weights @ (row := np.where(awake, row, 0))
        forecasts[index], played[index] = forecast, weights
        step = 2 * (forecast - outcome) * (forecast - row) * awake
        regret, variance = regret + step, variance + (squares := step * step)
        largest = max(largest, squares.max())
    return forecasts, played


def numpy_loop(values, outcomes):
    values, outcomes = values[: 300_000 // (values.shape[1] + 100)], outcomes[:3000]
    return seconds(lambda: ml_poly(values, outcomes), 0.1) / len(values)


def numpy_loop_on(table):
    """From one series' frame to that frame with its forecasts, without any check."""
    names = [name for name in table.columns if name.startswith("model_")]
    forecasts = ml_poly(table[names].to_numpy(), table["y"].to_numpy())[0]
    if isinstance(table, pl.DataFrame):
        return table.with_columns(combined=forecasts)
    return table.assign(combined=forecasts)


def numpy_auto(values, outcomes):
    """The tests' NumPy twin of `Auto`. It keeps all its past, so only its first rows are timed."""
    values, outcomes = values[:10, None], outcomes[:10, None]
    return seconds(lambda: auto_twin.run(values, outcomes, "square", 1, 0), 0.1) / len(values)


class Column(base.Regressor):
    """The cheapest expert that river can have: it looks its forecast up."""

    def __init__(self, name):
        self.name = name

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.name]


def as_dicts(values):
    names = [f"model_{k}" for k in range(values.shape[1])]
    return [dict(zip(names, row, strict=True)) for row in values.tolist()]


def play_river(model, rows, outcomes):
    for row, outcome in zip(rows, outcomes, strict=False):
        model.predict_one(row)
        model.learn_one(row, outcome)


def river(values, outcomes):
    """`EWARegressor`, predict and learn."""
    rows, outcomes = as_dicts(values[:2000]), outcomes[:2000].tolist()
    model = ensemble.EWARegressor([Column(name) for name in rows[0]], learning_rate=0.001)
    return seconds(lambda: play_river(model, rows, outcomes), 0.3) / len(rows)


def sktime(values, outcomes):
    """`NormalHedgeEnsemble` under square loss."""
    values, outcomes = values[:200], outcomes[:200]

    def square(actual, predicted):
        return float(np.square(np.subtract(actual, predicted)).mean())

    def play():
        NormalHedgeEnsemble(values.shape[1], loss_func=square).update(values.T, outcomes)

    return seconds(play, 0.3) / len(values)
