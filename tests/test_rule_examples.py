"""The scripts in examples/ that show rules at work."""

import runpy
import sys
from pathlib import Path

import numpy as np
from matplotlib.image import imread
from numpy.testing import assert_array_equal

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_one_command_draws_the_experiments(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["follow_the_leader.py", str(tmp_path / "regrets.png")])
    runpy.run_path(str(EXAMPLES / "follow_the_leader.py"), run_name="__main__")
    assert imread(tmp_path / "regrets.png").std() > 0.05


def test_the_experiments_use_the_published_sequences(shared):
    made = runpy.run_path(str(EXAMPLES / "follow_the_leader.py"))["sequences"]().values()
    names = ["ftl_worst", "ftl_best", "slow_lead", "fast_lead", "bernoulli"]
    for name, losses in zip(names, made, strict=True):
        path = shared / f"expected/sequences/{name}.csv"
        assert_array_equal(losses, np.loadtxt(path, delimiter=",", skiprows=1))


def test_rebalancing_online_beats_the_best_asset():
    script = runpy.run_path(str(EXAMPLES / "portfolio.py"))
    wealth = script["wealth"](np.tile([[1, 2], [1, 0.5]], (50, 1)))
    assert np.isclose(wealth["best constant portfolio (hindsight)"], (9 / 8) ** 50)
    assert wealth["hedge:eta=0.05"] > 250 * wealth["best single asset (hindsight)"]
