"""Find the forecast that a user means in a saved state, from a series and a time given as text."""

from contextlib import suppress
from datetime import datetime

import numpy as np

from hedgerow._health.explanation import Explanation, explain
from hedgerow._health.rows import (
    Index,
    ensemble_at,
    ledger_reader,
    on_clock,
    spell_series,
    spell_time,
)
from hedgerow._job.batch import SEPARATOR
from hedgerow._job.job import Job
from hedgerow._job.storage import load_job
from hedgerow._util.atomic import PathLike
from hedgerow._util.ticks import DATED, decimal_ticks, tick_of
from hedgerow.errors import HedgerowError, listing, unknown


def explain_saved(
    path: PathLike,
    time: str,
    series: str | None = None,
    issued: str | None = None,
    job_name: str | None = None,
) -> Explanation:
    """Explain a forecast that a state remembers: of several for one time, by default the latest."""
    job = _find_job(path, job_name)
    job, ledger = on_clock(job, job.clock or job.key_clock), job.ledger
    known = (ledger["experts"] > 0) & (ledger.get("timed", 1) != 0) if ledger else np.empty(0)
    if job.clock in (None, "count") or not known.any():
        raise HedgerowError(f"{path} remembers no forecast that has a time.")
    index = _find_series(job, series)
    rows = np.flatnonzero(known & (ledger["series"] == index))
    if not len(rows):
        raise HedgerowError(f"{path} no longer remembers any forecast of this series.")
    rows = _at(job, rows, "time", time)
    if issued is not None:
        if "issued" not in ledger:
            raise HedgerowError("This job's rows have no time of issue: leave --issued out.")
        rows = _at(job, rows, "issued", issued)
    return explain(
        job, ledger_reader(job), rows[ledger.get("issued", ledger["time"])[rows].argmax()]
    )


def _find_job(path: PathLike, name: str | None) -> Job:
    if (ensemble := ensemble_at(path)) is None:
        job = load_job(path, learned=False)
        if name is not None:
            raise HedgerowError(f"{path} holds one job, not an ensemble's: leave --job out.")
        return job
    jobs = ensemble.jobs
    if name is None and len(jobs) != 1:
        raise HedgerowError(f"Say which of the ensemble's jobs with --job: {listing(jobs)}.")
    if name is not None and name not in jobs:
        raise unknown("job", name, jobs)
    return jobs[name or next(iter(jobs))]


def _find_series(job: Job, text: str | None) -> int:
    """A series is its key columns joined by commas. Those of its pool go first, if they must."""
    if text is None and len(job.series) == 1:
        return 0
    short = [spell_series(job.series_name(index)) for index in range(len(job.series))]
    full = [
        ",".join(filter(None, [job.pools[pool], name])).replace(SEPARATOR, ",")
        for pool, name in zip(job.pool_of.tolist(), job.series, strict=True)
    ]
    if short == [""]:
        raise HedgerowError("This job has one series, without a name: leave --series out.")
    choices = short if len(set(short)) == len(short) else full
    if text is None:
        raise HedgerowError(f"Say which series with --series: one of {listing(choices)}.")
    for names in (choices, full):
        if text in names:
            return names.index(text)
    raise unknown("series", text, choices)


def _at(job: Job, rows: Index, column: str, text: str) -> Index:
    """Those of `rows` whose `column` is at this time. Without a zone it is on their own clock."""
    tick, zoned = _read_time(job, text.strip(), f"--{column}")
    times, name = job.ledger[column][rows], "offset" if column == "time" else "issued_offset"
    offsets = job.ledger[name][rows] if name in job.ledger else np.zeros_like(times)
    distance = np.abs((times if zoned else times + offsets).astype(float) - tick)
    found = np.flatnonzero((times if zoned else times + offsets) == tick)

    def spelled(place: np.integer) -> str:
        return spell_time(job, times[place], offsets[place])

    if not len(found):
        raise HedgerowError(
            f"The state has no forecast with --{column} {text!r}. It remembers those from "
            f"{spelled(times.argmin())} to {spelled(times.argmax())}, and the nearest is "
            f"{spelled(distance.argmin())}."
        )
    if times[found[0]] != times[found[-1]]:
        raise HedgerowError(
            f"{text!r} comes twice, as the clocks go back: write {spelled(found[0])!r} or "
            f"{spelled(found[-1])!r}."
        )
    return rows[found]


def _read_time(job: Job, text: str, flag: str) -> tuple[int, bool]:
    """The tick, and whether the text has a zone."""
    with suppress(ValueError, OverflowError):
        if job.clock == "decimal":
            return int(decimal_ticks(np.array([float(text)]))[0]), False
        if job.clock not in DATED:
            return int(np.int64(text)), False
        time = datetime.fromisoformat(text)
        if not time.tzinfo or job.clock == "zoned":
            return tick_of(time), bool(time.tzinfo)
    # Any other spelling is read as in a table, which takes longer to import.
    import polars as pl

    from hedgerow.tables.times import read_times

    with suppress(HedgerowError):
        times = read_times([pl.Series(flag, [text])], preferred=job.time_format)
        fits = times.kind == job.clock or (times.kind, job.clock) == ("local", "zoned")
        if fits and times.missing is None:
            return int(times.ticks[0]), times.kind == "zoned"
    example = spell_time(job, job.ledger["time"][-1], job.ledger.get("offset", [0])[-1])
    raise HedgerowError(f"{flag} {text!r} is not a time like this job's, such as {example!r}.")
