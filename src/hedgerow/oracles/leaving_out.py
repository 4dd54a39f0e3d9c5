"""Run a rule again without one of its experts."""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow._api.allocate import allocate
from hedgerow._api.allocation import Allocation
from hedgerow._api.result import Result
from hedgerow._engine.source import Source
from hedgerow._job.advance import advance
from hedgerow._job.job import Job
from hedgerow._util.arrays import Floats


def played_without(run: Result | Allocation, expert: int, options: dict[str, Any]) -> Floats:
    """The forecasts, or losses paid, in each row of the input. `options` are those of the run."""
    others = [index for index in range(len(run.experts)) if index != expert]
    prior = run._standing.setup.prior
    prior = prior and tuple(prior[index] for index in others)
    if isinstance(run, Allocation):
        order = run._losses.order if run._losses else None
        order = np.arange(len(run.loss)) if order is None else order
        timing = {name: options[name] for name in ("discount", "block", "delay") if name in options}
        losses, paid = run._source.take(order)[:, 0, others], np.empty((len(order), 1))
        paid[order, 0] = allocate(losses, run.rule, prior=prior, keep_weights=False, **timing).loss
        return paid
    # The rows are taken as they were read: reading them again without the expert could drop some.
    before, batch = run._scored.run.job, run._scored.run.batch
    source = batch.source
    columns = [[source.column(each, k) for k in others] for each in range(source.components)]
    inputs = {name: each for name, each in batch.inputs.items() if name != "bands"}
    job = Job(replace(before.settings, bands=()), labels=list(before.labels))
    job.admit([run.experts[index] for index in others], prior)
    batch = replace(batch, source=Source(columns, source.rows), inputs=inputs)
    return advance(job, batch, keep_weights=False).outputs["forecast"]
