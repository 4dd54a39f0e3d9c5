import copy
import math
import pickle
import random

import numpy as np
import pytest
from river import checks, datasets, ensemble, evaluate, linear_model, metrics, optim, preprocessing

import hedgerow as hr
from hedgerow.integrations.river import Classifier, Regressor

ESTIMATORS = [
    kind(**params) for kind in (Regressor, Classifier) for params in kind._unit_test_params()
]


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda m: f"{m}-{len(m.models or ())}")
def test_rivers_own_checks_pass_without_exemption(model):
    random.seed(0)
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def forecasts(rows=200):
    rng = np.random.default_rng(0)
    y = rng.normal(100, 5, rows)
    x = y[:, None] + rng.normal([0, 1, -3], [1, 2, 3], (rows, 3))
    return np.where(rng.random(x.shape) < [0, 0.2, 0.2], np.nan, x), y


def play(model, rows, outcomes, method="predict_one"):
    said = []
    for x, y in zip(rows, outcomes, strict=True):
        said.append(getattr(model, method)(x))
        model.learn_one(x, y)
    return said


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
def test_a_stream_has_the_numbers_of_combine(rule):
    x, y = forecasts()
    rows = [dict(zip("abc", row, strict=True)) for row in x.tolist()]
    expected = hr.combine(x, y, rule=rule).forecast
    np.testing.assert_array_equal(play(Regressor(rule=rule), rows, y), expected)


def test_predictions_that_are_never_learned_leave_no_trace():
    x, y = forecasts()
    rows = [dict(zip("abc", row, strict=True)) for row in x.tolist()]
    quiet, busy = Regressor(), Regressor()
    for row, outcome in zip(rows, y, strict=True):
        quiet.learn_one(row, outcome)
        busy.predict_one({"a": -1e6, "b": 0.0, "c": 3.0})
        busy.learn_one(row, outcome)
    assert busy.predict_one(rows[0]) == quiet.predict_one(rows[0])
    assert len(busy.combiner.open_keys()) == 1


def test_a_dict_that_is_reused_is_read_again():
    model, x = Regressor(rule="ftl", gradient=False), {"a": 1.0, "b": 5.0}
    model.predict_one(x)
    x.update(a=5.0, b=1.0)
    model.learn_one(x, 1.0)
    assert model.weights == {"a": 0, "b": 1}


def test_large_errors_keep_the_forecast_between_the_experts():
    said = play(Regressor(rule="mlpoly"), [{"a": 100, "b": 110}] * 20, [150] * 20)
    assert said[0] == 105
    assert 105 <= min(said) <= max(said) <= 110


def test_nobody_awake_and_no_outcome_teach_nothing():
    model = Regressor()
    assert math.isnan(model.predict_one({}))
    model.learn_one({}, 1.0)
    model.learn_one({"a": 1.0, "b": 3.0}, None)
    model.learn_one({"a": None, "b": None}, 1.0)
    assert model.predict_one({"a": 1.0, "b": 3.0}) == 2
    with pytest.raises(hr.HedgerowError, match="'b'"):
        model.learn_one({"a": 1.0, "b": "three"}, 1.0)
    assert model.predict_one({"a": 1.0, "b": 3.0}) == 2


def linear_models():
    optimizers = optim.SGD(0.01), optim.RMSProp(), optim.AdaGrad()
    return [linear_model.LinearRegression(optimizer=each, intercept_lr=0.1) for each in optimizers]


def test_wrapped_models_beat_an_untuned_ewa_regressor():
    ours, theirs = (
        evaluate.progressive_val_score(
            datasets.TrumpApproval(),
            preprocessing.StandardScaler() | kind(linear_models()),
            metrics.MAE(),
        ).get()
        for kind in (Regressor, ensemble.EWARegressor)
    )
    assert ours < min(theirs, 0.6)


def test_a_clone_starts_afresh_and_a_copy_goes_on():
    rows, outcomes = zip(*datasets.TrumpApproval().take(40), strict=True)
    model = Regressor({"a": linear_model.PARegressor(), "b": linear_model.PARegressor(C=1e-9)})
    first = play(model, rows[:20], outcomes[:20])
    assert play(model.clone(), rows[:20], outcomes[:20]) == first
    model.predict_one(rows[20])
    twins = pickle.loads(pickle.dumps(model)), copy.deepcopy(model), model.clone(None, True)
    rest = play(model, rows[20:], outcomes[20:])
    assert all(play(twin, rows[20:], outcomes[20:]) == rest for twin in twins)


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
def test_a_late_label_costs_nothing_that_was_learned(rule):
    rng = np.random.default_rng(0)
    x, y = rng.dirichlet(np.ones(6), (150, 3)), rng.integers(0, 6, 150)
    x[np.arange(150), 0, y] += 1
    x[:50, :, 2:], y[:50] = 0, y[:50] % 2
    x /= x.sum(axis=2, keepdims=True)
    rows = [
        {name: {c: p for c, p in enumerate(each) if p} for name, each in enumerate(row)}
        for row in x
    ]
    said = play(Classifier(rule=rule), rows, y.tolist(), "predict_proba_one")
    actual = [[each.get(label, 0) for label in range(6)] for each in said]
    np.testing.assert_allclose(
        actual, hr.combine(x, y, rule=rule, loss="brier").forecast, atol=1e-9
    )


def test_answers_may_be_probabilities_or_votes():
    assert Classifier().predict_proba_one({"a": 0.25, "b": True, "c": None}) == pytest.approx(
        {False: 0.375, True: 0.625}
    )
    assert Classifier().predict_one({"a": "cat", "b": "dog", "c": "dog"}) == "dog"
    assert Classifier().predict_one({"a": None}) is None
    with pytest.raises(hr.HedgerowError, match=r"'a': 70\.0 is not a probability"):
        Classifier().predict_one({"a": 70.0})
