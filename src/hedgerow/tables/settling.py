"""A table as a batch, with its outcomes taken from a second table if there is one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hedgerow._job.batch import SEPARATOR, Batch, Outcomes
from hedgerow._job.inputs import is_path
from hedgerow._job.job import Job
from hedgerow._job.ledger import FOREVER
from hedgerow._job.opening import code_outcomes
from hedgerow._job.rows import CLOCKS
from hedgerow.alerts import alert
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.batches import Stacked, batch_from_table
from hedgerow.tables.columns import class_labels
from hedgerow.tables.frames import Frame, cells_of
from hedgerow.tables.long import LongTable
from hedgerow.tables.request import Request
from hedgerow.tables.times import read_times
from hedgerow.tables.truth import VERSION, Truth
from hedgerow.tables.zones import in_zone

_WITHDRAWN = "hedgerow withdrawn"


def as_polars(table: Any, text: Sequence[str] = ()) -> pl.DataFrame:
    """Any dataframe, or the file at a path, whose columns `text` are then kept as spelled."""
    if is_path(table):
        from hedgerow.tables.files import read_table

        return read_table(table, text=text)
    frame = Frame(table)
    return pl.DataFrame([frame[name] for name in frame.names])


def read_batch(
    frame: Frame,
    request: Request,
    truth: tuple[LongTable, str] | None,
    stacked: Stacked | None = None,
) -> tuple[Job, Batch]:
    """`request` has its roles filled in. `truth` is a table, and the name of the target in it."""
    outcomes, is_dated = None, False
    if truth is not None:
        frame, request, outcomes, is_dated = _joined(frame, request, *truth)
    job, batch = batch_from_table(
        frame,
        request.outcomes,
        request.saved,
        request.given,
        experts=request.experts,
        exclude=request.exclude,
        prior=request.prior,
        time_format=request.time_format,
        stacked=stacked,
    )
    if outcomes is not None and (job.ledger or is_dated):
        _check_fits(job, batch, outcomes, "the truth")
        batch.truth = _Versions(job, outcomes, is_dated)
    if request.retract is not None:
        keys = [*job.settings.pool, *job.settings.series]
        table = as_polars(request.retract, keys)
        add_retractions(job, batch, table, request.time_format, has_all_series=True)
    return job, batch


def no_rows(job: Job) -> pl.DataFrame:
    """The table of a call that brings only a truth or retractions."""
    settings = job.settings
    return pl.DataFrame(
        schema=dict.fromkeys([*settings.pool, *settings.series, *settings.time], pl.String)
    )


def add_retractions(
    job: Job,
    batch: Batch,
    table: pl.DataFrame,
    time_format: str | None,
    *,
    has_all_series: bool = False,
) -> None:
    """Withdraw the outcomes of the series and times that `table` lists.

    Only a job that `has_all_series`, as a partition does not, can tell that one is unknown.
    """
    settings, frame = job.settings, Frame(table)
    if not settings.time:
        raise HedgerowError("retract is matched by time, so the forecasts need a time column.")
    keys = list(dict.fromkeys([*settings.pool, *settings.series]))
    lacking = [name for name in settings.series if not (frame.find(name) or name in settings.pool)]
    if lacking and len(job.series) != 1:
        raise HedgerowError(
            f"retract has no column {listing(lacking)} to say which series it means."
        )
    versions = [name for name in table.columns if name.lower() in (VERSION, settings.known)]
    withdrawn = Truth(
        LongTable(table.drop(versions).with_columns(pl.lit(0.0).alias(_WITHDRAWN))),
        target=_WITHDRAWN,
        time=settings.time,
        series=keys,
        known=None,
        labels=False,
        time_format=time_format,
        preferred=job.time_format,
        timezone=settings.timezone,
        needs_times=True,
    )
    _check_fits(job, batch, withdrawn, "retract")
    batch.retractions = _Retractions(job, withdrawn, has_all_series)


def _check_fits(job: Job, batch: Batch, table: Truth, name: str) -> None:
    """A second table speaks of all of a running job's rows, not only of those in the batch."""
    if not table.keys and len({*job.series, *batch.series_names[: batch.source.rows]}) > 1:
        columns = listing(job.settings.series)
        raise HedgerowError(f"There is no column {columns} in {name} to tell series apart.")
    kind = batch.time.kind if batch.time and batch.source.rows else job.clock
    if len(table.outcomes) and kind and table.kind != kind:
        raise HedgerowError(
            f"The forecasts have {CLOCKS[kind]}, but {name} has {CLOCKS[table.kind]}."
        )


class _Joined(Frame):
    """A frame with further columns, which can be read but are no part of the caller's table."""

    def __init__(self, frame: Frame, columns: Mapping[str, pl.Series]) -> None:
        vars(self).update(vars(frame))
        self._joined = {name: column.alias(name) for name, column in columns.items()}
        self.names = list(dict.fromkeys([*frame.names, *columns]))

    def __getitem__(self, name: str) -> pl.Series:
        return self._joined[name] if name in self._joined else super().__getitem__(name)

    def find(self, name: str) -> str | None:
        return name if name in self._joined else super().find(name)


def _joined(
    frame: Frame, request: Request, table: LongTable, column: str
) -> tuple[Frame, Request, Truth, bool]:
    """The frame with each row's first outcome, and whether the truth's versions have dates."""
    target, known = request.setting("target", "y"), request.setting("known")
    if request.outcomes is not None or (target in frame.names and frame[target].count()):
        raise HedgerowError("The outcomes are given twice: with the forecasts, and as the truth.")
    time, saved = request.setting("time", ()), request.saved
    if not time:
        raise HedgerowError("The truth is matched by time, so the forecasts need a time column.")
    pieces = [frame[frame.require(name, "time")] for name in time]
    times = read_times(pieces, request.time_format, saved.time_format if saved else None)
    times = in_zone(times, request.setting("timezone"))
    series = list(dict.fromkeys([*request.setting("pool", ()), *request.setting("series", ())]))
    keys = pl.DataFrame([frame[frame.require(name, "series")].alias(name) for name in series])
    truth = Truth(
        table,
        target=column,
        time=time,
        series=series,
        known=known,
        labels=_may_take_labels(frame, request),
        time_format=request.time_format,
        preferred=times.format or (saved.time_format if saved else None),
        timezone=request.setting("timezone"),
    )
    running = bool(saved and saved.has_run)
    found = truth.match(keys, times, running)
    columns = {target: truth.outcomes.gather(found)}
    is_dated = truth.version is not None and (
        known == truth.version or not truth.is_one_download(times)
    )
    if is_dated and not (known or request.setting("lag") or running):
        request = request.giving(known=(known := truth.version))
    if truth.published is not None and known == truth.version:
        columns[known] = truth.published.gather(found)
    return _Joined(frame, columns), request, truth, is_dated


def _may_take_labels(frame: Frame, request: Request) -> bool:
    """Whether to leave the truth's outcomes as they are spelled, for the job to judge."""
    loss = request.setting("loss")
    if loss is None and (rule := request.setting("rule")) and rule.default_loss == "zero_one":
        return True
    if loss is not None and not loss.on_probabilities:
        return bool(loss.on_votes)
    return bool(request.setting("classes") or class_labels(frame.names))


def _keys_of(job: Job, names: list[str], table: Truth) -> pl.DataFrame:
    """A job's series, each named by its pool and itself, as the key columns that `table` has."""
    settings, parts = job.settings, pl.Series(names).str.split(SEPARATOR).list
    # Counted from the end, since a pool without columns still has a name.
    roles = [*settings.pool, *(settings.series or [""])][::-1]
    keys = {name: parts.get(-1 - roles.index(name)) for name in table.keys}
    return pl.DataFrame(keys or {"": names})


@dataclass(frozen=True)
class _Versions:
    """Looks up all that the truth says of a job's series."""

    job: Job
    truth: Truth
    is_dated: bool

    def __call__(self, names: list[str]) -> Outcomes:
        series, ticks, dates, values = self.truth.of_series(_keys_of(self.job, names, self.truth))
        coded = code_outcomes(self.job, cells_of(values), lambda _: "In the truth")
        return Outcomes(
            series, ticks, dates if self.is_dated else np.full(len(dates), FOREVER), coded
        )


@dataclass(frozen=True)
class _Retractions:
    """Looks up the outcomes that are withdrawn: each is an empty version without a date."""

    job: Job
    table: Truth
    has_all_series: bool

    def __call__(self, names: list[str]) -> Outcomes:
        keys = _keys_of(self.job, names, self.table)
        if self.has_all_series and (unknown := self.table.without_series(keys)):
            alert("unmatched_retraction", f"The job has no series {unknown}, so none is retracted.")
        series, ticks, _, _ = self.table.of_series(keys)
        return Outcomes(series, ticks, np.full(len(ticks), FOREVER), np.full(len(ticks), np.nan))
