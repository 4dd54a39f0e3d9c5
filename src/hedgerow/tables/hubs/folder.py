"""A hub's model-output files as one table."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.hubs.columns import (
    END_COLUMNS,
    HORIZON,
    ISSUED_COLUMNS,
    MODEL,
    VALUE,
    is_hub,
    spelled_like,
    standard_names,
)
from hedgerow.tables.hubs.config import HubConfig, hub_root, read_json
from hedgerow.tables.long import LongTable

SUFFIXES = (".csv", ".parquet", ".arrow")
_TYPES: dict[str, pl.DataType] = {
    VALUE: pl.Float64(),
    HORIZON: pl.Int32(),
    **dict.fromkeys((*END_COLUMNS, *ISSUED_COLUMNS), pl.Date()),
}


@dataclass(frozen=True)
class ModelFile:
    """One model's submission to one round."""

    path: Path
    model: str
    round: str


Frames = list[tuple[ModelFile, pl.DataFrame]]


def output_folder(folder: Path) -> Path:
    """The hub's model-output folder, if `folder` is not that already."""
    root = hub_root(folder)
    inner = folder / read_json(root, "admin.json").get("model_output_dir", "model-output")
    return inner if inner.is_dir() else folder


def list_model_files(folder: Path) -> list[ModelFile]:
    """Every `<model_id>/<round_id>-<model_id>` file of a model-output folder, or of its hub."""
    folder = output_folder(folder)
    # macOS leaves a hidden "._" twin beside each file that it copies or zips.
    files = [
        ModelFile(path, path.parent.name, path.name.rpartition(ending)[0])
        for path in sorted(folder.glob("*/[!.]*"))
        if path.suffix in SUFFIXES and (ending := f"-{path.parent.name}.") in path.name
    ]
    if not files:
        raise HedgerowError(
            f"Folder {str(folder)!r} holds no model output: files named "
            "<model_id>/<round_id>-<model_id>.csv or .parquet."
        )
    return files


def read_model_files(files: Sequence[ModelFile], config: HubConfig | None) -> LongTable:
    """The files' rows with their `model_id`, spelled and typed as the hub's `config` has them."""
    own = config.spelling if config else {}
    # Teams order and type their columns as they please. Files that agree are converted together.
    alike: dict[frozenset[Any], Frames] = {}
    for file, frame in zip(files, in_threads(read_file, [f.path for f in files]), strict=True):
        if not is_hub(frame.columns):
            raise HedgerowError(
                f"{str(file.path)!r} is not hubverse model output: it has {listing(frame.columns)}."
            )
        own = own or standard_names(frame.columns)
        names = standard_names(frame.columns, own)
        frame.columns = [*names.values()]
        alike.setdefault(frozenset(frame.schema.items()), []).append((file, frame))
    # Where they still differ, as numbers in one file and text in another, text holds both.
    models = pl.Enum(sorted({file.model for file in files}))
    frames = [_collected(each, models, config) for each in alike.values()]
    table = pl.concat(frames, how="diagonal_relaxed")
    return LongTable(table, files=_starts([file for each in alike.values() for file in each]))


def in_threads(read: Callable[[Path], pl.DataFrame], paths: Sequence[Path]) -> list[pl.DataFrame]:
    with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
        return list(threads.map(read, paths))


def read_file(path: Path) -> pl.DataFrame:
    """A file in one of the hubverse's formats. A CSV file's cells stay text."""
    try:
        if path.suffix == ".csv":
            return pl.read_csv(path, infer_schema=False, null_values=["NA", ""], glob=False)
        if path.suffix == ".parquet":
            return pl.read_parquet(path, glob=False, hive_partitioning=False)
        return pl.read_ipc(path.read_bytes())
    except (OSError, pl.exceptions.PolarsError) as error:
        raise HedgerowError(f"Cannot read {str(path)!r}: {str(error).splitlines()[0]}") from None


def _starts(files: Frames) -> list[tuple[int, str]]:
    starts = accumulate((len(frame) for _, frame in files), initial=0)
    return [(start, file.path.name) for start, (file, _) in zip(starts, files, strict=False)]


def _collected(files: Frames, names: pl.Enum, config: HubConfig | None) -> pl.DataFrame:
    long = LongTable(pl.concat((frame for _, frame in files), how="diagonal"), files=_starts(files))
    models = pl.Series(MODEL, [file.model for file, _ in files], names)
    file_of_row = np.repeat(np.arange(len(files)), [len(frame) for _, frame in files])
    types = dict(_TYPES)
    if config:
        types |= {name: config.schema[name] for name in config.spelling}
    columns = [
        _typed(long, name, types[name], config) if name in types else long.frame[name]
        for name in long.frame.columns
        if name != MODEL
    ]
    return pl.DataFrame([*columns, models.gather(file_of_row)])


def _typed(long: LongTable, name: str, dtype: pl.DataType, config: HubConfig | None) -> pl.Series:
    column = long.frame[name]
    if dtype == pl.String:
        return spelled_like(column, config.keys_of(name) if config else ())
    if dtype == column.dtype and name != VALUE:
        return column
    if dtype.is_numeric():
        return pl.Series(name, long.numbers(name), nan_to_null=True).cast(dtype, strict=False)
    if column.dtype.is_temporal():
        return column.cast(dtype)
    dates = column.cast(pl.String).str.to_date("%Y-%m-%d", strict=False)
    if (wrong := dates.is_null() & column.is_not_null()).any():
        raise long.refusal(wrong.arg_true()[0], name, "is not a date such as 2024-11-23")
    return dates


def rounds_of_rows(long: LongTable, files: Sequence[ModelFile]) -> pl.Series:
    """For each row that `read_model_files` returned, the round in its file's name."""
    named = {file.path.name: file.round for file in files}
    starts, names = zip(*long.files, strict=True)
    rounds = pl.Series([named[name] for name in names], dtype=pl.Enum(sorted({*named.values()})))
    return rounds.gather(np.repeat(np.arange(len(names)), np.diff([*starts, len(long.frame)])))
