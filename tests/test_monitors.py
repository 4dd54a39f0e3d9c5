"""Each mishap of a daily job raises its own alert, on the right day, and a healthy job none."""

import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seasons import DAY, changed, daily_runs, day, season

import hedgerow as hr
from hedgerow._health import history
from hedgerow._health.spells import find_spells

ROOT = Path(__file__).parent.parent
MONITORED = {"expert_stopped", "expert_stuck", "outcomes_stopped", "trailing_mean", "coverage"}
SOUTH = pl.col("series") == "south"


def days_of_alerts(table, **settings):
    """The days on which each alert was raised, by its kind, expert, series and time."""
    days = {}
    for today, result in daily_runs(table, **settings):
        for alert in result.alerts:
            days.setdefault((alert.kind, alert.expert, alert.series, alert.time), []).append(today)
    return days


def between(first, last):
    return [*range(first, last + 1)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("steps", [1, 24])
def test_a_healthy_season_is_quiet(steps, seed):
    assert days_of_alerts(season(100, steps=steps, seed=seed), first=1, level=[80, 95]) == {}


def test_each_mishap_of_a_season_raises_its_alert_on_its_days_and_no_other():
    table = changed(season(100), "trees", None, DAY.is_between(35, 39))
    table = changed(table, "naive", 101.5, DAY.is_between(50, 55))
    table = changed(table, "y", None, DAY.is_between(65, 74))
    table = changed(table, "gam", None, DAY.is_between(85, 89) & SOUTH)
    assert days_of_alerts(table, level=[80, 95]) == {
        ("expert_stopped", "trees", None, day(35)): between(35, 39),
        ("expert_stuck", "naive", None, day(50)): between(50, 55),
        ("outcomes_stopped", None, None, day(65)): between(68, 75),
        ("expert_stopped", "gam", "south", day(85)): between(87, 89),
    }


def test_mishaps_of_a_job_with_one_row_a_day():
    table = changed(season(90, ["only"], steps=1), "trees", None, DAY.is_between(35, 39))
    table = changed(table, "naive", 101.5, DAY.is_between(50, 59))
    table = changed(table, "y", None, DAY >= 65)
    days = days_of_alerts(table)
    stuck = days.pop(("expert_stuck", "naive", None, day(50)))
    assert stuck[0] in (53, 54, 55)
    assert stuck == between(stuck[0], 59)
    assert days == {
        ("expert_stopped", "trees", None, day(35)): between(35, 39),
        ("outcomes_stopped", None, None, day(65)): between(68, 89),
    }


def test_missing_outcomes_stand_after_the_last_one_has_left_the_window():
    days = days_of_alerts(changed(season(90), "y", None, DAY >= 32), window="10d")
    assert {kind for kind, *_ in days} == {"outcomes_stopped", "expired"}
    days = {key: some for key, some in days.items() if key[0] == "outcomes_stopped"}
    assert sorted(each for some in days.values() for each in some) == between(35, 89)


@pytest.mark.parametrize(("timing", "first"), [({"delay": 4}, 47), ({"known": "5d"}, 48)])
def test_outcomes_are_not_missed_before_the_timing_says(timing, first):
    days = days_of_alerts(changed(season(52), "y", None, DAY >= 40), **timing)
    assert days == {("outcomes_stopped", None, None, day(40)): between(first, 51)}


def test_the_outcomes_of_one_series_are_missed():
    days = days_of_alerts(changed(season(48), "y", None, (DAY >= 40) & SOUTH))
    assert days == {("outcomes_stopped", None, "south", day(40)): between(43, 47)}


def test_a_combination_that_trails_the_mean_is_named_while_it_does():
    # The others were so bad at first that this rule stays with its leader, now the worst.
    table = season(75).drop("weekend")
    table = changed(table, "trees", pl.col("trees") + 40, DAY < 20)
    table = changed(table, "naive", pl.col("naive") + 40, DAY < 20)
    table = changed(table, "gam", pl.col("y") + (pl.col("gam") - pl.col("y")) / 2, DAY < 40)
    table = changed(table, "gam", pl.col("gam") + 4, DAY >= 40)
    days = days_of_alerts(table, rule="followtheleader")
    assert {kind for kind, *_ in days} == {"trailing_mean"}
    raised = sorted(each for some in days.values() for each in some)
    assert 45 <= raised[0] <= 55
    assert raised == between(raised[0], 74)


@pytest.mark.parametrize(("width", "word"), [(0.2, "narrow"), (6, "wide")])
def test_intervals_that_miss_their_level_are_named(width, word):
    table, noise = season(65).drop("weekend", "naive", "trees"), np.random.default_rng(1)
    half = 1.2816 * 2 * pl.when(DAY >= 40).then(width).otherwise(1)
    table = table.with_columns(twin=pl.col("gam") + noise.normal(0, 0.01, len(table)))
    for name in ("gam", "twin"):
        ends = {f"{name}-lo-80": pl.col(name) - half, f"{name}-hi-80": pl.col(name) + half}
        table = table.with_columns(**ends)
    raised = {today: run.alerts for today, run in daily_runs(table, rule="mlpoly") if run.alerts}
    assert 45 <= min(raised) <= (55 if word == "narrow" else 64)
    assert [*raised] == between(min(raised), 64)
    assert {(alert.kind, word in alert.message) for each in raised.values() for alert in each} == {
        ("coverage", True)
    }


def test_solar_nights_and_constant_experts_are_not_stuck():
    night = ~pl.col("time").dt.hour().is_between(8, 16)
    table = season(60).with_columns(always=100.0)
    for column in ("y", "gam", "trees"):
        table = changed(table, column, 0.0, night)
    assert days_of_alerts(table, first=1, rule="mlpoly") == {}
    dead = days_of_alerts(changed(table, "gam", 0.0, DAY >= 50), rule="mlpoly")
    assert {key[:2] for key in dead} == {("expert_stuck", "gam")}
    assert sorted(each for some in dead.values() for each in some) == between(50, 59)


def test_one_outage_does_not_excuse_the_next():
    table = changed(season(70, steps=1), "y", None, DAY.is_between(35, 49) | (DAY >= 60))
    assert days_of_alerts(table)["outcomes_stopped", None, None, day(60)] == between(63, 69)


def test_an_expert_that_needs_the_latest_outcome_is_not_blamed_for_its_absence():
    table = changed(changed(season(60), "y", None, DAY >= 45), "naive", None, DAY >= 46)
    table = changed(table, "trees", None, DAY >= 55)
    assert [alert.expert for alert in hr.combine(table, block="1d").alerts] == [None, "trees"]


@pytest.mark.parametrize("column", ["y", "gam"])
@pytest.mark.parametrize("wild", [2e9, np.inf])
def test_a_wild_value_does_not_hide_a_stuck_expert(column, wild):
    table = changed(season(50), column, wild, (pl.col("time") == day(40)))
    table = changed(
        changed(table, "naive", 101.5, DAY == 49), "y", None, (DAY == 49) & (column != "y")
    )
    alerts = hr.combine(table, block="1d").alerts
    assert [(a.kind, a.expert) for a in alerts if a.kind in MONITORED] == [
        ("expert_stuck", "naive")
    ]


def test_a_retired_expert_is_not_missed():
    table = season(45)
    before = hr.combine(table.filter(DAY < 40), block="1d").combiner
    later = table.filter(DAY >= 40).drop("trees")
    assert [alert.expert for alert in hr.combine(later, resume=before).alerts] == ["trees"]
    assert hr.combine(later, resume=before, exclude=["trees"]).alerts == []


def test_experts_that_stop_together_are_all_missed():
    table = season(45).drop("weekend")
    table = table.with_columns(**{f"vendor{k}": pl.col("gam") + k / 10 for k in range(6)})
    for k in range(6):
        table = changed(table, f"vendor{k}", None, DAY >= 35)
    alerts = hr.combine(table, block="1d", rule="mlpoly").alerts
    assert [alert.expert for alert in alerts] == [f"vendor{k}" for k in range(6)]


def test_a_backtest_a_daily_job_and_status_agree(tmp_path):
    table = changed(season(60), "trees", None, DAY.is_between(35, 37) | (DAY >= 50))
    table = changed(changed(table, "naive", 90.0, DAY >= 55), "y", None, DAY >= 54)
    *_, (_, daily) = daily_runs(table)
    daily.save(tmp_path / "job.state")

    def standing(result):
        return [alert for alert in result.alerts if alert.kind in MONITORED]

    assert [(alert.kind, alert.time) for alert in standing(daily)] == [
        ("outcomes_stopped", day(54)),
        ("expert_stopped", day(50)),
        ("expert_stuck", day(55)),
    ]
    for rows in (table, table.sample(fraction=1, shuffle=True, seed=0)):
        assert standing(hr.combine(rows, block="1d")) == standing(daily)
    assert hr.status(tmp_path / "job.state").alerts == standing(daily)


def test_one_series_of_a_panel_too_large_to_read_whole_is_found(monkeypatch):
    monkeypatch.setattr(history, "_MOST_ROWS", 400)
    table = season(40, [f"s{n:03}" for n in range(200)], steps=1)
    table = changed(table, "gam", None, (DAY >= 35) & (pl.col("series") == "s137"))
    table = changed(table, "trees", 99.0, (DAY >= 30) & (pl.col("series") == "s071"))
    assert [(alert.kind, alert.expert, alert.series) for alert in hr.combine(table).alerts] == [
        ("expert_stopped", "gam", "s137"),
        ("expert_stuck", "trees", "s071"),
    ]


def test_a_mistyped_year_does_not_blind_the_monitors():
    table = changed(season(50), "trees", None, DAY >= 45)
    stray = table.head(1).with_columns(time=day(7000), y=None)
    alerts = hr.combine(pl.concat([table, stray]), block="1d").alerts
    assert [(a.expert, a.time) for a in alerts if a.kind in MONITORED] == [("trees", day(45))]


@pytest.mark.parametrize(
    ("key", "backtest"),
    [(day, 0), (day, 20), ("order-{}".format, 0), ("order-{}".format, 20), (lambda _: None, 20)],
)
def test_live_rounds_are_monitored_by_status(tmp_path, key, backtest):
    table = season(50, ["only"], steps=1).select("time", "y", "gam", "trees")
    live = hr.combine(table.head(backtest)).combiner if backtest else hr.Combiner()
    for today, (_, y, gam, trees) in [*enumerate(table.rows())][backtest:]:
        live.predict({"gam": gam} | ({"trees": trees} if today < 45 else {}), key=key(today))
        live.update(y, key=key(today))
        if today in (44, 49):
            live.save(tmp_path / "job.state")
            found = [(a.kind, a.expert) for a in hr.status(tmp_path / "job.state").alerts]
            assert found == [("expert_stopped", "trees")] * (today == 49)


def test_arrays_are_monitored_too():
    table = season(60, ["only"], steps=1)
    x, y = table.select("gam", "trees", "naive").to_numpy().copy(), table["y"].to_numpy()
    assert hr.combine(x, y).alerts == []
    x[50:, 1] = np.nan
    for settings in ({}, {"delay": 1}):
        (alert,) = hr.combine(x, y, experts=[*"abc"], **settings).alerts
        assert (alert.kind, alert.expert, alert.time) == ("expert_stopped", "b", None)
        assert "row 51" in alert.message


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=12), min_size=1, max_size=4))
def test_spells_agree_with_reading_them_off_text(groups):
    texts = ["".join(".x"[flag] for flag in flags) for flags in groups]
    flags = np.concatenate(groups)[:, None]
    spells = find_spells(flags, np.repeat(range(len(groups)), [*map(len, groups)]), lately=3)
    assert spells.length[:, 0].tolist() == [len(text) - len(text.rstrip("x")) for text in texts]
    assert spells.record[:, 0].tolist() == [text.count(".") for text in texts]
    ended = [len(run) for text in texts for run in text.strip("x").split(".")]
    assert [*spells.habit, *spells.longest] == sorted([0, *ended])[-2:]
    lately = [text.rstrip("x")[-3:] for text in texts]
    assert spells.share[:, 0].tolist() == [text.count(".") / max(len(text), 1) for text in lately]
    assert spells.breaks[:, 0].tolist() == [text.count("x.") for text in lately]


@pytest.mark.parametrize(
    "name", ["load_france", "price_de", "temperature_pnw", "load_victoria", "pm25_beijing"]
)
def test_daily_jobs_on_real_data_are_quiet(shared, name):
    case = tomllib.loads((shared / "tools" / "cases.toml").read_text())["points"][name]
    table = pl.read_csv(
        shared / "data" / case["file"], try_parse_dates=True, infer_schema_length=None
    )
    options, alarms = case["options"] | {"level": [80, 95]}, []
    for _, rows in table.group_by(pl.col("time").dt.date(), maintain_order=True):
        result = hr.combine(rows, **options)
        options = {"resume": result.combiner}
        alarms.append(any(alert.kind in MONITORED for alert in result.alerts))
    assert np.mean(alarms) <= 0.01
