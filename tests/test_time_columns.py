"""A column that holds the time is never passed over, and days are those of the zone asked for."""

from datetime import date, timedelta, timezone
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import hedgerow as hr
from hedgerow import HedgerowError

# Auto also learns from the calendar, so its numbers depend on more than the order.
combine = partial(hr.combine, rule="mlpoly")
VALUES = {"y": [10.0, 10, 9], "a": [9.0, 9, 9], "b": [12.0, 12, 12]}
IN_ORDER = combine(pl.DataFrame(VALUES)).forecast


def newest_first(**columns):
    return pl.DataFrame(columns | VALUES).reverse()


@pytest.mark.parametrize(
    "columns",
    [
        {"Year": [2022, 2023, 2024]},
        {"Jahr": [2022, 2023, 2024]},
        {"year": [2022.0, 2023.0, 2024.0]},
        {"month": [202311, 202312, 202401]},
        {"mois": [202401, 202402, 202403]},
        {"year_week": [202351, 202352, 202401]},
        {"Tag": [20231231, 20240101, 20240102]},
        {"ts": [1700000000, 1700003600, 1700007200]},
        {"date": [11.2023, 12.2023, 1.2024]},
        {"month": [11.2019, 12.2019, 1.2020]},
        {"date": ["11.2023", "12.2023", "01.2024"]},
        {"time": [2020.25, 2020.5, 2020.75]},
        {"time": [2024.09, 2024.10, 2024.11]},
        {"Year": [2023, 2023, 2024], "Month": [11, 12, 1]},
        {"year": [2023, 2023, 2024], "month": ["Nov", "Dec", "Jan"]},
        {"year": [2023, 2023, 2024], "week": [51, 52, 1]},
        {"t": [7, 8, 9]},
        {"week": [1, 2, 3]},
        {"when": pl.Series(["2024-01-01", "2024-01-02", "2024-01-03"], dtype=pl.Categorical)},
    ],
    ids=str,
)
def test_rows_are_learned_in_order_of_time(columns):
    result = combine(newest_first(**columns))
    assert result.experts == ["a", "b"]
    assert_array_equal(result.forecast[::-1], IN_ORDER)
    assert IN_ORDER[0] == 10.5 != IN_ORDER[1]


CET = [f"2024-01-0{day} 10:00 CET" for day in (1, 2, 3)]


@pytest.mark.parametrize(
    ("columns", "settle"),
    [
        ({"time": [2024.8, 2024.9, 2024.11]}, {"time_format": "%G.%V"}),
        ({"month": [2024.8, 2024.9, 2024.11]}, {"time_format": "%Y.%m"}),
        ({"time": [2024.11, 2024.2, 2024.3]}, {"time_format": "decimal"}),
        ({"date": CET}, {"time_format": "%Y-%m-%d %H:%M %Z"}),
        ({"Zeitpunkt": CET}, {"time_format": "%Y-%m-%d %H:%M CET"}),
        ({"date": [30.01, 31.01, 1.02]}, None),
        ({"date": [51.2023, 52.2023, 1.2024]}, None),
        ({"Datum": ["3. März 2024", "4. März 2024", "5. März 2024"]}, None),
        ({"Year": [2023, 2023, 2024]}, None),
        ({"period": ["FY22", "FY23", "FY24"]}, None),
        ({"time": ["9:00", "10:00", "11:00"]}, None),
        ({"week": [1, 5, 9]}, {"time": "week"}),
    ],
    ids=str,
)
def test_times_that_cannot_be_read_are_refused(columns, settle):
    table = newest_first(**columns)
    with pytest.raises(HedgerowError, match=r"--time"):
        combine(table)
    if settle:
        assert_array_equal(combine(table, **settle).forecast[::-1], IN_ORDER)


@pytest.mark.parametrize("columns", [{"year": [2023, 2023, 2024]}, {"month": [11, 12, 1]}])
def test_coarse_times_that_agree_with_the_rows_order_are_left_out(columns):
    assert_array_equal(combine(pl.DataFrame(columns | VALUES)).forecast, IN_ORDER)


def test_a_month_s_number_beside_the_time_is_no_expert_but_a_forecast_of_that_size_is():
    table = newest_first(time=[1, 2, 3], month=[202401, 202402, 202402])
    assert combine(table).experts == ["a", "b"]
    table = pl.DataFrame({"y": [2020, 2021, 2023], "a": [2021, 2022, 2023], "b": 2000.0})
    assert combine(table).experts == ["a", "b"]


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2023-11", periods=3, freq="M"),
        pd.timedelta_range("1D", periods=3),
        pd.Index([date(2024, 1, day) for day in (1, 2, 3)]),
        pd.Index(["2024-01-01", "2024-01-02", "2024-01-03"]),
        pd.Index([2022, 2023, 2024]),
    ],
    ids=lambda index: index.inferred_type,
)
def test_an_unnamed_index_of_times_orders_the_rows(index):
    frame = pd.DataFrame(VALUES, index)[::-1]
    assert_array_equal(combine(frame).forecast[::-1], IN_ORDER)
    if index.inferred_type != "timedelta64":
        assert_array_equal(combine(pa.Table.from_pandas(frame)).forecast[::-1], IN_ORDER)


@pytest.mark.parametrize("frequency", ["M", "Q", "W", "D"])
@pytest.mark.skipif(not hasattr(pl, "Extension"), reason="needs polars 1.36")
def test_periods_in_parquet(tmp_path, frequency):
    frame = pd.DataFrame({"when": pd.period_range("2023", periods=3, freq=frequency)} | VALUES)
    frame[::-1].to_parquet(tmp_path / "in.parquet")
    assert_array_equal(combine(tmp_path / "in.parquet").forecast[::-1], IN_ORDER)


def hourly(zone):
    """Four local days, over the night in which Paris' clocks go back."""
    random, time = (
        np.random.default_rng(0),
        pd.date_range("2024-10-25", periods=96, freq="h", tz=zone),
    )
    y = random.normal(size=96)
    return pd.DataFrame({"time": time, "y": y, "a": y + random.normal(size=96), "b": y + 1})


def by_day(table, **options):
    return combine(table, block="1d", **options).forecast


@pytest.mark.parametrize("hours", [5.5, -3.5, 8])
def test_a_fixed_offset_cuts_days_at_its_own_midnight(tmp_path, hours):
    frame = hourly(timezone(timedelta(hours=hours)))
    expected = by_day(frame.assign(time=frame.time.dt.tz_localize(None)))
    frame.to_parquet(tmp_path / "in.parquet")
    typed = frame.convert_dtypes(dtype_backend="pyarrow")
    for table in (frame, typed, pa.Table.from_pandas(frame), tmp_path / "in.parquet"):
        assert_array_equal(by_day(table), expected)


def test_timezone_gives_the_local_day():
    local = hourly("Europe/Paris")
    utc = local.assign(time=local.time.dt.tz_convert("UTC"))
    bare, expected = utc.assign(time=utc.time.dt.tz_localize(None)), by_day(local)
    assert not np.array_equal(by_day(utc), expected)
    assert_array_equal(by_day(utc, timezone="Europe/Paris"), expected)
    assert_array_equal(by_day(bare, timezone="UTC to Europe/Paris"), expected)
    first = combine(utc[:48], block="1d", timezone="Europe/Paris")
    assert_array_equal(combine(utc[48:], resume=first).forecast, expected[48:])
    with pytest.raises(HedgerowError, match="timezone='UTC to Europe/Paris'"):
        by_day(bare, timezone="Europe/Paris")
    with pytest.raises(HedgerowError, match="Unknown timezone 'Paris'"):
        by_day(utc, timezone="Paris")
