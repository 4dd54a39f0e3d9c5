"""What every twin has in common."""

import numpy as np

TWINS = {}


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(values)


def logsumexp(values, axis=None):
    return np.logaddexp.reduce(values, axis=axis)


def ratio(top, bottom):
    """A positive number divided by zero is infinite."""
    return top / bottom if bottom > 0 else np.inf


def instant_regret(weights, losses):
    gaps = losses - losses.min()
    regret = weights @ gaps - gaps
    return np.where(np.abs(regret) <= 1e-12 * gaps.max(), 0.0, regret)


class Twin:
    """A rule. Subclasses give `log_weights`, `update`, and `certificate` and `forget` if any."""

    def __init_subclass__(cls):
        TWINS[cls.__name__] = cls

    def __init__(self, prior):
        self.prior = prior
        self.size = len(prior)
        self.c = np.log(1 / prior.min())

    def log_weights(self, awake):
        """Unnormalised. Logarithms, so that restricting them to the awake never underflows."""
        raise NotImplementedError

    def weights(self, degrees=None):
        degrees = np.ones(self.size) if degrees is None else degrees
        scores = self.log_weights(degrees > 0) + log(degrees)
        if scores.max() == -np.inf:
            scores = log(self.prior * degrees)
        weights = np.exp(scores - scores.max())
        return weights / weights.sum()

    def certificate(self):
        """An upper bound on the regret to each expert, or None."""
        return

    def forget(self, discount):
        raise NotImplementedError(f"{type(self).__name__} cannot forget")
