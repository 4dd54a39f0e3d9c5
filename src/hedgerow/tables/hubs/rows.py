"""The rows of a hub's files that an ensemble can use, with their rounds and dates."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from hedgerow.alerts import alert
from hedgerow.errors import listing
from hedgerow.tables.hubs.columns import HORIZON, LOCATION, MODEL, ROUND, VALUE
from hedgerow.tables.hubs.config import HubConfig
from hedgerow.tables.hubs.dates import Calendar, as_dates, read_calendar
from hedgerow.tables.hubs.folder import ModelFile, read_model_files, rounds_of_rows
from hedgerow.tables.long import LongTable, group_rows


def read_rows(
    files: Sequence[ModelFile], config: HubConfig, round_id: str
) -> tuple[LongTable, Calendar]:
    """The hub's own columns, and each row's round and dates. Alerts are about `round_id`."""
    judged_by_samples = any(task.takes_only_samples for task in config.tasks)
    long = read_model_files(files, config, None if judged_by_samples else [round_id])
    # A round need not have the task ids that only other rounds use.
    absent = {name: kind for name, kind in config.schema.items() if name not in long.frame}
    table = long.frame.with_columns(pl.lit(None, kind).alias(name) for name, kind in absent.items())
    table = table.select(MODEL, *config.schema)
    calendar = read_calendar(table, config, None, None)
    table = table.with_columns(rounds_of_rows(long, files).alias(ROUND), **calendar.derived)
    long = replace(long, frame=table).keep(table[VALUE].is_not_null())
    return _rightly_dated(long, config, calendar, round_id), calendar


def _rightly_dated(
    long: LongTable, config: HubConfig, calendar: Calendar, round_id: str
) -> LongTable:
    """Leave out rows of another round than their file's, or with a horizon's date miscounted."""
    step = [
        ROUND,
        *(name for name in config.spelling if name not in (LOCATION, *calendar.redundant)),
    ]
    names = [MODEL, *step, config.round_column, calendar.issued, calendar.time]
    keys = long.frame.select(*dict.fromkeys(name for name in names if name in long.frame.columns))
    groups = group_rows(keys)
    found = keys[groups.first]
    wrong = pl.repeat(False, len(found), eager=True)

    def leave_out(rows: pl.Series, cause: str) -> pl.Series:
        models = found.filter(rows & ~wrong, pl.col(ROUND) == round_id)[MODEL].unique().sort()
        if len(models):
            alert("not_in_tasks", f"Left out rows of {listing(models)}: {cause}.")
        return wrong | rows

    if column := config.round_column:
        copied = found[column].cast(pl.String).ne_missing(found[ROUND].cast(pl.String))
        wrong = leave_out(copied, f"their {column} is not {round_id}")
    if calendar.issued and (time := calendar.time) and HORIZON in found:
        days = (as_dates(found[time]) - as_dates(found[calendar.issued])).dt.total_days()
        horizons = found[HORIZON].cast(pl.Float64, strict=False)
        # Hubs count horizons in their own ways, so most models decide, and plain counting in a tie.
        plain = ((days == horizons) | (days == 7 * horizons)).fill_null(False)
        votes = pl.len().over(*step, time) + plain / 2
        outvoted = found.select(votes.alias("votes"), *step).select(
            (pl.col("votes") < pl.max("votes").over(step)) & pl.col(HORIZON).is_not_null()
        )
        cause = f"their {time} is not the other models' for that horizon"
        wrong = leave_out(outvoted.to_series(), cause)
    return long.keep(~wrong.gather(groups.codes)) if wrong.any() else long
