"""What a batch leaves behind as it goes through a job."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hedgerow._engine.memory import Memory
from hedgerow._engine.schedule import Schedule
from hedgerow._job.batch import Batch
from hedgerow._job.job import Job
from hedgerow._job.ledger import (
    BEFORE_CHECKPOINT,
    NEVER,
    NOT_YET,
    Columns,
    blank,
    column,
    merged,
    taken,
)
from hedgerow._job.log import as_columns, events_of, in_logged_order, logged_order, scheduled
from hedgerow._job.notices import run_alerts
from hedgerow._job.outcomes import NO_VERSIONS, Revisions, Versions, as_waiting
from hedgerow._job.rows import inputs_of, sources
from hedgerow._job.running import (
    EngineRows,
    room_for_marks,
    room_for_outputs,
    room_for_results,
    task_count,
)
from hedgerow._job.sealing import seal
from hedgerow._job.suspects import suspect_alerts
from hedgerow._job.timing import Ordering
from hedgerow._job.window import Window, close_window
from hedgerow._util.arrays import Codes, Flags, Floats, Ticks, has_nan
from hedgerow.alerts import Alert


@dataclass(eq=False)
class Run:
    """A batch's way through a job. Arrays by row list the batch's rows, then the ledger's."""

    job: Job
    batch: Batch
    outputs: Columns
    """For the batch's rows: each memory's results; "weights", "correction" and "causes" if kept."""
    trace: Floats | None
    regret: Floats
    rows: Columns
    """Among them "outcome", the latest version, and "learned" if an earlier one may be in force."""
    final: Memory
    """The forecasts' memory once every outcome in hand is learned, even those not yet due."""
    marks: Columns = field(default_factory=dict)
    """The engine's `MARKS` that this run made, for a stack or intervals; else empty."""
    counts: dict[str, int] = field(default_factory=dict)
    revisions: Revisions | None = None
    notices: list[Alert] = field(default_factory=list)
    """The alerts that were found on the way; `alerts` adds those that take a pass to find."""
    skipped: Flags | None = None
    """The batch's rows that came too late for a forecast."""
    scored: Codes | None = None
    """The ledger's rows that the batch repeats, settles or revises."""
    ordering: Ordering | None = None
    """None if the rows were one series without times, each settled at once."""
    schedule: Schedule | None = None
    waiting: Versions = NO_VERSIONS
    """The versions of outcomes that no issue has yet been late enough to know."""
    unlearned: Ticks | None = None
    """The rows whose revisions came too late to be replayed."""
    replayed: Columns = field(default_factory=dict)
    """After a replay: `outputs` for the ledger's rows, as they came out this time."""

    @property
    def of_settling(self) -> Columns:
        """The outputs that are written for the ledger's rows as well."""
        trace = {} if self.trace is None else {"trace": self.trace}
        return self.marks | {"regret": self.regret} | trace

    @property
    def fresh(self) -> Flags | None:
        """The batch's rows that were combined now; None if every row went to the engine."""
        return None if self.ordering is None else self.ordering.issued[: self.batch.source.rows]

    @cached_property
    def alerts(self) -> list[Alert]:
        return [*self.batch.alerts, *self.notices, *run_alerts(self), *suspect_alerts(self)]

    @cached_property
    def event_order(self) -> Codes:
        """Each event's place in the log. Rows that are only counted cannot be revised."""
        assert self.ordering is not None and self.schedule is not None
        count, events = self.batch.source.rows, events_of(self.schedule)[0]
        order = logged_order(self.job.ledger, count)
        places = order.max(initial=0) + 1 + np.arange(len(events), dtype=np.int32)
        order[events] = BEFORE_CHECKPOINT if self.job.clock == "count" and count else places
        order[(self.ordering.timed & ~self.ordering.issued).repeat(2)] = NOT_YET
        return order

    @cached_property
    def window(self) -> Window | None:
        if self.ordering is None:
            return None
        count = self.batch.source.rows
        return close_window(self.job, self.rows, self.ordering, self.event_order, count)

    @property
    def expired(self) -> int:
        """How many forecasts stop waiting for their outcome."""
        waits = len(self.regret) and has_nan(self.rows["outcome"])
        return int(self.window.expired.sum()) if waits and self.window else 0

    def ledger_of(self, kept: Codes) -> Columns:
        """The ledger's entries for some of `rows`, without their order of events."""
        assert self.ordering is not None
        count, ledger, rows = self.batch.source.rows, self.job.ledger, self.rows
        new = kept[kept < count]
        experts = self.ordering.issued[new] * np.int32(len(self.job.experts))
        whole = {"series": new, "time": rows["time"][new], "experts": experts}
        whole |= inputs_of(self.batch, new) | taken(self.outputs, new)
        of_rows = rows | {"regret": self.regret, "learned": rows.get("learned", rows["outcome"])}
        del of_rows["time"]  # a round without a time has only borrowed one
        if ledger:
            outdated = {*of_rows, "later_known", "later_values", "issue_order", "settle_order"}
            lasting = {name: each for name, each in ledger.items() if name not in outdated}
            whole = merged(lasting, kept - count, whole)
        for name, marks in self.marks.items():
            if marks.any() and (marks := marks[kept]).any():
                whole[name] = np.where(marks != 0, marks, whole.get(name, marks))
        return whole | taken(of_rows, kept)

    def finish(self) -> Job:
        """The job, ready to be saved or resumed. A mere backtest never pays for this."""
        job = self.job.copy()
        if (window := self.window) and (ordering := self.ordering):
            rows, issued = self.rows, ordering.issued
            job.forgotten, job.oldest = window.forgotten, window.oldest
            job.latest = job.latest.copy()
            np.maximum.at(job.latest, rows["series"][issued], rows["time"][issued])
            seal(job, rows, ordering.order, window.kept)
            ledger = self._next_ledger(window)
            if (
                np.maximum(ledger["issue_order"], ledger["settle_order"]) > BEFORE_CHECKPOINT
            ).any():
                ledger["checkpoint_ticket"] = self._move_checkpoint(job, window.passed)[window.kept]
            else:
                job.checkpoint = {}
            job.ledger = ledger if len(window.kept) else {}
        job.keep_tickets()
        return job

    def _next_ledger(self, window: Window) -> Columns:
        """The rows that the window keeps, with their order of events and their waiting versions."""
        kept, order = window.kept, np.where(window.passed, BEFORE_CHECKPOINT, self.event_order)
        ledger = self.ledger_of(kept) | as_columns(order.reshape(-1, 2).take(kept, axis=0))
        ledger["ticket"][window.expired[kept]] = -1
        if (column(ledger, "version") == NEVER).all():
            ledger.pop("version", None)
        place = np.full(len(self.regret), -1)
        place[kept] = np.arange(len(kept))
        waiting = self.waiting._replace(row=place[self.waiting.row])
        return ledger | as_waiting(waiting.where(waiting.row >= 0), len(kept))

    def _move_checkpoint(self, job: Job, passed: Flags) -> Codes:
        """Let it learn the events that leave the log. Return the ticket that each row has in it."""
        batch, ledger, start = self.batch, job.ledger, job.at_checkpoint()
        held = np.append(blank("ticket", batch.source.rows), column(ledger, "checkpoint_ticket"))
        if passed.any():
            job.checkpoint = start = {name: memory.copy() for name, memory in start.items()}
            unit = job.units_of(self.rows["series"])
            events = in_logged_order(passed, self.event_order, unit)
            in_use = len(start["forecast"].arrays["ticket"])
            schedule = scheduled(events, unit, held, in_use, task_count(job, len(events) // 2))
            given = self.outputs["forecast"]
            given = np.concatenate([given, ledger["forecast"]]) if ledger else given
            engine = EngineRows(job, batch, self.rows, sources(job, batch, with_ledger=True), given)
            engine.runner(start, schedule, room_for_results(job, len(given)))(schedule.cuts)
        return held


def start_run(job: Job, batch: Batch, rows: Columns, keep_weights: bool, regret: Floats) -> Run:
    has_limits = "limits" in batch.inputs
    outputs = room_for_outputs(
        job, batch.source.rows, keep_weights=keep_weights, has_limits=has_limits
    )
    trace = np.empty((len(regret), 3)) if job.settings.rule.exponential else None
    marks = room_for_marks(job, len(regret))
    return Run(job, batch, outputs, trace, regret, rows, job.memories["forecast"], marks)
