import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

EXAMPLES = Path(__file__).parents[1] / "examples"
REAL_FILES = {
    "electricity_load": ["load_victoria.csv"],
    "air_pollution": ["pm25_beijing.csv"],
    "spam_filtering": ["spam_email.csv"],
    "forecast_hub": ["flu_quantiles.csv", "flu_truth.csv"],
}


def example(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def assert_combining_helps(result):
    best = result.summary["best_expert"]
    assert result.scores["hedgerow"] < result.scores["mean"]
    assert best["combined"] < best["loss"]


@pytest.mark.parametrize("name", REAL_FILES)
def test_combining_helps_on_the_simulation(name):
    assert_combining_helps(example(name).main())


@pytest.mark.parametrize("name", REAL_FILES)
def test_combining_helps_on_real_files(name, shared):
    assert_combining_helps(example(name).main(*(shared / "data" / f for f in REAL_FILES[name])))


@pytest.mark.parametrize("name", REAL_FILES)
def test_a_script_takes_paths(name, tmp_path, monkeypatch, capsys):
    tables = example(name).simulate(seed=1)
    tables = tables if isinstance(tables, tuple) else (tables,)
    paths = [str(tmp_path / f"{index}.csv") for index in range(len(tables))]
    for table, path in zip(tables, paths, strict=True):
        table.write_csv(path)
    example(name).main(*paths)
    expected = capsys.readouterr().out
    monkeypatch.setattr(sys, "argv", [name, *paths])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out == expected
    example(name).main()
    assert capsys.readouterr().out != expected


def test_specialists_lead_on_their_own_days():
    result = example("electricity_load").main()
    for name in ("hot_days", "cold_days"):
        awake = result.table[name].is_not_null().to_numpy()
        assert result.experts[result.weights[awake].mean(axis=0).argmax()] == name


def test_pollution_intervals_cover():
    scores = example("air_pollution").main().scores
    assert scores["hedgerow coverage-80"] == pytest.approx(0.8, abs=0.02)
    assert scores["hedgerow coverage-95"] == pytest.approx(0.95, abs=0.02)


def test_the_hub_submission_is_one_round(tmp_path):
    example("forecast_hub").main(folder=tmp_path)
    submission = pl.read_csv(tmp_path / "2025-04-26-hedgerow-auto.csv", infer_schema=False)
    assert submission["reference_date"].unique().to_list() == ["2025-04-26"]
    assert submission.height == 4 * 4 * 7 and "06" in submission["location"]


def test_the_shipped_series_is_what_its_script_makes():
    shipped = pl.read_csv(EXAMPLES / "el_nino.csv", try_parse_dates=True)
    assert_frame_equal(example("make_el_nino").forecast_table(), shipped)
