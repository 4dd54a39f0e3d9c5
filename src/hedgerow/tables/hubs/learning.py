"""Run one job on one target and output type of a hub, up to the round that is asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from hedgerow._job.advance import advance
from hedgerow._job.job import Job
from hedgerow._job.run import Run
from hedgerow._util.arrays import Flags, Floats
from hedgerow.alerts import Alert, alert, collecting
from hedgerow.errors import HedgerowError, listing
from hedgerow.tables.hubs.batch import hub_batch
from hedgerow.tables.hubs.columns import (
    HORIZON,
    MODEL,
    ORACLE,
    OUTCOME,
    OUTPUT_ID,
    OUTPUT_TYPE,
    ROUND,
    VALUE,
    VERSION,
    spelled_like,
    task_ids,
)
from hedgerow.tables.hubs.config import HubConfig
from hedgerow.tables.hubs.dates import Calendar, as_dates
from hedgerow.tables.hubs.target_data import (
    OUTCOME_COLUMNS,
    as_of_deadline,
    outcomes_for,
    with_time,
)
from hedgerow.tables.hubs.tasks import Hub, read_hub
from hedgerow.tables.long import LongTable
from hedgerow.tables.request import Request
from hedgerow.tables.times import read_times
from hedgerow.tables.truth import blaming_truth

Monitor = Callable[[Run], list[Alert]]
"""Says what is amiss with a job after a run, such as outcomes that have stopped."""

_SAMPLE_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
_ABOVE = "above the last threshold"


@dataclass(frozen=True)
class Learned:
    """What a job made of the round's tasks."""

    values: Floats
    """By task and id; NaN for a task without a date."""
    weights: dict[str, float]
    """Each model's mean weight in the tasks that it forecast, as a multiple of an equal share."""


@dataclass(frozen=True)
class Learner:
    """What all the jobs of one run share. `today` is the date of the round."""

    config: HubConfig
    calendar: Calendar
    truths: Sequence[pl.DataFrame]
    settings: Mapping[str, Any]
    monitor: Monitor
    today: date

    def learn(
        self, hub: Hub, current: Flags, target: Mapping[str, Any], job: Job | None
    ) -> tuple[Job | None, Learned | None]:
        """The job after `hub`'s earlier rounds, and what it makes of the tasks marked `current`.

        The second is None while no outcome has taught the job anything. The round itself stays out
        of the job, since teams may still add, correct or withdraw their files.
        """
        is_cdf = hub.output_type == "cdf"
        truth = self._truth(hub, target)
        dated = hub.tasks[str(self.calendar.time)].is_not_null().to_numpy()
        values, filled = np.full(hub.asked[current].shape, np.nan), dated[current]
        hub, current = (_as_bins(hub) if is_cdf else hub).of_tasks(dated), current[dated]
        if not current.all():
            # The alerts of earlier rounds were raised when those were current.
            job = self._run(hub.of_tasks(~current), truth, job).finish()
        if job is None or not current.any():
            return job, None
        hub = hub.of_tasks(current)
        run = self._run(hub, truth, job.copy())
        ticks = read_times([hub.tasks[str(self.calendar.time)]]).ticks
        today = read_times([pl.Series([self.today])]).ticks[0]
        if not (
            ~np.isnan(run.rows["outcome"]) & (run.rows["time"] < ticks.min(initial=today))
        ).any():
            return job, None
        for each in (*run.alerts, *self.monitor(run)):
            # Hubs publish no outcomes for some places and horizons, which use the others' weights.
            if each.kind != "unmatched_truth":
                alert(**vars(each))
        forecast = run.outputs["forecast"]
        values[filled] = forecast.cumsum(axis=1)[:, :-1].clip(0, 1) if is_cdf else forecast
        weights = run.outputs["weights"][:, [run.job.experts.index(name) for name in hub.models]]
        # A week that is already reported rewards echoing the report, which is no skill.
        awake = (hub.given > 0) & (ticks >= min(today, ticks.max()))[:, None]
        shares = (np.nan_to_num(weights).clip(0) * awake * awake.sum(axis=1, keepdims=True)).sum(0)
        counts = zip(hub.models, shares, awake.sum(axis=0), strict=True)
        relative = {name: float(share / count) for name, share, count in counts if count}
        return job, Learned(values, relative)

    def _run(self, hub: Hub, truth: LongTable, job: Job | None) -> Run:
        """The run keeps its alerts, so that the caller can choose which to raise."""
        roles = {"time": (self.calendar.time,), "issued": self.calendar.issued, "known": VERSION}
        request = Request(None, job, {**self.settings, **roles}, None, None, None, None, None)
        with collecting() as alerts:
            earlier = len(alerts)
            job, batch = hub_batch(hub, self.calendar, self.config, (truth, OUTCOME), request)
            run = advance(job, batch, keep_weights=True)
            batch.alerts[:0], alerts[earlier:] = alerts[earlier:], []
        return run

    def _truth(self, hub: Hub, target: Mapping[str, Any]) -> LongTable:
        """The target's outcomes that the round may know, each with the date of its version."""
        time, by_id = str(self.calendar.time), hub.output_type in ("pmf", "cdf")
        for table in sorted(self.truths, key=lambda each: (ORACLE in each) != by_id):
            if not self._measures(table, hub, target):
                continue
            dated = with_time(table, time, self.config)
            if VERSION in dated and dated[VERSION].n_unique() == 1:
                dated = dated.drop(VERSION)  # One date for all is that of the download.
            dated = as_of_deadline(dated, self.config)
            long = _outcomes(hub, dated)
            with blaming_truth():
                times = as_dates(long.frame[time])
                known = as_dates(long.frame[VERSION]) if VERSION in long.frame else times
            keys = [name for name in hub.tasks.columns if name in long.frame and name != time]
            frame = long.frame.select(*keys, times, OUTCOME, known.fill_null(times).alias(VERSION))
            own = [
                pl.col(name).cast(pl.String) == str(v) for name, v in target.items() if name in keys
            ]
            usable = pl.all_horizontal(pl.col(OUTCOME, time).is_not_null(), *own)
            long = LongTable(frame, long.places).keep(
                frame.select(usable.fill_null(False)).to_series()
            )
            if len(long.frame):
                self._alert_shared_outcomes(hub, keys)
                return long.keep(long.frame[VERSION] <= self.today)
        if not by_id and (
            unnamed := [t for t in self.truths if not self._measures(t, hub, target)]
        ):
            alert(
                "no_target_data",
                f"The target data with the columns {listing(unnamed[0].columns)} does not say "
                f"which target it measures, so it teaches nothing. Add {listing(target)} to it.",
            )
        nothing = {OUTCOME: pl.String if by_id else pl.Float64, VERSION: pl.Date}
        return LongTable(hub.tasks.clear().hstack(pl.DataFrame(schema=nothing)))

    def _alert_shared_outcomes(self, hub: Hub, keys: Sequence[str]) -> None:
        dates = (*self.calendar.redundant, *self.calendar.derived, HORIZON, ROUND)
        lacking = [c.name for c in hub.tasks if c.name not in (*keys, *dates) and c.n_unique() > 1]
        if lacking:
            message = f"The truth has no column {listing(lacking)}, so its values share outcomes."
            alert("unmatched_truth", message)

    def _measures(self, table: pl.DataFrame, hub: Hub, target: Mapping[str, Any]) -> bool:
        """Whether a table can hold this target's outcomes, which it may not name."""
        if all(name in table for name in target):
            return True
        by_id = hub.output_type in ("pmf", "cdf")
        rivals = {
            (name, key)
            for task in self.config.tasks
            if task.outputs.keys()
            & ({hub.output_type} if by_id else task.outputs.keys() - {"pmf", "cdf"})
            and any(each.get("is_step_ahead", True) for each in task.targets or [{}])
            for name in target
            if name not in table
            for key in task.ids[name].keys
        }
        alone = len(rivals) == len({name for name, _ in rivals})
        only_target = all(len(self.config.keys_of(name)) == 1 for name in target)
        return alone and (not by_id or ORACLE in table or only_target)


def _outcomes(hub: Hub, truth: pl.DataFrame) -> LongTable:
    """The truth with a column of observations: numbers, or classes, or a cdf's bins."""
    if hub.output_type == "cdf" and ORACLE in truth:
        return _first_threshold_reached(hub, truth)
    if ORACLE in truth and hub.output_type == "pmf" and OUTPUT_ID not in truth:
        truth = truth.drop(VERSION, strict=False).rename({ORACLE: OUTCOME})
    usual = next((name for name in OUTCOME_COLUMNS if name in truth), OUTCOME)
    long, column = outcomes_for(hub, truth, usual)
    if column not in long.frame:
        raise HedgerowError(
            f"The truth has no column {OUTCOME!r} among {listing(truth.columns, 25)}."
        )
    cells = long.frame[column]
    if hub.output_type == "pmf":
        cells = spelled_like(cells, hub.ids)
        cells = cells.set(~cells.is_in(hub.ids.to_list()).fill_null(False), None)
    elif hub.output_type == "cdf":
        thresholds, numbers = hub.ids.cast(pl.Float64, strict=False), long.numbers(column)
        bins = pl.Series([*hub.ids, _ABOVE]).gather(np.searchsorted(thresholds.to_numpy(), numbers))
        cells = bins.set(pl.Series(np.isnan(numbers) | thresholds.has_nulls()), None)
    return replace(long, frame=long.frame.with_columns(cells.alias(OUTCOME)))


def _first_threshold_reached(hub: Hub, oracle: pl.DataFrame) -> LongTable:
    """Oracle output for a cdf is 1 from the outcome's threshold on."""
    if OUTPUT_ID not in oracle:
        return _outcomes(hub, oracle.drop(VERSION, strict=False).rename({ORACLE: OUTCOME}))
    places = {threshold: place for place, threshold in enumerate(hub.ids)}
    place = spelled_like(oracle[OUTPUT_ID], places).replace_strict(
        places, default=None, return_dtype=pl.Int64
    )
    reached = pl.Series(LongTable(oracle).numbers(ORACLE), nan_to_null=True)
    steps = oracle.with_columns(
        place.zip_with(reached == 1, place * 0 + len(places)).alias(OUTCOME)
    )
    steps = steps.filter(reached.is_not_null() & place.is_not_null())
    if OUTPUT_TYPE in oracle:
        steps = steps.filter(pl.col(OUTPUT_TYPE) == "cdf")
    keys = [name for name in hub.tasks.columns if name in oracle]
    first = steps.group_by(keys, maintain_order=True).agg(pl.min(OUTCOME))
    bins = pl.Series(OUTCOME, [*hub.ids, _ABOVE]).gather(first[OUTCOME])
    return outcomes_for(hub, first.with_columns(bins), OUTCOME)[0]


def _as_bins(hub: Hub) -> Hub:
    """A cdf as the probability of each step, so that its combination is a cdf again."""
    steps = np.diff(np.maximum.accumulate(hub.forecasts.clip(0, 1), axis=1), 1, 1, 0, 1)
    steps[np.broadcast_to(np.isnan(steps).any(axis=1, keepdims=True), steps.shape)] = np.nan
    ids = pl.Series([*hub.ids, _ABOVE])
    return Hub("pmf", hub.tasks, steps, hub.models, ids, np.ones(steps.shape[:2], bool))


def as_quantiles(samples: LongTable) -> Hub:
    """A few quantiles of each model's samples, by which a job can judge the models."""
    rows = samples.frame.with_columns(pl.Series(VALUE, samples.numbers(VALUE), nan_to_null=True))
    keys = [*task_ids(rows.columns), MODEL]
    levels = (pl.quantile(VALUE, level, "linear").alias(str(level)) for level in _SAMPLE_LEVELS)
    wide = rows.group_by(keys, maintain_order=True).agg(levels)
    rows = wide.unpivot(index=keys, variable_name=OUTPUT_ID, value_name=VALUE)
    return read_hub(LongTable(rows.with_columns(pl.lit("quantile").alias(OUTPUT_TYPE))), "quantile")
