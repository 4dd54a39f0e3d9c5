"""One history, one answer: rows may come by any way, in pieces, late or from far behind."""

import threading
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import EXPERTS, START, make_panel

import hedgerow as hr

both_rules = pytest.mark.parametrize("rule", ["auto", "mlpoly"])


def panel(clock="dates", **shape):
    table = make_panel(**shape).drop("published").sort("time", "series")
    steps = (pl.col("time") - START).dt.total_hours() // 6
    times = {
        "dates": "time",
        "numbers": steps,
        "zoned": pl.col("time").dt.replace_time_zone("Asia/Tokyo"),
    }
    return table.with_columns(time=times[clock])


def advice(row):
    return {name: row[name] for name in EXPERTS}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("clock", ["dates", "numbers", "zoned"])
@pytest.mark.parametrize(
    "options",
    [
        {"rule": "mlpoly"},
        {"rule": "adahedge", "level": 80},
        {"level": 80, "floor": 0.4},
        {"block": 3},
        {"context": ["heat", "kind"]},
    ],
    ids=str,
)
def test_each_row_may_come_by_table_or_live(options, clock, seed, tmp_path):
    table, random = panel(clock, seed=seed, steps=14), np.random.default_rng(seed)
    if "context" in options:
        table = table.with_columns(
            heat=random.normal(size=len(table)), kind=random.choice(["x", "y"], len(table))
        )
    whole, path = hr.combine(table, **options), tmp_path / "job.state"
    job, forecasts = hr.combine(table[:1], **options), [whole.forecast[0]]
    # With blocks, outcomes come by table, since `update` does not wait for the block's end.
    for index, row in enumerate(table.to_dicts()[1:], 1):
        if random.random() < 0.3:
            job.save(path)
            job = hr.load(path)
        if random.random() < 0.5:
            job = hr.combine(table[index], resume=job)
            forecasts.append(job.forecast[0])
            continue
        job = job.combiner if isinstance(job, hr.Result) else job
        where = {"series": row["series"], "key": row["time"]}
        context = {name: row[name] for name in options.get("context", ())} or None
        forecasts.append(job.predict(advice(row), context=context, **where))
        if "block" in options and row["y"] is not None:
            job = hr.combine(table[index].select("series", "time", "y"), resume=job)
        else:
            job.update(row["y"], **where)
    assert_allclose(forecasts, whole.forecast, rtol=1e-9)
    again = hr.combine(table, resume=job)
    assert_allclose(again.forecast, whole.forecast, rtol=1e-9)
    assert_allclose(again.regrets, whole.regrets, rtol=1e-7)


@both_rules
@pytest.mark.parametrize("clock", ["dates", "numbers", "zoned"])
def test_rounds_of_a_new_combiner_are_not_learned_again_from_a_table(rule, clock):
    table, live = panel(clock, series=1, gaps=False).drop("series"), hr.Combiner(rule)
    for row in table[:12].to_dicts():
        live.predict(advice(row), key=row["time"])
        live.update(row["y"])
    result, whole = hr.combine(table, resume=live), hr.combine(table, rule=rule)
    assert_array_equal(result.forecast, whole.forecast)
    assert result.summary["counts"]["repeated"] == 12


def test_a_round_is_recognised_in_a_table_with_issue_times():
    table = panel("numbers", series=1, gaps=False).with_columns(cutoff=pl.col("time") - 2)
    table = table.with_columns(pl.col("time", "cutoff") * 10)
    live = hr.combine(table[:10], rule="mlpoly").combiner
    given = live.predict(advice(table.row(10, named=True)), key=100)
    live.update(table["y"][10], key=100)
    result = hr.combine(table, resume=live)
    assert (result.forecast[10], result.summary["counts"]["repeated"]) == (given, 11)


@both_rules
@pytest.mark.parametrize("spell", [int, str, lambda step: START + timedelta(days=step)])
def test_update_revises_and_retract_withdraws(rule, spell, tmp_path):
    rows, live, clean = panel(series=1, gaps=False).to_dicts(), hr.Combiner(rule), hr.Combiner(rule)
    for step, row in enumerate(rows):
        key = spell(step)
        ours, theirs = (each.predict(advice(row), key=key) for each in (live, clean))
        assert ours == theirs or step % 6 in (2, 3, 4)
        live.update(row["y"] + 0.1 * (step % 6 in (1, 2)), key=key)
        clean.update(None if step % 6 == 2 else row["y"], key=key)
        if step % 6 == 4:
            live.save(tmp_path / "live.state")
            live = hr.load(tmp_path / "live.state") if step % 12 == 4 else live
            live.update(rows[step - 3]["y"], key=spell(step - 3))
            live.retract(spell(step - 2))
    assert live.bound is None or live.regret <= live.bound


def test_a_live_revision_older_than_the_window_is_an_alert():
    table = panel(series=1, gaps=False)
    live = hr.combine(table, window=5).combiner
    live.update(0.9, key=table["time"][0])
    assert [alert.kind for alert in live.alerts] == ["unlearned_revision"]


@both_rules
def test_a_long_live_job_keeps_a_window_of_rounds(rule, tmp_path, monkeypatch):
    monkeypatch.setattr("hedgerow._job.live.job._LEAST_EVENTS", 50)
    random, live, sizes = np.random.default_rng(0), hr.Combiner(rule, window=20), []
    values, keys = random.normal(size=(600, 3)), random.permutation(600).tolist()
    forecasts = []
    for step, (key, (a, b, y)) in enumerate(zip(keys, values.tolist(), strict=True)):
        forecasts.append(live.predict([a, b], key=key + 1000))
        live.update(y + 1, key=key + 1000)
        live.update(y, key=key + 1000)
        if step % 200 == 199:
            live.save(tmp_path / "live.state")
            sizes.append((tmp_path / "live.state").stat().st_size)
    assert_array_equal(forecasts, hr.combine(values[:, :2], values[:, 2], rule=rule).forecast)
    assert max(sizes) - min(sizes) < 100


@both_rules
def test_models_may_deliver_one_at_a_time(rule):
    table = panel(gaps=False)
    history, today, whole = table[:-6], table[-6:-3].drop("y"), hr.combine(table, rule=rule)
    job = hr.combine(history, rule=rule)
    live = job.combiner
    for name in EXPERTS:
        job = hr.combine(today.select("series", "time", name), resume=job)
        singly = [
            live.predict({name: row[name]}, series=row["series"], key=row["time"])
            for row in today.to_dicts()
        ]
    assert_array_equal(job.forecast, whole.forecast[-6:-3])
    assert_array_equal(singly, whole.forecast[-6:-3])
    for each in (job, live):
        assert_allclose(
            hr.combine(table[-6:], resume=each).forecast, whole.forecast[-6:], rtol=1e-12
        )


def test_reissuing_one_model_keeps_the_others():
    table = panel(series=1, gaps=False)
    table = table.with_columns(y=pl.when(pl.int_range(pl.len()) < 23).then("y"))
    changed = table.with_columns(b=pl.col("b") + (pl.int_range(pl.len()) == 23) * 0.1)
    result = hr.combine(
        changed[-1:].select("series", "time", "b"), resume=hr.combine(table), reissue=True
    )
    assert result.forecast[0] == hr.combine(changed).forecast[-1]


@pytest.mark.parametrize(
    "options", [{}, {"delay": 2}, {"block": "1d"}, {"rule": "mlpoly"}], ids=str
)
def test_the_history_of_a_new_series_is_replayed(options):
    table, is_new = panel(), pl.col("series") == "s1"
    early = pl.col("time") < START + timedelta(days=4)
    first = hr.combine(table.filter(early, ~is_new), **options)
    history = hr.combine(table.filter(early, is_new), resume=first)
    whole = hr.combine(table, **options).table
    assert history.table.equals(whole.filter(early, is_new))
    assert hr.combine(table.filter(~early), resume=history).table.equals(whole.filter(~early))


@both_rules
def test_a_ragged_panel_gets_every_live_forecast_and_goes_on_learning(rule):
    def frame(steps, **columns):
        rows = [(str(i), 10 * i + step) for i in range(150) for step in steps]
        return pl.DataFrame(rows, ["unique_id", "ds"], orient="row").with_columns(
            a=1.0, b=3.0, **columns
        )

    cutoff = pl.col("ds") // 10 * 10 + (pl.col("ds") % 10 - 1) // 3 * 3
    first = hr.combine(frame(range(1, 10), y=1.0, cutoff=cutoff), rule=rule)
    live = hr.combine(frame(range(10, 13)), resume=first)
    assert (live.forecast < 2).all()
    assert (
        hr.combine(frame(range(10, 13), y=1.0).drop("a", "b"), resume=live).summary["scored_rows"]
        == 450
    )


@both_rules
@pytest.mark.parametrize("window", [None, "10d"])
@pytest.mark.parametrize("with_outcome", [False, True])
def test_a_mistyped_year_is_an_alert_and_blanks_nothing(rule, window, with_outcome, tmp_path):
    table = panel(series=1, steps=70, gaps=False)
    table = table.with_columns(time=pl.date_range(date(2024, 1, 1), date(2024, 3, 10)))
    job = hr.combine(table[:30], rule=rule, window=window)
    typo = table[30].with_columns(time=date(2042, 1, 31))
    job = hr.combine(typo if with_outcome else typo.drop("y"), resume=job)
    assert [(a.kind, a.time) for a in job.alerts if a.kind == "time_leap"] == [
        ("time_leap", datetime(2042, 1, 31))
    ]
    forecasts, sizes = [], []
    for day in range(31, 70):
        job = hr.combine(table[day], resume=job)
        forecasts.append(job.forecast[0])
        job.save(tmp_path / "job.state")
        sizes.append((tmp_path / "job.state").stat().st_size)
    assert_array_equal(
        forecasts, hr.combine(pl.concat([table[:30], table[31:]]), rule=rule).forecast[30:]
    )
    assert window is None or sizes[-1] == sizes[-10]


@pytest.mark.parametrize("seed", range(12))
def test_every_new_row_with_a_forecast_gets_one_or_an_alert(seed):
    random = np.random.default_rng(seed)
    table = panel(seed=seed, steps=40, series=4)
    table = table.with_columns(y=pl.when(pl.Series(random.random(len(table)) < 0.7)).then("y"))
    options = {"rule": ["auto", "mlpoly"][seed % 2], "window": [4, 12, None][seed % 3]}
    options |= [{}, {"delay": 1}, {"block": "1d"}, {"block": 3}][seed // 3]
    arrival = np.arange(len(table)) + random.exponential(30, len(table)) * (
        random.random(len(table)) < 0.3
    )
    job = None
    for part in np.array_split(arrival.argsort(), 15):
        job = hr.combine(table[part], resume=job, **options)
        wanted = table[part].select(pl.any_horizontal(pl.col(EXPERTS).is_not_null())).to_series()
        is_blank = np.isnan(job.forecast[wanted]).any()
        assert is_blank == any(alert.kind in ("too_old", "too_late") for alert in job.alerts)
        assert not (is_blank and options["window"] is None)


def test_a_row_that_no_expert_forecast_is_an_alert_and_a_bare_outcome_is_not():
    table = panel(gaps=False)
    first = hr.combine(table[:-3])
    empty = hr.combine(
        table[-3:].with_columns(pl.lit(None, float).alias(n) for n in (*EXPERTS, "y")), resume=first
    )
    assert [(a.series, a.time) for a in empty.alerts if a.kind == "no_forecast"] == [
        ("s0", table["time"][-1])
    ]
    bare = hr.combine(table[-3:].drop(EXPERTS), resume=first)
    assert all(alert.kind != "no_forecast" for alert in bare.alerts)


@both_rules
@pytest.mark.parametrize("before", [None, 80, [50, 95]])
def test_the_level_may_change_on_a_running_job(rule, before, tmp_path):
    table = panel(steps=40)
    hr.combine(table[:60], rule=rule, level=before, delay=1).save(tmp_path / "job.state")
    result = hr.combine(table[60:], resume=tmp_path / "job.state", level=[80, 90])
    assert result.table.equals(hr.combine(table, rule=rule, level=[80, 90], delay=1).table[60:])
    assert "hedgerow-lo-80" not in hr.combine(table[-1:], resume=result, level=[]).table.columns


def test_threads_that_share_a_combiner_take_turns():
    values, live = np.random.default_rng(0).normal(size=(4, 2000, 3)), hr.Combiner("mlpoly", 2)
    forecasts = np.empty((4, 2000))

    def play(series):
        for step, (a, b, y) in enumerate(values[series].tolist()):
            forecasts[series, step] = live.predict([a, b], series=series)
            live.update(y, series=series)

    threads = [threading.Thread(target=play, args=(series,)) for series in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for ours, rows in zip(forecasts, values, strict=True):
        assert_array_equal(ours, hr.combine(rows[:, :2], rows[:, 2], rule="mlpoly").forecast)
