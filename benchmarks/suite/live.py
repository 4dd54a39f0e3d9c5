"""One round at a time, directly and through the river adapter, beside river's `EWARegressor`."""

from functools import partial

import hedgerow as hr
from hedgerow.integrations.river import Regressor
from suite.inputs import CONTEXT, MODELS, panel, with_context
from suite.measure import duration, heading, line
from suite.rivals import play_river, river_model


def play(live, rows, outcomes):
    for row, outcome in zip(rows, outcomes, strict=True):
        live.predict(row)
        live.update(outcome)


def play_with_context(live, context, rows, outcomes):
    for row, known, outcome in zip(rows, context, outcomes, strict=True):
        live.predict(row, context=known)
        live.update(outcome)


def play_keyed(times, rows, outcomes, series=1, revise_every=0):
    live = hr.Combiner()
    for index, (row, outcome) in enumerate(zip(rows, outcomes, strict=True), 1):
        which = {"series": index % series, "key": times[(index - 1) // series]}
        live.predict(row, **which)
        live.update(outcome, **which)
        if revise_every and index % revise_every == 0:
            live.update(outcome, series=0, key=times[index - 8])


def allocate(live, rows, _):
    for row in rows:
        _ = live.weights
        live.update(row)


def rounds(bench):
    """Each case plays few rounds and then many: a round should cost the same in both."""
    counts = bench.size(1000, 10), bench.size(10_000, 100)
    table = with_context(panel(1, counts[1]))
    rows, outcomes = table[MODELS].to_dicts(), table["y"].to_list()
    context, times = table[CONTEXT].to_dicts(), table["time"].to_list()
    cases = {
        "MLPoly": lambda *stream: play(hr.Combiner("mlpoly"), *stream),
        "Auto": lambda *stream: play(hr.Combiner(), *stream),
        "Auto, river adapter": lambda *stream: play_river(Regressor(), *stream),
        "Auto, times as keys": partial(play_keyed, times),
        "Auto, times as keys, 50 series": partial(play_keyed, times, series=50),
        "Auto, 5 context columns": lambda rows, outcomes: play_with_context(
            hr.Combiner(), context[: len(rows)], rows, outcomes
        ),
        "Auto, 1 outcome in 500 revised": partial(play_keyed, times, revise_every=500),
        "Allocator": lambda *stream: allocate(hr.Allocator(experts=MODELS), *stream),
    }
    cases = {
        "river's EWARegressor": lambda *stream: play_river(river_model(MODELS), *stream)
    } | bench.chosen(cases)
    few, many = (
        bench.best(*(partial(case, rows[:count], outcomes[:count]) for case in cases.values()))
        for count in counts
    )
    heading("a round", *(f"over {count:,} rounds" for count in counts), "times as fast as river")
    for name, short, long in zip(cases, few, many, strict=True):
        line(name, duration(short / counts[0]), duration(long / counts[1]), many[0] / long)
