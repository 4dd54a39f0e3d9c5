from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow._util.ticks import show_time
from hedgerow.errors import HedgerowError
from hedgerow.tables.times import (
    holds_clock_times,
    holds_dates,
    read_times,
)
from hedgerow.tables.times.clock_changes import unfold_repeated_hour


def read(values, *args, **options):
    return read_times([pl.Series("time", values)], *args, **options)


def shown(times):
    return [show_time(tick, times.kind) for tick in times.ticks]


@pytest.mark.parametrize(
    ("spelling", "meaning"),
    [
        ("2024-01-31", "2024-01-31"),
        (" 2024/1/31 ", "2024-01-31"),
        ("31/01/2024", "2024-01-31"),
        ("1/31/24", "2024-01-31"),
        ("01.02.2024", "2024-02-01"),
        ("31 Jan 2024", "2024-01-31"),
        ("31JAN2024", "2024-01-31"),
        ("31-Jan-24", "2024-01-31"),
        ("Wednesday, January 31st, 2024", "2024-01-31"),
        ("5 May 2024", "2024-05-05"),
        ("Sept 2024", "2024-09-01"),
        ("Mar-24", "2024-03-01"),
        ("2024 Mar", "2024-03-01"),
        ("2024-03", "2024-03-01"),
        ("2024M03", "2024-03-01"),
        ("2024Q2", "2024-04-01"),
        ("Q4 2024", "2024-10-01"),
        ("2024-W05", "2024-01-29"),
        ("2024-01-29/2024-02-04", "2024-01-29"),
        ("2024-01-31T13:05:09.25", "2024-01-31 13:05:09.250000"),
        ("20240131T130500", "2024-01-31 13:05"),
        ("2024-01-31 13", "2024-01-31 13:00"),
        ("2024-01-31 24:00", "2024-02-01"),
        ("1/31/2024 12:30 AM", "2024-01-31 00:30"),
        ("1/31/2024 12:30:00\u202fPM", "2024-01-31 12:30"),
        ("Jan 31, 2024 3 p.m.", "2024-01-31 15:00"),
        ("31/01/2024 18.00.00", "2024-01-31 18:00"),
        ("01.10.2019 23:00 - 02.10.2019 00:00", "2019-10-01 23:00"),
        ("2024-01-31T13:00:00+01:00", "2024-01-31 12:00 UTC"),
        ("2024-01-31 13:00-0530", "2024-01-31 18:30 UTC"),
        ("2024-01-31T13:00:00Z", "2024-01-31 13:00 UTC"),
        ("Wed, 31 Jan 2024 13:00:00 GMT", "2024-01-31 13:00 UTC"),
        ("007", "7"),
        ("2020.25", "2020.25"),
    ],
)
def test_common_spellings_are_read(spelling, meaning):
    assert shown(read([spelling, spelling])) == [meaning, meaning]


def test_a_time_has_one_tick_however_it_comes():
    moment = datetime(2024, 3, 15)
    columns = [[moment], [moment.date()], ["2024-03-15"], ["15/03/2024 00:00"]]
    columns += [pl.Series([moment]).dt.cast_time_unit(unit) for unit in ("ms", "ns")]
    columns += [pl.Series(["15 March 2024"], dtype=pl.Categorical)]
    assert {int(read(column).ticks[0]) for column in columns} == {1_710_460_800_000_000}


def test_midnight_may_drop_its_clock():
    assert shown(read(["2024-01-01 23:00", "2024-01-02"])) == ["2024-01-01 23:00", "2024-01-02"]


def test_offsets_give_the_wall_clock():
    text = read(["2023-10-29T02:00+02:00", "2023-10-29T02:00+01:00"])
    instants = [datetime(2023, 10, 29, hour, tzinfo=UTC) for hour in (0, 1)]
    typed = read(pl.Series(instants).dt.convert_time_zone("Europe/Paris"))
    formatted = read(["29.10.23 02:00+0200", "29.10.23 02:00+0100"], "%d.%m.%y %H:%M%z")
    for times in (text, typed, formatted):
        assert shown(times) == ["2023-10-29 00:00 UTC", "2023-10-29 01:00 UTC"]
        assert (times.offsets // 3_600_000_000).tolist() == [2, 1]


@given(st.lists(st.floats(-1e300, 1e300), min_size=1))
def test_decimal_ticks_keep_order_and_value(values):
    values = np.array([*values, 0.5])
    times = read(values)
    np.testing.assert_array_equal(values[np.argsort(times.ticks)], np.sort(values))
    assert [float(text) for text in shown(times)] == values.tolist()


def test_whole_floats_are_integers_unless_the_job_has_seen_fractions():
    assert read([1.0, 2.0]).ticks.tolist() == [1, 2]
    earlier = read([2020.75, 2021.0])
    assert read([2021], preferred=earlier.format).ticks[0] == earlier.ticks[1]


@pytest.mark.parametrize(
    "values",
    [[1, None], [1.5, float("nan")], ["2024-01-01", None], ["31/01/2024", " "], ["3", ""]],
)
def test_empty_cells_are_marked(values):
    assert read(values).missing.tolist() == [False, True]
    assert read(values[:1]).missing is None


def test_ambiguous_dates_are_refused_until_settled():
    dates = ["01/01/2024 10:00", "01/02/2024 10:00"]
    with pytest.raises(HedgerowError, match=r"Row 2.*1 February 2024 or 2 January.*--time-format"):
        read(dates)
    for time_format in ("%d/%m/%Y", "%d/%m/%Y %H:%M"):
        assert shown(read(dates, time_format))[1] == "2024-02-01 10:00"
    earlier = read(["12/31/2023"])
    assert shown(read(dates, preferred=earlier.format))[1] == "2024-01-02 10:00"
    assert shown(read(["31/01/2024"], preferred=earlier.format)) == ["2024-01-31"]
    assert read(dates[:1]).format is None


def test_a_format_makes_dates_of_integers():
    assert shown(read([2024013113], "%Y%m%d%H")) == ["2024-01-31 13:00"]


@pytest.mark.parametrize(
    ("values", "time_format", "message"),
    [
        (["2024-01-01", "2024-02-30"], None, "Row 2, column 'time': '2024-02-30' is not a date"),
        (["13/01/2024", "01/13/2024"], None, "Row 2"),
        (["1", "2", "Total"], None, "Row 3.*'Total' is not a number"),
        (["soon"], None, "not a date or a number"),
        (["2024-01-01 25:00"], None, "not a time of day"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], None, "Row 2.*no UTC offset"),
        (["31/12/69", "13/01/70"], None, "century"),
        (["18.00.00", "19.00.00"], None, "times of day without a date"),
        ([1.0, float("inf")], None, "Row 2"),
        ([True, False], None, "not times"),
        (["01/02/24"], "%d/%m/%Y", "does not fit"),
        (["01/02/2024"], "%Q", "format"),
    ],
)
def test_refusals_name_the_cause(values, time_format, message):
    with pytest.raises(HedgerowError, match=message):
        read(values, time_format)


@pytest.mark.parametrize(
    ("columns", "time_format", "meaning"),
    [
        ({"YEAR": 1968.0, "QUARTER": 4.0}, None, "1968-10-01"),
        ({"year": 2024, "quarter": "Q2"}, None, "2024-04-01"),
        ({"Month": "Feb", "Year": 2024}, None, "2024-02-01"),
        ({"year": 2024, "month": "02", "day": 3, "hour": 4}, None, "2024-02-03 04:00"),
        ({"Date": "31/01/2024", "Hour": 13}, None, "2024-01-31 13:00"),
        ({"Date": "01/02/2024", "Hour": 13}, "%d/%m/%Y", "2024-02-01 13:00"),
        ({"Date": "01/02/2024", "Time": "1:05 PM"}, "%d/%m/%Y %I:%M %p", "2024-02-01 13:05"),
        ({"Date": "2024-01-31", "Heure": "09:45"}, None, "2024-01-31 09:45"),
        ({"Date": date(2024, 1, 31), "Time": time(9, 45)}, None, "2024-01-31 09:45"),
        ({"season": 2024, "week": 7}, None, "20240007"),
    ],
)
def test_several_columns_make_one_time(columns, time_format, meaning):
    series = [pl.Series(name, [value]) for name, value in columns.items()]
    assert shown(read_times(series, time_format)) == [meaning]


@pytest.mark.parametrize(
    "columns",
    [{"year": 2024, "month": 13}, {"Date": "2024-01-01", "Hour": 48}, {"year": 2024, "a": "b"}],
)
def test_impossible_parts_are_refused(columns):
    with pytest.raises(HedgerowError, match="Row 1"):
        read_times([pl.Series(name, [value]) for name, value in columns.items()])


def test_dates_are_told_from_names_and_clock_times():
    assert holds_dates(pl.Series(["01/02/2024", "a slip", "03/02/2024"]))
    assert not any(holds_dates(pl.Series([text])) for text in ("1", "Mazda RX4", "18:00"))
    assert holds_clock_times(pl.Series(["18.00.00"]))
    assert not any(holds_clock_times(pl.Series([text])) for text in ("18", "1.25", "01.02.24"))


def night(day, minutes):
    return read([day + timedelta(minutes=minute) for minute in minutes])


CHANGE = datetime(2019, 10, 27)


@pytest.mark.parametrize("direction", [1, -1])
def test_the_repeated_hour_unfolds_in_order(direction):
    minutes = [60, 90, 120, 150, 120, 150, 180][::direction]
    series = np.repeat([0, 1], len(minutes))
    ticks = unfold_repeated_hour(night(CHANGE, minutes * 2), series).ticks.reshape(2, -1)
    assert (direction * np.diff(ticks) > 0).all()
    assert (ticks[0] == ticks[1]).all()


@pytest.mark.parametrize(
    ("day", "minutes"),
    [
        (datetime(2019, 7, 7), [60, 120, 120, 180]),
        (CHANGE + timedelta(days=1), [60, 120, 120, 180]),
        (CHANGE, [660, 720, 720, 780]),
        (CHANGE, [60, 120, 120, 120, 180]),
        (CHANGE, [60, 120, 180, 60, 120, 180]),
        (CHANGE, [-1440, 0, 0, 1440]),
        (CHANGE, [90, 120, 120, 150, 180]),
    ],
)
def test_true_duplicates_stay(day, minutes):
    times = night(day, minutes)
    assert (unfold_repeated_hour(times, np.zeros(len(minutes), int)).ticks == times.ticks).all()
