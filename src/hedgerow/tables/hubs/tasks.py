"""Hubverse rows of one output type as an array by task, id and model, and back again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from hedgerow._engine.advice import SUM_TOLERANCE
from hedgerow._util.arrays import Flags, Floats
from hedgerow.alerts import alert
from hedgerow.errors import listing
from hedgerow.tables.hubs.columns import (
    LEVEL_DECIMALS,
    MODEL,
    OUTPUT_ID,
    OUTPUT_TYPE,
    ROUND,
    VALUE,
    spelled_like,
    task_ids,
)
from hedgerow.tables.long import Indices, LongTable, group_rows

POINTS = ("median", "mean")


@dataclass(frozen=True)
class Hub:
    """The model output of one output type."""

    output_type: str
    tasks: pl.DataFrame
    """One row a task: the task ids, as they came."""
    forecasts: Floats
    """By task, then id, then model; NaN where a model gave nothing."""
    models: list[str]
    ids: pl.Series
    """The levels in ascending order, or the classes, or a cdf's thresholds, or one null."""
    asked: Flags
    """By task and id: whether any model forecast it."""

    @cached_property
    def given(self) -> Floats:
        """By task and model: how many ids the model gave."""
        return np.asarray((~np.isnan(self.forecasts)).sum(axis=1))

    def of_tasks(self, wanted: Flags) -> "Hub":
        if wanted.all():
            return self
        tasks, forecasts = self.tasks.filter(pl.Series(wanted)), self.forecasts[wanted]
        return replace(self, tasks=tasks, forecasts=forecasts, asked=self.asked[wanted])

    def models_in(self, cells: Flags) -> list[str]:
        """The models that have any of `cells`, which is by task and model."""
        return [self.models[model] for model in np.flatnonzero(cells.any(axis=0))]

    def describe(self, task: int) -> str:
        return describe_task(self.tasks, task)

    def rows(self, combined: Floats) -> pl.DataFrame:
        """Hubverse rows for `combined`, which is by task and id. Tasks that are NaN get none."""
        if self.output_type == "pmf":
            # Targets differ in their classes, and no probability may leak to another target's.
            combined = np.where(self.asked, combined, 0)
            combined = combined / np.maximum(combined.sum(axis=1, keepdims=True), 1e-300)
        task, component = np.nonzero(self.asked & ~np.isnan(combined))
        return self.tasks[task].with_columns(
            pl.lit(self.output_type).alias(OUTPUT_TYPE),
            self.ids.gather(component).alias(OUTPUT_ID),
            pl.Series(VALUE, combined[task, component]),
        )

    def alert_missing_levels(self) -> None:
        """Name each model that gave only some of the levels that others gave for a task."""
        partial = (self.given > 0) & (self.given < self.asked.sum(axis=1, keepdims=True))
        for model in np.flatnonzero(partial.any(axis=0)):
            tasks = np.flatnonzero(partial[:, model])
            absent = self.asked[tasks[0]] & np.isnan(self.forecasts[tasks[0], :, model])
            alert(
                "missing_levels",
                f"Model {self.models[model]!r} lacks levels in {len(tasks):,} of its tasks, such "
                f"as {listing(self.ids.filter(pl.Series(absent)))} for {self.describe(tasks[0])}.",
                expert=self.models[model],
            )


def describe_task(tasks: pl.DataFrame, row: int) -> str:
    ids = tasks.row(int(row), named=True).items()
    return ", ".join(
        f"{name} {value}" for name, value in ids if value is not None and name != ROUND
    )


def read_hub(
    long: LongTable,
    output_type: str,
    ids: Sequence[float | str] = (),
    *,
    outcome: str | None = None,
    known: str | None = None,
) -> Hub:
    """Gather rows that are all of `output_type`.

    `ids` are the levels, classes or thresholds, if they are fixed already. The columns `outcome`
    and `known`, if the table has them, travel with their task but are not task ids.
    """
    carried = [name for name in (outcome, known) if name]
    keys = [name for name in task_ids(long.frame.columns) if name not in carried]
    tasks = group_rows(long.frame.select(keys))
    names, models = long.names(MODEL)
    found, components = _ids(long, output_type, ids)
    values = long.numbers(VALUE)
    axes = [(tasks.codes, len(tasks.first)), (components, len(found)), (models, len(names))]
    forecasts = long.scatter(values, axes, "Keep one of them.")
    absent = np.isnan(forecasts)
    if output_type == "pmf":
        _check_probabilities(long, values, np.nansum(forecasts, axis=1)[tasks.codes, models])
        forecasts[absent & ~absent.all(axis=1, keepdims=True)] = 0
    rows = long.frame.select(*keys, *carried)[long.rows_giving(outcome, tasks)]
    return Hub(output_type, rows, forecasts, names, found, np.asarray(~absent.all(axis=2)))


def as_levels(ids: pl.Series) -> pl.Series:
    """Quantile levels as numbers; null where a cell is none."""
    ids = ids if ids.dtype.is_numeric() else ids.cast(pl.String)
    return ids.cast(pl.Float64, strict=False).round(LEVEL_DECIMALS)


def _ids(
    long: LongTable, output_type: str, fixed: Sequence[float | str]
) -> tuple[pl.Series, Indices]:
    """The levels or classes in order, and each row's place among them."""
    column = long.frame[OUTPUT_ID]
    if output_type in POINTS:
        return pl.Series([None]), np.zeros(len(column), np.uint32)
    ids, codes = _distinct(column)

    def refuse(wrong: pl.Series, cause: str) -> None:
        if wrong.any():
            raise long.refusal(int(wrong.to_numpy()[codes].argmax()), OUTPUT_ID, cause)

    if output_type == "quantile":
        ids = as_levels(ids)
        inside = ids.is_between(0, 1, closed="none").fill_null(False)
        refuse(~inside, "is not a quantile level between 0 and 1")
    else:
        refuse(ids.is_null(), "is not a class")
        ids = spelled_like(ids, map(str, fixed)) if fixed else _spelled_alike(ids)
    ordered = list(fixed) or ids.unique().sort().to_list()
    index = {each: place for place, each in enumerate(ordered)}
    places = pl.Series([index.get(each) for each in ids], dtype=pl.UInt32)
    refuse(places.is_null(), f"is not one of this job's {listing(ordered, 25)}")
    return pl.Series(ordered), places.to_numpy()[codes]


def _distinct(column: pl.Series) -> tuple[pl.Series, Indices]:
    """A column's few distinct values, and each row's place among them."""
    if column.dtype == pl.String and not column.has_nulls():
        values = column.unique().sort()
        return values, column.cast(pl.Enum(values)).to_physical().cast(pl.UInt32).to_numpy()
    groups = group_rows(column.to_frame())
    return column.gather(groups.first), groups.codes


def _spelled_alike(classes: pl.Series) -> pl.Series:
    """One spelling for each class, where one team writes 1 and another 1.0."""
    text = classes.cast(pl.String)
    short = text.str.strip_suffix(".0")
    return short.zip_with(short.is_in(text.to_list()), text)


def _check_probabilities(long: LongTable, values: Floats, totals: Floats) -> None:
    """`totals` holds, for each row, the sum of its model's probabilities for its task."""
    if (outside := (values < 0) | (values > 1)).any():
        raise long.refusal(int(outside.argmax()), VALUE, "is not a probability")
    if (off := (np.abs(totals - 1) > SUM_TOLERANCE) & ~np.isnan(values)).any():
        row = int(off.argmax())
        cause = f"is one of a task's probabilities that sum to {totals[row]:g}, not 1"
        raise long.refusal(row, VALUE, cause)
