"""A hub on disk: its model-output files as one table, and the limits it sets on values."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgerow._util.arrays import Flags, Floats
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.hubs.tasks import HORIZON, ISSUED_COLUMNS, MODEL, TARGET, VALUE, is_hub
from hedgerow.tables.long import LongTable

Files = list[tuple[Path, pl.DataFrame]]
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
    # macOS leaves a hidden "._" twin beside each file that it copies or zips.
    paths = [
        path
        for path in sorted(folder.glob("*/[!.]*"))
        if path.suffix in _SUFFIXES and f"-{path.parent.name}." in path.name
    ]
    if not paths:
        raise HedgerowError(
            f"Folder {str(folder)!r} holds no model output: files named "
            "<model_id>/<round_id>-<model_id>.csv or .parquet."
        )
    # Teams order and type their columns as they please. Files that agree are converted together.
    alike: dict[frozenset[Any], Files] = {}
    with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
        for path, frame in zip(paths, threads.map(_read_submission, paths), strict=True):
            alike.setdefault(frozenset(frame.schema.items()), []).append((path, frame))
    frames = [_collected(files) for files in alike.values()]
    # Where they still differ, as numbers in one file and text in another, text holds both.
    table = pl.concat(frames, how="diagonal_relaxed")
    return LongTable(table, files=_starts([file for files in alike.values() for file in files]))


def _starts(files: Files) -> list[tuple[int, str]]:
    starts = accumulate((len(frame) for _, frame in files), initial=0)
    return [(start, path.name) for start, (path, _) in zip(starts, files, strict=False)]


def _collected(files: Files) -> pl.DataFrame:
    long = LongTable(pl.concat((frame for _, frame in files), how="diagonal"), files=_starts(files))
    models = pl.Series(MODEL, [path.parent.name for path, _ in files], pl.Categorical)
    file_of_row = np.repeat(np.arange(len(files)), [len(frame) for _, frame in files])
    typed = (_typed(long, name) for name in long.frame.columns if name in _TYPES)
    return long.frame.with_columns(*typed, models.gather(file_of_row))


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
    return frame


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
        if not self.targets or TARGET not in tasks.columns:
            return np.ones(len(tasks), bool)
        return tasks[TARGET].cast(pl.String).is_in(self.targets).fill_null(False).to_numpy()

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
            _limits(task["task_ids"].get(TARGET, {}), task["output_type"][output_type]["value"])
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
