"""Long tables are copied and scored in pieces, with the results that short ones would get."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import hedgerow as hr
from hedgerow._engine import workers
from hedgerow.tables.files import read_table, write_table

SERIES, STEPS = 40, 3000


@pytest.fixture(scope="module")
def table():
    random, rows = np.random.default_rng(0), SERIES * STEPS
    y = random.normal(50, 5, rows)
    return pl.DataFrame(
        {
            "series": np.repeat([f"s{n}" for n in range(SERIES)], STEPS),
            "time": np.tile(np.arange(STEPS), SERIES),
            "y": y,
            "whole": (y + random.normal(0, 2, rows)).astype(int),
            "single": (y + random.normal(0, 3, rows)).astype(np.float32),
            "sleepy": pl.Series(y + random.normal(size=rows)).scatter(range(0, rows, 7), None),
        }
    )


def test_columns_in_pieces_give_the_forecasts_of_whole_ones(table):
    pieces = pl.concat(table.iter_slices(7001), rechunk=False)
    assert pieces["sleepy"].n_chunks() > 1
    whole, pieced = (hr.combine(each, rule="mlpoly") for each in (table, pieces))
    assert_array_equal(pieced.forecast, whole.forecast)
    assert_array_equal(pieced.weights, whole.weights)


def test_scores_are_the_plain_means_on_any_threads(table):
    summaries = []
    for threads in (1, 3):
        with workers.using_threads(threads):
            result = hr.combine(table, rule="mlpoly")
            summaries.append(result.summary)
    assert summaries[0] == summaries[1]
    y = table["y"].to_numpy()
    assert result.summary["combined"] == pytest.approx(np.mean((result.forecast - y) ** 2))
    for name in result.experts:
        assert result.scores[name] == pytest.approx(np.nanmean((table[name].to_numpy() - y) ** 2))


def test_one_odd_cell_at_the_end_of_a_long_file_is_still_seen(table, tmp_path):
    last = [len(table) - 1]
    keys = table["series"].clone().scatter(last, "=cafe\u0301 ")
    write_table(table.with_columns(keys), tmp_path / "rows.csv")
    assert ",'=cafe" in "," + (tmp_path / "rows.csv").read_text("utf-8").splitlines()[-1]
    assert read_table(tmp_path / "rows.csv")["series"][-1] == "=caf\u00e9"
