"""Runs of consecutive flags, such as the periods in which an expert was absent."""

from dataclasses import dataclass

import numpy as np

from hedgerow._health.rows import Index
from hedgerow._job.codes import run_starts
from hedgerow._util.arrays import Flags

# A spell is unusual once it has lasted this many times as long as is the habit.
_MARGIN = 2


@dataclass(frozen=True)
class Spells:
    """The spell that each group of entries ends in, by group and column."""

    first: Index
    """The entry at which it began; the one after the group's last if there is none."""
    length: Index
    record: Index
    """How many entries of the group are not flagged."""
    share: np.ndarray
    """The share of such entries among the last few before the spell."""
    breaks: Index
    """How many spells ended among those few."""
    longest: Index
    """By column: the longest spell that began and ended in any group."""
    habit: Index
    """By column: the second longest, since one spell is no habit."""
    last: Index
    """By group: its last entry."""

    def unusual(self, least: int) -> Flags:
        """Which spells have lasted at least `least`, and far longer than is the habit."""
        return np.asarray((self.length >= least) & (self.length > _MARGIN * self.habit))


def find_spells(
    flags: Flags, group: Index, *, counts: Flags | None = None, lately: int = 1
) -> Spells:
    """Find the spells in each column of `flags`, whose entries are sorted by `group`.

    Only the entries marked in `counts` add to a spell's length. `lately` is how many entries
    `Spells.share` looks back.
    """
    starts = run_starts(group)
    heads, entry = np.flatnonzero(starts), np.arange(len(group), dtype=np.int32)
    last, head = np.append(heads[1:], len(group)) - 1, heads[starts.cumsum() - 1].astype(np.int32)
    # Columns become rows, so that each running total reads memory in order.
    flags = np.ascontiguousarray(flags.T)
    first = np.maximum.accumulate(np.where(flags, head, entry + 1), axis=1)
    clear = _totals(~flags)
    if counts is None:
        length = entry + 1 - first
    else:
        counted = _totals(counts.T)
        length = counted[:, 1:] - np.take_along_axis(counted, first, axis=1)
    ended = (first > head)[:, :-1] & ~flags[:, 1:] & ~starts[1:]
    lengths = np.pad(length[:, :-1] * ended, [(0, 0), (0, 1)])
    longest = lengths.max(axis=1)
    lengths[np.arange(len(lengths)), lengths.argmax(axis=1)] = 0
    habit = lengths.max(axis=1)
    first = first[:, last]
    since = np.maximum(first - lately, heads)
    before = np.take_along_axis(clear, first, axis=1)
    share = (before - np.take_along_axis(clear, since, axis=1)) / np.maximum(first - since, 1)
    endings = _totals(flags[:, :-1] & ~flags[:, 1:] & ~starts[1:])
    upto = np.maximum(first - 1, since)
    breaks = np.take_along_axis(endings, upto, axis=1) - np.take_along_axis(endings, since, axis=1)
    record = before - clear[:, heads]
    return Spells(first.T, length[:, last].T, record.T, share.T, breaks.T, longest, habit, last)


def _totals(flags: Flags) -> Index:
    """How many flags lie before each entry, and before the end."""
    totals = np.zeros((len(flags), flags.shape[1] + 1), np.int32)
    np.cumsum(flags, axis=1, out=totals[:, 1:])
    return totals
