"""A `Combiner` in service: beside tables, with any key, for long, and with its alerts."""

import copy
import pickle
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import EXPERTS, HOUR, START, TIMINGS, make_panel

import hedgerow as hr

both_rules = pytest.mark.parametrize("rule", ["auto", "mlpoly"])
KEYS = ["series", "time"]


@pytest.fixture
def small_books(monkeypatch):
    monkeypatch.setattr("hedgerow._job.live.job._LEAST_EVENTS", 30)


def panel(**shape):
    return make_panel(**{"gaps": False} | shape).sort("time", "series")


def advice(row):
    return {name: row[name] for name in EXPERTS}


def kinds(job):
    return [alert.kind for alert in job.alerts]


def size_of(job, folder):
    job.save(folder / "job.state")
    return (folder / "job.state").stat().st_size


@both_rules
@pytest.mark.parametrize("window", [None, 12])
@pytest.mark.parametrize("timing", [name for name in TIMINGS if "issued" not in name])
def test_live_forecasts_follow_the_job_s_timing_when_tables_bring_the_outcomes(
    rule, timing, window
):
    table, random = panel(steps=30, series=2), np.random.default_rng(0)
    options = {"rule": rule, "experts": EXPERTS, "window": window, **TIMINGS[timing].options}
    whole, job = hr.combine(table, **options), hr.combine(table[:10], **options)
    forecasts = job.forecast.tolist()
    for index, row in enumerate(table.to_dicts()[10:], 10):
        if random.random() < 0.3:
            job = hr.combine(table[index], resume=job)
            forecasts.append(job.forecast[0])
            continue
        live = job.combiner
        where = {"series": row["series"], "key": row["time"]}
        peeked = live.peek(advice(row), **where)
        forecasts.append(live.predict(advice(row), **where))
        assert forecasts[-1] == peeked
        job = hr.combine(table[index].drop(EXPERTS), resume=live)
    assert_allclose(forecasts, whole.forecast, rtol=1e-9)
    assert_allclose(job.regrets, whole.regrets, rtol=1e-7)


@both_rules
def test_live_rounds_go_on_from_a_table_with_issue_times(rule):
    table = panel(series=2).drop("published").with_columns(cutoff=pl.col("time") - 6 * HOUR)
    whole, job = hr.combine(table, rule=rule), hr.combine(table[:10], rule=rule)
    live, forecasts = job.combiner, []
    for row in table[10:30].to_dicts():
        forecasts.append(live.predict(advice(row), series=row["series"], key=row["time"]))
        live.update(row["y"] + 0.1, series=row["series"], key=row["time"])
        live.update(row["y"], series=row["series"], key=row["time"])
    assert_allclose(forecasts, whole.forecast[10:30], rtol=1e-9)
    assert_allclose(hr.combine(table, resume=live).forecast, whole.forecast, rtol=1e-9)


SPELLINGS = {
    "int": int,
    "descending": lambda step: -step,
    "huge": lambda step: 2**70 + step,
    "numpy": np.int64,
    "float": lambda step: step / 2,
    "decimal": lambda step: Decimal(step),
    "text": "order-{}".format,
    "bytes": lambda step: b"%d" % step,
    "tuple": lambda step: ("a", step),
    "uuid": lambda step: UUID(int=step),
    "date": lambda step: date(2024, 1, 1) + timedelta(days=step),
    "iso": lambda step: str(START + step * HOUR),
    "zoned": lambda step: datetime(2024, 1, 1, tzinfo=UTC) + step * HOUR,
    "pandas": lambda step: pd.Timestamp("2024-10-26 12:00", tz="Europe/Paris") + step * HOUR,
    "datetime64": lambda step: np.datetime64("2024-01-01") + step,
    "mixed": lambda step: [step, f"k{step}", START + step * HOUR][step % 3],
}


@both_rules
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_key_of_any_type_is_revised_after_pickling_and_many_rounds(rule, spelling, small_books):
    spell, rows = SPELLINGS[spelling], panel(series=1, steps=70).to_dicts()
    live, clean = hr.Combiner(rule, window=20), hr.Combiner(rule)
    for step, row in enumerate(rows):
        peeked = live.peek(advice(row), key=spell(step))
        ours, theirs = (each.predict(advice(row), key=spell(step)) for each in (live, clean))
        assert ours == peeked
        assert ours == pytest.approx(theirs, rel=1e-9) or step % 10 in (4, 5, 6)
        if step % 25 == 5:
            live = pickle.loads(pickle.dumps(live)) if step % 2 else copy.deepcopy(live)
        live.update(row["y"] + 0.1 * (step % 10 == 3), key=spell(step))
        clean.update(row["y"])
        if step % 10 == 6:
            live.update(rows[step - 3]["y"], key=spell(step - 3))
    assert (kinds(live), live.open_keys()) == ([], [])


@both_rules
@pytest.mark.parametrize("is_dated", [False, True])
def test_many_series_may_join_live_in_any_order(rule, is_dated, small_books):
    table = panel(series=14, steps=20).drop("published")
    joins = pl.col("series").str.slice(1).cast(int) * 5 % 14
    table = table.filter(pl.col("time") >= START + joins * 6 * HOUR)
    table = table if is_dated else table.with_columns(pl.col("time").rank("dense"))
    live, forecasts = hr.Combiner(rule), []
    for _, rows in sorted(table.group_by("time")):
        where = [{"series": s, "key": time} for s, time in rows[KEYS].rows()]
        forecasts += [
            live.predict(advice(r), **w) for r, w in zip(rows.to_dicts(), where, strict=True)
        ]
        for y, each in zip(rows["y"], where, strict=True):
            live.update(y + 1, **each)
            live.update(y, **each)
    whole = hr.combine(table, rule=rule)
    assert_allclose(forecasts, whole.forecast, rtol=1e-9)
    assert live.regret == pytest.approx(whole.summary["regret"])


@both_rules
@pytest.mark.parametrize("start", ["new", "table", "daily blocks"])
@pytest.mark.parametrize("habit", ["settles", "discards", "forgets", "repeats", "names"])
def test_a_live_state_does_not_grow(rule, start, habit, small_books, tmp_path):
    table, sizes = panel(series=2, steps=160).drop("published"), []
    live = hr.Combiner(rule, window=8)
    if start != "new":
        block = "1d" if start == "daily blocks" else None
        live = hr.combine(table[:16], rule=rule, window=8, block=block).combiner
    for step, row in enumerate(table[16:].to_dicts()):
        key = f"k{step:04}" if habit == "names" else row["time"]
        where = {"series": row["series"], "key": key}
        live.predict({"a": row["a"]} if habit == "repeats" else advice(row), **where)
        if habit == "repeats":
            live.predict(advice(row), **where)
        if habit == "discards":
            live.discard(**where)
        elif habit != "forgets":
            live.update(row["y"], **where)
        if step % 96 == 95:
            sizes.append(size_of(live, tmp_path))
    assert sizes[2] < 1.01 * sizes[1]
    assert "rows" in str(hr.status(tmp_path / "job.state")) or habit in ("discards", "forgets")


@pytest.mark.parametrize("keys", ["none", "numbers", "dates"])
@pytest.mark.parametrize("wild", ["outcome", "forecast"])
def test_a_live_suspect_is_reported_once(keys, wild, small_books, tmp_path):
    live = hr.Combiner(level=80)
    for step, row in enumerate(panel(series=1, steps=70).to_dicts()):
        key = {"none": None, "numbers": step, "dates": row["time"]}[keys]
        row |= {"y" if wild == "outcome" else "b": 9999.0} if step == 30 else {}
        live.peek(advice(row))
        live.predict(advice(row), key=key)
        live.update(row["y"], key=key)
        if step == 30:
            assert kinds(live) == [f"suspect_{wild}"] or (wild, keys) == ("outcome", "dates")
        if step in (32, 33, 50):
            live.save(tmp_path / "live.state")
        if step in (35, 55) and key:
            live.update(row["y"] + 0.01, key=key)
    assert kinds(live) == [f"suspect_{wild}"]


@both_rules
def test_peek_knows_all_versions_in_hand_as_predict_does(rule):
    table = panel(series=1).drop("published")
    first = table.select(*KEYS, "y", as_of=pl.col("time") + HOUR)
    final = first.with_columns(pl.col("y") + 0.1, pl.col("as_of") + 48 * HOUR)
    job = hr.combine(table.drop("y"), truth=pl.concat([first, final]), rule=rule)
    live, row = job.combiner, table.row(0, named=True)
    assert live.regret == pytest.approx(job.summary["regret"])
    expected = hr.combine(table.with_columns(pl.col("y") + 0.1), rule=rule, known="1h").combiner
    assert live.peek(advice(row)) == live.predict(advice(row))
    assert live.peek(advice(row)) == pytest.approx(expected.predict(advice(row)))


@both_rules
def test_a_live_revision_outranks_dated_versions_and_a_table_can_revise_a_round(rule):
    table = panel(series=1).drop("published")
    live = hr.combine(table[:10], rule=rule).combiner
    for row in table[10:16].to_dicts():
        live.predict(advice(row), key=row["time"])
        live.update(0.1, key=row["time"])
    live.retract(table["time"][12])
    job = hr.combine(table[10:16].select(*KEYS, "y"), resume=live)
    assert_array_equal(
        hr.combine(table[16:], resume=job).forecast, hr.combine(table, rule=rule).forecast[16:]
    )


@both_rules
@pytest.mark.parametrize("options", [{}, {"delay": 1}], ids=str)
def test_a_table_s_last_outcome_is_revised_after_a_live_round_has_learned_it(rule, options):
    table, options = panel(series=1).drop("published"), options | {"rule": rule}
    is_wrong, rows = pl.int_range(pl.len()) == 9, table.to_dicts()
    live = hr.combine(table[:10].with_columns(pl.col("y") + 0.2 * is_wrong), **options).combiner
    clean = hr.combine(table[:10], **options).combiner
    for each in (live, clean):
        each.predict(advice(rows[11]), key=rows[11]["time"])
    live.update(rows[9]["y"], key=rows[9]["time"])
    assert live.peek(advice(rows[12])) == clean.peek(advice(rows[12]))


def test_a_row_whose_outcome_was_retracted_before_it_was_due_keeps_its_forecast():
    table = panel(series=1).drop("published")
    job = hr.combine(table, delay=2, retract=table[-1].select(KEYS))
    last = table.row(-1, named=True)
    assert job.combiner.predict(advice(last), key=last["time"]) == job.forecast[-1]


@pytest.mark.parametrize("seed", range(10))
def test_regret_is_that_of_the_forecasts_given_whatever_comes_by_whichever_way(seed, small_books):
    random, table = np.random.default_rng(seed), panel(series=2, steps=16).drop("published")
    options = {"rule": ["auto", "mlpoly"][seed % 2], **[*TIMINGS.values()][seed // 2].options}
    job, rows = hr.combine(table[:4], **options), table.to_dicts()
    given, outcomes = dict(enumerate(job.forecast)), dict(enumerate(table["y"][:4]))
    while len(given) < len(rows):
        action, is_live = random.choice(["issue", "settle", "retract"]), random.random() < 0.5
        index = len(given) - (0 if action == "issue" else random.integers(1, 5))
        row, where = (
            table[int(index)],
            {"series": rows[index]["series"], "key": rows[index]["time"]},
        )
        job = job.combiner if is_live and isinstance(job, hr.Result) else job
        if action == "issue" and is_live:
            given[index] = job.predict(advice(rows[index]), **where)
        elif action == "issue":
            job = hr.combine(row.drop("y"), resume=job)
            given[index] = job.forecast[0]
        elif action == "settle":
            outcomes[index] = outcome = random.uniform(0.3, 0.7)
            if is_live:
                job.update(outcome, **where)
            else:
                job = hr.combine(row.select(*KEYS, y=outcome), resume=job)
        elif outcomes.pop(index, None) is not None:
            if is_live:
                job.retract(**where)
            else:
                job = hr.combine(retract=row, resume=job)
    result, regrets = hr.combine(table.drop("y"), resume=job), np.zeros((2, len(EXPERTS)))
    for index, outcome in outcomes.items():
        values = np.array([*advice(rows[index]).values()])
        regrets[index % 2] += (given[index] - outcome) ** 2 - (values - outcome) ** 2
    assert_array_equal(result.forecast, [*given.values()])
    assert_allclose(result.regrets, regrets)
    assert result.bounds is None or (regrets <= result.bounds).all()


@pytest.mark.parametrize("keys", [[None] * 4, [0, 1, 2, 3]])
def test_a_round_that_nobody_forecasts_is_an_alert(keys):
    live = hr.Combiner()
    for key in keys[:3]:
        live.predict([1.0, 2.0], series="north", key=key)
        live.update(1.5, series="north", key=key)
    assert np.isnan(live.peek([np.nan, np.nan], series="north"))
    assert not live.alerts
    assert np.isnan(live.predict([np.nan, np.nan], series="north", key=keys[3]))
    assert [(each.kind, each.series, each.time) for each in live.alerts] == [
        ("no_forecast", "north", keys[3])
    ]
