"""Losses in, weights out, for a whole table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hedgerow._api.base_result import BaseResult
from hedgerow._engine.faults import Fault
from hedgerow._engine.loop import ISSUE
from hedgerow._engine.memory import Memory
from hedgerow._engine.schedule import Schedule, delayed
from hedgerow._engine.source import Source
from hedgerow._job.catalogue import RuleLike, as_rule
from hedgerow._job.inputs import (
    array_experts,
    as_degrees,
    as_numbers,
    as_prior,
    check_size,
    is_path,
    is_table,
)
from hedgerow._job.refusals import refusal
from hedgerow._util.arrays import Floats, has_nan
from hedgerow._util.checks import number, whole
from hedgerow._util.names import OUTPUT
from hedgerow.errors import HedgerowError
from hedgerow.report.summary import as_json, describe_allocation, shares
from hedgerow.rules.base import Rule, Setup
from hedgerow.rules.flipflop import FlipFlop
from hedgerow.rules.running import Regrets, carried_forward, task_layout

if TYPE_CHECKING:
    from hedgerow.report.view import View
    from hedgerow.tables.loss_tables import LossTable

DEFAULT_RULE = FlipFlop()


def allocate(
    losses: Any,
    rule: RuleLike = DEFAULT_RULE,
    *,
    prior: Any = None,
    discount: float = 1.0,
    block: int = 1,
    delay: int = 0,
    awake: Any = None,
    experts: Sequence[Any] | None = None,
    time: str | Sequence[str] | None = None,
    time_format: str | None = None,
    keep_weights: bool = True,
) -> "Allocation":
    """Play a rule against a table of losses, a round to a row and an expert to a column.

    Args:
        losses: an array (rounds, experts), a dataframe or a file. An empty cell is a sleeper.
        rule: a rule, or its name, such as `"hedge:eta=0.5"`.
        prior: positive starting weights, as a sequence or by name.
        discount: in (0, 1]; what the rule keeps of its past after each round.
        block: how many rounds are played before any of their losses is seen.
        delay: how many earlier blocks are still unseen when a block is played.
        awake: an array or table like `losses` of degrees in [0, 1], for half-awake experts.
        experts: a dataframe's columns to use, or names for an array's.
        time: a dataframe's column(s) that order the rounds, as for `combine`.
        time_format: how times written as text are to be read, as for `strptime`.
        keep_weights: False saves the memory of the (rounds, experts) weights.
    """
    table = None
    if is_table(losses) or is_path(losses):
        from hedgerow.tables.loss_tables import read_losses

        table = read_losses(losses, experts, time, time_format)
    source, names = (table.source, table.experts) if table else _read(losses, experts)
    order = table.order if table else None
    played = as_rule(rule)
    if isinstance(played, Rule):
        played = played.tuned(source)
    discount = number("discount", discount, at_most=1)
    setup = Setup(experts=len(names), prior=as_prior(prior, names), discount=discount)
    memory, rounds = Memory(task_layout(played, setup)), source.rows
    memory.grow(series=1)
    loss, regret = np.empty(rounds), np.empty(rounds)
    weights = np.empty((rounds, len(names))) if keep_weights else None
    trace = np.empty((rounds, 3)) if played.exponential else None
    if is_table(awake):
        from hedgerow.tables.awake import in_order_of

        awake = in_order_of(names, awake, table.frame if table else None)
    degrees = as_degrees(awake, source)
    schedule = delayed(rounds, whole("block", block, least=1), whole("delay", delay))
    try:
        memory.run(
            schedule if order is None else schedule.through(order),
            source=source,
            degrees=degrees,
            results=loss,
            weights=weights,
            regrets=regret,
            trace=trace,
        )
    except Fault as fault:
        values = source.take(slice(fault.row, fault.row + 1))[0]
        raise refusal(fault.kind, f"Row {fault.row + 1}", values, names, played, setup) from None
    if has_nan(loss):
        rows = slice(None) if order is None else order
        regret[rows] = carried_forward(regret[rows])
        if trace is not None:
            trace[np.isnan(loss)] = np.nan
    return Allocation(
        experts=list(names),
        weights=weights,
        regret=regret,
        standing=Regrets(memory, played, setup),
        trace=trace,
        loss=loss,
        source=source,
        degrees=degrees,
        losses=table,
    )


@dataclass(eq=False, repr=False, kw_only=True)
class Allocation(BaseResult):
    """What `allocate` played, and what it cost."""

    loss: Floats
    """Each round's mean loss under the weights; for a vote rule, 1 if the vote was wrong."""
    source: Source
    degrees: Source | None
    losses: "LossTable | None"

    @cached_property
    def table(self) -> Any:
        """A dataframe's times with each expert's weight, the loss and the regret; else None."""
        if self.losses is None:
            return None
        columns = (
            {} if self.weights is None else dict(zip(self.experts, self.weights.T, strict=True))
        )
        columns |= {f"{OUTPUT}-loss": self.loss, f"{OUTPUT}-regret": self.regret}
        frame, replaced = self.losses.frame, {*columns, *self.experts}
        return frame.extended(columns, [name for name in frame.names if name not in replaced])

    @cached_property
    def latest_weights(self) -> Floats:
        """The weights that the next round would be played with."""
        weights, anything = np.empty((1, len(self.experts))), np.zeros((1, 1, len(self.experts)))
        self.standing.memory.run(
            Schedule.of(ISSUE, [0], [0]), source=Source(anything), weights=weights
        )
        return np.asarray(weights[0])

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The facts that `print(run)` words, as JSON data."""
        regrets, best = self.regrets[0], None
        if not np.isnan(regrets).all():
            index = int(np.nanargmax(regrets))
            own = np.asarray(self.source.column(0, index), np.float64)
            share = 1.0 if self.degrees is None else self.degrees.column(0, index)
            share = np.where(np.isnan(own), 0.0, np.asarray(share))
            best = {"name": self.experts[index], "loss": np.nansum(share * own)}
            best |= {"rows": int(np.count_nonzero(share)), "combined": np.nansum(share * self.loss)}
        summary = {
            "rule": repr(self.rule),
            "rule_name": self.rule.name,
            "rows": len(self.loss),
            "columns": {"time": self.losses.time} if self.losses and self.losses.time else {},
            "experts": self.experts,
            "left_out": self.losses.left_out if self.losses else {},
            "loss": np.nansum(self.loss),
            "best_expert": best,
            "weights": shares(self.experts, self.latest_weights),
            "regret": np.nanmax(regrets) if best else None,
            "bound": self.bound,
        }
        return as_json(summary)  # type: ignore[no-any-return]

    def _read_view(self) -> "View":
        from hedgerow.report.reading import view_of_allocation

        return view_of_allocation(self)

    def __str__(self) -> str:
        return describe_allocation(self.summary)


def _read(losses: Any, experts: Sequence[Any] | None) -> tuple[Source, tuple[str, ...]]:
    array = as_numbers(losses, "the losses")
    if array.ndim != 2:
        raise HedgerowError(f"The losses must have the shape (rounds, experts), not {array.shape}.")
    check_size(*array.shape)
    return Source(array[:, None, :]), array_experts(experts, array.shape[1])
