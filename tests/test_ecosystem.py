"""What hedgerow imports, what it pickles, and its place in a Nixtla pipeline."""

import multiprocessing
import pickle
import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import pytest
from engines import panel

import hedgerow as hr

OPTIONAL = {"river", "sklearn", "sktime", "pyspark", "dask", "distributed", "pandas", "pyarrow"}


def test_the_core_imports_no_optional_library():
    script = (
        "import sys, hedgerow as hr, hedgerow.integrations;"
        "print(hr.combine([[1, 2], [3, 4]], [1, 3], rule='mlpoly'), file=sys.stderr);"
        "print(*sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    imported = set(run.stdout.split())
    assert "numba" in imported
    assert not imported & OPTIONAL


@pytest.mark.parametrize(
    ("extra", "module", "command"),
    [
        ("river", "river", "pip install river"),
        ("sklearn", "sklearn.base", "pip install scikit-learn"),
        ("spark", "pyarrow", "pip install pyspark pandas pyarrow"),
        ("dask", "dask.dataframe", 'pip install "dask[dataframe,distributed]"'),
    ],
)
def test_a_missing_extra_names_the_command_that_adds_it(monkeypatch, extra, module, command):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"hedgerow.integrations.{extra}", raising=False)
    with pytest.raises(ModuleNotFoundError) as caught:
        import_module(f"hedgerow.integrations.{extra}")
    assert str(caught.value).endswith(command)


def copied(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas], ids=["pandas", "polars"])
def test_a_result_pickles_before_and_after_it_is_read(convert):
    frame = panel()
    early, late = convert(frame[frame.time < 20]), convert(frame[frame.time >= 20])
    result = hr.combine(early, pool="region", delay=1)
    unread = copied(result)
    summary, rest = result.summary, hr.combine(late, resume=result).forecast
    for twin in (unread, copied(result)):
        assert twin.summary == summary
        assert twin.table.equals(result.table)
        np.testing.assert_array_equal(hr.combine(late, resume=twin).forecast, rest)


def test_learners_pickle_when_new_and_with_a_forecast_open():
    combiner, allocator = copied(hr.Combiner(experts=2)), copied(hr.Allocator(experts=2))
    combiner.predict([1.0, 2.0])
    allocator.update([0.0, 1.0])
    twin = copied(combiner)
    for each in (combiner, twin):
        each.update(1.0)
    assert twin.predict([3.0, 5.0]) == combiner.predict([3.0, 5.0]) < 4
    assert copied(allocator).weights.tolist() == allocator.weights.tolist() == [1, 0]


def test_other_processes_return_results_that_work_here():
    rng = np.random.default_rng(0)
    x, y = rng.random((200, 3)), rng.random(200)
    whole, half = hr.combine(x, y), hr.combine(x[:100], y[:100])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        run = pool.apply(hr.allocate, (x,))
        rest = pool.apply(hr.combine, (x[100:], y[100:]), {"resume": half.combiner})
    assert run.bound == hr.allocate(x).bound
    np.testing.assert_array_equal(rest.forecast, whole.forecast[100:])
    # joblib hands its workers read-only memory maps.
    task = joblib.delayed(hr.combine)(x[100:], y[100:], resume=half)
    (rest,) = joblib.Parallel(n_jobs=2, max_nbytes=0)([task])
    assert rest.combiner.predict(x[0]) == whole.combiner.predict(x[0])
    assert rest.scores["hedgerow"] == pytest.approx(((whole.forecast - y)[100:] ** 2).mean())


def test_the_statsforecast_example_keeps_up_with_its_best_model():
    example = Path(__file__).parents[1] / "examples" / "statsforecast_ensemble.py"
    scores, live = runpy.run_path(str(example))["main"]()
    errors = scores.set_index("metric").loc["rmse"].drop("unique_id")
    assert errors["hedgerow"] < 1.03 * errors.drop("hedgerow").min()
    assert len(live) == 3
    assert (live["hedgerow"] - live[errors.drop("hedgerow").idxmin()]).abs().max() < 1
