"""Twins of the exponential-weights rules."""

import numpy as np

from twins.base import Twin, instant_regret, log, logsumexp, ratio


def mixability_gap(prior, gaps, eta, weights, losses):
    excess = losses - losses.min()
    if eta == np.inf:
        return max(0.0, weights @ excess - (gaps + excess).min())
    z = eta * (weights @ excess - excess)
    if z.max() <= 1:
        return max(0.0, np.log1p(weights @ (np.expm1(z) - z)) / eta)
    scores = log(prior) - eta * gaps
    return max(0.0, (logsumexp(scores + z) - logsumexp(scores)) / eta)


class Exponential(Twin):
    """Weights `prior * exp(-rate * gaps)`; subclasses choose the rate."""

    def __init__(self, prior):
        super().__init__(prior)
        self.gaps = np.zeros(self.size)
        self.gap_sum = self.variance = self.spread = 0.0
        self.rounds = 0
        self.last_rate = np.inf

    def log_weights(self, awake):
        behind = self.gaps - self.gaps[awake].min()
        if self.rate() == np.inf:
            return log(self.prior * (behind == 0))
        return log(self.prior) - self.rate() * behind

    def update(self, losses):
        weights, self.last_rate = self.weights(), self.rate()
        self.charge(mixability_gap(self.prior, self.gaps, self.last_rate, weights, losses))
        self.variance += weights @ instant_regret(weights, losses) ** 2
        self.spread = max(self.spread, np.ptp(losses))
        self.rounds += 1
        self.gaps = self.gaps + (losses - losses.min())
        self.gaps -= self.gaps.min()

    def charge(self, gap):
        self.gap_sum += gap

    def certificate(self):
        return self.gap_sum + np.log(1 / self.prior) / self.last_rate

    def forget(self, discount):
        self.gaps *= discount
        self.gap_sum *= discount


class Hedge(Exponential):
    def __init__(self, prior, eta=None, horizon=None, loss_range=None):
        super().__init__(prior)
        self.eta, self.horizon, self.range = eta, horizon, loss_range or 1.0

    def rate(self):
        if self.eta is not None:
            return self.eta
        if self.horizon is not None:
            return np.sqrt(8 * self.c / self.horizon) / self.range
        return 2 * np.sqrt(self.c / (self.rounds + 1)) / self.range


class WMC(Hedge):
    def __init__(self, prior, eta=1.0):
        super().__init__(prior, eta=eta)


class FollowTheLeader(Exponential):
    changes = 0.0

    def rate(self):
        return np.inf

    def update(self, losses):
        led = self.gaps == 0
        super().update(losses)
        if (self.gaps[led] > 0).any():
            self.changes += np.ptp(losses)

    def certificate(self):
        return np.full(self.size, self.changes)

    def forget(self, discount):
        super().forget(discount)
        self.changes *= discount


class SmallLoss(Exponential):
    def __init__(self, prior, budget=None):
        super().__init__(prior)
        self.budget, self.totals = budget, np.zeros(self.size)

    def rate(self):
        budget = self.totals.min() if self.budget is None else self.budget
        return np.log(1 + np.sqrt(ratio(2 * self.c, budget)))

    def update(self, losses):
        super().update(losses)
        self.totals += losses


class CBMS(Exponential):
    def __init__(self, prior, loss_range=None):
        super().__init__(prior)
        self.range = loss_range

    def rate(self):
        mantissa, exponent = np.frexp(self.spread)
        power = self.spread if mantissa in (0.0, 0.5) else 2.0**exponent
        constant = np.sqrt(2 * (np.sqrt(2) - 1) / (np.e - 2))
        return min(ratio(1, self.range or power), constant * np.sqrt(ratio(self.c, self.variance)))


class HazanKale(Exponential):
    def __init__(self, prior, eta=0.1):
        super().__init__(prior)
        self.eta, self.totals = eta, np.zeros(self.size)

    def rate(self):
        return self.eta

    def update(self, losses):
        mean = self.totals / (self.rounds + 1)
        super().update(losses + 4 * self.eta * (losses - mean) ** 2)
        self.totals += losses

    def certificate(self):
        return None


def hazan_kale_hindsight_rate(losses):
    totals, squares = losses.cumsum(axis=0), (losses**2).cumsum(axis=0)
    variation = squares - totals**2 / np.arange(1, len(losses) + 1)[:, None]
    largest = variation[totals == totals.min(axis=1, keepdims=True)].max()
    return min(0.1, np.sqrt(ratio(np.log(losses.shape[1]), 4 * largest)))


class AdaHedge(Exponential):
    drift = 0.0  # The wrapper sets it before an update that comes late.

    def rate(self):
        return ratio(self.c, self.gap_sum)

    def charge(self, gap):
        self.gap_sum += max(0.0, gap + self.drift)

    def certificate(self):
        return np.full(self.size, 2 * self.gap_sum)


class FlipFlop(Exponential):
    def __init__(self, prior, phi=2.37, alpha=1.243):
        super().__init__(prior)
        self.phi, self.alpha = phi, alpha
        self.flipping, self.flip, self.flop = True, 0.0, 0.0

    def rate(self):
        return np.inf if self.flipping else ratio(self.c, self.flop)

    def charge(self, gap):
        if self.flipping:
            self.flip += gap
            self.flipping = not self.flip > self.phi / self.alpha * self.flop
        else:
            self.flop += gap
            self.flipping = self.flop > self.alpha * self.flip

    def certificate(self):
        return np.full(self.size, self.flip + (self.phi / (self.phi - 1) + 2) * self.flop)

    def forget(self, discount):
        super().forget(discount)
        self.flip *= discount
        self.flop *= discount


class RateGrid(Twin):
    def __init__(self, prior, rates=None, top="flipflop", loss_range=None):
        super().__init__(prior)
        rates = [*2.0 ** np.arange(-8, 9), np.inf] if rates is None else rates
        self.rates = np.array(rates) / (loss_range or 1.0)
        self.gaps = np.zeros(self.size)
        self.regrets = np.zeros((len(rates), self.size))
        uniform = np.full(len(rates), 1 / len(rates))
        self.top = {"flipflop": FlipFlop, "adahedge": AdaHedge}[top](uniform)

    def copies(self):
        scores = [self.gaps == 0 if r == np.inf else np.exp(-r * self.gaps) for r in self.rates]
        weights = self.prior * np.array(scores)
        return weights / weights.sum(axis=1, keepdims=True)

    def log_weights(self, awake):
        return log(self.top.weights() @ self.copies())

    def update(self, losses):
        excess = losses - losses.min()
        # Not `@`: BLAS may round equal rows differently, and the top rule would chase that noise.
        paid = (self.copies() * excess).sum(axis=1)
        self.top.update(paid)
        self.regrets += paid[:, None] - excess
        self.gaps += excess
        self.gaps -= self.gaps.min()

    def certificate(self):
        return self.regrets.min(axis=0) + self.top.certificate().max()

    def forget(self, discount):
        self.gaps *= discount
        self.regrets *= discount
        self.top.forget(discount)


class FixedShare(Twin):
    def __init__(self, prior, eta=1.0, alpha=0.01):
        super().__init__(prior)
        self.eta, self.alpha = eta, alpha
        self.current, self.gap_sum, self.rounds = prior, 0.0, 0

    def log_weights(self, awake):
        return log(self.current)

    def update(self, losses):
        level = np.zeros(self.size)
        self.gap_sum += mixability_gap(self.current, level, self.eta, self.current, losses)
        posterior = self.current * np.exp(-self.eta * (losses - losses.min()))
        self.current = (1 - self.alpha) * posterior / posterior.sum() + self.alpha * self.prior
        self.rounds += 1

    def certificate(self):
        staying = (self.rounds - 1) * np.log(1 - self.alpha)
        return self.gap_sum + (np.log(1 / self.prior) - staying) / self.eta
