"""Twins of the rules that weigh experts by their regret."""

import numpy as np
from scipy.optimize import brentq

from twins.base import Twin, instant_regret, log, logsumexp


class RegretDriven(Twin):
    """Keeps the sums of instant regrets and of their squares, in units of the loss range."""

    def __init__(self, prior, loss_range=None):
        super().__init__(prior)
        self.range_given, self.unit = loss_range is not None, loss_range or 1.0
        self.regret, self.squares = np.zeros(self.size), np.zeros(self.size)

    def update(self, losses):
        r = instant_regret(self.weights(), losses) / self.unit
        self.learn(r)
        self.regret = self.regret + r
        self.squares = self.squares + r**2

    def learn(self, r):
        """Update whatever else the rule keeps, before the two sums move."""


class MLPoly(RegretDriven):
    def __init__(self, prior, loss_range=None):
        super().__init__(prior, loss_range)
        self.largest = 1.0 if self.range_given else 0.0
        self.potential = 0.0

    def log_weights(self, awake):
        ahead = self.regret > 0
        if not ahead.any():
            return np.zeros(self.size)
        return log(np.where(ahead, self.regret, 0) / (self.largest + self.squares))

    def learn(self, r):
        before = self.largest + self.squares
        if not self.range_given:
            self.largest = max(self.largest, (r**2).max())
        if self.largest > 0:
            after = self.largest + self.squares + r**2
            self.potential += (r**2 / np.where(self.regret > 0, before, after)).sum()

    def certificate(self):
        return self.unit * np.sqrt(self.potential * (self.largest + self.squares))

    def forget(self, discount):
        self.regret *= discount
        self.squares *= discount**2
        self.largest *= discount**2


class MLEWA(RegretDriven):
    def log_weights(self, awake):
        tried = self.squares > 0
        rates = np.sqrt(np.log(self.size) / np.where(tried, self.squares, np.inf))
        return log(self.prior) + rates * self.regret


class SecondOrder(RegretDriven):
    """The certificate that MLProd and the paper's BOA share."""

    def __init__(self, prior, loss_range=None):
        super().__init__(prior, loss_range)
        self.score, self.penalty, self.slack = np.zeros(self.size), np.zeros(self.size), 0.0

    def account(self, r):
        old, new = self.rate(self.squares), self.rate(self.squares + r**2)
        self.penalty += old * r**2
        self.slack += (old / new - 1).sum() / np.e
        return old, new

    def certificate(self):
        complexity = np.log((1 + self.slack) / self.prior)
        return self.unit * (self.penalty + complexity / self.rate(self.squares))


class BOA(SecondOrder):
    def rate(self, squares):
        if self.range_given:
            return np.sqrt(self.c / np.maximum(squares, 4 * self.c))
        return 1 / np.sqrt(2.2 * np.where(squares > 0, squares, 1))

    def log_weights(self, awake):
        eta = self.rate(self.squares)
        scores = log(self.prior * eta) + eta * self.score
        if self.range_given:
            return scores
        moved, result = self.squares > 0, log(self.prior)
        if moved.any():
            result[moved] = log(self.prior[moved].sum()) + scores[moved] - logsumexp(scores[moved])
        return result

    def learn(self, r):
        eta = self.account(r)[0] if self.range_given else self.rate(self.squares + r**2)
        self.score += r - eta * r**2

    def certificate(self):
        return super().certificate() if self.range_given else None

    def forget(self, discount):
        self.score *= discount
        self.squares *= discount**2


class MLProd(SecondOrder):
    def __init__(self, prior, loss_range=None):
        super().__init__(prior, loss_range)
        self.score = log(prior)

    def rate(self, squares):
        return np.minimum(0.5, np.sqrt(self.c / (1 + squares)))

    def log_weights(self, awake):
        return log(self.rate(self.squares)) + self.score

    def learn(self, r):
        old, new = self.account(r)
        self.score = new / old * (self.score + np.log1p(old * r))


class Squint(RegretDriven):
    RATES = 2.0 ** -np.arange(1, 21)[:, None]

    def log_weights(self, awake):
        evidence = self.RATES * self.regret - self.RATES**2 * self.squares
        return log(self.prior) + logsumexp(log(self.RATES) + evidence, axis=0)

    def certificate(self):
        each = self.RATES * self.squares + np.log(20 / self.prior) / self.RATES
        return self.unit * each.min(axis=0)

    def forget(self, discount):
        self.regret *= discount
        self.squares *= discount


class AdaNormalHedge(RegretDriven):
    def __init__(self, prior, loss_range=None):
        super().__init__(prior, loss_range)
        self.travel = np.zeros(self.size)

    def log_weights(self, awake):
        up, down = (np.maximum(self.regret + s, 0) ** 2 / (3 * (self.travel + 1)) for s in (1, -1))
        return log(self.prior) + up + log(-np.expm1(down - up))

    def learn(self, r):
        self.travel += np.abs(r)

    def certificate(self):
        total = 2.5 + 1.5 * self.prior @ np.log1p(self.travel)
        return self.unit * np.sqrt(3 * self.travel * np.log(total / self.prior))


class NormalHedge(RegretDriven):
    def log_weights(self, awake):
        if self.regret.max() <= 0:
            return np.zeros(self.size)
        x = np.maximum(self.regret, 0) / self.regret.max()
        z = brentq(lambda z: np.exp(z * x**2).mean() - np.e, 0.5, 2 + np.log(self.size), xtol=1e-15)
        return log(x) + z * x**2

    def forget(self, discount):
        self.regret *= discount
