"""Threads that share one pool give the bits of one thread."""

import os
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from rule_forms import FORMS

import hedgerow as hr
from hedgerow._engine import memory, relay, workers
from hedgerow._engine.loop import ISSUE
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.source import Source
from hedgerow._jit import plain_records
from hedgerow._jit.addresses import address_of
from hedgerow.stack import InverseLoss, Member, Regression, Tilt

EXPERTS, SERIES, STEPS, START = list("abcde"), 150, 36, datetime(2024, 1, 1)


def rough_panel():
    """Ragged series, with sleepers, placeholders, promotions, a new unit and a dead feed."""
    random, shape = np.random.default_rng(0), (SERIES, STEPS)
    holiday = np.broadcast_to(np.arange(STEPS) % 5 == 4, shape)
    y = random.uniform(20, 200, (SERIES, 1)) * (1 + 0.05 * random.normal(size=shape))
    y[7, 20:] *= 1000
    values = y[..., None] * (1 + random.normal(0.01, 0.05, (*shape, len(EXPERTS))))
    promoted = random.random(shape) < 0.02
    y[promoted], values[promoted, 0] = 12 * y[promoted], 12 * values[promoted, 0]
    y[10:30][holiday[10:30]] = 0
    values[random.random(values.shape) < 0.05] = np.nan
    values[random.random(values.shape) < 0.005] = values[0, 12:20] = -999
    y[random.random(shape) < 0.02], y[random.random(shape) < 0.005] = np.nan, -999
    table = pl.DataFrame(values.reshape(-1, len(EXPERTS)), schema=EXPERTS).with_columns(
        series=np.repeat([f"s{n:03}" for n in range(SERIES)], STEPS),
        time=START + pl.duration(days=pl.int_range(pl.len()) % STEPS),
        y=y.ravel(),
    )
    table = table.with_columns(holiday=holiday.ravel(), sky=random.choice(["sun", "rain"], y.size))
    return table.filter(random.random(y.size) > 0.03)


ROUGH = rough_panel()
PANEL = ROUGH.drop("holiday", "sky")


def with_horizons():
    ahead = (PANEL.with_columns(made=pl.col("time") - timedelta(days)) for days in (1, 2, 3))
    return pl.concat(ahead).filter(pl.int_range(pl.len()) % 11 > 0)


def as_quantiles():
    shifts = {"0.1": 0.9, "0.5": 1.0, "0.9": 1.1}
    columns = {f"{e}_{level}": pl.col(e) * by for e in EXPERTS for level, by in shifts.items()}
    return PANEL.select("series", "time", "y", **columns)


def as_probabilities():
    chances = pl.col(EXPERTS).fill_nan(None).clip(1, 199) / 200
    return PANEL.with_columns(chances, y=(pl.col("y").fill_nan(None) > 100).cast(pl.Float64))


def revised_truth():
    first = PANEL.select("series", "time", "y", as_of="time")
    later = first.with_columns(pl.col("y") * 1.02, pl.col("as_of") + timedelta(3))
    return pl.concat([first, later])


def by_series():
    members = [InverseLoss(scope="position"), Member(scope="series"), Member(gradient=False)]
    corrections = [Regression(scope="series"), Regression(experts=9), Tilt(scope="cell")]
    return hr.Stack(members=members, corrections=corrections, scope="cell")


CASES = {
    "at once": lambda: (PANEL, {}),
    "a delay": lambda: (PANEL, {"delay": 2}),
    "blocks": lambda: (PANEL, {"block": 6, "floor": 25}),
    "horizons": lambda: (with_horizons(), {"issued": "made"}),
    "context": lambda: (ROUGH, {"context": ["holiday", "sky"], "block": 2}),
    "quantiles": lambda: (as_quantiles(), {"discount": 0.9}),
    "probabilities": lambda: (as_probabilities(), {"loss": "log"}),
    "revisions": lambda: (PANEL.drop("y"), {"truth": revised_truth()}),
    "other scopes": lambda: (PANEL, {"rule": by_series(), "block": 3}),
}


@pytest.fixture(autouse=True)
def many_processors(monkeypatch):
    monkeypatch.setattr(memory, "processor_count", lambda: 8)


@pytest.fixture
def relayed(monkeypatch):
    """A list of the events that each relay ran before it ended."""
    counts, call = [], relay.Relay.__call__

    def counting(self, first, last):
        self._resting, status = 0, call(self, first, last)
        counts.append(self._board[relay._END // relay._LINE, 0] - first)
        return status

    monkeypatch.setattr(relay.Relay, "__call__", counting)
    monkeypatch.setattr(relay, "_NUMBERS_PER_PAUSE", 1)
    return counts


def assert_same(one, other):
    for name in ("forecast", "weights", "offset", "regret"):
        assert_array_equal(getattr(one, name), getattr(other, name))
    assert one.alerts == other.alerts
    learned = [each._standing.memory.export() for each in (one, other)]
    for name, slot in one._standing.memory.layout.saved.items():
        if slot.scope != "ticket":
            assert_array_equal(learned[0][name], learned[1][name], name)


@pytest.mark.parametrize("case", CASES)
def test_a_relay_gives_the_bits_of_one_thread(case, relayed, monkeypatch):
    table, options = CASES[case]()
    alone = hr.combine(table, threads=1, **options)
    assert not relayed
    assert_same(hr.combine(table, threads=2, **options), alone)
    # A relay of one thread finishes each stage of a leg before the next, whatever the machine does.
    monkeypatch.setattr(relay, "_MOST_THREADS", 1)
    relayed.clear()
    assert_same(hr.combine(table, threads=2, **options), alone)
    assert sum(relayed) > len(table)


def test_as_many_threads_as_stages_give_the_same_bits(relayed):
    table = PANEL.filter(pl.col("time") < START + timedelta(12))
    assert_same(hr.combine(table, threads=64), hr.combine(table, threads=1))
    assert relayed


def test_a_relay_that_ends_early_is_finished_by_one_thread(relayed, monkeypatch):
    monkeypatch.setattr(relay, "_NUMBERS_PER_PAUSE", 10**12)
    assert_same(hr.combine(PANEL, threads=2), hr.combine(PANEL, threads=1))
    assert 0 <= relayed[0] < len(PANEL)


def test_a_job_in_pieces_saves_the_same_state_on_any_threads(relayed, tmp_path):
    early, late = (
        PANEL.filter((pl.col("time") < START + timedelta(30)) == w) for w in (True, False)
    )
    revised = early.tail(300).with_columns(pl.col("y") * 1.1)
    results = []
    for threads in (1, 2):
        with workers.using_threads(threads):
            hr.combine(early, window=8, threads=threads).save(tmp_path / "job.state")
        rows = pl.concat([revised, late])
        results.append(hr.combine(rows, resume=tmp_path / "job.state", threads=threads))
    assert_same(*results)
    assert len(relayed) > 2


def test_the_summary_is_the_same_on_any_threads():
    """It issues each series' last row again, all on one ticket, which threads must not share."""
    summaries = []
    for threads in (1, 2):
        with workers.using_threads(threads):
            summaries.append(hr.combine(PANEL, block=6, threads=threads).summary)
    assert summaries[0] == summaries[1]


@pytest.mark.parametrize("earliest", ["s000", "s020", "s050"])
@pytest.mark.parametrize("column", ["b", "y"])
def test_the_first_bad_row_is_named_on_any_threads(column, earliest, relayed):
    """Without a screen, a huge forecast is refused at its issue, and its loss when it settles."""
    bad = pl.col("series").is_in([earliest, "s090", "s140"]) & (
        pl.col("time") == START + timedelta(9)
    )
    value = {"b": 1e99, "y": 123456.0}[column]
    table = PANEL.with_columns(pl.when(bad).then(value).otherwise(column).alias(column))
    loss = hr.Loss(lambda forecast, y: np.inf if y == 123456 else (forecast - y) ** 2)
    first = table.select(bad).to_series().arg_true()[0] + 1
    for threads in (1, 2):
        with pytest.raises(hr.HedgerowError, match=rf"Row {first}\b"):
            hr.combine(table, rule=hr.Auto(screen=None), loss=loss, threads=threads)
    assert relayed


def test_an_interrupted_start_leaves_no_thread_waiting(monkeypatch):
    run_waves = relay._run_waves

    def interrupted(team, thread, call):
        if thread == 0:
            raise KeyboardInterrupt
        return run_waves(team, thread, call)

    monkeypatch.setattr(relay, "_run_waves", interrupted)
    with pytest.raises(KeyboardInterrupt):
        hr.combine(PANEL, threads=2)


def writes_to_its_pool(rule, levels=0, **options):
    """In plain Python: whether the second issue of a round does, and whether the layout says so."""
    random = np.random.default_rng(0)
    x, y = random.uniform(1, 9, (14, 3, levels or 1)).cumsum(axis=2), random.uniform(1, 9, 14)
    learned = hr.combine(x if levels else x[..., 0], y, rule=rule, **options)._standing.memory
    array_at, shared = plain_records.array_at, [learned.arrays["pool"], learned.arrays["position"]]

    def issue(row):
        learned.run(Schedule.of(ISSUE, [row], [0]), source=Source(x.swapaxes(1, 2)))

    def guarded(address, dtype):
        array = array_at(address, dtype)
        if any(each.size and address == address_of(each) for each in shared):
            array.flags.writeable = False
        return array

    issue(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plain_records, "array_at", guarded)
        try:
            issue(1)
        except ValueError as error:
            assert "read-only" in str(error)
            return True, learned.layout.needs_order
    return False, learned.layout.needs_order


def check_who_writes():
    assert writes_to_its_pool(hr.Auto(), context=np.arange(14.0)) == (False, False)
    assert writes_to_its_pool(hr.Auto(), 3, quantiles=[0.1, 0.5, 0.9]) == (False, False)
    assert writes_to_its_pool(hr.Auto(), loss="pinball:quantile=0.9")[1]
    for rule in FORMS:
        takes_part = rule.takes("gradient") and rule.takes("sleeping")
        if takes_part and not getattr(rule, "loss_range", None):
            writes, is_declared = writes_to_its_pool(hr.Stack(members=[Member(rule=rule)]))
            assert writes == is_declared, rule


def test_only_records_that_say_so_write_to_their_pool_after_its_first_issue():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(Path(__file__).parent)}
    program = "import test_relay; test_relay.check_who_writes()"
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
