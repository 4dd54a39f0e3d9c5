"""The command line, from a cold start on."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from suite.measure import Line, duration, panel, seconds, timed

EXAMPLE = Path(__file__).parents[2] / "examples/el_nino.csv"
COPY = "import sys, polars; polars.read_csv(sys.argv[1]).write_csv(sys.argv[2])"


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


def within(case, elapsed, limit):
    return Line(case, duration(elapsed), None, duration(limit), elapsed / limit, 1)


def startup():
    hedgerow = partial(python, "-m", "hedgerow")
    with TemporaryDirectory() as folder:
        first_run = partial(hedgerow, "combine", EXAMPLE, NUMBA_CACHE_DIR=folder)
        start = time.perf_counter()
        first_run()
        cold, warm = time.perf_counter() - start, seconds(first_run, 3)
        yield within("compiling, in the first `hedgerow combine`", cold - warm, 10)
        yield within("`hedgerow combine`, small file, warm", warm, 1.2)
        yield within("`hedgerow --help`", seconds(partial(hedgerow, "--help")), 0.3)
        source, target = Path(folder, "panel.csv"), Path(folder, "out.csv")
        panel(1000, 1000, 10).write_csv(source)
        theirs = seconds(partial(python, "-c", COPY, source, target))
        for rule in ("MLPoly", "Auto"):
            elapsed = seconds(partial(hedgerow, "combine", source, "--rule", rule, "-o", target))
            case = f"`hedgerow combine`, {rule}, {source.stat().st_size / 1e6:.0f} MB CSV"
            yield timed(case, elapsed, 10**7, "polars, read and write", theirs)
