"""With `NUMBA_DISABLE_JIT=1` the same steps run as plain Python, and give the same numbers."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hedgerow as hr

TABLE = Path(__file__).parents[1] / "examples/el_nino.csv"


def data(rows=90, experts=5):
    random = np.random.default_rng(0)
    y = 20 + 3 * np.sin(np.arange(rows) / 4) + random.normal(size=rows)
    x = y[:, None] + random.normal(np.linspace(-1, 2, experts), 1, (rows, experts))
    x[random.random(x.shape) < 0.1] = np.nan
    x[40, 1], y[60] = 1e9, -1e6
    return x, y, random.normal(size=(rows, 2))


def default_rule():
    x, y, context = data()
    return hr.combine(x, y, block=3, delay=1, context=context, floor=18).forecast


def intervals():
    x, y, _ = data()
    return list(hr.combine(x, y, level=80).intervals.values())


def quantiles():
    x, y, _ = data(70)
    return hr.combine(x[:, :, None] + [-1, 0, 1], y, quantiles=[0.2, 0.5, 0.8]).forecast


def live_calls():
    live, forecasts = hr.Combiner(), []
    for row, outcome in zip(*data()[:2], strict=True):
        forecasts.append(live.predict(row))
        live.update(outcome)
    return forecasts


def a_file():
    return hr.combine(TABLE, "y").forecast


def own_loss():
    x, y, _ = data()
    loss = hr.Loss(lambda forecast, outcome: abs(forecast - outcome) ** 1.5, convex=True)
    return hr.combine(x, y, rule=hr.AdaHedge(), loss=loss).forecast


def hindsight():
    return hr.hindsight(np.random.default_rng(0).random((40, 3))).switching(3).loss


CASES = [default_rule, intervals, quantiles, live_calls, a_file, own_loss, hindsight]


@pytest.mark.parametrize("case", CASES)
def test_plain_python_agrees_with_compiled_code(case):
    plain = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", __file__, case.__name__],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
    )
    assert (plain.returncode, plain.stderr.decode()) == (0, "")
    assert_allclose(pickle.loads(plain.stdout), case(), rtol=1e-7)


if __name__ == "__main__":
    pickle.dump(globals()[sys.argv[1]](), sys.stdout.buffer)
