"""What comes after a run: scores, saving and resuming, oracles, the ranking and the report."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import hedgerow as hr
from suite.measure import forecasts, panel, seconds, timed


def features():
    table = panel(1000, 366, 10)
    last = pl.col("time") == pl.col("time").max()
    history, today, cells = table.filter(~last), table.filter(last), len(table) * 10
    with TemporaryDirectory() as folder:
        state, page = Path(folder, "job.state"), Path(folder, "page.html")
        for rule in ("MLPoly", "Auto"):
            run = partial(hr.combine, history, rule=rule)
            plain = seconds(run)
            for case, work in [
                ("run and summary", lambda run=run: str(run())),
                ("run and save", lambda run=run: run().save(state)),
                ("load", partial(hr.load, state)),
                ("resume for a step, and save", lambda: hr.combine(today, resume=state).save(page)),
                ("run and report", lambda run=run: run().report(page)),
            ]:
                case = f"{rule}, 1,000 x 365 x 10, {case}"
                yield timed(case, seconds(work, 0.2), cells, "the run alone", plain)
    values, outcomes = forecasts(20_000, 50)
    for case, work in [
        ("best expert", lambda: hr.hindsight(values, outcomes).expert),
        ("best convex mix", lambda: hr.hindsight(values, outcomes).convex),
        (
            "best convex mix, absolute",
            lambda: hr.hindsight(values, outcomes, loss="absolute").convex,
        ),
        ("best linear mix", lambda: hr.hindsight(values, outcomes).linear),
        ("best 10 switches", lambda: hr.hindsight(values, outcomes).switching(10)),
        ("compare", partial(hr.compare, values, outcomes)),
    ]:
        yield timed(f"{case}, 20,000 x 50", seconds(work, 0.2), values.size)
