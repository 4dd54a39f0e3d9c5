"""What only looks like a bad feed is followed: bold forecasts, promotions and changes of level."""

import numpy as np
import pytest
from worlds import as_table, seasonal

import hedgerow as hr

UNSCREENED = hr.Auto(screen=None)


def rmse(forecast, outcomes):
    return np.sqrt(np.mean((forecast - outcomes) ** 2))


def kinds(result):
    return [alert.kind for alert in result.alerts]


@pytest.mark.parametrize("noise", [(0.3, 3, 3), (1, 3, 3), (0.5, 2, 2, 2, 2)])
def test_the_leading_model_may_double_its_forecast(noise):
    random = np.random.default_rng(0)
    sales = 100 + random.normal(size=301)
    forecasts = sales[:, None] + random.normal(size=(301, len(noise))) * noise
    forecasts[-1, 0], sales[-1] = 200, np.nan
    result = hr.combine(forecasts, sales)
    assert result.forecast[-1] >= 190
    assert result.weights[-1] @ forecasts[-1] + result.offset[-1] == pytest.approx(
        result.forecast[-1]
    )
    assert kinds(result) == ["bold_forecast"]


def promotions(count=30, steps=300, noise=0.1, factor=12):
    """A panel in which only the first of four equally good experts knows of promotions."""
    random = np.random.default_rng(1)
    levels = np.exp(random.normal(4, 1, count))
    lift = np.where(random.random((steps, count)) < 0.02, factor, 1)
    sales = np.maximum(levels * lift * (1 + noise * random.normal(size=lift.shape)), 0)
    forecasts = levels[:, None] * (1 + 0.05 * random.normal(size=(steps, count, 4)))
    forecasts[..., 0] *= lift
    return forecasts, sales, lift > 1


@pytest.mark.parametrize(
    ("noise", "factor"), [(0.03, 12), (0.1, 12), (0.3, 12), (0.1, 4), (0.1, 50)]
)
@pytest.mark.parametrize("echo", [False, True])
def test_promotions_are_followed_once_the_pool_has_seen_a_few(noise, factor, echo):
    forecasts, sales, _ = promotions(noise=noise, factor=factor)
    if echo:
        forecasts[1:, :, 3] = sales[:-1]
    combined = hr.combine(as_table(forecasts, sales)).forecast.reshape(sales.shape)
    assert rmse(combined[40:], sales[40:]) < 1.1 * rmse(forecasts[40:, :, 0], sales[40:])


@pytest.mark.parametrize(("expert", "slip"), [(1, 10), (0, 1000)])
def test_promotions_vouch_for_no_other_expert_and_no_other_size(expert, slip):
    forecasts, sales, promoted = promotions()
    row = 200 + np.flatnonzero(~promoted[200:, 0])[0]
    forecasts[row, 0, expert] *= slip
    combined = hr.combine(as_table(forecasts, sales)).forecast.reshape(sales.shape)
    assert combined[row, 0] == pytest.approx(sales[row, 0], rel=0.5)


def test_a_proven_expert_that_sticks_is_soon_dropped():
    forecasts, sales, promoted = promotions()
    forecasts[200:, 0, 0] = 12 * forecasts[200:, 0, 1]
    combined = hr.combine(as_table(forecasts, sales)).forecast.reshape(sales.shape)
    assert (combined[200:, 0] > 2 * sales[200:, 0])[~promoted[200:, 0]].mean() < 0.1


def test_the_names_of_series_change_no_promotion():
    forecasts, sales, _ = promotions(noise=0.4)
    ahead, back = (
        hr.combine(as_table(forecasts[:, ::way], sales[:, ::way])).forecast.reshape(sales.shape)
        for way in (1, -1)
    )
    np.testing.assert_allclose(ahead, back[:, ::-1], rtol=1e-6)


@pytest.mark.parametrize("left", [0.85, 0.5, 0.3])
def test_a_drop_that_no_expert_sees_is_learned_as_without_a_screen(left):
    forecasts, outcomes = seasonal()
    outcomes[300:] *= left
    combined = hr.combine(forecasts, outcomes).forecast
    np.testing.assert_array_equal(
        combined, hr.combine(forecasts, outcomes, rule=UNSCREENED).forecast
    )
    assert rmse(combined[400:], outcomes[400:]) < 6


@pytest.mark.parametrize("weeks", [8, 15, 40])
@pytest.mark.parametrize("delay", [0, 1])
def test_an_epidemic_may_grow_a_hundredfold(weeks, delay):
    random = np.random.default_rng(weeks)
    mean = 20 * 100 ** np.clip((np.arange(160) - 100) / weeks, 0, 1)
    cases = mean * np.exp(0.1 * random.normal(size=160))
    lagged = [np.r_[np.full(lag, 20), cases[:-lag]] for lag in delay + np.arange(1, 4)]
    forecasts = np.column_stack([*lagged, mean * np.exp(0.2 * random.normal(size=160))])
    result = hr.combine(forecasts, cases, delay=delay)
    unscreened = hr.combine(forecasts, cases, delay=delay, rule=UNSCREENED)
    assert rmse(result.forecast, cases) < 1.05 * rmse(unscreened.forecast, cases)
    assert "suspect_outcome" not in kinds(result)


@pytest.mark.parametrize("lag", [0, 3])
@pytest.mark.parametrize("rest", [0.0, 0.3])
def test_a_shutdown_and_a_restart_are_followed_with_the_experts(lag, rest):
    forecasts, outcomes = seasonal(steps=700)
    outcomes[300:500] = 0
    forecasts[300 + lag : 500 + lag] *= rest / 100
    combined = hr.combine(forecasts, outcomes).forecast
    assert np.abs(combined[300 + lag : 500]).max() < 1
    assert rmse(combined[500 + lag :], outcomes[500 + lag :]) < 2


def test_a_shutdown_is_followed_by_experts_who_only_average_the_past():
    _, outcomes = seasonal()
    outcomes[300:] = 0
    padded = np.r_[np.full(24, 100.0), outcomes]
    spans = (1, 3, 7, 14, 24)
    forecasts = np.array([[padded[t + 24 - n : t + 24].mean() for n in spans] for t in range(600)])
    assert hr.combine(forecasts, outcomes).forecast[308:].max() < 5


@pytest.mark.parametrize("factor", [1e-3, 1e3, 1e-6, 1 / 60])
@pytest.mark.parametrize("late", [0, 24])
def test_a_change_of_unit_is_followed_as_soon_as_the_experts_make_it(factor, late):
    forecasts, outcomes = seasonal(steps=960)
    forecasts += 5
    options = {"block": 24, "level": 80}
    before = hr.combine(forecasts, outcomes, **options)
    truth, start = outcomes.copy(), 480 + late
    outcomes[480:] *= factor
    forecasts[start:] *= factor
    result = hr.combine(forecasts, outcomes, **options)
    combined, rest = result.forecast / factor, slice(start + 24, None)
    assert np.abs(combined - truth)[start:].max() < 12
    assert rmse(combined[rest], truth[rest]) < 1.5 * rmse(before.forecast[rest], truth[rest])
    widths = [np.ptp([*each.intervals.values()], axis=0)[rest].mean() for each in (result, before)]
    assert widths[0] / factor == pytest.approx(widths[1], rel=0.5)
    mix = (result.weights * forecasts).sum(axis=1) + result.offset
    np.testing.assert_allclose(mix, result.forecast, rtol=1e-12)
    assert kinds(result).count("level_jump") == 1


def test_a_change_of_unit_is_followed_in_a_series_that_crosses_zero():
    forecasts, truth = seasonal(steps=960, level=3.0)
    unit = np.where(np.arange(960) < 480, 1, 1e-3)
    result = hr.combine(forecasts * unit[:, None], truth * unit, block=24)
    assert rmse(result.forecast[504:] / 1e-3, truth[504:]) < 1.5
    assert kinds(result).count("level_jump") == 1


@pytest.mark.parametrize("experts", [2, 3, 10, 100])
@pytest.mark.parametrize("world", ["returns", "counts", "rare sales", "heavy tails"])
def test_sound_series_that_come_near_zero_raise_hardly_an_alert(experts, world):
    random, shape = np.random.default_rng(experts), (200, 20)
    mean, outcomes = {
        "returns": (0.0, random.normal(size=shape)),
        "counts": (3.0, random.poisson(3, shape)),
        "rare sales": (0.2, random.poisson(0.2, shape)),
        "heavy tails": (1.6, random.lognormal(size=shape)),
    }[world]
    forecasts = mean + (0.05 + mean / 4) * random.normal(size=(*shape, experts))
    found = kinds(hr.combine(as_table(forecasts, outcomes.astype(float))))
    assert sum(kind.startswith(("suspect", "bold", "level")) for kind in found) <= 4


@pytest.mark.parametrize("rows_a_day", [24, 96, 1440])
@pytest.mark.parametrize("hum", [0, 0.03])
def test_nights_and_sunny_days_are_no_change_of_level(rows_a_day, hum):
    random, days = np.random.default_rng(0), np.arange(10 * rows_a_day) / rows_a_day
    sun = 100 * np.maximum(np.cos(2 * np.pi * days), 0).round(6)
    sun *= np.repeat(random.uniform(0.4, 1, 10), rows_a_day)
    output = sun * (1 + 0.05 * random.normal(size=len(sun))) - hum * random.random(len(sun))
    noise = random.normal(size=(2, len(sun), 4))
    result = hr.combine(
        sun[:, None] * (1.05 + 0.1 * noise[0]) + hum * noise[1], output, block=rows_a_day
    )
    assert not {"level_jump", "suspect_outcome"} & set(kinds(result))
