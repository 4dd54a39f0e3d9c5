"""`hindsight`, and what it returns."""

import inspect
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._api.allocate import allocate
from hedgerow._api.allocation import Allocation
from hedgerow._api.combine import combine
from hedgerow._api.result import Result
from hedgerow._engine.scoring import SQUARE
from hedgerow._job.catalogue import DEFAULT_RULE
from hedgerow._job.inputs import are_tables
from hedgerow._job.labels import vote_labels
from hedgerow._util.arrays import Floats
from hedgerow._util.checks import whole
from hedgerow._util.plurals import counted
from hedgerow.errors import HedgerowError, unknown
from hedgerow.oracles.evidence import Evidence
from hedgerow.oracles.reruns import without_context
from hedgerow.oracles.switching import best_sequence
from hedgerow.report.summary import heavy_shares, lay_out, printable, shares
from hedgerow.rules.base import Method
from hedgerow.rules.hedge import Hedge
from hedgerow.rules.rate_grid import DEFAULT_RATES

# The solvers hold a matrix of experts by experts.
MOST_MIXED_EXPERTS = 5000
DEFAULT_SWITCHES = 10
# These concern a running job or its output, not a finished table.
_NOT_OFFERED = {"rule", "resume", "reissue", "window", "level", "awake", "keep_weights", "retract"}


class NotAdmitted(HedgerowError):
    """An oracle that does not exist for this kind of input."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Oracle:
    """One choice made in hindsight, and how it would have done. Arrays follow the input's rows.

    Example:
        >>> import hedgerow as hr
        >>> oracle = hr.hindsight([[0.0, 1.0], [1.0, 0.0]]).switching(1)
        >>> oracle.loss, oracle.path.tolist()
        (0.0, [0, 1])
    """

    name: str
    loss: float
    """The mean over the rows that have a forecast and an outcome."""
    note: str
    """The choice, in a few words."""
    losses: Floats = field(repr=False)
    """Each row's loss; NaN if it cannot be scored."""
    forecast: NDArray[Any] | None = field(repr=False)
    """None for bare losses."""
    weights: Floats | None = field(default=None, repr=False)
    """One for each expert, if the choice is a fixed one."""
    path: NDArray[np.intp] | None = field(default=None, repr=False)
    """For a sequence: the index of the expert followed in each row; -1 if it cannot be scored."""
    eta: float | None = None
    """For the best learning rate: that rate."""
    exact: bool = True
    """False after a local search, when a better choice may exist."""


def hindsight(data: Any, y: Any = None, *, bare: bool | None = None, **options: Any) -> "Hindsight":
    """The best that one could have done on a table, had every outcome been known beforehand.

    Args:
        data: forecasts, as for `combine`, or losses, as for `allocate`.
        y: the outcomes, or the name of their column.
        bare: whether `data` holds losses. By default, an array without `y` does.
        **options: the keywords of `combine` or `allocate` that describe the table, its loss and its
            timing. Oracles and single rules run without `context`.

    Example:
        >>> import hedgerow as hr
        >>> best = hr.hindsight([[1.0, 4.0], [2.0, 5.0]], [2.0, 3.0], experts=["low", "high"])
        >>> best.expert.note, best.convex.weights.round(2).tolist()
        ('low', [0.67, 0.33])
    """
    return read_hindsight(data, y, bare, options, None)


def read_hindsight(
    data: Any, y: Any, bare: bool | None, options: dict[str, Any], first: Method | None
) -> "Hindsight":
    """If the rule `first` can run on the table, what it sets aside is left out of all scores."""
    if bare is None:
        bare = y is None and not are_tables(data)
    if bare and y is not None:
        raise HedgerowError("Bare losses have no outcomes: leave y out.")
    parameters = inspect.signature(allocate if bare else combine).parameters.values()
    offered = [
        p.name for p in parameters if p.kind == p.KEYWORD_ONLY and p.name not in _NOT_OFFERED
    ]
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in offered:
            raise unknown("keyword for bare losses" if bare else "keyword", name, offered)

    with_context: Result | None = None

    def replay(rule: Method) -> Result | Allocation:
        if bare:
            return allocate(data, rule, keep_weights=False, **given)
        if with_context and not rule.pooled:
            return without_context(with_context, rule, given.get("gradient"))
        run = combine(data, y, rule=rule, keep_weights=False, **given)
        # Later rules must be judged by this loss, whatever their own default.
        given["loss"] = run.settings.loss
        return run

    if "context" in given:
        best = Hindsight(replay, first or DEFAULT_RULE)
        assert isinstance(best.run, Result)
        with_context = best.run
        return best
    if first and not bare:
        with suppress(HedgerowError):
            return Hindsight(replay, first)
    # Any rule would do to read and check the table; this one takes every mode.
    return Hindsight(replay, Hedge())


class Hindsight:
    """The oracles of one table. Each is worked out when first asked for.

    Example:
        >>> import hedgerow as hr
        >>> best = hr.hindsight([[0.0, 1.0], [1.0, 0.5]])
        >>> best.expert.loss, best.switching(1).loss
        (0.5, 0.25)
    """

    def __init__(self, replay: Callable[[Method], Result | Allocation], first: Method) -> None:
        self._replay, self._first, self.run = replay, first, replay(first)
        self.experts, self.evidence = self.run.experts, Evidence.of(self.run)

    def replay(self, rule: Method) -> Result | Allocation:
        return self.run if rule == self._first else self._replay(rule)

    @cached_property
    def expert(self) -> Oracle:
        """The best single expert. While one sleeps, the mean of the others stands in for it."""
        totals = self.evidence.expert_losses.sum(axis=0)
        best = int(np.where(self.evidence.awake.any(axis=(0, 1)), totals, np.inf).argmin())
        weights = 1.0 * (np.arange(len(totals)) == best)
        values = self.evidence.filled[:, :, best]
        return self._oracle("best expert", values, printable(self.experts[best]), weights=weights)

    @cached_property
    def convex(self) -> Oracle:
        """The best fixed weights that are not negative, renormalised over the awake experts."""
        from hedgerow.oracles.mixes import convex_weights

        evidence = self._for_mixing()
        if not evidence.objective.loss.has_gradient:
            raise NotAdmitted("The best convex mix needs a loss with a gradient.")
        cells = evidence.in_cells(evidence.filled), evidence.in_cells(evidence.awake)
        weights, exact = convex_weights(evidence.objective, *cells)
        note = self._heaviest(weights) + ("" if exact else "; by local search")
        return self._oracle(
            "best convex mix", evidence.mix(weights), note, weights=weights, exact=exact
        )

    @cached_property
    def linear(self) -> Oracle:
        """The best fixed weights of any sign and sum, with stand-ins as for `expert`."""
        from hedgerow.oracles.mixes import linear_weights

        evidence = self._for_mixing()
        objective = evidence.objective
        if not objective.kinks and objective.loss.kind != SQUARE:
            raise NotAdmitted(f"There is no best linear mix under {objective.loss} loss.")
        weights = linear_weights(objective, evidence.in_cells(evidence.filled))
        note = f"weights sum to {weights.sum():.3g}"
        return self._oracle("best linear mix", evidence.filled @ weights, note, weights=weights)

    def switching(self, switches: int = DEFAULT_SWITCHES) -> Oracle:
        """The best sequence of experts with at most this many switches in each series."""
        evidence, switches = self.evidence, whole("switches", switches)
        by_series = np.split(evidence.expert_losses, evidence.starts)
        path = np.concatenate([best_sequence(losses, switches) for losses in by_series])
        note = f"at most {switches:,} switch{'' if switches == 1 else 'es'}"
        note += " in each series" if len(by_series) > 1 else ""
        values = evidence.filled[np.arange(len(path)), :, path]
        return self._oracle("best sequence", values, note, path=evidence.scatter(path, -1))

    def rate(self, rates: Iterable[float] | None = None) -> Oracle:
        """Hedge at the best of `rates`, under the table's timing; of equal ones, the largest.

        By default: 2^-8, 2^-7, ..., 2^8 and infinity, over the mean spread of a row's losses,
        rounded up to a power of two.
        """
        if rates is None:
            spread = np.ptp(self.evidence.expert_losses, axis=1).mean()
            unit = 2.0 ** math.ceil(math.log2(spread)) if spread else 1.0
            rates = [rate / unit for rate in DEFAULT_RATES]
        # The loss can have several local minima in the rate, so every one is tried.
        totals = {
            rule: self.evidence.losses(self.played(rule)).sum()
            for rule in (Hedge(eta=rate) for rate in rates)
        }
        if not totals:
            raise HedgerowError("Give at least one rate.")
        least = min(totals.values())
        tied = [rule for rule, total in totals.items() if total - least <= 1e-12 * abs(least)]
        best = max(tied, key=lambda rule: rule.eta or 0)
        note = f"Hedge with eta={best.eta:.3g}"
        return self._oracle("best learning rate", self.played(best), note, eta=best.eta)

    def played(self, rule: Method) -> Floats:
        """A rule's forecasts for the scored rows, or what it paid on bare losses."""
        return self.played_in(self.replay(rule))

    def played_in(self, run: Result | Allocation) -> Floats:
        if isinstance(run, Allocation):
            return run.loss[self.evidence.rows, None]
        return run._scored.run.outputs["forecast"][self.evidence.rows]

    def oracles(self, switches: int | None = DEFAULT_SWITCHES) -> list[Oracle]:
        """Every oracle that this input admits."""
        found = [self.expert]
        for name in ("convex", "linear"):
            with suppress(NotAdmitted):
                found.append(getattr(self, name))
        if switches is not None:
            found.append(self.switching(switches))
        # Hedge refuses a value as wild as 2e73, which Auto sets aside.
        with suppress(HedgerowError):
            found.append(self.rate())
        return found

    @property
    def heading(self) -> str:
        loss, rows = self.evidence.setup.loss, counted(len(self.evidence.rows), "row")
        return f"Mean {f'{printable(str(loss))} ' if loss else ''}loss over {rows}"

    def __str__(self) -> str:
        ranking = [(oracle.name, oracle.loss, oracle.note) for oracle in self.oracles()]
        return lay_out(f"{self.heading}, in hindsight:", ranking, []).rstrip()

    def _for_mixing(self) -> Evidence:
        loss = self.evidence.setup.loss
        if loss is None or loss.on_votes:
            raise NotAdmitted(
                "The best mix needs forecasts and a loss other than zero_one. A mix of losses is "
                "never better than the best of them: see the best expert."
            )
        if len(self.experts) > MOST_MIXED_EXPERTS:
            raise NotAdmitted(f"The best mix is found for at most {MOST_MIXED_EXPERTS:,} experts.")
        return self.evidence

    def _heaviest(self, weights: Floats) -> str:
        """The experts with the largest mean share, once sleepers have given theirs up."""
        awake = self.evidence.in_cells(self.evidence.awake)
        held = weights * ((1 / (awake @ weights)) @ awake) / len(awake)
        heavy = heavy_shares(shares(self.experts, held))
        return ", ".join(heavy if 0 < len(heavy) <= 2 else [*heavy[:2], "..."])

    def _oracle(self, name: str, values: Floats, note: str, **choice: Any) -> Oracle:
        evidence, setup, forecast = self.evidence, self.evidence.setup, None
        losses = evidence.losses(values)
        if isinstance(self.run, Result):
            forecast = evidence.scatter(values if setup.levels or setup.classes else values[:, 0])
            if self.run.settings.loss.on_votes:
                forecast = vote_labels(forecast, self.run._scored.run.job.labels)
        mean, losses = float(losses.mean()), evidence.scatter(losses)
        return Oracle(name=name, loss=mean, note=note, losses=losses, forecast=forecast, **choice)
