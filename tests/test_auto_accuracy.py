"""`Auto` on real data, with each set's true timing and one setting for all."""

from statistics import geometric_mean

import numpy as np
import polars as pl
import pytest

import hedgerow as hr


def read(shared, name):
    return pl.read_csv(shared / "data" / f"{name}.csv", infer_schema_length=None)


def test_it_beats_ml_poly_and_the_plain_mean(shared):
    ratios = []
    for known in pl.read_csv(shared / "expected" / "accuracy.csv").iter_rows(named=True):
        options = {name: known[name] for name in ("loss", "block", "delay")}
        loss = hr.combine(read(shared, known["set"]), **options).scores["hedgerow"]
        assert loss <= min(1.01 * known["baseline"], 1.02 * known["plain_mean"]), known["set"]
        ratios.append(loss / known["baseline"])
    assert geometric_mean(ratios) <= 0.93


@pytest.mark.parametrize("loss", ["square", "absolute"])
def test_it_matches_the_best_model_over_several_horizons(shared, loss):
    table = read(shared, "nixtla_cv")
    forecast = hr.combine(table, loss=loss).forecast
    assert np.abs(forecast - table["y"].to_numpy()).mean() <= 52.4


def test_it_beats_every_team_of_a_forecast_hub(shared):
    data = shared / "data"
    result = hr.combine(data / "flu_quantiles.csv", truth=data / "flu_truth.csv", delay=1)
    assert result.scores["hedgerow"] <= 55.0


def test_it_keeps_up_with_the_best_bookmaker(shared):
    result = hr.combine(read(shared, "football_odds"), loss="brier")
    assert result.scores["hedgerow"] <= 1.001 * 0.56577


def test_it_beats_every_spam_filter_under_log_loss(shared):
    result = hr.combine(read(shared, "spam_email"), loss="log")
    assert result.scores["hedgerow"] < min(result.scores[name] for name in result.experts)
