"""A forked worker works, or says at once to use spawn. It never hangs."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import multiprocessing, sys
import pandas, polars
import hedgerow as hr

frame = pandas.read_csv(sys.argv[1])
inputs = {"path": (sys.argv[1], "y"), "frame": (frame, "y"), "arrays": ([[1, 2]], [1])}

def work(kind):
    try:
        hr.combine(*inputs[kind], rule="mlpoly")
    except hr.HedgerowError as error:
        return "spawn" if "spawn" in str(error) else str(error)
    return "works"

for first in ("arrays", "path"):
    work(first)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*pool.map_async(work, inputs).get(timeout=120))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_tables_are_refused_only_once_polars_has_lost_its_threads():
    table = Path(__file__).parents[1] / "examples/el_nino.csv"
    done = subprocess.run([sys.executable, "-c", PROGRAM, table], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["works works works", "spawn spawn works"], done.stderr
