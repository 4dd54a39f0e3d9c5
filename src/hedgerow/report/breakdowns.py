"""Losses by position in the issue and by month, for the report's tables and figures."""

from dataclasses import dataclass

import numpy as np

from hedgerow._job.codes import ranks
from hedgerow._scores.totals import COMBINED, MEAN
from hedgerow._util.arrays import Floats, Ticks
from hedgerow._util.names import OUTPUT
from hedgerow.report.summary import printable
from hedgerow.report.view import View

_MOST_MONTHS = 60


@dataclass(frozen=True)
class Breakdown:
    """Scores for each group of rows."""

    name: str
    labels: list[str]
    rows: list[int]
    losses: dict[str, Floats]
    """The mean of each of `compared_losses`; in a panel, as a multiple of the plain mean's."""
    coverage: dict[str, Floats]
    """Of the widest interval that is drawn, if there is one."""


def compared_losses(view: View) -> dict[str, Floats]:
    """Each row's loss for the combination, the plain mean and a best expert that seldom sleeps.

    In a panel they are divided by the size of the row's series.
    """
    assert view.history is not None
    losses = {OUTPUT: view.history.losses[:, COMBINED]}
    losses[view.plain_name] = view.history.losses[:, MEAN]
    scored = ~np.isnan(losses[OUTPUT])
    if (rival := view.history.rival) is not None and len(view.experts) > 1:
        best = view.history.losses_of(rival)
        if np.isnan(best[scored]).mean() < 0.05:
            # As in `compare`, the plain mean stands in for the few rows that it missed.
            best = np.where(np.isnan(best), losses[view.plain_name], best)
            losses[f"best expert: {printable(view.experts[rival])}"] = best
    if not view.by_series:
        return losses
    totals = view.history.totals
    sizes = (totals.combined + totals.mean) / (2 * totals.rows.clip(1))
    sizes = np.where(sizes > 0, sizes, 1)[view.series_of_row]
    return {name: each / sizes for name, each in losses.items()}


def breakdowns_of(view: View) -> list[Breakdown]:
    """Those that have at least two groups."""
    if (sheet := view.history) is None or not sheet.totals.rows.any():
        return []
    rows = view.order[~np.isnan(sheet.losses[view.order, COMBINED])]
    positions = sheet.column("position")[rows].astype(np.int64)
    name = "horizon" if sheet.run.job.settings.issued else "position"
    keys = {name: positions + view.first_horizon * (name == "horizon")}
    if view.dated:
        local = (sheet.column("time") + sheet.column("offset"))[rows].astype("datetime64[us]")
        months = local.astype("datetime64[M]")
        long = len(rows) and np.ptp(months.astype(np.int64)) >= _MOST_MONTHS
        keys |= {"year": local.astype("datetime64[Y]")} if long else {"month": months}
    losses = compared_losses(view)
    found = [_breakdown(view, name, key, rows, losses) for name, key in keys.items() if len(key)]
    # Groups of one row would only repeat the table.
    return [each for each in found if 1 < len(each.labels) <= len(rows) / 2]


def _breakdown(
    view: View, name: str, key: np.ndarray, rows: Ticks, losses: dict[str, Floats]
) -> Breakdown:
    distinct, groups = ranks(key.view(np.int64))
    counts = np.bincount(groups)
    means = {label: np.bincount(groups, each[rows]) / counts for label, each in losses.items()}
    if view.by_series:
        plain = np.where(means[view.plain_name] > 0, means[view.plain_name], np.nan)
        means = {label: each / plain for label, each in means.items()}
    coverage = {}
    for band in view.bands[:1]:
        low, high, outcomes = band.low[rows], band.high[rows], view.outcomes[rows]
        given = np.bincount(groups, ~np.isnan(low + high))
        held = np.bincount(groups, (low <= outcomes) & (outcomes <= high))
        coverage[band.label] = held / np.where(given > 0, given, np.nan)
    return Breakdown(name, [*map(str, distinct.view(key.dtype))], counts.tolist(), means, coverage)
