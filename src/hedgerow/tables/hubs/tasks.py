"""Hubverse tables: model output as one row a task, and a combination as valid model output."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hedgerow._engine.advice import SUM_TOLERANCE
from hedgerow._util.arrays import Flags, Floats
from hedgerow.errors import HedgerowError, HedgerowWarning, listing
from hedgerow.tables.long import Indices, LongTable, group_rows
from hedgerow.tables.truth import VERSION, blaming_truth

MODEL, OUTPUT_TYPE, OUTPUT_ID, VALUE = "model_id", "output_type", "output_type_id", "value"
TARGET, HORIZON, ORACLE = "target", "horizon", "oracle_value"
ISSUED_COLUMNS = ("reference_date", "origin_date", "forecast_date", "nowcast_date")
# Those that can be combined, in order of preference.
OUTPUT_TYPES = ("quantile", "pmf", "median", "mean")
_TYPES_OF_LOSS = {
    "pinball": ("quantile",),
    "log": ("pmf",),
    "brier": ("pmf",),
    "square": ("mean", "median"),
}
# Teams compute their levels, so 0.15 also comes as 0.15000000000000002, or as a float32.
_LEVEL_DECIMALS = 6


def is_hub(columns: Sequence[str]) -> bool:
    """Whether these are the columns of hubverse model output."""
    return {OUTPUT_TYPE, OUTPUT_ID, VALUE} <= set(columns)


def task_ids(columns: Sequence[str]) -> list[str]:
    return [name for name in columns if name not in (MODEL, OUTPUT_TYPE, OUTPUT_ID, VALUE)]


@dataclass(frozen=True)
class Hub:
    """The model output of one output type."""

    output_type: str
    tasks: pl.DataFrame
    """One row a task: the task ids, as they came."""
    forecasts: Floats
    """By task, then level or class, then model; NaN where a model gave nothing."""
    models: list[str]
    ids: pl.Series
    """The levels in ascending order, or the classes, or one null."""
    asked: Flags
    """By task and id: whether any model forecast it."""
    schema: pl.Schema
    """The columns of a submission."""

    def submission(self, combined: Floats) -> pl.DataFrame:
        """Hubverse rows for `combined`, which is by task and id. Tasks that are NaN get none."""
        if self.output_type == "pmf":
            # Targets differ in their classes, and no probability may leak to another target's.
            combined = np.where(self.asked, combined, 0)
            combined = combined / np.maximum(combined.sum(axis=1, keepdims=True), 1e-300)
        task, component = np.nonzero(self.asked & ~np.isnan(combined))
        rows = self.tasks[task].with_columns(
            pl.lit(self.output_type).alias(OUTPUT_TYPE),
            self.ids.gather(component).alias(OUTPUT_ID),
            pl.Series(VALUE, combined[task, component]),
        )
        text_first = pl.String if not self.schema[OUTPUT_ID].is_numeric() else pl.Float64
        rows = rows.with_columns(pl.col(OUTPUT_ID).cast(text_first))
        return rows.select(pl.col(name).cast(dtype) for name, dtype in self.schema.items())


def read_hub(
    long: LongTable,
    *,
    time: Sequence[str],
    loss: str | None,
    output_type: str | None,
    ids: Sequence[float | str],
    target: str | None,
    known: str | None,
) -> Hub:
    """Gather the rows of `output_type`, or else of the type that suits the `loss` named.

    `ids` are the job's levels or classes, if it has them already. The columns `target` and
    `known`, if the table has them, travel with their task but are not task ids.
    """
    table = long.frame
    if MODEL not in table.columns:
        raise HedgerowError(
            f"Hubverse rows need a {MODEL!r} column to be combined. A single model's file has "
            "none: give the hub's model-output folder instead."
        )
    long, output_type = _of_one_type(long, output_type, loss)
    long = _with_times(long, time)
    carried = [name for name in (target, known) if name]
    keys = [name for name in task_ids(table.columns) if name not in carried]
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
    rows = long.frame.select(*keys, *carried)[long.rows_giving(target, tasks)]
    schema = table.drop(MODEL, *carried).schema
    schema[VALUE] = schema[VALUE] if schema[VALUE].is_float() else pl.Float64()
    return Hub(output_type, rows, forecasts, names, found, np.asarray(~absent.all(axis=2)), schema)


def _of_one_type(long: LongTable, wanted: str | None, loss: str | None) -> tuple[LongTable, str]:
    types = long.frame[OUTPUT_TYPE]
    uniform = not types.has_nulls() and (types == types[0]).all()
    present = sorted(map(str, types.head(1) if uniform else types.unique()))
    suited = _TYPES_OF_LOSS.get(loss, ("median", "mean")) if loss else OUTPUT_TYPES
    choices = (wanted,) if wanted else suited
    chosen = next((name for name in choices if name in present), None)
    if chosen is None:
        purpose = f"for {loss} loss" if loss and not wanted else "to combine"
        raise HedgerowError(
            f"No rows have an output type {purpose}: {listing(choices)}. "
            f"The table has {listing(present)}."
        )
    if uniform:
        return long, chosen
    left_out = [name for name in present if name != chosen]
    warnings.warn(
        f"Combined the {chosen!r} rows, and left out {listing(left_out)}. "
        "The loss chooses the output type; cdf and sample rows are never combined.",
        HedgerowWarning,
        stacklevel=2,
    )
    return long.keep((types == chosen).fill_null(False)), chosen


def _with_times(long: LongTable, time: Sequence[str]) -> LongTable:
    """Leave out targets that belong to no date, such as a season's peak."""
    dated = long.frame.select(pl.all_horizontal(pl.col(time).is_not_null())).to_series()
    if not dated.any():
        raise HedgerowError(f"No row to combine has a {listing(time)}.")
    if undated := len(dated) - int(dated.sum()):
        message = f"Left out {undated:,} rows that have no {listing(time)}."
        warnings.warn(message, HedgerowWarning, stacklevel=2)
    return long.keep(dated)


def _ids(
    long: LongTable, output_type: str, fixed: Sequence[float | str]
) -> tuple[pl.Series, Indices]:
    """The levels or classes in order, and each row's place among them."""
    column = long.frame[OUTPUT_ID]
    if output_type in ("mean", "median"):
        return pl.Series([None]), np.zeros(len(column), np.uint32)
    spellings = group_rows(column.to_frame())
    ids = column.gather(spellings.first)

    def refuse(wrong: pl.Series, cause: str) -> None:
        if wrong.any():
            raise long.refusal(spellings.first[wrong.arg_true()[0]], OUTPUT_ID, cause)

    if output_type == "pmf":
        ids = ids.cast(pl.String)
        refuse(ids.is_null(), "is not a class")
    else:
        ids = ids if ids.dtype.is_numeric() else ids.cast(pl.String)
        ids = ids.cast(pl.Float64, strict=False).round(_LEVEL_DECIMALS)
        inside = ids.is_between(0, 1, closed="none").fill_null(False)
        refuse(~inside, "is not a quantile level between 0 and 1")
    ordered = list(fixed) or ids.unique().sort().to_list()
    index = {each: place for place, each in enumerate(ordered)}
    places = pl.Series([index.get(each) for each in ids], dtype=pl.UInt32)
    refuse(places.is_null(), f"is not one of this job's {listing(ordered, 25)}")
    return pl.Series(ordered), places.to_numpy()[spellings.codes]


def _check_probabilities(long: LongTable, values: Floats, totals: Floats) -> None:
    """`totals` holds, for each row, the sum of its model's probabilities for its task."""
    if (outside := (values < 0) | (values > 1)).any():
        raise long.refusal(int(outside.argmax()), VALUE, "is not a probability")
    if (off := (np.abs(totals - 1) > SUM_TOLERANCE) & ~np.isnan(values)).any():
        row = int(off.argmax())
        cause = f"is one of a task's probabilities that sum to {totals[row]:g}, not 1"
        raise long.refusal(row, VALUE, cause)


def outcomes_for(output_type: str, truth: pl.DataFrame, target: str) -> tuple[LongTable, str]:
    """The rows of a hub's target data that settle `output_type`, and the target among them."""
    if ORACLE not in truth.columns:
        return LongTable(truth), target
    # Oracle output has one version, so its date says nothing of when outcomes were known.
    long = LongTable(truth.drop(VERSION, strict=False))
    if OUTPUT_TYPE in truth.columns:
        suited = ["pmf"] if output_type == "pmf" else ["quantile", "mean", "median", "sample"]
        long = long.keep(truth[OUTPUT_TYPE].cast(pl.String).is_in(suited).fill_null(False))
    if output_type != "pmf":
        return long, ORACLE
    with blaming_truth():
        return long.keep(pl.Series(long.numbers(ORACLE) == 1)), OUTPUT_ID
