import pickle

import numpy as np
import polars as pl
import pytest
from hubs import KEYS, LEVELS, MODELS, TASK, WEEK, make_hub, values, week
from numpy.testing import assert_allclose, assert_array_equal

import hedgerow as hr
from hedgerow.errors import HedgerowError

OUTPUT, TRUTH = make_hub()
ROUND, TIME, LEVEL = pl.col("reference_date"), pl.col("target_end_date"), pl.col("output_type_id")


def combined(output=OUTPUT, truth=TRUTH, **options):
    return hr.combine(output, truth=truth, **options).table


def changed(table, where, column, value):
    return table.with_columns(pl.when(where).then(value).otherwise(column).alias(column))


def first_round_that_differs(one, other):
    differs = pl.Series(values(one) != values(other))
    return one.sort(KEYS).filter(differs)["reference_date"].min()


def test_output_is_a_valid_submission():
    table = combined()
    assert table.schema == OUTPUT.drop("model_id").schema
    assert table.select(KEYS).sort(KEYS).equals(OUTPUT.select(KEYS).unique().sort(KEYS))
    assert (np.diff(values(table).reshape(-1, len(LEVELS))) >= 0).all()


def test_the_first_round_is_the_plain_mean_and_later_ones_learn():
    result = hr.combine(OUTPUT, truth=TRUTH)
    mean = OUTPUT.filter(week(0) == ROUND).group_by(KEYS).agg(pl.mean("value"))
    first = hr.combine(OUTPUT, truth=TRUTH, rule="mlpoly").table.filter(week(0) == ROUND)
    assert_allclose(values(first), values(mean))
    assert result.experts == list(MODELS)
    assert result.scores["hedgerow"] < 0.75 * result.scores["mean"]
    assert result.weight_table.height == OUTPUT.select(TASK).n_unique()


def test_row_order_and_column_order_change_nothing():
    shuffled = OUTPUT.sample(fraction=1, shuffle=True, seed=1).select(OUTPUT.columns[::-1])
    assert_allclose(values(combined(shuffled, TRUTH.reverse())), values(combined()), rtol=1e-12)


@pytest.mark.parametrize(
    ("horizons", "options", "weeks"),
    [
        ((1, 2), {}, 1),
        ((0, 1), {}, 1),
        ((1, 2), {"delay": 0}, 0),
        ((1, 2), {"delay": 2}, 2),
        ((1, 2), {"delay": "14d"}, 2),
        ((0, 1), {"delay": 0}, 1),
        ((-1, 0, 1), {}, 2),
        ((-1, 0, 1), {"delay": 0}, 2),
    ],
)
def test_an_outcome_first_matters_after_the_delay_and_never_to_a_round_that_forecasts_it(
    horizons, options, weeks
):
    output, truth = make_hub(horizons=horizons)
    other = changed(truth, week(5) == TIME, "observation", 900.0)
    tables = combined(output, truth, **options), combined(output, other, **options)
    assert first_round_that_differs(*tables) == week(5 + weeks)


def test_each_version_of_an_outcome_counts_from_its_publication():
    dated = TRUTH.with_columns(as_of=TIME + WEEK)
    late = changed(dated, week(3) == TIME, "as_of", week(8))
    other = changed(late, week(3) == TIME, "observation", 900.0)
    assert first_round_that_differs(combined(truth=late), combined(truth=other)) == week(8)
    revision = late.filter(week(3) == TIME).with_columns(pl.col("observation") + 20, as_of=week(10))
    revised = combined(truth=pl.concat([revision, late]))
    assert first_round_that_differs(combined(truth=late), revised) == week(10)


def test_an_early_version_does_not_lift_the_delay():
    assert_allclose(values(combined(truth=TRUTH.with_columns(as_of=TIME))), values(combined()))


def test_one_date_on_the_whole_truth_is_only_its_download():
    assert_array_equal(
        values(combined(truth=TRUTH.with_columns(as_of=week(40)))), values(combined())
    )


def test_oracle_output_gives_the_same_as_the_time_series():
    oracle = TRUTH.rename({"observation": "oracle_value"}).with_columns(
        output_type=pl.lit("quantile"), output_type_id=None, as_of=TIME + 9 * WEEK
    )
    others = oracle.with_columns(output_type=pl.lit("cdf"), oracle_value=1.0)
    by_horizon = pl.concat([oracle, others]).join(pl.DataFrame({"horizon": [0, 1]}), how="cross")
    assert_array_equal(values(combined(truth=by_horizon)), values(combined()))


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize("resend", [False, True])
def test_weekly_runs_give_the_backtest(tmp_path, rule, versioned, resend):
    truth = TRUTH.with_columns(as_of=TIME + WEEK) if versioned else TRUTH
    output = OUTPUT.filter((pl.col("model_id") != "c-vague") | (week(4) != ROUND))
    state, rounds = None, []
    for number in range(12):
        today = output.filter(week(number) >= ROUND if resend else week(number) == ROUND)
        result = hr.combine(today, truth=truth.filter(week(number) > TIME), rule=rule, resume=state)
        result.save(state := tmp_path / "hub.state")
        rounds.append(result.table.filter(week(number) == ROUND))
    assert_array_equal(values(pl.concat(rounds)), values(combined(output, truth, rule=rule)))


def test_models_join_by_name_and_stay_retired():
    early, late = OUTPUT.filter(week(6) > ROUND), OUTPUT.filter(week(6) <= ROUND)
    first = hr.combine(
        early.filter(pl.col("model_id") != "a-sharp"), truth=TRUTH, experts=["b-high"]
    )
    assert first.summary["left_out"] == {"c-vague": "not among the experts named"}
    assert hr.combine(late, truth=TRUTH, resume=first).experts == ["b-high", "a-sharp"]


def test_a_resumed_round_may_lack_levels_but_not_add_any():
    first = hr.combine(OUTPUT.filter(week(6) > ROUND), truth=TRUTH)
    later = OUTPUT.filter(week(6) == ROUND)
    table = combined(later.filter(LEVEL > 0.3), resume=first)
    assert table["output_type_id"].unique().sort().to_list() == [0.5, 0.75, 0.975]
    with pytest.raises(HedgerowError, match=r"Row 2, .* 0\.3 is not one of this job's 0\.025"):
        combined(changed(later, LEVEL == 0.25, "output_type_id", 0.3), resume=first)


def test_levels_as_text_are_matched_as_numbers():
    spelled = {0.025: "2.5e-2", 0.25: "0.25000000000000006", 0.5: "0.50", 0.75: ".75"}
    text = OUTPUT.with_columns(
        pl.when(pl.col("model_id") == "b-high")
        .then(LEVEL.replace_strict(spelled, default="0.975"))
        .otherwise(LEVEL.cast(pl.String))
        .alias("output_type_id")
    )
    table = combined(text)
    assert set(table["output_type_id"]) == {str(level) for level in LEVELS}
    assert_array_equal(values(table), values(combined()))


def test_a_model_may_lack_levels_without_crossing():
    table = combined(OUTPUT.filter((pl.col("model_id") != "b-high") | LEVEL.is_in([0.025, 0.25])))
    assert (np.diff(values(table).reshape(-1, len(LEVELS))) >= 0).all()


def points(output_type):
    rows = OUTPUT.filter(LEVEL == 0.5)
    return rows.with_columns(
        output_type=pl.lit(output_type), output_type_id=pl.lit(None, pl.Float64)
    )


@pytest.mark.parametrize(("output_type", "loss"), [("mean", "square"), ("median", "absolute")])
def test_point_forecasts(output_type, loss):
    result = hr.combine(points(output_type), truth=TRUTH)
    assert result.settings.loss.name == loss
    assert result.table["output_type_id"].null_count() == result.table.height == 12 * 3 * 4
    assert result.scores["hedgerow"] < result.scores["mean"]


@pytest.mark.parametrize(("loss", "chosen"), [(None, "quantile"), ("square", "mean")])
def test_the_loss_chooses_among_output_types(loss, chosen):
    mixed = pl.concat([points("sample"), points("mean"), OUTPUT])
    result = hr.combine(mixed, truth=TRUTH, loss=loss)
    assert "sample rows" in result.summary["left_out"]
    assert not result.alerts
    assert result.table.equals(combined(mixed.filter(output_type=chosen)))


def test_targets_without_a_date_are_left_out_and_the_summary_says_so():
    peaks = OUTPUT.filter(horizon=0).with_columns(
        target=pl.lit("peak"), horizon=None, target_end_date=None
    )
    result = hr.combine(pl.concat([OUTPUT, peaks]), truth=TRUTH)
    assert result.table.equals(combined())
    assert "rows without a date" in result.summary["left_out"]
    assert not result.alerts


def test_targets_do_not_affect_each_other_and_may_leave_a_task_id_empty():
    def of(table, target, age):
        return table.with_columns(target=pl.lit(target), age=pl.lit(age, pl.String))

    output, truth = make_hub(seed=1)
    both = combined(
        pl.concat([of(OUTPUT, "wk inc hosp", None), of(output, "deaths", "65+")]),
        pl.concat([of(TRUTH, "wk inc hosp", None), of(truth, "deaths", "65+")]),
    )
    assert_array_equal(values(both.filter(pl.col("age").is_null())), values(combined()))


def trend_hub():
    """The class depends on the horizon. "a-sharp" knows it, and omits one that it rules out."""
    tasks = OUTPUT.select(TASK).unique(maintain_order=True)
    happened = tasks.with_columns(
        happened=pl.when(pl.col("horizon") > 0).then(pl.lit("up")).otherwise(pl.lit("down"))
    ).join(pl.DataFrame({"output_type_id": ["up", "down", "flat"]}), how="cross")
    right = pl.col("happened") == LEVEL
    happened = happened.with_columns(output_type=pl.lit("pmf"))
    sharp = happened.filter(LEVEL != "flat").with_columns(
        model_id=pl.lit("a-sharp"), value=0.1 + 0.8 * right
    )
    vague = happened.with_columns(model_id=pl.lit("c-vague"), value=1 / 3)
    oracle = happened.with_columns(oracle_value=right.cast(int)).drop("happened", "reference_date")
    return pl.concat([sharp, vague]).drop("happened"), oracle


def test_class_probabilities_sum_to_one_and_learn_from_oracle_output():
    output, oracle = trend_hub()
    result = hr.combine(output, truth=oracle, loss="log")
    assert_allclose(result.table.group_by(TASK).agg(pl.sum("value"))["value"], 1)
    assert result.scores["a-sharp"] == pytest.approx(-np.log(0.9))
    assert result.scores["hedgerow"] < result.scores["mean"]


def test_each_target_keeps_its_own_classes():
    def with_other_target(table):
        other = table.with_columns(output_type_id="x-" + LEVEL, target=pl.lit("other"))
        return pl.concat([table, other])

    table = combined(*map(with_other_target, trend_hub()))
    assert (table["output_type_id"].str.starts_with("x-") == (table["target"] == "other")).all()
    assert_allclose(table.group_by(TASK).agg(pl.sum("value"))["value"], 1)


@pytest.mark.parametrize(
    ("value", "message"), [(1.2, "1.2 is not a probability"), (0.6, r"sum to 1\.5, not 1")]
)
def test_bad_probabilities_name_their_row(value, message):
    output, oracle = trend_hub()
    with pytest.raises(HedgerowError, match=f"Row 1, column 'value': .*{message}"):
        combined(changed(output, pl.int_range(pl.len()) == 0, "value", value), oracle)


@pytest.mark.parametrize("kind", ["to_pandas", "to_arrow"])
def test_the_callers_kind_of_table_comes_back(kind):
    given = getattr(OUTPUT, kind)()
    result = hr.combine(given, truth=getattr(TRUTH, kind)())
    assert type(result.table) is type(result.weight_table) is type(given)
    assert pl.DataFrame(result.table).schema == pl.DataFrame(given).drop("model_id").schema
    assert_array_equal(values(pl.DataFrame(result.table)), values(combined()))


def test_outcomes_may_come_in_the_same_table():
    joined = OUTPUT.join(TRUTH, ["target_end_date", "location"], maintain_order="left")
    assert hr.combine(joined).table.equals(combined())


def test_whole_numbers_are_not_rounded_unasked():
    table = combined(OUTPUT.with_columns(pl.col("value").cast(pl.Int32)))
    assert (table["value"] % 1 != 0).any()


def test_a_result_can_be_pickled():
    assert pickle.loads(pickle.dumps(hr.combine(OUTPUT, truth=TRUTH))).table.equals(combined())


SEVENTH = pl.int_range(pl.len()) == 6


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        (changed(OUTPUT, SEVENTH, "output_type_id", 1.0), {}, "Row 7, .* 1.0 is not a quantile"),
        (changed(OUTPUT, SEVENTH, "output_type_id", None), {}, "Row 7, .* empty cell is not a"),
        (changed(OUTPUT, SEVENTH, "value", np.inf), {}, "Row 7, column 'value': inf is not finite"),
        (changed(OUTPUT, SEVENTH, "model_id", None), {}, "Row 7, column 'model_id'"),
        (
            changed(OUTPUT.cast({"value": pl.String}), SEVENTH, "value", pl.lit("many")),
            {},
            "Row 7, column 'value': 'many' is not a number",
        ),
        (pl.concat([OUTPUT, OUTPUT[6]]), {}, "Rows 7 and 2161 give the same model's forecast"),
        (changed(OUTPUT, SEVENTH, "target", pl.lit("deaths")), {}, "to say which it measures"),
        (OUTPUT.clear(), {}, "no rows"),
        (OUTPUT.drop("model_id"), {}, "need a 'model_id' column"),
        (OUTPUT.drop("target_end_date"), {}, "the date that a row forecasts"),
        (points("sample"), {}, "No rows have an output type to combine.* has 'sample'"),
        (OUTPUT, {"loss": "log"}, "No rows have an output type for log loss"),
        (OUTPUT, {"truth": None}, "pass it as truth"),
        (OUTPUT, {"experts": ["a-shrap"]}, "Did you mean 'a-sharp'"),
        (OUTPUT, {"level": 80}, "intervals as quantiles"),
    ],
)
def test_refusals(output, options, message):
    with pytest.raises(HedgerowError, match=message):
        combined(output, **options)


def test_flusight(shared):
    data = shared / "data"
    result = hr.combine(data / "flu_quantiles.csv", truth=data / "flu_truth.csv")
    assert result.scores["mean"] == pytest.approx(59.4867, abs=1e-3)
    truth = pl.read_csv(data / "flu_truth.csv", schema_overrides={"location": pl.String})
    error = pl.col("observation") - pl.col("value")
    rows = result.table.join(truth, ["target_end_date", "location"])
    assert rows.height == 340 * 23
    assert rows.select(pl.max_horizontal(LEVEL * error, (LEVEL - 1) * error).mean()).item() <= 55
