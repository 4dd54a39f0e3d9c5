"""Spread work over threads: runs of events, and passes over long arrays."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hedgerow._engine.faults import Fault

T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[int, int], None]
_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)

_SHARE = 250_000  # a thread is worth starting for this many numbers
_PIECE = 65_536  # this many numbers stay in the processor's cache


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def reporting(progress: Progress) -> AbstractContextManager[None]:
    """While open, long runs call `progress(done, total)`, possibly from another thread."""
    return _setting(_progress, progress)


def using_threads(count: int | None) -> AbstractContextManager[None]:
    """While open, work takes this many threads; None is one for each processor."""
    return _setting(_threads, count)


def thread_count(is_large: bool = True) -> int:
    """How many threads a piece of work gets. A small one gets several only on request."""
    if (asked := _threads.get()) or not is_large:
        return asked or 1
    return processor_count()


def processor_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shares(count: int, least: int = 0, width: int = 1) -> list[slice]:
    """Divide `count` rows of `width` numbers among threads, giving each at least `least`."""
    least = max(least, _SHARE // max(width, 1), 1)
    threads = 1 if count < 2 * least else min(thread_count(), count // least)
    return [slice(n * count // threads, (n + 1) * count // threads) for n in range(threads)]


def at_once(
    work: Callable[[T], R], items: Sequence[T], abandon: Callable[[], None] = lambda: None
) -> list[R]:
    """`work` on each item, each in a thread of its own. If one raises, `abandon` ends the rest."""
    if len(items) == 1:
        return [work(items[0])]
    with ThreadPoolExecutor(len(items) - 1) as threads:
        try:
            others = [threads.submit(work, item) for item in items[1:]]
            return [work(items[0]), *(other.result() for other in others)]
        except BaseException:
            abandon()
            raise


def on_threads(work: Callable[[T], R], items: Sequence[T], is_large: bool = True) -> list[R]:
    """`work` on each item. A thread that is done takes the next."""
    if (count := min(thread_count(is_large), len(items))) <= 1:
        return list(map(work, items))
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, items))


def in_pieces(count: int, work: Callable[[slice], R], width: int = 1) -> list[R]:
    """`work` on all of `count` rows of `width` numbers, in slices that fit the cache."""
    stride = max(_PIECE // width, 1)

    def through(share: slice) -> list[R]:
        starts = range(share.start, share.stop, stride)
        return [work(slice(start, min(start + stride, share.stop))) for start in starts]

    done = at_once(through, shares(count, width=width))
    return [result for results in done for result in results]


def mapped(function: Callable[..., Any], *arrays: NDArray[Any]) -> NDArray[Any]:
    """Apply a function that treats each row alone, in pieces and on all threads."""
    if (count := len(arrays[0])) <= _PIECE:
        return np.asarray(function(*arrays))
    like = function(*(array[:1] for array in arrays))
    filled = np.empty((count, *like.shape[1:]), like.dtype)

    def work(piece: slice) -> None:
        filled[piece] = function(*(array[piece] for array in arrays))

    in_pieces(count, work, like.size)
    return filled


def fill(array: NDArray[Any], values: Any) -> None:
    """`array[...] = values`, on all threads, since first touching new memory is slow."""
    if array.size < 2 * _SHARE:
        array[...] = values
    else:
        source = np.broadcast_to(values, array.shape)
        in_pieces(len(array), lambda rows: np.copyto(array[rows], source[rows]), array[0].size)


def work_through(
    cuts: list[int], start_worker: Callable[[], Callable[[int, int], int]], stride: int
) -> None:
    """Run the events between each pair of `cuts` on a thread, and raise the first `Fault`.

    `start_worker` returns a function that runs a range of events. It is given `stride` events at a
    time, so that progress can be shown and Ctrl-C is noticed.
    """
    progress = _progress.get()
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
        with ThreadPoolExecutor(thread_count()) as threads:
            try:
                tasks = [threads.submit(work, first, last) for first, last in pairwise(cuts)]
                statuses = [task.result() for task in tasks]
            finally:
                stopping = True  # so that Ctrl-C does not wait for the whole run
    for status in statuses:
        if status:
            raise Fault(status)
