"""Outcomes that are revised or withdrawn: the latest value wins, and nothing looks ahead."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import EXPERTS, HOUR, TIMINGS, make_panel

import hedgerow as hr
from hedgerow._job.catalogue import CATALOGUE, as_rule

KEYS = ["series", "time"]
both_rules = pytest.mark.parametrize("rule", ["auto", "mlpoly"])
CASES = [
    (name, timing)
    for name in CATALOGUE
    for timing in TIMINGS
    if as_rule(name).takes("delay") or timing == "at once"
]


def panel(rule, timing, seed=0, **shape):
    """The table, and its rows cut into the occasions on which they are issued."""
    rule, timing = as_rule(rule), TIMINGS[timing]
    shape = {"gaps": rule.takes("sleeping"), "votes": rule.default_loss == "zero_one"} | shape
    table = make_panel(seed, **timing.panel, **shape)
    table = table if "published" in timing.options.values() else table.drop("published")
    moments = [timing.moment(row) for row in table.to_dicts()]
    turn = pl.Series(moments).rank("dense") - 1
    return table.with_columns(turn=turn), {"rule": rule, "experts": EXPERTS, **timing.options}


def with_values(table, values):
    return table.update(values.select(*KEYS, "y"), on=KEYS, include_nulls=True)


def through_a_file(result, folder):
    result.save(folder / "job.state")
    return folder / "job.state"


@pytest.mark.parametrize(("rule", "timing"), CASES)
def test_after_revisions_later_forecasts_are_those_of_a_backtest_on_the_new_values(
    rule, timing, tmp_path
):
    table, options = panel(rule, timing, steps=16, series=2)
    random, state, given, sent = np.random.default_rng(1), None, [], table.clear()
    votes, turns = options["rule"].default_loss == "zero_one", table["turn"].max() + 1
    for part in np.array_split(np.arange(turns), 4):
        chosen = sent.drop(*EXPERTS, "turn", "made", strict=False).filter(
            random.random(len(sent)) < 0.3
        )
        values = random.uniform(0.3, 0.7, len(chosen))
        chosen = chosen.with_columns(y=values.round() if votes else values)
        withdrawn = random.random(len(chosen)) < 0.3
        table = with_values(table, chosen.with_columns(y=pl.when(~pl.Series(withdrawn)).then("y")))
        rows = table.filter(pl.col("turn").is_between(part[0], part[-1]))
        batch = pl.concat([rows, chosen.filter(~withdrawn)], how="diagonal_relaxed")
        retract = chosen.filter(withdrawn) if withdrawn.any() else None
        result = hr.combine(batch, resume=state, retract=retract, **options)
        so_far = table.filter(pl.col("turn") <= part[-1])
        backtest = hr.combine(so_far, **options).forecast[so_far["turn"] >= part[0]]
        assert_array_equal(result.forecast[: len(rows)], backtest)
        if result.bounds is not None:
            assert not (result.regrets > result.bounds + 1e-9).any()
        given.append(rows.with_columns(given=result.forecast[: len(rows)]))
        state = through_a_file(result, tmp_path)
        sent = pl.concat([sent, rows.drop_nulls("y")]).unique(KEYS, maintain_order=True)
    given = pl.concat(given)
    again = hr.combine(given.drop("y", "given"), resume=state, **options)
    assert_array_equal(again.forecast, given["given"])


def versioned(table, seed=0):
    """A truth in which each outcome comes in up to three versions, at random delays."""
    random, first = (
        np.random.default_rng(seed),
        table.drop_nulls("y").unique(KEYS, maintain_order=True),
    )
    versions, delay = [], np.zeros(len(first), int)
    for turn in range(3):
        delay = delay + random.integers(1, 20, len(first))
        version = first.select(
            *KEYS,
            y=pl.col("y") + 0.1 * turn * random.normal(size=len(first)),
            as_of=pl.col("time") + pl.Series(delay) * HOUR,
        )
        versions.append(version.filter(random.random(len(first)) < 0.7) if turn else version)
    return pl.concat(versions).with_columns(pl.col("y").clip(0, 1))


@pytest.mark.parametrize("rule", ["auto", "mlpoly", "adahedge", "ridge"])
@pytest.mark.parametrize("timing", ["at once", "delay", "block", "durations", "issued"])
def test_each_forecast_of_a_backtest_uses_the_versions_known_at_its_issue(rule, timing, tmp_path):
    table, options = panel(rule, timing, steps=14, series=2, gaps=False)
    truth, table, options = versioned(table), table.drop("y"), options | {"level": 80}
    whole = hr.combine(table, truth=truth, **options)
    first_known = truth.group_by(KEYS).agg(pl.col("as_of").min())
    resent = None
    for (turn,), rows in sorted(table.group_by("turn")):
        moment = rows["made"][0] if timing == "issued" else rows["time"].min() - HOUR / 60
        known = truth.filter(pl.col("as_of") <= moment).sort("as_of").unique(KEYS, keep="last")
        as_known = with_values(
            first_known.with_columns(y=None).cast({"y": float}), known
        ).fill_null(0.5)
        naive = hr.combine(table, truth=as_known, **options).table.filter(turn=turn)
        assert whole.table.filter(turn=turn).equals(naive)
        # The same when cut and resumed, although the truth holds all that is to come.
        resent = hr.combine(rows, truth=truth, resume=resent, **options)
        assert resent.table.equals(naive)
        resent = through_a_file(resent, tmp_path)
    assert whole.summary["counts"]["revised"] == len(truth) - len(first_known)
    if whole.bounds is not None:
        assert not (whole.regrets > whole.bounds + 1e-9).any()


@both_rules
def test_regret_counts_the_forecasts_that_were_given_against_the_final_values(rule):
    table, options = panel(rule, "at once", series=1, gaps=False)
    truth = versioned(table)
    result = hr.combine(table.drop("y"), truth=truth, **options)
    final = with_values(table, truth.sort("as_of").unique(KEYS, keep="last"))
    losses = (np.c_[result.forecast, final.select(EXPERTS)] - final.select("y").to_numpy()) ** 2
    assert_allclose(result.regrets[0], losses[:, 0].sum() - losses[:, 1:].sum(axis=0))
    assert result.scores["hedgerow"] == pytest.approx(losses[:, 0].mean())


@both_rules
def test_versions_that_are_not_yet_known_wait_in_the_state(rule, tmp_path):
    table, options = panel(rule, "at once", series=2, gaps=False)
    truth, table = versioned(table), table.drop("y")
    early, late = table.filter(pl.col("turn") < 12), table.filter(pl.col("turn") >= 12)
    state = through_a_file(hr.combine(early, truth=truth, **options), tmp_path)
    rest = hr.combine(late, truth=truth.join(late, KEYS, "semi"), resume=state)
    assert rest.table.equals(
        hr.combine(table, truth=truth, **options).table.filter(pl.col("turn") >= 12)
    )


def test_a_placeholder_that_is_corrected_the_next_day_leaves_no_trace():
    random, state = np.random.default_rng(0), None
    table = pl.DataFrame({"time": range(40), "y": 100 + random.normal(size=40)})
    table = table.with_columns(a=100 + random.normal(size=40), b=100 + random.normal(size=40))
    for day in range(40):
        rows = table[max(day - 1, 0) : day + 1]
        state = hr.combine(
            rows.with_columns(y=pl.when(pl.col("time") < day).then("y").otherwise(0)), resume=state
        )
    assert state.forecast[-1] == hr.combine(table).forecast[-1]


@pytest.mark.parametrize("way", ["table", "truth", "dated truth", "known column"])
def test_revisions_are_counted_however_they_come(way):
    table, options = panel("auto", "at once", gaps=False)
    outcomes = table.select(*KEYS, "y", as_of=pl.col("time") + HOUR)
    revised = outcomes[:15].with_columns(pl.col("y") * 1.03, pl.col("as_of") + 30 * HOUR)
    if way == "known column":
        first = hr.combine(table.with_columns(outcomes["as_of"]), known="as_of", **options)
        result = hr.combine(revised, resume=first)
    elif way == "table":
        result = hr.combine(revised.drop("as_of"), resume=hr.combine(table, **options))
    else:
        first = hr.combine(
            table.drop("y"), truth=outcomes if "dated" in way else outcomes.drop("as_of"), **options
        )
        truth = pl.concat([outcomes, revised]) if "dated" in way else revised.drop("as_of")
        result = hr.combine(table.drop("y")[-1:], truth=truth, resume=first)
    assert result.summary["counts"]["revised"] == 15
    assert result.summary["revisions"]["size"] == pytest.approx(0.03 / 1.03)
    assert result.summary["revisions"]["bias"] == pytest.approx(-0.03 / 1.03)
    if way in ("dated truth", "known column"):
        assert result.summary["revisions"]["wait"] == "2d"


@both_rules
def test_an_empty_cell_withdraws_nothing(rule):
    table, options = panel(rule, "at once", gaps=False)
    early, late = table.filter(pl.col("turn") < 12), table.filter(pl.col("turn") >= 12)
    blanked = hr.combine(early.with_columns(y=None), resume=hr.combine(early, **options))
    assert_array_equal(
        hr.combine(late, resume=blanked).forecast,
        hr.combine(table, **options).forecast[table["turn"] >= 12],
    )


def kinds(result):
    return {alert.kind for alert in result.alerts} & {"unlearned_revision", "too_old"}


@pytest.mark.parametrize("apart", [False, True])
def test_a_revision_older_than_the_window_is_an_alert_and_a_mere_repeat_is_not(apart):
    table, options = panel("auto", "at once", gaps=False)
    changed = table.with_columns(y=pl.col("y") + (pl.col("turn") == 2))

    def send(rows, state):
        if apart:
            return hr.combine(
                table.drop("y"), truth=rows.select(*KEYS, "y"), resume=state, window=5, **options
            )
        return hr.combine(rows, resume=state, window=5, **options)

    first = send(table, None)
    assert kinds(send(table, first)) == set()
    assert kinds(once := send(changed, first)) == {"unlearned_revision"}
    assert kinds(send(changed, once)) == set()
    assert "unlearned_revision" in kinds(send(changed.filter(turn=2), first))


def test_a_backtest_learns_no_revision_that_a_daily_job_would_have_forgotten():
    table, options = panel("auto", "at once", series=1, gaps=False)
    truth = table.select(*KEYS, "y", as_of=pl.col("time") + HOUR)
    late = truth[:2].with_columns(pl.col("y") + 0.2, pl.col("as_of") + 90 * HOUR)
    table, options = table.drop("y"), options | {"window": 5}
    result = hr.combine(table, truth=pl.concat([truth, late]), **options)
    assert_array_equal(result.forecast, hr.combine(table, truth=truth, **options).forecast)
    assert "unlearned_revision" in kinds(result)


@both_rules
@pytest.mark.parametrize("timing", TIMINGS)
def test_a_short_window_replays_as_a_long_one_does(rule, timing):
    table, options = panel(rule, timing, steps=60, series=2)
    states, previous = [None, None], table.clear()
    for _, rows in sorted(table.group_by(pl.col("turn") // 2)):
        revised = previous.drop_nulls("y").unique(KEYS, maintain_order=True).tail(2)
        revised = revised.drop(*EXPERTS, "made", strict=False).with_columns(pl.col("y") + 0.05)
        rows = with_values(rows, revised)
        batch, previous = pl.concat([rows, revised], how="diagonal_relaxed"), rows
        states = [
            hr.combine(batch, resume=s, window=w, **options)
            for s, w in zip(states, (12, 1000), strict=True)
        ]
        assert_array_equal(states[0].forecast, states[1].forecast)


@pytest.mark.parametrize("version", ["1", "2"])
def test_an_earlier_format_can_revise_what_it_learns_from_then_on(version, request):
    sample = request.path.parent / "states" / version / "auto.state"
    rows = pl.read_parquet(sample.with_suffix(".parquet")).drop("hedgerow").sort("time")
    wrong = hr.combine(rows[:6].with_columns(pl.col("y") + 0.1), resume=sample)
    assert_array_equal(
        hr.combine(rows, resume=wrong).forecast[6:], hr.combine(rows, resume=sample).forecast[6:]
    )
    old = make_panel(steps=12, series=2).drop_nulls("y").select(*KEYS, y=0.9)[:1]
    assert "unlearned_revision" in kinds(hr.combine(old, resume=sample))


def test_real_load_that_first_arrives_low_is_learned_as_if_it_had_been_right(shared):
    table = pl.read_csv(shared / "data/load_victoria.csv", try_parse_dates=True)[: 48 * 60]
    first = table.select("time", y=0.97 * pl.col("y"), as_of="time")
    final = table.select("time", "y", as_of=pl.col("time") + 7 * 24 * HOUR)
    options = {"block": "1d", "delay": 1}
    result = hr.combine(table.drop("y"), truth=pl.concat([first, final]), **options)
    is_final = pl.col("time") + 7 * 24 * HOUR < table["time"][-48]
    as_known = table.with_columns(y=pl.when(is_final).then("y").otherwise(0.97 * pl.col("y")))
    assert_allclose(
        result.forecast[-48:], hr.combine(as_known, **options).forecast[-48:], rtol=1e-9
    )
