"""Put a batch's events in order, and run each of the job's memories on them."""

import numpy as np

from hedgerow._engine.faults import BAD_OUTCOME, Fault
from hedgerow._engine.loop import SETTLE
from hedgerow._engine.memory import Memory
from hedgerow._engine.schedule import Schedule, in_turn, interleave
from hedgerow._engine.source import Source, are_numbers
from hedgerow._engine.workers import thread_count
from hedgerow._job.codes import look_up, ranks, sort_by
from hedgerow._job.matching import Matching
from hedgerow._job.refusals import bad_outcome, refusal
from hedgerow._job.run import Run
from hedgerow._job.timing import Timing
from hedgerow._util.arrays import Codes, Flags
from hedgerow._util.ticks import DATED
from hedgerow.errors import HedgerowError

# Below this many numbers, starting threads costs more than it saves.
_WORTH_THREADS = 200_000
# Pools differ in size and processors in speed, so a thread that is done takes the next task.
_TASKS_PER_THREAD, _LEAST_TASK = 8, 50_000


def run_in_order(run: Run, matching: Matching, timing: Timing, issued: Flags) -> None:
    job, rows, count = run.job, run.rows, run.batch.source.rows
    settings, pooled, order = job.settings, job.settings.rule.pooled, matching.order
    new, ready = issued.copy(), are_numbers(rows["outcome"])
    new[count:] = False
    ready[:count] &= new[:count]
    ready[count:] &= rows["ticket"][count:] >= 0
    issues, settles = (order if chosen.all() else order[chosen[order]] for chosen in (new, ready))
    unit, shared = rows["series"], pooled and len(job.pools) < len(job.series)
    if shared:
        unit = job.pools_of(unit)
    if shared or settings.issued:
        issues = sort_by(issues, unit, timing.moment)
    if shared or settings.issued or settings.known:
        published = [ranks(rows["known"])[1]] if settings.known else []
        settles = sort_by(settles, unit, timing.due, *published)
    numbers = len(issues) * len(job.experts) * settings.widths["forecast"]
    threads = thread_count(numbers >= _WORTH_THREADS)
    tasks = 1 if threads == 1 else min(_TASKS_PER_THREAD * threads, max(numbers // _LEAST_TASK, 4))
    at_once = settings.settles_at_once and not pooled
    if at_once and issues is settles and len(issues):
        schedule = in_turn(issues, unit, job.tickets, tasks)
        if schedule.jumps and matching.as_given and len(issues) == count:
            listed = _as_listed(unit, len(job.series), job.tickets, tasks)
            schedule = schedule if listed.jumps else listed
    else:
        schedule = interleave(
            issues,
            settles,
            unit=unit,
            moment=timing.moment,
            due=timing.due,
            ticket=rows["ticket"],
            in_use=job.tickets,
            finish=at_once,
            tasks=tasks,
        )
    run_memories(run, schedule, timing.position)
    if rows["ticket"].max() >= 0 and len(left := settles[look_up(rows["ticket"], settles) >= 0]):
        # The job learns these when they fall due; the result counts them now.
        run.final = job.memories["forecast"].copy(share_tickets=True)
        settling = Schedule.of(SETTLE, left, rows["ticket"][left])
        _run_memory(run, "forecast", run.final, settling, timing.position)
    if timing.position is not None:
        rows["position"] = timing.position


def _as_listed(series: Codes, series_count: int, in_use: int, tasks: int) -> Schedule:
    """Each task takes some series, and their rows as they lie: quicker for a table by time."""
    task = look_up((np.arange(series_count) * tasks // series_count).astype(np.int32), series)
    return in_turn(sort_by(np.arange(len(series), dtype=np.int32), task), task, in_use, tasks)


def run_memories(run: Run, schedule: Schedule, position: Codes | None) -> None:
    for name, memory in run.job.memories.items():
        if position is not None:
            memory.grow(positions=int(position.max()) + 1)
        _run_memory(run, name, memory, schedule, position)
    if "bands" in run.outputs:
        # The point forecast and the bands have separate weights, and must not cross.
        bands, point = run.outputs["bands"], run.outputs["forecast"]
        half = bands.shape[1] // 2
        np.minimum(bands[:, :half], point, out=bands[:, :half], where=~np.isnan(point))
        np.maximum(bands[:, half:], point, out=bands[:, half:], where=~np.isnan(point))


def _run_memory(
    run: Run, name: str, memory: Memory, schedule: Schedule, position: Codes | None
) -> None:
    batch, outputs = run.batch, run.outputs
    source, extra = batch.source, {}
    if name == "forecast":
        extra = {"weights": outputs.get("weights"), "offsets": outputs.get("correction")}
        extra |= {"regrets": run.regret, "trace": run.trace, "causes": outputs.get("causes")}
    elif name == "bands":
        absent = [[None] * source.experts] * outputs[name].shape[1]
        source = batch.inputs.get("bands") or Source(absent, source.rows)
    else:
        extra = {"centres": outputs["forecast"]}
    # A row is read before its weights are written, so until then it can lie in their place.
    read = source.packed(extra.get("weights")) if schedule.jumps else source
    clock = None
    if run.job.clock in DATED and run.marks:
        wall = run.rows["time"] + run.rows["offset"] if "offset" in run.rows else run.rows["time"]
        clock = Source(wall[:, None, None])
    try:
        memory.run(
            schedule,
            source=read,
            **{name: each for name, each in batch.inputs.items() if name != "bands"},
            **({} if name == "bands" else run.marks),
            clock=clock,
            series_of_row=run.rows.get("series"),
            position_of_row=position,
            outcomes=run.rows["outcome"],
            results=outputs[name],
            **extra,
        )
    except Fault as fault:
        raise _explain(run, fault, source) from None


def _explain(run: Run, fault: Fault, source: Source) -> HedgerowError:
    job, row = run.job, fault.row
    if row < source.rows:
        place, values = run.batch.describe(row), source.take(slice(row, row + 1))[0]
    else:
        place, values = "A row of an earlier run", job.ledger["values"][row - source.rows]
    if fault.kind == BAD_OUTCOME:
        return bad_outcome(place, job.settings.target, run.rows["outcome"][row], job.settings.loss)
    return refusal(fault.kind, place, values, job.experts, job.settings.rule, job.setup)
