"""Plain twins of the reshapings, for one series. `x` is (rows, experts, levels), NaN if asleep."""

from statistics import NormalDist

import numpy as np


def pinball(forecast, outcome, levels):
    return np.maximum(levels * (outcome - forecast), (levels - 1) * (outcome - forecast))


def weights_by_record(x, y, levels, kernel, power=16, discount=0.93):
    """For each row, the weights by expert and level, from the rows before it."""
    paid, usual, overall, rounds = np.zeros(x.shape[1:]), np.zeros(x.shape[1:]), 0 * levels, 0.0
    for row, outcome in zip(x, y, strict=True):
        awake, mean = ~np.isnan(row), np.nanmean(row, axis=0)
        doubt = 1e-9 + 3 * overall / max(rounds, 1e-9)
        weights = awake * (((usual + doubt) @ kernel) / ((paid + doubt) @ kernel)) ** power
        yield weights / weights.sum(axis=0)
        loss = pinball(mean, outcome, levels)
        size = loss.mean() + np.abs(mean - mean.mean()).mean()
        own = np.minimum(np.nan_to_num(pinball(row, outcome, levels)) / size, 25)
        paid, usual = discount * (paid + own), discount * (usual + awake * loss / size)
        overall, rounds = discount * (overall + loss / size), discount * (rounds + 1)


def level_weights(x, y, levels, bandwidth=0.15):
    kernel = np.exp(-np.abs(levels[:, None] - levels) / bandwidth)
    return np.nansum(np.array([*weights_by_record(x, y, levels, kernel)]) * x, axis=1)


def linear_pool(x, y, levels):
    """By brute force, on a fine grid."""
    pooled, flat = [], np.ones((len(levels), len(levels)))
    for row, weights in zip(x, weights_by_record(x, y, levels, flat), strict=True):
        grid = np.linspace(np.nanmin(row), np.nanmax(row) + 1e-9, 20_000)
        mass = sum(
            weight * np.interp(grid, quantiles, levels, left=0, right=1)
            for weight, quantiles in zip(weights[:, 0], row, strict=True)
            if weight
        )
        pooled.append(grid[np.searchsorted(mass, levels - 1e-9)])
    return np.array(pooled)


def recalibration(forecasts, y, levels, patience=12, discount=0.9):
    scores = np.array([NormalDist().inv_cdf(level) for level in levels])
    kernel = 1 / (1 + (np.abs(scores[:, None]) - np.abs(scores)) ** 2)
    sensitivity = kernel @ (scores**2 * np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi))
    logs, rounds, stretched = 0 * levels, 0.0, []
    for forecast, outcome in zip(forecasts, y, strict=True):
        centre, rounds = np.interp(0, scores, forecast), discount * rounds + 1
        stretched.append(centre + (forecast - centre) * np.exp(logs))
        misses = kernel @ (scores * (levels - (outcome < stretched[-1])))
        logs = logs + np.clip(misses / sensitivity / (rounds + patience), -0.3, 0.3)
    return np.array(stretched)
