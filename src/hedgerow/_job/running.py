"""Run a job's memories on a schedule, with each input and output in its place."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._engine.faults import BAD_OUTCOME, Fault
from hedgerow._engine.memory import Memory
from hedgerow._engine.rows import CAUSES, MARKS
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.source import Source
from hedgerow._engine.workers import thread_count
from hedgerow._job.batch import Batch
from hedgerow._job.job import Job
from hedgerow._job.ledger import Columns
from hedgerow._job.refusals import bad_outcome, refusal
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError

Runner = Callable[[list[int]], None]
"""Runs a schedule's events from the first cut to the last; threads may take over at the others."""

# Below this many numbers, starting threads costs more than it saves.
_WORTH_THREADS = 200_000
# Pools differ in size and processors in speed, so a thread that is done takes the next task.
_TASKS_PER_THREAD, _LEAST_TASK = 8, 50_000
# The outputs of the forecasts' memory besides its results, as `Call` and as a run name them.
_SIDE_OUTPUTS = {
    "weights": "weights",
    "offsets": "correction",
    "causes": "causes",
    "regrets": "regret",
    "trace": "trace",
}


def task_count(job: Job, issues: int) -> int:
    """Into how many stretches to cut a schedule, for threads to take."""
    numbers = issues * len(job.experts) * job.settings.widths["forecast"]
    threads = thread_count(numbers >= _WORTH_THREADS)
    return 1 if threads == 1 else min(_TASKS_PER_THREAD * threads, max(numbers // _LEAST_TASK, 4))


def wiring(name: str, sources: Mapping[str, Source], outputs: Mapping[str, Any]) -> dict[str, Any]:
    """What the memory `name` reads and writes, by the names in `Call`.

    `outputs` has room for each memory's results, and for any other output that is wanted.
    """
    values = sources["values"]
    wires = {key: each for key, each in sources.items() if key not in ("values", "bands")}
    wires |= {"source": values, "results": outputs[name]}
    if name == "bands":
        absent = [[None] * values.experts] * outputs[name].shape[-1]
        return wires | {"source": sources.get(name) or Source(absent, values.rows)}
    wires |= {mark: outputs[mark] for mark in MARKS if mark in outputs}
    if name == "intervals":
        return wires | {"centres": outputs["forecast"]}
    return wires | {key: outputs[each] for key, each in _SIDE_OUTPUTS.items() if each in outputs}


@dataclass(frozen=True)
class EngineRows:
    """Rows as the engine reads them. Its outcomes are the "learned" ones, if `rows` has those."""

    job: Job
    batch: Batch
    rows: Columns
    sources: Mapping[str, Source]
    given: Floats | None = None
    """In a replay, the forecasts that the rows have had; NaN for a row that has had none."""

    def runner(
        self, memories: Mapping[str, Memory], schedule: Schedule, outputs: Columns
    ) -> Runner:
        runs, rows = [], self.rows
        outcomes = rows.get("learned", rows["outcome"])
        shared: dict[str, Any] = {"outcomes": outcomes}
        shared |= {"series_of_row": rows.get("series"), "position_of_row": rows.get("position")}
        for name, memory in memories.items():
            wires = wiring(name, self.sources, outputs) | shared
            wires["given"] = self.given if name == "forecast" else None
            source = wires["source"]
            if schedule.jumps:
                # A row is read before its weights are written, so it can lie in their place.
                wires["source"] = source.packed(
                    wires.get("weights") if self.given is None else None
                )
            runs.append((memory.runner(schedule, **wires), source))

        def run(cuts: list[int]) -> None:
            for work, source in runs:
                try:
                    work(cuts)
                except Fault as fault:
                    raise self._explained(fault, source, outcomes) from None

        return run

    def _explained(self, fault: Fault, source: Source, outcomes: Floats) -> HedgerowError:
        job, row, count = self.job, fault.row, self.batch.source.rows
        if row < count:
            place, values = self.batch.describe(row), source.take(slice(row, row + 1))[0]
        else:
            place, values = "A row of an earlier run", job.ledger["values"][row - count]
        if fault.kind == BAD_OUTCOME:
            return bad_outcome(place, job.settings.target, outcomes[row], job.settings.loss)
        return refusal(fault.kind, place, values, job.experts, job.settings.rule, job.setup)


def room_for_results(job: Job, count: int) -> Columns:
    return {name: np.empty((count, width)) for name, width in job.settings.widths.items()}


def room_for_outputs(job: Job, count: int, *, keep_weights: bool, has_limits: bool) -> Columns:
    outputs, is_stack = room_for_results(job, count), job.settings.rule.pooled
    if keep_weights:
        outputs["weights"] = np.empty((count, len(job.experts)))
    if is_stack or has_limits:
        outputs["correction"] = np.empty(outputs["forecast"].shape)
    if is_stack and keep_weights:
        outputs["causes"] = np.zeros((count, len(CAUSES) + len(job.context)))
    return outputs


def room_for_marks(job: Job, count: int) -> Columns:
    """Only a stack and the intervals doubt their input."""
    if not (job.settings.rule.pooled or job.settings.level):
        return {}
    sizes = zip(MARKS, (1, len(job.experts), len(job.context)), strict=True)
    return {name: np.zeros((count, size), np.int8) for name, size in sizes}


def keep_bands_apart(job: Job, outputs: Columns) -> None:
    """The point forecast and the bands have separate weights, and must not cross."""
    point, levels = outputs["forecast"], np.array(job.settings.band_levels)
    for side, limit in [(levels < 0.5, np.minimum), (levels > 0.5, np.maximum)]:
        limit(outputs["bands"], point, out=outputs["bands"], where=side & ~np.isnan(point))
