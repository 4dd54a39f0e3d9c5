"""Let threads share the events of one pool, with the bits that one thread would give.

Consecutive events of one action are a *wave*, such as the issues of all a pool's series on one day.
A wave is cut into *legs*, which the threads take in turn. A thread takes its leg through the
stages of `stages.py`, entering each once the leg before has left it. So every stage sees the rows
in order, while different stages run at once. A wave starts when the one before has ended.

A leg takes microseconds, so threads wait by spinning. That is wasted if one of them has lost its
processor. Then the relay stops, and one thread goes on alone for a while.
"""

from collections.abc import Callable

import numpy as np

from hedgerow._engine.loop import BOTH, Call, loop_for
from hedgerow._engine.stages import ALL_STAGES, STAGES
from hedgerow._engine.workers import at_once
from hedgerow._jit.addresses import address_of, aligned
from hedgerow._jit.compiler import kernel, native_address
from hedgerow._jit.layout import Layout
from hedgerow._jit.steps import step
from hedgerow._jit.threads import call_loop, pause, receive, send
from hedgerow._jit.vectors import int32s, int64s
from hedgerow._util.arrays import Floats

# The longest stage is about a third of the work, so a fourth thread would only wait.
MOST_THREADS = 3
# A shorter wave runs on one thread, since handing its legs over would cost more than it saves.
LEAST_WAVE = 128
# The scratch of a leg should stay in the processor's cache. But a thread idles at each end of a
# wave, for about a quarter of a leg, so a short wave gets short legs.
_LONGEST_LEG, _SHORTEST_LEG, _CACHE_BYTES, _LEGS_EACH = 64, 8, 1_000_000, 2
# A thread gives up once it has paused once for so many numbers that the call touches, which is
# about half of the call's time. Then the next calls run alone, up to so many of them.
_NUMBERS_PER_PAUSE, _LONGEST_REST = 400, 15

# The threads signal through a board. It holds, for each stage, the first event that has yet to
# leave it; then the event at which the relay ends. Each is on a cache line of its own.
_LINE = 128
_LAST_STAGE, _END = (STAGES - 1) * _LINE, STAGES * _LINE
_CODES, _STAGES, _LOOK_AHEAD = map(Call._fields.index, ("event_codes", "stages", "look_ahead"))


@step
def _wait(board: int, place: int, event: int) -> int:
    """Wait until `event` is next at this place, or the relay has ended. Return the pauses."""
    pauses = 0
    while receive(board + place) < event and receive(board + _END) > event:
        pause()
        pauses += 1
    return pauses


@step
def _next_wave(codes: int, first: int, last: int) -> tuple[int, bool]:
    """Where it ends, and whether it is to be shared. Short waves in a row count as one."""
    start = first
    while start < last:
        action, end = int32s(codes)[start] & BOTH, start + 1
        while end < last and int32s(codes)[end] & BOTH == action and action != BOTH:
            end += 1
        if end - start >= LEAST_WAVE:
            return (end, True) if start == first else (start, False)
        start = end
    return last, False


@step
def _run_leg(
    loop: int, call: int, board: int, start: int, stop: int, is_shared: bool
) -> tuple[int, int]:
    """Return the loop's status, and the pauses. A leg that is not shared runs all stages at once."""
    pauses = 0
    for stage in range(STAGES):
        pauses += _wait(board, stage * _LINE, start)
        if is_shared or stage == 0:
            int64s(call)[_STAGES] = 1 << stage if is_shared else ALL_STAGES
            status = call_loop(loop, call, start, stop, 0, 0, 0, 0.0)
            if status:
                return status, pauses
        send(board + stage * _LINE, stop)
    return 0, pauses


@kernel("i8(i8, i8, i8, i8, i8, i8, i8, i8, i8)")
def _run_legs(
    thread: int,
    threads: int,
    loop: int,
    call: int,
    board: int,
    first: int,
    last: int,
    longest: int,
    patience: int,
) -> int:
    """One thread's part of the events from `first` to `last`. Returns the loop's status."""
    while first < last:
        end, is_shared = _next_wave(int64s(call)[_CODES], first, last)
        count = end - first
        turns = max((count - 1) // (threads * longest) + 1, _LEGS_EACH)
        legs = threads * turns if is_shared else 1
        # What a thread needs next is its own next leg.
        int64s(call)[_LOOK_AHEAD] = count // turns if is_shared else 1
        for leg in range(thread, legs, threads):
            start, stop = first + count * leg // legs, first + count * (leg + 1) // legs
            patience -= _wait(board, 0 if leg else _LAST_STAGE, start)
            if receive(board + _END) <= start:
                return 0
            status, pauses = 0, 0
            if patience >= 0:
                status, pauses = _run_leg(loop, call, board, start, stop, is_shared)
            if status or patience < 0:
                # No later leg has begun, and every earlier one will finish.
                send(board + _END, start)
                return status
            patience -= pauses
        first = end
    return 0


class Relay:
    """Called with a range of events, it runs them and returns the loop's status."""

    def __init__(
        self,
        layout: Layout,
        threads: int,
        new_call: Callable[[int], tuple[int, Floats]],
        alone: Callable[[int, int], int],
    ) -> None:
        """`new_call` makes a `Call` with scratch for so many events; `alone` needs no threads."""
        fitting = _CACHE_BYTES // (8 * layout.sizes["scratch"])
        self._longest = max(min(fitting, _LONGEST_LEG), _SHORTEST_LEG)
        self._calls = [new_call(self._longest) for _ in range(min(threads, MOST_THREADS))]
        self._loop, self._weight = native_address(loop_for(layout)), layout.weight
        self._board, self._alone = aligned((STAGES + 1, _LINE // 8)).view(np.int64), alone
        self._rest = self._resting = 0

    def __call__(self, first: int, last: int) -> int:
        if self._resting:
            self._resting -= 1
            return self._alone(first, last)
        board, threads = self._board, len(self._calls)
        board[:STAGES], board[STAGES] = first, last
        patience = (last - first) * self._weight // _NUMBERS_PER_PAUSE
        shared = address_of(board), first, last, self._longest, patience

        def work(thread: int) -> int:
            return _run_legs(thread, threads, self._loop, self._calls[thread][0], *shared)

        # After Ctrl-C, the others must not wait for a thread that never started.
        status = max(at_once(work, range(threads), abandon=lambda: board[STAGES].fill(first)))
        end = int(board[STAGES, 0])
        self._rest = self._resting = 0 if end == last else min(2 * self._rest + 1, _LONGEST_REST)
        return status or self._alone(end, last)
