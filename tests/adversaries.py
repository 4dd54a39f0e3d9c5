"""Adversaries that try to push a run's regret past its bound.

A move is one round: a value in [0, 1] for each expert, how awake each is, and an outcome.
A game turns moves into each expert's regret, worked out here from the weights, and its bound.
"""

import numpy as np
from rule_forms import keywords

import hedgerow as hr


def random_moves(rng, rounds, experts):
    """Mostly extremes, with some values of every size."""
    shape = (rounds, 2 * experts + 1)
    small = rng.random(shape) ** rng.choice([1, 8])
    moves = np.where(rng.random(shape) < 0.7, rng.random(shape) < rng.uniform(0.2, 0.8), small)
    moves[np.arange(rounds), experts + rng.integers(experts, size=rounds)] = 1
    return moves


def _split(moves, modes):
    values, degrees = np.split(moves[:, :-1], 2, axis=1)
    return values, degrees if "sleeping" in modes else np.ones_like(values), moves[:, -1]


def _claims(run, instant, degrees, discount):
    """Ordinary and discounted regrets beside their bounds, for the experts that woke."""
    if run.bounds is None:
        return np.empty((2, 0))
    fading = discount ** np.arange(len(instant))[::-1]
    regrets = np.array([np.ones(len(instant)), fading]) @ (degrees * instant)
    bounds = np.vstack([run.bounds, run.discounted_bounds])
    woke = degrees.any(axis=0)
    return np.array([regrets[:, woke].ravel(), bounds[:, woke].ravel()])


def loss_game(rule, modes):
    def play(moves):
        losses, degrees, _ = _split(moves, modes)
        options = keywords(modes, losses.shape[1])
        run = hr.allocate(losses, rule, awake=degrees, **options)
        paid = (run.weights * losses).sum(axis=1, keepdims=True)
        return _claims(run, paid - losses, degrees, options.get("discount", 1.0))

    return play


def forecast_game(rule, modes, scale=1.0):
    """Absolute loss keeps both the losses and their linearised form within a range of `scale`."""

    def play(moves):
        values, degrees, outcomes = _split(moves, modes)
        values, outcomes, awake = scale * values, scale * outcomes, degrees > 0.5
        options = keywords(modes, values.shape[1])
        run = hr.combine(
            np.where(awake, values, np.nan),
            outcomes,
            rule=rule,
            loss="absolute",
            gradient="gradient" in modes,
            **options,
        )
        instant = abs(run.forecast - outcomes)[:, None] - abs(values - outcomes[:, None])
        return _claims(run, instant, awake, options.get("discount", 1.0))

    return play


def overshoot(claims):
    """How far the worst regret passes its bound, beyond rounding; negative if none does."""
    regrets, bounds = claims
    return np.max(regrets - bounds - 1e-8 * (1 + np.abs(bounds)), initial=-np.inf)


def random_attack(game, rng, runs=6):
    """The worst overshoot over random runs of several sizes."""
    sizes = [(rng.choice([1, 3, 20, 300]), rng.integers(2, 8)) for _ in range(runs)]
    return max(overshoot(game(random_moves(rng, *size))) for size in sizes)


def greedy_attack(game, rng, rounds=10, choices=4):
    """The worst overshoot while adding, each round, the move that comes nearest to the bound."""
    experts = rng.integers(2, 5)
    moves, worst = random_moves(rng, 1, experts), -np.inf
    for _ in range(rounds):
        options = [np.vstack([moves, move]) for move in random_moves(rng, choices, experts)]
        claims = [game(option) for option in options]
        worst = max(worst, *map(overshoot, claims))
        pressure = [np.max(regret / (abs(bound) + 0.01), initial=0) for regret, bound in claims]
        moves = options[np.argmax(pressure)]
    return worst
