"""Each feature from Python, on inputs that grow tenfold.

A case is a function that takes a size, prepares its input, and returns the work to be timed.
"""

import shutil
from datetime import timedelta
from functools import cache, partial

import numpy as np
import polars as pl

import hedgerow as hr
from suite import inputs
from suite.inputs import CONTEXT, MODELS, forecasts, panel

STEPS = 100


def row_counts(bench):
    rows = bench.size(20, 2) * 1000
    return 1000, rows, 10 * rows


def many_series(rows):
    return panel(rows // STEPS, STEPS, "1d")


def combined(*given, **options):
    """A run with what a job reads of it, since both are worked out on demand."""
    result = hr.combine(*given, **options)
    return result.table, result.alerts


def arrays(bench):
    def case(change=lambda values: values, **options):
        def prepare(rows):
            values, outcomes = forecasts(rows)
            return partial(hr.combine, change(values), outcomes, **options)

        return prepare

    def with_context(rows):
        return case(context=np.random.default_rng(0).normal(size=(rows, 5)))(rows)

    def half_asleep(values):
        return np.where(np.random.default_rng(0).random(values.shape) < 0.5, np.nan, values)

    levels = np.linspace(0.1, 0.9, 9)
    cases = {
        "MLPoly": case(rule="mlpoly"),
        "Auto": case(),
        "5 context columns": with_context,
        "half asleep": case(half_asleep),
        "block=24, delay=1": case(block=24, delay=1),
        "level=[80, 95]": case(level=[80, 95]),
        "9 quantiles": case(lambda values: values[..., None] + 5 * levels - 2.5, quantiles=levels),
    }
    bench.growth(cases, row_counts(bench))


def frames(bench):
    """More rows are more series, of 100 days each, unless a case says otherwise."""

    def case(change=lambda table: table, make=many_series, **options):
        return lambda rows: partial(combined, change(make(rows)), **options)

    def frame_for_each_model(rows):
        table = many_series(rows)
        frames = {name: table.select("series", "time", yhat=name) for name in MODELS}
        return partial(combined, frames, truth=table.select("series", "time", "y"))

    def revised(make, lag):
        def prepare(rows):
            table = make(rows)
            return partial(combined, table.drop("y"), truth=inputs.two_versions(table, lag))

        return prepare

    def long(table):
        return table.unpivot(index=["series", "time", "y"], variable_name="model")

    one_series = partial(panel, 1)
    cases = {
        "MLPoly": case(rule="mlpoly"),
        "Auto": case(),
        "one series": case(make=one_series),
        "series of 4 rows": case(make=lambda rows: panel(rows // 4, 4)),
        "pandas, shuffled": case(lambda table: table.sample(fraction=1, shuffle=True).to_pandas()),
        "5 context columns": case(inputs.with_context, context=CONTEXT),
        "1 row in 100 suspect": case(inputs.with_faults),
        "a frame for each model": frame_for_each_model,
        "a long table": case(long),
        "all revised a step later": revised(many_series, "1d"),
        "all revised 7 steps later": revised(many_series, "7d"),
    }
    bench.growth(cases, row_counts(bench))
    # The slowest kind of replay: it goes back once for every row.
    cases = {"one series, all revised a step later": revised(one_series, "1h")}
    bench.growth(cases, [rows // 10 for rows in row_counts(bench)])


def results(bench):
    """What comes after a run. Each case includes the run, since a result remembers its answers."""

    def case(read):
        def prepare(rows):
            table = many_series(rows)
            return lambda: read(hr.combine(table))

        return prepare

    cases = {
        "the run alone": case(lambda result: result),
        "and its alerts": case(lambda result: result.alerts),
        "and its summary": case(str),
        "and evaluate()": case(lambda result: result.evaluate()),
        "and evaluate(by='series')": case(lambda result: result.evaluate("series")),
        "and explain(500)": case(lambda result: result.explain(500)),
        "and save": case(lambda result: result.save(bench.folder / "job.state")),
        "and report": case(lambda result: result.report(bench.folder / "page.html")),
    }
    bench.growth(cases, row_counts(bench))


def saved_job(bench, series):
    """A state with a year of days. Also the next day's rows, alone and with a revised week."""
    table = panel(series, 366, "1d")
    today = table["time"].max()
    history, rows = table.filter(pl.col("time") < today), table.filter(time=today)
    hr.combine(history).save(state := bench.new_folder() / "job.state")
    week = history.filter(pl.col("time") >= today - timedelta(days=7))
    revising = pl.concat([rows, week.select("series", "time", pl.col("y") + 1)], how="diagonal")
    return state, rows, revising


def daily(bench):
    job = cache(partial(saved_job, bench))

    def step(state, rows):
        result = hr.combine(rows, resume=state)
        result.save(bench.folder / "next.state")
        return result.table, result.alerts

    cases = {
        "load, a day, alerts, save": lambda n: partial(step, job(n)[0], job(n)[1]),
        "the same, revising a week": lambda n: partial(step, job(n)[0], job(n)[2]),
        "status": lambda n: lambda: str(hr.status(job(n)[0])),
    }
    series = bench.size(100, 2)
    bench.growth(cases, (1, series, 10 * series), "series")


def hubs(bench):
    """A round is 92,000 rows: 20 models, 50 places, 4 horizons and 23 levels."""

    @cache
    def hub(weeks):
        return (folder := bench.new_folder()), inputs.write_hub(folder, weeks)

    def read(weeks):
        paths = list(hub(weeks)[0].glob("model-output/*/*"))
        return lambda: [pl.read_csv(path, infer_schema=False) for path in paths]

    def backtest(weeks):
        rows, truth = inputs.hub_tables(weeks)
        return partial(combined, rows, truth=truth)

    def submit(weeks, **options):
        return partial(hr.ensemble, hub(weeks)[0], "my-blend", output=bench.folder, **options)

    def submit_with_state(weeks):
        folder, rounds = hub(weeks)
        submit(weeks, round=rounds[-2], state=folder / "before.state")()
        return lambda: submit(weeks, state=shutil.copy(folder / "before.state", folder / "s"))()

    cases = {
        "polars reads the files": read,
        "combine, from a frame": backtest,
        "ensemble": submit,
        "ensemble, with last week's state": submit_with_state,
    }
    weeks = bench.size(2, 2)
    bench.growth(cases, (weeks, 10 * weeks), "rounds")


def hindsight(bench):
    def case(oracle, loss="square", asleep=0.0):
        def prepare(experts):
            values, outcomes = forecasts(bench.size(10_000, 100), experts)
            values[np.random.default_rng(0).random(values.shape) < asleep] = np.nan
            return lambda: oracle(hr.hindsight(values, outcomes, loss=loss))

        return prepare

    cases = {
        "convex mix": case(lambda best: best.convex),
        "convex mix, absolute loss": case(lambda best: best.convex, "absolute"),
        "convex mix, a fifth asleep": case(lambda best: best.convex, asleep=0.2),
        "linear mix": case(lambda best: best.linear),
        "10 switches": case(lambda best: best.switching(10)),
        "learning rate": case(lambda best: best.rate()),
    }
    experts = bench.size(100, 5)
    bench.growth(cases, (experts, 10 * experts), "experts", turns=1)
