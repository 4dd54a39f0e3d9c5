"""`Result.evaluate`, against the same scores worked out with pandas."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hedgerow as hr


def panel(days=70, sizes=(1, 30, 1000)):
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-01-20", periods=4 * days, freq="6h")
    table = pd.DataFrame({"time": np.tile(times, len(sizes))})
    size = np.repeat(sizes, len(times))
    table["series"], table["y"] = [f"s{each}" for each in size], size * rng.normal(9, 1, len(size))
    for name, bias in {"a": 0, "b": 1, "c": -0.5}.items():
        table[name] = table["y"] + size * rng.normal(bias, 1, len(size))
    table.loc[rng.random(len(table)) < 0.3, "c"] = np.nan
    table.loc[rng.random(len(table)) < 0.05, "y"] = np.nan
    table["shift"] = rng.choice(["early", "late"], len(table))
    return table.sample(frac=1, random_state=0).reset_index(drop=True)


def by_hand(table, key):
    experts = table[["a", "b", "c"]]
    table = table.assign(mean=experts.mean(axis=1), median=experts.median(axis=1), key=key)
    for name in ("hedgerow", "mean", "median", "a", "b", "c"):
        for group, rows in table.dropna(subset=["y", name]).groupby("key"):
            errors = rows[name] - rows["y"]
            losses = errors.abs().groupby(rows["series"])
            ratios = losses.sum() / (rows["mean"] - rows["y"]).abs().groupby(rows["series"]).sum()
            relative = np.exp(np.average(np.log(ratios), weights=losses.size()))
            mae, rmse = errors.abs().mean(), (errors**2).mean() ** 0.5
            yield (group, name), [len(rows), mae, relative, mae, rmse, errors.mean()]


@pytest.mark.parametrize("by", [None, "series", "position", "horizon", "month", "hour", "shift"])
def test_every_score_of_every_group(by, monkeypatch):
    monkeypatch.setattr("hedgerow._scores.errors._NUMBERS_AT_ONCE", 400)
    table = panel()
    result = hr.combine(table, rule="mlpoly", loss="absolute", block="1d", level=80)
    hour = table["time"].dt.hour
    keys = {None: 0, "position": hour // 6, "horizon": hour // 6 + 1, "hour": hour}
    keys |= {"month": table["time"].dt.strftime("%Y-%m"), **table[["series", "shift"]]}
    found, out = result.evaluate(by), result.table
    assert isinstance(found, pd.DataFrame)
    found = found.assign(key=found[by] if by else 0).set_index(["key", "forecaster"])
    expected = dict(by_hand(out, keys[by]))
    assert len(found) == len(expected)
    names = ["rows", "loss", "relative_loss", "mae", "rmse", "bias"]
    assert_allclose(found.loc[list(expected), names], list(expected.values()))
    out = out.assign(key=keys[by]).dropna(subset=["y", "hedgerow-lo-80"])
    held = out["y"].between(out["hedgerow-lo-80"], out["hedgerow-hi-80"]).groupby(out["key"]).mean()
    assert_allclose(found.xs("hedgerow", level=1)["coverage-80"], held)


def test_several_keys_and_labels_given_by_row():
    table = pl.from_pandas(panel())
    result = hr.combine(table, rule="mlpoly")
    assert result.evaluate(["series", "shift"]).select("series", "shift").n_unique() == 6
    by_label = result.evaluate(table["shift"].to_numpy()).rename({"group": "shift"})
    assert by_label.equals(result.evaluate("shift"))


def test_quantiles_have_errors_of_their_median_and_coverage_for_every_forecaster():
    y = np.arange(10.0)
    forecasts = np.tile([[2.0, 4, 6], [-1, 5, 20]], (10, 1, 1))
    result = hr.combine(forecasts, y, rule="mlpoly", quantiles=[0.1, 0.5, 0.9])
    found = {row["forecaster"]: row for row in result.evaluate().iter_rows(named=True)}
    assert [found[name]["coverage-80"] for name in ("0", "1", "mean")] == [0.5, 1, 0.9]
    assert (found["0"]["bias"], found["1"]["bias"]) == (-0.5, 0.5)
    assert found["hedgerow"]["loss"] == pytest.approx(result.scores["hedgerow"])


def test_classes_have_a_loss_but_no_errors():
    rng = np.random.default_rng(0)
    chances, classes = rng.dirichlet([2] * 3, (20, 2)), rng.integers(3, size=20)
    result = hr.combine(chances, classes, rule="mlpoly", loss="log")
    assert result.evaluate().columns == ["forecaster", "kind", "rows", "loss"]


def test_a_daily_run_scores_the_rows_that_it_settles_under_their_own_labels():
    table = panel().dropna(subset="y").sort_values("time")
    last = table["time"] >= table["time"].max().floor("D")
    first = hr.combine(table.assign(y=table["y"].mask(last)), rule="mlpoly", block="1d")
    today = hr.combine(table[last], resume=first).evaluate("shift")
    whole = hr.combine(table, rule="mlpoly", block="1d").evaluate(table["shift"].where(last))
    assert_allclose(today["mae"], whole.dropna(subset="group")["mae"])


def test_a_run_without_outcomes_has_an_empty_table():
    assert hr.combine(np.ones((3, 2)), np.full(3, np.nan), rule="mlpoly").evaluate().is_empty()


@pytest.mark.parametrize(
    ("by", "message"), [("mnth", "month"), ("month", "dates"), ([1, 2], "3 rows"), (7, "3 rows")]
)
def test_a_bad_by_is_refused(by, message):
    with pytest.raises(hr.HedgerowError, match=message):
        hr.combine(np.ones((3, 2)), np.ones(3), rule="mlpoly").evaluate(by)
