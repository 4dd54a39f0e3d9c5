"""Daily jobs as they are really run: features mixed, corrections every day, and the odd crash."""

import subprocess
import sys
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from command_line import run, summary
from mixed_jobs import KEYS, KINDS, deliveries, make_world, possible_features
from numpy.testing import assert_allclose, assert_array_equal
from panels import EXPERTS, HOUR, START, TIMINGS, make_panel

import hedgerow as hr

both_rules = pytest.mark.parametrize("rule", ["auto", "mlpoly"])
OURS = pl.col("^hedgerow.*$")
DAY = timedelta(days=1)


def panel(**shape):
    return make_panel(**{"gaps": False} | shape).drop("published").sort("time", "series")


def days_of(table, column="time"):
    return [rows for _, rows in sorted(table.group_by(pl.col(column).dt.date()))]


def kinds(result):
    return [alert.kind for alert in result.alerts]


def assert_same_forecasts(ours, theirs):
    assert_allclose(*(each.select(OURS).to_numpy() for each in (ours, theirs)), rtol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_revisions_pieces_and_a_new_series_equal_a_backtest_under_any_features(seed, tmp_path):
    random, kind = np.random.default_rng(seed), KINDS[seed % 5] if seed % 2 else "point"
    rule = "hedge" if kind == "votes" else ["auto", "mlpoly"][random.integers(2)]
    features = [name for name in possible_features(rule, kind) if random.random() < 0.3]
    world, state = make_world(seed, rule, kind, [*TIMINGS][seed % 8], features), None
    for rows, retract, history in deliveries(world):
        table, options = world.arguments(rows)
        result = hr.combine(table, resume=state, retract=retract, **options)
        result.save(state := tmp_path / "job.state")
        assert result.bounds is None or not (result.regrets > result.bounds + 1e-9).any()
        if history is not None:
            table, options = world.arguments(history)
            assert_same_forecasts(result.table, hr.combine(table, **options).table[-len(rows) :])


@pytest.mark.parametrize("features", [[], ["timezone", "pools", "level"], ["zoned", "suspect"]])
def test_the_same_through_the_command_line(features, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = make_world(1, "auto", "point", "durations", features)
    flags = " ".join(f"--{name} '{value}'" for name, value in world.options.items())
    for rows, retract, history in deliveries(world):
        command = f"combine --state job.state {flags}"
        if len(rows):
            world.arguments(rows)[0].write_csv("in.csv")
            command += " in.csv -o out.parquet"
        if retract is not None:
            retract.write_csv("retract.csv")
            command += " --retract retract.csv"
        run(command)
        if history is not None:
            table, options = world.arguments(history)
            backtest = hr.combine(table, **options).table[-len(rows) :]
            assert_same_forecasts(pl.read_parquet("out.parquet"), backtest)
        (tmp_path / "out.parquet").unlink(missing_ok=True)


@pytest.mark.parametrize("features", [[], ["timezone"], ["zoned", "pools"]])
def test_a_call_may_bring_only_a_truth_or_only_retractions(features, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = make_world(0, "auto", "point", "at once", features)
    table, options = world.arguments(world.table.sort("time"))
    early, late = table[:30], table[30:].filter(pl.col("time") > table["time"][29])
    truth, wrong = early.select(*world.keys, "y"), early.drop_nulls("y")[5].select(world.keys)
    first = hr.combine(early.with_columns(pl.col("y") + 0.1), **options)
    told = hr.combine(truth=truth, resume=first)
    job = hr.combine(retract=wrong, resume=told)
    assert told.summary["counts"]["revised"] == early["y"].count()
    assert (job.summary["counts"]["retracted"], kinds(told), kinds(job)) == (1, [], [])
    final = early.update(wrong.with_columns(y=None), on=world.keys, include_nulls=True)
    expected = hr.combine(pl.concat([final, late]), **options).forecast[30:]
    assert_array_equal(hr.combine(late, resume=job).forecast, expected)

    first.save("job.state")
    truth.write_csv("truth.csv")
    wrong.write_csv("wrong.csv")
    run("combine --state job.state --truth truth.csv --strict")
    assert summary("combine --state job.state --retract wrong.csv")["counts"]["retracted"] == 1
    assert_array_equal(hr.combine(late, resume="job.state").forecast, expected)
    assert "FILE" in run("combine --state job.state", status=2).err
    with pytest.raises(hr.HedgerowError, match="no forecasts"):
        hr.combine(truth=truth)


def test_a_retraction_without_a_time_is_refused():
    table = panel()
    undated = table[4].select(KEYS).with_columns(time=None)
    with pytest.raises(hr.HedgerowError, match="Row 2, column 'time': an empty cell"):
        hr.combine(table, retract=pl.concat([table[0].select(KEYS), undated]))


def test_a_retraction_that_matches_nothing_is_an_alert():
    table = panel()
    job, row = hr.combine(table), table[4].select(KEYS)
    for stray in (row.with_columns(series=pl.lit("S1")), row.with_columns(pl.col("time") + HOUR)):
        assert kinds(hr.combine(retract=stray, resume=job)) == ["unmatched_retraction"]
        assert kinds(hr.combine(table, retract=stray)) == ["unmatched_retraction"]
    assert kinds(hr.combine(retract=row, resume=hr.combine(retract=row, resume=job))) == []
    with pytest.raises(hr.HedgerowError, match="retract has whole numbers"):
        hr.combine(retract=row.with_columns(time=4), resume=job)


def nightly_truth(table):
    """Outcomes come out at the next midnight, 3% low, and are mended two days later."""
    midnight = pl.col("time").dt.truncate("1d") + DAY - HOUR
    first = table.select(*KEYS, y=0.97 * pl.col("y"), as_of=midnight)
    return pl.concat([first, table.select(*KEYS, "y", as_of=midnight + 2 * DAY)])


@both_rules
@pytest.mark.parametrize("options", [{}, {"block": "1d"}, {"block": "1d", "window": 16}], ids=str)
@pytest.mark.parametrize("runs_at", ["morning", "night"])
@pytest.mark.parametrize("resent", [False, True])
def test_a_truth_that_grows_day_by_day_gives_the_backtest(rule, options, runs_at, resent):
    table, options = panel(steps=40), options | {"rule": rule}
    truth, table, job, tables, revised = nightly_truth(table), table.drop("y"), None, [], 0
    for rows in days_of(table):
        now = rows["time"].min() + DAY * (runs_at == "night")
        sent = table.filter(pl.col("time") <= rows["time"].max()) if resent else rows
        job = hr.combine(sent, truth=truth.filter(pl.col("as_of") < now), resume=job, **options)
        tables.append(job.table[-len(rows) :])
        revised += job.summary["counts"]["revised"]
        assert not {*kinds(job)} - {"too_good"}
    whole = hr.combine(table, truth=truth.filter(pl.col("as_of") < now), **options)
    assert_same_forecasts(pl.concat(tables), whole.table)
    assert revised == whole.summary["counts"]["revised"] > 0
    assert_allclose(job.regrets, whole.regrets, rtol=1e-9)


@pytest.mark.parametrize("rule", ["auto", "mlpoly", "adahedge"])
@pytest.mark.parametrize("options", [{}, {"delay": 1}, {"window": 8}], ids=str)
def test_regret_by_hand_is_the_job_s_and_lies_under_the_bound(rule, options):
    table, random, job, given = panel(steps=40, series=1), np.random.default_rng(0), None, []
    for rows in days_of(table):
        late = table.filter(
            pl.col("time").is_between(rows["time"][0] - DAY, rows["time"][0], "left")
        )
        revised = late[:2].select(*KEYS, y=pl.Series(random.uniform(-3, 3, len(late[:2]))))
        withdrawn = late[3:].select(KEYS)
        for change in (revised, withdrawn.with_columns(y=None)):
            table = table.update(change, on=KEYS, include_nulls=True)
        batch = pl.concat([rows, revised], how="diagonal")
        job = hr.combine(batch, retract=withdrawn, resume=job, rule=rule, **options)
        given += job.forecast[: len(rows)].tolist()
    losses = np.nansum((np.c_[given, table.select(EXPERTS)] - table.select("y").to_numpy()) ** 2, 0)
    assert_allclose(job.regrets[0], losses[0] - losses[1:])
    assert job.bounds is None or (losses[0] - losses[1:] <= job.bounds[0]).all()


@both_rules
@pytest.mark.parametrize("change", ["expert", "context added", "context dropped", "cap"])
def test_a_replay_keeps_what_each_row_had_when_the_job_changed_midway(rule, change, tmp_path):
    if rule != "auto" and "context" in change:
        return
    table = panel(steps=30).with_columns(heat=pl.col("y") - pl.col("a"))
    before, after = {
        "expert": ({"experts": ["a", "b"]}, {"experts": EXPERTS}),
        "context added": ({"experts": EXPERTS}, {"context": "heat"}),
        "context dropped": ({"context": "heat"}, {"context": []}),
        "cap": ({"experts": EXPERTS}, {"cap": 0.5}),
    }[change]
    wrong = table.with_columns(y=pl.col("y") + 0.2 * (pl.int_range(pl.len()) % 7 == 0))
    jobs = []
    for rows in (table, wrong):
        hr.combine(rows[:30], rule=rule, level=80, **before).save(tmp_path / "job.state")
        job = hr.combine(rows[30:60], resume=tmp_path / "job.state", **after)
        jobs.append(hr.combine(table[:60].select(*KEYS, "y"), resume=job))
    clean, mended = (hr.combine(table[60:], resume=job).table for job in jobs)
    if change == "context added":  # the replay takes the earlier rows' context to be missing
        gaps = table.with_columns(heat=pl.when(pl.int_range(pl.len()) >= 30).then("heat"))
        clean = hr.combine(gaps, level=80, **after).table[60:]
    assert_same_forecasts(mended, clean)


@both_rules
def test_nixtla_frames_with_overlapping_cutoffs_are_revised(rule):
    names = {"series": "unique_id", "time": "ds", "made": "cutoff"}
    table = panel(steps=24, horizons=3).rename(names).sort("cutoff", "unique_id", "ds")
    table = table.filter(pl.len().over("cutoff") == 9)
    outcomes, cutoffs = (
        table.select("unique_id", "ds", "y").unique(),
        table["cutoff"].unique().sort(),
    )
    job = hr.combine(
        table.filter(pl.col("cutoff") < cutoffs[8]).with_columns(pl.col("y") * 0.9), rule=rule
    )
    whole = hr.combine(table, rule=rule).table
    for cutoff in cutoffs[8:]:
        known = outcomes.filter(pl.col("ds") <= cutoff)
        live = table.filter(cutoff=cutoff).drop("y", "cutoff")
        job = hr.combine(live, truth=known, resume=job)
        assert_same_forecasts(job.table, whole.filter(cutoff=cutoff))


def test_a_suspect_outcome_that_is_corrected_leaves_no_trace_or_alert(tmp_path):
    table, state = panel(steps=40), tmp_path / "job.state"
    hr.combine(table[:60], level=80).save(state)
    wrong = hr.combine(table[60:63].with_columns(y=pl.Series([9999.0, 0.5, 0.5])), resume=state)
    later = hr.combine(table[63:69], resume=wrong)
    mended = hr.combine(table[60:63], resume=later)
    assert [*kinds(wrong), *kinds(later), *kinds(mended)] == ["suspect_outcome"]
    again = hr.combine(table, resume=mended)
    assert (kinds(again), again.summary["set_aside"]["outcomes"]) == ([], 0)
    assert_same_forecasts(again.table[69:], hr.combine(table, level=80).table[69:])


_DYING = """
import os, signal, sys
from hedgerow._job import rewinding
from hedgerow.cli import main

def dying(run, schedule):
    first_time, again = runners(run, schedule)
    def halfway(cuts):
        first_time([cuts[0], cuts[-1] // 2])
        os.kill(os.getpid(), signal.SIGKILL)
    return halfway, again

runners, rewinding._runners = rewinding._runners, dying
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_job_killed_during_a_replay_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, state = panel(), tmp_path / "job.state"
    hr.combine(table[:60].with_columns(pl.col("y") * 0.9)).save(state)
    table.write_csv("in.csv")
    before, command = state.read_bytes(), "combine in.csv --state job.state -o out.parquet"
    killed = subprocess.run([sys.executable, "-c", _DYING, *command.split()], check=False)
    assert (killed.returncode, state.read_bytes()) == (-9, before)
    assert summary(command)["counts"]["revised"] == 60
    assert_same_forecasts(pl.read_parquet("out.parquet")[60:], hr.combine(table).table[60:])


FEEDS = {
    "today": lambda table, now: table.filter(pl.col("time") >= now - DAY),
    "whole history": lambda table, now: table,
    "rolling extract": lambda table, now: table.filter(pl.col("time") >= now - 3 * DAY),
}


@both_rules
@pytest.mark.parametrize("apart", ["one table", "truth", "outcomes only"])
@pytest.mark.parametrize("feed", FEEDS)
def test_a_healthy_job_is_quiet_and_its_state_does_not_grow(rule, apart, feed, tmp_path):
    table, state, sizes, found = panel(steps=72), tmp_path / "job.state", [], []
    table = table.filter((pl.col("series") != "s2") | (pl.col("time") < START + 4 * DAY))
    hr.combine(table[:24], rule=rule, block="1d", delay=0, window="4d").save(state)
    for day in range(2, 18):
        now = START + day * DAY
        rows = FEEDS[feed](table.filter(pl.col("time") < now + DAY), now)
        outcomes = rows.filter(pl.col("time") < now).select(*KEYS, "y")
        if apart == "one table":
            rows = rows.with_columns(y=pl.when(pl.col("time") < now).then("y"))
            calls = [{"forecasts": rows}]
        elif apart == "truth":
            calls = [{"forecasts": rows.drop("y"), "truth": outcomes}]
        else:
            calls = [
                {"forecasts": outcomes},
                {"forecasts": rows.filter(pl.col("time") >= now).drop("y")},
            ]
        for call in calls:
            result = hr.combine(resume=state, **call)
            result.save(state)
            found += [(day, alert.message) for alert in result.alerts]
        sizes.append(state.stat().st_size)
    assert found == []
    assert sizes[-1] == sizes[-5]


@pytest.mark.parametrize("role", ["context", "floor", "cap"])
def test_the_outcome_is_refused_as_an_input(role):
    with pytest.raises(hr.HedgerowError, match=f"'y' is the outcome.*the {role}"):
        hr.combine(panel(), **{role: "y"})


@both_rules
@pytest.mark.parametrize("way", ["truth", "update", "retract", "live retract"])
@pytest.mark.parametrize("step", [4, 14], ids=["final", "waiting"])
def test_a_correction_by_hand_outlasts_the_dated_truth_that_is_sent_again(rule, way, step):
    table = panel(series=1)
    truth, table, row = nightly_truth(table), table.drop("y"), table[step].select(KEYS)
    job, time = hr.combine(table[:18], truth=truth, rule=rule), row["time"][0]
    if way == "truth":
        job = hr.combine(truth=row.with_columns(y=0.9), resume=job)
    elif way == "retract":
        job = hr.combine(retract=row, resume=job)
    else:
        job = job.combiner
        job.update(0.9, key=time) if way == "update" else job.retract(time)
    mended = pl.when(pl.col("time") != time).then("y").otherwise(None if "retract" in way else 0.9)
    expected = hr.combine(table, truth=truth.with_columns(y=mended), rule=rule).table[18:]
    assert_same_forecasts(hr.combine(table[18:], truth=truth, resume=job).table, expected)


@pytest.mark.parametrize("role", ["context", "cap"])
def test_reissue_takes_an_open_row_s_new_context_or_limit(role):
    is_today = pl.int_range(pl.len()) >= 69
    table = panel().with_columns(extra=pl.col("y") + 0.1, y=pl.when(~is_today).then("y"))
    job, changed = hr.combine(table, **{role: "extra"}), pl.col("extra") - 0.2
    expected = hr.combine(
        table.with_columns(extra=pl.when(is_today).then(changed).otherwise("extra")),
        **{role: "extra"},
    )
    table = table.with_columns(changed)
    assert_array_equal(hr.combine(table, resume=job).forecast, job.forecast)
    again = hr.combine(table, resume=job, reissue=True)
    assert_array_equal(again.forecast, expected.forecast)
    assert (again.summary["counts"]["recombined"], kinds(again)) == (3, [])


@pytest.mark.parametrize("seed", range(8))
def test_the_same_through_dask(seed, tmp_path):
    import dask
    import dask.dataframe as dd

    kind, timing = ["point", "quantiles", "bands", "classes"][seed % 4], [*TIMINGS][seed]
    features = [name for name in possible_features("auto", kind) if name != "awake"]
    features = {"pools", *np.random.default_rng(seed).choice(features, 3)}
    world, state, job = make_world(seed, "auto", kind, timing, features), None, None
    with dask.config.set({"scheduler": "synchronous", "dataframe.shuffle.method": "tasks"}):
        for call, (rows, retract, _) in enumerate(deliveries(world, days=3)):
            table, options = world.arguments(rows)
            job = hr.combine(table, resume=job, retract=retract, **options)
            spread = dd.from_pandas(table.to_pandas(), 2)
            result = hr.combine(spread, resume=state, retract=retract, **options)
            result.save(state := tmp_path / str(call))
            order = [name for name in (*KEYS, "made") if name in table.columns]
            ours = pl.from_pandas(result.table.compute()).sort(order)
            assert_same_forecasts(ours, job.table.sort(order))


@both_rules
def test_a_hub_s_job_takes_a_truth_alone(rule):
    from hubs import make_hub

    output, truth = make_hub()[:2]
    last = pl.col("reference_date") == output["reference_date"].max()
    job = hr.combine(
        output.filter(~last), truth=truth.with_columns(pl.col("observation") * 0.9), rule=rule
    )
    told = hr.combine(truth=truth, resume=job)
    assert told.summary["counts"]["revised"] > 0
    ours, theirs = (hr.combine(output.filter(last), truth=truth, resume=r) for r in (told, job))
    assert ours.table.equals(theirs.table)


def test_a_truth_must_fit_the_whole_job_and_not_only_the_day_s_rows():
    table = panel()
    job, truth = hr.combine(table[:60]), table[57:60].select(*KEYS, "y")
    for rows in (None, table[60].drop("y")):
        with pytest.raises(hr.HedgerowError, match="no column 'series' in the truth"):
            hr.combine(rows, truth=truth[0].drop("series"), resume=job)
    for change in (pl.col("series") + "x", pl.col("time") + HOUR):
        assert kinds(hr.combine(truth=truth.with_columns(change), resume=job)) == [
            "unmatched_truth"
        ]


@both_rules
def test_what_is_older_than_the_window_is_an_alert(rule):
    table = panel(steps=40)
    job, old = hr.combine(table, rule=rule, window=8), table[3]
    assert kinds(hr.combine(old.drop("y"), resume=job)) == ["too_old"]
    assert kinds(hr.combine(old.select(*KEYS, y=0.1), resume=job)) == ["unlearned_revision"]
    assert kinds(hr.combine(retract=old, resume=job)) == ["unlearned_revision"]
