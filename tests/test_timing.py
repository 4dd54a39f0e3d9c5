"""No look-ahead, and one history with one answer, for every rule and timing."""

import json
import subprocess
import sys
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import EXPERTS, TIMINGS, make_panel

import hedgerow as hr
from hedgerow._job.catalogue import CATALOGUE, as_rule

CASES = [
    (rule, timing)
    for rule in CATALOGUE
    for timing in TIMINGS
    if timing == "at once" or as_rule(rule).takes("delay")
]
every_case = pytest.mark.parametrize(("rule", "timing"), CASES)


def case(rule, timing, seed=0):
    method, timing = as_rule(rule), TIMINGS[timing]
    gaps, votes = method.takes("sleeping"), method.default_loss == "zero_one"
    table = make_panel(seed, gaps=gaps, votes=votes, **timing.panel)
    return table, {"rule": rule, "experts": EXPERTS, **timing.options}


def moments(table, timing):
    return np.array([TIMINGS[timing].moment(row) for row in table.iter_rows(named=True)])


@every_case
def test_an_outcome_changes_no_forecast_issued_before_it_was_known(rule, timing):
    table, options = case(rule, timing)
    rows, before = table.to_dicts(), hr.combine(table, **options).forecast
    settled = [row for row in rows if row["y"] is not None]
    for target in settled[3 :: len(settled) // 4]:
        chosen = (pl.col("series") == target["series"]) & (pl.col("time") == target["time"])
        changed = table.with_columns(y=pl.when(chosen).then(1 - pl.col("y").round()).otherwise("y"))
        blind = [not TIMINGS[timing].sees(row, target) for row in rows]
        assert_array_equal(hr.combine(changed, **options).forecast[blind], before[blind])


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("rule", ["mlpoly", "adahedge", "boa:loss_range=5"])
def test_a_backtest_learns_each_outcome_as_soon_as_it_may_and_in_order(rule, timing):
    table, options = case(rule, timing)
    rows, clock = list(enumerate(table.to_dicts())), TIMINGS[timing]
    known = "published" if options.get("known") == "published" else "time"
    live, expected, waiting = hr.Combiner(rule, EXPERTS), np.empty(len(rows)), []
    for key, row in sorted(rows, key=lambda item: (clock.moment(item[1]), item[1]["time"])):
        waiting.sort(key=lambda item: (item[1][known], item[1]["time"], clock.moment(item[1])))
        for item in [item for item in waiting if clock.sees(row, item[1])]:
            live.update(item[1]["y"], series=item[1]["series"], key=item[0])
            waiting.remove(item)
        advice = {name: row[name] for name in EXPERTS}
        expected[key] = live.predict(advice, series=row["series"], key=key)
        waiting += [(key, row)] if row["y"] is not None else []
    assert_array_equal(hr.combine(table, **options).forecast, expected)


@every_case
def test_the_order_of_rows_and_columns_and_the_threads_change_nothing(rule, timing):
    table, options = case(rule, timing, seed=1)
    whole = hr.combine(table, threads=1, **options)
    order = np.random.default_rng(0).permutation(len(table))
    shuffled = hr.combine(table[order], threads=3, **options)
    assert_array_equal(shuffled.forecast, whole.forecast[order])
    assert_array_equal(shuffled.regret, whole.regret[order])
    assert shuffled.bound == whole.bound
    swapped = hr.combine(table, **options | {"experts": EXPERTS[::-1]})
    assert_allclose(swapped.forecast, whole.forecast, rtol=1e-8)


@every_case
def test_a_run_cut_anywhere_equals_the_whole(rule, timing, tmp_path):
    table, options = case(rule, timing, seed=2)
    whole, state = hr.combine(table, **options), tmp_path / "job.state"
    # Cuts fall inside blocks too, and between two series of one time.
    order = np.lexsort((table["time"].to_numpy(), moments(table, timing)))
    for index, rows in enumerate(np.array_split(order, 7)):
        piece = hr.combine(table[rows], **({"resume": state} if index else options))
        piece.save(state)
        assert_array_equal(piece.forecast, whole.forecast[rows])
    assert_allclose(piece.regrets, whole.regrets, rtol=1e-12)
    assert piece.bound == whole.bound


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
def test_a_small_window_and_the_whole_history_each_time_change_nothing(rule, timing):
    table, options = case(rule, timing, seed=3)
    whole, issued, result = hr.combine(table, **options), moments(table, timing), None
    for moment in np.unique(issued):
        resume = {"resume": result} if result else options | {"window": 5}
        result = hr.combine(table.filter(issued <= moment), **resume)
        given = ~result._scored.run.skipped
        assert given[issued[issued <= moment] == moment].all()
        assert_array_equal(result.forecast[given], whole.forecast[issued <= moment][given])
    assert result.summary["counts"]["too_old"] > len(table) / 5


def test_every_rule_and_timing_resumes_in_a_new_process(tmp_path):
    expected = {}
    for index, (rule, timing) in enumerate(CASES):
        table, options = case(rule, timing, seed=4)
        issued = moments(table, timing)
        early = issued < np.sort(issued)[len(issued) // 2]
        hr.combine(table.filter(early), **options).save(tmp_path / f"{index}.state")
        table.filter(~early).write_parquet(tmp_path / f"{index}.parquet")
        expected[str(index)] = hr.combine(table, **options).forecast[~early]
    program = (
        "import json, pathlib, polars as pl, hedgerow as hr\n"
        "print(json.dumps({p.stem: hr.combine(pl.read_parquet(p), resume=p.with_suffix('.state'))"
        ".forecast.tolist() for p in pathlib.Path().glob('*.parquet')}))"
    )
    resumed = json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path))
    for index, forecasts in expected.items():
        assert_array_equal(resumed[index], forecasts, err_msg=str(CASES[int(index)]))


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
def test_pools_never_affect_each_other(rule, timing):
    table, options = case(rule, timing, seed=5)
    other = case(rule, timing, seed=6)[0].filter(pl.col("time").dt.hour() != 12)
    tables = [table.with_columns(region=pl.lit("north")), other.with_columns(region=pl.lit("east"))]
    together = hr.combine(pl.concat(tables), pool="region", threads=2, **options)
    apart = [hr.combine(each, **options).forecast for each in (table, other)]
    assert_array_equal(together.forecast, np.concatenate(apart))


@pytest.mark.parametrize("options", [{}, {"block": 4}, {"delay": 3}, {"block": 5, "delay": 2}])
@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
def test_arrays_count_their_rows_across_resumes(rule, options):
    table = make_panel(series=1, steps=60)
    values, outcomes = table.select(EXPERTS).to_numpy(), table["y"].to_numpy()
    timed = table.select("y", *EXPERTS, time=pl.int_range(60))
    whole, result = hr.combine(timed, rule=rule, **options).forecast, None
    for rows in np.array_split(np.arange(60), 9):
        resume = {"resume": result} if result else {"rule": rule, **options}
        result = hr.combine(values[rows], outcomes[rows], **resume)
        assert_array_equal(result.forecast, whole[rows])


@pytest.mark.parametrize("options", [{"rule": "mlpoly"}, {"rule": "mlpoly", "delay": 1}, {}])
def test_a_large_table_gives_the_same_in_any_order(options):
    """Large enough for hashed keys, packed rows and threads."""
    row = pl.int_range(pl.len())
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(240_000, 3)), schema=["y", "a", "b"])
    table = table.with_columns(series=pl.format("s{}", row // 4), time=row % 4)
    whole, order = hr.combine(table, **options), np.random.default_rng(1).permutation(len(table))
    assert_array_equal(hr.combine(table[order], **options).forecast, whole.forecast[order])
    if options:
        assert_array_equal(hr.combine(table[-400:], **options).forecast, whole.forecast[-400:])


@pytest.mark.parametrize("keep_weights", [True, False])
@pytest.mark.parametrize("options", [{"rule": "mlpoly"}, {"rule": "mlpoly", "level": 80}, {}])
def test_a_large_table_gives_the_same_listed_by_time_or_by_series(options, keep_weights):
    row, random = pl.int_range(pl.len()), np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(600_000, 3)), schema=["y", "a", "b"])
    table = table.with_columns(
        a=pl.when(row % 7 > 0).then("a"), series=pl.format("s{}", row // 30), time=row % 30
    )
    by_time = np.arange(len(table)).reshape(-1, 30).T.ravel()
    whole = hr.combine(table, threads=1, **options)
    listed = hr.combine(table[by_time], threads=2, keep_weights=keep_weights, **options)
    assert listed.table.equals(whole.table[by_time])
    assert_array_equal(listed.regret, whole.regret[by_time])
    if keep_weights:
        assert_array_equal(listed.weights, whole.weights[by_time])


def test_one_row_out_of_order_in_a_large_table_is_noticed():
    row = pl.int_range(pl.len())
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(140_000, 3)), schema=["y", "a", "b"])
    table = table.with_columns(time=row)
    whole = hr.combine(table, rule="mlpoly").forecast
    for place in (49_999, 65_535, 65_536, 139_998):
        order = np.arange(len(table))
        order[[place, place + 1]] = place + 1, place
        assert_array_equal(hr.combine(table[order], rule="mlpoly").forecast, whole[order])


def hourly(start, end, zone=None):
    times = pl.datetime_range(start, end, "1h", closed="left", time_zone=zone, eager=True)
    noise = np.random.default_rng(0).normal(size=(3, len(times)))
    return pl.DataFrame({"time": times, "y": noise[0], "a": noise[1], "b": noise[2]})


@pytest.mark.parametrize("start", [datetime(2024, 3, 29), datetime(2024, 10, 25)])
def test_a_day_follows_the_calendar_and_a_count_that_would_drift_is_refused(start):
    table = hourly(start, start + timedelta(days=5), "Europe/Paris")
    result = hr.combine(table, rule="hedge:eta=0.1", block="1d")
    days = table.with_columns(weight=result.weights[:, 0]).group_by(pl.col("time").dt.date())
    assert days.agg(pl.col("weight").n_unique())["weight"].to_list() == [1] * 5
    assert len(np.unique(result.weights[:, 0])) == 5
    spelled = table.with_columns(pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%S%:z"))
    local = table.with_columns(pl.col("time").dt.replace_time_zone(None))
    for variant in (spelled, local):
        again = hr.combine(variant, rule="hedge:eta=0.1", block="1d")
        assert_array_equal(again.forecast, result.forecast)
    with pytest.raises(hr.HedgerowError, match="1d"):
        hr.combine(table, block=24)


def test_the_repeated_hour_may_hold_the_same_values_twice():
    night = hourly(datetime(2024, 10, 26), datetime(2024, 10, 28), "Europe/Paris")
    local = night.with_columns(pl.col("time").dt.replace_time_zone(None), y=0.0, a=0.0, b=0.0)
    assert hr.combine(local, block="1d").forecast.tolist() == [0] * 49


def test_a_missing_hour_also_makes_a_counted_day_drift():
    table = hourly(datetime(2024, 5, 1), datetime(2024, 5, 5))
    assert np.isfinite(hr.combine(table, block=24).forecast).all()
    with pytest.raises(hr.HedgerowError, match=r"2024-05-03T00:00.*1d"):
        hr.combine(table.filter(pl.int_range(pl.len()) != 30), block=24)


@pytest.mark.parametrize("first", [date(2023, 1, 1), date(2023, 1, 31)])
def test_a_month_is_a_calendar_month(first):
    table = hourly(datetime(2024, 1, 1), datetime(2024, 1, 2))
    times = pl.date_range(first, date(2024, 12, 31), "1mo", eager=True)
    table = table.with_columns(time=times)
    for durations, counts in [({"delay": "1mo"}, {"delay": 1}), ({"block": "1q"}, {"block": 3})]:
        expected = hr.combine(table, rule="mlpoly", **counts).forecast
        assert_array_equal(hr.combine(table, rule="mlpoly", **durations).forecast, expected)


def test_an_outcome_published_at_five_first_matters_at_cutoff_five():
    rows = [(cutoff, cutoff + ahead) for cutoff in range(1, 7) for ahead in (1, 2)]
    table = pl.DataFrame(rows, schema=["cutoff", "ds"], orient="row").with_columns(
        y=pl.when(pl.col("ds") == 3).then(0.0), published=5, a=0.0, b=1.0
    )
    late = hr.combine(table, known="published", rule="mlpoly")
    assert late.forecast.tolist() == [0.5] * 8 + [0.0] * 4
    prompt = hr.combine(table.drop("published"), rule="mlpoly")
    assert prompt.forecast.tolist() == [0.5] * 4 + [0.0] * 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block": 0}, "block must be"),
        ({"delay": -1}, "delay must be"),
        ({"delay": 1.5}, "delay must be"),
        ({"block": "fortnight"}, "count or a duration"),
        ({"block": "1M"}, "count or a duration"),
        ({"known": "publishd"}, "unless it names a column"),
        ({"known": 2}, "needs a unit"),
        ({"block": 2, "issued": "published"}, "not both"),
        ({"rule": "halving", "delay": 1}, "cannot run with a block or a delay"),
        ({"time": "", "block": "1d"}, "needs a time column"),
    ],
)
def test_timing_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(hr.HedgerowError, match=message):
        hr.combine(make_panel(), **options)
