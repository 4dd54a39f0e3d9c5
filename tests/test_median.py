"""The compiled median, on each side of the size at which it changes its method."""

import numpy as np
import pytest

import hedgerow as hr


@pytest.mark.parametrize("experts", [1, 2, 7, 8, 12, 13, 24, 25, 101, 1000])
@pytest.mark.parametrize("kind", ["smooth", "tied", "scattered"])
def test_the_median_is_numpys(experts, kind):
    random = np.random.default_rng(experts)
    forecasts = random.normal(size=(50, experts))
    if kind != "smooth":
        forecasts = forecasts.round() if kind == "tied" else np.sinh(10 * forecasts)
    forecasts[:, 1:][random.random((50, experts - 1)) < 0.3] = np.nan
    medians = np.nanmedian(forecasts, axis=1)
    scores = hr.combine(forecasts, medians, rule="mlpoly", loss="absolute").scores
    assert scores["median"] <= 1e-15 * np.abs(medians).mean()
