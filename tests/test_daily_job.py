"""Repeats, gaps and changes of cast, as a job that runs every day meets them."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import EXPERTS, make_panel

import hedgerow as hr

both_rules = pytest.mark.parametrize("rule", ["auto", "mlpoly"])


@pytest.fixture
def table():
    return make_panel(gaps=False).drop("published").sort("time", "series")


def state_of(result, folder):
    result.save(folder / "compared.state")
    return (folder / "compared.state").read_bytes()


@both_rules
def test_a_repeated_run_returns_the_same_and_learns_nothing(rule, table, tmp_path):
    first = hr.combine(table, rule=rule, delay=1, level=80)
    again = hr.combine(table, resume=first)
    assert again.table.equals(first.table)
    assert_array_equal(again.weights, first.weights)
    assert again.scores == pytest.approx(first.scores)
    assert again.summary["counts"]["repeated"] == len(table)
    assert state_of(again, tmp_path) == state_of(first, tmp_path)


@both_rules
def test_outcomes_alone_settle_the_open_rows(rule, table):
    whole, result = hr.combine(table, rule=rule), None
    for start in range(0, len(table), 3):
        rows = table[start : start + 3]
        result = hr.combine(rows.with_columns(y=None), rule=rule, resume=result)
        result = hr.combine(rows.select("series", "time", "y"), resume=result)
        assert_array_equal(result.forecast, whole.forecast[start : start + 3])
        assert result.summary["scored_rows"] == 3


def test_outcomes_that_match_no_forecast_are_counted(table):
    first = hr.combine(table.with_columns(y=None))
    outcomes = table.select(pl.col("series").replace({"s0": "S0"}), "time", "y")
    assert hr.combine(outcomes, resume=first).summary["counts"]["unmatched"] == 24


def test_editing_a_result_does_not_edit_the_state(table):
    first = hr.combine(table)
    first.forecast[:] = 0
    assert_array_equal(hr.combine(table, resume=first).forecast, hr.combine(table).forecast)


@both_rules
def test_changed_values_need_reissue_and_never_get_hindsight(rule, table):
    open_table = table.with_columns(y=pl.when(pl.int_range(pl.len()) < 69).then("y"))
    first = hr.combine(open_table, rule=rule)
    is_changed = pl.int_range(pl.len()).is_in([10, 70])
    changed = open_table.with_columns(b=pl.col("b") + is_changed * 0.05)
    with pytest.raises(hr.HedgerowError, match=r"Row 11, column 'b'.*reissue"):
        hr.combine(changed, resume=first)
    result = hr.combine(changed, resume=first, reissue=True)
    assert_array_equal(result.forecast[:70], first.forecast[:70])
    expected = hr.combine(pl.concat([open_table[:69], changed[69:]]), rule=rule)
    assert result.forecast[70] == expected.forecast[70]
    assert result.summary["counts"]["too_late"] == 1
    outcomes = table[69:].select("series", "time", "y")
    regrets = [hr.combine(outcomes, resume=each).regrets for each in (result, expected)]
    assert_array_equal(*regrets)


@both_rules
def test_rows_that_were_missed_are_replayed_in_their_place(rule, table):
    first = hr.combine(pl.concat([table[:30], table[33:60]]), rule=rule)
    result, whole = hr.combine(table, resume=first), hr.combine(table, rule=rule)
    assert_array_equal(result.forecast[33:60], first.forecast[30:])
    assert_array_equal(result.forecast[np.r_[:33, 60:72]], whole.forecast[np.r_[:33, 60:72]])


def test_a_series_that_lags_catches_up_on_its_own(table):
    behind = (pl.col("series") == "s1") & (pl.int_range(pl.len()) > 20)
    first = hr.combine(table.filter(~behind), rule="mlpoly")
    result = hr.combine(table, resume=first)
    assert_array_equal(result.forecast, hr.combine(table, rule="mlpoly").forecast)


def test_a_new_series_brings_its_whole_history_to_a_single_rule(table):
    first = hr.combine(table.filter(pl.col("series") != "s1"), rule="mlpoly", delay=1, window=3)
    result, new = hr.combine(table, resume=first), (table["series"] == "s1").to_numpy()
    expected = hr.combine(table, rule="mlpoly", delay=1)
    assert_array_equal(result.forecast[new], expected.forecast[new])
    assert_array_equal(hr.combine(table, resume=result).regrets, expected.regrets)


@both_rules
def test_forecasts_and_their_outcomes_may_come_on_separate_rows(rule, table):
    parts = [table.select("series", "time", "y"), table.drop("y")]
    apart, expected = pl.concat(parts, how="diagonal"), hr.combine(table, rule=rule).forecast
    first = hr.combine(parts[1][:3].with_columns(y=None), rule=rule)
    for result in (hr.combine(apart, rule=rule), hr.combine(apart, resume=first)):
        assert_array_equal(result.forecast, np.tile(expected, 2))


def test_the_same_options_serve_every_day_whatever_columns_are_absent(table):
    table, options = table.rename({"y": "load"}), {"y": "load", "experts": EXPERTS}
    first = hr.combine(table[:30], **options)
    issued = hr.combine(table[30:33].drop("load"), resume=first, **options)
    settled = hr.combine(table[30:33].drop(EXPERTS), resume=issued, **options)
    assert_array_equal(settled.regrets, hr.combine(table[:33], **options).regrets)


def test_a_missing_issue_time_is_guessed_only_for_nixtla():
    table = make_panel(gaps=False, horizons=2).drop("published").sort("made")
    first = hr.combine(table[:60], issued="made")
    with pytest.raises(hr.HedgerowError, match="Unknown issued column 'made'"):
        hr.combine(table[60:].drop("made"), resume=first)


def test_rows_left_blank_today_can_be_filled_tomorrow(table):
    early = pl.int_range(pl.len()) < 30
    first = hr.combine(table.with_columns(pl.when(early).then(pl.col("y", *EXPERTS))))
    assert np.isnan(first.forecast[30:]).all()
    assert_array_equal(hr.combine(table, resume=first).forecast, hr.combine(table).forecast)


def test_old_rows_are_skipped_and_old_forecasts_expire(table):
    unsettled = table.with_columns(y=pl.when(pl.int_range(pl.len()) >= 6).then("y"))
    first = hr.combine(unsettled, rule="mlpoly", window="2d")
    assert first.summary["counts"]["expired"] == 6
    result = hr.combine(table, resume=first)
    assert np.isnan(result.forecast).tolist() == [True] * 45 + [False] * 27
    assert_array_equal(result.regrets, first.regrets)


def test_forecasts_far_ahead_of_any_outcome_do_not_expire_at_once():
    rows = pl.DataFrame({"time": range(3000), "a": 0.0, "b": 1.0, "y": 0.0})
    first = hr.combine(rows.with_columns(y=None), rule="mlpoly")
    assert hr.combine(rows.select("time", "y"), resume=first).summary["scored_rows"] == 3000


@both_rules
@pytest.mark.parametrize("timed", [True, False])
def test_the_state_does_not_grow_with_history(rule, timed, tmp_path):
    random, result, sizes = np.random.default_rng(0), None, []
    for start in range(0, 12_000, 2000):
        rows = pl.DataFrame(random.normal(size=(2000, 3)), schema=["y", "a", "b"])
        rows = rows.with_columns(y=pl.when(pl.int_range(2000) % 10 > 0).then("y"))
        rows = rows.with_columns(time=pl.int_range(start, start + 2000)) if timed else rows
        result = hr.combine(rows, rule=rule, resume=result)
        sizes.append(len(state_of(result, tmp_path)))
    assert max(sizes) <= sizes[0] + 16


@both_rules
def test_a_newcomer_resets_nobody_and_must_be_named(rule, table):
    late = table.with_columns(c=pl.when(pl.int_range(pl.len()) >= 30).then("c"))
    first = hr.combine(table[:30].drop("c"), rule=rule)
    with pytest.raises(hr.StateError, match=r"'c' is new.*experts"):
        hr.combine(late[30:], resume=first)
    result = hr.combine(late[30:], resume=first, experts=EXPERTS)
    assert_allclose(result.forecast, hr.combine(late, rule=rule).forecast[30:], rtol=1e-9)


@pytest.mark.parametrize(("rule", "survives"), [("mlpoly", True), ("adahedge", False)])
def test_a_newcomer_voids_the_proofs_that_count_experts(rule, survives, table):
    first = hr.combine(table[:30].drop("c"), rule=rule)
    result = hr.combine(table[30:], resume=first, experts=EXPERTS)
    assert first.bound is not None
    assert (result.bound is not None) == survives
    assert not survives or (result.regrets <= result.bounds).all()


def test_the_state_remembers_who_is_retired_and_what_is_no_expert(table):
    first = hr.combine(table[:30])
    weather = table.with_columns(temperature=20.5)
    second = hr.combine(weather[30:60], resume=first, experts=["a", "b"])
    third = hr.combine(weather[60:], resume=second)
    assert third.experts == EXPERTS
    assert not third.weights[:, 2].any()
    assert set(third.summary["left_out"]) == {"c", "temperature"}
    assert hr.combine(table[60:], resume=second, experts=EXPERTS).weights[:, 2].any()


def nixtla_frame():
    table = make_panel(gaps=False, horizons=3).drop("published")
    table = table.rename({"series": "unique_id", "time": "ds", "made": "cutoff"})
    ends = [
        (pl.col(n) + s).alias(f"{n}-{e}-80") for n in EXPERTS for e, s in [("lo", -1), ("hi", 1)]
    ]
    return table.with_columns(ends).filter(pl.len().over("cutoff") == 9)


@both_rules
def test_a_live_nixtla_frame_goes_on_from_the_backtest(rule):
    table = nixtla_frame()
    last = table["cutoff"] == table["cutoff"].max()
    whole, first = hr.combine(table, rule=rule), hr.combine(table.filter(~last), rule=rule)
    assert whole.experts == EXPERTS
    live = hr.combine(table.filter(last).drop("y", "cutoff"), resume=first)
    assert live.table.equals(whole.table.filter(last).drop("y", "cutoff"))
    assert hr.combine(table.filter(last).drop("y", "cutoff"), resume=live).table.equals(live.table)
    outcomes = table.filter(last).select("unique_id", "ds", "y")
    settled = hr.combine(outcomes, resume=live)
    assert_array_equal(settled.forecast, live.forecast)
    assert_allclose(settled.regrets, whole.regrets, rtol=1e-12)


def test_nixtla_cv_needs_no_argument(shared):
    table = pl.read_csv(shared / "data/nixtla_cv.csv")
    result = hr.combine(table)
    assert result.experts == [
        "Naive",
        "SeasonalNaive",
        "RWD",
        "HistoricAverage",
        "AutoETS",
        "Theta",
    ]
    last = table.filter(pl.col("cutoff") == pl.col("cutoff").max().over("unique_id"))
    live = last.drop("y", "cutoff").with_columns(pl.col("ds") + 6)
    assert np.isfinite(hr.combine(live, resume=result).forecast).all()


@both_rules
def test_a_season_of_day_ahead_runs_equals_its_backtest(rule, tmp_path):
    times = pl.datetime_range(
        datetime(2024, 10, 20),
        datetime(2025, 4, 4),
        "1h",
        closed="left",
        time_zone="Europe/Berlin",
        eager=True,
    )
    table = pl.DataFrame({"time": times}).join(
        pl.DataFrame({"series": list("uvwxyz")}), how="cross"
    )
    noise = np.random.default_rng(0).normal(size=(5, len(table)))
    day, load = pl.col("time").dt.date(), 100 + 10 * noise[0]
    joins, retires = date(2024, 12, 1), date(2025, 2, 1)
    misses, retries = date(2025, 1, 6), date(2025, 3, 30)
    table = table.with_columns(
        y=load,
        gam=load + noise[1],
        tree=load + 1 + 2 * noise[2],
        old=pl.when(day < retires).then(load + 3 * noise[3]),
        new=pl.when(day >= joins).then(load + 0.5 * noise[4]),
    )
    state, outputs, counts = (
        tmp_path / "load.state",
        [],
        {"revised": 0, "too_late": 0, "expired": 0},
    )
    since = table["time"].dt.date().min()
    for today in table["time"].dt.date().unique().sort():
        if today == misses:
            continue
        late = timedelta(days=3)
        forecasts = table.filter(day.is_between(since, today)).with_columns(y=None)
        outcomes = table.filter(day.is_between(since - late, today - late)).select(
            "time", "series", "y"
        )
        file = pl.concat([forecasts, outcomes], how="diagonal_relaxed")
        file = file.drop("new" if today < joins else "old" if today >= retires else [])
        options = {"resume": state} if state.exists() else {"rule": rule, "block": "1d", "delay": 2}
        options |= {"experts": ["gam", "tree", "old", "new"]} if today == joins else {}
        result = hr.combine(file, window="10d", **options)
        result.save(state)
        if today == retries:
            assert hr.combine(file, resume=state).table.equals(result.table)
        outputs.append(result.table[: len(forecasts)])
        counts = {kind: count + result.summary["counts"][kind] for kind, count in counts.items()}
        since = today + timedelta(days=1)
    assert counts == {"revised": 0, "too_late": 0, "expired": 0}
    before = table.filter(day < joins).drop("new")
    first = hr.combine(before, rule=rule, block="1d", delay=2)
    rest = hr.combine(
        table.filter(day >= joins), resume=first, experts=["gam", "tree", "old", "new"]
    )
    daily = np.concatenate([output["hedgerow"] for output in outputs])
    assert_array_equal(daily, np.concatenate([first.forecast, rest.forecast]))
    assert rest.scores["hedgerow"] < rest.scores["gam"]


@both_rules
def test_a_live_nixtla_frame_is_recognised_after_outcomes_fill_a_gap(rule):
    def rows(times, **columns):
        return pl.DataFrame({"unique_id": "s", "ds": times, **columns})

    first = hr.combine(rows([1, 2], cutoff=0, y=1.0, a=0.0, b=3.0), rule=rule)
    frame = rows([6, 7], a=1.0, b=4.0)
    live = hr.combine(frame, resume=first)
    filled = hr.combine(rows([3, 4, 5], y=2.0), resume=live)
    again = hr.combine(frame, resume=filled)
    assert again.summary["counts"]["repeated"] == 2
    assert_array_equal(again.forecast, live.forecast)
    following = hr.combine(rows([7, 8], a=2.0, b=5.0), resume=again)
    assert following.summary["counts"]["repeated"] == 0
