"""One round (predict, then learn) of the river adapter against river's EWARegressor.

Usage: python benchmarks/river_round.py

Both wrap ten models that only look up a ready forecast, so the time is that of combining.
"""

import time

import numpy as np
from river import base, ensemble

import hedgerow as hr
from hedgerow.integrations.river import Regressor

EXPERTS, ROUNDS, REPEATS, RATE = 10, 5_000, 15, 0.01


class Lookup(base.Regressor):
    def __init__(self, name):
        self.name = name

    def predict_one(self, x):
        return x[self.name]

    def learn_one(self, x, y):
        pass


def microseconds(model, stream):
    start = time.process_time()
    for x, y in stream:
        model.predict_one(x)
        model.learn_one(x, y)
    return 1e6 * (time.process_time() - start) / len(stream)


def main():
    names = [f"e{k}" for k in range(EXPERTS)]
    rows = np.random.default_rng(0).normal(size=(ROUNDS, EXPERTS + 1)).tolist()
    stream = [(dict(zip(names, x, strict=True)), y) for y, *x in rows]
    models, hedge = list(map(Lookup, names)), {"rule": hr.Hedge(eta=RATE), "gradient": False}
    contenders = {
        "EWARegressor": ensemble.EWARegressor(models, learning_rate=RATE),
        "Hedge, wrapping the models": Regressor(models, **hedge),
        "Hedge, on the dict": Regressor(**hedge),
        "Auto, wrapping the models": Regressor(models),
        "Auto, on the dict": Regressor(),
    }
    turns = [[microseconds(m, stream) for m in contenders.values()] for _ in range(REPEATS)]
    best = np.min(turns, axis=0)
    for name, cost in zip(contenders, best, strict=True):
        print(f"{name:28}{cost:6.2f} µs a round  {best[0] / cost:4.1f} times as fast")


if __name__ == "__main__":
    main()
