"""Move a job on by one batch of rows."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hedgerow._arrays import Codes, Flags, Floats
from hedgerow._engine.bank import Bank
from hedgerow._engine.faults import BAD_OUTCOME, Fault
from hedgerow._engine.loop import SETTLE
from hedgerow._engine.schedule import Schedule, interleave, sort_by
from hedgerow._engine.source import Source
from hedgerow._engine.workers import available_threads
from hedgerow.errors import HedgerowError
from hedgerow.job.batch import Batch
from hedgerow.job.codes import ranks
from hedgerow.job.job import Columns, Job
from hedgerow.job.matching import Matching, imply_issue_times, match, refuse_change
from hedgerow.job.rows import check_clock, gather_rows, remembered
from hedgerow.job.timing import FOREVER, Timeline, Timing, time_rows
from hedgerow.job.window import Window, close_window
from hedgerow.learners import carried_forward
from hedgerow.refusals import bad_outcome, refusal
from hedgerow.rules.base import Rule

# Below this many numbers, starting threads costs more than it saves.
_WORTH_THREADS = 200_000


@dataclass(eq=False)
class Advance:
    """A batch's passage through a job. Arrays by row list the batch's rows, then the ledger's."""

    job: Job
    batch: Batch
    outputs: Columns
    """For the batch's rows: each bank's results, and "weights" and "correction" where kept."""
    trace: Floats | None
    regret: Floats
    rows: Columns
    final: Bank
    """The forecasts' bank once every outcome in hand is learned, even those not yet due."""
    counts: dict[str, int] = field(default_factory=dict)
    skipped: Flags | None = None
    """The batch's rows that came too late for a forecast."""
    scored: Codes | None = None
    """The ledger's rows that the batch repeats or settles."""
    _pending: tuple[Matching, Timeline, Timing, Flags] | None = None

    @cached_property
    def window(self) -> Window | None:
        if self._pending is None:
            return None
        matching, steps, timing, issued = self._pending
        count = self.batch.source.rows
        return close_window(self.job, self.rows, matching.order, steps, timing, issued, count)

    def finish(self) -> Job:
        """The job, ready to be saved or resumed. A mere backtest never pays for this."""
        job = self.job.copy()
        if self.window and self._pending:
            job.forgotten, job.oldest = self.window.forgotten, self.window.oldest
            rows: Columns = self.rows | {
                "regret": self.regret,
                "experts": self._pending[3] * np.int32(len(job.experts)),
            }
            job.ledger = remembered(job, self.batch, rows, self.outputs, self.window.kept)
        job.keep_tickets()
        return job

    @property
    def fresh(self) -> Flags | None:
        """The batch's rows that were combined now; None if every row went to the engine."""
        return None if self._pending is None else self._pending[3][: self.batch.source.rows]


def advance(
    job: Job, batch: Batch, *, keep_weights: bool, reissue: bool = False, threads: int | None = None
) -> Advance:
    """Issue the batch's new rows and learn what is due. The job is spoiled if this raises."""
    check_clock(job, batch)
    settings, count = job.settings, batch.source.rows
    series = job.enrol(batch.series_names, batch.pool_names)
    plain = job.clock == "count" and len(job.series) == 1 and not job.ledger
    if not (plain and settings.settles_at_once and not math.isnan(batch.outcomes.min())):
        return _advance_in_order(job, batch, series, keep_weights, reissue, threads)
    # One series whose rows all settle at once needs no schedule, and leaves nothing to remember.
    run = _start(job, batch, {"outcome": batch.outcomes}, keep_weights, np.empty(count))
    _run_banks(run, Schedule.immediate(count, job.tickets), None)
    job.counted[0] += count
    if math.isnan(run.regret.min()):
        if run.trace is not None:
            run.trace[np.isnan(run.regret)] = np.nan
        run.regret = carried_forward(run.regret)
    return run


def _start(job: Job, batch: Batch, rows: Columns, keep_weights: bool, regret: Floats) -> Advance:
    count, rule, widths = batch.source.rows, job.settings.rule, job.widths()
    outputs = {name: np.empty((count, width)) for name, width in widths.items()}
    if keep_weights:
        outputs["weights"] = np.empty((count, len(job.experts)))
    if not isinstance(rule, Rule):
        outputs["correction"] = np.empty((count, widths["forecast"]))
    trace = np.empty((len(regret), 3)) if rule.exponential else None
    return Advance(job, batch, outputs, trace, regret, rows, job.banks["forecast"])


def _advance_in_order(
    job: Job, batch: Batch, series: Codes, keep_weights: bool, reissue: bool, threads: int | None
) -> Advance:
    settings, count = job.settings, batch.source.rows
    rows, forecast, too_old = gather_rows(job, batch, series)
    steps = Timeline.of(job.pool_of[rows["series"]], rows["time"], rows.get("offset"))
    if settings.issued and (unstated := forecast & (rows["issued"] == FOREVER)).any():
        imply_issue_times(rows, steps, unstated, len(job.series))
    candidates = np.arange(len(forecast), dtype=np.int32)
    if job.ledger or too_old.any():
        candidates = np.concatenate([candidates[count:], candidates[:count][~too_old]])
    matching = match(job, batch, rows, steps, forecast, candidates)
    if matching.changed.any() and not reissue:
        raise refuse_change(job, batch, matching)
    timing = time_rows(job, rows, steps, forecast)
    issued, late, kept_back = _choose_issues(job, rows, matching, timing, forecast, count)
    run = _start(job, batch, rows, keep_weights, np.full(len(forecast), np.nan))
    run._pending, run.skipped = (matching, steps, timing, issued), too_old | late
    if run.trace is not None:
        run.trace.fill(np.nan)
    if job.ledger:
        run.regret[count:] = job.ledger["regret"]
        settled = np.isnan(job.ledger["outcome"]) & ~np.isnan(rows["outcome"][count:])
        settled[matching.originals[matching.originals >= count] - count] = True
        run.scored = np.flatnonzero(settled & issued[count:]).astype(np.int32)
    _run_in_order(run, matching.order, timing, issued, threads)
    _fill_in(run, matching, issued)
    run.counts = {
        "repeated": len(matching.repeats),
        "too_old": int(np.count_nonzero(too_old)),
        "too_late": int(np.count_nonzero(late)) + kept_back,
        "revised": matching.revised,
    }
    return run


def _choose_issues(
    job: Job, rows: Columns, matching: Matching, timing: Timing, forecast: Flags, count: int
) -> tuple[Flags, Flags, int]:
    """The rows that have or get a forecast, the new ones that come too late for one, and how many
    changed ones keep their first."""
    if not job.ledger or job.clock == "count":
        issued = forecast.copy()
        issued[matching.repeats] = False
        return issued, np.zeros(count, bool), 0
    known = ~np.isnan(rows["outcome"])
    learned = forecast & known & (rows["ticket"] < 0)

    def overtaken(unit: Codes) -> Flags:
        """Whether the unit has already issued later rows, with outcomes that this one precedes."""
        reached = np.zeros((2, len(job.series)), np.int32)
        np.maximum.at(reached[0], unit[count:], np.where(forecast, timing.moment, 0)[count:])
        np.maximum.at(reached[1], unit[count:], np.where(learned, timing.due, 0)[count:])
        return np.asarray(timing.moment[:count] < reached.min(axis=0)[unit[:count]])

    hindsight = overtaken(rows["series"])
    if job.settings.rule.pooled:
        # A series that lags its pool still gets live forecasts, but no history made afterwards.
        hindsight |= overtaken(job.pool_of[rows["series"]]) & known[:count]
    redo = matching.changed & ~hindsight[matching.repeats] & ~known[matching.repeats]
    kept_back = int(np.count_nonzero(matching.changed & ~redo))
    issued = forecast.copy()
    if redo.any():
        successor = np.arange(len(forecast), dtype=np.int32)
        successor[matching.originals[redo]] = matching.repeats[redo]
        issued[matching.originals[redo]], rows["ticket"][matching.originals[redo]] = False, -1
        matching.order, matching.originals = (
            successor[matching.order],
            successor[matching.originals],
        )
        matching.repeats, matching.originals = matching.repeats[~redo], matching.originals[~redo]
    issued[matching.repeats] = False
    late = issued[:count] & hindsight
    issued[:count] &= ~late
    return issued, late, kept_back


def _run_in_order(
    run: Advance, order: Codes, timing: Timing, issued: Flags, threads: int | None
) -> None:
    job, rows, count = run.job, run.rows, run.batch.source.rows
    settings, pooled = job.settings, job.settings.rule.pooled
    new = issued & (rows["ticket"] < 0)
    new[count:] = False
    ready = (new | (rows["ticket"] >= 0)) & ~np.isnan(rows["outcome"])
    issues, settles = (order if chosen.all() else order[chosen[order]] for chosen in (new, ready))
    unit, shared = rows["series"], pooled and len(job.pools) < len(job.series)
    if shared:
        unit = job.pool_of[unit]
    if shared or settings.issued:
        issues = sort_by(issues, unit, timing.moment)
    if shared or settings.issued or settings.known:
        published = [ranks(rows["known"])[1]] if settings.known else []
        settles = sort_by(settles, unit, timing.due, *published)
    busy = len(issues) * len(job.experts) * job.widths()["forecast"] >= _WORTH_THREADS
    schedule = interleave(
        issues,
        settles,
        unit=unit,
        moment=timing.moment,
        due=timing.due,
        ticket=rows["ticket"],
        in_use=job.tickets,
        finish=settings.settles_at_once and not shared and not pooled,
        tasks=threads or (available_threads() if busy else 1),
    )
    _run_banks(run, schedule, timing.position)
    waiting = np.flatnonzero(rows["ticket"] >= 0)
    if ready[waiting].any():
        # The job learns these when they fall due; the result counts them now.
        left = settles[rows["ticket"][settles] >= 0]
        run.final = job.banks["forecast"].copy()
        settling = Schedule.of(SETTLE, left, rows["ticket"][left])
        _run_bank(run, "forecast", run.final, settling, timing.position)
    if timing.position is not None:
        rows["position"] = timing.position


def _run_banks(run: Advance, schedule: Schedule, position: Codes | None) -> None:
    for name, bank in run.job.banks.items():
        if position is not None:
            bank.grow(positions=int(position.max()) + 1)
        _run_bank(run, name, bank, schedule, position)
    if "bands" in run.outputs:
        # The point forecast and the bands have separate weights, and must not cross.
        bands, point = run.outputs["bands"], run.outputs["forecast"]
        half = bands.shape[1] // 2
        np.minimum(bands[:, :half], point, out=bands[:, :half], where=~np.isnan(point))
        np.maximum(bands[:, half:], point, out=bands[:, half:], where=~np.isnan(point))


def _run_bank(
    run: Advance, name: str, bank: Bank, schedule: Schedule, position: Codes | None
) -> None:
    batch, outputs = run.batch, run.outputs
    source, extra = batch.source, {}
    if name == "forecast":
        extra = {"weights": outputs.get("weights"), "offsets": outputs.get("correction")}
        extra |= {"regrets": run.regret, "trace": run.trace}
    elif name == "bands":
        absent = [[None] * source.experts] * outputs[name].shape[1]
        source = batch.bands or Source(absent, source.rows)
    else:
        extra = {"offsets": outputs["forecast"]}  # intervals read their centre there
    try:
        bank.run(
            schedule,
            source=source,
            degrees=batch.degrees,
            series_of_row=run.rows.get("series"),
            position_of_row=position,
            outcomes=run.rows["outcome"],
            results=outputs[name],
            **extra,
        )
    except Fault as fault:
        raise _explain(run, fault, source) from None


def _explain(run: Advance, fault: Fault, source: Source) -> HedgerowError:
    job, row = run.job, fault.row
    if row < source.rows:
        place, values = run.batch.describe(row), source.take(slice(row, row + 1))[0]
    else:
        place, values = "A row of an earlier run", job.ledger["values"][row - source.rows]
    if fault.kind == BAD_OUTCOME:
        return bad_outcome(place, job.settings.target, run.rows["outcome"][row], job.settings.loss)
    return refusal(fault.kind, place, values, job.experts, job.settings.rule, job.setup)


def _fill_in(run: Advance, matching: Matching, issued: Flags) -> None:
    """Give the rows that were not combined now their earlier results, or empty ones."""
    count, ledger, order = run.batch.source.rows, run.job.ledger, matching.order
    idle, earlier = np.flatnonzero(~issued[:count]), matching.originals >= count
    for name, output in run.outputs.items():
        output[idle] = np.nan
        output[matching.repeats[~earlier]] = output[matching.originals[~earlier]]
        if name in ledger:
            output[matching.repeats[earlier]] = ledger[name][matching.originals[earlier] - count]
    if np.isnan(run.regret).any():
        series = run.rows["series"][order]
        starts = np.searchsorted(series, np.arange(len(run.job.series)))[series]
        run.regret[order] = carried_forward(run.regret[order], starts)
        run.regret[matching.repeats] = run.regret[matching.originals]
