"""The plan, the partition function and the state table, on Dask's scheduler in this process."""

import json
import zlib
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from engines import assert_same, panel

import hedgerow as hr
from hedgerow._job.storage import VERSION
from hedgerow.integrations.distributed import state_table


@pytest.fixture(autouse=True)
def in_this_process():
    with dask.config.set({"scheduler": "synchronous", "dataframe.shuffle.method": "tasks"}):
        yield


def spread(frame, partitions=3):
    return dd.from_pandas(frame.sample(frac=1, random_state=0), partitions, sort=False)


def with_dates(frame):
    return frame.assign(time=pd.to_datetime(frame.time * 6, unit="h"))


def with_cutoffs(frame):
    """Pools forecast different numbers of horizons, so their states differ in shape."""
    reach = frame.region.str[1].astype(int)
    return pd.concat(frame[reach >= h].assign(cutoff=frame.time - 1 - h) for h in range(7))


def with_bands(frame):
    ends = {"lo": -2, "hi": 2}
    return frame.assign(**{f"{e}-{s}-80": frame[e] + d for e in "abc" for s, d in ends.items()})


def with_classes(frame):
    shares = {name: frame[name] % 1 for name in "abc"}
    columns = {f"{name}:up": share for name, share in shares.items()}
    columns |= {f"{name}:down": 1 - share for name, share in shares.items()}
    labels = np.where(frame.y % 1 > 0.5, "up", "down")
    return frame.drop(columns=list("abc")).assign(y=labels, **columns)


def with_votes(frame):
    """One pool never sees the second label."""
    votes = (frame[list("yabc")] % 2 // 1).mask(frame.region == "r3", 0.0)
    return frame.assign(**votes)


def doubled(forecast, outcome):
    return 2 * abs(forecast - outcome)


JOBS = {
    "window": (lambda frame: frame, {"window": 3, "delay": 2, "keep_weights": False}),
    "two keys": (lambda f: f.assign(odd=f.series % 2 > 0), {"pool": ["region", "odd"]}),
    "durations": (with_dates, {"block": "1d", "known": "12h"}),
    "fractions": (lambda f: f.assign(time=f.time + (f.region == "r1") / 2), {}),
    "text": (
        lambda f: f.assign(time=pd.to_datetime(f.time, unit="D").dt.strftime("%d/%m/%Y")),
        {"time_format": "%d/%m/%Y"},
    ),
    "cutoffs": (with_cutoffs, {}),
    "known": (lambda f: f.assign(seen=f.time + f.series % 3), {"known": "seen"}),
    "intervals": (lambda frame: frame, {"level": [80, 95]}),
    "bands": (with_bands, {}),
    "quantiles": (lambda f: with_bands(f).drop(columns=list("abc")), {}),
    "classes": (with_classes, {"loss": "log"}),
    "votes": (with_votes, {"loss": "zero_one", "rule": "mlpoly", "seed": 1}),
    "prior": (lambda frame: frame, {"prior": {"b": 1, "a": 3}, "experts": ["b", "a"]}),
    "own loss": (lambda frame: frame, {"loss": hr.Loss(doubled), "rule": "mlpoly"}),
    "other columns": (lambda f: f.assign(store_id=7, note="fine", hedgerow=1.0), {}),
}


@pytest.mark.parametrize("name", JOBS)
def test_every_kind_of_job_resumes_with_the_numbers_of_one_machine(name):
    shape, settings = JOBS[name]
    frame, settings = panel(), {"pool": "region", **settings}
    again = {key: settings[key] for key in settings.keys() & {"loss", "keep_weights"}}
    lazy, single = None, None
    # Fewer partitions each time, so that states written apart have to be merged.
    for first, partitions in [(0, 5), (10, 2), (20, 1)]:
        rows = shape(frame[frame.time.between(first, first + 9)]).reset_index(drop=True)
        state = lazy and lazy.state.persist().repartition(npartitions=1)
        options = again if first else settings
        lazy = hr.combine(spread(rows, partitions), resume=state, **options)
        single = hr.combine(rows, resume=single, **options)
        keys = ["series", "time", *rows.columns.intersection(["cutoff"])]
        assert_same(lazy.table.compute(), single.table, keys)


def test_a_live_frame_needs_no_cutoff_or_outcome_even_where_a_partition_has_no_state():
    frame = panel()
    past = frame[(frame.time < 27) & (frame.region == "r1")].assign(cutoff=lambda f: f.time - 2)
    live = frame[frame.time >= 27].drop(columns="y")
    lazy = hr.combine(spread(past), "y", pool="region")
    expected = hr.combine(live, "y", resume=hr.combine(past, pool="region")).table
    assert_same(hr.combine(spread(live), "y", resume=lazy).table.compute(), expected)
    with pytest.raises(hr.StateError, match="saved with delay"):
        hr.combine(spread(live), resume=lazy, delay=1)


def test_a_single_rule_groups_by_series_unless_it_counts_the_pools_steps():
    frame = panel()
    result = hr.combine(spread(frame), rule="mlpoly")
    assert_same(result.table.compute(), hr.combine(frame, rule="mlpoly").table)
    assert len(result.state.compute()) == frame.series.nunique()
    with pytest.raises(hr.HedgerowError, match=r"pool=\['series'\]"):
        hr.combine(spread(frame), rule="mlpoly", delay=1)


def test_a_large_state_is_cut_into_batches(monkeypatch):
    job = hr.combine(panel(), pool="region")._scored.job
    whole = state_table.to_table(job)
    monkeypatch.setattr(state_table, "_BATCH_BYTES", whole.nbytes // 3)
    pieces = state_table.to_table(job)
    assert len(pieces.to_batches()) == 3
    assert pieces.equals(whole)
    assert state_table.to_table(state_table.from_table(pieces, job)).equals(whole)
    monkeypatch.setattr(state_table, "_MOST_BYTES", 1000)
    with pytest.raises(hr.StateError, match="smaller pools"):
        state_table.to_table(job)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_state_table_of_each_format_version_still_opens_and_goes_on(version):
    samples = Path(__file__).parent / "states" / str(version)
    rows = pd.read_parquet(samples / "pools.parquet")
    resumed = hr.combine(spread(rows), resume=samples / "pools_state.parquet")
    found, expected = (t.sort_values(["series", "time"]) for t in (resumed.table.compute(), rows))
    np.testing.assert_allclose(found.hedgerow, expected.hedgerow, rtol=1e-9)


def newer(header):
    return zlib.compress(json.dumps(json.loads(zlib.decompress(header)) | {"version": 99}).encode())


def rewritten(state, column, change):
    return state.assign(**{column: state[column].map(change).astype(state[column].dtype)})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: pd.concat([state, state]), "two rows for the pool"),
        (lambda state: state.head(0), "no rows"),
        (lambda state: state.drop(columns="region"), "lost its key column"),
        (lambda state: rewritten(state, "hedgerow_series", lambda cell: cell[:-1]), "damaged"),
        (lambda state: rewritten(state, "hedgerow_header", lambda cell: cell[:-9]), "damaged"),
        (lambda state: rewritten(state, "hedgerow_header", newer), "newer hedgerow"),
    ],
)
def test_a_spoiled_state_is_refused(spoil, message):
    rows = spread(panel())
    state = spoil(hr.combine(rows, pool="region").state.compute())
    with pytest.raises(hr.StateError, match=message):
        hr.combine(rows, resume=dd.from_pandas(state, 1)).table.compute()


def test_the_states_of_different_jobs_do_not_mix():
    frame = panel()
    halves = [(frame.region < "r3", 0), (frame.region >= "r3", 1)]
    states = [hr.combine(spread(frame[half]), pool="region", delay=d).state for half, d in halves]
    with pytest.raises(hr.StateError, match="differ in 'delay'"):
        hr.combine(spread(frame), resume=dd.concat(states)).table.compute()


def test_a_failed_save_leaves_no_folder(tmp_path):
    frame = panel()
    frame.loc[frame.region == "r6", "a"] = np.inf
    with pytest.raises(hr.HedgerowError):
        hr.combine(spread(frame), pool="region", rule="mlpoly").save(tmp_path / "state")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda f: f.assign(b=f.b.mask((f.series == 8) & (f.time == 5), np.inf)),
            "The row with region='r1', series='8', time='5', column 'b'",
        ),
        (lambda f: pd.concat([f, f.head(1)]), "series='0'.* is a duplicate of another"),
        (lambda f: f.assign(region=f.region.mask(f.series == 8)), "series='8'.*key is empty"),
        (lambda f: f.assign(actual=f.y), "'actual' equals the outcome"),
        (lambda f: f.assign(d=f.a.astype(str)), "'d' holds numbers"),
        (lambda f: f.assign(week=f.a), "'week' holds numbers"),
        (lambda f: f.assign(time=(f.time + 1).astype(str) + "/01/2024"), "time_format"),
        (lambda f: f.drop(columns="time"), "need a time column"),
        (lambda f: f.melt(["region", "series", "time", "y"], var_name="model"), "pivot on 'model'"),
    ],
)
def test_bad_rows_are_refused_and_named_by_their_keys(spoil, message):
    with pytest.raises(hr.HedgerowError, match=message):
        hr.combine(spread(spoil(panel())), pool="region", rule="mlpoly").table.compute()


def test_inputs_that_depend_on_the_order_of_rows_are_refused():
    frame = panel()
    for beside in (
        {"y": frame.y.to_numpy()},
        {"truth": frame},
        {"awake": np.ones((len(frame), 3))},
    ):
        with pytest.raises(hr.HedgerowError, match="Dask"):
            hr.combine(spread(frame), pool="region", **beside)
