"""One ranking of rules, experts, plain averages and oracles."""

import json

import numpy as np
import polars as pl
import pytest

import hedgerow as hr

RNG = np.random.default_rng(0)
Y = RNG.normal(size=120)
TABLE = pl.DataFrame(
    {
        "time": np.tile(np.arange(60), 2),
        "series": np.repeat(["north", "south"], 60),
        "y": np.where(np.arange(120) % 17 == 0, np.nan, Y),
        "good": Y + RNG.normal(0, 0.5, 120),
        "biased": Y + 1,
        "poor": Y + RNG.normal(0, 2, 120),
    }
)


def test_rules_run_under_the_tables_timing():
    timing = {"block": 4, "delay": 1, "loss": "absolute"}
    scores = hr.compare(TABLE, rules=["mlpoly", hr.Hedge(eta=0.5)], **timing).scores
    late = hr.combine(TABLE, rule="mlpoly", **timing).scores
    assert scores["MLPoly"] == pytest.approx(late.pop("hedgerow"))
    assert scores["MLPoly"] != hr.compare(TABLE, rules="mlpoly", loss="absolute").scores["MLPoly"]
    assert {name: scores[name] for name in late} == pytest.approx(late)
    assert "Hedge(eta=0.5)" in scores


def test_the_ranking_is_in_order_and_marks_only_the_oracles():
    comparison = hr.compare(TABLE, switches=2)
    table = comparison.table
    assert table["loss"].round(10).is_sorted()
    assert set(table["kind"]) == {"rule", "expert", "baseline", "oracle"}
    assert hr.combine(TABLE).rule.name in table["name"]
    marked = table.filter("hindsight")["name"].to_list()
    assert len(marked) == 5
    assert all(name.startswith("best ") for name in marked)
    for line in str(comparison).splitlines()[1 : len(table) + 1]:
        assert ("hindsight" in line) == ("best " in line)
    assert json.loads(json.dumps(comparison.summary))["scored_rows"] == 112


def test_an_expert_that_answers_only_easy_rows_does_not_come_first():
    outcomes, easy = np.zeros(100), np.arange(100) < 10
    size = np.where(easy, 0.1, 10)
    forecasts = np.c_[size, 3 * size, np.where(easy, 0.2, np.nan), np.full(100, np.nan)]
    names = ["steady", "poor", "idle", "absent"]
    comparison = hr.compare(forecasts, outcomes, experts=names, loss="absolute")
    experts = [entry for entry in comparison.entries if entry.kind == "expert"]
    assert [entry.name for entry in experts] == ["steady", "idle", "poor"]
    assert (experts[1].rows_answered, experts[1].loss_when_awake) == (10, pytest.approx(0.2))
    assert "on its 10 rows" in str(comparison)


def test_a_rule_that_cannot_run_is_an_error_only_if_it_was_named():
    sleepy = TABLE.with_columns(poor=pl.when(pl.col("time") > 5).then("poor"))
    assert "asleep" in hr.compare(sleepy).skipped["Ridge"]
    with pytest.raises(hr.HedgerowError, match="asleep"):
        hr.compare(sleepy, rules=["ridge"])


def test_every_rule_is_judged_by_one_loss():
    scores = hr.compare(TABLE, rules="all").scores
    assert scores["WMC"] == pytest.approx(
        hr.combine(TABLE, rule="wmc", loss="square").scores["hedgerow"]
    )
    assert "Halving" not in scores


def test_bare_losses_as_an_array_or_a_table():
    losses = RNG.random((50, 3))
    scores = hr.compare(losses, experts=["a", "b", "c"], switches=None).scores
    assert scores["FlipFlop"] == pytest.approx(hr.allocate(losses).loss.mean())
    assert scores["mean"] == pytest.approx(losses.mean())
    assert "best sequence" not in scores
    table = pl.DataFrame(losses, schema=["a", "b", "c"]).with_columns(time=np.arange(50)).reverse()
    assert hr.compare(table, bare=True, switches=None).scores == pytest.approx(scores)


def test_an_expert_may_be_called_mean():
    scores = hr.compare(TABLE.rename({"biased": "mean"}), rules=[]).scores
    assert scores["mean"] == pytest.approx(1)
    assert scores["mean (baseline)"] == pytest.approx(
        hr.combine(TABLE, rule="mlpoly").scores["mean"]
    )


def test_only_the_best_of_many_experts_are_printed():
    comparison = hr.compare(RNG.random((20, 40)), rules=[])
    assert "30 worse experts" in str(comparison)
    assert comparison.table["kind"].to_list().count("expert") == 40


@pytest.mark.parametrize(
    "options", [{"quantiles": [0.1, 0.5, 0.9]}, {"loss": "log"}, {"loss": "brier"}], ids=str
)
def test_quantiles_and_classes_are_scored_as_combine_scores_them(options):
    rng = np.random.default_rng(1)
    forecasts, outcomes = np.sort(rng.dirichlet([2] * 3, (40, 4))), rng.integers(3, size=40)
    forecasts[::3, 1] = np.nan
    expected = hr.combine(forecasts, outcomes, rule="mlpoly", **options).scores
    entries = hr.compare(forecasts, outcomes, rules="mlpoly", **options).entries
    found = {entry.name: entry.loss_when_awake for entry in entries}
    assert found["MLPoly"] == pytest.approx(expected["hedgerow"])
    assert [found[name] for name in "0123"] == pytest.approx([expected[name] for name in "0123"])


def test_a_path_holds_forecasts(tmp_path):
    TABLE.fill_nan(None).write_csv(tmp_path / "table.csv")
    from_file = hr.compare(tmp_path / "table.csv", rules=[]).scores
    assert from_file == pytest.approx(hr.compare(TABLE, rules=[]).scores)


@pytest.mark.parametrize("rule", ["auto", "boa"])
def test_leaving_an_expert_out_is_a_run_without_it(rule):
    timing = {"block": 2, "delay": 1, "loss": "absolute"}
    prior = {"good": 1, "biased": 2, "poor": 3}
    comparison = hr.compare(TABLE, rules=rule, prior=prior, **timing)
    whole = hr.combine(TABLE, rule=rule, prior=prior, **timing).scores["hedgerow"]
    assert len(comparison.without) == 3
    for absence in comparison.without:
        rest = {name: weight for name, weight in prior.items() if name != absence.expert}
        rerun = hr.combine(TABLE.drop(absence.expert), rule=rule, prior=rest, **timing)
        assert absence.loss == pytest.approx(rerun.scores["hedgerow"])
        assert absence.cost == pytest.approx(absence.loss - whole)
        assert absence.relative_cost == pytest.approx(absence.loss / whole - 1)
    assert f"{comparison.reference}'s loss without each expert" in str(comparison)
    assert not hr.compare(TABLE, rules=rule, leave_out=False).without


def test_rows_that_only_one_expert_answered_are_counted_when_it_is_left_out():
    forecasts = np.c_[Y + 1, np.where(np.arange(120) < 30, np.nan, Y - 1)]
    lost = {each.expert: each.rows_lost for each in hr.compare(forecasts, Y, rules="boa").without}
    assert lost == {"0": 30, "1": 0}


def test_leaving_out_works_on_bare_losses():
    losses = RNG.random((50, 3)) + np.array([0, 1, 1])
    first = hr.compare(losses, rules="flipflop", delay=2).without[0]
    assert first.expert == "0"
    assert first.loss == pytest.approx(hr.allocate(losses[:, 1:], delay=2).loss.mean())


def test_differences_from_the_first_rule_are_tested():
    entries = {entry.name: entry for entry in hr.compare(TABLE, rules=["mlpoly", "boa"]).entries}
    assert entries["poor"].p_value < 0.001
    assert 0 < entries["BOA"].p_value <= 1
    assert entries["MLPoly"].p_value is entries["best expert"].p_value is None
    assert entries["mean"].relative_loss == 1


def test_single_rules_and_oracles_run_without_the_context():
    table = TABLE.with_columns(heat=pl.col("time") % 7 * 1.0, limit=pl.lit(1.5))
    options = {"context": "heat", "floor": -1, "cap": "limit", "exclude": "poor"}
    scores = hr.compare(table, rules=["auto", "mlpoly"], **options).scores
    assert not {"heat", "limit", "poor"} & scores.keys()
    assert scores["Auto"] == pytest.approx(hr.combine(table, **options).scores["hedgerow"])
    alone = hr.combine(table.drop("heat", "poor"), rule="mlpoly", floor=-1, cap="limit")
    assert scores["MLPoly"] == pytest.approx(alone.scores["hedgerow"])
    assert hr.hindsight(table, **options).experts == ["good", "biased"]
    beside = hr.compare(np.c_[Y + 1, Y - 2], Y, context=np.arange(120.0)[:, None] % 3, rules="boa")
    assert beside.scores["0"] == pytest.approx(1)


def test_a_frame_for_each_model_is_compared_with_its_context():
    table = TABLE.with_columns(heat=pl.col("time") % 7 * 1.0)
    models = {
        name: table.select("series", "time", "y", "heat", forecast=name)
        for name in ("good", "biased", "poor")
    }
    options = {"context": "heat", "rules": ["auto", "mlpoly"]}
    assert hr.compare(models, **options).scores == pytest.approx(
        hr.compare(table, **options).scores
    )
