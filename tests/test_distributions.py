from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hedgerow as hr
from hedgerow.errors import HedgerowError

RULES = ["auto", "mlpoly", "adahedge"]
LEVELS = [0.1, 0.5, 0.9]
CLASSES = ["home", "draw", "away"]


def quantile_forecasts(rows=300):
    """Expert 0 is calibrated, 1 is biased and 2 is too wide."""
    random = np.random.default_rng(0)
    centre = 10 + np.sin(np.arange(rows) / 7)
    z = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
    return centre[:, None, None] + [z, z + 2, 4 * z], centre + random.normal(size=rows)


def class_forecasts(rows=300):
    """Expert 0 is calibrated, 1 is noise and 2 is always certain."""
    random = np.random.default_rng(0)
    true, noise = random.dirichlet([0.5] * 3, (2, rows))
    y = np.array([random.choice(3, p=chances) for chances in true])
    return np.stack([true, noise, np.eye(3)[true.argmax(axis=1)]], axis=1), y


SHAPES = {
    "quantiles": (quantile_forecasts, {"quantiles": LEVELS}),
    "log": (class_forecasts, {"loss": "log"}),
    "brier": (class_forecasts, {"loss": "brier"}),
}


def as_columns(x, y, suffixes):
    columns = {
        f"m{expert}{suffix}": x[:, expert, place]
        for expert in range(x.shape[1])
        for place, suffix in enumerate(suffixes)
    }
    return pl.DataFrame({"time": np.arange(len(y)), "y": y, **columns})


def pinball(forecast, y):
    error = y[:, None] - forecast
    return np.maximum(np.multiply(LEVELS, error), np.subtract(LEVELS, 1) * error).mean()


@pytest.mark.parametrize("rule", RULES)
def test_quantiles_approach_the_calibrated_expert(rule):
    x, y = quantile_forecasts()
    result = hr.combine(x, y, quantiles=LEVELS, rule=rule)
    assert result.scores["hedgerow"] == pytest.approx(pinball(result.forecast, y))
    assert result.scores["hedgerow"] < 1.08 * pinball(x[:, 0], y) < pinball(x.mean(axis=1), y)
    inside = (result.forecast[:, 0] <= y) & (y <= result.forecast[:, 2])
    assert result.scores["hedgerow coverage-80"] == pytest.approx(inside.mean())


def test_one_experts_lower_and_anothers_upper_quantile_are_sorted():
    x = [[[10, np.nan], [np.nan, 5]]]
    for rule in RULES:
        assert hr.combine(x, [7.0], quantiles=[0.1, 0.9], rule=rule).forecast.tolist() == [[5, 10]]


@pytest.mark.parametrize("rule", RULES)
def test_quantiles_never_cross_whatever_is_missing(rule):
    random = np.random.default_rng(1)
    x = np.where(random.random((300, 3, 3)) < 0.4, np.nan, random.normal(size=(300, 3, 3)))
    forecast = hr.combine(x, random.normal(size=300), quantiles=LEVELS, rule=rule).forecast
    assert_array_equal(np.isnan(forecast), np.isnan(x).all(axis=1))
    assert not (np.fmax.accumulate(forecast, axis=1) > forecast).any()


def test_weights_reproduce_the_quantiles():
    x, y = quantile_forecasts()
    result = hr.combine(x, y, quantiles=LEVELS)
    mixed = np.einsum("tk,tkd->td", result.weights, x) + result.offset
    assert_allclose(np.sort(mixed), result.forecast)


@pytest.mark.parametrize("rule", RULES)
def test_nixtla_intervals_come_out_under_their_own_names(rule):
    table = as_columns(*quantile_forecasts(), ["-lo-80", "", "-hi-80"])
    result = hr.combine(table.select(sorted(table.columns, reverse=True)), rule=rule)
    assert sorted(result.experts) == ["m0", "m1", "m2"]
    added = result.table.select("hedgerow-lo-80", "hedgerow", "hedgerow-hi-80").to_numpy()
    assert (np.diff(added) >= 0).all()
    assert result.scores["hedgerow coverage-80"] == pytest.approx(0.8, abs=0.08)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("loss", ["log", "brier"])
def test_probabilities_sum_to_one_and_survive_certain_experts(rule, loss):
    x, y = class_forecasts()
    result = hr.combine(x, y, loss=loss, rule=rule)
    assert_allclose(result.forecast.sum(axis=1), 1)
    assert (result.forecast >= 0).all()
    log = -np.log(result.forecast[np.arange(len(y)), y]).mean()
    brier = ((result.forecast - np.eye(3)[y]) ** 2).sum(axis=1).mean()
    assert result.scores["hedgerow log"] == pytest.approx(log)
    assert result.scores["hedgerow brier"] == pytest.approx(brier)
    assert result.scores["hedgerow"] < min(result.scores["mean"], 1.2 * result.scores["0"])


@pytest.mark.parametrize("rule", RULES)
def test_everyone_certain_and_wrong_breaks_nothing(rule):
    result = hr.combine(np.tile([1.0, 0.0], (20, 2, 1)), np.ones(20), loss="log", rule=rule)
    assert np.isfinite([*result.scores.values(), *result.weights.flat]).all()


def test_class_columns_are_the_array():
    x, y = class_forecasts()
    table = as_columns(x, np.array(CLASSES)[y], [f":{name}" for name in CLASSES])
    added = hr.combine(table, loss="log").table.select(f"hedgerow:{name}" for name in CLASSES)
    assert_allclose(added.to_numpy(), hr.combine(x, y, loss="log").forecast)
    apart = hr.combine(table.drop("y"), truth=table.select("time", "y"), loss="log")
    assert_array_equal(apart.forecast, added.to_numpy())


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("shape", SHAPES)
def test_an_outcome_first_matters_after_the_delay(rule, shape):
    make, options = SHAPES[shape]
    x, y = make(60)
    other = y.copy()
    other[5] = 50 if shape == "quantiles" else (y[5] + 1) % 3
    one, two = (hr.combine(x, each, rule=rule, block=4, delay=1, **options) for each in (y, other))
    assert_array_equal(one.forecast[:12], two.forecast[:12])
    assert (one.forecast[12:16] != two.forecast[12:16]).any()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("shape", SHAPES)
def test_resuming_is_exact(tmp_path, rule, shape):
    make, options = SHAPES[shape]
    x, y = make(100)
    hr.combine(x[:60], y[:60], rule=rule, delay=2, **options).save(tmp_path / "state")
    resumed = hr.combine(x[60:], y[60:], resume=tmp_path / "state")
    assert_array_equal(
        resumed.forecast, hr.combine(x, y, rule=rule, delay=2, **options).forecast[60:]
    )


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([1, 2], 1, {"quantiles": [0, 0.5]}, "quantile level"),
        ([1, 2], 1, {"quantiles": [0.5, 1]}, "quantile level"),
        ([1, 2], 1, {"quantiles": [0.9, 0.1]}, "ascend"),
        ([1, 2], 1, {"quantiles": LEVELS}, "3 value"),
        ([1, 2], 1, {}, "Pass their levels"),
        ([-0.2, 1.2], 1, {"loss": "log"}, "Row 1.*probabilit"),
        ([0.2, 0.3], 1, {"loss": "brier"}, "Row 1.*sum"),
        ([0.5, 0.5], 2, {"loss": "log"}, "Row 1.*unknown label"),
        ([0.5, 0.5], "tie", {"classes": ["win", "loss"]}, "'tie' is an unknown label"),
    ],
)
def test_refusals(x, y, options, message):
    with pytest.raises(HedgerowError, match=message):
        hr.combine([[x]], [y], **options)


def test_football_keeps_up_with_the_best_bookmaker(shared):
    result = hr.combine(shared / "data" / "football_odds.csv", loss="brier")
    assert result.scores["Bet365"] == pytest.approx(0.56577, abs=1e-5)
    assert result.scores["hedgerow"] <= 1.001 * 0.56577


def test_spam_beats_every_filter(shared):
    result = hr.combine(shared / "data" / "spam_email.csv", loss="log")
    assert result.scores["hedgerow"] < min(result.scores[name] for name in result.experts)
