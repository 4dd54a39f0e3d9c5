"""Twins of the voting rules. Advice and outcomes are -1 or +1.

Each returns every round's weights and vote, and the bound on the vote's mistakes.
"""

import numpy as np


def vote(weights, advice):
    return 1 if weights @ advice >= -1e-12 else -1


def halving(advice, outcomes):
    size = advice.shape[1]
    alive, restarts, weights, votes = np.ones(size, bool), 0, [], []
    for said, outcome in zip(advice, outcomes, strict=True):
        weights.append(alive / alive.sum())
        votes.append(vote(weights[-1], said))
        alive = alive & (said == outcome)
        if not alive.any():
            alive, restarts = np.ones(size, bool), restarts + 1
    return np.array(weights), np.array(votes), (restarts + 1) * np.floor(np.log2(size)) + restarts


def weighted_majority(advice, outcomes, eta=None):
    eta = np.log(2) if eta is None else eta
    size = advice.shape[1]
    counts, weights, votes = np.zeros(size, int), [], []
    for said, outcome in zip(advice, outcomes, strict=True):
        scores = np.exp(-eta * (counts - counts.min()))
        weights.append(scores / scores.sum())
        votes.append(vote(weights[-1], said))
        if votes[-1] != outcome:
            counts += said != outcome
    best = (advice != outcomes[:, None]).sum(axis=0).min()
    bound = (eta * best + np.log(size)) / np.log(2 / (1 + np.exp(-eta)))
    return np.array(weights), np.array(votes), bound
