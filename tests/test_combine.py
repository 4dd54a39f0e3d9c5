"""`combine` on arrays and tables: what users need, and what they are told when it cannot be."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import EXPERTS, make_panel

import hedgerow as hr

both_rules = pytest.mark.parametrize("rule", ["auto", "mlpoly"])
# Auto sets a value that is too large aside. A single rule refuses it.
MLPOLY = {"rule": "mlpoly"}


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    outcomes = 100 + 10 * random.normal(size=200)
    return outcomes[:, None] + random.normal(size=(200, 5)) * [1, 2, 3, 4, 5], outcomes


@both_rules
def test_renaming_series_or_their_column_changes_nothing(rule):
    table = make_panel()
    renamed = table.with_columns(pl.col("series").replace({"s0": "zebra"})).rename(
        {"series": "shop"}
    )
    expected = hr.combine(table, rule=rule).forecast
    assert_allclose(hr.combine(renamed, series="shop", rule=rule).forecast, expected, rtol=1e-10)


@both_rules
def test_sleepers_are_left_out_and_nobody_awake_gives_nothing(rule):
    result = hr.combine([[10, None, 20], [None] * 3], [15, 15], rule=rule)
    assert_array_equal(result.forecast, [15, np.nan])
    assert result.weights[0] == pytest.approx([0.5, 0, 0.5])
    assert np.isfinite(result.regret).all()


@both_rules
@pytest.mark.parametrize("scale", [1e-9, 1e6, 1e9])
def test_units_do_not_matter(rule, scale, data):
    plain, scaled = (hr.combine(data[0] * by, data[1] * by, rule=rule) for by in (1, scale))
    assert_allclose(scaled.weights, plain.weights, atol=1e-8)
    assert_allclose(scaled.forecast, plain.forecast * scale, rtol=1e-9)


@pytest.mark.parametrize("rule", ["mlpoly", "adahedge", "hedge", hr.Auto(convex=True)])
def test_a_convex_rule_starts_at_the_mean_and_stays_among_its_experts(rule):
    forecast = hr.combine(np.tile([100, 110], (50, 1)), np.full(50, 150), rule=rule).forecast
    assert forecast[0] == 105
    assert ((forecast >= 100) & (forecast <= 110)).all()
    assert forecast[-1] > 109


@both_rules
def test_labelled_weights_reproduce_the_forecast(rule):
    table = make_panel()
    result = hr.combine(table, rule=rule)
    weights = result.weight_table
    assert weights.select("series", "time").equals(table.select("series", "time"))
    terms = weights.select(EXPERTS).to_numpy() * table.select(EXPERTS).fill_null(0).to_numpy()
    assert_allclose(terms.sum(axis=1) + result.offset, result.forecast, rtol=1e-12)


def test_forgetting_switches_sooner():
    noise = np.random.default_rng(0).normal(size=(1000, 2))
    values = np.concatenate([noise[:500] * [0.1, 1] + [0, 1], noise[500:] * [1, 0.1] + [1, 0]])

    def switch(discount):
        result = hr.combine(
            values, np.zeros(1000), rule="adahedge", gradient=False, discount=discount
        )
        return np.flatnonzero(result.weights[:, 0] > 0.5).max()

    assert 500 <= switch(0.95) < 550 < switch(1)


@both_rules
def test_each_series_finds_its_own_expert(rule):
    table = make_panel(series=2, steps=200, gaps=False)
    first = pl.col("series") == "s0"
    table = table.with_columns(
        a=pl.when(first).then("y").otherwise("a"), b=pl.when(first).then("b").otherwise("y")
    )
    weights = hr.combine(table, rule=rule).weights
    assert weights[199, 0] > 0.9
    assert weights[399, 1] > 0.9


def test_scores_are_mean_losses_over_the_rows_that_can_be_scored():
    table = make_panel()
    result = hr.combine(table, loss="absolute")
    values, outcomes = table.select(EXPERTS).to_pandas(), table["y"].to_numpy()
    values = values.assign(
        mean=values.mean(axis=1), median=values.median(axis=1), hedgerow=result.forecast
    )
    assert result.scores == pytest.approx(values.sub(outcomes, axis=0).abs().mean().to_dict())


@pytest.mark.parametrize("experts", [1, 2, 5, 8, 33])
def test_the_median_is_right_with_ties_and_sleepers(experts):
    random = np.random.default_rng(experts)
    values = random.integers(0, 6, (300, experts)) + np.where(
        random.random((300, experts)) < 0.3, np.nan, 0
    )
    values[:, 0] = random.integers(0, 6, 300)
    scores = hr.combine(values, np.zeros(300), rule="mlpoly").scores
    assert scores["median"] == pytest.approx(np.mean(np.nanmedian(values, axis=1) ** 2))


def test_percentage_loss_is_relative_to_the_outcome():
    assert hr.combine([[50.0]], [100.0], loss="percentage").scores["hedgerow"] == 0.5


def test_a_single_rule_goes_on_learning_after_a_certain_mistake():
    outcomes = np.arange(600) % 2
    values = np.c_[outcomes, np.full(600, 0.5), np.where(outcomes, 0.9, 0.1)]
    values[100:, 0] = 1 - outcomes[100:]
    assert hr.combine(values, outcomes, loss="log", rule="mlpoly").weights[-1, 2] > 0.9


def test_class_columns_are_known_before_any_outcome():
    chances = {"a:up": 0.2, "a:down": 0.8, "b:up": 0.4, "b:down": 0.6, "y": np.nan}
    assert list(hr.combine(pl.DataFrame([chances]))._scored.columns) == [
        "hedgerow:up",
        "hedgerow:down",
    ]


def test_regret_is_against_the_best_expert_so_far(data):
    values, outcomes = data
    result = hr.combine(values, outcomes, rule="mlpoly")
    totals = np.cumsum((values - outcomes[:, None]) ** 2, axis=0)
    assert_allclose(
        result.regret, np.cumsum((result.forecast - outcomes) ** 2) - totals.min(axis=1)
    )
    assert result.regret[-1] <= result.bound


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        read_only,
        lambda values: values[::-1, ::-1].copy()[::-1, ::-1],
        lambda values: values.astype(np.float32),
        lambda values: values.astype(np.int64),
        lambda values: values.astype(np.int32),
        lambda values: values.astype(np.uint8),
        lambda values: values.astype(">f8"),
        np.ma.masked_invalid,
        np.ndarray.tolist,
    ],
)
def test_any_kind_of_array_gives_the_same(convert, data):
    values, outcomes = (each.round() for each in data)
    expected = hr.combine(values, outcomes, rule="mlpoly").forecast
    converted = convert(values), convert(outcomes[:, None])
    assert_array_equal(hr.combine(*converted, rule="mlpoly").forecast, expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("keep_weights", [True, False])
def test_memory_is_the_outputs_and_little_else(keep_weights, dtype):
    values, outcomes = np.ones((100_000, 20), dtype), np.ones(100_000)
    hr.combine(values[:5], outcomes[:5], rule="mlpoly")
    tracemalloc.start()
    hr.combine(values, outcomes, rule="mlpoly", keep_weights=keep_weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 8 * 100_000 * (2 + 20 * keep_weights) + 0.1 * values.nbytes


def test_reusing_the_input_before_scoring_is_noticed(data):
    result = hr.combine(*data)
    data[0][:] = 0
    with pytest.raises(hr.HedgerowError, match="input arrays have changed"):
        _ = result.scores


@pytest.mark.parametrize("labels", [(-1, 1), (0, 1), (False, True), ("ham", "spam")])
@pytest.mark.parametrize("options", [{"rule": "weightedmajority"}, {"rule": "adahedge", "seed": 3}])
def test_votes_keep_their_labels_and_ties_go_to_the_greater(labels, options):
    random = np.random.default_rng(1)
    outcomes = random.integers(2, size=80)
    votes = np.where(
        random.random((80, 4)) < [0.1, 0.3, 0.4, 0.5], 1 - outcomes[:, None], outcomes[:, None]
    )
    outcomes[:2], votes[:2] = 0, [[0, 0, 0, 0], [0, 0, 1, 1]]
    options, named = options | {"loss": "zero_one"}, np.array(labels)
    coded = hr.combine(votes, outcomes, **options)
    result = hr.combine(named[votes], named[outcomes], **options)
    assert result.forecast.tolist() == named[coded.forecast].tolist()
    assert "seed" in options or result.forecast[1] == labels[1]
    assert result.regret[-1] <= result.bound
    table = pl.DataFrame(named[votes], schema=list("abcd")).with_columns(
        y=named[outcomes], note=pl.lit("-")
    )
    assert hr.combine(table, **options).table["hedgerow"].to_list() == result.forecast.tolist()
    live, played = hr.Combiner(**options), []
    for row, outcome in zip(named[votes], named[outcomes], strict=True):
        played.append(live.predict(row))
        live.update(outcome)
    assert played == result.forecast.tolist()


def test_drawn_votes_follow_the_weights_and_only_they_have_a_bound():
    votes, outcomes = np.tile([1, 0, 0, 0], (4000, 1)), np.arange(4000) % 2
    options = {"rule": "hedge:eta=1e-9", "loss": "zero_one"}
    drawn = hr.combine(votes, outcomes, seed=1, **options)
    assert drawn.forecast.mean() == pytest.approx(0.25, abs=0.03)
    assert (hr.combine(votes, outcomes, seed=2, **options).forecast != drawn.forecast).any()
    assert drawn.bound is not None
    assert hr.combine(votes, outcomes, **options).bound is None


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1, 2], [1, 2]), {}, r"shape \(2,\)"),
        (([[1, 2]], [1, 2]), {}, r"shape \(1,\), not \(2,\)"),
        (([[1, 2], [3]], [1, 2]), {}, "differ in length"),
        ((np.empty((0, 2)), []), {}, "no rows"),
        (([[]], [1]), {}, "no experts"),
        (([[1, 2]],), {}, "needs an array of outcomes"),
        (([[1, 2], [5, np.inf]], [1, 2]), MLPOLY, "Row 2, column '1': inf is infinite"),
        (([[1, 2], [5, 1e99]], [1, 2]), MLPOLY, "Row 2, column '1'.*past the limit"),
        (([[1, 2], [5, 6]], [1, -np.inf]), MLPOLY, "Row 2, column 'y'.*infinite"),
        (([[1, 2], [5, 6]], [np.nan, np.inf]), MLPOLY, "Row 2, column 'y'.*infinite"),
        (([[1, "two"]], [1]), {}, "row 1, column 2: 'two' is not a number"),
        (([[1, 2]], [0]), {"loss": "percentage"}, "Row 1.*percentage loss"),
        (([[0.5, 1.5]], [1]), {"loss": "log"}, "column '1': 1.5 is not a probability"),
        (([[0, 1, 2]], [1]), {"loss": "zero_one"}, "column 3: 2 is an unknown label"),
        (([[1, 2]], [1]), {"rule": "mlpolly"}, "Did you mean 'mlpoly'"),
        (([[1, 2]], [1]), {"rule": "hedge:rate=1"}, "Unknown parameter of Hedge 'rate'"),
        (([[1, 2]], [1]), {"loss": "sqare"}, "Did you mean 'square'"),
        (([[1, 2]], [1]), {"loss": "pinball:quantile=90"}, "quantile must be"),
        (([[1, 2]], [1]), {"prior": [1, 0]}, "prior of '1'"),
        (([[1, 2]], [1]), {"discount": 0}, "discount must be"),
        (([[1, 2]], [1]), {"seed": 1}, "zero_one"),
        (([[1, 2]], [1]), {"time": "when"}, "Only a dataframe"),
        (([[1, None]], [1]), {"rule": "ridge"}, "column '1': the expert is asleep"),
    ],
)
def test_bad_arrays_get_one_clear_error(arguments, options, message):
    with pytest.raises(hr.HedgerowError, match=message):
        hr.combine(*arguments, **options)


@pytest.mark.parametrize("kind", [pl.DataFrame, pd.DataFrame, pa.Table])
def test_a_table_comes_back_as_its_own_kind(kind):
    table = make_panel().with_columns(pl.when(pl.int_range(pl.len()) != 5).then(pl.col(EXPERTS)))
    given = {pl.DataFrame: table, pd.DataFrame: table.to_pandas(), pa.Table: table.to_arrow()}[kind]
    result = hr.combine(given)
    assert type(result.table) is kind
    back = pl.from_pandas(result.table) if kind is pd.DataFrame else pl.DataFrame(result.table)
    assert back.equals(hr.combine(table).table)
    assert back["hedgerow"][5] is None
    assert pickle.loads(pickle.dumps(result)).scores == result.scores


def test_a_pandas_index_stays_and_can_hold_the_keys():
    table = make_panel().drop("published").sample(fraction=1, shuffle=True, seed=0)
    expected = hr.combine(table).forecast
    frame = table.to_pandas()
    for indexed in (
        frame.set_axis(np.arange(len(frame))[::-1] // 2),
        frame.set_index(["series", "time"]),
        frame.set_index("time").rename_axis(None),
        frame.convert_dtypes().astype({"series": "category"}),
    ):
        result = hr.combine(indexed)
        assert result.table.index.equals(indexed.index)
        assert_array_equal(result.table["hedgerow"].to_numpy(float), expected)
        assert "hedgerow" not in indexed


def test_a_table_may_have_numbered_columns_and_its_outcomes_apart(data):
    result = hr.combine(pd.DataFrame(data[0]), pd.Series(data[1]))
    assert_array_equal(result.table["hedgerow"], hr.combine(*data).forecast)


def test_series_may_have_several_key_columns():
    table = make_panel(series=4)
    number = pl.col("series").str.tail(1).cast(int)
    split = table.with_columns(shop=number // 2, item=number % 2).drop("series")
    result = hr.combine(split, series=["shop", "item"])
    assert_array_equal(result.forecast, hr.combine(table).forecast)
    assert result.series == [("0", "0"), ("0", "1"), ("1", "0"), ("1", "1")]


def test_what_is_no_forecast_is_left_out_and_named():
    table = make_panel(series=1, gaps=False).drop("published").rename({"time": " Time", "y": "Y "})
    clutter = {
        "n": pl.int_range(1, pl.len() + 1),
        "store_id": pl.lit(17),
        "actual": pl.col("Y "),
        "hedgerow": pl.col("a"),
        "comment": pl.lit("fine"),
        "zip": pl.lit("02139"),
        "holiday": pl.lit(False),
    }
    result = hr.combine(table.with_columns(**clutter))
    assert result.experts == EXPERTS
    assert result.summary["left_out"].keys() == clutter.keys()
    assert all(name in str(result) for name in clutter)
    assert hr.combine(table.with_columns(**clutter), experts=["a", "actual"]).experts == [
        "a",
        "actual",
    ]


def test_dates_under_any_name_order_the_rows():
    table = make_panel().drop("published").sample(fraction=1, shuffle=True, seed=0)
    renamed = table.rename({"time": "delivery"})
    assert_array_equal(hr.combine(renamed).forecast, hr.combine(table).forecast)
    with pytest.raises(hr.HedgerowError, match="'delivery', 'other' all hold dates"):
        hr.combine(renamed.with_columns(other="delivery"))


def at_row_three(column, value):
    return pl.when(pl.int_range(pl.len()) == 2).then(pl.lit(value)).otherwise(column).alias(column)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (at_row_three("b", "oops"), {}, "Row 3, column 'b': 'oops' is not a number"),
        (at_row_three("y", "oops"), {}, "Row 3, column 'y': 'oops' is not a number"),
        (at_row_three("c", np.inf), MLPOLY, "Row 3, column 'c': inf is infinite"),
        (at_row_three("time", None), {}, "Row 3, column 'time': the time is empty"),
        (at_row_three("series", None), {}, "Row 3, column 'series': the key is empty"),
        (at_row_three("series", "s1"), {}, "Row 27 is a duplicate of row 3"),
        (at_row_three("published", None), {"known": "published"}, "Row 3, column 'published'"),
        (at_row_three("published", None), {"issued": "published"}, "Row 3, column 'published'"),
        (pl.col("y"), {"y": "load"}, "no outcome column 'load'"),
        (pl.col("y"), {"series": "seris"}, "Did you mean 'series'"),
        (pl.col("y"), {"experts": ["a", "z"]}, "Unknown expert column 'z'"),
        (pl.col("y"), {"experts": ["a", "y"]}, "another role"),
        (pl.col(EXPERTS).is_null(), {}, "No column holds an expert's forecasts"),
    ],
)
def test_bad_tables_get_one_clear_error(change, options, message):
    with pytest.raises(hr.HedgerowError, match=message):
        hr.combine(make_panel(gaps=False).with_columns(change), **options)


def test_text_among_numbers_in_pandas_is_named_too():
    frame = pd.DataFrame({"y": [1.0, 2, 3], "a": [1.0, "n/a", 3], "b": [1.0, 2, 4]})
    with pytest.raises(hr.HedgerowError, match="Row 2, column 'a': 'n/a'"):
        hr.combine(frame)


@pytest.mark.parametrize("delay", [0, 2])
def test_a_table_of_losses_is_played_in_order_of_time(delay):
    table = make_panel(series=1).select("time", *EXPERTS)
    expected = hr.allocate(table.select(EXPERTS).to_numpy(), delay=delay)
    order = np.random.default_rng(0).permutation(len(table))
    run = hr.allocate(table[order], delay=delay)
    assert_array_equal(run.weights, expected.weights[order])
    assert_array_equal(run.regret, expected.regret[order])
    assert run.table.columns == ["time", *EXPERTS, "hedgerow-loss", "hedgerow-regret"]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_column_passed_as_the_outcomes_is_not_also_an_expert(kind, data):
    values, outcomes = data
    table = kind({"load": outcomes, "a": values[:, 0], "b": values[:, 1]})
    expected = hr.combine(table, "load").forecast
    assert_array_equal(hr.combine(table, table["load"]).forecast, expected)
    assert_array_equal(hr.combine(table, outcomes).forecast, expected)
    assert_array_equal(hr.combine(table[:3], table["load"][:3]).forecast, expected[:3])


def test_outcomes_indexed_in_another_order_are_refused(data):
    table, outcomes = pd.DataFrame(data[0]), pd.Series(data[1])
    with pytest.raises(hr.HedgerowError, match="index in another order"):
        hr.combine(table[::-1], outcomes)
    assert_array_equal(hr.combine(table, outcomes).forecast, hr.combine(*data).forecast)


def test_an_outcome_column_may_have_a_number_as_its_name(data):
    table = pd.DataFrame(np.column_stack(data))
    assert_array_equal(hr.combine(table, 5).forecast, hr.combine(*data).forecast)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_editing_the_table_afterwards_leaves_the_result_alone(kind):
    table = kind({"y": [1.0, 2.0], "a": [2.0, 4.0], "b": [0.0, 0.0]})
    result = hr.combine(table)
    if kind is pd.DataFrame:
        del table["a"]
    else:
        table.drop_in_place("a")
    assert list(result.table.columns) == ["y", "a", "b", "hedgerow"]


@pytest.mark.filterwarnings("error")
def test_a_lazy_frame_is_collected_without_a_warning():
    table = make_panel().drop("published")
    assert hr.combine(table.lazy()).table.equals(hr.combine(table).table)


def test_classes_named_by_numbers_need_no_loss():
    table = pl.DataFrame({"y": [0, 1], "a:0": 0.2, "a:1": 0.8, "b:0": 0.6, "b:1": 0.4})
    assert hr.combine(table).table.columns[-2:] == ["hedgerow:0", "hedgerow:1"]
    assert hr.combine(table.with_columns(y=7)).table.columns[-1] == "hedgerow"


def test_a_text_column_is_no_voter_while_outcomes_have_had_one_label():
    table = pl.DataFrame({"y": True, "a": [True, False], "b": False, "site": "north"})
    assert hr.combine(table, loss="zero_one").experts == ["a", "b"]
