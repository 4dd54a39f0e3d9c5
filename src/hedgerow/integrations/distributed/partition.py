"""The function that Spark and Dask run on each partition: all its pools in one kernel call."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow._api.result import Result
from hedgerow._engine.workers import using_threads
from hedgerow._job.advance import advance
from hedgerow._util.names import OFFSET
from hedgerow.alerts import Alert, collecting
from hedgerow.errors import HedgerowError
from hedgerow.integrations.distributed.plan import Plan
from hedgerow.integrations.distributed.state_table import from_table, state_schema, to_table
from hedgerow.rules.base import Rule
from hedgerow.tables.batches import batch_from_table
from hedgerow.tables.choosing import are_crossed
from hedgerow.tables.experts import copies_of, holds_stamps, why_not_experts
from hedgerow.tables.frames import Frame
from hedgerow.tables.settling import add_retractions

_ROW = re.compile(r"(^Row|(?<=duplicate of )row) (\d+)")


@dataclass(frozen=True)
class Output:
    """One of the tables that a run can give."""

    schema: pa.Schema
    make: Callable[[Result, pa.Schema], pa.Table]
    beside: tuple[str, ...] | None = None
    """The input's columns that go before these; None if its rows are not the input's."""


def forecasts(plan: Plan, columns: list[str]) -> Output:
    schema = plan.forecast_schema()
    return Output(schema, _forecasts, tuple(name for name in columns if name not in schema.names))


def weights(plan: Plan) -> Output:
    job, settings = plan.job, plan.job.settings
    corrected = not isinstance(settings.rule, Rule) and not (settings.quantiles or settings.classes)
    names = [*job.experts, *[OFFSET] * corrected]
    return Output(pa.schema((name, pa.float64()) for name in names), _weights, plan.places)


def totals() -> Output:
    return Output(
        pa.schema([("loss", pa.float64()), ("rows", pa.float64())]).insert(
            0, pa.field("name", pa.string())
        ),
        _totals,
    )


def alerts() -> Output:
    return Output(pa.schema([("alert", pa.string())]), _alerts)


def read_alerts(table: pa.Table) -> list[Alert]:
    """The partitions' alerts, in an order that does not depend on the partitions."""
    found = []
    for text in sorted(set(table["alert"].to_pylist())):
        facts = json.loads(text)
        if isinstance(facts["series"], list):
            facts["series"] = tuple(facts["series"])
        if isinstance(facts["time"], str):
            facts["time"] = datetime.fromisoformat(facts["time"])
        found.append(Alert(**facts))
    return found


def state(plan: Plan) -> Output:
    return Output(state_schema(plan.job.settings.pool), _state)


def run_partition(plan: Plan, output: Output, rows: Any, saved: pa.Table | None) -> pa.Table:
    """`output` for whole pools, given all their `rows` in any order, and their saved state."""
    has_state = saved is not None and len(saved) > 0
    # Pools without new rows carry their state over, less any outcomes that are withdrawn.
    retracts = has_state and plan.retract is not None and output.beside is None
    if not len(rows) and not retracts and not (has_state and output.make is _state):
        return output.schema.empty_table()
    job = from_table(saved, plan.job) if has_state else plan.job.copy()
    if not len(rows) and not retracts:
        return to_table(job)
    frame, options = Frame(rows), dict(plan.options)
    if output.make not in (_weights, _state):
        options["keep_weights"] = False
    with naming_rows(plan, frame), using_threads(options.pop("threads")), collecting() as raised:
        job, batch = batch_from_table(frame, None, job, {}, time_format=plan.time_format)
        _confirm(plan, frame, job.time_format)
        job.time_format = plan.job.time_format
        if plan.retract is not None:
            add_retractions(job, batch, plan.retract, plan.time_format)
        # Not `combine`, which tells the two autumn hours of a local clock apart by their order.
        run = advance(job, batch, **options)
    run.batch.alerts += raised
    return output.make(Result(run), output.schema)


@contextmanager
def naming_rows(plan: Plan, frame: Frame) -> Iterator[None]:
    """Make errors name a row by its keys, as its number within a partition helps nobody."""

    def describe(found: re.Match[str]) -> str:
        if found[1] == "row":
            return "another"
        cells = (f"{name}={str(frame[name][int(found[2]) - 1])!r}" for name in plan.places)
        return f"The row with {', '.join(cells)}"

    try:
        yield
    except HedgerowError as error:
        raise type(error)(_ROW.sub(describe, str(error))) from None


def _confirm(plan: Plan, frame: Frame, time_format: str | None) -> None:
    """Refuse rows from which one machine would have decided otherwise than the driver did."""
    if time_format not in (plan.job.time_format, "%Y-%m-%d"):
        raise HedgerowError(
            "Partitions could read these times differently. Cast the column, or pass time_format; "
            f"this one read it as {time_format!r}."
        )
    settings = plan.job.settings
    target = frame.find(settings.target)
    outcomes = frame[target] if target else None
    left_out = [n for n in plan.guessed if n in plan.job.ignored and not settings.loss.on_votes]
    justly = why_not_experts(frame, left_out, outcomes, False)
    doubts = {
        name: "holds numbers, but was left out for its name or type"
        for name in left_out
        if name not in justly and frame[name].null_count() < len(frame)
    }
    if outcomes is not None and len(taken := set(plan.guessed) & set(plan.job.experts)) > 1:
        doubts |= dict.fromkeys(copies_of(frame, outcomes, sorted(taken)), "equals the outcome")
    if not settings.loss.on_votes and outcomes is not None and outcomes.count():
        stamps = (n for n in plan.guessed if n in plan.job.experts and n not in frame.floats)
        doubts |= {name: "holds dates" for name in stamps if holds_stamps(frame[name], outcomes)}
    crossed = (names[0] for names in plan.doubtful if are_crossed(frame, names))
    doubts |= dict.fromkeys(crossed, "is named like a quantile, but crosses its model's others")
    for name, doubt in doubts.items():
        raise HedgerowError(f"The column {name!r} {doubt}. Name the experts with `experts`.")


def _table(columns: list[Any], schema: pa.Schema) -> pa.Table:
    arrays = [pa.array(column, from_pandas=True) for column in columns]
    return pa.table(arrays, names=schema.names).cast(schema)


def _forecasts(result: Result, schema: pa.Schema) -> pa.Table:
    return _table([result._scored.columns[name] for name in schema.names], schema)


def _weights(result: Result, schema: pa.Schema) -> pa.Table:
    assert result.weights is not None
    return _table([*result.weights.T, result.offset][: len(schema)], schema)


def _totals(result: Result, schema: pa.Schema) -> pa.Table:
    sums, rows = result._scored.totals, result._scored.totals.rows.sum()
    losses = np.r_[sums.combined.sum(), sums.experts.sum(0), sums.mean.sum(), sums.median.sum()]
    counts = np.r_[rows, sums.expert_rows.sum(0), rows, rows]
    return _table([list(result.scores)[: len(losses)], losses, counts], schema)


def _alerts(result: Result, schema: pa.Schema) -> pa.Table:
    return pa.table([[json.dumps(each.as_dict()) for each in result.alerts]], schema=schema)


def _state(result: Result, _: pa.Schema) -> pa.Table:
    return to_table(result._scored.job)
