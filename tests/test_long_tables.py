import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from panels import EXPERTS, make_panel

import hedgerow as hr
from hedgerow.errors import HedgerowError
from hedgerow.tables.long import group_rows


def lengthened(wide):
    index = [name for name in wide.columns if name not in EXPERTS]
    return wide.unpivot(EXPERTS, index=index, variable_name="model")


WIDE = make_panel().drop("published")
LONG = lengthened(WIDE)
EXPECTED = hr.combine(WIDE).table


def test_letter_case_in_the_usual_names_does_not_matter():
    table = hr.combine(LONG.rename({"model": "Model", "value": "Forecast"})).table
    assert_array_equal(table["hedgerow"], EXPECTED["hedgerow"])


@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.integers(0, 2)), min_size=1))
def test_groups_are_numbered_by_first_appearance(rows):
    groups = group_rows(pl.DataFrame(rows, {"name": pl.String, "number": pl.Int8}, orient="row"))
    distinct = list(dict.fromkeys(rows))
    assert groups.codes.tolist() == [distinct.index(row) for row in rows]
    assert groups.first.tolist() == [rows.index(row) for row in distinct]


@pytest.mark.parametrize(
    "long",
    [
        LONG,
        LONG.sample(fraction=1, shuffle=True, seed=0),
        LONG.rename({"model": "model_id", "value": "forecast"}).cast({"model_id": pl.Categorical}),
        LONG.with_columns(y=pl.when(model="b").then("y"), runtime=1.5),
    ],
)
def test_a_long_table_comes_back_wide(long):
    assert hr.combine(long).table.sort("series", "time").equals(EXPECTED)


def test_pandas_comes_back_as_pandas():
    table = hr.combine(LONG.to_pandas().iloc[::-1]).table
    assert table.index.tolist() == list(range(len(WIDE)))
    assert_array_equal(table["hedgerow"][::-1], EXPECTED["hedgerow"])


def test_outcomes_from_a_second_table():
    result = hr.combine(LONG.drop("y"), truth=WIDE.select("series", "time", "y"))
    assert result.table.equals(EXPECTED.drop("y"))


def test_several_horizons():
    wide = make_panel(horizons=2).drop("published")
    assert_array_equal(
        hr.combine(lengthened(wide), issued="made").forecast,
        hr.combine(wide, issued="made").forecast,
    )


def test_resuming_is_exact_and_a_new_model_joins_unannounced():
    early = pl.col("time") < WIDE["time"][12]
    first = hr.combine(LONG.filter(early))
    assert hr.combine(LONG.filter(~early), resume=first).table.equals(EXPECTED.filter(~early))
    renamed = LONG.filter(~early).with_columns(pl.col("model").replace("c", "d"))
    assert hr.combine(renamed, resume=first).experts == ["a", "b", "c", "d"]


def test_models_can_be_chosen():
    assert hr.combine(LONG, experts=["c", "a"]).experts == ["c", "a"]


def test_a_wide_table_with_such_names_stays_wide():
    wide = WIDE.rename({"a": "forecast"})
    assert hr.combine(wide.with_columns(model=pl.lit("v2"))).experts == ["forecast", "b", "c"]
    by_model = hr.combine(wide.rename({"series": "model"}), series="model")
    assert_array_equal(by_model.forecast, EXPECTED["hedgerow"])


@pytest.mark.parametrize(
    ("long", "message"),
    [
        (LONG.rename({"series": "store"}), "same model's forecast.* name a `series`"),
        (LONG.with_columns(y=pl.when(model="c").then(7.0).otherwise("y")), "'y': .* differs from"),
        (LONG.with_columns(pl.col("model").replace("c", "y")), "'y' has the name of a column"),
        (LONG.drop("time"), "needs a time column"),
        (LONG.clear(), "no rows"),
    ],
)
def test_refusals(long, message):
    with pytest.raises(HedgerowError, match=message):
        hr.combine(long)
