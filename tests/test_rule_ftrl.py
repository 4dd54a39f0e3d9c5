"""FTRL: its limits, its bound against the best mix within them, and a user's regulariser."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize

import hedgerow as hr

LOSSES = np.random.default_rng(0).random((40, 5)) * [0.3, 0.8, 1, 1, 2]
LIMITS = {"lower": (0, 0.1, 0, 0.05, 0.02), "upper": (0.45, 1, 0.3, 0.3, 0.02)}
PRIOR = np.array([0.1, 0.2, 0.3, 0.15, 0.25])


class Entropy(hr.FTRL):
    @staticmethod
    def slope(weight, prior):
        return math.log(weight / prior)


class Tsallis(hr.FTRL):
    @staticmethod
    def slope(weight, prior):
        return -math.sqrt(prior / weight)


def test_with_entropy_and_a_rate_it_is_hedge():
    losses = np.vstack([np.tile([0, 900, 901], (5, 1)), [np.nan, 0, 0]])
    for table in (LOSSES, losses):
        ours, hedge = (hr.allocate(table, rule(eta=0.7)) for rule in (hr.FTRL, hr.Hedge))
        assert_allclose(ours.weights, hedge.weights, atol=1e-15)


@pytest.mark.parametrize(
    ("rule", "penalty"),
    [
        (hr.FTRL(eta=0.3, **LIMITS), lambda w: w @ np.log(w / PRIOR + 1e-300)),
        (hr.FTRL(regulariser="square", eta=0.3, **LIMITS), lambda w: (w - PRIOR) @ (w - PRIOR) / 2),
        (Tsallis(eta=0.3, **LIMITS), lambda w: -2 * np.sqrt(w * PRIOR).sum()),
    ],
)
def test_no_allowed_weights_have_a_lower_objective(rule, penalty):
    played = hr.allocate(LOSSES, rule, prior=PRIOR).weights
    assert (played >= np.array(LIMITS["lower"]) - 1e-12).all()
    assert (played <= np.array(LIMITS["upper"]) + 1e-12).all()
    for row in (0, 1, 5, 39):

        def objective(weights, past=LOSSES[:row]):
            return 0.3 * (past @ weights).sum() + penalty(weights)

        sums_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
        bounds = list(zip(*LIMITS.values(), strict=True))
        start = [0.3, 0.3, 0.19, 0.19, 0.02]
        found = minimize(objective, start, bounds=bounds, constraints=sums_to_one, tol=1e-12)
        assert objective(played[row]) == pytest.approx(found.fun, abs=1e-6)


@pytest.mark.parametrize("limits", [{}, LIMITS, {"upper": 0.2}, {"upper": (0, 1, 1, 1, 1)}])
@pytest.mark.parametrize("eta", [None, 1e4])
def test_an_own_regulariser_plays_as_the_same_built_in_one(limits, eta):
    runs = [
        hr.allocate(LOSSES, rule(eta=eta, **limits), prior=PRIOR) for rule in (Entropy, hr.FTRL)
    ]
    assert_allclose(runs[0].weights, runs[1].weights, atol=1e-9)
    assert runs[0].bound is None


def test_a_job_with_an_own_regulariser_resumes(tmp_path):
    outcomes, rule = LOSSES.mean(axis=1) ** 2, Tsallis(**LIMITS)
    hr.combine(LOSSES[:20], outcomes[:20], rule=rule).save(tmp_path / "job")
    rest = hr.combine(LOSSES[20:], outcomes[20:], resume=tmp_path / "job")
    assert_allclose(rest.forecast, hr.combine(LOSSES, outcomes, rule=rule).forecast[20:])


@pytest.mark.parametrize("regulariser", ["entropy", "square"])
@pytest.mark.parametrize("eta", [None, 0.2])
def test_the_bound_against_the_best_mix_within_the_limits(regulariser, eta):
    rule, random = hr.FTRL(regulariser=regulariser, eta=eta, **LIMITS), np.random.default_rng(1)
    for spite in (0, 0.5, 1):
        live, losses, paid = hr.Allocator(rule, 5), np.empty((150, 5)), 0.0
        for row in losses:
            on_the_heavy = live.weights > np.median(live.weights)
            row[:] = on_the_heavy if random.random() < spite else random.random(5) < PRIOR
            paid += live.update(row)
        bounds = list(zip(*LIMITS.values(), strict=True))
        best = linprog(losses.sum(axis=0), A_eq=np.ones((1, 5)), b_eq=[1], bounds=bounds).fun
        largest, squares = np.log(5), (np.ptp(losses, axis=1) ** 2).sum() / 4
        if regulariser == "square":
            largest, squares = 0.4, 5 * losses.var(axis=1).sum()
        promised = (2.3 * largest**0.5 + 5) * squares**0.5
        promised = largest / eta + eta * squares / 2 if eta else promised
        certified = live.bound - (best - losses.sum(axis=0).min())
        assert paid - best <= certified <= promised + 1e-9


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ({"upper": 0.1}, "No weights of 5 experts sum to 1"),
        ({"lower": 0.3}, "No weights of 5 experts sum to 1"),
        ({"lower": 0.1, "upper": (1, 1, 1, 1, 0.05)}, "No weights"),
        ({"upper": [0.5, 0.5]}, "2 upper limits, but there are 5 experts"),
    ],
)
def test_limits_that_cannot_be_met_are_refused(limits, words):
    with pytest.raises(hr.HedgerowError, match=words):
        hr.allocate(LOSSES, hr.FTRL(**limits))
