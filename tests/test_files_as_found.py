"""Files as their publishers saved them."""

import pytest

from hedgerow._util.ticks import show_time
from hedgerow.tables.files import read_table
from hedgerow.tables.times import holds_clock_times, read_times

# name: rows, outcome, its missing cells, its sum
OUTCOMES = {
    "rte_eco2mix.csv": (400, "Consommation (MW)", 0, 25461351),
    "epf_germany.csv": (336, "Real price", 0, 10113.55),
    "entsoe_swiss_load.csv": (1465, "Actual Total Load [MW] - BZN|CH", 0, 10854158),
    "smard_german_load.csv": (
        *(365, "Gesamt (Netzlast) [MWh] Berechnete Auflösungen"),
        *(0, 505681225.25),
    ),
    "ukair_london_no2.csv": (365, "Nitrogen dioxide", 121, 4805),
    "r_airquality.csv": (153, "Ozone", 37, 4887),
    "gistemp_global.csv": (143, "J-D", 0, 8.57),
    "uci_air_quality.csv": (500, "CO(GT)", 0, -2494.6),
    "opera_weekly_load.csv": (112, "target", 0, 6146525.6488),
    "spf_median_cpi.xlsx": (225, "CPI1", 51, 515.7),
}
TIMES = {
    "rte_eco2mix.csv": (["Date - Heure"], "2021-12-01 UTC", "2021-12-31 21:45 UTC"),
    "epf_germany.csv": (["time"], "2016-01-04", "2016-01-17 23:00"),
    "entsoe_swiss_load.csv": (["Time (CET/CEST)"], "2019-10-01", "2019-11-30 23:00"),
    "smard_german_load.csv": (["Datum von"], "2017-01-01", "2017-12-31"),
    "ukair_london_no2.csv": (["Date"], "2014-01-01", "2014-12-31"),
    "r_airquality.csv": (["Month", "Day"], "50001", "90030"),
    "gistemp_global.csv": (["Year"], "1880", "2022"),
    "spf_median_cpi.xlsx": (["YEAR", "QUARTER"], "1968-10-01", "2024-10-01"),
}


@pytest.fixture
def found(shared):
    return lambda name, **options: read_table(shared / "data" / "as_found" / name, **options)


@pytest.mark.parametrize("name", OUTCOMES)
def test_outcomes_are_read_without_options(found, name):
    rows, outcome, missing, total = OUTCOMES[name]
    column = found(name)[outcome]
    assert (len(column), column.null_count()) == (rows, missing)
    assert column.sum() == pytest.approx(total, abs=1e-4)


@pytest.mark.parametrize("name", TIMES)
def test_times_are_read_without_options(found, name):
    columns, first, last = TIMES[name]
    times = read_times(found(name)[columns].get_columns())
    ends = [show_time(tick, times.kind) for tick in (times.ticks.min(), times.ticks.max())]
    assert [end.replace(" 00:00", "") for end in ends] == [first, last]


def test_a_numeric_marker_has_to_be_named(found):
    table = found("uci_air_quality.csv", missing=["-200"])
    assert table["CO(GT)"].null_count() == 18
    assert table["CO(GT)"].sum() == pytest.approx(1105.4)
    assert holds_clock_times(table["Time"])


def test_stars_are_missing_values(found):
    assert found("gistemp_global.csv")["DJF"][:2].to_list() == [
        None,
        pytest.approx(-0.17, abs=0.02),
    ]
