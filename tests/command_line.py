"""Run the `hedgerow` command in this process."""

import io
import json
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

import numpy as np
import polars as pl

from hedgerow.cli import main

COMMAND = [sys.executable, "-m", "hedgerow"]


def run(command, status=0, terminal=False):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    err.isatty = lambda: terminal
    with redirect_stdout(out), redirect_stderr(err):
        ended = main(shlex.split(command))
    assert ended == status, err.getvalue()
    return SimpleNamespace(out=out.buffer.getvalue().decode(), err=err.getvalue())


def summary(command):
    return json.loads(run(f"{command} --json").out)


def forecasts(days, seed=0):
    """Daily outcomes, a good expert and a biased one."""
    random = np.random.default_rng(seed)
    y = random.normal(100, 10, days)
    return pl.DataFrame(
        {
            "time": (np.datetime64("2024-01-01") + np.arange(days)).astype(str),
            "y": y,
            "a": y + random.normal(0, 2, days),
            "b": y + random.normal(3, 2, days),
        }
    )
