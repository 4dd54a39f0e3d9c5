"""The recipes, with each library that is installed. `test_layouts` has the others' column names."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
START, *RECIPES = re.findall(r"^```py(?:thon)?\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@pytest.fixture
def follow(monkeypatch):
    def run(library):
        pytest.importorskip(library)
        monkeypatch.chdir(ROOT)
        (recipe,) = (code for code in RECIPES if code.startswith(f"from {library}"))
        exec(START + recipe, names := {})
        return names

    return run


def test_darts(follow):
    result = follow("darts")["result"]
    assert result.experts == ["seasonal", "drift"]
    assert result.settings.issued == "cutoff"
    first = result.table[:3]
    np.testing.assert_allclose(first.hedgerow, (first.seasonal + first.drift) / 2)
    assert result.scores["hedgerow"] < result.scores["mean"]


def test_darts_quantiles():
    days = pd.date_range("2024", periods=3, name="ds")
    series = pytest.importorskip("darts").TimeSeries.from_times_and_values(
        days, np.tile(np.arange(11.0), (3, 1, 1)), columns=["y"]
    )
    both = {"a": series, "b": series + 2}
    tables = {name: each.quantile([0.1, 0.5, 0.9]).to_dataframe() for name, each in both.items()}
    truth = pd.DataFrame({"ds": days, "y": 6.0})
    result = hr.combine(tables, truth=truth, rule="mlpoly")
    assert result.forecast[0].tolist() == [2, 6, 10]
    assert "hedgerow_q0.900" in result.table


def test_prophet(follow):
    names = follow("prophet")
    result = names["result"]
    assert result.experts == ["trend", "flat"]
    assert list(result.intervals) == ["hedgerow-lo-80", "hedgerow-hi-80"]
    history = names["history"][["ds", "y"]]
    model = names["Prophet"]().add_seasonality("enso", 1500, 2).fit(history)
    assert hr.combine(model.predict(), truth=history).experts == ["yhat"]


def test_a_hierarchy_adds_up(follow):
    total, *parts = follow("hierarchicalforecast")["coherent"].iloc[:, -1]
    assert total == pytest.approx(sum(parts))


def test_a_duckdb_relation_with_uuids_and_zoned_times():
    rows = pytest.importorskip("duckdb").sql(
        "select '0f8fad5b-d9cb-469f-a165-70867728950e'::uuid as series, 10.0 as y, 9 as a, 12 as b,"
        " '2024-01-01 00:00+01'::timestamptz as time"
    )
    result = hr.combine(rows)
    assert result.series == ["0f8fad5b-d9cb-469f-a165-70867728950e"]
    assert result.table["hedgerow"].to_list() == [10.5]


def test_fable_s_files(tmp_path):
    (tmp_path / "fable.csv").write_text(
        '".model","index","cutoff",".mean"\n'
        + "".join(
            f'"{model}",1976 {month},1975 Dec,{mean}\n'
            for model, mean in [("ets", 9), ("arima", 12)]
            for month in ("Jan", "Feb")
        )
    )
    (tmp_path / "deaths.csv").write_text('"index","value"\n1976 Jan,9\n1976 Feb,9\n')
    result = hr.combine(
        tmp_path / "fable.csv", "value", time="index", truth=tmp_path / "deaths.csv"
    )
    assert result.forecast.tolist() == [10.5, 10.5]
