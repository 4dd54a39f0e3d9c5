"""The loop that every learner runs in, for a whole table or for a single round."""

import math
from collections.abc import Callable
from typing import NamedTuple

from hedgerow._engine.rows import CAUSE_COUNT
from hedgerow._engine.source import foresee_row
from hedgerow._engine.stages import ALL_STAGES, ASSESS, FIT_EVEN, FIT_ODD, LEARN
from hedgerow._jit.compiler import compile_loop
from hedgerow._jit.layout import Layout
from hedgerow._jit.records import SCOPES, Record
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import float64s, int32s, int64s, prefetch

ISSUE, SETTLE = 1, 2
BOTH = ISSUE | SETTLE
# An event issues a row's forecast, settles the row with its outcome, or does both. A ticket is the
# memory that holds a row in between. An event's code is its ticket times this, plus its action.
TICKET = BOTH + 1
_SCRATCH, _TICKET, _SERIES, _POOL, _POSITION, _CELL = range(len(SCOPES))


class Call(NamedTuple):
    """The addresses and sizes that one run works with. An address of 0 means "none"."""

    plan: int
    # Room for the current address of each scope; then each scope's memory and bytes per item.
    homes: int
    scratch: int
    scratch_size: int
    tickets: int
    ticket_size: int
    series: int
    series_size: int
    pools: int
    pool_size: int
    positions: int
    position_size: int
    cells: int
    cell_size: int
    position_count: int
    pool_of_series: int
    # By event: its row, and its code.
    event_rows: int = 0
    event_codes: int = 0
    event_count: int = 0
    # By row. Those that `rows.py` describes are each a `Source`; the others are plain arrays.
    series_of_row: int = 0
    position_of_row: int = 0
    source: int = 0
    experts: int = 0
    degrees: int = 0
    context: int = 0
    limits: int = 0
    clock: int = 0
    outcomes: int = 0
    # The point forecasts that intervals are placed around.
    centres: int = 0
    # In a replay, the forecasts that the caller was given at the time.
    given: int = 0
    # Outputs, by row. `rows.py` describes the causes and the marks.
    results: int = 0
    weights: int = 0
    offsets: int = 0
    regrets: int = 0
    trace: int = 0
    causes: int = 0
    outcome_marks: int = 0
    expert_marks: int = 0
    context_marks: int = 0
    # Whether series take turns and together outgrow the processor's cache.
    is_vast: int = 0
    # The stages to run. If they are not all, each event has scratch of its own.
    stages: int = ALL_STAGES
    # How many events ahead to start fetching memory.
    look_ahead: int = 1


class Task(Record):
    """The root of a learner. Both steps return a `Fault`, or 0; a refusal must change nothing."""

    needs_order = True
    """Unless it settles by `Call.stages`."""

    def issue(self, call: Call, row: int) -> int:
        raise NotImplementedError

    def settle(self, call: Call, row: int, outcome: float, just_issued: bool) -> int:
        return 0


# The processor fetches rows ahead by itself, unless they lie further apart than this.
_FAR = 16
# A row is fetched this many events before its series' memory, since it says which series that is.
_ROW_LEAD = 3


@step
def _foresee_cell(array: int, row: int, size: int) -> None:
    # Even an address that leads nowhere would cost a walk through the page tables.
    if array:
        prefetch(array + row * size)


@step
def _foresee_row(call: Call, row: int, code: int) -> None:
    _foresee_cell(call.series_of_row, row, 4)
    _foresee_cell(call.position_of_row, row, 4)
    if code & ISSUE:
        foresee_row(call.source, row)
        foresee_row(call.clock, row)
        _foresee_cell(call.results, row, 8)
        _foresee_cell(call.offsets, row, 8)
        _foresee_cell(call.causes, row, 8 * CAUSE_COUNT)
        _foresee_cell(call.weights, row, 8 * call.experts)
        _foresee_cell(call.weights, row + 1, 8 * call.experts)
    if code & SETTLE:
        _foresee_cell(call.outcomes, row, 8)
        _foresee_cell(call.regrets, row, 8)


@step
def _foresee_item(array: int, item: int, size: int) -> None:
    for offset in range(0, min(size, 2560), 64):
        prefetch(array + item * size + offset)


@step
def _foresee(call: Call, event: int) -> None:
    """Start fetching what a later event needs, so that its cache misses overlap this one's work.

    Each stage fetches a part.
    """
    rows, later = int32s(call.event_rows), min(event + call.look_ahead, call.event_count - 1)
    latest = min(later + _ROW_LEAD, call.event_count - 1)
    if call.stages & ASSESS and abs(rows[latest] - rows[max(latest - 1, 0)]) > _FAR:
        _foresee_row(call, rows[latest], int32s(call.event_codes)[latest])
    if call.is_vast and call.series_of_row:
        if call.stages & FIT_ODD:
            _foresee_item(call.tickets, int32s(call.event_codes)[later] // TICKET, call.ticket_size)
        if call.stages & FIT_EVEN:
            _foresee_item(call.series, int32s(call.series_of_row)[rows[later]], call.series_size)
        if call.stages & LEARN:
            cell = int32s(call.series_of_row)[rows[later]] * call.position_count
            cell += int32s(call.position_of_row)[rows[later]] if call.position_of_row else 0
            _foresee_item(call.cells, cell, call.cell_size)


# `compile_loop` provides these two.
bind: Callable[[int, int], Task]
call_at: Callable[[int], Call]


def _run(
    address: int, first: int, last: int, code: int, series: int, position: int, outcome: float
) -> int:
    """Process events `first` to `last`; return 0, or the faulty row times 256 plus its fault.

    `address` is that of a `Call`. The last four arguments stand in for arrays that it lacks.
    """
    call = call_at(address)  # noqa: F821
    homes, spacing = int64s(call.homes), 0 if call.stages == ALL_STAGES else call.scratch_size
    for event in range(first, last):
        row = event
        if call.event_rows:
            row, code = int32s(call.event_rows)[event], int32s(call.event_codes)[event]
            _foresee(call, event)
        if call.series_of_row:
            series = int32s(call.series_of_row)[row]
        if call.position_of_row:
            position = int32s(call.position_of_row)[row]
        if call.outcomes and code & SETTLE:
            outcome = float64s(call.outcomes)[row]
        pool = int32s(call.pool_of_series)[series]
        homes[_SCRATCH] = call.scratch + (event - first) * spacing
        homes[_TICKET] = call.tickets + code // TICKET * call.ticket_size
        homes[_SERIES] = call.series + series * call.series_size
        homes[_POOL] = call.pools + pool * call.pool_size
        count = call.position_count
        homes[_POSITION] = call.positions + (pool * count + position) * call.position_size
        homes[_CELL] = call.cells + (series * count + position) * call.cell_size
        task = bind(call.plan, call.homes)  # noqa: F821
        fault = task.issue(call, row) if code & ISSUE else 0
        if not fault and code & SETTLE and not math.isnan(outcome):
            fault = task.settle(call, row, outcome, code & ISSUE != 0)
        if fault:
            return row * 256 + fault
    return 0


_SIGNATURE = "i8(i8, i8, i8, i8, i8, i8, f8)"
_loops: dict[str, Callable[..., int]] = {}


def loop_for(layout: Layout) -> Callable[..., int]:
    """The loop, compiled for this layout's classes."""
    if (name := layout.type.name) not in _loops:
        _loops[name] = compile_loop(_run, _SIGNATURE, layout, Call)
    return _loops[name]
