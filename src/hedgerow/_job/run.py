"""What a batch leaves behind as it goes through a job."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hedgerow._engine.memory import Memory
from hedgerow._engine.rows import CAUSES, MARKS
from hedgerow._job.batch import Batch
from hedgerow._job.job import Columns, Job
from hedgerow._job.rows import remembered
from hedgerow._job.timing import Timeline, Timing
from hedgerow._job.window import Window, close_window
from hedgerow._util.arrays import Codes, Flags, Floats, has_nan
from hedgerow.alerts import Alert
from hedgerow.rules.base import Rule


@dataclass(frozen=True)
class Ordering:
    """How rows were ordered and timed."""

    order: Codes
    steps: Timeline
    timing: Timing
    issued: Flags
    """The rows that have a forecast, from this run or an earlier one."""


@dataclass(eq=False)
class Run:
    """A batch's passage through a job. Arrays by row list the batch's rows, then the ledger's."""

    job: Job
    batch: Batch
    outputs: Columns
    """For the batch's rows: each memory's results, and "weights" and "correction" where kept."""
    trace: Floats | None
    regret: Floats
    rows: Columns
    final: Memory
    """The forecasts' memory once every outcome in hand is learned, even those not yet due."""
    marks: Columns = field(default_factory=dict)
    """The engine's `MARKS` that this run made, for a stack or intervals; else empty."""
    alerts: list[Alert] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    skipped: Flags | None = None
    """The batch's rows that came too late for a forecast."""
    scored: Codes | None = None
    """The ledger's rows that the batch repeats or settles."""
    ordering: Ordering | None = None
    """None if the rows were one series without times, each settled at once."""

    @cached_property
    def window(self) -> Window | None:
        if (ordering := self.ordering) is None:
            return None
        timed = ordering.order, ordering.steps, ordering.timing, ordering.issued
        return close_window(self.job, self.rows, *timed, self.batch.source.rows)

    @property
    def expired(self) -> int:
        """How many forecasts stop waiting for their outcome."""
        return self.window.expired if has_nan(self.rows["outcome"]) and self.window else 0

    def ledger_of(self, kept: Codes) -> Columns:
        """The ledger's entries for some of `rows`."""
        assert self.ordering is not None
        experts = self.ordering.issued * np.int32(len(self.job.experts))
        rows: Columns = self.rows | {"regret": self.regret, "experts": experts}
        return remembered(self.job, self.batch, rows, self.outputs, kept)

    def finish(self) -> Job:
        """The job, ready to be saved or resumed. A mere backtest never pays for this."""
        job = self.job.copy()
        if self.window and self.ordering:
            job.forgotten, job.oldest = self.window.forgotten, self.window.oldest
            job.latest, issued = job.latest.copy(), self.ordering.issued
            np.maximum.at(job.latest, self.rows["series"][issued], self.rows["time"][issued])
            job.ledger = self.ledger_of(self.window.kept)
        job.keep_tickets()
        return job

    @property
    def fresh(self) -> Flags | None:
        """The batch's rows that were combined now; None if every row went to the engine."""
        return None if self.ordering is None else self.ordering.issued[: self.batch.source.rows]


def start_run(job: Job, batch: Batch, rows: Columns, keep_weights: bool, regret: Floats) -> Run:
    count, rule, widths = batch.source.rows, job.settings.rule, job.settings.widths
    outputs = {name: np.empty((count, width)) for name, width in widths.items()}
    if keep_weights:
        outputs["weights"] = np.empty((count, len(job.experts)))
    if not isinstance(rule, Rule):
        outputs["correction"] = np.empty((count, widths["forecast"]))
        if keep_weights:
            outputs["causes"] = np.zeros((count, len(CAUSES) + len(job.context)))
    marks = {}
    if rule.pooled or job.settings.level:
        sizes = zip(MARKS, (1, len(job.experts), len(job.context)), strict=True)
        marks = {name: np.zeros((len(regret), size), np.int8) for name, size in sizes}
    trace = np.empty((len(regret), 3)) if rule.exponential else None
    return Run(job, batch, outputs, trace, regret, rows, job.memories["forecast"], marks)
