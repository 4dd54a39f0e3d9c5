"""A live job's series, as plain lists to which one can be added without sorting them all."""

from collections.abc import Hashable

import numpy as np

from hedgerow._job.batch import SEPARATOR
from hedgerow._job.job import BY_POOL, BY_SERIES, Job
from hedgerow._job.labels import spelled
from hedgerow.errors import HedgerowError


def _name(key: Hashable) -> str:
    parts = key if isinstance(key, tuple) else ("" if key is None else key,)
    return SEPARATOR.join(map(spelled, parts))


class Roster:
    def __init__(self, job: Job) -> None:
        self.settings, self.series, self.pools = job.settings, list(job.series), list(job.pools)
        self.pool_of: list[int] = job.pool_of.tolist()
        self.counted: list[int] = job.counted.tolist()
        self._by_name: dict[str, list[int]] = {}
        for index, name in enumerate(self.series):
            self._by_name.setdefault(name, []).append(index)
        self._pool_index = {name: index for index, name in enumerate(self.pools)}

    def _split(self, series: Hashable) -> tuple[str | None, str]:
        """The pool, if the caller named one, and the series."""
        parts, pools = series if isinstance(series, tuple) else (series,), len(self.settings.pool)
        if pools and len(parts) == pools + len(self.settings.series):
            return _name(parts[:pools]), _name(parts[pools:])
        return None, _name(series)

    def candidates(self, series: Hashable) -> list[int]:
        """The series that a caller may mean."""
        if series is None and len(self.series) == 1:
            return [0]
        pool, name = self._split(series)
        found = self._by_name.get(name, [])
        return [i for i in found if pool is None or self.pools[self.pool_of[i]] == pool]

    def add(self, series: Hashable) -> int:
        pool, name = self._split(series)
        if self.settings.pool and pool is None:
            raise HedgerowError(f"Say which pool {series!r} is in: pass series=(pool, series).")
        # As in a table without times, series that were each on their own stay so.
        pool = pool or ("" if self.pools in ([], [""]) else name)
        if self._pool_index.setdefault(pool, len(self.pools)) == len(self.pools):
            self.pools.append(pool)
        self._by_name.setdefault(name, []).append(len(self.series))
        self.series.append(name)
        self.pool_of.append(self._pool_index[pool])
        self.counted.append(0)
        return len(self.series) - 1

    def remove_last(self) -> None:
        self._by_name[self.series.pop()].pop()
        self.counted.pop()
        if self.pool_of.pop() not in self.pool_of:
            del self._pool_index[self.pools.pop()]

    def enter(self, job: Job) -> None:
        """Give a copy of the job these series."""
        job.series, job.pools = list(self.series), list(self.pools)
        job.pool_of = np.array(self.pool_of, np.int32)
        for starts, count in [(BY_SERIES, len(self.series)), (BY_POOL, len(self.pools))]:
            for name, start in starts.items():
                old = getattr(job, name)
                setattr(job, name, np.append(old, np.full(count - len(old), start, np.int64)))
        job.counted = np.array(self.counted, np.int64)
