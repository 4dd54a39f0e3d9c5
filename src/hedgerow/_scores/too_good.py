"""Notice a gain that comes from leaving the timing out.

Experts who had seen each outcome before their next forecast would not repeat their last error. If
they do, and the combination gains much under the default timing, it probably knew more than they.
"""

import numpy as np

from hedgerow._scores.scoresheet import Scoresheet
from hedgerow._scores.totals import COMBINED
from hedgerow._util.arrays import Codes, Floats, Ticks
from hedgerow._util.ticks import DATED, DAY
from hedgerow.alerts import Alert

_FEWEST_PAIRS, _MOST_ROWS = 100, 200_000
_LARGE_GAIN = 0.3
_REPEATING = 0.7
# One sudden shift makes errors repeat too, but only in one of these stretches.
_STRETCHES = 7


def too_good(sheet: Scoresheet) -> list[Alert]:
    """The alert for a new job on the default timing, if it deserves one."""
    run, settings = sheet.run, sheet.run.job.settings
    loss = settings.loss
    if not settings.settles_at_once or run.job.ledger or loss.on_probabilities or loss.on_votes:
        return []
    if sheet.count <= _FEWEST_PAIRS or (best := sheet.totals.best_expert) is None:
        return []
    ours, theirs = (each[:, best].sum() for each in (sheet.totals.alongside, sheet.totals.experts))
    column = run.batch.source.column(sheet.setup.components // 2, best)
    if column is None or not 0 <= ours < (1 - _LARGE_GAIN) * theirs:
        return []
    rows = np.arange(sheet.count) if run.ordering is None else run.ordering.order
    rows = rows[~np.isnan(sheet.losses[:, COMBINED] + sheet.losses_of(best))[rows]][:_MOST_ROWS]
    outcomes, series = sheet.outcomes[rows], sheet.column("series")[rows]
    errors, pairs = column[rows] - outcomes, np.flatnonzero(series[1:] == series[:-1])
    if len(pairs) < _FEWEST_PAIRS or _correlation(errors, series, pairs) < _REPEATING:
        return []
    # Daily errors can repeat for good reasons, but not so that the last outcome beats every expert.
    step = np.median(np.diff(sheet.column("time")[rows])[pairs])
    within_days = run.job.clock in DATED and step < DAY
    if not within_days and np.abs(np.diff(outcomes)[pairs]).mean() >= np.abs(errors).mean():
        return []
    message = (
        f"A loss {1 - ours / theirs:.0%} below the best expert's is probably too good to be true. "
        "Each outcome was taken to be known before the next row was forecast, but the experts "
        "seem not to have known it. Give the real timing with block, delay, issued or known"
        + " (a day ahead is block='1d')" * bool(within_days)
        + ", or confirm this one with delay=0."
    )
    return [Alert("too_good", message)]


def _correlation(errors: Floats, series: Codes, pairs: Ticks) -> float:
    """How far each error follows the one before it, whatever each series' bias and size."""
    rows = np.bincount(series).clip(1)
    errors = errors - (np.bincount(series, errors) / rows)[series]
    sizes = np.bincount(series, np.abs(errors)) / rows
    errors = errors / np.where(sizes > 0, sizes, 1)[series]
    found = []
    for stretch in np.array_split(pairs, _STRETCHES):
        before, after = (errors[at] - errors[at].mean() for at in (stretch, stretch + 1))
        spread = np.sqrt((before**2).sum() * (after**2).sum())
        found.append((before * after).sum() / spread if spread else 0.0)
    return float(np.median(found))
