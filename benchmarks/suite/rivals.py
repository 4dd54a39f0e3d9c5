"""What hedgerow is timed beside: the least that combining can cost, and river."""

import numba
import numpy as np
from river import base, ensemble


@numba.njit(fastmath={"reassoc", "contract", "arcp", "nsz"}, error_model="numpy")
def bare_loop(values, outcomes):
    """ML-Poly under square loss with its weights kept: no checks, sleepers, timing or state."""
    forecasts, played = np.empty(len(values)), np.empty(values.shape)
    experts = values.shape[1]
    regrets, squares, widest = np.zeros(experts), np.zeros(experts), 1e-300
    for row in range(len(values)):
        advice, weights, mass, forecast = values[row], played[row], 0.0, 0.0
        for expert in range(experts):
            weights[expert] = max(regrets[expert], 0.0) / (widest + squares[expert])
            mass += weights[expert]
        for expert in range(experts):
            weights[expert] = weights[expert] / mass if mass > 0 else 1 / experts
            forecast += weights[expert] * advice[expert]
        forecasts[row] = forecast
        gradient = 2 * (forecast - outcomes[row])
        for expert in range(experts):
            regret = gradient * (forecast - advice[expert])
            regrets[expert] += regret
            squares[expert] += regret * regret
            widest = max(widest, regret * regret)
    return forecasts, played


class Lookup(base.Regressor):
    """The cheapest expert that river can have: it looks its forecast up."""

    def __init__(self, name):
        self.name = name

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.name]


def river_model(names):
    return ensemble.EWARegressor([Lookup(name) for name in names], learning_rate=0.001)


def play_river(model, rows, outcomes):
    for row, outcome in zip(rows, outcomes, strict=True):
        model.predict_one(row)
        model.learn_one(row, outcome)
