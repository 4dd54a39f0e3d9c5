import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, ensemble, linear_model, svm
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

import hedgerow as hr
from hedgerow.integrations import sklearn as adapter
from hedgerow.integrations.sklearn import Classifier, Regressor


@parametrize_with_checks([Regressor(), Classifier()])
def test_scikit_learns_own_checks_pass_without_exemption(estimator, check):
    check(estimator)


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    y = rng.normal(50, 5, 300)
    x = y[:, None] + rng.normal([2, 1, 3], [1, 2, 3], (300, 3))
    return np.where(rng.random(x.shape) < [0, 0.2, 0.2], np.nan, x), y


def test_replaying_in_pieces_has_the_numbers_of_combine(rows):
    x, y = rows
    model = (
        Regressor().fit(x[::-1], y[::-1]).fit(x[:100], y[:100]).partial_fit(x[100:150], y[100:150])
    )
    np.testing.assert_array_equal(model.replay(x[150:], y[150:]), hr.combine(x, y).forecast[150:])


def test_each_row_is_predicted_as_if_it_came_next(rows, monkeypatch):
    x, y = rows
    monkeypatch.setattr(adapter, "_OPEN_ROWS", 7)
    model, live = Regressor().fit(x[:280], y[:280]), hr.combine(x[:280], y[:280]).combiner
    np.testing.assert_array_equal(model.predict(x[280:]), [live.peek(row) for row in x[280:]])


def test_columns_are_experts_by_name(rows):
    table = pd.DataFrame(rows[0], columns=["a", "b", "c"])
    model = Regressor("hedge:eta=1e-9", prior={"c": 2, "a": 1, "b": 1}).fit(table, rows[1])
    np.testing.assert_allclose(model.weights_, [0.25, 0.25, 0.5], atol=1e-4)


def test_rules_can_be_searched_in_several_processes(rows):
    grid = {"rule": [hr.Hedge(eta=1e-9), hr.MLPoly()]}
    search = GridSearchCV(Regressor(), grid, cv=TimeSeriesSplit(2), n_jobs=2).fit(*rows)
    assert search.best_params_ == {"rule": hr.MLPoly()}


def test_it_ends_a_stack_of_regressors():
    x, y = datasets.make_regression(400, 5, noise=5, random_state=0)
    models = [("useless", DummyRegressor()), ("linear", linear_model.LinearRegression())]
    stack = ensemble.StackingRegressor(models, Regressor()).fit(x[:300], y[:300])
    assert stack.score(x[300:], y[300:]) > 0.99


@pytest.mark.parametrize("labels", [["no", "yes"], ["a", "b", "c"]])
def test_it_ends_a_stack_of_probabilities_and_decision_functions(labels):
    x, y = datasets.make_blobs(400, centers=len(labels), random_state=1)
    train, test, known, hidden = train_test_split(x, np.array(labels)[y], random_state=0)
    models = [
        ("useless", DummyClassifier()),
        ("logistic", linear_model.LogisticRegression()),
        ("margin", svm.LinearSVC()),
    ]
    stack = ensemble.StackingClassifier(models, Classifier(loss="log")).fit(train, known)
    assert stack.final_estimator_.scored_.tolist() == [False, False, True]
    assert stack.score(test, hidden) > 0.98
    assert stack.predict_proba(test).max(axis=1).mean() > 0.9


def test_the_classifier_refuses_what_it_cannot_read():
    x = np.array([[0.2, 0.4], [0.9, 0.7]])
    model = Classifier().partial_fit(x, ["a", "a"], classes=["a", "b"])
    with pytest.raises(hr.HedgerowError, match="Row 2 of y: 'c'"):
        model.partial_fit(x, ["a", "c"])
    with pytest.raises(hr.HedgerowError, match="classes must stay"):
        model.partial_fit(x, ["a", "b"], classes=["a", "b", "c"])
    with pytest.raises(hr.HedgerowError, match="Row 1"):
        model.predict([[20, 40]])
    with pytest.raises(hr.HedgerowError, match="Row 1: no expert is awake"):
        model.predict([[np.nan, np.nan]])
    with pytest.raises(hr.HedgerowError, match="X holds labels"):
        Classifier().fit([[0, 0, 1], [1, 1, 1], [2, 2, 0]], [0, 1, 2])
