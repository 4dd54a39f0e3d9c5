"""The state file: whole or not at all, and refused if it is not as saved."""

import contextlib
import hashlib
import multiprocessing
import os
import pickle
import random
import signal
import struct
import time
from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import EXPERTS, make_panel

import hedgerow as hr
from hedgerow._job.storage import VERSION, locked

SAMPLES = Path(__file__).parent / "states"


@pytest.fixture
def table():
    return make_panel().drop("published").sort("time", "series")


@pytest.fixture
def state(table, tmp_path):
    hr.combine(table[:30], rule="mlpoly", delay=1).save(tmp_path / "job.state")
    return tmp_path / "job.state"


def signed(body):
    return body + hashlib.sha256(body).digest()


def test_every_truncation_and_any_altered_byte_is_refused(state):
    whole = state.read_bytes()
    places = [*range(40), *range(40, len(whole), 97), len(whole) - 1]
    for place in places:
        altered = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (whole[:place], altered):
            state.write_bytes(damaged)
            with pytest.raises(hr.StateError, match=r"damaged|not a hedgerow state"):
                hr.load(state)


def test_a_newer_a_foreign_and_a_missing_file_each_say_so(state):
    body = state.read_bytes()[:-32]
    state.write_bytes(signed(body[:16] + struct.pack("<Q", VERSION + 1) + body[24:]))
    with pytest.raises(hr.StateError, match="newer hedgerow"):
        hr.load(state)
    state.write_bytes(pickle.dumps({"weights": [1, 2]}))
    with pytest.raises(hr.StateError, match="not a hedgerow state"):
        hr.load(state)
    with pytest.raises(hr.StateError, match="No such file"):
        hr.load(state.with_name("absent.state"))


def test_an_edit_with_a_fresh_checksum_cannot_point_outside_the_state(state):
    body = state.read_bytes()[:-32]
    state.write_bytes(signed(body.replace(b'"pools":[""]', b'"pools":[  ]')))
    with pytest.raises(hr.StateError, match="not a state that this hedgerow can use"):
        hr.load(state)


@pytest.mark.parametrize(
    "options",
    [
        {"rule": "boa"},
        {"rule": "mlpoly:loss_range=1"},
        {"loss": "absolute"},
        {"delay": 0},
        {"block": "1d"},
        {"discount": 0.9},
        {"gradient": False},
        {"series": "a"},
        {"prior": [1, 2, 3]},
    ],
    ids=str,
)
def test_a_setting_that_contradicts_the_state_is_refused(options, table, state):
    with pytest.raises(hr.StateError, match=next(iter(options))):
        hr.combine(table[30:], resume=state, **options)


def test_the_same_settings_may_be_given_again(table, state):
    again = hr.combine(table[30:], "y", resume=state, rule=hr.MLPoly(), loss="square", delay=1)
    assert_array_equal(again.forecast, hr.combine(table[30:], resume=state).forecast)


def test_times_of_another_kind_are_refused(table, state):
    with pytest.raises(hr.StateError, match="without a time zone, but these rows have whole"):
        hr.combine(table[30:].with_columns(pl.col("time").rank("dense")), resume=state)


def test_resuming_leaves_its_source_as_it_was(table):
    first = hr.combine(table[:30], delay=1)
    with pytest.raises(hr.HedgerowError, match="duplicate"):
        hr.combine(pl.concat([table[30:], table[-1]]), resume=first)
    once, twice = (hr.combine(table[30:], resume=first) for _ in range(2))
    assert_array_equal(once.forecast, twice.forecast)
    assert twice.summary["counts"]["repeated"] == 0


def test_the_second_of_two_jobs_cannot_overwrite_the_first(table, state):
    one, two = hr.combine(table[30:40], resume=state), hr.combine(table[30:50], resume=state)
    one.save(state)
    one.save(state)
    with pytest.raises(hr.StateError, match="Another job has saved"):
        two.save(state)
    assert_array_equal(hr.combine(table[30:40], resume=state).regrets, one.regrets)


def _hold(path, holding):
    with locked(path):
        holding.set()
        time.sleep(60)


def _save_for_ever(results, path):
    while True:
        for result in results:
            result._scored.job.origin = None
            result.save(path)


needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@needs_fork
def test_a_lock_keeps_others_out_and_dies_with_its_holder(state):
    forking = multiprocessing.get_context("fork")
    holding = forking.Event()
    holder = forking.Process(target=_hold, args=(state, holding), daemon=True)
    holder.start()
    assert holding.wait(30)
    with pytest.raises(hr.StateError, match="Another job has held"), locked(state, wait=0.1):
        pass
    holder.kill()
    holder.join()
    with locked(state, wait=5):
        assert hr.load(state).experts == EXPERTS


@needs_fork
def test_a_process_killed_while_saving_leaves_the_old_state_or_the_new(table, state):
    results, contents = [hr.combine(table[:count], rule="mlpoly") for count in (40, 60)], set()
    for result in results:
        result.save(state)
        contents.add(state.read_bytes())
    pauses = random.Random(0)
    for _ in range(25):
        saver = multiprocessing.get_context("fork").Process(
            target=_save_for_ever, args=(results, state), daemon=True
        )
        saver.start()
        time.sleep(pauses.uniform(0.005, 0.04))
        with contextlib.suppress(ProcessLookupError):
            os.kill(saver.pid, signal.SIGKILL)
        saver.join()
        assert saver.exitcode == -signal.SIGKILL
        assert state.read_bytes() in contents


@pytest.mark.parametrize(
    "key",
    [7, "late", ("x", 2), date(2024, 1, 2), datetime(2024, 1, 2, 3), np.datetime64("2024-01")],
)
def test_an_open_forecast_keeps_its_key(key, tmp_path):
    live = hr.Combiner("mlpoly")
    live.predict({"a": 0.0, "b": 1.0}, key=key)
    live.save(tmp_path / "live.state")
    live = hr.load(tmp_path / "live.state")
    live.update(0.0, key=key)
    assert live.weights.tolist() == [1.0, 0.0]


def quartic(forecast, outcome):
    return (forecast - outcome) ** 4


def test_a_users_loss_must_be_given_again(table, tmp_path):
    loss, path = hr.Loss(quartic), tmp_path / "own.state"
    hr.combine(table[:30], rule="adahedge", loss=loss).save(path)
    with pytest.raises(hr.StateError, match="your own loss 'quartic'"):
        hr.combine(table[30:], resume=path)
    whole = hr.combine(table, rule="adahedge", loss=loss)
    assert_array_equal(hr.combine(table[30:], resume=path, loss=loss).forecast, whole.forecast[30:])


@pytest.mark.parametrize(
    "sample", sorted(SAMPLES.glob("*/*.state")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_state_of_each_format_version_still_opens_and_goes_on(sample):
    """Each table holds the rows that follow its state, with the forecasts they first got."""
    rows = pl.read_parquet(sample.with_suffix(".parquet"))
    table = hr.combine(rows, resume=sample).table
    outputs = [name for name in rows.columns if name.startswith("hedgerow")]
    # The method for intervals is no part of a job's recipe, so its improvements reach saved jobs.
    is_earlier = sample.stem == "intervals" and int(sample.parent.name) < VERSION
    for name in outputs[:1] if is_earlier else outputs:
        assert_allclose(table[name], rows[name], rtol=1e-9)
    assert table.select(outputs).null_count().equals(rows.select(outputs).null_count())


def test_the_current_format_has_samples():
    assert list(SAMPLES.glob(f"{VERSION}/*.state"))
