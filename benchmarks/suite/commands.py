"""The command line. Every figure is that of a whole process."""

import os
import shutil
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import hedgerow as hr
from suite import inputs
from suite.features import many_series, saved_job
from suite.inputs import CONTEXT, MODELS
from suite.measure import duration, heading, line

EXAMPLE = Path(__file__).parents[2] / "examples/el_nino.csv"
COPY = "import sys, polars; polars.read_csv(sys.argv[1]).write_csv(sys.argv[2])"
# A child's peak memory counts its parent's, so a small process stands between us and the command.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def python(*arguments, **environment):
    """Runs Python, and returns its peak memory in bytes."""
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    # An installed package has its bytecode, so a checkout must be allowed to keep it too.
    environment = os.environ | environment | {"PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(done.stderr)
    return int(done.stdout) * (1 if sys.platform == "darwin" else 1024)


hedgerow = partial(python, "-m", "hedgerow")


def commands(bench):
    output = bench.folder / "out.csv"
    combine = partial(hedgerow, "combine", "-o", output)
    growth = partial(bench.growth, memory=lambda work: work(), turns=1)

    def written(table):
        path = bench.new_folder() / "rows.csv"
        table.write_csv(path, float_precision=3, datetime_format="%Y-%m-%d")
        return path

    plain = cache(lambda rows: written(many_series(rows)))

    def with_context(rows):
        path = written(inputs.with_context(many_series(rows)))
        return partial(combine, path, "--context", ",".join(CONTEXT))

    def file_for_each_model(rows):
        table = many_series(rows)
        files = [written(table.select("series", "time", name)) for name in [*MODELS, "y"]]
        return partial(combine, *files[:-1], "--truth", files[-1])

    scores = ["--evaluate", bench.folder / "scores.csv", "--by", "series"]
    cases = {
        "a CSV, read and written by polars": lambda rows: partial(
            python, "-c", COPY, plain(rows), output
        ),
        "a CSV, combined by MLPoly": lambda rows: partial(combine, plain(rows), "--rule", "mlpoly"),
        "a CSV, combined by Auto": lambda rows: partial(combine, plain(rows)),
        "combine --context": with_context,
        "combine --evaluate": lambda rows: partial(combine, plain(rows), *scores),
        "combine, a file for each model": file_for_each_model,
    }
    rows = bench.size(30) * 1000
    growth(cases, (rows, 10 * rows))

    job = cache(partial(saved_job, bench))

    def revising_day(series):
        state, _, rows = job(series)
        path = written(rows)
        return lambda: combine(path, "--state", shutil.copy(state, bench.folder / "next.state"))

    row = ["--time", "2020-12-01", "--series", "store-0"]
    cases = {
        "a day that revises a week": revising_day,
        "status": lambda series: partial(hedgerow, "status", job(series)[0]),
        "explain": lambda series: partial(hedgerow, "explain", job(series)[0], *row),
    }
    series = bench.size(100)
    growth(cases, (series, 10 * series), "series")

    def submit(weeks):
        inputs.write_hub(hub := bench.new_folder(), weeks)
        return partial(hedgerow, "ensemble", hub, "--model-id", "my-blend", "-o", bench.folder)

    weeks = bench.size(1)
    growth({"ensemble": submit}, (weeks, 10 * weeks), "rounds")


def startup(bench):
    # A copy of the package, since the installed one may hold a compiled cache.
    package = Path(hr.__file__).parent
    shutil.copytree(
        package, bench.folder / "hedgerow", ignore=shutil.ignore_patterns("__pycache__")
    )
    folders = dict.fromkeys(["PYTHONPATH", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], str(bench.folder))
    run = partial(hedgerow, "combine", EXAMPLE, **folders)
    heading("", "time")
    line("the first `hedgerow combine`, which compiles", duration(bench.once(run)))
    line("later ones, on 612 rows", duration(*bench.best(run)))
    line("`hedgerow --help`", duration(*bench.best(partial(hedgerow, "--help"))))
