"""Who did best: experts against the combination, and series against the plain mean.

Every comparison is over the same rows on both sides, so that an expert is neither credited with
the easy rows it chose nor blamed for the hard ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hedgerow._scores.significance import ROUNDING
from hedgerow._scores.totals import Totals
from hedgerow._util.arrays import Floats
from hedgerow._util.names import OUTPUT
from hedgerow.report.view import View

Role = Literal["combination", "benchmark", "expert", "series"]

# With fewer rows than this, a good score is mostly luck; short runs ask for half of the most.
_ENOUGH_ROWS = 20


@dataclass(slots=True)
class Entry:
    name: str
    role: Role
    index: int
    """Its place among the view's experts or series."""
    rows: int
    loss: float
    reference: float
    """The mean loss that it is compared with, over the same rows."""
    excess: float
    """`loss` less `reference`; as a share of `reference` if the standings are `relative`.

    Where losses are compared within each series, it is that share in a typical series.
    """


@dataclass(frozen=True)
class Standings:
    ranked: list[Entry]
    """The best first."""
    unranked: list[Entry]
    """Those with too few rows to tell."""
    relative: bool

    def ends(self, best: int, worst: int) -> list[Entry]:
        """The first and last few, and between them whatever is there for comparison."""
        last = len(self.ranked) - worst
        return [
            entry
            for place, entry in enumerate(self.ranked)
            if place < best or place >= last or entry.role in ("combination", "benchmark")
        ]


def rank_experts(view: View, series: int | None = None) -> Standings:
    """The experts, their mean and their median, each against the combination."""
    totals = view.totals
    if series is not None:
        # One series is ranked on all its rows, as if it had been combined alone.
        totals = view.history.totals if view.history and not view.resumed else totals
        totals = Totals(**{name: sums[[series]] for name, sums in vars(totals).items()})
    own: list[tuple[str, Role, Floats]] = [(OUTPUT, "combination", totals.combined)]
    if len(view.experts) > 1:
        own.append((view.plain_name, "benchmark", totals.mean))
    if len(view.experts) > 2 and view.kind not in ("losses", "votes", "wealth"):
        own.append(("median", "benchmark", totals.median))
    names, others, sums = zip(*own, strict=True)
    roles: list[Role] = ["expert"] * len(view.experts)
    ratios = None
    if view.by_series and series is None:
        ratios = np.append(totals.against_combined(), [*map(totals.against_combined, sums)])
    return _rank(
        [*view.experts, *names],
        [*roles, *others],
        np.append(totals.expert_rows.sum(axis=0), [totals.rows.sum()] * len(own)),
        np.append(totals.experts.sum(axis=0), np.sum(sums, axis=1)),
        np.append(totals.alongside.sum(axis=0), [totals.combined.sum()] * len(own)),
        ratios,
    )


def rank_series(view: View) -> Standings:
    """The combination on each series, against the plain mean of the experts there."""
    names = [view.series_name(index) for index in range(len(view.series))]
    totals = view.totals
    return _rank(names, ["series"] * len(names), totals.rows, totals.combined, totals.mean)


def _rank(
    names: Sequence[str],
    roles: Sequence[Role],
    rows: Floats,
    total: Floats,
    reference: Floats,
    ratios: Floats | None = None,
) -> Standings:
    enough = (rows > 0) & (rows >= min(_ENOUGH_ROWS, rows.max() / 2))
    divisor = np.where(rows > 0, rows, np.nan)
    loss, reference = total / divisor, reference / divisor
    excess = np.where(np.isclose(loss, reference, rtol=ROUNDING, atol=0), 0, loss - reference)
    # A share means nothing where losses can be negative, or of a loss of zero.
    relative = bool(((loss >= 0) & ((reference > 0) | (excess == 0)))[enough].all())
    if relative:
        excess = np.where(excess == 0, 0, excess / np.where(reference > 0, reference, np.nan))
    if ratios is not None:
        relative, excess = True, np.where(np.abs(ratios - 1) <= ROUNDING, 0, ratios - 1)
    columns = rows.astype(int).tolist(), loss.tolist(), reference.tolist(), excess.tolist()
    entries = list(map(Entry, names, roles, range(len(names)), *columns))
    order = np.argsort(excess, kind="stable")
    ranked, unranked = order[enough[order]].tolist(), order[~enough[order]].tolist()
    return Standings([entries[i] for i in ranked], [entries[i] for i in unranked], relative)
