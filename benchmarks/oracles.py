"""How long the hindsight oracles take on 10,000 rounds of 1,000 experts.

Usage: python benchmarks/oracles.py

Times are processor seconds, summed over threads, and include reading the input.
"""

import time

import numpy as np

import hedgerow as hr

ROUNDS, EXPERTS = 10_000, 1_000


def tables():
    """Independent errors put every expert in the best mix; shared ones make it ill-conditioned."""
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=ROUNDS), rng.normal(size=(ROUNDS, EXPERTS))
    common = rng.normal(size=(ROUNDS, 5)) @ rng.normal(1, 1, (5, EXPERTS))
    yield "independent errors", signal[:, None] + noise, signal
    similar = signal[:, None] + common + 0.1 * noise
    yield "shared errors", similar, signal
    yield "a fifth asleep", np.where(rng.random(noise.shape) < 0.2, np.nan, similar), signal


def seconds(forecasts, outcomes, loss, oracle):
    if loss == "log":
        forecasts, outcomes = 1 / (1 + np.exp(-forecasts)), 1.0 * (outcomes > 0)
    start = time.process_time()
    oracle(hr.hindsight(forecasts, outcomes, loss=loss))
    return time.process_time() - start


ORACLES = [
    ("convex mix", "square", lambda best: best.convex),
    ("convex mix", "log", lambda best: best.convex),
    ("convex mix", "absolute", lambda best: best.convex),
    ("convex mix", "pinball:quantile=0.9", lambda best: best.convex),
    ("linear mix", "square", lambda best: best.linear),
    ("linear mix", "absolute", lambda best: best.linear),
    ("10 switches", "square", lambda best: best.switching(10)),
    ("learning rate", "square", lambda best: best.rate()),
]

if __name__ == "__main__":
    hr.hindsight(np.eye(3), np.ones(3)).oracles(0)  # Compiling is not what is timed.
    for title, forecasts, outcomes in tables():
        print(title)
        for name, loss, oracle in ORACLES:
            print(f"  {name:14} {loss:21} {seconds(forecasts, outcomes, loss, oracle):5.1f} s")
