"""Read a `View` off a result."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from hedgerow._engine.scoring import LOG_WEALTH
from hedgerow._engine.source import Source
from hedgerow._job.batch import SEPARATOR
from hedgerow._job.job import Job
from hedgerow._job.ledger import column
from hedgerow._job.run import Run
from hedgerow._scores.scored_run import ScoredRun
from hedgerow._scores.scoresheet import Scoresheet
from hedgerow._scores.significance import Gain, GainTest
from hedgerow._scores.totals import EXPERTS, Totals
from hedgerow._util.arrays import Floats, Ticks
from hedgerow._util.names import OUTPUT
from hedgerow._util.ticks import DATED, decimal_times
from hedgerow.report.view import Band, Kind, Reader, View, slices
from hedgerow.rules.running import Regrets

if TYPE_CHECKING:
    from hedgerow.tables.loss_tables import LossTable

_BANDS_SHOWN = (0.95, 0.8, 0.5)


class Allocated(Protocol):
    """What a report reads of an `Allocation`."""

    experts: list[str]
    weights: Floats | None
    regret: Floats
    loss: Floats
    _standing: Regrets
    _source: Source
    _degrees: Source | None
    _losses: "LossTable | None"

    @property
    def summary(self) -> Mapping[str, Any]: ...


def view_of_combination(scored: ScoredRun, summary: Mapping[str, Any]) -> View:
    run, count, sheet = scored.run, scored.count, scored.sheet
    job, ledger, settings = run.job, run.job.ledger, run.job.settings
    ticks = run.rows.get("time", np.arange(job.counted[0] - count, job.counted[0]))
    values = _values(run.batch.source, run.batch.inputs.get("degrees"))
    kept = run.outputs.get("weights")
    weights: Reader | None = None if kept is None else kept.__getitem__
    history = sheet
    if ledger:
        history = Scoresheet(run, np.arange(len(ledger["time"]), dtype=np.int32))
        values = _joined(values, count, _values(Source(ledger["values"]), None))
        blank = np.broadcast_to(np.nan, (len(ledger["time"]), len(job.experts)))
        weights = weights and _joined(weights, count, ledger.get("weights", blank).__getitem__)
    kind, labels = _kind(run)
    lines, bands = _forecasts(run)

    @cache
    def gain_on(rival: int) -> Gain:
        losses = sheet.losses[:, rival] if rival < EXPERTS else sheet.losses_of(rival - EXPERTS)
        return sheet.gain_on(losses)

    return View(
        **_shared(summary, scored.standing),
        **_time_axis(ticks, job.clock, settings.time or ["row"]),
        **_from_frame(scored, history),
        kind=kind,
        series=_told_apart(scored.series, job),
        totals=sheet.compared,
        best=sheet.rival,
        by_series=sheet.is_relative,
        gain_on=gain_on,
        history=history,
        resumed=bool(ledger) or int(job.counted.sum()) > count,
        corrected=bool((np.abs(run.outputs.get("correction", 0)) > 0).any()),
        order=_in_order(run, ticks),
        series_of_row=run.rows.get("series", np.zeros(count, np.int32)),
        regret=run.regret,
        values=values,
        weights=weights,
        lines=lines,
        bands=bands,
        outcomes=history.outcomes,
        labels=labels,
    )


def _from_frame(scored: ScoredRun, history: Scoresheet) -> dict[str, Any]:
    if (frame := scored.frame) is None:
        return {}
    found: dict[str, Any] = {"cell": lambda name, row: str(frame[frame.find(name)][row])}
    # A hub numbers its horizons itself, often from 0 or -1.
    if (name := frame.find("horizon")) and frame[name].dtype.is_integer():
        shifts = frame[name].to_numpy() - history.column("position")[: scored.count]
        found["first_horizon"] = int(np.nan_to_num(np.median(shifts), nan=1))
    return found


def view_of_allocation(run: Allocated) -> View:
    count, table = len(run.loss), run._losses
    order = np.arange(count) if table is None or table.order is None else table.order
    values, width = _values(run._source, run._degrees), len(run.experts)
    axis = _time_axis(np.arange(count), "count", ["round"])
    if table and table.times:
        axis = _time_axis(table.times.ticks, table.times.kind, table.time)
    totals, plain = _add_up_losses(values, run.loss, width)
    test = GainTest(np.arange(count))

    @cache
    def gain_on(rival: int) -> Gain:
        losses = plain
        if rival >= EXPERTS:
            losses = np.asarray(run._source.column(0, rival - EXPERTS), np.float64)
            if run._degrees is not None:
                degrees = np.asarray(run._degrees.column(0, rival - EXPERTS), np.float64)
                losses = np.where(degrees > 0, losses, np.nan)
        return test(run.loss[order], losses[order])

    return View(
        **_shared(run.summary, run._standing),
        **axis,
        kind="losses",
        series=[""],
        totals=totals,
        best=totals.best_expert,
        gain_on=gain_on,
        order=order,
        series_of_row=np.zeros(count, np.int32),
        regret=run.regret,
        values=values,
        weights=None if run.weights is None else run.weights.__getitem__,
        lines={OUTPUT: run.loss},
    )


def _shared(summary: Mapping[str, Any], standing: Regrets) -> dict[str, Any]:
    return {
        "summary": summary,
        "experts": summary["experts"],
        "regrets": standing.regrets,
        "bounds": standing.bounds,
    }


def _told_apart(names: Sequence[Any], job: Job) -> Sequence[Any]:
    """Series of different pools may share a name; then each is named with its pool."""
    if len(set(names)) == len(names):
        return names
    pools = map(job.pools.__getitem__, job.pool_of)
    return [
        tuple(SEPARATOR.join(pair).split(SEPARATOR)) for pair in zip(pools, job.series, strict=True)
    ]


def _time_axis(ticks: Ticks, clock: str | None, columns: Sequence[str]) -> dict[str, Any]:
    if clock == "count":
        return {"times": ticks + 1.0, "time_name": columns[0]}
    times = decimal_times(ticks) if clock == "decimal" else ticks.astype(np.float64)
    name = " + ".join(columns) + (" (UTC)" if clock == "zoned" else "")
    return {"times": times, "time_name": name, "dated": clock in DATED}


def _in_order(run: Run, ticks: Ticks) -> Ticks:
    """A row that the state remembers is drawn once, however often it is sent again."""
    rows, count = np.arange(len(ticks)), run.batch.source.rows
    if run.job.ledger and run.fresh is not None:
        rows = np.concatenate([rows[count:], rows[:count][run.fresh]])
    if run.job.ledger:  # a live round whose key is no time has no place on the axis
        rows = rows[np.r_[np.ones(count), column(run.job.ledger, "timed")][rows] > 0]
    issued = [run.rows["issued"][rows]] if "issued" in run.rows else []
    return rows[np.lexsort([*issued, ticks[rows]])]


def _kind(run: Run) -> tuple[Kind, Sequence[str]]:
    settings = run.job.settings
    if settings.loss.on_votes:
        first, second = [*map(str, run.job.labels), "other", "other"][:2]
        return "votes", (second, first)
    if settings.loss.on_probabilities:
        return "probabilities", settings.classes
    return "wealth" if settings.loss.kind == LOG_WEALTH else "values", ()


def _forecasts(run: Run) -> tuple[dict[str, Floats], list[Band]]:
    settings, ledger = run.job.settings, run.job.ledger

    def columns(name: str) -> Floats:
        new = run.outputs[name]
        return (np.concatenate([new, ledger[name]]) if ledger else new).T

    forecast = columns("forecast")
    if settings.classes:
        return dict(zip(settings.classes, forecast, strict=True)), []
    if levels := settings.quantiles:
        middle = int(np.abs(np.subtract(levels, 0.5)).argmin())
        label = "median" if levels[middle] == 0.5 else f"{levels[middle]:g} quantile"
        return {f"{OUTPUT}, {label}": forecast[middle]}, _bands(forecast, levels)
    bands = _bands(columns(settings.ends_output), settings.ends) if settings.ends else []
    return {OUTPUT: forecast[0]}, bands


def _bands(ends: Floats, levels: Sequence[float]) -> list[Band]:
    """Pair quantiles from the outside in, and keep a few of the usual widths."""
    widths = np.subtract(levels[::-1], levels)[: len(levels) // 2]
    shown: Sequence[int] = range(len(widths))
    if len(widths) > len(_BANDS_SHOWN):
        shown = sorted({int(np.abs(widths - usual).argmin()) for usual in _BANDS_SHOWN})
    return [
        Band(_band_label(levels[index], levels[-1 - index]), ends[index], ends[-1 - index])
        for index in shown
    ]


def _band_label(low: float, high: float) -> str:
    central = np.isclose(low + high, 1)
    return f"{100 * (high - low):.6g}% interval" if central else f"quantiles {low:g} to {high:g}"


def _values(source: Source, degrees: Source | None) -> Reader:
    def read(rows: Ticks) -> Floats:
        # An expert that gave any of a row's quantiles is awake, and fmax passes over the others.
        values: Floats = np.fmax.reduce(source.take(rows), axis=1)
        if degrees is not None:
            values[~(degrees.take(rows)[:, 0] > 0)] = np.nan
        return values

    return read


def _joined(new: Reader, count: int, remembered: Reader) -> Reader:
    """Read from `count` new rows that are followed by the state's."""

    def read(rows: Ticks) -> Floats:
        is_new = rows < count
        first = new(rows[is_new])
        values = np.empty((len(rows), first.shape[1]))
        values[is_new], values[~is_new] = first, remembered(rows[~is_new] - count)
        return values

    return read


def _add_up_losses(values: Reader, paid: Floats, width: int) -> tuple[Totals, Floats]:
    """The totals, and each round's loss under equal weights."""
    rows = np.flatnonzero(~np.isnan(paid))
    experts, expert_rows, alongside, mean_alongside = np.zeros((4, 1, width))
    plain = np.full(len(paid), np.nan)
    for part in slices(len(rows), width):
        losses = values(rows[part])
        awake = 1.0 - np.isnan(losses)
        losses[awake == 0] = 0
        experts += losses.sum(axis=0)
        expert_rows += awake.sum(axis=0)
        alongside += paid[rows[part]] @ awake
        plain[rows[part]] = losses.sum(axis=1) / np.maximum(awake.sum(axis=1), 1)
        mean_alongside += plain[rows[part]] @ awake
    totals = Totals(
        rows=np.full(1, float(len(rows))),
        combined=np.full(1, paid[rows].sum()),
        mean=np.full(1, plain[rows].sum()),
        median=np.full(1, np.nan),
        experts=experts,
        expert_rows=expert_rows,
        alongside=alongside,
        mean_alongside=mean_alongside,
    )
    return totals, plain
