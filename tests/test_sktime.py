import numpy as np
import pandas as pd
import pytest
from sktime.forecasting.naive import NaiveForecaster
from sktime.forecasting.online_learning import OnlineEnsembleForecaster
from sktime.split import SlidingWindowSplitter

import hedgerow as hr
from hedgerow.integrations.sktime import Algorithm


def test_three_forecasters_over_five_horizons():
    noise = np.random.default_rng(0).normal(size=98)
    y = pd.Series(1000 + 100 * np.sin(np.arange(98) * np.pi / 6) + noise)
    forecasters = [
        ("last", NaiveForecaster()),
        ("seasonal", NaiveForecaster(sp=12)),
        ("mean", NaiveForecaster("mean")),
    ]
    model = OnlineEnsembleForecaster(forecasters, Algorithm(3)).fit(y[:48])
    errors = []
    for start in range(48, 98, 5):
        errors.append((model.predict([1, 2, 3, 4, 5]) - y[start : start + 5]).abs().mean())
        model.update(y[start : start + 5])
    assert errors[0] > 30
    assert errors[-1] < 5
    assert model.ensemble_algorithm.weights.argmax() == 1


def test_update_predict_learns_each_outcome_once_under_its_default_splitter():
    y, weights = pd.Series(np.arange(80.0) + np.random.default_rng(0).normal(size=80)), []
    forecasters = [("last", NaiveForecaster()), ("mean", NaiveForecaster("mean", window_length=9))]
    for cv in (None, SlidingWindowSplitter(1, window_length=1, start_with_window=False)):
        model = OnlineEnsembleForecaster(forecasters, Algorithm(2)).fit(y[:30], fh=1)
        forecasts = model.update_predict(y[30:], cv, reset_forecaster=False)
        assert (forecasts - y[30:]).abs().mean() < 1.7
        weights.append(model.ensemble_algorithm.weights)
    np.testing.assert_allclose(*weights)


def test_the_weights_are_those_of_a_backtest_in_blocks():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 4)), rng.normal(size=40)
    y[7] = np.nan
    algorithm, expected = Algorithm(4), hr.combine(x, y, rule="mlpoly", block=4).weights
    for start in range(0, 40, 4):
        np.testing.assert_array_equal(algorithm.weights, expected[start])
        algorithm.update(x[start : start + 4].T, y[start : start + 4])
    assert not algorithm.combiner.open_keys()


def test_a_refused_update_changes_nothing():
    algorithm = Algorithm(2)
    with pytest.raises(hr.HedgerowError, match="a row for each of the 2 forecasters"):
        algorithm.update(np.ones((3, 2)), np.ones(3))
    with pytest.raises(hr.HedgerowError):
        algorithm.update([[1, 1], [2, 2]], [1, np.inf])
    assert algorithm.weights.tolist() == [0.5, 0.5]
    assert not algorithm.combiner.open_keys()
