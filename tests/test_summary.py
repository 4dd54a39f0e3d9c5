"""The printed summary and its JSON: what a result shows, and that its headlines are true."""

import json

import numpy as np
import pandas as pd
import pytest
from report_cases import Page, noisy
from scipy import signal

import hedgerow as hr
from hedgerow.report.summary import describe_alerts


def hourly(days=40, memory=0.0, **columns):
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-03-01", periods=24 * days, freq="h")
    usual = 100 + 20 * np.sin(np.arange(len(times)) * np.pi / 12)
    y = usual + signal.lfilter([1], [1, -memory], rng.normal(size=len(times)))
    experts = {name: usual + rng.normal(0, 0.3, len(times)) for name in "ab"}
    return pd.DataFrame({"time": times, "y": y} | experts | columns)


def test_results_show_no_internals():
    hidden = {"run", "job", "standing", "frame", "totals", "columns", "skipped", "latest_weights"}
    hidden |= {"trace", "source", "degrees", "losses", "outcomes", "render"}
    for result in (hr.combine(*noisy(5, 2), rule="mlpoly"), hr.allocate(np.ones((2, 2)))):
        assert not [name for name in hidden if hasattr(result, name)]


def test_every_kind_of_alert_is_printed_however_many_there_are_of_one():
    alerts = [{"kind": "common", "message": f"common {n}"} for n in range(30)]
    text = describe_alerts([*alerts, {"kind": "rare", "message": "rare\x1b"}])
    assert text.startswith("31 alerts:")
    assert "'rare\\x1b'" in text
    assert "and 21 more" in text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {},
            "1 step at a time, and an outcome was taken to be known at once, before the next step",
        ),
        (
            {"block": 24, "delay": 1},
            "24 steps at a time, and an outcome was taken to be known only",
        ),
        ({"block": "1d"}, "1 day at a time, counted from midnight in UTC,"),
        ({"block": "1d", "timezone": "Asia/Tokyo"}, "from midnight in Asia/Tokyo,"),
        ({"delay": "30h"}, "known 30 hours after its time."),
        (
            {"known": "2d"},
            "(days end at midnight in UTC), and an outcome was taken to be known 2 d",
        ),
    ],
)
def test_the_timing_is_stated(options, words):
    table = hourly(4)
    table["time"] = table["time"].dt.tz_localize("UTC")
    result = hr.combine(table, rule="mlpoly", **options)
    assert words in json.loads(json.dumps(result.summary))["timing"]
    assert words in str(result)


def doubted(table, **options):
    return "too_good" in [alert.kind for alert in hr.combine(table, **options).alerts]


def test_a_gain_from_forgetting_the_timing_is_doubted():
    day_ahead = hourly(memory=0.97)
    result = hr.combine(day_ahead)
    assert "too good to be true" in str(result).splitlines()[1]
    assert "too good to be true" in Page(result._repr_html_()).text.split(".")[0]
    assert not doubted(day_ahead, block="1d")
    assert not doubted(day_ahead, delay=0)


def test_a_gain_from_mending_a_bias_or_following_a_shift_is_not_doubted():
    table = hourly()
    for y in (table["y"] + 30, table["y"] + 30 * (table.index > 500)):
        summary = hr.combine(table.assign(y=y)).summary
        assert summary["gains"]["best_expert"]["ratio"] < 0.5
        assert not doubted(table.assign(y=y))


def test_victoria_is_doubted_only_without_its_timing(shared):
    path = shared / "data" / "load_victoria.csv"
    assert doubted(path)
    assert not doubted(path, block=48)


def test_the_weight_now_is_that_of_the_whole_last_block():
    table = hourly()
    at_midnight = table["time"].dt.hour == 0
    table["a"], table["b"] = table["y"] + 9 * ~at_midnight, table["y"] - 9 * at_midnight
    result = hr.combine(table, block="1d")
    assert result.weights[-24, 0] > 0.5
    assert result.summary["weights"]["a"] == pytest.approx(result.weights[-24:, 0].mean(), abs=0.03)


def test_regret_is_given_against_the_expert_that_is_named():
    x = np.c_[np.full(80, 2.0), np.full(80, -3.0), np.where(np.arange(80) < 9, 0, np.nan)]
    result = hr.combine(x, np.zeros(80), rule="hedge:eta=1e-15", experts=["a", "b", "rare"])
    assert result.summary["best_expert"]["name"] == "a"
    assert result.summary["regret_to_best"] == result.regrets[0, 0]
    assert "-301.25 in total against a; the highest is 1, against rare" in str(result)


def test_a_panel_is_judged_neither_by_its_largest_series_nor_before_it_has_learned():
    rng, parts = np.random.default_rng(0), []
    for name in range(30):
        size, steps = 1e4 if name == 0 else 1, np.arange(48)
        good, bad = size * rng.normal(0, 1, (2, 48)) + [[0], [30 * size]]
        a, b = (bad, good) if name == 0 else (good, bad)
        table = {"unique_id": name, "ds": steps + 1, "cutoff": steps // 12 * 12, "y": 0.0}
        parts.append(pd.DataFrame(table | {"a": a, "b": b}))
    table = pd.concat(parts, ignore_index=True)
    result = hr.combine(table, rule="followtheleader", gradient=False)
    summary, relative = result.summary, result.summary["relative"]
    assert summary["combined"] > 3 * summary["best_expert"]["loss"]
    assert (relative["rows"], relative["best_expert"]["name"]) == (30 * 36, "a")
    assert relative["combined"] < relative["best_expert"]["loss"]
    assert "ahead of the best expert" in Page(result._repr_html_()).text


def test_a_lead_that_could_be_luck_is_not_called_a_win():
    rng = np.random.default_rng(3)
    shared_error = rng.normal(size=(200, 1))
    x = shared_error + 0.1 * rng.normal(size=(200, 2))
    result = hr.combine(x, np.zeros(200), rule="hedge:eta=1e-15")
    gain = result.summary["gains"]["best_expert"]
    assert gain["p_value"] > 0.05
    assert "could be luck" in str(result)
    assert "but that could be luck" in Page(result._repr_html_()).text.split(".")[0]


def test_a_daily_headline_tells_the_whole_job_from_this_run():
    job = hr.combine(np.tile([1, -1.5], (40, 1)), np.zeros(40), rule="hedge:eta=1e-15")
    today = hr.combine(np.array([[0.1, 1.0]]), np.zeros(1), resume=job)
    text = Page(today._repr_html_()).text
    assert "leads every expert. On this run's 1 row, it was behind the best." in text


def test_series_that_are_always_zero_do_not_decide():
    rng, series = np.random.default_rng(0), np.repeat(np.arange(20), 30)
    y = np.where(series < 5, 0, rng.normal(50, 1, 600))
    steady, erratic = y + rng.normal(0, 1, 600), np.where(y, y + rng.normal(0, 2, 600), 0)
    table = pd.DataFrame({"series": series, "time": np.arange(600) % 30, "y": y})
    result = hr.combine(table.assign(steady=steady, erratic=erratic), rule="mlpoly")
    assert result.summary["relative"]["best_expert"]["name"] == "steady"
    relative = result.evaluate().set_index("forecaster")["relative_loss"]
    assert relative["steady"] < 1 < relative["erratic"]


@pytest.mark.parametrize("wild", [2e73, np.inf, -999])
def test_suspect_values_are_left_out_of_every_score(wild, tmp_path):
    clean = hourly(10)
    table, blank = clean.assign(c=clean["a"] + 1), clean.assign(c=clean["a"] + 1)
    table.loc[100, "a"], table.loc[150, "y"] = wild, 99_999
    blank.loc[100, "a"], blank.loc[150, "y"] = np.nan, np.nan
    result, expected = hr.combine(table), hr.combine(blank, rule="mlpoly").scores
    assert result.summary["set_aside"] == {"outcomes": 1, "forecasts": 1}
    assert "1 suspect outcome and 1 suspect forecast left out of the scores" in str(result)
    losses = result.evaluate().set_index("forecaster")["loss"]
    compared = {e.name: e.loss_when_awake for e in hr.compare(table, rules="auto").entries}
    for name in ("a", "b", "mean", "median"):
        found = [result.scores[name], losses[name], compared[name]]
        assert found == pytest.approx([expected[name]] * 3)
    page = Page.of(result, tmp_path)
    assert result.alerts[0].message in page.text
    assert not {"inf", "nan"} & {*page.text.partition("Ranking")[2].split(), *page.lettering}


def test_scores_use_the_latest_version_of_an_outcome():
    table = hourly(3)
    job = hr.combine(table.assign(y=table["y"] * 0.97), rule="mlpoly", block="1d")
    today = hr.combine(table[["time", "y"]][24:], resume=job)
    errors = (table["a"] - table["y"])[24:]
    assert today.scores["a"] == pytest.approx((errors**2).mean())
    assert "Revised:    48 outcomes, typically by 3%. First versions run 3% low" in str(today)


def test_a_forecast_set_aside_yesterday_is_left_out_when_it_is_scored_today():
    table = hourly(10)
    table["c"], last = table["a"] + 1, table.index >= 216
    table.loc[220, "a"] = -999
    job = hr.combine(table.assign(y=table["y"].mask(last)), block="1d")
    today = hr.combine(table[last], resume=job)
    errors = (table["a"] - table["y"])[last].drop(220)
    assert today.scores["a"] == pytest.approx((errors**2).mean())


def test_a_row_that_comes_in_pieces_is_scored_once():
    table = hourly(3)
    last = table.index >= 48
    early = table.assign(y=table["y"].mask(last), b=table["b"].mask(last))
    today = hr.combine(table[last], resume=hr.combine(early, rule="mlpoly", block="1d"))
    assert today.summary["scored_rows"] == 24
