"""A hub on disk: its model-output files as one table, and the limits it sets on values."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgerow._arrays import Flags, Floats
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.hub import HORIZON, ISSUED_COLUMNS, MODEL, VALUE, is_hub
from hedgerow.tables.long import LongTable

_SUFFIXES = (".csv", ".parquet", ".arrow")
_TYPES: dict[str, pl.DataType] = {
    VALUE: pl.Float64(),
    HORIZON: pl.Int32(),
    **dict.fromkeys(("target_end_date", "target_date", *ISSUED_COLUMNS), pl.Date()),
}


def _output_folder(folder: Path) -> Path:
    inner = folder / "model-output"
    return inner if inner.is_dir() else folder


def read_model_output(folder: Path) -> LongTable:
    """Every `<model_id>/<round_id>-<model_id>` file of a model-output folder, or of its hub."""
    folder = _output_folder(folder)
    paths = [
        path
        for path in sorted(folder.glob("*/*"))
        if path.suffix in _SUFFIXES and f"-{path.parent.name}." in path.name
    ]
    if not paths:
        raise HedgerowError(
            f"Folder {str(folder)!r} holds no model output: files named "
            "<model_id>/<round_id>-<model_id>.csv or .parquet."
        )
    frames = [_read_submission(path) for path in paths]
    starts = np.cumsum([0, *map(len, frames)]).tolist()
    files = [(start, path.name) for start, path in zip(starts, paths, strict=False)]
    # Teams order and type their columns as they please; text holds whatever they disagree on.
    types: dict[str, set[pl.DataType]] = {}
    for frame in frames:
        for name, dtype in frame.schema.items():
            types.setdefault(name, set()).add(dtype)
    mixed = [name for name, found in types.items() if len(found) > 1]
    if mixed:
        as_text = pl.selectors.by_name(mixed, require_all=False).cast(pl.String)
        frames = [frame.with_columns(as_text) for frame in frames]
    return LongTable(pl.concat(frames, how="diagonal"), files=files)


def _read_submission(path: Path) -> pl.DataFrame:
    try:
        if path.suffix == ".csv":
            frame = pl.read_csv(path, infer_schema=False, null_values=["NA", ""], glob=False)
        elif path.suffix == ".parquet":
            frame = pl.read_parquet(path, glob=False, hive_partitioning=False)
        else:
            frame = pl.read_ipc(path.read_bytes())
    except (OSError, pl.exceptions.PolarsError) as error:
        raise HedgerowError(f"Cannot read {str(path)!r}: {str(error).splitlines()[0]}") from None
    if not is_hub(frame.columns):
        raise HedgerowError(
            f"{str(path)!r} is not hubverse model output: it has {listing(frame.columns)}."
        )
    long = LongTable(frame, files=[(0, path.name)])
    typed = (_typed(long, name) for name in frame.columns if name in _TYPES)
    return frame.with_columns(*typed, pl.lit(path.parent.name).alias(MODEL))


def _typed(long: LongTable, name: str) -> pl.Series:
    column, dtype = long.frame[name], _TYPES[name]
    if dtype.is_numeric():
        return pl.Series(name, long.numbers(name), nan_to_null=True).cast(dtype, strict=False)
    if column.dtype.is_temporal():
        return column.cast(dtype)
    dates = column.cast(pl.String).str.to_date("%Y-%m-%d", strict=False)
    if (wrong := dates.is_null() & column.is_not_null()).any():
        raise long.refusal(wrong.arg_true()[0], name, "is not a date such as 2024-11-23")
    return dates


@dataclass(frozen=True)
class ValueLimits:
    """What a hub's tasks.json demands of the values of some targets (of all, if none is named)."""

    targets: list[str]
    whole: bool
    minimum: float
    maximum: float

    def rows_of(self, tasks: pl.DataFrame) -> Flags:
        if not self.targets or "target" not in tasks.columns:
            return np.ones(len(tasks), bool)
        return tasks["target"].cast(pl.String).is_in(self.targets).fill_null(False).to_numpy()

    def impose(self, tasks: pl.DataFrame, values: Floats) -> None:
        """Clip and round `values` in place, which keeps quantiles in order."""
        rows = self.rows_of(tasks)
        inside = values[rows].clip(self.minimum, self.maximum)
        values[rows] = inside.round() if self.whole else inside


def read_value_limits(folder: Path, output_type: str) -> list[ValueLimits]:
    """The limits in the hub-config beside a model-output folder; none if there is no such file."""
    path = _output_folder(folder).resolve().parent / "hub-config" / "tasks.json"
    if not path.is_file():
        return []
    try:
        rounds = json.loads(path.read_text(encoding="utf-8"))["rounds"]
        return [
            _limits(task["task_ids"].get("target", {}), task["output_type"][output_type]["value"])
            for entry in rounds
            for task in entry["model_tasks"]
            if output_type in task["output_type"]
        ]
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise HedgerowError(f"Cannot read the hub's tasks from {str(path)!r}: {error!r}.") from None


def _limits(target: dict[str, Any], value: dict[str, Any]) -> ValueLimits:
    return ValueLimits(
        [*(target.get("required") or ()), *(target.get("optional") or ())],
        value["type"] == "integer",
        float(value.get("minimum", -np.inf)),
        float(value.get("maximum", np.inf)),
    )
