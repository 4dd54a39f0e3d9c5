"""Twins of gradient descent and ridge regression."""

import numpy as np

from twins.base import Twin, log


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
