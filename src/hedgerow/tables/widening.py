"""A long table, with a row for each model or quantile level, as a wide one and back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hedgerow._util.arrays import Floats
from hedgerow._util.names import OUTPUT, quantile_name
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.choosing import find_experts
from hedgerow.tables.columns import VALUE_NAMES, Columns, parse_columns, quantile_in
from hedgerow.tables.frames import TEXT, Frame, as_text, is_opaque
from hedgerow.tables.long import Groups, Indices, LongTable, first_column, group_rows

_MODELS = ("model_id", "model", "expert", ".model", ".model_desc", "model_name")
_LEVELS = ("quantile", "quantiles", "quantile_level", "percentile", "q", "tau", "level", "prob")
_POINT_LEVELS = {"": None, "mean": None, "point": None, "na": None, "median": 0.5}
# fable writes a distribution, such as N(5, 2), under the outcome's name.
_DISTRIBUTION = r"^\w+[(\[].*[)\]]$"
_FOLD = ".id"


@dataclass(frozen=True)
class LongLayout:
    """The columns that say whose forecast a row holds and of which level, and those of values."""

    model: str | None
    level: str | None
    value: str | None
    parts: Columns
    """All the columns of values: `value`, its quantiles, or else one for each model."""

    @property
    def names(self) -> list[str]:
        return [name for name in (self.model, self.level) if name]


def long_layout(frame: Frame, keys: Sequence[str], taken: Collection[str]) -> LongLayout | None:
    """How a table is long, if it is. Columns that are `taken` have another role."""
    model = first_column(frame, _MODELS, taken)
    model = model if model and frame[model].dtype in TEXT else None
    level = first_column(frame, _LEVELS, taken)
    if not model and not level:
        return None

    def repeats(names: Sequence[str]) -> bool:
        return bool(keys) and pl.DataFrame(frame[name] for name in names).is_duplicated().any()

    if level and not _holds_levels(frame[level], repeats([*keys, *filter(None, [model])])):
        level = None
    free = [name for name in frame.names if name not in taken and name not in (model, level)]
    columns = parse_columns(free, classes=False)
    value = first_column(frame, VALUE_NAMES, taken)
    if model:
        parts = [n for n, part in columns.compound.items() if part.quantile and not level]
        parts = [n for n in parts if value is None or columns.part(n).expert == value]
        values = [value, *parts] if value else parts
        others = [n for n in free if n not in values and not columns.part(n).aside]
        wide = any(frame[name].dtype.is_numeric() for name in others) and not repeats(keys)
        if values and not wide and (value or len({columns.part(n).expert for n in parts}) == 1):
            return LongLayout(model, level, value, columns.without({*free} - {*values}))
    return (
        LongLayout(None, level, None, find_experts(frame, columns, None, ())[0]) if level else None
    )


def _holds_levels(column: pl.Series, repeats: bool) -> bool:
    """Without rows that repeat, only a column that is called a quantile is one."""
    if is_opaque(column) or not (repeats or column.name.lower().startswith(("quantile", "perc"))):
        return False
    cells = [_cell(cell) for cell in as_text(column.unique().head(1000))]
    levels = [quantile_in(cell) for cell in cells if cell not in _POINT_LEVELS]
    if column.name.lower() in ("level", "prob") and not all("." in c for c in cells if c):
        return False  # such as a hierarchy's level, or an interval's
    return bool(levels) and None not in levels


def _cell(cell: str | None) -> str:
    return (cell or "").strip().lower()


@dataclass(frozen=True)
class Widened:
    """A wide table with a row for each task: a series, a time and a time of issue."""

    frame: Frame
    forecasts: list[str]
    source: Frame
    layout: LongLayout
    kept: list[str]
    tasks: Groups
    levels: Floats
    """For each row of `source`; 0 where it holds a point forecast."""

    def __call__(self, result: Any) -> Any:
        """The combination as quantiles came: a row for each task and level."""
        settings, layout = result.settings, self.layout
        if settings.quantiles:
            given = dict(zip(settings.quantiles, result.forecast.T, strict=True))
        else:
            ends = zip(settings.ends, result.intervals.values(), strict=True)
            given = {0.0: result.forecast, 0.5: result.forecast, **dict(ends)}
        values = np.full(len(self.levels), np.nan)
        for level, column in given.items():
            rows = np.flatnonzero(self.levels == round(level, 9))
            values[rows] = column[self.tasks.codes[rows]]
        if not layout.model or not layout.value:
            return self.source.extended({OUTPUT: values})
        first = group_rows(pl.DataFrame({"task": self.tasks.codes, "level": self.levels})).first
        own = {layout.model: np.full(len(first), OUTPUT, object), layout.value: values[first]}
        used = {*self.kept, *layout.names, layout.value}
        keep = [name for name in self.source.names if name in used]
        return Frame(self.source.table.rows(first.astype(np.int64))).extended(own, keep)


def widen(
    frame: Frame, layout: LongLayout, keys: Sequence[str], facts: Sequence[str], target: str | None
) -> Widened:
    """`facts` are the further columns to keep, on which a task's rows must agree."""
    if target and frame[target].dtype in TEXT and _is_distribution(frame[target]):
        target = None
    kept = list(dict.fromkeys([*keys, *filter(None, [target]), *facts]))
    needed = dict.fromkeys([*kept, *layout.names, *layout.parts.names])
    long = LongTable(pl.DataFrame([frame[name] for name in needed]))
    tasks = group_rows(long.frame.select(keys))
    models, of_row = long.names(layout.model) if layout.model else ([""], _zeros(len(frame)))
    levels, level_of_row = _levels(frame, layout.level)
    hint = f"If {listing(keys)} cannot tell them apart, name a `series` or `issued` column."
    axes = [(tasks.codes, len(tasks.first)), (level_of_row, len(levels)), (of_row, len(models))]
    forecasts: dict[str, Floats] = {}
    for column in layout.parts.names:
        part, values = layout.parts.part(column), long.scatter(long.numbers(column), axes, hint)
        spelling = "{}-q-{0%}" if layout.level else part.spelling
        for place, model in enumerate(models):
            for index, level in enumerate(levels):
                name, quantile = model or column, level or part.quantile
                cells = values[:, index, place]
                if not layout.level or not np.isnan(cells).all():
                    forecasts[quantile_name(quantile, spelling, name) if quantile else name] = cells
    if taken := [name for name in forecasts if name in kept]:
        raise HedgerowError(f"Model {listing(taken)} has the name of a column. Rename one of them.")
    for name in facts:
        long.rows_giving(name, tasks)
    rows = Frame(frame.table.rows(long.rows_giving(target, tasks).astype(np.int64)))
    wide = Frame(rows.extended(forecasts, kept))
    return Widened(wide, [*forecasts], frame, layout, kept, tasks, np.array(levels)[level_of_row])


def refuse_untimed_folds(frame: Frame, series: Sequence[str], time: Sequence[str]) -> None:
    """fable numbers its folds, and does not say when each was forecast."""
    if _FOLD not in frame.names:
        return
    rows = pl.DataFrame([frame[name] for name in dict.fromkeys([_FOLD, *series, *time])]).unique()
    if rows.select(_FOLD, *series).is_duplicated().any():
        raise HedgerowError(
            f"Each {_FOLD!r} forecasts several times at once. Say when: add each fold's last time "
            "of training as a column `cutoff`, or pass `block` if the folds do not overlap."
        )


def _is_distribution(column: pl.Series) -> bool:
    return as_text(column.head(50)).str.contains(_DISTRIBUTION).any()


def _zeros(count: int) -> Indices:
    return np.zeros(count, np.uint32)


def _levels(frame: Frame, name: str | None) -> tuple[list[float], Indices]:
    """The distinct levels, with 0 for a point forecast, and each row's index among them."""
    if name is None:
        return [0.0], _zeros(len(frame))
    groups = group_rows(frame[name].to_frame())
    cells = map(_cell, as_text(frame[name].gather(groups.first)))
    found = [_POINT_LEVELS.get(cell) or quantile_in(cell) or 0.0 for cell in cells]
    levels, places = np.unique(found, return_inverse=True)
    return levels.tolist(), places.astype(np.uint32)[groups.codes]
