"""Columns as other libraries name them, and tables that come in several pieces."""

import uuid
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hedgerow as hr
from hedgerow import HedgerowError


def combined(*tables, **options):
    """With one rule, whose first forecast is the plain mean."""
    return hr.combine(*tables, rule="mlpoly", **options)


def one_row(**columns):
    return pl.DataFrame({"time": [1], "y": [None], **{n: [float(v)] for n, v in columns.items()}})


def added(result):
    return {n: result.table[n][0] for n in result.table.columns if "hedgerow" in n}


def kinds(result):
    return [alert.kind for alert in result.alerts]


def backtest(rows=30, seed=0):
    random = np.random.default_rng(seed)
    y = random.normal(100, 10, (2, rows)).ravel()
    days = [datetime(2024, 1, 1) + timedelta(n) for n in range(rows)]
    keys = {"unique_id": np.repeat([1, 2], rows), "ds": days * 2, "y": y}
    return pl.DataFrame(keys | {m: y + random.normal(n, 3, 2 * rows) for n, m in enumerate("ab")})


WIDE = backtest()


def test_timegpt_s_quantiles_come_back_beside_its_point():
    result = hr.combine(one_row(**{"TimeGPT": 100, "TimeGPT-q-50": 100, "TimeGPT-q-90": 130}))
    assert result.experts == ["TimeGPT"]
    assert added(result) == {"hedgerow": 100, "hedgerow-q-50": 100, "hedgerow-q-90": 130}


@pytest.mark.parametrize(
    ("low", "high"),
    [
        ("{}-ql0.1", "{}-ql0.9"),  # neuralforecast
        ("{}_ql0.1", "{}_ql0.9"),
        ("{}_q0.10", "{}_q0.90"),  # Darts
        ("{}_q0.100", "{}_q0.900"),
        ("{}_0.1", "{}_0.9"),
        ("{}-q-10", "{}-q-90"),  # TimeGPT
        ("{}-q-0.1", "{}-q-0.9"),  # TimesFM
        ("{} 5%", "{} 95%"),
        ("{}_5", "{}_95"),  # Orbit
        ("{}_p10", "{}_p90"),
        ("{}_q05", "{}_q95"),
        ("{}_quantile_0.025", "{}_quantile_0.975"),
        ("q0.1_{}", "q0.9_{}"),
        ("{}_lower_80", "{}_upper_80"),
        ("{}_80%_lower", "{}_80%_upper"),  # fable
        ("{}-lo-80", "{}-hi-80"),
        ("{}Q10", "{}Q90"),
        ("{} (P10)", "{} (P90)"),
        ("{}[0.1]", "{}[0.9]"),
    ],
)
def test_quantiles_come_back_as_they_were_spelled(low, high):
    def columns(model, *values):
        return dict(zip([model, low.format(model), high.format(model)], values, strict=True))

    result = combined(one_row(**columns("a", 8, 5, 11), **columns("b", 13, 10, 16)))
    assert result.experts == ["a", "b"]
    assert added(result) == pytest.approx(columns("hedgerow", 10.5, 7.5, 13.5))
    assert hr.combine(result.table).experts == ["a", "b"]


LEVELS = {"a_0.1": 5, "a_0.5": 8, "a_0.9": 11, "b_0.1": 10, "b_0.5": 13, "b_0.9": 16}


@pytest.mark.parametrize(
    "options",
    [{}, {"quantiles": [0.1, 0.5, 0.9]}, {"quantiles": [0.1, 0.5, 0.9], "experts": LEVELS}],
)
def test_quantiles_alone_make_a_forecast_of_quantiles(options):
    result = hr.combine(one_row(**LEVELS), **options)
    assert added(result) == {"hedgerow_0.1": 7.5, "hedgerow_0.5": 10.5, "hedgerow_0.9": 13.5}
    assert not result.alerts


def test_a_loss_for_points_takes_the_medians():
    assert hr.combine(one_row(**LEVELS), loss="absolute").forecast.tolist() == [10.5]


@pytest.mark.parametrize("kind", [str, float])
def test_pandas_columns_with_two_levels(kind):
    labels = [(name[0], kind(name[2:])) for name in LEVELS]
    columns = pd.MultiIndex.from_tuples([("y", ""), *labels])
    result = hr.combine(pd.DataFrame([[9.0, *LEVELS.values()]], columns=columns))
    assert result.experts == ["a", "b"]
    assert result.table["hedgerow"].iloc[0].to_dict() == {
        kind(0.1): 7.5,
        kind(0.5): 10.5,
        kind(0.9): 13.5,
    }


@pytest.mark.parametrize(
    "others",
    [
        "yhat_lower yhat_upper",
        "lower upper",
        "yhatLower yhatUpper ets_95ci_low ets-lo-80-cs",
        "lower_bound upper_bound",
        "yhat_std yhat_se ets_sd ets_variance",
        "ets-loc ets-scale ets-df ets-mu-1 ets-total_count ets-median",
        "ets_s0 ets_s1 ets-sample-2 ets_sigma",
        "yhat_ci_lower .conf_lo .conf_hi lower_ets",
        "trend additive_terms additive_terms_lower weekly multiplicative_terms xmas xmas_lower",
    ],
)
def test_what_describes_a_forecast_is_no_expert(others):
    result = hr.combine(one_row(yhat=100, ets=120, **dict.fromkeys(others.split(), 70)))
    assert result.experts == ["yhat", "ets"]
    assert added(result) == {"hedgerow": 110}
    assert set(result.summary["left_out"]) == set(others.split())


def test_a_median_stands_for_a_missing_point():
    ends = {"-median": 0, "-lo-80.0": -9, "-hi-80.0": 9}
    table = one_row(
        **{m + e: at + by for m, at in [("NHITS", 10), ("LSTM", 20)] for e, by in ends.items()}
    )
    result = hr.combine(table)
    assert result.experts == ["NHITS", "LSTM"]
    assert added(result) == {"hedgerow": 15, "hedgerow-lo-80": 6, "hedgerow-hi-80": 24}


@pytest.mark.parametrize(
    "names",
    [
        "all_mean all_median",
        "ma_7 ma_28 ma_50",
        "ridge_0.1 ridge_1 ridge_10",
        "ar_p1 ar_p2",
        "p9 p10 p11 p12",
        "gpt-3.5 model_v0.5 low high",
        "last_year last_month day_ahead week_ago",
    ],
)
def test_models_with_such_names_stay_experts(names):
    table = one_row(**dict.fromkeys(names.split(), 2020))
    assert hr.combine(table).experts == names.split()


def test_a_parameter_is_told_from_a_level_by_crossings_or_else_refused():
    smoothers = WIDE.rename({"a": "ses_0.2", "b": "ses_0.8"}).with_columns(pl.col("ses_0.8") - 1)
    assert hr.combine(smoothers).experts == ["ses_0.2", "ses_0.8"]
    lone = WIDE.rename({"a": "ses_0.2"})
    with pytest.raises(HedgerowError, match=r"'ses_0.2' may be the 0.2 quantile.*`experts`"):
        hr.combine(lone)
    first = hr.combine(lone[:10], experts=["ses_0.2", "b"])
    assert hr.combine(lone[10:], resume=first).experts == ["ses_0.2", "b"]


def test_a_saved_job_keeps_experts_that_a_new_one_would_not_take():
    names = ["yhat_lower", "NHITS-median", "NHITS_0.9"]
    values = WIDE.select("a", "b", c="a").to_numpy()
    first = hr.combine(values[:10], WIDE["y"][:10], experts=names)
    later = pl.DataFrame(values[10:], names).with_columns(WIDE["y"][10:])
    assert_array_equal(
        hr.combine(later, resume=first).forecast, hr.combine(values, WIDE["y"]).forecast[10:]
    )


def test_a_model_that_lacks_levels_is_an_alert():
    table = one_row(**{"A_0.1": 1, "A_0.5": 2, "A_0.9": 3, "B_0.5": 9})
    array = hr.combine([[[1, 2, 3], [None, 9, None]]], [1], quantiles=[0.1, 0.5, 0.9])
    for result, expert in [(hr.combine(table), "B"), (array, "1")]:
        assert [(a.kind, a.expert) for a in result.alerts] == [("missing_levels", expert)]


def test_series_that_differ_only_in_case_are_an_alert_once():
    table = WIDE.with_columns(pl.col("unique_id").replace_strict({1: "North", 2: "north"}))
    early = pl.col("ds").dt.day() < 10
    first = hr.combine(table.filter(early))
    assert kinds(first) == ["similar_series"]
    assert "similar_series" not in kinds(hr.combine(table.filter(~early), resume=first))


def test_a_stored_pandas_index_is_no_expert():
    frame = WIDE.to_pandas()[lambda rows: rows.y > 95]
    assert hr.combine(pa.Table.from_pandas(frame)).experts == ["a", "b"]


def test_exclude_takes_names_and_patterns_and_is_remembered():
    table, expected = WIDE.with_columns(old_1="a", old_2="b"), hr.combine(WIDE).forecast
    long = table.unpivot(index=["unique_id", "ds", "y"], variable_name="model")
    for given in (table, long, [table[:30], table[30:]]):
        assert_array_equal(hr.combine(given, exclude="old_*").forecast, expected)
    early = pl.col("ds").dt.day() < 10
    first = hr.combine(table.filter(early), exclude=["old_1", "old_2"])
    assert hr.combine(table.filter(~early), resume=first).experts == ["a", "b"]
    values = table.select("a", "old_1").to_numpy()
    assert hr.combine(values, table["y"], experts=["a", "x"], exclude=["x"]).experts == ["a"]
    with pytest.raises(HedgerowError, match="Unknown expert to exclude 'old1'"):
        hr.combine(table, exclude=["old1"])


class Stream:
    def __init__(self, table):
        self.reader = table.to_arrow().to_reader()

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


def test_anything_that_exports_an_arrow_stream_is_read():
    result = hr.combine(Stream(WIDE.drop("y")), truth=Stream(WIDE.drop("a", "b")))
    assert result.table.equals(hr.combine(WIDE).table.drop("y"))


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="needs pyarrow 18")
def test_uuids_are_keys():
    ids = {n: uuid.UUID(int=2**127 + n) for n in (1, 2)}
    keys = pa.array([ids[n].bytes for n in WIDE["unique_id"]], pa.uuid())
    table = WIDE.to_arrow().set_column(0, "unique_id", keys)
    frame = WIDE.to_pandas().assign(unique_id=lambda rows: rows.unique_id.map(ids))
    for result in map(hr.combine, (table, frame)):
        assert result.series == [str(each) for each in ids.values()]
        assert_array_equal(result.forecast, hr.combine(WIDE).forecast)


def of_model(name, value="yhat"):
    return WIDE.select("unique_id", "ds", "y", pl.col(name).alias(value))


def test_a_table_for_each_model_is_matched_whatever_its_types_and_order(tmp_path):
    b = of_model("b", "prediction").reverse().cast({"ds": pl.Date, "y": pl.Float32})
    b.rename({"unique_id": "item_id", "ds": "timestamp"}).write_csv(tmp_path / "b.csv")
    a = of_model("a").with_columns(yhat_lower=0.0, temperature=20.5).to_pandas()
    result = hr.combine({"a": a, "b": tmp_path / "b.csv"})
    assert result.experts == ["a", "b"]
    assert isinstance(result.table, pd.DataFrame)
    assert_array_equal(result.table["hedgerow"], hr.combine(WIDE).forecast)
    assert result.table["ds"].tolist() == WIDE["ds"].to_list()


def test_a_pandas_series_for_each_model():
    frame = WIDE.to_pandas().set_index(["unique_id", "ds"])
    result = hr.combine({"a": frame.a, "b": frame.b[::-1], "y": frame.y})
    assert_array_equal(result.forecast, hr.combine(WIDE).forecast)


def test_a_horizon_is_no_expert():
    table = WIDE.with_columns(h=pl.int_range(pl.len()) % 3 + 1, lead_time=2)
    assert hr.combine(table).experts == ["a", "b"]


def test_a_list_of_tables_adds_rows_and_columns():
    pieces = [WIDE[:20], WIDE[20:].drop("b"), WIDE[10:].select("unique_id", "ds", "b")]
    assert hr.combine(pieces).table.equals(hr.combine(WIDE).table)
    truth = WIDE.drop("a", "b")
    result = hr.combine(WIDE.drop("y"), truth=[truth[:7], truth[7:].to_pandas()])
    assert_array_equal(result.forecast, hr.combine(WIDE).forecast)


def test_a_model_with_fewer_rows_is_asleep_and_a_new_one_joins():
    asleep = WIDE.with_columns(b=pl.when(pl.col("ds").dt.day() >= 10).then("b"))
    early = pl.col("ds").dt.day() < 10
    both = {"a": of_model("a"), "b": of_model("b").filter(~early)}
    assert_array_equal(hr.combine(both).forecast, hr.combine(asleep).forecast)
    first = hr.combine({"a": both["a"].filter(early)})
    later = hr.combine({name: t.filter(~early) for name, t in both.items()}, resume=first)
    assert later.experts == ["a", "b"]


def test_autogluon_s_frames_give_their_quantiles():
    def predictions(mean):
        index = pd.MultiIndex.from_tuples(
            [("x", datetime(2024, 1, 1))], names=["item_id", "timestamp"]
        )
        return pd.DataFrame(
            {"mean": mean, "0.1": mean - 3, "0.5": mean - 1, "0.9": mean + 3}, index
        )

    truth = pl.DataFrame({"item_id": ["x"], "timestamp": [date(2024, 1, 1)], "target": [9.0]})
    result = hr.combine(
        {"ETS": predictions(8.0), "Theta": predictions(13.0)}, "target", truth=truth
    )
    assert result.experts == ["ETS", "Theta"]
    assert added(result) == {
        "hedgerow": 10.5, "hedgerow_0.1": 7.5, "hedgerow_0.5": 9.5, "hedgerow_0.9": 13.5
    }  # fmt: skip


def windows(table):
    """Forecasts of three days at a time, with their cutoffs."""
    ahead = (pl.col("ds").dt.day() - 1) % 3 + 1
    return table.with_columns(cutoff=pl.col("ds") - pl.duration(days=ahead))


def test_tables_are_matched_by_their_times_of_issue():
    overlapping = pl.concat(
        [windows(WIDE), WIDE.with_columns(pl.col("a") + 1, cutoff=datetime(2023, 1, 1))]
    )
    tables = [overlapping.drop("b", "y"), overlapping.drop("a", "y").reverse(), WIDE.drop("a", "b")]
    assert_array_equal(hr.combine(tables).forecast, hr.combine(overlapping).forecast)


def test_a_backtest_and_its_live_frame_go_in_together():
    is_live = pl.col("ds").dt.day() > 27
    past, live = windows(WIDE.filter(~is_live)), WIDE.filter(is_live).drop("y")
    expected = hr.combine(live, resume=hr.combine(past)).forecast
    for tables in (pl.concat([past, live], how="diagonal"), [past, live]):
        assert_array_equal(hr.combine(tables).forecast[len(past) :], expected)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([of_model("a"), of_model("b")], "table 1 and table 2 disagree on 'yhat' at unique_id=1"),
        ({"a": of_model("a"), "b": of_model("b").with_columns(y=1.0)}, "disagree on 'y'"),
        ({"a": windows(of_model("a")), "b": of_model("b")}, "In 'b': There is no column 'cutoff'"),
        ({"a": of_model("a"), "b": of_model("b")[:9].drop("unique_id")}, "no column 'unique_id'"),
        ({"a": of_model("a").drop("ds")}, "In 'a': .* no time column"),
        ([WIDE, WIDE.with_columns(pl.col("ds").dt.replace_time_zone("UTC"))], "without a zone"),
        ([pl.concat([WIDE, WIDE]), WIDE], "duplicate"),
    ],
)
def test_tables_that_do_not_match_are_refused(tables, message):
    with pytest.raises(HedgerowError, match=message):
        hr.combine(tables)


def long_quantiles(levels):
    rows = [
        (1, 9.0, n[0], level, float(v))
        for (n, v), level in zip(LEVELS.items(), levels * 2, strict=True)
    ]
    return pl.DataFrame(rows, ["time", "y", "model", "quantile", "value"], orient="row")


@pytest.mark.parametrize("levels", [[0.1, 0.5, 0.9], [10, 50, 90], ["p10", "median", "p90"]])
def test_a_column_of_levels_comes_back_long(levels):
    long = long_quantiles(levels)
    expected = long[:3].with_columns(model=pl.lit("hedgerow"), value=pl.Series([7.5, 10.5, 13.5]))
    assert hr.combine(long).table.equals(expected)
    by_level = long.pivot("model", values="value")
    assert hr.combine(by_level).table.equals(by_level.with_columns(hedgerow=expected["value"]))
    tables = {m: long.filter(model=m).drop("model") for m in "ab"}
    assert_allclose(hr.combine(tables).forecast, [[7.5, 10.5, 13.5]])


def test_a_long_table_s_intervals_are_combined():
    columns = {"forecast": [8.0, 13], "lo-80": [5.0, 10], "hi-80": [11.0, 16], "sd": 1.0}
    result = hr.combine(pl.DataFrame({"time": 1, "y": 9.0, "model": ["a", "b"], **columns}))
    assert added(result) == {"hedgerow": 10.5, "hedgerow-lo-80": 7.5, "hedgerow-hi-80": 13.5}
    assert list(result.summary["left_out"]) == ["sd"]


def test_fable_s_table():
    months = ["1979 Feb", "1979 Jan"]
    columns = {".model": ["ets", "ets", "arima", "arima"], "index": months * 2}
    fable = pl.DataFrame(columns | {"value": "N(9, 2)", ".mean": [9.0, 9, 12, 12]})
    truth = pl.DataFrame({"index": months, "value": [9.0, 9.0]})
    result = hr.combine(fable, "value", truth=truth)
    assert result.experts == ["arima", "ets"]
    assert result.forecast[0] < result.forecast[1] == 10.5
    with pytest.raises(HedgerowError, match=r"Each '\.id' forecasts several times"):
        hr.combine(fable.with_columns(pl.lit(1).alias(".id")), "value", truth=truth)
