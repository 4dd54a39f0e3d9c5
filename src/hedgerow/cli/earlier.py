"""Keep what an earlier run wrote for the rows that the state has since forgotten."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from hedgerow.errors import HedgerowError
from hedgerow.result import Result
from hedgerow.tables.files import read_table
from hedgerow.tables.frames import Frame
from hedgerow.tables.hub import OUTPUT_ID, task_ids
from hedgerow.tables.times import read_times


def with_earlier_values(
    table: pl.DataFrame, columns: Sequence[str], path: str, result: Result, time_format: str | None
) -> pl.DataFrame:
    """One of `result`'s tables, with `columns` of its skipped rows as the old file has them."""
    if not result.skipped.any() or not Path(path).is_file():
        return table
    settings = result.settings
    names = [*settings.pool, *settings.series]

    def keys_of(rows: pl.DataFrame, times: Sequence[Sequence[str]]) -> pl.DataFrame:
        """What identifies a row, in a form that does not depend on the file's format."""
        frame = Frame(rows)
        parts = [frame[frame.require(name, "key")].cast(pl.String) for name in names]
        for time in times:
            pieces = [frame[frame.require(name, "time")] for name in time]
            parts.append(pl.Series(read_times(pieces, time_format, result.job.time_format).ticks))
        keys = pl.DataFrame({str(place): part for place, part in enumerate(parts)})
        # The hour that repeats when clocks go back has each key twice.
        return keys.with_columns(occurrence=pl.int_range(pl.len()).over(keys.columns))

    issued = Frame(table).find(settings.issued) if settings.issued else None
    times = [settings.time, [issued]] if issued else [settings.time]
    try:
        old = read_table(path, text=names)
        old_keys = keys_of(old, times)
    except HedgerowError:
        return table  # The file is no earlier output of this job.
    keys = keys_of(table, times)
    found = keys.join(old_keys.with_row_index(), keys.columns, "left", maintain_order="left")
    places = found["index"].set(pl.Series(~result.skipped), None)
    return table.with_columns(
        pl.coalesce(old[name].gather(places), name)
        for name in columns
        if name in old and name in table
    )


def with_earlier_tasks(submission: pl.DataFrame, path: str, result: Result) -> pl.DataFrame:
    """A hub's rows, which lack the skipped tasks, after those that the old file has for them."""
    if not result.skipped.any() or not Path(path).is_file() or result.frame is None:
        return submission
    ids = task_ids(submission.columns)
    try:
        old = read_table(path, text=[*ids, OUTPUT_ID])
    except HedgerowError:
        return submission
    if old.columns != submission.columns:
        return submission
    skipped = pl.DataFrame(result.frame[name] for name in ids).filter(result.skipped)
    as_text = [pl.col(name).cast(pl.String) for name in ids]
    kept = old.join(skipped, on=as_text, how="semi", nulls_equal=True, maintain_order="left")
    return pl.concat([kept, submission], how="vertical_relaxed")
