"""Spark in local mode, and a Dask cluster of two processes, against one machine."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from engines import Dask, Spark, assert_same, local_dask, local_spark, panel

import hedgerow as hr


@pytest.fixture(scope="module")
def spark():
    with local_spark() as session:
        yield Spark(session)


@pytest.fixture(scope="module")
def dask():
    with local_dask() as client:
        yield Dask(client)


@pytest.fixture(params=["spark", "dask"])
def engine(request):
    return request.getfixturevalue(request.param)


def test_a_backtest_has_the_numbers_of_one_machine(engine):
    frame = panel().rename(columns={"a": "a.1`"})
    rows = engine.spread(frame)
    result, expected = (hr.combine(each, pool="region", block=3) for each in (rows, frame))
    assert type(result.table) is type(rows)
    assert result.experts == expected.experts
    assert_same(engine.gather(result.table), expected.table)
    assert_same(engine.gather(result.weight_table), expected.weight_table)
    assert result.scores == pytest.approx(expected.scores, rel=1e-12)


def test_a_daily_job_goes_on_from_a_folder_a_table_or_a_result(engine, tmp_path):
    frame = panel()
    # One pool joins late, one misses the second run, and the last run brings a new expert.
    days = [
        frame[(frame.time < 15) & (frame.region != "r1")],
        frame[frame.time.between(12, 22) & (frame.region != "r2")],
        frame[frame.time > 22].assign(d=lambda rows: rows.b + 1),
    ]
    first = hr.combine(engine.spread(days[0]), pool="region", delay=1)
    first.save(tmp_path / "first")
    second = hr.combine(engine.spread(days[1]), resume=tmp_path / "first")
    expected = hr.combine(days[1], resume=hr.combine(days[0], pool="region", delay=1))
    assert_same(engine.gather(second.table), expected.table)
    assert sorted(engine.gather(second.state).region) == sorted(set(frame.region))

    expected = hr.combine(days[2], resume=expected, experts=list("abcd"))
    for earlier in (second, second.state):
        third = hr.combine(engine.spread(days[2]), resume=earlier, experts=list("abcd"))
        assert_same(engine.gather(third.table), expected.table)
    with pytest.raises(hr.StateError, match="new folder"):
        second.save(tmp_path / "first")
    with pytest.raises(hr.StateError, match="saved with delay=1"):
        hr.combine(engine.spread(days[1]), resume=tmp_path / "first", delay=2)


def test_each_engine_resumes_the_others_state_whatever_the_keys_type(spark, dask, tmp_path):
    frame = panel()
    expected = hr.combine(frame, rule="mlpoly").table
    early, late = frame[frame.time < 20], frame[frame.time >= 20]
    for name, (one, other) in {"a": (spark, dask), "b": (dask, spark)}.items():
        hr.combine(one.spread(early), rule="mlpoly").save(tmp_path / name)
        result = hr.combine(other.spread(late.astype({"series": float})), resume=tmp_path / name)
        assert_same(other.gather(result.table), expected[expected.time >= 20])


@pytest.mark.parametrize(
    ("name", "loss"), [("temperature_pnw", "square"), ("flu_states", "absolute")]
)
def test_real_panels_have_the_numbers_of_one_machine(engine, shared, tmp_path, name, loss):
    frame = pd.read_csv(shared / "data" / f"{name}.csv", dtype={"series": str})
    frame = frame.assign(region=frame.series.str[0])
    settings = {"pool": "region", "loss": loss, "delay": 1}
    expected = hr.combine(frame, **settings).table
    assert_same(engine.gather(hr.combine(engine.spread(frame), **settings).table), expected)
    early = frame.time < frame.time.sort_values().iloc[len(frame) // 2]
    hr.combine(engine.spread(frame[early]), **settings).save(tmp_path / "state")
    resumed = hr.combine(engine.spread(frame[~early]), resume=tmp_path / "state")
    assert_same(engine.gather(resumed.table), expected[~early])


@pytest.mark.parametrize(
    ("session", "zone"),
    [("Europe/Paris", "Europe/Paris"), ("GMT+8", "+08:00"), ("Z", "UTC"), ("+05:30", "+05:30")],
)
def test_a_day_follows_the_calendar_of_sparks_session(spark, session, zone):
    frame = panel(series=4, steps=96)
    start = pd.Timestamp("2024-03-29", tz=zone)
    frame["time"] = start + pd.to_timedelta(frame.time, unit="h")
    frame = frame.assign(row=[f"row {n}" for n in range(len(frame))])
    rows = spark.spread(frame.assign(time=frame.time.dt.tz_convert("UTC")))
    spark.session.conf.set("spark.sql.session.timeZone", session)
    try:
        actual = hr.combine(rows, pool="region", block="1d").table.select("row", "hedgerow")
        actual = spark.gather(actual).set_index("row").loc[frame.row, "hedgerow"]
    finally:
        spark.session.conf.set("spark.sql.session.timeZone", "UTC")
    np.testing.assert_array_equal(actual, hr.combine(frame, pool="region", block="1d").forecast)


def test_context_limits_zones_and_exclusions_give_the_numbers_of_one_machine(engine, tmp_path):
    frame = panel(series=4, steps=96)
    frame = frame.assign(
        time=pd.Timestamp("2024-03-29", tz="UTC") + pd.to_timedelta(frame.time, unit="h"),
        heat=np.sin(frame.time), kind=np.where(frame.time % 3, "work", "rest"),
        most=frame.y.quantile(0.8), old_1=frame.a + 1, a_std=1.0,
    )  # fmt: skip
    options = {"pool": "region", "block": "1d", "timezone": "Asia/Tokyo", "exclude": "old_*"}
    options |= {"context": ["heat", "kind"], "floor": frame.y.quantile(0.2), "cap": "most"}
    expected, early = hr.combine(frame, **options).table, frame.time < "2024-03-30 15:00Z"
    first = hr.combine(engine.spread(frame[early]), **options)
    assert first.experts == ["a", "b", "c"]
    assert_same(engine.gather(first.table), expected[early])
    first.save(tmp_path / "state")
    later = hr.combine(engine.spread(frame[~early]), resume=tmp_path / "state")
    assert_same(engine.gather(later.table), expected[~early])


def test_revisions_and_retractions_give_the_numbers_of_one_machine(engine):
    frame = panel()
    early, late = frame[frame.time < 15], frame[frame.time > 15]
    # Region r1 has no rows on the day that one of its outcomes is withdrawn.
    today = frame[frame.time.between(13, 15) & (frame.region != "r1")]
    today = today.assign(y=today.y + 1)
    wrong = early[early.time == 12].groupby("region").head(1)[["region", "series", "time"]]

    def last_day(spread):
        first = hr.combine(spread(early[early.series != 7]), pool="region")
        first = hr.combine(spread(early[early.series == 7]), resume=first)
        second = hr.combine(spread(today), resume=first, retract=wrong)
        for names in (["a"], ["b", "c"]):  # the models deliver one at a time
            piece = late[late.time == 16][["region", "series", "time", *names]]
            second = hr.combine(spread(piece), resume=second)
        return hr.combine(spread(late), resume=second).table

    assert_same(engine.gather(last_day(engine.spread)), last_day(lambda rows: rows))


def test_the_partitions_alerts_reach_the_driver(engine):
    frame = panel().astype({"series": str})
    first = hr.combine(
        engine.spread(frame[frame.time < 15].assign(heat=1.0)), pool="region", context="heat"
    )
    later = hr.combine(engine.spread(frame[frame.time >= 15]), resume=first)
    assert [alert.kind for alert in later.alerts].count("missing_context") == 1


def test_dask_keeps_the_index_and_categories(dask):
    frame = panel().astype({"region": "category"})
    frame = frame.assign(time=pd.to_datetime(frame.time, unit="D")).set_index("time")
    actual = hr.combine(dd.from_pandas(frame, npartitions=3), pool="region").table.compute()
    assert actual.region.dtype == "category"
    assert_same(actual.reset_index(), hr.combine(frame, pool="region").table.reset_index())


def test_votes_keep_their_labels(engine):
    frame = panel()
    votes = frame[list("yabc")].apply(lambda x: (x % 2 > 1).map({True: "up", False: "down"}))
    frame[list("yabc")] = votes.mask(frame[list("yabc")].isna())
    frame = frame.rename(columns={"region": "unique_id"}).astype({"series": str})
    settings = {"pool": "unique_id", "loss": "zero_one", "rule": "mlpoly"}
    result = hr.combine(engine.spread(frame), classes=["up", "down"], **settings)
    assert_same(engine.gather(result.table), hr.combine(frame, **settings).table)


def test_nothing_is_read_until_the_table_is(engine):
    def refuse(rows):
        raise RuntimeError("the rows were read")

    rows = engine.spread(panel())
    if isinstance(engine, Spark):
        rows = rows.mapInArrow(lambda batches: map(refuse, batches), rows.schema)
    else:
        rows = rows.map_partitions(refuse, meta=rows)
    result = hr.combine(rows, pool="region")
    tables = result.table, result.state, hr.combine(rows, resume=result).table
    assert "'a', 'b', 'c'" in repr(result)
    with pytest.raises(Exception, match="the rows were read"):
        engine.gather(tables[0])


def test_the_driver_refuses_what_no_task_could_do(engine, tmp_path):
    frame = panel()
    rows = engine.spread(frame)
    with pytest.raises(hr.HedgerowError, match=r"needs `pool`.*Auto learns across series"):
        hr.combine(rows)
    with pytest.raises(hr.HedgerowError, match="Did you mean 'region'"):
        hr.combine(rows, pool="regoin")
    single = hr.combine(frame, pool="region")
    single.save(tmp_path / "file")
    for resume in (single, rows, tmp_path / "absent", tmp_path / "file"):
        with pytest.raises(hr.StateError):
            hr.combine(rows, resume=resume)


def test_a_killed_dask_worker_changes_nothing(dask, tmp_path):
    frame, marker = panel(), tmp_path / "killed"
    early, late = frame[frame.time < 20], frame[frame.time >= 20]
    workers = set(dask.client.run(os.getpid).values())

    def die_once(rows):
        # It dies after the shuffle, with combined partitions in its memory and others to come.
        if len(rows) and os.getpid() in workers and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    first = hr.combine(dask.spread(early), pool="region")
    table = hr.combine(dask.spread(late), resume=first).table
    actual = table.map_partitions(die_once, meta=table).compute()
    dask.client.wait_for_workers(2)
    assert set(dask.client.run(os.getpid).values()) != workers
    expected = hr.combine(frame, pool="region").table
    assert_same(actual, expected[expected.time >= 20])
    assert np.isfinite(actual.hedgerow).any()
