"""Run events during which outcomes are revised, as in a backtest on a truth with versions.

The dates of the revisions cut the run into periods. At the start of each, the memories go back to
a copy, which trails just far enough behind to precede every outcome that is still to be revised.
So if outcomes are revised after d blocks, the events run d + 1 times.
"""

from functools import cache

import numpy as np

from hedgerow._engine.memory import Memory
from hedgerow._engine.rows import MARKS
from hedgerow._engine.schedule import Schedule
from hedgerow._job.batch import joined
from hedgerow._job.codes import largest_by, sort_by
from hedgerow._job.ledger import FOREVER, NEVER, blank
from hedgerow._job.log import events_of, scheduled
from hedgerow._job.outcomes import Versions
from hedgerow._job.rows import sources
from hedgerow._job.run import Run
from hedgerow._job.running import EngineRows, Runner, room_for_results, task_count
from hedgerow._job.timing import Ordering
from hedgerow._util.arrays import Codes, Floats, Ticks


def take_effect(run: Run, versions: Versions) -> None:
    run.rows["learned"][versions.row] = versions.value
    np.maximum.at(run.rows["version"], versions.row, versions.known)


def run_with_versions(
    run: Run, ordering: Ordering, events: Codes, versions: Versions
) -> Memory | None:
    """Run `events`, which are sorted by unit, so that each issue knows the versions before it.

    Versions that no issue is late enough for go into `run.waiting`. If they would change what was
    learned, a memory of the forecasts that has them is returned.
    """
    job, rows, timing = run.job, run.rows, ordering.timing
    unit, issued = job.units_of(rows["series"]), np.flatnonzero(ordering.issued)
    fresh, issue_time = issued[issued < run.batch.source.rows], np.full(len(unit), NEVER)
    issue_time[issued] = timing.moments.time[timing.moment[issued]]
    last = largest_by(unit, issue_time, len(job.series), NEVER)[unit[versions.row]]
    first = -largest_by(unit[fresh], -issue_time[fresh], len(job.series), -FOREVER)
    is_known, is_early = versions.known <= last, versions.known <= first[unit[versions.row]]
    take_effect(run, versions.where(is_known & is_early))
    run.waiting, meanwhile = versions.where(~is_known), versions.where(is_known & ~is_early)
    if not (len(meanwhile.row) or len(run.waiting.row)):
        tasks = task_count(job, len(events) // 2)
        run.schedule = scheduled(events, unit, rows["ticket"], job.tickets, tasks)
        _runners(run, run.schedule)[0](run.schedule.cuts)
        return None

    # A period starts at each issue time that is the first to know of some version.
    times = np.append(np.unique(issue_time[fresh]), FOREVER)
    edges, arrival = np.unique(np.searchsorted(times, meanwhile.known), return_inverse=True)
    period = np.full(2 * len(unit), len(edges), np.int32)
    period[2 * fresh] = np.searchsorted(times[edges], issue_time[fresh], "right")
    # All units go through the periods together. An event is in that of its unit's next new issue.
    base = unit[events >> 1] * np.int64(len(edges) + 1)
    period[events] = np.minimum.accumulate((base + period[events])[::-1])[::-1] - base
    events = sort_by(events, period)
    run.schedule = scheduled(events, np.zeros_like(unit), rows["ticket"], job.tickets, 1)
    events, index = events_of(run.schedule)
    opening = events[np.diff(index, prepend=-1) > 0]
    starts = np.searchsorted(period[opening], np.arange(len(edges) + 2))
    happens_at = np.full(len(period), FOREVER)
    happens_at[events] = index
    meanwhile = meanwhile.where(arrival.argsort(kind="stable"))
    # The versions that are still waiting arrive, for the result's sake, after the last period.
    arrival = np.append(np.sort(arrival), np.full(len(run.waiting.row), len(edges)))
    versions = joined([meanwhile, run.waiting])
    final = _through_periods(run, starts, versions, arrival, happens_at[1::2][versions.row])
    take_effect(run, meanwhile)
    return final


def _through_periods(
    run: Run, starts: Ticks, versions: Versions, arrival: Ticks, settled_at: Ticks
) -> Memory | None:
    """Run the periods between `starts`, which are places in the schedule.

    Each version has its `arrival` at the end of a period, and its row is `settled_at` some place.
    """
    assert run.schedule is not None
    (first_time, again), outcomes = _runners(run, run.schedule), run.rows["learned"]
    arrays = [a for memory in run.job.memories.values() for a in memory.arrays.values() if a.size]
    trailing, last = [array.copy() for array in arrays], len(starts) - 2
    # By period: the first settling that its arrivals undo, and the first that any from then on do.
    undone, is_learned = np.full(last + 2, FOREVER), settled_at < starts[arrival + 1]
    np.minimum.at(undone, arrival[is_learned], settled_at[is_learned])
    copied_at = np.minimum.accumulate(undone[::-1])[::-1].tolist()
    goes_back, places = (undone < FOREVER).tolist(), starts.tolist()
    cuts = np.searchsorted(arrival, np.arange(last + 2)).tolist()

    def play(runner: Runner, first: int, end: int, copy_at: int) -> None:
        if first <= copy_at < end:
            if first < copy_at:
                runner([first, copy_at])
            _copy(trailing, arrays)
            first = copy_at
        runner([first, end])

    def revise(period: int) -> None:
        arriving = slice(cuts[period], cuts[period + 1])
        outcomes[versions.row[arriving]] = versions.value[arriving]
        if goes_back[period]:
            _copy(arrays, trailing)
            play(again, copied_at[period], places[period + 1], copied_at[period + 1])

    for period in range(last + 1):
        play(first_time, places[period], places[period + 1], copied_at[period])
        if period < last:
            revise(period)
    if not goes_back[last]:
        return None
    present = [array.copy() for array in (*arrays, outcomes)]
    revise(last)
    final = run.job.memories["forecast"].copy()
    _copy([*arrays, outcomes], present)
    return final


def _copy(targets: list[Floats], arrays: list[Floats]) -> None:
    for target, array in zip(targets, arrays, strict=True):
        target[...] = array


def _runners(run: Run, schedule: Schedule) -> tuple[Runner, Runner]:
    """What runs events for the first time in this run, and what runs them again without outputs.

    The ledger's rows are issued too, so the run's outputs become the start of longer arrays.
    """
    job, count, total = run.job, run.batch.source.rows, len(run.rows["series"])
    outputs = {name: np.zeros((total, *each.shape[1:])) for name, each in run.outputs.items()}
    run.outputs = {name: each[:count] for name, each in outputs.items()}
    run.replayed = {name: each[count:] for name, each in outputs.items()}
    # Regret is counted on the forecasts that were given: so far only the ledger's rows have one.
    earlier = blank("forecast", *outputs["forecast"].shape)
    earlier[count:] = job.ledger.get("forecast", np.nan)
    outputs["forecast"][:] = earlier
    inputs, given = sources(job, run.batch, with_ledger=True), outputs["forecast"]
    runner = EngineRows(job, run.batch, run.rows, inputs, earlier).runner(
        job.memories, schedule, outputs | run.of_settling
    )
    settling = {name: each for name, each in run.of_settling.items() if name not in MARKS[1:]}

    @cache
    def repeater() -> Runner:
        engine = EngineRows(job, run.batch, run.rows, inputs, given)
        return engine.runner(job.memories, schedule, room_for_results(job, total) | settling)

    def first_time(cuts: list[int]) -> None:
        runner(cuts)
        # The ledger's rows keep the forecasts that they were given, and their marks.
        assert schedule.rows is not None
        logged = schedule.rows[cuts[0] : cuts[-1]]
        logged = logged[logged >= count]
        given[logged] = earlier[logged]
        for name in run.marks.keys() & MARKS[1:]:
            run.marks[name][logged] = 0

    return first_time if job.ledger else runner, lambda cuts: repeater()(cuts)
