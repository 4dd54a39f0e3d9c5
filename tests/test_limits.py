"""`floor=` and `cap=`, and the nights of a solar farm."""

import numpy as np
import polars as pl
import pytest
from worlds import seasonal

import hedgerow as hr

RULES = ["auto", "mlpoly", "boa", "adahedge", "ridge"]


def solar_farm(days=60):
    """Hourly output that often reaches the capacity of 100, and experts who are exact at night."""
    random, hours = np.random.default_rng(0), np.arange(24 * days)
    sun = np.maximum(np.sin((hours % 24 - 6) / 12 * np.pi), 0).round(9)
    sun = 125 * sun * np.repeat(random.uniform(0.4, 1, days), 24)
    output = np.clip(sun * (1 + 0.05 * random.normal(size=len(sun))), 0, 100)
    forecasts = np.clip(sun[:, None] * (0.9 + 0.1 * random.normal(size=(len(sun), 4))), 0, 100)
    return forecasts, output, sun == 0


@pytest.mark.parametrize("rule", RULES)
def test_limits_hold_for_the_forecast_and_every_end(rule):
    forecasts, outcomes = seasonal()
    cap = np.where(np.arange(600) % 2, 105.0, np.nan)
    free = hr.combine(forecasts, outcomes, rule=rule)
    result = hr.combine(forecasts, outcomes, rule=rule, floor=95, cap=cap, level=[50, 95])
    np.testing.assert_array_equal(result.forecast, np.fmin(np.maximum(free.forecast, 95), cap))
    for ends in result.intervals.values():
        assert not ((ends < 95) | (ends > cap)).any()
    mix = (result.weights * forecasts).sum(axis=1) + result.offset
    np.testing.assert_allclose(mix, result.forecast)


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
def test_limits_hold_for_quantiles_and_the_experts_own_bands(rule):
    forecasts, outcomes = seasonal(noise=(1, 2))
    quantiles = forecasts[:, :, None] + [-3, 0, 3]
    limits = {"rule": rule, "floor": 95, "cap": 105}
    result = hr.combine(quantiles, outcomes, quantiles=[0.1, 0.5, 0.9], **limits)
    assert (result.forecast.min(), result.forecast.max()) == (95, 105)
    assert (np.diff(result.forecast) >= 0).all()
    columns = {
        f"{name}{end}": quantiles[:, expert, level]
        for expert, name in enumerate("ab")
        for level, end in enumerate(["-lo-80", "", "-hi-80"])
    }
    table = hr.combine(pl.DataFrame({"y": outcomes} | columns), **limits).table
    ends = table.select("hedgerow-lo-80", "hedgerow-hi-80").to_numpy()
    assert (ends.min(), ends.max()) == (95, 105)


@pytest.mark.parametrize("rule", ["mlpoly", "adahedge"])
@pytest.mark.parametrize("cap", [80.0, 105.0, 200.0])
def test_the_bound_covers_what_was_given_even_under_a_wrong_cap(rule, cap):
    forecasts, outcomes = seasonal()
    result = hr.combine(forecasts, outcomes, rule=rule, cap=cap)
    best = ((forecasts - outcomes[:, None]) ** 2).sum(axis=0).min()
    assert ((result.forecast - outcomes) ** 2).sum() - best <= result.bound


def test_a_solar_farm_stays_within_its_capacity_and_is_dark_at_night():
    forecasts, output, night = solar_farm()
    result = hr.combine(forecasts, output, block=24, floor=0, cap=100, level=90)
    assert result.forecast.max() == 100
    assert not result.forecast[night].any()
    assert not hr.combine(forecasts, output, block=24).forecast[night].any()
    assert not hr.combine(forecasts, output).forecast[night].any()
    assert not result.alerts
