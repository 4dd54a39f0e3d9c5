"""Twins of gradient descent, the regularised leader and ridge regression."""

import numpy as np
from scipy.optimize import brentq

from twins.base import Twin, log, logsumexp


class OGD(Twin):
    def __init__(self, prior):
        super().__init__(prior)
        self.point, self.squares = prior, 0.0

    def log_weights(self, awake):
        return log(self.point)

    def update(self, losses):
        excess = losses - losses.min()
        gradient = excess - excess.mean()
        self.squares += gradient @ gradient
        if self.squares > 0:
            moved = self.point - gradient / np.sqrt(self.squares)
            shift = ((np.sort(moved)[::-1].cumsum() - 1) / np.arange(1, self.size + 1)).max()
            self.point = np.maximum(moved - shift, 0)

    def certificate(self):
        return np.full(self.size, 2 * np.sqrt(self.squares))

    def forget(self, discount):
        self.squares *= discount**2


class FTRL(Twin):
    """Finds the multiplier of "the weights sum to 1" with a root finder."""

    def __init__(self, prior, regulariser="entropy", eta=None, lower=0.0, upper=1.0):
        super().__init__(prior)
        self.eta, self.lower, self.upper = eta, lower, upper
        self.entropy = regulariser == "entropy"
        corners = ((np.eye(self.size) - prior) ** 2).sum(axis=1) / 2
        self.diameter = self.c if self.entropy else corners.max()
        self.totals, self.squares, self.gaps, self.last_rate = np.zeros(self.size), 0.0, 0.0, np.inf

    def rate(self):
        return self.eta or (np.sqrt(self.diameter / self.squares) if self.squares else np.inf)

    def log_weights(self, awake):
        costs = (self.totals - self.totals.min()) * (self.rate() if self.squares else 0)
        if self.entropy and (self.lower, self.upper) == (0, 1):
            return log(self.prior) - costs - logsumexp(log(self.prior) - costs)

        def weights(multiplier):
            step = multiplier - costs
            free = self.prior * np.exp(np.minimum(step, 50)) if self.entropy else self.prior + step
            return np.clip(free, self.lower, self.upper)

        root = brentq(lambda m: weights(m).sum() - 1, -50, costs.max() + 50, xtol=1e-15)
        return log(np.where(weights(root) > 1e-14, weights(root), 0))

    def update(self, losses):
        excess = losses - losses.min()
        square = excess.max() ** 2 / 4 if self.entropy else self.size * excess.var()
        self.last_rate = self.rate()
        if square > 0:
            self.gaps += min(self.weights() @ excess, self.last_rate * square / 2)
        self.totals, self.squares = self.totals + excess, self.squares + square

    def certificate(self):
        mix = np.full(self.size, self.lower)
        for expert in self.totals.argsort():
            mix[expert] += min(self.upper - self.lower, 1 - mix.sum())
        behind = mix @ (self.totals - self.totals.min())
        return np.full(self.size, self.gaps + self.diameter / self.last_rate + behind)

    def forget(self, discount):
        self.totals, self.gaps = discount * self.totals, discount * self.gaps
        self.squares *= discount**2


def ridge(forecasts, outcomes, lam=1.0, prior=None, discount=1.0, delay=0):
    """Each round's weights, and the certificate of an undiscounted run without delay."""
    rounds, size = forecasts.shape
    prior = np.full(size, 1 / size) if prior is None else prior / prior.sum()
    weights, paid = np.empty((rounds, size)), 0.0
    for t, x in enumerate(forecasts):
        known = max(t - delay, 0)
        past = forecasts[:known].T * discount ** np.arange(known, 0, -1)
        matrix = lam * np.eye(size) + past @ forecasts[:known]
        weights[t] = np.linalg.solve(matrix, lam * prior + past @ outcomes[:known])
        leverage = x @ np.linalg.solve(matrix, x)
        paid += (outcomes[t] - weights[t] @ x) ** 2 * leverage / (1 + leverage)
    return weights, lam * ((np.eye(size) - prior) ** 2).sum(axis=1) + paid
