"""A job: its experts and series, the memories of what it has learned, and its ledger of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow._engine.memory import Memory
from hedgerow._intervals.tracking import interval_layout
from hedgerow._jit.layout import Layout
from hedgerow._job.batch import SEPARATOR
from hedgerow._job.codes import look_up, run_starts, sorted_groups
from hedgerow._job.inputs import as_prior
from hedgerow._job.ledger import BY_CONTEXT, BY_EXPERT, FOREVER, NEVER, Columns, column, widened
from hedgerow._job.settings import Settings
from hedgerow._util.arrays import Codes, Ticks
from hedgerow.errors import StateError
from hedgerow.losses import as_loss
from hedgerow.rules.base import Setup
from hedgerow.rules.running import Regrets, moved, task_layout, with_newcomers

__all__ = ["BY_POOL", "BY_SERIES", "MOST_POSITIONS", "NEVER", "Columns", "Job"]

# Later positions of a block share the last one's learners: a week of half-hours has its own.
MOST_POSITIONS = 336
# The job's own arrays, and what a new series or pool starts with.
BY_SERIES = {
    "counted": 0,
    "latest": NEVER,
    "sealed": NEVER,
    "sealed_from": FOREVER,
    "sealed_count": 0,
    "sealed_sum": 0,
}
BY_POOL = {"forgotten": 0, "oldest": NEVER}
_ONE, _NONE = np.zeros(1, np.int32), np.empty(0, np.int32)
_NO_TICKS = np.empty(0, np.int64)


@dataclass(eq=False)
class Job:
    """Everything that a state file holds.

    `memories` has a learner for each output, and they share their numbering of series and tickets:
    "forecast", then "bands" for the experts' own intervals or "intervals" for conformal ones.

    `ledger` has a column for each fact about the rows that are remembered (see docs/state.md).
    """

    settings: Settings
    experts: list[str] = field(default_factory=list)
    prior: tuple[float, ...] | None = None
    ignored: list[str] = field(default_factory=list)
    """Columns that are known not to be in use, retired experts among them."""
    context: list[str] = field(default_factory=list)
    """Every context column that the job has had, in the engine's order."""
    labels: list[Any] = field(default_factory=list)
    """The votes seen so far: the first is coded 1, the second 0."""
    lapsed: bool = False
    clock: str | None = None
    """The kind of times that its rows have, "count" for none; None before any row."""
    key_clock: str | None = None
    """Until it has a clock: the kind of times that the keys of its single rounds seem to be."""
    time_format: str | None = None
    memories: dict[str, Memory] = field(default_factory=dict)
    series: list[str] = field(default_factory=list)
    pools: list[str] = field(default_factory=list)
    pool_of: Codes = field(default_factory=lambda: _NONE)
    counted: Ticks = field(default_factory=lambda: _NO_TICKS)
    """By series: how many rows have come without a time, singly or in a table."""
    latest: Ticks = field(default_factory=lambda: _NO_TICKS)
    """By series: the latest time that has been given a forecast."""
    sealed: Ticks = field(default_factory=lambda: _NO_TICKS)
    sealed_from: Ticks = field(default_factory=lambda: _NO_TICKS)
    """By series: the latest and the earliest time among the rows that have left the ledger."""
    sealed_count: Ticks = field(default_factory=lambda: _NO_TICKS)
    sealed_sum: Ticks = field(default_factory=lambda: _NO_TICKS)
    """By series: how many outcomes those rows had, and their checksum."""
    forgotten: Ticks = field(default_factory=lambda: _NO_TICKS)
    """By pool: how many steps came before `oldest`."""
    oldest: Ticks = field(default_factory=lambda: _NO_TICKS)
    """By pool: the time at which the window starts."""
    ledger: Columns = field(default_factory=dict)
    checkpoint: dict[str, Memory] = field(default_factory=dict)
    """The memories as they were before the events that the ledger has in order; else empty."""
    origin: tuple[Path, bytes] | None = None
    """The file that the job was read from or last saved to, and its checksum then."""
    has_run_elsewhere: bool = False
    """Whether it is a share of a distributed job that has had rows, if perhaps none of its own."""

    @property
    def has_run(self) -> bool:
        return self.clock is not None or self.has_run_elsewhere

    @property
    def setup(self) -> Setup:
        settings, labels = self.settings, self.labels
        return Setup(
            experts=len(self.experts),
            prior=self.prior,
            discount=settings.discount,
            loss=settings.loss,
            gradient=settings.gradient,
            levels=settings.quantiles,
            classes=len(settings.classes),
            blocked=settings.block != 1 or settings.issued is not None,
            context=len(self.context),
            seed=settings.seed,
            tie=0 if len(labels) == 2 and labels[1] > labels[0] else 1,
        )

    @property
    def band_setup(self) -> Setup:
        rule, levels = self.settings.rule, self.settings.band_levels
        gradient = self.settings.gradient and rule.takes("gradient")
        return replace(self.setup, loss=as_loss("pinball"), levels=levels, gradient=gradient)

    def layouts(self) -> dict[str, Layout]:
        settings, setup = self.settings, self.setup
        layouts = {"forecast": task_layout(settings.rule, setup)}
        if settings.band_levels:
            layouts["bands"] = task_layout(settings.rule, self.band_setup)
        if settings.level:
            layouts["intervals"] = interval_layout(settings.level, setup, settings.rule)
        return layouts

    @property
    def tickets(self) -> int:
        return len(self.memories["forecast"].arrays["ticket"])

    def standing(self, memory: Memory) -> Regrets:
        return Regrets(memory, self.settings.rule, self.setup, self.lapsed)

    def copy(self) -> "Job":
        """A job that can move on alone. What it shares is replaced, never changed."""
        twin = object.__new__(Job)
        vars(twin).update(vars(self))
        twin.memories = {name: memory.copy() for name, memory in self.memories.items()}
        twin.checkpoint = {name: memory.sharing() for name, memory in self.checkpoint.items()}
        twin.counted, twin.labels = self.counted.copy(), list(self.labels)
        return twin

    def admit(self, names: Sequence[str], prior: Any = None) -> None:
        """Take in the experts that are new, and follow any change of `labels`."""
        known = set(self.experts)
        newcomers = [name for name in names if name not in known]
        experts, wanted = self.experts + newcomers, None
        if prior is not None:
            wanted = as_prior(prior, experts)
        if self.experts and wanted:
            old = np.array(wanted[: len(known)])
            if not np.allclose(old / old.sum(), self.setup.weights, rtol=1e-12, atol=0):
                raise StateError("The state was saved with another prior. Leave prior out.")
        if self.experts and newcomers:
            rule = self.settings.rule
            self.prior = with_newcomers(rule, self.setup, len(newcomers)).prior
            self.lapsed = self.lapsed or (bool(self.series) and not rule.admits_newcomers)
            self.ledger = widened(self.ledger, BY_EXPERT, len(newcomers))
        if added := [name for name in self.settings.context if name not in self.context]:
            self.context = self.context + added
            self.ledger = widened(self.ledger, BY_CONTEXT, len(added))
        self.experts, self.prior = experts, wanted or self.prior
        for name, layout in self.layouts().items():
            if name not in self.memories:
                self.memories[name] = Memory(layout)
            for memories in filter(None, (self.memories, self.checkpoint)):
                if memories[name].layout is not layout:
                    memories[name] = moved(memories[name], layout)

    def enrol(self, names: Sequence[str], pools: Sequence[str]) -> Codes:
        """The index of each series, new ones included.

        Series are kept sorted by pool and name, so that the order in which pooled sums are added
        up depends neither on the order of rows nor on when a series joined.
        """
        if len(names) == 1 and names == self.series and pools == self.pools:
            return _ONE
        known = len(self.series)
        names = [*self.series, *names]
        pools = [*map(self.pools.__getitem__, self.pool_of.tolist()), *pools]
        # Text sorts several times as fast as tuples do.
        keys = names if len(set(pools)) == 1 else list(map("{}\0{}".format, pools, names))
        order = sorted(range(len(keys)), key=keys.__getitem__)
        firsts, places = sorted_groups(np.array(keys, object), order)
        if len(firsts) > known or (firsts != np.arange(known)).any():
            series, owners = (np.array(each, object)[firsts] for each in (names, pools))
            heads = run_starts(owners)
            pool_of = heads.cumsum(dtype=np.int32) - np.int32(1)
            self._renumber(series.tolist(), owners[heads].tolist(), pool_of, places[:known])
        return places[known:]

    def pools_of(self, series: Codes) -> Codes:
        return look_up(self.pool_of, series)

    def units_of(self, series: Codes) -> Codes:
        """Which rows learn from each other: those of a pool, or under a single rule of a series."""
        shared = self.settings.rule.pooled and len(self.pools) < len(self.series)
        return self.pools_of(series) if shared else series

    def series_name(self, index: int) -> str | tuple[str, ...] | None:
        """A series as the user knows it; None for the only one of a table without keys."""
        name = self.series[index] or self.pools[self.pool_of[index]]
        return tuple(name.split(SEPARATOR)) if SEPARATOR in name else name or None

    def _renumber(self, series: list[str], pools: list[str], pool_of: Codes, places: Codes) -> None:
        """Take up new lists of series and pools, in which the old series have these `places`."""
        pool_places = np.empty(len(self.pools), np.int32)
        pool_places[self.pool_of] = pool_of[places]
        self.series, self.pools, self.pool_of = series, pools, pool_of
        for name, start in BY_SERIES.items():
            setattr(self, name, _scattered(getattr(self, name), places, len(series), start))
        for name, start in BY_POOL.items():
            setattr(self, name, _scattered(getattr(self, name), pool_places, len(pools), start))
        if self.ledger:
            self.ledger = self.ledger | {"series": places[self.ledger["series"]]}
        for memory in (*self.memories.values(), *self.checkpoint.values()):
            memory.rearrange(pool_of, places, pool_places)

    def start_log(self) -> None:
        """Keep a copy of what has been learned, from which the events to come can be replayed."""
        if not self.checkpoint:
            self.checkpoint = {name: memory.copy() for name, memory in self.memories.items()}
            if self.ledger:
                self.ledger = self.ledger | {"checkpoint_ticket": self.ledger["ticket"].copy()}

    def at_checkpoint(self) -> dict[str, Memory]:
        """The checkpoint, as large as the memories. A job's first run starts from a blank one."""
        for name, memory in self.memories.items():
            start = self.checkpoint.setdefault(name, Memory(memory.layout))
            start.grow(**memory.counts() | {"tickets": 0})
            start.pool_of = self.pool_of
        return self.checkpoint

    def keep_tickets(self) -> None:
        """Drop the tickets that no row holds, so that their number does not grow."""
        for name, memories in [("ticket", self.memories), ("checkpoint_ticket", self.checkpoint)]:
            tickets = column(self.ledger, name)
            held = (tickets >= 0) & bool(memories)
            for memory in memories.values():
                memory.arrays["ticket"] = memory.arrays["ticket"][tickets[held]]
            if self.ledger:
                renumbered = np.where(held, held.cumsum(dtype=np.int32) - 1, -1).astype(np.int32)
                self.ledger = self.ledger | {name: renumbered}


def _scattered(values: Ticks, places: Codes, size: int, filler: int) -> Ticks:
    scattered = np.empty(size, np.int64)
    scattered.fill(filler)
    if len(places):
        scattered[places] = values
    return scattered
