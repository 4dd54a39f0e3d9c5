"""The rules, and their twins, reproduce figures that were computed elsewhere."""

import csv

import numpy as np
import polars as pl
import pytest
import twins
from numpy.testing import assert_allclose

import hedgerow as hr

OPERA = [
    ("load_france", "mlpoly_square", hr.MLPoly(), "square"),
    ("load_france", "mlpoly_absolute", hr.MLPoly(), "absolute"),
    ("load_france", "mlpoly_pinball90", hr.MLPoly(), "pinball:quantile=0.9"),
    ("load_france", "boa_square", hr.BOA(), "square"),
    ("load_france", "mlewa_square", hr.MLEWA(), "square"),
    ("solar_flares", "mlpoly_square", hr.MLPoly(), "square"),
]


def regret_of(rule, parameters, losses):
    if rule == "BestEta":
        return losses.shape[0] * (hr.hindsight(losses).rate().loss - losses.mean(axis=0).min())
    given, options = dict(item.split("=") for item in parameters.split(";") if item), {}
    if given.pop("prior", None):
        options["prior"] = np.arange(losses.shape[1], 0, -1)
    options["discount"] = float(given.pop("discount", 1))
    options["delay"] = int(given.pop("delay", 0))
    spec = ",".join(f"{name}={value}" for name, value in given.items())
    return hr.allocate(losses, f"{rule}:{spec}", **options).regret[-1]


@pytest.mark.parametrize(
    "sequence", ["ftl_worst", "ftl_best", "slow_lead", "fast_lead", "bernoulli"]
)
def test_final_regrets(shared, sequence):
    losses = np.loadtxt(shared / f"expected/sequences/{sequence}.csv", delimiter=",", skiprows=1)
    with (shared / "expected/regrets.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["sequence"] == sequence]
    expected = {(row["rule"], row["parameters"]): float(row["regret"]) for row in rows}
    assert len(expected) > 30
    actual = {key: regret_of(*key, losses) for key in expected}
    assert actual == pytest.approx(expected, abs=1e-7, rel=0)


@pytest.mark.parametrize(("name", "column", "rule", "loss"), OPERA)
def test_forecasts_of_opera(shared, name, column, rule, loss):
    table = pl.read_csv(shared / f"data/{name}.csv", infer_schema_length=None)
    file = f"opera_{name}_mlewa.csv" if rule == hr.MLEWA() else f"opera_{name}.csv"
    expected = pl.read_csv(shared / "expected" / file)[column].to_numpy()
    forecasts, outcomes = table.drop("time", "y").to_numpy(), table["y"].to_numpy()
    assert_allclose(hr.combine(table, "y", rule=rule, loss=loss).forecast, expected, rtol=1e-9)
    twin = twins.combine(rule.name, {}, forecasts, outcomes, loss)
    assert_allclose(twin.forecast, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (hr.MLPoly(), [0.2958937694, 0.7041062306, 0]),
        (hr.MLPoly(loss_range=1), [0.3276519537, 0.6723480463, 0]),
    ],
)
def test_the_two_forms_of_mlpoly_differ(rule, expected):
    run = hr.allocate([[0, 0.25, 1], [0.5, 0, 0.25], [0, 0, 0]], rule)
    assert_allclose(run.weights[2], expected, atol=1e-10)


def test_the_twins_agree_with_the_tuning_in_hindsight():
    losses = 1.0 * (np.random.default_rng(0).random((900, 3)) < 0.4)
    rate = twins.hazan_kale_hindsight_rate(losses)
    assert rate < 0.1
    assert hr.allocate(losses, hr.HazanKale(eta="hindsight")).rule.eta == pytest.approx(rate)
