"""A hub's target data: finding it, and wording it as the forecasts are worded."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from hedgerow._engine.workers import on_threads
from hedgerow._job.inputs import is_path
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.hubs.columns import (
    HORIZON,
    ORACLE,
    OUTCOME,
    OUTPUT_ID,
    OUTPUT_TYPE,
    TARGET,
    VALUE,
    VERSION,
    spelled_like,
    standard_names,
)
from hedgerow.tables.hubs.config import HubConfig
from hedgerow.tables.hubs.dates import as_dates, date_column, is_weeks, read_calendar
from hedgerow.tables.hubs.folder import SUFFIXES, read_file
from hedgerow.tables.hubs.tasks import Hub
from hedgerow.tables.long import LongTable
from hedgerow.tables.settling import as_polars
from hedgerow.tables.truth import blaming_truth

OUTCOME_COLUMNS = ("y", OUTCOME, ORACLE, VALUE)
_NUMERIC_TYPES = ["quantile", "mean", "median", "sample"]
_EMPTY_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def find_target_data(root: Path) -> list[pl.DataFrame]:
    """The hub's time series and then its oracle output, as far as it has them."""
    folder = root / "target-data"
    tables = []
    for name in ("time-series", "oracle-output"):
        paths = (folder / f"{name}{suffix}" for suffix in ("", *SUFFIXES[::-1]))
        if path := next(filter(Path.exists, paths), None):
            tables.append(read_partitions(path) if path.is_dir() else read_file(path))
    return tables or _find_by_columns(folder)


def _find_by_columns(folder: Path) -> list[pl.DataFrame]:
    """The files of a hub that names them in its own way: one file, or one for each target."""
    found = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix in SUFFIXES:
            table = read_file(path)
            table = table.rename(standard_names(table.columns))
            if {*OUTCOME_COLUMNS} & {*table.columns} and date_column(table, (), VERSION):
                found[path.name] = table
    targets = [table[TARGET].unique().to_list() for table in found.values() if TARGET in table]
    every = [target for each in targets for target in each]
    if len(found) > 1 and (len(targets) < len(found) or len({*every}) < len(every)):
        raise HedgerowError(
            f"{str(folder)!r} has no time-series or oracle-output, and any of {listing(found)} "
            "may hold the outcomes. Name one as truth (--truth)."
        )
    return list(found.values())


def read_partitions(folder: Path) -> pl.DataFrame:
    """The files under a folder as one table, in which a folder `as_of=2025-01-04` is a column."""
    paths = [path for path in sorted(folder.rglob("[!._]*")) if path.suffix in SUFFIXES]
    if not paths:
        raise HedgerowError(f"Folder {str(folder)!r} holds no .csv, .parquet or .arrow file.")
    frames = []
    for path, frame in zip(paths, on_threads(read_file, paths), strict=True):
        parts = (unquote(part).partition("=") for part in path.relative_to(folder).parent.parts)
        frames.append(
            frame.with_columns(
                pl.lit(None if value == _EMPTY_PARTITION else value, pl.String).alias(name)
                for name, sign, value in parts
                if sign and name not in frame
            )
        )
    return pl.concat(frames, how="diagonal_relaxed")


def read_truth(truth: Any, ids: Sequence[str]) -> pl.DataFrame:
    """A table, a file or a folder of partitions, with its columns named as the task `ids` are."""
    is_folder = is_path(truth) and Path(truth).is_dir()
    table = read_partitions(Path(truth)) if is_folder else as_polars(truth, ids)
    return table.rename(standard_names(table.columns, ids))


def with_time(
    truth: pl.DataFrame, time: str, config: HubConfig | None, named: str | None = None
) -> pl.DataFrame:
    """The truth with its dates in the column `time`. `named` may say where it has them."""
    found = date_column(truth, (named, time, config.date_column if config else None), VERSION)
    if HORIZON in truth and time not in truth:
        # Oracle output may date an outcome as the forecasts do, by its round and horizon.
        calendar = read_calendar(truth, config, None, None)
        if found in (None, calendar.issued) and calendar.time in calendar.derived:
            return truth.with_columns(calendar.derived[calendar.time].alias(time))
    if found is None:
        raise HedgerowError(
            f"In the truth: which of {listing(truth.columns, 25)} is the date of an outcome? "
            "Name it as date_col in hub-config/target-data.json, or for `combine` as --time."
        )
    dates = truth[found]
    return truth.with_columns((as_dates(dates) if is_weeks(dates) else dates).alias(time))


def as_of_deadline(truth: pl.DataFrame, config: HubConfig | None) -> pl.DataFrame:
    """Date each version by the first round's date that could use it.

    A round is often dated some days after its deadline, and knows nothing published in between.
    """
    early = -min(task.due for task in config.tasks) if config else 0
    if early <= 0 or VERSION not in truth:
        return truth
    with blaming_truth():
        return truth.with_columns(as_dates(truth[VERSION]).dt.offset_by(f"{early}d"))


def outcomes_for(hub: Hub, truth: pl.DataFrame, column: str) -> tuple[LongTable, str]:
    """The rows of the truth that settle `hub`, and their outcomes' column, by default `column`."""
    keys = [name for name in hub.tasks.columns if name in truth]
    truth = truth.with_columns(
        spelled_like(truth[name], hub.tasks[name].unique().drop_nulls())
        for name in keys
        if truth[name].dtype == hub.tasks[name].dtype == pl.String
    )
    if ORACLE not in truth:
        return LongTable(truth), column
    # Oracle output has one version, so its date says nothing of when outcomes were known.
    long = LongTable(truth.drop(VERSION, strict=False))
    by_id = hub.output_type in ("pmf", "cdf")
    if OUTPUT_TYPE in truth:
        suited = [hub.output_type] if by_id else _NUMERIC_TYPES
        long = long.keep(truth[OUTPUT_TYPE].cast(pl.String).is_in(suited).fill_null(False))
    if not by_id:
        return long, ORACLE
    if OUTPUT_ID not in truth:
        raise HedgerowError(f"In the truth: oracle output needs {OUTPUT_ID!r} to settle classes.")
    with blaming_truth():
        long = long.keep(pl.Series(long.numbers(ORACLE) == 1))
    classes = spelled_like(long.frame[OUTPUT_ID], hub.ids)
    return LongTable(long.frame.with_columns(classes), long.places), OUTPUT_ID
