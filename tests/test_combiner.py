"""One round at a time."""

import copy
import pickle
import uuid
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from panels import EXPERTS, make_panel

import hedgerow as hr

both_rules = pytest.mark.parametrize("rule", ["auto", "mlpoly"])


@pytest.fixture
def data():
    table = make_panel(series=1, steps=100)
    return table.select(EXPERTS).to_numpy(), table["y"].to_numpy()


def play(live, values, outcomes, form=lambda row: row):
    forecasts = []
    for row, outcome in zip(values, outcomes, strict=True):
        forecasts.append(live.predict(form(row)))
        live.update(outcome)
    return forecasts


def saved(live, folder):
    live.save(folder / "live.state")
    return (folder / "live.state").read_bytes()


def by_name(row):
    return dict(zip(EXPERTS, row.tolist(), strict=True))


@both_rules
@pytest.mark.parametrize(
    "form",
    [
        np.array,
        list,
        tuple,
        by_name,
        lambda row: dict(reversed(by_name(row).items())),
        lambda row: {name: value for name, value in by_name(row).items() if value == value},
    ],
)
def test_any_form_of_row_equals_the_batch(rule, form, data):
    expected = hr.combine(*data, rule=rule).forecast
    assert_array_equal(play(hr.Combiner(rule, EXPERTS), *data, form), expected)


@both_rules
def test_a_backtest_goes_on_live_and_back_again(rule, data, tmp_path):
    values, outcomes = data
    whole, first = hr.combine(*data, rule=rule), hr.combine(values[:60], outcomes[:60], rule=rule)
    first.save(tmp_path / "first.state")
    for live in (first.combiner, hr.load(tmp_path / "first.state")):
        assert_array_equal(play(live, values[60:80], outcomes[60:80]), whole.forecast[60:80])
        live.save(tmp_path / "second.state")
        rest = hr.combine(values[80:], outcomes[80:], resume=tmp_path / "second.state")
        assert_array_equal(rest.forecast, whole.forecast[80:])


@both_rules
def test_a_panel_in_blocks_equals_its_backtest(rule):
    table = make_panel(series=7, gaps=False).sort("time", "series")
    live, forecasts = hr.Combiner(rule, block=3, level=80), []
    for block in table.iter_slices(21):
        for row in block.iter_rows(named=True):
            advice = {name: row[name] for name in EXPERTS}
            forecast = live.predict(advice, series=row["series"], key=row["time"])
            forecasts.append([forecast, *live.intervals.values()])
        live = pickle.loads(pickle.dumps(live))
        for row in block.sort("series", "time").iter_rows(named=True):
            live.update(row["y"], series=row["series"], key=row["time"])
    expected = hr.combine(table, rule=rule, block=3, level=80).table.select("^hedgerow.*$")
    assert_array_equal(forecasts, expected.to_numpy())


def test_a_tables_open_rows_are_settled_by_their_time():
    table = make_panel(gaps=False)
    last = table.filter(pl.col("time") == pl.col("time").max())
    unsettled = table.with_columns(y=pl.when(pl.col("time") < pl.col("time").max()).then("y"))
    result = hr.combine(unsettled, rule="mlpoly")
    live, time = result.combiner, last["time"][0]
    assert live.open_keys("s0") == [time]
    assert live.predict([9, 9, 9], series="s0", key=time) == result.forecast[23]
    for row, key in zip(last.iter_rows(named=True), [time, str(time), None], strict=True):
        live.update(row["y"], series=row["series"], key=key)
    again = hr.combine(table, resume=live)
    assert_array_equal(again.regrets, hr.combine(table, rule="mlpoly").regrets)


def test_keys_are_idempotent_and_can_be_discarded():
    live = hr.Combiner("mlpoly")
    assert live.predict([0, 1], key="monday") == live.predict([7, 8], key="monday") == 0.5
    live.predict([0, 1], key="tuesday")
    with pytest.raises(hr.HedgerowError, match=r"Several forecasts are open.*'monday', 'tuesday'"):
        live.update(0.0)
    live.update(None, key="monday")
    live.discard("tuesday")
    live.update(0.0)
    assert live.weights.tolist() == [1, 0]
    with pytest.raises(hr.HedgerowError, match="No forecast with the key 'tuesday' is open"):
        live.update(0.0, key="tuesday")


def test_only_the_latest_forecasts_stay_open():
    live = hr.Combiner("mlpoly", window=3)
    for _ in range(10):
        live.predict([0, 1])
    assert live.open_keys() == [7, 8, 9]


def test_an_expert_may_join_mid_stream():
    live = hr.Combiner("mlpoly")
    play(live, [{"a": 0, "b": 1}], [0])
    live.predict({"a": 0, "b": 1}, key="before")
    assert live.predict({"a": 2, "b": 1, "c": 5}, key="after") == 2
    live.update(5, key="after")
    live.update(0, key="before")
    assert live.experts == EXPERTS
    assert live.weights[2] > 0
    assert live.regret <= live.bound


@both_rules
def test_looking_changes_nothing(rule, data, tmp_path):
    live = hr.Combiner(rule)
    play(live, data[0][:20], data[1][:20])
    before, twin = saved(live, tmp_path), copy.deepcopy(live)
    assert live.peek([1.0, 2.0, 3.0]) == twin.predict([1.0, 2.0, 3.0])
    live.peek({"0": 1.0, "stranger": 2.0}, series="elsewhere")
    assert live.weights.sum() == pytest.approx(1)
    assert saved(live, tmp_path) == before


@both_rules
@pytest.mark.parametrize(
    "call",
    [
        lambda live: live.update(1j),
        lambda live: live.update("high"),
        lambda live: live.update([1.0, 2.0]),
        lambda live: live.update(1.0, key="unknown"),
        lambda live: live.update(1.0, series="unknown"),
        lambda live: live.predict([1.0, 2.0]),
        lambda live: live.predict([1.0, 1j, 2.0]),
        lambda live: live.predict([1.0, "two", 2.0]),
        lambda live: live.predict({"0": 1.0, "newcomer": 1.0}, position=1),
        lambda live: live.predict([1.0, 3.0, 2.0], series="new", floor=2, cap=1),
        lambda live: live.predict([[1.0, 2.0, 3.0]]),
        lambda live: live.predict(1.0),
    ],
)
def test_a_refused_call_changes_nothing(rule, call, data, tmp_path):
    live = hr.Combiner(rule)
    play(live, data[0][:20], data[1][:20])
    live.predict([0.4, 0.5, 0.6])
    before = saved(live, tmp_path)
    with pytest.raises(hr.HedgerowError):
        call(live)
    assert saved(live, tmp_path) == before


@pytest.mark.parametrize(
    "call",
    [
        lambda live: live.update(np.inf),
        lambda live: live.predict([1.0, np.inf, 2.0]),
        lambda live: live.predict({"0": 1.0, "newcomer": np.inf}),
        lambda live: live.predict([1.0, np.inf, 2.0], series="new"),
    ],
)
def test_a_single_rule_refuses_infinity_and_nothing_changes(call, data, tmp_path):
    test_a_refused_call_changes_nothing("mlpoly", call, data, tmp_path)


def test_update_needs_a_forecast():
    with pytest.raises(hr.HedgerowError, match="Call predict before update"):
        hr.Combiner().update(1.0)


def test_the_hour_that_repeats_in_autumn_gives_two_keys(tmp_path):
    start, zone = datetime(2024, 10, 27, tzinfo=UTC), ZoneInfo("Europe/Paris")
    keys = [(start + timedelta(hours=hour)).astimezone(zone) for hour in (0, 1)]
    live = hr.Combiner()
    assert [live.predict([x, x], key=key) for x, key in enumerate(keys)] == [0, 1]
    live.save(tmp_path / "state")
    table = pl.DataFrame({"time": keys, "y": None, "a": 1.0})
    for each in (live, hr.load(tmp_path / "state"), hr.combine(table).combiner):
        each.update(1.0, key=keys[1])
        assert each.open_keys() == [start]


def test_a_uuid_key_survives_saving(tmp_path):
    live, key = hr.Combiner(), uuid.UUID(int=7)
    live.predict([1.0, 2.0], key=key)
    live.save(tmp_path / "state")
    assert hr.load(tmp_path / "state").open_keys() == [key]


def test_a_boolean_series_is_the_one_that_the_table_had():
    live = hr.combine(pl.DataFrame({"series": [True, False], "y": 1.0, "a": 2.0})).combiner
    live.predict([1.0], series=True)
    assert live.job.series == ["false", "true"]


@both_rules
def test_looking_at_a_combiner_leaves_delayed_outcomes_held_back(rule):
    table = make_panel(series=1, gaps=False).drop("published").sort("time")
    live = hr.combine(table[:10], rule=rule, delay=3).combiner
    assert live.weights.sum() == pytest.approx(1)
    live.peek([1.0] * len(EXPERTS))
    whole = hr.combine(table, rule=rule, delay=3)
    assert_array_equal(hr.combine(table[10:], resume=live).forecast, whole.forecast[10:])
    live.predict([1.0] * len(EXPERTS), key="kept")
    assert "kept" in copy.deepcopy(live).open_keys()


@pytest.mark.parametrize("name", ["hedgerow", "a-lo-80"])
def test_outputs_and_interval_ends_do_not_join_as_experts(name):
    live = hr.Combiner(experts=["a"])
    with pytest.raises(hr.HedgerowError, match="not an expert"):
        live.predict({"a": 1.0, name: 0.0})
    assert live.experts == ["a"]


def test_a_refused_position_adds_no_series():
    live = hr.Combiner(experts=2)
    with pytest.raises(hr.HedgerowError, match="position"):
        live.predict([1.0, 2.0], series="new", position=3)
    assert live.job.series == []


@both_rules
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("spell", [lambda time: time, datetime.isoformat], ids=["date", "text"])
def test_a_table_does_not_repeat_rounds_that_had_their_time_as_key(rule, zone, spell, tmp_path):
    table = make_panel(series=1, steps=30, gaps=False).drop("published")
    table = table.with_columns(pl.col("time").dt.replace_time_zone(zone))
    whole = hr.combine(table, rule=rule).forecast
    live = hr.combine(table[:10], rule=rule).combiner
    for row in table[10:15].iter_rows(named=True):
        live.predict({name: row[name] for name in EXPERTS}, key=spell(row["time"]))
        live.update(row["y"])
    live.save(tmp_path / "live.state")
    # Even after a later row has come, and the state has been through a table.
    ahead = hr.combine(table[15:16].drop("y"), resume=tmp_path / "live.state")
    for resume in (live, ahead):
        result = hr.combine(table[5:], resume=resume)
        assert_array_equal(result.forecast, whole[5:])
        assert result.summary["counts"]["repeated"] >= 10


@pytest.mark.parametrize(
    ("key", "outcome"),
    [(20300101, 0.5), ("20300101", 0.5), ("order-17", 0.5), (datetime(2030, 1, 1), None)],
)
def test_a_round_holds_back_no_table_unless_it_has_a_date_and_an_outcome(key, outcome):
    table = make_panel(series=1, steps=20, gaps=False).drop("published")
    live = hr.combine(table[:10]).combiner
    live.predict({"a": 0.5}, key=key)
    live.discard(key) if outcome is None else live.update(outcome, key=key)
    assert not np.isnan(hr.combine(table[10:], resume=live).forecast).any()
