"""Let threads share the events of one pool, with the bits that one thread would give.

Consecutive events of one action are a *wave*, such as the issues of all a pool's series on one day.
A wave starts when the one before has ended. It is cut into *legs*, which the threads take in turn.

- Issuing changes what a pool has learned only for its first row. After that, legs are independent.
- Settling changes it for every row. So a thread takes its leg through the stages of `stages.py`,
  entering each once the leg before has left it: every stage sees the rows in order, while different
  stages run at once.

A leg takes microseconds, so threads wait by spinning. That is wasted if one of them has lost its
processor. Then the relay ends early, and one thread goes on alone for a while.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hedgerow._engine.loop import BOTH, ISSUE, SETTLE, TICKET, Call, loop_for
from hedgerow._engine.stages import ALL_STAGES, STAGES
from hedgerow._engine.workers import at_once
from hedgerow._jit.addresses import address_of, aligned
from hedgerow._jit.compiler import kernel, native_address
from hedgerow._jit.layout import Layout
from hedgerow._jit.steps import step
from hedgerow._jit.threads import call_loop, pause, receive, send
from hedgerow._jit.vectors import float64s, int32s, int64s, tuple_reader
from hedgerow._util.arrays import Floats

# A shorter wave runs on one thread, since handing its legs over would cost more than it saves.
LEAST_WAVE = 128
# With few series, each leg would move much of what the positions keep to another processor.
LEAST_SERIES = 64
# More threads than stages could not all settle at once.
_MOST_THREADS = STAGES
# The scratch of a leg should stay in the processor's cache. Each thread has at least two legs,
# since it idles for about a stage at either end of a wave.
_LONGEST_LEG, _SHORTEST_LEG, _CACHE_BYTES, _LEGS_EACH = 128, 8, 1_000_000, 2
# The relay ends after one pause for so many numbers that its events touch, which is about half of
# their time. Then the next calls run alone: three times as many each time, up to this.
_NUMBERS_PER_PAUSE, _LONGEST_REST = 400, 26

# The threads signal through a board of event numbers, each on a cache line of its own: for each
# stage, the first event that has yet to leave it; where the relay ends; where issuing in any order
# starts; and for each thread, up to where it has issued, followed by where its latest leg started.
_LINE = 128
_LAST_STAGE, _END, _LEAD, _DONE = range((STAGES - 1) * _LINE, (STAGES + 3) * _LINE, _LINE)
_STAGES, _LOOK_AHEAD = map(Call._fields.index, ("stages", "look_ahead"))


class Team(NamedTuple):
    """What the threads of a relay share."""

    loop: int
    board: int
    opened: int
    """The address of a number for each pool and position: the wave in which it last forecast."""
    attendance: int
    """The place in a ticket that is 0 if its row had nothing to combine."""
    threads: int
    longest: int
    first: int = 0
    last: int = 0
    patience: int = 0


_team_at, _call_at = tuple_reader(Team), tuple_reader(Call)


@step
def _wait(board: int, place: int, event: int) -> int:
    """Wait until this place shows `event`, or the relay ends before it. Return the pauses."""
    pauses = 0
    while receive(board + place) < event and receive(board + _END) >= event:
        pause()
        pauses += 1
    return pauses


@step
def _run(team: Team, call: int, first: int, last: int, stages: int, look_ahead: int) -> int:
    int64s(call)[_STAGES], int64s(call)[_LOOK_AHEAD] = stages, look_ahead
    return int(call_loop(team.loop, call, first, last, 0, 0, 0, 0.0))


@step
def _next_wave(codes: int, first: int, last: int) -> tuple[int, int]:
    """Where it ends, and its action. Short waves in a row count as one, whose action is `BOTH`."""
    start = first
    while start < last:
        action, end = int32s(codes)[start] & BOTH, start + 1
        while end < last and int32s(codes)[end] & BOTH == action and action != BOTH:
            end += 1
        if end - start >= LEAST_WAVE:
            return (end, action) if start == first else (start, BOTH)
        start = end
    return last, BOTH


@step
def _count_legs(team: Team, events: int) -> int:
    return team.threads * max((events - 1) // (team.threads * team.longest) + 1, _LEGS_EACH)


@step
def _series_at(call: Call, event: int) -> int:
    return int(int32s(call.series_of_row)[int32s(call.event_rows)[event]])


@step
def _open_rounds(team: Team, call: int, first: int, end: int) -> tuple[int, int]:
    """Issue the start of a wave alone. Return the status, and where the rest starts.

    The rest can be issued in any order: no series comes back in it, and every pool and position
    has made a forecast.
    """
    given, opened, lead, previous = _call_at(call), int64s(team.opened), first, 0
    for event in range(first, end):
        series, row = _series_at(given, event), int32s(given.event_rows)[event]
        place = int32s(given.pool_of_series)[series] * given.position_count
        place += int32s(given.position_of_row)[row] if given.position_of_row else 0
        if series < previous or opened[place] != first:
            status = _run(team, call, lead, event + 1, ALL_STAGES, 1)
            if status:
                return status, end
            lead, ticket = event + 1, int32s(given.event_codes)[event] // TICKET
            if float64s(given.tickets + ticket * given.ticket_size)[team.attendance]:
                opened[place] = first
        previous = series
    return 0, lead


@step
def _whole_series_from(call: Call, event: int, lead: int, end: int) -> int:
    while lead < event < end and _series_at(call, event) == _series_at(call, event - 1):
        event += 1
    return max(event, lead)


@step
def _issue(team: Team, thread: int, call: int, first: int, end: int) -> tuple[int, int]:
    """One thread's part of a wave of issues. Returns the loop's status, and its pauses.

    After a fault the other threads finish the wave, since one of them may find an earlier one.
    """
    board, legs, given, status = team.board, _count_legs(team, end - first), _call_at(call), 0
    if thread == 0:
        status, lead = _open_rounds(team, call, first, end)
        send(board + _LEAD, lead)
    pauses, lead = _wait(board, _LEAD, first + 1), receive(board + _LEAD)
    if receive(board + _END) <= first:
        return status, pauses
    for leg in range(thread, legs, team.threads):
        if status:
            break
        start = _whole_series_from(given, first + (end - first) * leg // legs, lead, end)
        stop = _whole_series_from(given, first + (end - first) * (leg + 1) // legs, lead, end)
        status = _run(team, call, start, stop, ALL_STAGES, 1)
        int64s(board + _DONE + thread * _LINE)[1] = start
    if status:
        send(board + _END, end)
    send(board + _DONE + thread * _LINE, end)
    if thread == 0:
        for other in range(team.threads):
            pauses += _wait(board, _DONE + other * _LINE, end)
        _pass(board, end)
    return status, pauses


@step
def _settle(team: Team, thread: int, call: int, first: int, end: int) -> tuple[int, int]:
    """One thread's part of a wave of settlings. Returns the loop's status, and its pauses."""
    board, legs, pauses = team.board, _count_legs(team, end - first), 0
    for leg in range(thread, legs, team.threads):
        start, stop = first + (end - first) * leg // legs, first + (end - first) * (leg + 1) // legs
        for stage in range(STAGES):
            pauses += _wait(board, stage * _LINE, start)
            if receive(board + _END) <= start:
                return 0, pauses
            if stage == 0 and pauses > team.patience:
                send(board + _END, start)
                return 0, pauses
            # What this thread needs next is its own next leg.
            status = _run(team, call, start, stop, 1 << stage, team.threads * (stop - start))
            if status:
                send(board + _END, start)
                return status, pauses
            send(board + stage * _LINE, stop)
    return 0, pauses


@step
def _pass(board: int, event: int) -> None:
    for stage in range(STAGES):
        send(board + stage * _LINE, event)


@kernel("i8(i8, i8, i8)")
def _run_waves(address: int, thread: int, call: int) -> int:
    """One thread's part of the events of the `Team` at an address. Returns the loop's status."""
    team = _team_at(address)
    board, first, pauses = team.board, team.first, 0
    while first < receive(board + _END):
        end, action = _next_wave(_call_at(call).event_codes, first, team.last)
        status, waited = 0, 0
        if thread == 0:  # it starts each wave
            pauses += _wait(board, _LAST_STAGE, first)
            if receive(board + _END) <= first:
                break
            if pauses > team.patience:
                send(board + _END, first)
                break
        if action == ISSUE:
            status, waited = _issue(team, thread, call, first, end)
        elif action == SETTLE:
            status, waited = _settle(team, thread, call, first, end)
        elif thread == 0:
            status = _run(team, call, first, end, ALL_STAGES, 1)
            if status:
                send(board + _END, first)
            _pass(board, end)
        if status:
            return status
        first, pauses = end, pauses + waited
    return 0


class Relay:
    """Called with a range of events, it runs them and returns the loop's status."""

    def __init__(
        self,
        layout: Layout,
        threads: int,
        places: int,
        new_call: Callable[[int], tuple[int, Floats]],
        alone: Callable[[int, int], int],
    ) -> None:
        """`places` counts the positions of all pools.

        `new_call` makes a `Call` with scratch for so many events, and `alone` needs no threads.
        """
        threads = min(threads, _MOST_THREADS)
        fitting = _CACHE_BYTES // (8 * layout.sizes["scratch"])
        longest = max(min(fitting, _LONGEST_LEG), _SHORTEST_LEG)
        self._calls = [new_call(longest) for _ in range(threads)]
        self._board = aligned((_DONE // _LINE + threads, _LINE // 8)).view(np.int64)
        self._opened = np.empty(places, np.int64)
        self._team = Team(
            native_address(loop_for(layout)),
            address_of(self._board),
            address_of(self._opened),
            layout.slots["advice.attendance"].offset,
            threads,
            longest,
        )
        self._weight, self._alone = layout.weight, alone
        self._rest = self._resting = 0

    def __call__(self, first: int, last: int) -> int:
        if self._resting:
            self._resting -= 1
            return self._alone(first, last)
        self._opened[:], self._board[:] = -1, first
        (end := self._board[_END // _LINE]).fill(last)
        patience = (last - first) * self._weight // _NUMBERS_PER_PAUSE
        team = np.array(self._team._replace(first=first, last=last, patience=patience), np.int64)

        def work(thread: int) -> int:
            return int(_run_waves(address_of(team), thread, self._calls[thread][0]))

        # After Ctrl-C, the others must not wait for a thread that never started.
        statuses = at_once(work, range(len(self._calls)), abandon=lambda: end.fill(-1))
        if any(statuses):
            starts = self._board[_DONE // _LINE :, 1]
            return min(each for each in zip(starts, statuses, strict=True) if each[1])[1]
        self._rest = self._resting = 0 if end[0] == last else min(3 * self._rest + 2, _LONGEST_REST)
        return self._alone(int(end[0]), last)
