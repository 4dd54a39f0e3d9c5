"""Values that cannot be meant are set aside and named."""

import sys

import numpy as np
import polars as pl
import pytest
from hubs import make_hub, values, week
from twins.screen import suspects
from worlds import as_table, panel, seasonal

import hedgerow as hr

SPOILS = {
    "x1000": lambda x: 1000 * x,
    "x10": lambda x: 10 * x,
    "x0.1": lambda x: x / 10,
    "x0.001": lambda x: x / 1000,
    "negated": lambda x: -x,
    "0": lambda x: 0 * x,
    "-1": lambda x: 0 * x - 1,
    "-999": lambda x: 0 * x - 999,
    "9999": lambda x: 0 * x + 9999,
    "2e73": lambda x: 0 * x + 2e73,
    "inf": lambda x: x + np.inf,
}
each_spoil = pytest.mark.parametrize("spoil", SPOILS.values(), ids=SPOILS)
each_timing = pytest.mark.parametrize("timing", [{}, {"block": 24, "delay": 1}], ids=str)


def raised(result, kind):
    """Where the alerts of one kind point."""
    return [(a.series, a.time, a.expert) for a in result.alerts if a.kind == kind]


def replaced(array, where, value):
    array = array.copy()
    array[where] = value
    return array


@each_spoil
@each_timing
@pytest.mark.parametrize("rows", [slice(300, 301), slice(200, 500)], ids=["one", "long"])
def test_a_suspect_outcome_teaches_as_little_as_a_missing_one(spoil, timing, rows):
    forecasts, outcomes = seasonal()
    options = timing | {"level": 80, "window": 1000}
    result = hr.combine(forecasts, replaced(outcomes, rows, spoil(outcomes[rows])), **options)
    expected = hr.combine(forecasts, replaced(outcomes, rows, np.nan), **options)
    np.testing.assert_array_equal(result.forecast, expected.forecast)
    for name, ends in expected.intervals.items():
        np.testing.assert_array_equal(result.intervals[name], ends)
    assert raised(result, "suspect_outcome") == [(None, rows.start, None)]


@each_spoil
@each_timing
@pytest.mark.parametrize("rows", [slice(300, 301), slice(0, 600)], ids=["one", "all"])
def test_a_suspect_forecast_is_asleep(spoil, timing, rows):
    forecasts, outcomes = seasonal()
    cells, options = (rows, 0), timing | {"level": 80}
    result = hr.combine(replaced(forecasts, cells, spoil(forecasts[cells])), outcomes, **options)
    expected = hr.combine(replaced(forecasts, cells, np.nan), outcomes, **options)
    np.testing.assert_array_equal(result.forecast, expected.forecast)
    for name, ends in expected.intervals.items():
        np.testing.assert_allclose(result.intervals[name], ends, rtol=1e-3)
    assert raised(result, "suspect_forecast") == [(None, rows.start, result.experts[0])]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("level", "experts"), [(100.0, 5), (14.0, 6), (1e5, 40)])
def test_it_sets_aside_what_its_twin_does(seed, level, experts):
    forecasts, outcomes = seasonal(seed, level=level, noise=np.linspace(0.05, 0.2, experts))
    random = np.random.default_rng(seed)
    rows = 60 + 5 * random.permutation(100)
    forecasts[rows[:40], 1] *= 10 ** random.uniform(-2, 2, 40) * random.choice([1, 1, -1], 40)
    outcomes[rows[40:60]] *= 10 ** random.choice([-2, -1, -0.5, 0.1, 1, 2], 20)
    forecasts[rows[60:65], 2], outcomes[rows[65:70]] = -999, 9999
    asleep, unheard = suspects(forecasts, outcomes)
    result = hr.combine(forecasts, outcomes)
    named = {time for _, time, _ in raised(result, "suspect_forecast")}
    assert named == set(np.flatnonzero(asleep.any(axis=1))) != set()
    assert [time for _, time, _ in raised(result, "suspect_outcome")] == [*np.flatnonzero(unheard)]
    assert not result.weights[asleep].any()


def test_a_placeholder_that_an_expert_repeats_clears_neither():
    outcomes = np.array([10, 11, 10, 12, 11, 10, 11, 12, 9999, np.nan])
    forecasts = np.column_stack([[10, *outcomes[:-1]], np.full(10, 10), np.full(10, 12)])
    result = hr.combine(forecasts, outcomes)
    assert result.forecast[-1] == pytest.approx(11, abs=1)
    assert raised(result, "suspect_outcome") == [(None, 8, None)]
    assert raised(result, "suspect_forecast") == [(None, 9, result.experts[0])]


@each_spoil
def test_a_run_of_bad_outcomes_is_not_cleared_by_its_own_echo(spoil):
    forecasts, truth = seasonal()
    outcomes = replaced(truth, slice(300, 340), spoil(truth[300:340]))
    forecasts[1:, 0] = outcomes[:-1]
    assert np.abs(hr.combine(forecasts, outcomes).forecast - truth)[290:].max() < 6


@pytest.mark.parametrize("constant", [0.0, 5.0, 5000.0])
def test_a_placeholder_after_exact_constant_rows_moves_nothing(constant):
    outcomes = replaced(np.full(320, constant), 300, 9999)
    forecasts = np.column_stack([[constant, *outcomes[:-1]], np.full((320, 2), constant)])
    assert (hr.combine(forecasts, outcomes).forecast == constant).all()


@pytest.mark.parametrize("spoil", ["x1000", "x0.001", "-999"])
def test_one_sound_expert_outweighs_a_majority_that_cannot_be_meant(spoil):
    forecasts, outcomes = seasonal()
    forecasts[300:330, :4] = SPOILS[spoil](forecasts[300:330, :4])
    np.testing.assert_allclose(
        hr.combine(forecasts, outcomes).forecast[300:330], forecasts[300:330, 4], atol=4
    )


def test_a_majority_of_zeros_is_dropped_once_an_outcome_refutes_it():
    forecasts, outcomes = seasonal()
    forecasts[300:330, :3] = 0
    assert np.abs(hr.combine(forecasts, outcomes).forecast - outcomes)[301:].max() < 10


def test_a_day_on_which_every_expert_slips_leaves_no_mark():
    forecasts, outcomes = seasonal()
    rows = slice(300, 324)
    result = hr.combine(replaced(forecasts, rows, 1000 * forecasts[rows]), outcomes)
    assert np.abs(result.forecast - outcomes)[324:].max() < 5
    assert raised(result, "level_jump") == [(None, 300, None)]


def test_a_row_of_placeholders_gets_no_forecast():
    forecasts, outcomes = seasonal()
    result = hr.combine(replaced(forecasts, 300, -999), outcomes)
    assert np.flatnonzero(np.isnan(result.forecast)).tolist() == [300]
    assert len(raised(result, "suspect_forecast")) == 5


@pytest.mark.parametrize(("value", "levels"), [(2e73, 1), (2e73, 5), (-999, 1), (3000, 5), (0, 5)])
def test_a_hub_team_with_a_wild_value_is_left_out_of_that_task(value, levels):
    output, truth = make_hub(rounds=20)
    task = (pl.col("model_id") == "a-sharp") & (pl.col("reference_date") == week(15))
    task &= (pl.col("location") == "25") & (pl.col("horizon") == 1)
    hit = task if levels == 5 else task & (pl.col("output_type_id") == 0.975)
    wild = output.with_columns(value=pl.when(hit).then(value).otherwise("value"))
    result, expected = (hr.combine(rows, truth=truth) for rows in (wild, output.filter(~task)))
    np.testing.assert_array_equal(values(result.table), values(expected.table))
    assert [expert for _, _, expert in raised(result, "suspect_forecast")] == ["a-sharp"]


def test_alerts_name_the_series_time_and_expert_of_each_run():
    forecasts, outcomes = panel(3, steps=200)
    forecasts[100:110, 1, 2], forecasts[150, 1, 2], outcomes[120:125, 2] = -999, 0, 1e5
    result = hr.combine(as_table(forecasts, outcomes).sample(fraction=1, shuffle=True, seed=0))
    assert raised(result, "suspect_forecast") == [("1", 100, "e2"), ("1", 150, "e2")]
    assert raised(result, "suspect_outcome") == [("2", 120, None)]
    first = next(a.message for a in result.alerts if a.kind == "suspect_forecast")
    assert all(words in first for words in ["-999", "placeholder", "9 more, up to time 109"])


def test_a_huge_number_of_alerts_is_counted_instead_of_listed():
    forecasts, outcomes = panel(150, steps=20)
    forecasts[15, :, 0] = -999
    result = hr.combine(as_table(forecasts, outcomes))
    alerts = [a for a in result.alerts if a.kind == "suspect_forecast"]
    assert len(alerts) == 101
    assert alerts[-1].message.startswith("50 ")


def test_without_a_screen_everything_is_trusted():
    forecasts, outcomes = seasonal()
    forecasts[300, 0] *= 1000
    result = hr.combine(forecasts, outcomes, rule=hr.Auto(screen=None), level=80)
    assert result.forecast[300] > 10_000
    assert not raised(result, "suspect_forecast")


def test_a_larger_screen_lets_more_through():
    forecasts, outcomes = seasonal()
    outcomes[300] *= 10
    assert raised(hr.combine(forecasts, outcomes), "suspect_outcome")
    assert not raised(hr.combine(forecasts, outcomes, rule=hr.Auto(screen=60)), "suspect_outcome")


def test_cutting_and_resuming_changes_nothing(tmp_path):
    forecasts, outcomes = panel(2, steps=120)
    forecasts[58:62, 0, 0], outcomes[59:61, 1] = 0, -999
    forecasts[80:], outcomes[80:] = forecasts[80:] / 1000, outcomes[80:] / 1000
    table, parts, state = as_table(forecasts, outcomes), [], tmp_path / "job.state"
    for rows in (table[:120], table[120:162], table[162:]):
        result = hr.combine(rows, **({"resume": state} if parts else {"delay": 2}))
        result.save(state)
        parts.append(result.forecast)
    np.testing.assert_array_equal(np.concatenate(parts), hr.combine(table, delay=2).forecast)


def test_rounds_one_at_a_time_are_screened_alike():
    forecasts, outcomes = seasonal(steps=100)
    forecasts[50, 0], forecasts[55, 1], outcomes[60], outcomes[70] = 0, 2e73, 1e5, 2e73
    live, given = hr.Combiner(), []
    for row, outcome in zip(forecasts, outcomes, strict=True):
        given.append(live.predict(row))
        live.update(outcome)
    np.testing.assert_array_equal(given, hr.combine(forecasts, outcomes).forecast)


@pytest.mark.parametrize("spoil", ["x1000", "x10", "0", "-999"])
@pytest.mark.parametrize("target", ["forecast", "outcome"])
def test_a_job_saved_without_a_screen_is_guarded_at_once(spoil, target):
    forecasts, outcomes = seasonal(steps=320, noise=(1, 2, 3, 4, 5))
    job = hr.combine(forecasts[:300], outcomes[:300])._scored.run.finish()
    memory = job.memories["forecast"]
    for name, slot in memory.layout.saved.items():
        if name.startswith("screen."):
            slot.within(memory.arrays[slot.scope])[...] = slot.within(
                memory.layout.blank[slot.scope]
            )
    live, truth = hr.Combiner.resuming(job), outcomes.copy()
    cells = forecasts[300, :1] if target == "forecast" else outcomes[300:301]
    cells[:] = SPOILS[spoil](cells)
    for row in range(300, 320):
        assert abs(live.predict(forecasts[row]) - truth[row]) < 6
        live.update(outcomes[row])


def test_no_mishap_on_real_data_costs_more_than_a_tenth(shared, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(shared / "tools"), *sys.path])
    mishaps = pytest.importorskip("mishaps")
    sets = {"load_france": list(mishaps.VALUES), "price_de": ["x1000", "-999"]}
    assert mishaps.board(sets=sets, moments=(0.4, 0.8)).max(axis=None) <= 1.1
