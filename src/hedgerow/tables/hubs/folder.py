"""A hub's model-output files as one table."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgerow._engine.workers import on_threads
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.hubs.columns import (
    END_COLUMNS,
    HORIZON,
    ISSUED_COLUMNS,
    MODEL,
    OUTPUT_TYPE,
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


@dataclass(frozen=True)
class _Rows:
    """The rows that are wanted of a file, which has `count` in all."""

    file: ModelFile
    frame: pl.DataFrame
    count: int
    places: pl.Series | None = None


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


def read_model_files(
    files: Sequence[ModelFile], config: HubConfig | None, sampled: Container[str] | None = None
) -> LongTable:
    """The files' rows with their `model_id`, spelled and typed as the hub's `config` has them.

    Samples can be most of a hub. If `sampled` is given, only those rounds' samples are kept.
    """
    own = config.spelling if config else standard_names(read_file(files[0].path).columns)
    types = dict(_TYPES) | ({name: config.schema[name] for name in own} if config else {})

    def read(file: ModelFile) -> _Rows:
        frame = read_file(file.path, types)
        if not is_hub(frame.columns):
            raise HedgerowError(
                f"{str(file.path)!r} is not hubverse model output: it has {listing(frame.columns)}."
            )
        frame.columns = [*standard_names(frame.columns, own).values()]
        if sampled is not None and file.round not in sampled:
            wanted = frame[OUTPUT_TYPE].cast(pl.String).ne_missing("sample")
            if not wanted.all():
                return _Rows(file, frame.filter(wanted), len(frame), wanted.arg_true())
        return _Rows(file, frame, len(frame))

    # Teams order and type their columns as they please. Files that agree are converted together.
    alike: dict[frozenset[Any], list[_Rows]] = {}
    for rows in on_threads(read, files):
        alike.setdefault(frozenset(rows.frame.schema.items()), []).append(rows)
    models = pl.Enum(sorted({file.model for file in files}))
    frames = [_collected(each, models, types, config) for each in alike.values()]
    # Where they still differ, as numbers in one file and text in another, text holds both.
    table = pl.concat(frames, how="diagonal_relaxed")
    return _numbered(table, [rows for each in alike.values() for rows in each])


def read_file(path: Path, types: Mapping[str, pl.DataType] | None = None) -> pl.DataFrame:
    """A file in one of the hubverse's formats. A CSV file's cells are text, or have `types`."""
    try:
        if path.suffix == ".parquet":
            return pl.read_parquet(path, glob=False, hive_partitioning=False)
        if path.suffix != ".csv":
            return pl.read_ipc(path.read_bytes())
        options: dict[str, Any] = {"infer_schema": False, "null_values": ["NA", ""], "glob": False}
        # Dates stay text: polars would read 12/10/24 as one without asking in which order.
        if numbers := {name: kind for name, kind in (types or {}).items() if kind.is_numeric()}:
            # A cell that is no number is read again as text, so that the refusal can name its row.
            with suppress(pl.exceptions.PolarsError):
                return pl.read_csv(path, schema_overrides=numbers, **options)
        return pl.read_csv(path, **options)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise HedgerowError(f"Cannot read {str(path)!r}: {str(error).splitlines()[0]}") from None


def _numbered(table: pl.DataFrame, files: Sequence[_Rows]) -> LongTable:
    """The `files`' rows, which can each be traced to their place in a file."""
    starts = [*accumulate((rows.count for rows in files[:-1]), initial=0)]
    places = None
    if any(rows.places is not None for rows in files):
        pieces = [
            start + (np.arange(rows.count) if rows.places is None else rows.places.to_numpy())
            for start, rows in zip(starts, files, strict=True)
        ]
        places = pl.Series(np.concatenate(pieces, dtype=np.uint32, casting="unsafe"))
    names = [rows.file.path.name for rows in files]
    return LongTable(table, places, [*zip(starts, names, strict=True)])


def _collected(
    files: Sequence[_Rows],
    names: pl.Enum,
    types: Mapping[str, pl.DataType],
    config: HubConfig | None,
) -> pl.DataFrame:
    long = _numbered(pl.concat((rows.frame for rows in files), how="diagonal"), files)
    models = pl.Series(MODEL, [rows.file.model for rows in files], names)
    file_of_row = np.repeat(np.arange(len(files)), [len(rows.frame) for rows in files])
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
    if dtype == column.dtype:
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
    firsts = starts if long.places is None else np.searchsorted(long.places.to_numpy(), starts)
    return rounds.gather(np.repeat(np.arange(len(names)), np.diff([*firsts, len(long.frame)])))
