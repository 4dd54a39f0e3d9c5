"""Rules on arrays, in multiples of the bare loop; and a second thread."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

import hedgerow as hr
from suite.inputs import forecasts, panel
from suite.measure import duration, heading, line
from suite.rivals import bare_loop

WIDTHS = (10, 30, 100, 1000)


def rules(bench):
    cells = bench.size(2_000_000, 10_000)
    inputs = [forecasts(cells // experts, experts) for experts in WIDTHS]
    assert np.allclose(bare_loop(*inputs[0])[0], hr.combine(*inputs[0], rule="mlpoly").forecast)
    names = ["MLPoly", "BOA", "AdaHedge", "Auto"]
    works = bench.chosen({name: partial(hr.combine, rule=name) for name in names})
    times = np.transpose(
        [
            bench.best(*(partial(work, *data) for work in [bare_loop, *works.values()]), turns=5)
            for data in inputs
        ]
    )
    heading("bare loops (time a row)", *(f"{experts:,} experts" for experts in WIDTHS))
    for name, own in zip(["the bare loop", *works], times, strict=True):
        ratios, a_row = own / times[0], own * WIDTHS / cells
        line(name, *(f"{r:.1f} ({duration(t)})" for r, t in zip(ratios, a_row, strict=True)))


def threads(bench):
    """Always by the wall clock, since threads save no processor time."""
    table = panel(bench.size(2000), 365).with_columns(region=pl.col("series").str.tail(2))
    cases = {
        "MLPoly": {"rule": "mlpoly"},
        "Auto, 100 pools": {"pool": "region"},
        "Auto, one pool": {},
        "Auto, one pool, block=7": {"block": 7},
        "Auto, one pool, level=[80, 95]": {"level": [80, 95]},
    }
    heading(f"{len(table):,} rows", "one thread", "two threads", "times as fast")
    for name, options in bench.chosen(cases).items():
        works = [partial(hr.combine, table, threads=count, **options) for count in (1, 2)]
        one, two = replace(bench, processor=False).best(*works)
        line(name, duration(one), duration(two), one / two)
