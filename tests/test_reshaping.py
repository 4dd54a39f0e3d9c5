"""The last layer of `Auto` on quantiles: each part against its twin, then what the whole is for."""

from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from twins import quantiles as twins

import hedgerow as hr
from hedgerow.stack import ErrorQuantile, LevelWeights, LinearPool, Mean, Recalibration

LEVELS = np.array([0.025, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 0.975])
SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])


def experts(rows, shifts, widths, noise=0.0, asleep=0.0, seed=0):
    """Normal forecasts of an outcome whose own width is 1. The first expert never sleeps."""
    random, centre = np.random.default_rng(seed), 50 + 5 * np.sin(np.arange(rows) / 9)
    centres = centre[:, None] + shifts + random.normal(0, noise, (rows, len(shifts)))
    centres[:, 1:][random.random((rows, len(shifts) - 1)) < asleep] = np.nan
    return centres[..., None] + np.outer(widths, SCORES), centre + random.normal(size=rows)


def loss(forecast, y):
    return twins.pinball(forecast, y[:, None], LEVELS).mean()


def alone(reshaping, x, y):
    """With so large a prior, a reshaping that does well has all the weight."""
    rule = hr.Stack(members=[Mean()], corrections=[reshaping(prior=1e200)], screen=None)
    return hr.combine(x, y, quantiles=LEVELS, rule=rule).forecast


def test_level_weights_match_their_twin():
    x, y = experts(150, [0, 2, 4, 1], [1, 2, 1, 4], noise=0.3, asleep=0.2)
    assert_allclose(alone(LevelWeights, x, y), np.sort(twins.level_weights(x, y, LEVELS)))


def test_the_linear_pool_matches_its_twin():
    x, y = experts(150, [0, 2, 4, 1], [1, 2, 1, 4], noise=0.3, asleep=0.2)
    errors = np.abs(alone(LinearPool, x, y) - twins.linear_pool(x, y, LEVELS))[1:]
    assert errors.mean() < 0.03 and errors.max() < 0.4


def test_recalibration_matches_its_twin():
    x, y = experts(150, [0, 0], [0.2, 0.3], noise=0.1)
    twin = twins.recalibration(x.mean(axis=1), y, LEVELS)
    assert_allclose(alone(Recalibration, x, y), np.sort(twin))


def test_a_first_forecast_is_the_plain_average():
    result = hr.combine([[[5, 8, 11], [10, 13, 16]]], [9], quantiles=[0.1, 0.5, 0.9])
    assert_allclose(result.forecast, [[7.5, 10.5, 13.5]])


@pytest.mark.parametrize("width", [0.2, 1, 4])
def test_experts_who_are_all_too_sure_or_too_vague_are_recalibrated(width):
    x, y = experts(1000, [0, 0, 0], [width] * 3, noise=0.1)
    result, ideal = hr.combine(x, y, quantiles=LEVELS), experts(1000, [0], [1])[0][:, 0]
    assert result.scores["hedgerow coverage-80"] == pytest.approx(0.8, abs=0.04)
    assert result.scores["hedgerow"] < 1.06 * loss(ideal, y)


def test_each_side_follows_the_expert_who_is_right_there():
    ideal, y = experts(1000, [0], [1])
    x = ideal + 4 * np.array([np.maximum(SCORES, 0), np.minimum(SCORES, 0)])
    assert hr.combine(x, y, quantiles=LEVELS).scores["hedgerow"] < 1.05 * loss(ideal[:, 0], y)
    assert loss(x.mean(axis=1), y) > 1.3 * loss(ideal[:, 0], y)


def test_a_stack_has_only_the_parts_that_it_is_given():
    x, y = experts(100, [0, 2], [0.3, 0.3])
    for rule in (hr.Stack(members=[Mean()]), hr.Auto(members=[Mean()], convex=True)):
        assert_allclose(hr.combine(x, y, quantiles=LEVELS, rule=rule).forecast, x.mean(axis=1))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("timing", [{}, {"block": 5, "delay": 2}])
def test_the_guarantee_holds_through_the_last_layer(seed, timing):
    random = np.random.default_rng(seed)
    x, y = experts(300, random.normal(0, 2, 4), random.uniform(0.1, 3, 4), 0.5, 0.3, seed)
    y += 4 * np.sign(np.sin(np.arange(300) / (1 + 5 * seed)))
    account = hr.stack.account(hr.combine(x, y, quantiles=LEVELS, **timing))
    assert (account.regret <= account.bound).all()


def test_units_and_the_order_of_experts_do_not_matter():
    x, y = experts(200, [0, 3, -3], [1, 0.3, 0.3], noise=0.3, asleep=0.2)
    plain = hr.combine(x, y, quantiles=LEVELS).forecast
    assert_allclose(
        hr.combine(x[:, ::-1] * 1e-6, y * 1e-6, quantiles=LEVELS).forecast, plain * 1e-6
    )


def test_counts_stay_counts_though_most_quantiles_are_zero():
    random = np.random.default_rng(0)
    x = np.maximum(np.round(random.normal(0, 0.5, (400, 4, 1)) + 0.6 * SCORES), 0)
    y = random.poisson(0.6, 400).astype(float)
    forecast = hr.combine(x, y, quantiles=LEVELS).forecast
    assert forecast.min() == 0 and loss(forecast, y) < loss(x.mean(axis=1), y)


@pytest.mark.parametrize("level", [0.05, 0.3, 0.95])
@pytest.mark.parametrize("already", [False, True], ids=["points", "quantiles"])
def test_pinball_loss_gives_its_quantile(level, already):
    random, score = np.random.default_rng(0), NormalDist().inv_cdf(level)
    signal = 20 + np.sin(np.arange(4000) / 9)
    x = signal[:, None] + random.normal(already * score, 0.1, (4000, 3))
    y = signal + random.normal(size=4000)
    result = hr.combine(x, y, loss=f"pinball:quantile={level}")
    assert np.mean(y <= result.forecast) == pytest.approx(level, abs=0.02)
    assert result.scores["hedgerow"] < 1.05 * twins.pinball(signal + score, y, level).mean()


@pytest.mark.parametrize(
    "make",
    [
        lambda: LevelWeights(bandwidth=0),
        lambda: LinearPool(power=1.5),
        lambda: Recalibration(scope="world"),
        lambda: ErrorQuantile(around="median"),
    ],
)
def test_bad_parameters_are_refused(make):
    with pytest.raises(hr.HedgerowError):
        make()


def test_the_upper_quantile_of_german_prices(shared):
    table = pl.read_csv(shared / "data" / "price_de.csv")
    result = hr.combine(table, loss="pinball:quantile=0.95", block=24)
    assert np.mean(table["y"].to_numpy() <= result.forecast) == pytest.approx(0.95, abs=0.015)
    assert result.scores["hedgerow"] <= 0.5


def test_french_load_as_five_levels(shared):
    table = pl.read_csv(shared / "data" / "load_france.csv")
    x = table.drop("time", "y").to_numpy().reshape(len(table), 13, 5)
    result = hr.combine(x, table["y"].to_numpy(), quantiles=[0.05, 0.1, 0.5, 0.9, 0.95])
    assert result.scores["hedgerow"] <= 198
