"""Twins of the wrappers: forecasts, gradients, sleepers, forgetting and late outcomes."""

from types import SimpleNamespace

import numpy as np

from twins.base import TWINS

# Value and subgradient.
LOSSES = {
    "square": (lambda x, y: (x - y) ** 2, lambda x, y: 2 * (x - y)),
    "absolute": (lambda x, y: abs(x - y), lambda x, y: np.sign(x - y)),
    "percentage": (lambda x, y: abs((x - y) / y), lambda x, y: np.sign(x - y) / abs(y)),
    "pinball:quantile=0.9": (lambda x, y: ((y < x) - 0.9) * (x - y), lambda x, y: (y < x) - 0.9),
}


def play(name, parameters, degrees, judge, prior=None, discount=1.0, delay=0):
    """Run a twin. `judge(t, weights)` gives the losses it is fed, and the true instant regrets.

    `delay` is one number or one for each round. The result holds every round's weights, and
    after each arrival the (discounted) regret to each expert and the certificate.
    """
    rounds, size = degrees.shape
    prior = np.ones(size) if prior is None else np.asarray(prior, float)
    twin = TWINS[name](prior / prior.sum(), **parameters)
    arrival = np.minimum(np.arange(rounds) + delay, rounds)
    weights = np.full((rounds, size), np.nan)
    regret, drift, regrets, certificates = np.zeros(size), 0.0, [], []
    for now in range(rounds + 1):
        if now < rounds and degrees[now].any():
            weights[now] = twin.weights(degrees[now])
        for t in np.flatnonzero((arrival == now) & degrees.any(axis=1)):
            awake = degrees[t] > 0
            losses, instant = (np.where(awake, part, 0.0) for part in judge(t, weights[t]))
            paid = weights[t] @ losses
            fed = degrees[t] * losses + (1 - degrees[t]) * paid
            late = paid - twin.weights() @ fed if np.any(delay) else 0.0
            if name == "AdaHedge":
                twin.drift = late
            else:
                drift += late
            twin.update(fed)
            regret = discount * regret + degrees[t] * instant
            regrets.append(regret)
            certificates.append(twin.certificate())
            if certificates[-1] is not None:
                certificates[-1] = certificates[-1] + drift
            if discount < 1:
                twin.forget(discount)
    certified = twin.certificate() is not None and not (discount < 1 and np.any(delay))
    return SimpleNamespace(
        weights=weights,
        regrets=np.array(regrets),
        certificates=np.array(certificates) if certified else None,
        twin=twin,
    )


def allocate(name, parameters, losses, degrees=None, **modes):
    """Bare losses; NaN is an expert asleep."""
    degrees = ~np.isnan(losses) * (1.0 if degrees is None else degrees)

    def judge(t, weights):
        return losses[t], np.nansum(weights * losses[t]) - losses[t]

    run = play(name, parameters, degrees, judge, **modes)
    run.loss = np.nansum(run.weights * losses, axis=1)
    return run


def combine(name, parameters, forecasts, outcomes, loss="square", gradient=True, **modes):
    """Forecasts and outcomes; NaN is an expert asleep."""
    value, slope = LOSSES[loss]

    def judge(t, weights):
        said, y = forecasts[t], outcomes[t]
        mix = np.nansum(weights * said)
        fed = slope(mix, y) * (said - mix) if gradient else value(said, y)
        return fed, value(mix, y) - value(said, y)

    run = play(name, parameters, ~np.isnan(forecasts) * 1.0, judge, **modes)
    run.forecast = (run.weights * np.nan_to_num(forecasts)).sum(axis=1)
    return run
