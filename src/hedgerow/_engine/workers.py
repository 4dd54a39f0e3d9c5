"""Spread independent runs of events over threads, in slices short enough to stop and report."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise

from hedgerow._engine.faults import Fault

Progress = Callable[[int, int], None]
_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def reporting(progress: Progress) -> Iterator[None]:
    """While open, long runs call `progress(done, total)`, possibly from another thread."""
    token = _progress.set(progress)
    try:
        yield
    finally:
        _progress.reset(token)


def available_threads() -> int:
    """The processors that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def work_through(
    cuts: list[int], start_worker: Callable[[], Callable[[int, int], int]], stride: int
) -> None:
    """Give each stretch between `cuts` to a thread, `stride` events a call; raise any `Fault`."""
    progress = _progress.get()
    if len(cuts) == 2 and cuts[1] <= stride and not progress:
        if status := start_worker()(*cuts):
            raise Fault(status)
        return
    done, stopping = dict.fromkeys(cuts, 0), False

    def work(first: int, last: int) -> int:
        run = start_worker()
        for start in range(first, last, stride):
            if stopping:
                break
            if status := run(start, min(start + stride, last)):
                return status
            done[first] = min(start + stride, last) - first
            if progress:
                progress(sum(done.values()), cuts[-1])
        return 0

    if len(cuts) <= 2:
        statuses = [work(cuts[0], cuts[-1])]
    else:
        with ThreadPoolExecutor(len(cuts) - 1) as threads:
            try:
                tasks = [threads.submit(work, first, last) for first, last in pairwise(cuts)]
                statuses = [task.result() for task in tasks]
            finally:
                stopping = True  # so that Ctrl-C does not wait for the whole run
    for status in statuses:
        if status:
            raise Fault(status)
