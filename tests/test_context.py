"""What context does for a stack: it helps, costs little as noise, and never looks ahead."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from twins import auto as twin
from worlds import as_table, panel, with_sleepers

import hedgerow as hr
from hedgerow._engine.rows import CAUSES

COLUMNS = ["heat", "kind"]


def shop(steps=600, seed=0):
    """Sales that rise with heat above 20 and on one kind of day, neither of which experts see."""
    random = np.random.default_rng(seed)
    heat, kind = random.normal(20, 5, steps), random.choice(["usual", "fair", "quiet"], steps)
    base = 100 + 10 * np.sin(np.arange(steps) / 7)
    y = base + 2 * np.maximum(heat - 20, 0) + 12 * (kind == "fair") + random.normal(size=steps)
    experts = {name: base + 8 + random.normal(size=steps) for name in "abc"}
    return pl.DataFrame({"time": np.arange(steps), "y": y, **experts, "heat": heat, "kind": kind})


def combine(table, context=COLUMNS, **options):
    return hr.combine(table, experts=list("abc"), context=context, **options)


def late_loss(result, table, rows=200):
    return np.mean((result.forecast[-rows:] - table["y"].to_numpy()[-rows:]) ** 2)


@pytest.mark.parametrize(("loss", "block", "delay"), [("square", 1, 0), ("absolute", 3, 1)])
def test_it_matches_its_twin_and_keeps_the_guarantee(loss, block, delay):
    random = np.random.default_rng(0)
    forecasts, outcomes = panel(2, steps=90, level=12)
    heat = random.normal(size=outcomes.shape) * [1, 50]
    kind = random.choice(["x", "y", "z"], outcomes.shape)
    outcomes += heat / [1, 50] + 2 * (kind == "x")
    forecasts, cells = with_sleepers(forecasts), np.stack([heat.astype(object), kind], axis=2)
    cells[random.random(cells.shape) < 0.1] = None
    times = [datetime(2024, 1, 1) + timedelta(days=day) for day in range(90)]
    combined, weights, regret = twin.run(forecasts, outcomes, loss, block, delay, times, cells)
    table = as_table(forecasts, outcomes).with_columns(
        time=pl.Series([time for time in times for _ in range(2)]),
        heat=pl.Series(cells[..., 0].ravel().tolist()),
        kind=pl.Series(cells[..., 1].ravel().tolist()),
    )
    options = {"loss": loss, "block": block, "delay": delay, "context": COLUMNS}
    result = hr.combine(table, rule=hr.Auto(screen=None), **options)
    np.testing.assert_allclose(result.weights, weights, atol=1e-8)
    np.testing.assert_allclose(result.forecast, combined, rtol=1e-7)
    account = hr.stack.account(result)
    assert (regret <= account.regret[0] + 1e-6).all()
    assert (account.regret <= account.bound).all()


def test_it_learns_a_curve_and_a_category_and_names_them_as_causes():
    table = shop()
    result = combine(table)
    assert late_loss(result, table) < 3 < 50 < late_loss(combine(table, None), table)
    causes = result._scored.run.outputs["causes"]
    np.testing.assert_allclose(causes.sum(axis=1), result.offset, atol=1e-9)
    heat, kind = causes[-200:, len(CAUSES) :].T
    assert np.corrcoef(heat, np.maximum(table["heat"][-200:].to_numpy(), 20))[0, 1] > 0.95
    assert np.corrcoef(kind, table["kind"][-200:].to_numpy() == "fair")[0, 1] > 0.95


def test_units_names_and_order_of_columns_do_not_matter():
    table = shop(200)
    other = table.with_columns(pl.col("heat") * 1.8e6 + 32, pl.col("kind") + "!")
    found = combine(other, COLUMNS[::-1]).forecast
    np.testing.assert_allclose(found, combine(table).forecast, rtol=1e-8)


def test_the_order_of_a_table_s_rows_does_not_matter():
    shops = [shop(60, seed).with_columns(series=pl.lit(seed)) for seed in range(4)]
    table, order = pl.concat(shops), np.random.default_rng(0).permutation(240)
    found = combine(table[order], block=3).forecast
    np.testing.assert_array_equal(found, combine(table, block=3).forecast[order])


def test_a_stack_of_one_s_own_gains_context_too():
    table, stack = shop(), hr.Stack(corrections=[hr.stack.Regression()])
    before = combine(table[:100], None, rule=stack, delay=1)
    assert late_loss(combine(table[100:], resume=before), table) < 4


def test_later_context_changes_no_forecast():
    table = shop(200)
    later = pl.col("time") > 150
    other = table.with_columns(heat=pl.when(later).then(pl.col("heat") * 3).otherwise("heat"))
    first, second = (combine(each, block=8).forecast for each in (table, other))
    np.testing.assert_array_equal(first[:151], second[:151])
    assert first[151] != second[151]


def test_dozens_of_idle_columns_leave_the_useful_ones_their_gain():
    table, random = shop(2000), np.random.default_rng(1)
    noise = {f"n{index}": random.normal(size=2000) for index in range(48)}
    table = table.with_columns(**noise)
    without = late_loss(combine(table, None), table, 2000)
    assert late_loss(combine(table, list(noise)[:3]), table, 2000) < 1.01 * without
    assert late_loss(combine(table, [*COLUMNS, *noise]), table) < 0.1 * without


def test_a_rare_promotion_of_many_usual_errors_is_learned_across_a_panel():
    random = np.random.default_rng(0)
    promoted, sizes = random.random((300, 30)) < 0.03, random.lognormal(5, 1, 30)
    outcomes = sizes * (1 + promoted + random.normal(0, 0.05, (300, 30)))
    forecasts = sizes[:, None] * random.normal(1, 0.05, (300, 30, 3))
    table = as_table(forecasts, outcomes).with_columns(promoted=promoted.ravel())
    lifts = hr.combine(table, context=["promoted"]).forecast.reshape(300, 30)[200:] / sizes - 1
    assert lifts[promoted[200:]].mean() > 0.85
    assert abs(lifts[~promoted[200:]]).mean() < 0.02


def shop_with_events(factor, steps=900):
    """On one day in twenty the sales are `factor` times the usual, which no expert foresees."""
    random = np.random.default_rng(0)
    flag, base = random.random(steps) < 0.05, 100 + 10 * np.sin(np.arange(steps) / 5)
    flag[:50] = False
    y = base * np.where(flag, factor, 1) + 5 * ~flag * random.normal(size=steps)
    return base[:, None] + 3 * random.normal(size=(steps, 3)), y, flag


@pytest.mark.parametrize(("factor", "most_error"), [(0, 25), (12, 550)])
@pytest.mark.parametrize("spelling", [(True, False), ("event", "usual")])
def test_suspect_outcomes_are_learned_if_a_flag_goes_with_them(factor, most_error, spelling):
    forecasts, y, flag = shop_with_events(factor)
    result = hr.combine(forecasts, y, context={"day": np.where(flag, *spelling)}, level=80)
    late = np.flatnonzero(flag)[-15:]
    assert np.abs(result.forecast - y)[late].mean() < most_error
    doubted = [alert.time for alert in result.alerts if alert.kind == "suspect_outcome"]
    assert doubted and max(doubted) < np.flatnonzero(flag)[6]


def test_a_proven_flag_vouches_for_no_other_size_and_no_other_row():
    forecasts, y, flag = shop_with_events(0)
    flagged, plain = np.flatnonzero(flag)[-3], np.flatnonzero(~flag)[-3]
    blank = y.copy()
    y[flagged], y[plain], blank[[flagged, plain]] = 1e5, 0, np.nan
    result = hr.combine(forecasts, y, context={"closed": flag})
    assert {flagged, plain} <= {alert.time for alert in result.alerts}
    expected = hr.combine(forecasts, blank, context={"closed": flag}).forecast
    assert result.forecast == pytest.approx(expected, abs=0.5)


def test_idle_columns_vouch_for_no_dead_feed():
    forecasts, y, flag = shop_with_events(0)
    idle = np.random.default_rng(1).normal(size=(len(y), 20))
    expected = hr.combine(forecasts, np.where(flag, np.nan, y), context=idle).forecast
    assert hr.combine(forecasts, y, context=idle).forecast == pytest.approx(expected)


def test_too_many_columns_are_refused():
    with pytest.raises(hr.HedgerowError, match="at most 100 context columns"):
        hr.combine(np.ones((5, 2)), np.ones(5), context=np.ones((5, 101)))


@pytest.mark.parametrize("share", [0.1, 0.5])
@pytest.mark.parametrize("spelling", [bool, str])
def test_the_convex_forecast_finds_who_is_exact_on_flagged_rows(share, spelling):
    random = np.random.default_rng(0)
    outcomes, flag = random.normal(50, 5, 400), random.random(400) < share
    forecasts = outcomes[:, None] + random.normal(0, 3, (400, 2)) * np.c_[~flag, flag]
    context = {"flag": flag if spelling is bool else np.where(flag, "on", "off")}
    result = hr.combine(forecasts, outcomes, rule=hr.Auto(convex=True), context=context)
    assert result.weights[200:, 0][flag[200:]].mean() > 0.95
    assert result.weights[200:, 1][~flag[200:]].mean() > 0.95
    assert not result.offset.any()


@pytest.mark.parametrize("wild", [-999.0, 1e30])
def test_a_wild_value_is_an_alert_and_counts_as_missing(wild):
    table, at = shop(), pl.col("time") == 400
    spoilt, gap = (
        combine(table.with_columns(heat=pl.when(at).then(value).otherwise("heat")))
        for value in (wild, None)
    )
    np.testing.assert_array_equal(spoilt.forecast, gap.forecast)
    (alert,) = spoilt.alerts
    assert alert.time == 400
    assert "heat" in alert.message
    assert not gap.alerts


def test_a_column_that_changes_its_units_is_learned_again():
    table = shop(1500)
    heat = pl.when(pl.col("time") >= 500).then(pl.col("heat") + 1e4).otherwise("heat")
    assert late_loss(combine(table.with_columns(heat=heat)), table) < 3


def test_columns_join_and_leave_a_running_job(tmp_path):
    table, path = shop(900), tmp_path / "state"
    combine(table[:100], None, delay=2).save(path)
    joined = combine(table[100:600], resume=path)
    assert late_loss(joined, table[:600]) < 4
    account = hr.stack.account(joined)
    assert (account.regret <= account.bound).all()
    joined.save(path)
    whole = combine(table[600:], resume=joined)
    np.testing.assert_array_equal(combine(table[600:], resume=path).forecast, whole.forecast)
    dropped = combine(table[600:].drop("kind"), ["heat"], resume=path)
    assert late_loss(dropped, table) < 0.7 * late_loss(combine(table, None), table)


def test_the_weekday_comes_from_the_time_column():
    table = shop(400).with_columns(day=pl.date(2024, 1, 1) + pl.duration(days="time"))
    table = table.with_columns(
        y=(pl.col("a") + pl.col("b")) / 2 + 9 * (pl.col("day").dt.weekday() == 3)
    )
    dated, counted = (combine(table, None, time=time) for time in ("day", "time"))
    assert late_loss(dated, table) < 0.3 * late_loss(counted, table)
