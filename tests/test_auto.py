"""What `Auto` promises: its twin's numbers, its invariances, its limits and its guarantee."""

import numpy as np
import polars as pl
import pytest
from twins import auto as twin
from worlds import as_table, panel, seasonal, with_sleepers

import hedgerow as hr

LOSSES = ["square", "absolute", "pinball:quantile=0.8"]


def awkward_panel():
    """Three series of unlike sizes, with sleepers, a bias, a wild expert and an outlier."""
    forecasts, outcomes = panel(3, steps=120, level=12)
    outcomes[:, 0] += 3
    outcomes[70, 1] += 500
    forecasts[40:50, 2, 0] += 1e4
    sizes = np.array([1, 1e3, 1e-2])
    return with_sleepers(forecasts) * sizes[:, None], outcomes * sizes


def counts(seed):
    """Small whole numbers, which tie all the time."""
    random = np.random.default_rng(seed)
    forecasts = random.poisson(1, (60, 2, 2 + seed % 4)).astype(float)
    return with_sleepers(forecasts, 0.2), random.poisson(1, (60, 2)).astype(float)


@pytest.mark.parametrize("loss", ["square", "absolute"])
@pytest.mark.parametrize(("block", "delay"), [(1, 0), (1, 3), (4, 1)])
def test_auto_matches_its_twin_and_keeps_its_guarantee(loss, block, delay):
    forecasts, outcomes = awkward_panel()
    combined, weights, regret = twin.run(forecasts, outcomes, loss, block, delay)
    options = {"loss": loss, "block": block, "delay": delay, "rule": hr.Auto(screen=None)}
    result = hr.combine(as_table(forecasts, outcomes), **options)
    np.testing.assert_allclose(result.weights, weights, atol=1e-8)
    np.testing.assert_allclose(result.forecast, combined, rtol=1e-7, atol=1e-9)
    account = hr.stack.account(result)
    assert (regret <= account.regret[0] + 1e-6).all()
    assert (account.regret <= account.bound).all()
    assert result.bound is None


@pytest.mark.parametrize(("experts", "steps"), [(2, 40), (96, 40), (97, 40), (45, 1100)])
def test_auto_matches_its_twin_on_either_side_of_the_regression_s_limits(experts, steps):
    random = np.random.default_rng(experts)
    outcomes = 10 + random.normal(size=(steps, 1))
    forecasts = outcomes[..., None] + random.normal(0.5, 1, (steps, 1, experts))
    combined, weights, _ = twin.run(forecasts, outcomes, "square", 1, 0)
    result = hr.combine(forecasts[:, 0], outcomes[:, 0], rule=hr.Auto(screen=None))
    np.testing.assert_allclose(result.weights, weights, atol=1e-8)
    np.testing.assert_allclose(result.forecast, combined, rtol=1e-7)


@pytest.mark.parametrize("delay", [0, 5])
def test_the_bound_grows_slowly_against_outcomes_chosen_to_hurt(delay):
    random, live, forecasts, outcomes = np.random.default_rng(0), hr.Combiner(), [], []
    for step in range(3000):
        forecasts.append(random.normal(size=4))
        guess = live.predict(forecasts[-1], key=step)
        outcomes.append(guess + 2 * np.sign(forecasts[-1].mean() - guess))
        if step >= delay:
            live.update(outcomes[step - delay], key=step - delay)
    account = hr.stack.account(hr.combine(np.array(forecasts), outcomes, delay=delay))
    assert 0 < account.regret[0, 0] <= account.bound[0, 0] < 2 * np.sqrt(3000)


@pytest.mark.parametrize("loss", [*LOSSES, "percentage"])
def test_weights_and_offset_reproduce_the_forecast(loss):
    forecasts, outcomes = awkward_panel()
    result = hr.combine(as_table(forecasts, outcomes), loss=loss, delay=1)
    values = forecasts.reshape(result.weights.shape)
    mixed = np.nansum(result.weights * values, axis=1)
    np.testing.assert_allclose(mixed + result.offset, result.forecast, rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(result.weights.sum(axis=1), 1)
    assert result.weights.min() >= 0
    assert not result.weights[np.isnan(values)].any()
    assert result.offset.any()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(8))
def test_units_do_not_matter_even_among_ties(loss, seed):
    forecasts, outcomes = counts(seed) if seed else awkward_panel()
    expected = hr.combine(as_table(forecasts, outcomes), loss=loss).forecast
    for unit in (1e-9, 1e9 / 7):
        scaled = hr.combine(as_table(forecasts * unit, outcomes * unit), loss=loss).forecast
        np.testing.assert_allclose(scaled / unit, expected, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_shift_away_from_zero_does_not_matter(loss):
    forecasts, outcomes = seasonal()
    expected = hr.combine(forecasts, outcomes, loss=loss).forecast
    for shift in (1e5, -1e3):
        shifted = hr.combine(forecasts + shift, outcomes + shift, loss=loss).forecast
        np.testing.assert_allclose(shifted - shift, expected, atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_order_of_columns_and_series_does_not_matter(loss):
    forecasts, outcomes = awkward_panel()
    expected = hr.combine(as_table(forecasts, outcomes), loss=loss, block=3).forecast
    turned = hr.combine(as_table(forecasts[:, ::-1, ::-1], outcomes[:, ::-1]), loss=loss, block=3)
    found = turned.forecast.reshape(outcomes.shape)[:, ::-1].ravel()
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("experts", [2, 3, 4, 8, 95, 100])
def test_an_unannounced_newcomer_equals_an_announced_one(experts):
    forecasts, outcomes = panel(2, steps=60, noise=np.linspace(3, 1, experts + 1))
    forecasts[:30, :, -1] = np.nan
    table, names = as_table(forecasts, outcomes), [f"e{k}" for k in range(experts + 1)]
    before = hr.combine(table[:60].drop(names[-1]), delay=2)
    after = hr.combine(table[60:], experts=names, resume=before)
    expected = hr.combine(table, delay=2).forecast
    np.testing.assert_allclose(np.r_[before.forecast, after.forecast], expected, rtol=1e-11)


def test_a_job_goes_on_past_the_experts_that_its_regression_reads():
    forecasts, outcomes = panel(1, steps=200, noise=np.full(100, 2.0))
    table = as_table(forecasts + 5, outcomes)
    before = hr.combine(table[:100, :99])
    after = hr.combine(table[100:], experts=table.columns[3:], resume=before)
    assert after.scores["hedgerow"] < after.scores["mean"] / 5


def test_the_first_forecast_is_the_mean_under_the_prior():
    forecasts = np.array([[1.0, 2.0, 30.0, np.nan]])
    assert hr.combine(forecasts, [5.0]).forecast[0] == pytest.approx(11)
    assert hr.combine(forecasts, [5.0], prior=[2, 1, 1, 4]).forecast[0] == pytest.approx(8.5)


def test_only_the_convex_form_stays_between_the_experts():
    forecasts, outcomes = np.tile([100.0, 110.0], (200, 1)), np.full(200, 150.0)
    convex = hr.combine(forecasts, outcomes, rule="auto:convex=true")
    assert convex.forecast[0] == 105
    assert 109 < convex.forecast[-1] <= convex.forecast.max() <= 110
    assert not convex.offset.any()
    assert hr.combine(forecasts, outcomes).forecast[-1] == pytest.approx(150, abs=4)


@pytest.mark.parametrize("block", [1, 4])
def test_it_adds_nothing_where_the_experts_agree_and_are_right(block):
    forecasts, outcomes = seasonal(steps=400)
    outcomes += 5
    for phase, value in enumerate([0.0, 150.0]):
        forecasts[phase::4], outcomes[phase::4] = value, value
    result = hr.combine(forecasts, outcomes, block=block, rule=hr.Auto(screen=None))
    assert not result.offset[0::4].any()
    assert not result.offset[5::4].any()
    assert result.offset[200:][2::4].mean() > 3


def test_experts_who_agree_and_are_wrong_are_corrected():
    assert hr.combine(np.zeros((200, 2)), np.full(200, 7.0)).forecast[-1] == pytest.approx(
        7, abs=0.2
    )


def test_it_goes_negative_only_on_a_series_that_has():
    random = np.random.default_rng(0)
    outcomes = random.poisson(0.2, 500).astype(float)
    forecasts = random.exponential(2, (500, 3))
    assert hr.combine(forecasts, outcomes).forecast.min() == 0
    outcomes[0] = -1
    assert hr.combine(forecasts, outcomes).forecast.min() < 0


@pytest.mark.parametrize("loss", ["log", "brier"])
def test_probabilities_stay_probabilities_beside_an_expert_who_is_always_sure(loss):
    random = np.random.default_rng(0)
    chance = random.beta(0.3, 0.3, 2000)
    outcomes = (random.random(2000) < chance).astype(float)
    forecasts = np.c_[0.1 + 0.8 * chance, chance.round(), np.full(2000, 0.5)]
    result = hr.combine(forecasts, outcomes, loss=loss, experts=["timid", "sure", "coin"])
    assert 0 < result.forecast.min() < result.forecast.max() < 1
    assert result.scores["hedgerow"] < min(result.scores[name] for name in result.experts)


def test_class_probabilities_sum_to_one_whatever_their_order():
    random = np.random.default_rng(0)
    forecasts = random.dirichlet(np.ones(3), (800, 4))
    outcomes = np.array([random.choice(3, p=chances) for chances in forecasts[:, 0]])
    result = hr.combine(forecasts, outcomes, loss="log")
    np.testing.assert_allclose(result.forecast.sum(axis=1), 1)
    assert result.weights[-100:, 0].mean() > 0.8
    turned = hr.combine(forecasts[..., ::-1], 2 - outcomes, loss="log")
    np.testing.assert_allclose(turned.forecast[:, ::-1], result.forecast, atol=1e-9)


def test_biased_quantiles_move_together_though_an_expert_lacks_a_level():
    forecasts, outcomes = seasonal(steps=1000, noise=(0.3, 0.3, 0.3))
    forecasts = forecasts[..., None] + np.array([-1.28, 0, 1.28]) + 3
    forecasts[:, 0, 2] = np.nan
    result = hr.combine(forecasts, outcomes, quantiles=[0.1, 0.5, 0.9])
    below = (outcomes[200:, None] < result.forecast[200:]).mean(axis=0)
    np.testing.assert_allclose(below, [0.1, 0.5, 0.9], atol=0.08)


def poisson_loss(forecast, outcome):
    return forecast - outcome * np.log(forecast)


def poisson_slope(forecast, outcome):
    return 1 - outcome / forecast


@pytest.mark.parametrize("slope", [poisson_slope, None])
def test_a_users_loss_may_be_negative_and_end_at_zero(slope):
    random = np.random.default_rng(0)
    rate = np.exp(3 * np.sin(np.arange(1500) / 3))
    forecasts = rate[:, None] * np.exp(random.normal(size=(1500, 3)) * [0.1, 1, 1]) + 0.5
    result = hr.combine(forecasts, random.poisson(rate), loss=hr.Loss(poisson_loss, slope))
    assert result.forecast.min() > 0
    assert result.scores["hedgerow"] < result.scores[result.experts[0]] + 0.02


def test_votes_follow_the_expert_who_is_right():
    random = np.random.default_rng(0)
    outcomes = random.integers(2, size=300)
    forecasts = np.c_[outcomes, random.integers(2, size=(300, 6))]
    result = hr.combine(forecasts, outcomes, loss="zero_one")
    assert (result.forecast != outcomes)[30:].sum() == 0


def test_each_series_and_each_horizon_finds_its_own_expert():
    forecasts, outcomes = panel(2, steps=200, noise=(3, 3))
    exact = (np.arange(200)[:, None] + np.arange(2)) % 2
    np.put_along_axis(forecasts, exact[..., None], outcomes[..., None], axis=2)
    result = hr.combine(as_table(forecasts, outcomes), block=2)
    assert np.take_along_axis(result.weights, exact.reshape(-1, 1), axis=1)[-40:].min() > 0.95


def test_pools_never_affect_each_other():
    table = as_table(*awkward_panel()).with_columns(pool=pl.col("series") > 0)
    together = hr.combine(table, pool="pool")
    alone = hr.combine(table.filter("pool"), pool="pool")
    np.testing.assert_array_equal(together.forecast[table["pool"].to_numpy()], alone.forecast)
    regrets = hr.stack.account(together).regret.tolist()
    assert hr.stack.account(alone).regret[0].tolist() in regrets
