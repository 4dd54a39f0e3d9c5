"""`Result.evaluate`: a table of scores, overall or by groups of rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hedgerow._job.batch import SEPARATOR
from hedgerow._scores.errors import measure
from hedgerow._scores.scored_run import ScoredRun
from hedgerow._scores.totals import COMBINED, central_intervals
from hedgerow._util.arrays import Codes, Floats
from hedgerow._util.names import OUTPUT
from hedgerow._util.ticks import DATED
from hedgerow.errors import HedgerowError, unknown
from hedgerow.tables.frames import is_opaque, without_nan
from hedgerow.tables.libraries import from_pandas

_CALENDAR = ("year", "month", "weekday", "hour")
_BUILT_IN = ("series", "position", "horizon", *_CALENDAR)
_MOST_LINES = 50_000_000


def evaluate(scored: ScoredRun, by: Any) -> Any:
    sheet, experts = scored.sheet, scored.run.job.experts
    groups, keys = _groups(
        [_key(scored, each) for each in _listed(by, scored.count)], len(sheet.outcomes)
    )
    names, count = [OUTPUT, "mean", "median", *experts], max(len(keys), 1)
    if count * len(names) > _MOST_LINES:
        raise HedgerowError(
            f"by makes {count:,} groups, and the table would have over {_MOST_LINES:,} lines. "
            "Group by a column with fewer values."
        )
    relative = sheet.series_count > 1 and sheet.totals.experts.min() >= 0
    scores = measure(sheet.setup, sheet.parts, groups, sheet.column("series") if relative else None)
    if scored.settings.ends:
        scores |= _coverage(scored, groups)
    lines = np.flatnonzero(scores["rows"])
    group, forecaster = np.divmod(lines, len(names))
    kinds = ["combination", "baseline", "baseline", *["expert"] * len(experts)]
    columns = [
        pl.Series("forecaster", names).gather(forecaster),
        pl.Series("kind", kinds).gather(forecaster),
        *(pl.Series(name, each.ravel()[lines], nan_to_null=True) for name, each in scores.items()),
    ]
    table = pl.DataFrame(columns).cast({"rows": pl.Int64})
    # A user's column may share its name with one of the table's own.
    labels = [key.gather(group).alias(key.name + "_group" * (key.name in table)) for key in keys]
    table = pl.DataFrame([*labels, *table])
    return table if scored.frame is None else scored.frame.table.imitating(table, [])


def _listed(by: Any, rows: int) -> Sequence[Any]:
    if by is None:
        return []
    if isinstance(by, list | tuple) and all(isinstance(each, str) for each in by):
        names = list(dict.fromkeys(by))
        # Names are not repeated, and labels for the rows are.
        return [by] if len(by) == rows > len(names) else names
    return [by]


def _groups(keys: list[pl.Series], rows: int) -> tuple[Codes, pl.DataFrame]:
    """Each row's group, and each group's keys in ascending order."""
    if not keys:
        return np.zeros(rows, np.int32), pl.DataFrame()
    table = pl.DataFrame([key.alias(str(place)) for place, key in enumerate(keys)])
    distinct = table.unique().sort(table.columns, nulls_last=True)
    found = table.join(
        distinct.with_row_index(), table.columns, "left", nulls_equal=True, maintain_order="left"
    )
    distinct.columns = [key.name for key in keys]
    return found["index"].to_numpy().astype(np.int32), distinct


def _key(scored: ScoredRun, by: Any) -> pl.Series:
    """What each row of the scoresheet is grouped by."""
    frame, sheet, job = scored.frame, scored.sheet, scored.run.job
    if not isinstance(by, str):
        if np.shape(by) != (scored.count,):
            raise HedgerowError(
                f"by takes a column's name, a list of names, or a label for each of the "
                f"{scored.count:,} rows."
            )
        if frame is not None:
            frame.check_aligned(by, "by")
        labels = from_pandas("group", by) if hasattr(by, "iloc") else pl.Series(by, strict=False)
        return _with_earlier_rows(scored, labels.alias("group"))
    if frame is not None and (name := frame.find(by)):
        return _with_earlier_rows(scored, frame[name].alias(name))
    if by == "series":
        names = pl.Series(by, job.series if scored.settings.series else job.pools)
        codes = sheet.column("series")
        codes = codes if scored.settings.series else job.pool_of[codes]
        return names.str.replace_all(SEPARATOR, " / ", literal=True).gather(codes)
    if by in ("position", "horizon"):
        return pl.Series(by, sheet.column("position") + np.int64(by == "horizon"))
    if by not in _CALENDAR:
        known = dict.fromkeys([*_BUILT_IN, *(frame.names if frame else ())])
        raise unknown("column to evaluate by", by, known)
    if job.clock not in DATED:
        raise HedgerowError(f"by={by!r} needs a time column of dates.")
    times = pl.Series(by, sheet.column("time") + sheet.column("offset")).cast(pl.Datetime("us"))
    if by == "month":
        return times.dt.date().dt.month_start().dt.strftime("%Y-%m")
    return getattr(times.dt, by)().cast(pl.Int64)  # type: ignore[no-any-return]


def _with_earlier_rows(scored: ScoredRun, column: pl.Series) -> pl.Series:
    """A row from the state takes its label from the input's row that repeats or settles it."""
    if is_opaque(column):
        raise HedgerowError(f"Column {column.name!r} holds {column.dtype}, which makes no groups.")
    sheet, settings, column = scored.sheet, scored.settings, without_nan(column)
    if not len(sheet.entries):
        return column
    ids = ["series", "time", "issued"]
    if column.name in (*settings.series, *settings.pool):
        ids = ["series"]
    rows = pl.DataFrame({name: sheet.column(name) for name in ids})
    sent = rows[: scored.count].with_row_index().unique(ids)
    found = rows[scored.count :].join(sent, ids, "left", maintain_order="left")
    return pl.concat([column, column.gather(found["index"])])


def _coverage(scored: ScoredRun, groups: Codes) -> dict[str, Floats]:
    """The coverage of intervals around point forecasts: ours, and the experts' if they gave any."""
    sheet, run, settings = scored.sheet, scored.run, scored.settings
    count, coverage = int(groups.max()) + 1, {}
    ends, outcomes = sheet.quantiles, sheet.outcomes
    for name, (low, high) in central_intervals(settings.ends).items():
        given = ~np.isnan(ends[:, low] + ends[:, high] + outcomes)
        held = (ends[:, low] <= outcomes) & (outcomes <= ends[:, high])
        rows = np.bincount(groups, given, count)
        coverage[name] = np.full((count, 3 + len(run.job.experts)), np.nan)
        coverage[name][:, COMBINED] = np.bincount(groups, held, count) / np.where(
            rows, rows, np.nan
        )
    # The experts' intervals are at hand only for the input's own rows.
    if "bands" in run.batch.inputs and not len(sheet.entries):
        theirs = replace(
            sheet.parts[0], source=run.batch.inputs["bands"], forecasts=run.outputs["bands"]
        )
        for name, shares in measure(run.job.band_setup, [theirs], groups).items():
            if name in coverage:
                coverage[name][:, COMBINED + 1 :] = shares[:, COMBINED + 1 :]
    return coverage
