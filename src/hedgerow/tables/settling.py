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
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.batches import Stacked, batch_from_table
from hedgerow.tables.columns import class_labels
from hedgerow.tables.frames import Frame, cells_of
from hedgerow.tables.long import LongTable
from hedgerow.tables.request import Request
from hedgerow.tables.times import read_times
from hedgerow.tables.truth import VERSION, Truth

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
        batch.truth = _Versions(job, outcomes, is_dated)
    if request.retract is not None:
        keys = [*job.settings.pool, *job.settings.series]
        add_retractions(job, batch, as_polars(request.retract, keys), request.time_format)
    return job, batch


def add_retractions(job: Job, batch: Batch, table: pl.DataFrame, time_format: str | None) -> None:
    """Withdraw the outcomes of the series and times that `table` lists."""
    settings, frame = job.settings, Frame(table)
    if not settings.time:
        raise HedgerowError("retract is matched by time, so the forecasts need a time column.")
    keys = list(dict.fromkeys([*settings.pool, *settings.series]))
    if lacking := [
        name
        for name in settings.series
        if not frame.find(name) and len(job.series) != 1 and name not in settings.pool
    ]:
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
    )
    if len(table) and batch.time and withdrawn.kind != batch.time.kind:
        raise HedgerowError("The times in retract are not of the same kind as the forecasts'.")
    batch.retractions = _Versions(job, withdrawn, is_dated=False, withdraws=True)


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
        preferred=times.format,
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


@dataclass(frozen=True)
class _Versions:
    """Looks up all that a second table says of a job's series."""

    job: Job
    truth: Truth
    is_dated: bool
    withdraws: bool = False

    def __call__(self, names: list[str]) -> Outcomes:
        settings, parts = self.job.settings, pl.Series(names).str.split(SEPARATOR).list
        # Counted from the end, since a pool without columns still has a name.
        roles = [*settings.pool, *(settings.series or [""])][::-1]
        keys = {name: parts.get(-1 - roles.index(name)) for name in self.truth.keys}
        series, ticks, dates, values = self.truth.of_series(pl.DataFrame(keys or {"": names}))
        coded = np.full(len(series), np.nan)
        if not self.withdraws:
            coded = code_outcomes(self.job, cells_of(values), lambda _: "In the truth")
        return Outcomes(
            series, ticks, dates if self.is_dated else np.full(len(dates), FOREVER), coded
        )
