from datetime import timedelta

import polars as pl
import pytest
from numpy.testing import assert_array_equal
from panels import make_panel

import hedgerow as hr
from hedgerow.errors import HedgerowError

PANEL = make_panel().with_columns(pl.col("series").str.replace("s", "0"))
FORECASTS, TRUTH = PANEL.drop("y", "published"), PANEL.select("series", "time", "y")
EXPECTED = hr.combine(PANEL.drop("published")).forecast
TIME = pl.col("time")


@pytest.mark.parametrize(
    "truth",
    [
        TRUTH,
        TRUTH.reverse().drop_nulls(),
        pl.concat([TRUTH, TRUTH]),
        pl.concat([TRUTH, TRUTH.with_columns(series=pl.lit("other"), y=1.0)]),
        TRUTH.cast({"series": pl.Int32}),
        TRUTH.cast({"series": pl.Float64}),
        TRUTH.cast({"series": pl.Categorical, "y": pl.String}),
        TRUTH.with_columns(TIME.dt.strftime("%Y-%m-%d %H:%M")),
        TRUTH.rename({"time": "date", "y": "value"}).with_columns(a=pl.lit("not a key")),
        TRUTH.rename({"series": "Series", "time": "Time ", "y": "Y"}),
        TRUTH.to_pandas().set_index("time"),
        TRUTH.to_arrow(),
    ],
)
def test_a_second_table_is_as_good_as_a_column(truth):
    result = hr.combine(FORECASTS, truth=truth)
    assert_array_equal(result.forecast, EXPECTED)
    assert result.table.columns == [*FORECASTS.columns, "hedgerow"]


def test_letter_case_in_the_names_that_were_given_does_not_matter():
    first = TRUTH.with_columns(as_of=TIME)
    revised = TRUTH.with_columns(y=0.0, as_of=TIME + timedelta(days=9))
    truth = pl.concat([revised, first]).rename({"series": "Store", "y": "Sold", "as_of": "As_of"})
    result = hr.combine(FORECASTS.rename({"series": "Store"}), "sold", series="store", truth=truth)
    assert_array_equal(result.forecast, EXPECTED)


def test_outcomes_that_are_lists_are_refused():
    with pytest.raises(HedgerowError, match="In the truth: Column 'y' holds List"):
        hr.combine(FORECASTS, truth=TRUTH.with_columns(pl.concat_list("y")))


def test_files_a_named_target_and_numbered_keys(tmp_path):
    TRUTH.rename({"y": "load"}).write_csv(tmp_path / "truth.csv")
    FORECASTS.cast({"series": pl.Int8}).write_parquet(tmp_path / "forecasts.parquet")
    result = hr.combine(tmp_path / "forecasts.parquet", "load", truth=tmp_path / "truth.csv")
    assert_array_equal(result.forecast, EXPECTED)


def test_the_truth_may_say_when_outcomes_were_known():
    expected = hr.combine(PANEL, known="published").forecast
    truth = PANEL.select("series", "time", "y", "published")
    assert_array_equal(hr.combine(FORECASTS, truth=truth, known="published").forecast, expected)
    assert_array_equal(hr.combine(FORECASTS, truth=truth, known="Published").forecast, expected)
    versioned = truth.rename({"published": "as_of"})
    assert_array_equal(hr.combine(FORECASTS, truth=versioned).forecast, expected)


def test_labels():
    table = make_panel(votes=True, series=1).drop("published", "series")
    table = table.with_columns(pl.col("y", "a", "b", "c").replace_strict({0: "ham", 1: "spam"}))
    result = hr.combine(table.drop("y"), truth=table.select("time", "y"), loss="zero_one")
    assert_array_equal(result.forecast, hr.combine(table, loss="zero_one").forecast)


@pytest.mark.filterwarnings("ignore:The truth has no outcomes")
@pytest.mark.parametrize("keys", [{}, {"pool": "series", "series": "item"}, {"pool": "series"}])
def test_a_later_truth_settles_the_rows_of_earlier_runs(keys):
    forecasts, truth = FORECASTS, TRUTH
    if "series" in keys:
        forecasts, truth = (each.with_columns(item=pl.lit("x")) for each in (forecasts, truth))
    state, pieces = None, []
    for now in forecasts["time"].unique().sort():
        rows, known = forecasts.filter(now == TIME), truth.filter(now > TIME)
        state = hr.combine(rows, truth=known, resume=state, delay=1, **keys)
        pieces.append(state.table)
    whole = hr.combine(forecasts, truth=truth, delay=1, **keys).table
    assert pl.concat(pieces).sort("series", "time").equals(whole)


def test_a_running_job_takes_a_series_that_the_truth_lacks_so_far():
    first = hr.combine(FORECASTS, truth=TRUTH)
    row = FORECASTS.tail(1).with_columns(TIME + timedelta(days=1), series=pl.lit("new"))
    result = hr.combine(row, truth=TRUTH, resume=first)
    assert result.table["hedgerow"].count() == 1
    assert "no outcomes for 'new'" in result.alerts[0].message


def test_a_series_without_outcomes_is_reported():
    result = hr.combine(FORECASTS, truth=TRUTH.filter(pl.col("series") != "02"))
    assert any("no outcomes for '02'" in alert.message for alert in result.alerts)


@pytest.mark.parametrize(
    ("forecasts", "truth", "message"),
    [
        (
            FORECASTS,
            pl.concat([TRUTH, TRUTH[2].with_columns(y=9.0)]),
            f"In the truth: Row {len(TRUTH) + 1}, column 'y': 9.0 contradicts row 3",
        ),
        (
            FORECASTS,
            TRUTH.with_columns(series="x" + pl.col("series")),
            "No series is in both tables.* have '00'.* has 'x00'",
        ),
        (FORECASTS, TRUTH.with_columns(TIME + timedelta(hours=1)), "No time is in both tables"),
        (FORECASTS, TRUTH.with_columns(TIME.rank("dense")), "No time is in both tables"),
        (FORECASTS, TRUTH.filter(series="00").drop("series"), "no column 'series' to tell series"),
        (FORECASTS, TRUTH.rename({"time": "when"}), "In the truth: There is no time column"),
        (FORECASTS, TRUTH.rename({"y": "load"}), "In the truth: There is no outcome column"),
        (FORECASTS, TRUTH.with_columns(y=pl.lit("n/a?")), "In the truth: Row 1, .* not a number"),
        (FORECASTS, TRUTH.with_columns(y=float("inf")), "In the truth: Row 1, .* not finite"),
        (PANEL.drop("published"), TRUTH, "given twice"),
        (FORECASTS.drop("time"), TRUTH, "need a time column"),
        (
            FORECASTS.cast({"series": pl.Int8}),
            pl.concat([TRUTH, TRUTH.with_columns(series="0" + pl.col("series"))]),
            "are the same key",
        ),
    ],
)
def test_refusals(forecasts, truth, message):
    with pytest.raises(HedgerowError, match=message):
        hr.combine(forecasts, truth=truth)
