"""Fit combined rows to a hub's tasks.json, and say what they lack."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl

from hedgerow._util.arrays import Floats
from hedgerow.alerts import alert
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.hubs.columns import (
    END_COLUMNS,
    HORIZON,
    OUTPUT_ID,
    OUTPUT_TYPE,
    VALUE,
    as_key,
    spelled_like,
)
from hedgerow.tables.hubs.config import HubConfig, ModelTask, Output
from hedgerow.tables.hubs.tasks import describe_task


def limited(values: Floats, output: Output) -> Floats:
    """Clipped and rounded as the hub demands, which keeps quantiles in order."""
    low, high = output.minimum, output.maximum
    if output.whole:
        return np.asarray(values.round().clip(np.ceil(low), np.floor(high)) + 0)
    return values.clip(low, high)


def within_limits(
    values: Floats, tasks: pl.DataFrame, output_type: str, config: HubConfig
) -> tuple[Floats, bool]:
    """Each task's values under the limits of its own round, and whether all are whole numbers."""
    values, whole = values.copy(), np.zeros(len(tasks), bool)
    for task in config.tasks:
        if output := task.outputs.get(output_type):
            rows = tasks.select(task.covers(tasks.columns)).to_series().to_numpy()
            values[rows], whole[rows] = limited(values[rows], output), output.whole
    return values, bool(whole.all())


def accepted(rows: pl.DataFrame, task: ModelTask, output_type: str) -> pl.DataFrame:
    """The `rows` of one output type as `task` takes them. It covers them all."""
    output, ids = task.outputs[output_type], [*task.ids]
    rows = rows.with_columns(spelled_like(rows[OUTPUT_ID], output.ids.keys))
    if output.ids.values:
        rows = rows.filter(pl.col(OUTPUT_ID).is_in(output.ids.keys))
    if output_type == "pmf":
        # A class that no model gave any probability is still required.
        order = pl.DataFrame({OUTPUT_ID: output.ids.keys})
        tasks = rows.drop(OUTPUT_ID, VALUE).unique(maintain_order=True)
        every = tasks.join(order, how="cross", maintain_order="left_right")
        rows = every.join(rows, every.columns, "left", nulls_equal=True, maintain_order="left")
        required = pl.col(OUTPUT_ID).is_in([*map(as_key, output.ids.required)])
        rows = rows.filter(required | pl.col(VALUE).is_not_null())
        share = pl.col(VALUE).fill_null(0) / pl.col(VALUE).sum().over(ids)
        rows = rows.with_columns(share).drop_nans(VALUE)
    return rows.with_columns(pl.Series(VALUE, limited(rows[VALUE].to_numpy(), output)))


def typed(parts: Sequence[pl.DataFrame], config: HubConfig) -> pl.DataFrame:
    """The parts as one table with the hub's columns and types, still under standard names."""
    table = pl.concat([part.select(config.schema.names()) for part in parts])
    ids = table[OUTPUT_ID]
    if config.schema[OUTPUT_ID] == pl.Date:
        ids = ids.str.to_date("%Y-%m-%d")
    if config.schema[VALUE].is_integer() and (huge := table[VALUE].abs() >= 2**31).any():
        row = describe_task(table, huge.arg_true()[0])
        raise HedgerowError(
            f"The hub's integers cannot hold {row}. Exclude the model that gave it."
        )
    return table.with_columns(ids).cast(config.schema)


def alert_missing(table: pl.DataFrame, tasks: Sequence[ModelTask]) -> None:
    """Say which of the rows that a round's model tasks require are not in `table`."""
    for task in tasks:
        derived = {*task.derived, *(END_COLUMNS if HORIZON in task.ids else ())}
        ids = [name for name in task.ids if name not in derived]
        own = table.filter(task.covers(table.columns), pl.col(OUTPUT_TYPE).is_in([*task.outputs]))
        own = own.select(_as_keys(own[name]) for name in (*ids, OUTPUT_TYPE, OUTPUT_ID))
        for output_type, output in task.outputs.items():
            given = own.filter(pl.col(OUTPUT_TYPE) == output_type)
            needed = _required_tasks(task, (own if output.is_required else given).select(ids))
            if output.is_required and needed.is_empty():
                needed = _least_tasks(task, ids)
            if levels := [*map(as_key, output.ids.required)]:
                needed = needed.join(pl.DataFrame({OUTPUT_ID: levels}), how="cross")
            lacking = needed.join(given, needed.columns, "anti", nulls_equal=True)
            if not lacking.is_empty():
                _alert_lacking(lacking.sort(lacking.columns), output_type)


def _as_keys(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _required_tasks(task: ModelTask, given: pl.DataFrame) -> pl.DataFrame:
    """A task that is submitted brings with it every required value of each of its ids."""
    needed = given.unique()
    for name in given.columns:
        if required := task.ids[name].required:
            values = pl.DataFrame({name: [*map(as_key, required)]})
            others = needed.with_columns(pl.lit(0).alias(name)).unique()
            more = values.join(others, how="cross").select(needed.columns)
            needed = pl.concat([needed, more]).unique()
    return needed


def _least_tasks(task: ModelTask, ids: Sequence[str]) -> pl.DataFrame:
    """What even a file without any of this model task's rows must have."""
    names = [name for name in ids if task.ids[name].required]
    rows = [*product(*(map(as_key, task.ids[name].required) for name in names))]
    if {*names} <= {task.round_column}:
        return pl.DataFrame(schema=dict.fromkeys(ids, pl.String))
    return pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")


def _alert_lacking(lacking: pl.DataFrame, output_type: str) -> None:
    tasks = lacking.drop(OUTPUT_ID, strict=False)
    distinct = tasks.unique(maintain_order=True)
    examples = []
    for row in range(min(len(distinct), 3)):
        example = describe_task(distinct, row)
        if OUTPUT_ID in lacking:
            ids = lacking.join(distinct[row], distinct.columns, "semi", nulls_equal=True)[OUTPUT_ID]
            example += f" ({listing(ids, 3)})"
        examples.append(example)
    more = f"; and {len(distinct) - 3:,} more tasks" if len(distinct) > 3 else ""
    alert(
        "required_missing",
        f"The hub will refuse this file. It requires {output_type} rows that no model gave, for "
        f"{'; '.join(examples)}{more}.",
    )
