"""`Auto` after things go wrong, and where simple answers are hard to beat."""

import numpy as np
import pytest
from worlds import as_table, panel, seasonal, with_sleepers

import hedgerow as hr

each_loss = pytest.mark.parametrize("loss", ["square", "absolute"])


def error(forecasts, outcomes, start, loss="square", **options):
    """The root mean square error from row `start` on."""
    combined = hr.combine(forecasts, outcomes, loss=loss, **options).forecast
    return np.sqrt(np.mean((combined - outcomes)[start:] ** 2))


@each_loss
@pytest.mark.parametrize("noise", [(0.7, 2), (0.7, 1.5, 2, 3, 4)])
@pytest.mark.parametrize("factor", [1000, -1e30])
def test_the_best_expert_going_wild_costs_no_more_than_its_leaving(loss, noise, factor):
    forecasts, outcomes = seasonal(noise=noise)
    wild, gone = forecasts.copy(), forecasts.copy()
    wild[300:, 0] *= factor
    gone[300:, 0] = np.nan
    assert error(wild, outcomes, 300, loss) < 1.05 * error(gone, outcomes, 300, loss)


@each_loss
@pytest.mark.parametrize("spell", [slice(0, 50), slice(200, 250)])
def test_an_expert_is_followed_again_after_a_wild_spell(loss, spell):
    forecasts, outcomes = seasonal()
    wild = forecasts.copy()
    wild[spell, 0] *= 1000
    start = spell.stop + 20
    assert error(wild, outcomes, start, loss) < 1.05 * error(forecasts, outcomes, start, loss)


def test_a_lone_expert_who_foresees_rare_spikes_is_not_called_wild():
    forecasts, outcomes = seasonal(noise=(1, 1, 1))
    forecasts[49::50, 0] += 3000
    outcomes[49::50] += 3000
    assert hr.combine(forecasts, outcomes).weights[249::50, 0].mean() > 0.9


@each_loss
@pytest.mark.parametrize("row", [0, 300])
def test_an_outlying_outcome_is_soon_forgotten(loss, row):
    forecasts, outcomes = seasonal()
    spoiled = outcomes.copy()
    spoiled[row] = 1e8
    start = row + 10
    assert error(forecasts, spoiled, start, loss) < 1.03 * error(forecasts, outcomes, start, loss)


def test_an_outlier_does_not_open_the_door_to_a_wild_expert():
    forecasts, outcomes = seasonal()
    outcomes[300] = 1e8
    forecasts[310:, 0] *= 1000
    assert error(forecasts, outcomes, 310) < 2


@each_loss
@pytest.mark.parametrize("followers", [0, 1, 5])
def test_a_level_shift_is_caught_up_with_whoever_follows_it(loss, followers):
    forecasts, outcomes = seasonal()
    outcomes[300:] += 50
    forecasts[300:, 5 - followers :] += 50
    assert error(forecasts, outcomes, 360, loss) < (1.3 if followers == 5 else 50 / 5)


@each_loss
@pytest.mark.parametrize("value", [0.0, 0.1])
@pytest.mark.parametrize("start", [0, 200])
def test_a_long_constant_stretch_is_exact_and_leaves_no_mark(loss, value, start):
    forecasts, outcomes = seasonal(steps=start + 8300)
    expected, end = error(forecasts, outcomes, start + 8020, loss), start + 8000
    forecasts[start:end], outcomes[start:end] = value, value
    combined = hr.combine(forecasts, outcomes, loss=loss).forecast
    np.testing.assert_allclose(combined[start + 200 : end], value, atol=0.01)
    assert error(forecasts, outcomes, end + 20, loss) < 1.06 * expected


@each_loss
def test_forecasts_that_fade_away_on_a_run_of_zeros_break_nothing(loss):
    forecasts, outcomes = seasonal(steps=4000)
    outcomes[200:3500] = 0
    forecasts[200:3500] = 100 * np.linspace(0.5, 0.9, 5) ** np.arange(3300)[:, None]
    result = hr.combine(forecasts, outcomes, loss=loss)
    assert 0 <= result.forecast[1000:3500].min() <= result.forecast[1000:3500].max() < 1e-3
    of_mean = np.std((forecasts.mean(axis=1) - outcomes)[3520:])
    assert error(forecasts, outcomes, 3520, loss) < 1.05 * of_mean


@each_loss
@pytest.mark.parametrize("fault", ["units", "outcomes", "forecasts", "expert"])
def test_one_wild_series_does_not_spoil_its_pool(loss, fault):
    def error_of_the_others(forecasts, outcomes):
        combined = hr.combine(as_table(forecasts, outcomes), loss=loss).forecast
        return np.std((combined.reshape(outcomes.shape) - outcomes)[100:, 1:])

    forecasts, outcomes = panel(6, steps=300)
    expected, noise = error_of_the_others(forecasts, outcomes), np.random.default_rng(9).normal
    if fault == "units":
        forecasts[:, 0], outcomes[:, 0] = 1e6 * forecasts[:, 0, ::-1], 1e6 * outcomes[:, 0]
    elif fault == "outcomes":
        outcomes[100:, 0] = noise(0, 1e5, 200)
    elif fault == "forecasts":
        forecasts[100:, 0] = noise(0, 1e5, (200, 5))
    else:
        forecasts[100:, 0, 0] *= 1000
    assert error_of_the_others(forecasts, outcomes) < 1.03 * expected


def test_it_stays_near_the_mean_of_a_short_survey_of_equals():
    ratios = []
    for seed in range(10):
        forecasts, outcomes = seasonal(seed, steps=120, noise=np.full(40, 0.7))
        scores = hr.combine(with_sleepers(forecasts, 0.7), outcomes, delay=2).scores
        ratios.append(scores["hedgerow"] / scores["mean"])
    assert np.mean(ratios) < 1.02


def test_it_stays_near_one_expert_who_is_clearly_best():
    forecasts, outcomes = seasonal(steps=2000, noise=(0.1, *[5] * 9))
    assert error(forecasts, outcomes, 50) < 1.02 * np.std((forecasts[:, 0] - outcomes)[50:])


@pytest.mark.parametrize("discount", [1, 0.9])
def test_it_soon_leaves_a_leader_of_long_standing(discount):
    forecasts, outcomes = seasonal(steps=560, noise=(0.1, 5))
    forecasts[500:] = forecasts[500:, ::-1]
    result = hr.combine(forecasts, outcomes, discount=discount)
    assert result.weights[400:500, 0].mean() > 0.9
    assert result.weights[515:, 1].mean() > 0.9
    assert (hr.stack.account(result).bound is None) == (discount < 1)


def test_it_stays_near_the_median_when_anyone_may_blunder():
    ratios = []
    for seed in range(10):
        forecasts, outcomes = seasonal(seed, steps=150, noise=np.zeros(20))
        forecasts += np.random.default_rng(50 + seed).standard_t(2.5, forecasts.shape)
        forecasts = with_sleepers(forecasts, 0.5)
        median, *others = (
            np.mean((combined - outcomes) ** 2)
            for combined in (
                np.nanmedian(forecasts, axis=1),
                hr.combine(forecasts, outcomes).forecast,
                np.nanmean(forecasts, axis=1),
            )
        )
        ratios.append(np.array(others) / median)
    auto, mean = np.mean(ratios, axis=0)
    assert auto < 1.1 < 2 < mean


def test_thirty_equal_experts_cost_little_more_than_their_mean():
    ratios = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        outcomes = 100 + 10 * np.sin(np.arange(300) / 3) + random.normal(size=300)
        scores = hr.combine(outcomes[:, None] + random.normal(size=(300, 30)), outcomes).scores
        ratios.append(scores["hedgerow"] / scores["mean"])
    assert np.mean(ratios) <= 1.025
