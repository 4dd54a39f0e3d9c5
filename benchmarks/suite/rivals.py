"""What a user would otherwise run. Each gives seconds a row, from a sample of the rows."""

import numpy as np
from river import base, ensemble
from sktime.forecasting.online_learning import NormalHedgeEnsemble

from suite.measure import seconds


def numpy_loop(values, outcomes):
    """ML-Poly on gradients, with sleepers, one row at a time."""
    values, outcomes = values[: 300_000 // (values.shape[1] + 100)], outcomes.tolist()[:3000]

    def play():
        regret, variance, largest = np.zeros(values.shape[1]), np.zeros(values.shape[1]), 1e-300
        for row, outcome in zip(values, outcomes, strict=False):
            awake = ~np.isnan(row)
            weights = np.maximum(regret, 0) / (largest + variance) * awake
            weights = weights / total if (total := weights.sum()) else awake / awake.sum()
            forecast = weights @ (row := np.where(awake, row, 0))
            step = 2 * (forecast - outcome) * (forecast - row) * awake
            regret, variance = regret + step, variance + (squares := step * step)
            largest = max(largest, squares.max())

    return seconds(play, 0.1) / len(values)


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
