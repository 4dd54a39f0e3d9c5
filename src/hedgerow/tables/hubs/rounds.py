"""Combine every target and output type of one round of a hub."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from hedgerow._job.job import Job
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.hubs.columns import (
    MODEL,
    OUTPUT_ID,
    OUTPUT_TYPE,
    ROUND,
    VALUE,
)
from hedgerow.tables.hubs.config import HubConfig, ModelTask
from hedgerow.tables.hubs.dates import as_dates
from hedgerow.tables.hubs.folder import ModelFile
from hedgerow.tables.hubs.learning import Learner, Monitor, as_quantiles
from hedgerow.tables.hubs.parts import Part, alert_unlisted, with_listed_ids
from hedgerow.tables.hubs.pooling import pooled_samples, weighted_mean
from hedgerow.tables.hubs.rows import read_rows
from hedgerow.tables.hubs.submission import accepted, alert_missing, typed
from hedgerow.tables.hubs.tasks import Hub, describe_task, read_hub
from hedgerow.tables.long import LongTable, group_rows


def combine_round(
    files: Sequence[ModelFile],
    config: HubConfig,
    round_id: str,
    truths: Sequence[pl.DataFrame],
    settings: Mapping[str, Any],
    jobs: dict[str, Job],
    monitor: Monitor,
) -> tuple[pl.DataFrame, list[Part]]:
    """The submission to `round_id`, from `files` up to it. `jobs` learn the earlier rounds."""
    long, calendar = read_rows(files, config, round_id)
    learner = None
    if calendar.issued and calendar.time:
        dates = long.frame[calendar.issued].filter(long.frame[ROUND] == round_id).drop_nulls()
        if isinstance(today := as_dates(dates).mode().max(), date):
            learner = Learner(config, calendar, truths, settings, monitor, today)
    parts = []
    for part, rows in _parts(long, config, round_id):
        _learn(part, rows, config, round_id, learner, jobs)
        parts.append(part)
    tables, samples = [], 0
    for part in parts:
        _choose_weights(part, parts)
        for table in _combined(part, round_id):
            ids = table[OUTPUT_ID]
            if part.output_type == "sample":
                # A sample id names one trajectory in the whole file.
                ids, samples = ids.cast(pl.Int64) + samples + 1, samples + ids.n_unique()
            part.rows += len(table)
            tables.append(table.with_columns(ids.cast(pl.String)))
    if not any(map(len, tables)):
        raise HedgerowError(f"No forecast of round {round_id} is one that tasks.json allows.")
    table = typed(tables, config)
    alert_missing(table, [task for task in config.tasks if round_id in task.rounds])
    return table, [part for part in parts if part.rows]


def _parts(long: LongTable, config: HubConfig, round_id: str) -> Iterator[tuple[Part, LongTable]]:
    """Each target and output type that the hub takes, with its rows."""
    keys = long.frame.select(*config.target_columns, OUTPUT_TYPE)
    groups = group_rows(keys)
    found = keys[groups.first].with_row_index(ROUND).sort(keys.columns)
    for number, *values, output_type in found.iter_rows():
        target = dict(zip(config.target_columns, values, strict=True))
        tasks = [task for task in config.of_target(target) if output_type in task.outputs]
        part, rows = Part(target, output_type, tasks), long.keep(pl.Series(groups.codes == number))
        current = rows.frame[ROUND] == round_id
        if any(round_id in task.rounds for task in tasks) or (tasks and not current.any()):
            yield part, rows
        elif current.any():
            models = rows.frame[MODEL].filter(current).unique().sort()
            alert_unlisted(part, f"rows of {listing(models)}", "the round does not take them")


def _learn(
    part: Part,
    rows: LongTable,
    config: HubConfig,
    round_id: str,
    learner: Learner | None,
    jobs: dict[str, Job],
) -> None:
    """Fill in the part's forecasts of the round, and what a job learns about their models."""
    time = learner and learner.calendar.time
    is_dated = bool(time and rows.frame[time].count())
    saved, latest = jobs.get(part.name), rows.frame[ROUND] == round_id
    if part.output_type == "sample":
        samples = rows.keep(latest)
        values = pl.Series(VALUE, samples.numbers(VALUE))
        part.forecasts = samples.frame.with_columns(values, pl.col(MODEL).cast(pl.String))
        if not is_dated or not any(task.takes_only_samples for task in part.tasks):
            return
        hub = as_quantiles(rows)
    elif is_dated or latest.any():
        hub = read_hub(rows if is_dated else rows.keep(latest), part.output_type)
        hub = with_listed_ids(hub, part, round_id, saved)
    else:
        return
    hub = hub.of_tasks(np.asarray(hub.given.any(axis=1)))
    current = (hub.tasks[ROUND] == round_id).to_numpy()
    if part.output_type != "sample":
        part.forecasts = hub.of_tasks(current)
        if part.output_type in ("quantile", "cdf"):
            part.forecasts.alert_missing_levels()
    if learner and is_dated and len(hub.tasks):
        job, part.learned = learner.learn(hub, current, part.target, saved)
        jobs |= {} if job is None else {part.name: job}


def _choose_weights(part: Part, parts: Sequence[Part]) -> None:
    """Its own weights, or else those of its target's other output types, or of other targets."""
    taught = [each for each in parts if each.learned]
    for source, lenders in [
        ("learned", [each for each in taught if each is part]),
        ("from its other output types", [each for each in taught if each.target == part.target]),
        ("from other targets", taught),
    ]:
        lent = [each.learned.weights for each in lenders if each.learned]
        models = {name for weights in lent for name in weights}
        if models & {*part.models}:
            part.source = source
            part.weights = {n: float(np.mean([w[n] for w in lent if n in w])) for n in models}
            return


def _combined(part: Part, round_id: str) -> Iterator[pl.DataFrame]:
    """The part's rows for each of the round's model tasks."""
    tasks = [task for task in part.tasks if round_id in task.rounds]
    if not tasks or not part.models or (rows := part.forecasts) is None:
        return
    if isinstance(rows, Hub):
        rows = rows.rows(_values(part, rows, tasks))
    for task in tasks:
        covered = rows.select(task.covers(rows.columns)).to_series()
        own, rows = rows.filter(covered), rows.filter(~covered)
        if part.output_type == "sample":
            own = pooled_samples(own, task, part.weights or {})
        yield accepted(own, task, part.output_type)
    if len(rows):
        strays = rows.drop(MODEL, OUTPUT_TYPE, OUTPUT_ID, VALUE, strict=False)
        strays = strays.unique(maintain_order=True)
        cause = f"the round does not take them. One is {describe_task(strays, 0)}"
        alert_unlisted(part, f"{len(strays):,} of the tasks", cause)


def _values(part: Part, hub: Hub, tasks: Sequence[ModelTask]) -> Floats:
    # Shares of a whole keep their sum only if all of them are averaged with the same weights.
    shares = any(each.get("target_type") == "compositional" for t in tasks for each in t.targets)
    learned = None if shares or part.learned is None else part.learned.values
    values = np.full(hub.asked.shape, np.nan) if learned is None else learned.copy()
    if (blank := np.isnan(values).all(axis=1)).any():
        minimum = min(task.outputs[part.output_type].minimum for task in tasks)
        values[blank] = weighted_mean(hub.of_tasks(np.asarray(blank)), part.weights or {}, minimum)
    return values
