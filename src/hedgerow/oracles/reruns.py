"""Run again on the rows as they were read: without an expert, or without the context.

Reading the input again with a column left out could change the rows, or what the columns mean.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from hedgerow._api.allocate import allocate
from hedgerow._api.allocation import Allocation
from hedgerow._api.result import Result
from hedgerow._engine.source import Source
from hedgerow._job.advance import advance
from hedgerow._job.batch import Batch
from hedgerow._job.job import Job
from hedgerow._job.run import Run
from hedgerow._job.settings import Settings, new_settings
from hedgerow._util.arrays import Floats
from hedgerow.rules.base import Method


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
    batch = run._scored.run.batch
    source = batch.source
    columns = [[source.column(each, k) for k in others] for each in range(source.components)]
    batch = replace(batch, source=Source(columns, source.rows))
    names = [run.experts[index] for index in others]
    again = _rerun(run, replace(run.settings, bands=()), names, prior, batch)
    return again.outputs["forecast"]


def without_context(run: Result, rule: Method, gradient: bool | None) -> Result:
    """The run of a single rule on the same rows."""
    changes = {"rule": rule, "context": (), "bands": (), "gradient": gradient}
    given = {field.name: getattr(run.settings, field.name) for field in fields(Settings)} | changes
    settings = new_settings({name: value for name, value in given.items() if value is not None})
    before = run._scored.run
    return Result(_rerun(run, settings, run.experts, before.job.prior, before.batch))


def _rerun(
    run: Result,
    settings: Settings,
    experts: list[str],
    prior: tuple[float, ...] | None,
    batch: Batch,
) -> Run:
    unused = ("bands",) if settings.context else ("bands", "context")
    inputs = {name: each for name, each in batch.inputs.items() if name not in unused}
    job = Job(settings, labels=list(run._scored.run.job.labels))
    job.admit(experts, prior)
    return advance(job, replace(batch, inputs=inputs), keep_weights=False)
