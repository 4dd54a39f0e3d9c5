"""Keep a row from getting a forecast once what should have followed it has been learned."""

import numpy as np

from hedgerow._job.job import Columns, Job
from hedgerow._job.matching import Matching
from hedgerow._job.timing import Timing
from hedgerow._util.arrays import Codes, Flags


def choose_issues(
    job: Job, rows: Columns, matching: Matching, timing: Timing, forecast: Flags, count: int
) -> tuple[Flags, Flags, int]:
    """The rows that have or get a forecast, the new ones that come too late for one, and how many
    changed ones keep their first."""
    if not job.ledger or job.clock == "count":
        issued = forecast.copy()
        issued[matching.repeats] = False
        return issued, np.zeros(count, bool), 0
    known = ~np.isnan(rows["outcome"])
    learned = forecast & known & (rows["ticket"] < 0)

    def overtaken(unit: Codes) -> Flags:
        """Whether the unit has already issued later rows, with outcomes that this one precedes."""
        reached = np.zeros((2, len(job.series)), np.int32)
        np.maximum.at(reached[0], unit[count:], np.where(forecast, timing.moment, 0)[count:])
        np.maximum.at(reached[1], unit[count:], np.where(learned, timing.due, 0)[count:])
        return np.asarray(timing.moment[:count] < reached.min(axis=0)[unit[:count]])

    hindsight = overtaken(rows["series"])
    hindsight |= rows["time"][:count] <= job.learned_singly[rows["series"][:count]]
    if job.settings.rule.pooled:
        # A series that lags its pool still gets live forecasts, but no history made afterwards.
        hindsight |= overtaken(job.pools_of(rows["series"])) & known[:count]
    redo = matching.changed & ~hindsight[matching.repeats] & ~known[matching.repeats]
    kept_back = int(np.count_nonzero(matching.changed & ~redo))
    issued = forecast.copy()
    if redo.any():
        successor = np.arange(len(forecast), dtype=np.int32)
        successor[matching.originals[redo]] = matching.repeats[redo]
        issued[matching.originals[redo]], rows["ticket"][matching.originals[redo]] = False, -1
        matching.order, matching.originals = (
            successor[matching.order],
            successor[matching.originals],
        )
        matching.repeats, matching.originals = matching.repeats[~redo], matching.originals[~redo]
    issued[matching.repeats] = False
    late = issued[:count] & hindsight
    issued[:count] &= ~late
    return issued, late, kept_back
