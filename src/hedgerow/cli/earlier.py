"""Keep what an earlier run wrote for the rows that the state has since forgotten."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from hedgerow._api.result import Result
from hedgerow.errors import HedgerowError
from hedgerow.tables.files import read_table
from hedgerow.tables.frames import Frame
from hedgerow.tables.hubs.columns import OUTPUT_ID, task_ids
from hedgerow.tables.times import read_times
from hedgerow.tables.truth import respell


def with_earlier_values(
    table: pl.DataFrame, columns: Sequence[str], path: str, result: Result, time_format: str | None
) -> pl.DataFrame:
    """One of `result`'s tables, with `columns` of its skipped rows as the old file has them."""
    if not result._scored.skipped.any() or not Path(path).is_file():
        return table
    settings, new = result.settings, Frame(table)
    names = [*settings.pool, *settings.series]
    series = [new[new.require(name, "key")] for name in names]
    issued = new.find(settings.issued) if settings.issued else None
    times = [settings.time, [issued]] if issued else [settings.time]

    def keys_of(frame: Frame) -> pl.DataFrame:
        """What identifies a row, in a form that does not depend on the file's format."""
        parts = [respell(frame[frame.require(key.name, "key")], key) for key in series]
        for time in times:
            pieces = [frame[frame.require(name, "time")] for name in time]
            parts.append(
                pl.Series(read_times(pieces, time_format, result._scored.job.time_format).ticks)
            )
        keys = pl.DataFrame({str(place): part for place, part in enumerate(parts)})
        # The hour that repeats when clocks go back has each key twice.
        return keys.with_columns(occurrence=pl.int_range(pl.len()).over(keys.columns))

    try:
        old = read_table(path, text=names)
        old_keys = keys_of(Frame(old))
    except HedgerowError:
        return table  # The file is no earlier output of this job.
    keys = keys_of(new)
    found = keys.join(old_keys.with_row_index(), keys.columns, "left", maintain_order="left")
    places, skipped = found["index"], result._scored.skipped
    # A table with a row for each quantile level is longer than the list of skipped rows.
    places = places.set(pl.Series(~skipped), None) if len(skipped) == len(table) else places
    return table.with_columns(
        pl.coalesce(name, old[name].gather(places))
        for name in dict.fromkeys(columns)
        if name in old and name in table
    )


def with_earlier_tasks(submission: pl.DataFrame, path: str, result: Result) -> pl.DataFrame:
    """A hub's rows, which lack the skipped tasks, after those that the old file has for them."""
    if not result._scored.skipped.any() or not Path(path).is_file() or result._scored.frame is None:
        return submission
    ids = task_ids(submission.columns)
    skipped = pl.DataFrame(result._scored.frame[name] for name in ids).filter(
        result._scored.skipped
    )
    try:
        old = read_table(path, text=[*ids, OUTPUT_ID])
        if old.columns != submission.columns:
            return submission
        old = old.with_columns(respell(old[column.name], column) for column in skipped)
    except HedgerowError:
        return submission
    kept = old.join(skipped, on=ids, how="semi", nulls_equal=True, maintain_order="left")
    return pl.concat([kept, submission], how="vertical_relaxed")
