"""The oracles against brute force, general-purpose solvers and published figures."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from twins import LOSSES

import hedgerow as hr
from hedgerow.losses import as_loss

KINKED = ["absolute", "percentage", "pinball:quantile=0.9"]
VALUES = {name: value for name, (value, _) in LOSSES.items()} | {
    "brier": lambda x, y: (x - y) ** 2,
    "log": lambda x, y: -np.log(np.where(y == 1, x, 1 - x)),
    "log_wealth": lambda x, y: -np.log(x),
}
GRID = np.array([(a, b, 100 - a - b) for a in range(101) for b in range(101 - a)]) / 100


def sample(loss, rows=60, experts=3, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=rows)
    forecasts = signal[:, None] + rng.normal(rng.normal(0, 0.5, experts), 1, (rows, experts))
    if loss in ("log", "brier"):
        return 1 / (1 + np.exp(-forecasts)), 1.0 * (signal > 0)
    return 10 + forecasts, 10 + signal


def linear_programme(forecasts, outcomes, loss, convex):
    rows, experts = forecasts.shape
    over, under = (VALUES[loss](outcomes + side, outcomes) for side in (1, -1))
    equations = np.hstack([forecasts, -np.eye(rows), np.eye(rows)])
    if convex:
        equations = np.vstack([equations, np.arange(experts + 2 * rows) < experts])
    solved = linprog(
        np.concatenate([np.zeros(experts), over, under]),
        A_eq=equations,
        b_eq=np.append(outcomes, [1] * convex),
        bounds=[(0 if convex else None, None)] * experts + [(0, None)] * (2 * rows),
    )
    return solved.fun / rows


@pytest.mark.parametrize("loss", VALUES)
@pytest.mark.parametrize("sleepers", [False, True])
def test_no_point_of_a_grid_beats_the_convex_mix(loss, sleepers):
    forecasts, outcomes = sample(loss)
    if sleepers:
        forecasts[::3, 0] = forecasts[::4, 1] = np.nan
    awake, said = ~np.isnan(forecasts), np.nan_to_num(forecasts)
    best = hr.hindsight(forecasts, outcomes, loss=loss).convex
    on_grid = VALUES[loss]((GRID + 1e-9) @ said.T / ((GRID + 1e-9) @ awake.T), outcomes)
    assert best.loss <= on_grid.mean(axis=1).min() + 1e-8
    assert best.exact != sleepers
    assert best.weights.min() >= 0
    assert best.weights.sum() == pytest.approx(1)
    assert_allclose(best.forecast, said @ best.weights / (awake @ best.weights))
    assert best.loss == pytest.approx(VALUES[loss](best.forecast, outcomes).mean())


@pytest.mark.parametrize("loss", ["square", "brier", "log", "log_wealth"])
@pytest.mark.parametrize("shape", [(300, 40), (15, 40)])
def test_no_expert_improves_a_smooth_convex_mix(loss, shape):
    forecasts, outcomes = sample(loss, *shape)
    best = hr.hindsight(forecasts, outcomes, loss=loss).convex
    slopes = as_loss(loss).gradient(best.forecast, outcomes) @ forecasts / len(outcomes)
    assert slopes @ best.weights - slopes.min() < 1e-7


@pytest.mark.parametrize("loss", KINKED)
@pytest.mark.parametrize("shape", [(150, 20), (10, 20), (1, 2), (30, 1)])
def test_kinked_mixes_match_a_linear_programme(loss, shape):
    forecasts, outcomes = sample(loss, *shape)
    best = hr.hindsight(forecasts, outcomes, loss=loss)
    for oracle, convex in [(best.convex, True), (best.linear, False)]:
        expected = linear_programme(forecasts, outcomes, loss, convex)
        assert oracle.loss == pytest.approx(expected, rel=1e-7, abs=1e-10)


@pytest.mark.parametrize("loss", ["square", *KINKED])
def test_the_linear_mix_recovers_an_exact_formula(loss):
    forecasts, _ = sample(loss)
    best = hr.hindsight(forecasts, forecasts @ [2, -1.5, 0.25], loss=loss).linear
    assert_allclose(best.weights, [2, -1.5, 0.25], atol=1e-9)


@pytest.mark.parametrize("loss", ["square", *KINKED])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_twins_and_wild_experts_do_not_disturb_the_mixes(loss, scale):
    forecasts, outcomes = sample(loss)
    plain = hr.hindsight(forecasts, outcomes, loss=loss)
    crowd = np.c_[forecasts, forecasts, np.full(len(outcomes), np.nan)]
    scaled = hr.hindsight(scale * crowd, scale * outcomes, loss=loss)
    assert_allclose(scaled.convex.forecast / scale, plain.convex.forecast, rtol=1e-5)
    assert_allclose(scaled.linear.forecast / scale, plain.linear.forecast, rtol=1e-5)
    assert scaled.convex.weights[-1] == 0
    wild = hr.hindsight(np.c_[forecasts, 1e12 * outcomes[::-1]], outcomes, loss=loss)
    assert wild.convex.loss <= plain.convex.loss * (1 + 1e-8)


@pytest.mark.parametrize("loss", ["square", "absolute", "log"])
def test_a_perfect_expert_is_every_oracle(loss):
    forecasts, outcomes = sample(loss)
    forecasts[:, 1] = outcomes
    best = hr.hindsight(forecasts, outcomes, loss=loss)
    assert_allclose(best.convex.weights, [0, 1, 0], atol=1e-9)
    assert_array_equal(best.expert.weights, [0, 1, 0])
    assert_array_equal(best.switching(3).path, 1)


def test_log_loss_survives_experts_that_are_certain_and_wrong():
    forecasts = [[1, 0, 1], [0, 1, 0], [1, 0, 0], [1, 0, 1], [1, 1, 1]]
    best = hr.hindsight(forecasts, [1, 1, 1, 1, 0], loss="log").convex
    assert_allclose(best.weights, [0.75, 0.25, 0], atol=1e-6)


def test_an_own_loss_is_searched():
    forecasts, outcomes = sample("square", experts=8)
    own = hr.Loss(lambda x, y: (x - y) ** 2, lambda x, y: 2 * (x - y))
    found = hr.hindsight(forecasts, outcomes, loss=own).convex
    assert found.loss == pytest.approx(hr.hindsight(forecasts, outcomes).convex.loss)
    assert not found.exact


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=5), elements=st.integers(-3, 3)),
    st.integers(0, 4),
)
def test_the_best_sequence_matches_brute_force(losses, switches):
    rounds, experts = losses.shape
    paths = np.array(list(product(range(experts), repeat=rounds)))
    allowed = paths[np.count_nonzero(np.diff(paths), axis=1) <= switches]
    best = hr.hindsight(losses).switching(switches)
    assert np.count_nonzero(np.diff(best.path)) <= switches
    assert best.losses.sum() == losses[np.arange(rounds), allowed].sum(axis=1).min()


@pytest.mark.parametrize("switches", [0, 1, 7, 60, 10**9])
def test_the_best_sequence_matches_the_plain_recursion(switches):
    losses = np.random.default_rng(0).random((400, 6))
    costs = np.zeros((min(switches, 400) + 1, 6))
    for row in losses:
        costs[1:] = np.minimum(costs[1:], costs[:-1].min(axis=1, keepdims=True))
        costs += row
    best = hr.hindsight(losses).switching(switches)
    assert np.count_nonzero(np.diff(best.path)) <= switches
    assert losses[np.arange(400), best.path].sum() == pytest.approx(costs.min())


def test_sequences_follow_time_within_each_series_whatever_the_order_of_rows():
    time = np.tile(np.arange(10), 2)
    early = (time < 5) == np.repeat([True, False], 10)
    table = pl.DataFrame(
        {
            "time": time,
            "series": ["n"] * 10 + ["s"] * 10,
            "y": 0.0,
            "a": 1.0 - early,
            "b": early * 1.0,
        }
    ).sample(fraction=1, shuffle=True, seed=0)
    best = hr.hindsight(table).switching(1)
    assert best.loss == 0
    assert_array_equal(best.path, table["a"])


def test_an_expert_cannot_win_by_sleeping_through_the_hard_rows():
    forecasts = np.array([[1, 0, 2], [5, np.nan, 9], [5, np.nan, 9], [np.nan] * 3, [1, 1, 1]])
    best = hr.hindsight(forecasts, [0, 0, 0, 0, np.nan], loss="absolute")
    assert_array_equal(best.expert.weights, [1, 0, 0])
    assert_array_equal(best.expert.losses, [1, 5, 5, np.nan, np.nan])
    assert_array_equal(best.switching(1).path, [1, 0, 0, -1, -1])


def test_votes_have_an_expert_and_a_sequence_but_no_mix():
    votes = [["spam", "ham"], ["spam", "ham"], ["ham", "spam"], ["spam", "ham"]]
    outcomes = ["spam", "spam", "ham", "ham"]
    best = hr.hindsight(votes, outcomes, loss="zero_one")
    assert best.expert.loss == 0.25
    assert list(best.switching(1).forecast) == outcomes
    with pytest.raises(hr.HedgerowError, match="zero_one"):
        _ = best.convex


@pytest.mark.parametrize("loss", ["log", "brier"])
def test_classes(loss):
    rng = np.random.default_rng(0)
    forecasts, outcomes = rng.dirichlet([2] * 4, (50, 3)), rng.integers(4, size=50)
    mixes, happened = np.einsum("gk,rkc->grc", GRID, forecasts), np.eye(4)[outcomes]
    each = -np.log(mixes) * happened if loss == "log" else (mixes - happened) ** 2
    best, on_grid = hr.hindsight(forecasts, outcomes, loss=loss), each.sum(axis=2).mean(axis=1)
    assert on_grid.min() - 1e-4 < best.convex.loss <= on_grid.min() + 1e-12
    assert best.expert.loss == pytest.approx(on_grid[GRID.max(axis=1) == 1].min())
    assert_allclose(best.convex.forecast.sum(axis=1), 1)


def test_quantiles():
    (centres, outcomes), levels = sample("square"), np.array([0.1, 0.5, 0.8])
    forecasts = centres[:, :, None] + np.outer([0.5, 1, 2], [-1, 0, 1])
    errors = np.einsum("gk,rkc->grc", GRID, forecasts) - outcomes[:, None]
    on_grid = (((errors > 0) - levels) * errors).mean(axis=(1, 2)).min()
    assert (
        on_grid - 1e-3 < hr.hindsight(forecasts, outcomes, quantiles=levels).convex.loss <= on_grid
    )


@pytest.mark.parametrize("delay", [0, 3])
def test_the_best_rate_is_found_under_the_given_timing(delay):
    losses, rates = np.random.default_rng(1).random((200, 3)), [0.01, 0.5, 4, np.inf]
    means = [hr.allocate(losses, hr.Hedge(eta=eta), delay=delay).loss.mean() for eta in rates]
    best = hr.hindsight(losses, delay=delay).rate(rates)
    assert (best.eta, best.loss) == (rates[np.argmin(means)], min(means))


def test_of_equal_rates_the_largest_is_chosen():
    assert hr.hindsight(np.ones((5, 2))).rate().eta == np.inf


def test_the_default_rates_follow_the_units():
    forecasts, outcomes = sample("square")
    plain, large = (hr.hindsight(s * forecasts, s * outcomes).rate() for s in (1, 1024))
    assert large.eta == plain.eta / 1024**2
    assert_allclose(large.forecast, 1024 * plain.forecast)


def test_printing_lists_only_the_oracles_that_exist():
    assert "linear" in str(hr.hindsight(*sample("square")))
    assert "linear" not in str(hr.hindsight(*sample("log"), loss="log"))
    assert "convex" not in str(hr.hindsight(np.eye(3)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hr.hindsight(np.eye(2)).switching(-1), "switches"),
        (lambda: hr.hindsight(np.eye(2)).rate([]), "at least one"),
        (lambda: hr.hindsight(np.eye(2)).rate([-1]), "eta"),
        (lambda: hr.hindsight(np.eye(2)).linear, "needs forecasts"),
        (lambda: hr.hindsight(np.eye(2), loss="square"), "bare losses"),
        (lambda: hr.hindsight(np.eye(2), [1, 0], bare=True), "leave y out"),
        (lambda: hr.hindsight(np.eye(2), [1, 0], los="log"), "Did you mean 'loss'"),
        (lambda: hr.hindsight(np.eye(2), [1, 0], loss="log").linear, "no best linear"),
        (lambda: hr.hindsight(np.eye(2), [np.nan, np.nan]), "nothing can be scored"),
        (lambda: hr.hindsight([[1, 2], [np.inf, 1]], [1, 0]), "Row 2"),
        (lambda: hr.hindsight(np.ones((2, 5001)), [1, 0]).convex, "at most 5,000"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(hr.HedgerowError, match=message):
        call()


def test_the_convex_mix_matches_the_published_ones(shared):
    for row in pl.read_csv(shared / "expected/accuracy.csv").iter_rows(named=True):
        table = pl.read_csv(shared / f"data/{row['set']}.csv", infer_schema_length=None)
        best = hr.hindsight(table, "y", loss=row["loss"]).convex
        assert 0.99 < best.loss / row["best_fixed_mix"] <= 1.001, row["set"]


def test_the_best_constant_portfolio(shared):
    ratios = pl.read_csv(shared / "data/nyse_o.csv", infer_schema_length=None).drop("time")
    scores = hr.compare(ratios, np.ones(len(ratios)), loss="log_wealth", rules=[]).scores
    wealth = {name: np.exp(-len(ratios) * loss).round(1) for name, loss in scores.items()}
    assert (wealth["best convex mix"], wealth["mean"], wealth["best expert"]) == (250.6, 27.1, 54.1)
