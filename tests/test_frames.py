"""The same numbers, and the caller's kind of table back, from every dataframe library."""

import warnings
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hedgerow as hr
from hedgerow.tables.times import read_times

LIBRARIES = {
    "polars": pl.DataFrame.clone,
    "pandas": pl.DataFrame.to_pandas,
    "pandas with Arrow types": lambda table: table.to_pandas(use_pyarrow_extension_array=True),
    "Arrow": pl.DataFrame.to_arrow,
    "Arrow batch": lambda table: table.to_arrow().to_batches()[0],
}
in_each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


def forecasts(rows, experts):
    random = np.random.default_rng(rows)
    outcomes = random.normal(size=rows)
    values = (outcomes[:, None] + random.normal(size=(rows, experts))).astype(np.float32)
    values[random.random(values.shape) < 0.1] = values[3] = np.nan
    table = pl.DataFrame(values.astype(float), schema=[f"m{k}" for k in range(experts)])
    table = table.fill_nan(None).cast({"m1": pl.Float32}).with_columns(y=outcomes)
    return table, values, outcomes


def as_polars(table):
    return pl.from_pandas(table) if isinstance(table, pd.DataFrame) else pl.DataFrame(table)


@in_each_library
@pytest.mark.parametrize(("rows", "experts"), [(20, 3), (20, 300), (5000, 3)])
def test_short_wide_and_tall_tables_give_an_array_s_numbers(convert, rows, experts):
    table, values, outcomes = forecasts(rows, experts)
    expected, given = hr.combine(values, outcomes, rule="mlpoly"), convert(table)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = hr.combine(given, rule="mlpoly")
        assert type(result.table) is type(result.weight_table) is type(given)
    combined = pl.Series("hedgerow", expected.forecast, nan_to_null=True)
    assert as_polars(result.table).equals(table.with_columns(combined))
    assert_array_equal(as_polars(result.weight_table).to_numpy(), expected.weights)
    assert as_polars(given).equals(table)


@in_each_library
@pytest.mark.parametrize("experts", [3, 300])
def test_an_earlier_output_is_replaced_where_it_stands(convert, experts):
    table = forecasts(20, experts)[0].select(pl.lit(7.0).alias("hedgerow"), pl.all())
    given = convert(table)
    result = hr.combine(given, rule="mlpoly")
    assert as_polars(result.table).columns == table.columns
    assert_array_equal(as_polars(result.table)["hedgerow"], result.forecast)
    assert as_polars(given).equals(table)


@in_each_library
def test_float_columns_are_still_screened_by_name_and_content(convert):
    table = forecasts(20, 300)[0].with_columns(
        pl.lit(3.0).alias(name)
        for name in ["Store ID", "storeId", " Month", "Unnamed: 0", "hybrid"]
    )
    result = hr.combine(convert(table.with_columns(leak="y")), rule="mlpoly")
    assert result.experts[300:] == ["hybrid"]
    assert result.summary["left_out"]["leak"] == "a copy of the outcome"


@pytest.mark.parametrize("experts", [3, 300])
def test_a_pandas_index_with_repeats_is_kept(experts):
    table, values, outcomes = forecasts(20, experts)
    given = table.to_pandas().set_axis([5, 1] * 10)
    result = hr.combine(given, rule="mlpoly").table
    assert result.index.equals(given.index)
    assert_array_equal(result["hedgerow"], hr.combine(values, outcomes, rule="mlpoly").forecast)


def test_two_columns_of_one_name_are_refused():
    cells = np.ones((3, 3))
    for table in [
        pd.DataFrame(cells, columns=["y", "1", "1"]),
        pd.DataFrame(cells, columns=["y", "1", 1]),
        pa.table(list(cells), names=["y", "1", "1"]),
    ]:
        with pytest.raises(hr.HedgerowError, match="same name, '1'"):
            hr.combine(table)


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_dates_of_any_unit_have_the_same_ticks(unit, zone):
    moments = pl.Series(
        [datetime(1969, 12, 31), None, datetime(1970, 1, 3)], dtype=pl.Datetime(unit)
    )
    times = read_times([moments.dt.replace_time_zone(zone)])
    days = read_times([pl.Series([date(1969, 12, 31), None, date(1970, 1, 3)])])
    wall = times.ticks + (times.offsets if zone else 0)
    assert wall[::2].tolist() == days.ticks[::2].tolist() == [-86_400_000_000, 172_800_000_000]
    assert times.missing.tolist() == days.missing.tolist() == [False, True, False]
    assert times.ticks[1] == days.ticks[1] == 0


@in_each_library
def test_a_table_of_degrees_is_matched_by_name(convert):
    table = pl.DataFrame({"y": [1.0, 2, 3], "a": [1.5, 2.5, 2], "b": [0.0, 3, 4]})
    awake = convert(pl.DataFrame({"note": ["x"] * 3, "B": [False] * 3, "a": [1.0] * 3}))
    values = table.drop("y")
    for run in [
        hr.combine(convert(table), awake=awake),
        hr.combine(values.to_numpy(), table["y"], experts=["a", "b"], awake=awake),
        hr.allocate(convert(values), awake=awake),
    ]:
        assert_allclose(run.weights, [[1, 0]] * 3)
    with pytest.raises(hr.HedgerowError, match="awake has no column for 'a', 'b'"):
        hr.combine(table, awake=convert(pl.DataFrame({"p": [1] * 3, "q": [0] * 3})))


def test_degrees_go_by_position_where_one_side_has_no_names():
    table = pd.DataFrame({"y": [1.0, 2], "a": [1.5, 2.5], "b": [0.0, 3]})
    unnamed = pd.DataFrame([[0, 1], [1, 0]])
    assert hr.combine(table, awake=unnamed).forecast.tolist() == [0, 2.5]
    named = unnamed.set_axis(["a", "b"], axis=1)
    assert hr.combine(table[["a", "b"]].to_numpy(), table.y, awake=named).forecast[1] == 2.5
    with pytest.raises(hr.HedgerowError, match="awake has the table's index in another order"):
        hr.combine(table, awake=named[::-1])


def with_ends(table):
    sides = [("lo", -1), ("hi", 1)]
    return table.with_columns((pl.col("m0") + by).alias(f"m0-{end}-80") for end, by in sides)


def test_an_interval_s_ends_are_no_experts_in_any_case_or_when_listed():
    table = with_ends(forecasts(20, 2)[0])
    expected = hr.combine(table)
    shouted = hr.combine(expected.table.rename(str.upper))
    listed = hr.combine(table, experts=table.drop("y").columns)
    assert shouted.experts == ["M0", "M1"]
    for result in (shouted, listed):
        assert list(result._scored.columns) == ["hedgerow", "hedgerow-lo-80", "hedgerow-hi-80"]
        assert_array_equal(
            list(result._scored.columns.values()), list(expected._scored.columns.values())
        )


@pytest.mark.parametrize("experts", [None, ["m0-lo-80", "m1"]])
def test_an_end_that_is_named_alone_is_an_expert_and_stays_one(experts):
    table, chosen = with_ends(forecasts(20, 2)[0]), ["m0-lo-80", "m1"]
    result = hr.combine(table[10:], resume=hr.combine(table[:10], experts=chosen), experts=experts)
    assert result.experts == chosen
    plain = hr.combine(table[chosen].to_numpy(), table["y"])
    assert_array_equal(result.forecast, plain.forecast[10:])


@pytest.mark.parametrize("experts", [None, ["m0", "m1"], ["M0", "M1"]])
def test_a_resumed_job_knows_its_experts_in_another_case(experts):
    table = with_ends(forecasts(20, 2)[0])
    later = table[10:].rename(str.upper)
    result = hr.combine(later, resume=hr.combine(table[:10]), experts=experts)
    assert result.experts == ["m0", "m1"]
    for name, values in hr.combine(table)._scored.columns.items():
        assert_array_equal(result._scored.columns[name], values[10:])


def test_pandas_intervals_and_periods_serve_as_keys_or_are_left_out():
    table = forecasts(20, 2)[0].to_pandas()
    bins, days = pd.cut(table.y, 2), pd.period_range("2020", periods=20, freq="D")
    plain = hr.combine(table, rule="mlpoly").forecast
    for column in (bins, bins.astype("interval"), pd.Categorical(days)):
        assert_array_equal(hr.combine(table.assign(extra=column), rule="mlpoly").forecast, plain)
    by_bin = hr.combine(table.assign(series=bins))
    assert by_bin.series == sorted(map(str, bins.unique()))
    if hasattr(pl, "Extension"):  # polars 1.36 and later
        foreign = pl.from_pandas(table.assign(extra=bins))
        assert hr.combine(foreign).summary["left_out"] == {"extra": "not numbers"}


def test_allocate_reads_a_path_and_compares_with_a_sleeper_on_its_own_rounds(tmp_path):
    pl.DataFrame({"a": [10.0] * 5, "b": [None, 9, 9, 9, 9]}).write_csv(tmp_path / "losses.csv")
    run = hr.allocate(tmp_path / "losses.csv")
    assert "36  b, on its 4 rounds (hedgerow: 36.5)" in str(run)
    assert run.regret[-1] == 0.5


def test_a_dict_of_columns_is_refused_by_its_name():
    with pytest.raises(hr.HedgerowError, match="not a dict"):
        hr.combine({"y": [1], "a": [1]})
