"""Made-up forecasting problems whose right answer is known."""

import numpy as np
import polars as pl


def seasonal(seed=0, *, steps=600, noise=(0.7, 1.5, 2, 3, 4), level=100.0):
    """Forecasts (steps, experts) of a wave, each with its own noise, and outcomes with noise 1."""
    random = np.random.default_rng(seed)
    truth = level + 10 * np.sin(np.arange(steps) / 3)
    forecasts = truth[:, None] + random.normal(size=(steps, len(noise))) * noise
    return forecasts, truth + random.normal(size=steps)


def panel(count, **options):
    """Several such series: forecasts (steps, series, experts) and outcomes (steps, series)."""
    forecasts, outcomes = zip(*(seasonal(seed, **options) for seed in range(count)), strict=True)
    return np.stack(forecasts, axis=1), np.stack(outcomes, axis=1)


def as_table(forecasts, outcomes):
    steps, count, experts = forecasts.shape
    keys = {"time": np.repeat(np.arange(steps), count), "series": np.tile(np.arange(count), steps)}
    columns = {f"e{expert}": forecasts[..., expert].ravel() for expert in range(experts)}
    return pl.DataFrame(keys | {"y": outcomes.ravel()} | columns)


def with_sleepers(forecasts, share=0.3):
    """Empty some cells, but never a whole row."""
    draws = np.random.default_rng(1).random(forecasts.shape)
    return np.where((draws < share) & (draws < draws.max(-1, keepdims=True)), np.nan, forecasts)
