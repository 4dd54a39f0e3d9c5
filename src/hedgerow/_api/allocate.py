"""Losses in, weights out, for a whole table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow._api.allocation import Allocation
from hedgerow._engine.faults import Fault
from hedgerow._engine.memory import Memory
from hedgerow._engine.schedule import delayed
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
from hedgerow._util.arrays import has_nan
from hedgerow._util.checks import number, whole
from hedgerow.errors import HedgerowError
from hedgerow.rules.base import Rule, Setup
from hedgerow.rules.flipflop import FlipFlop
from hedgerow.rules.running import Regrets, carried_forward, task_layout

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
) -> Allocation:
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

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0, 1], [0, 1], [1, 0]], hr.AdaHedge())
        >>> run.weights.round(2)
        array([[0.5 , 0.5 ],
               [0.8 , 0.2 ],
               [0.92, 0.08]])
        >>> bool(run.regret[-1] <= run.bound)
        True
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


def _read(losses: Any, experts: Sequence[Any] | None) -> tuple[Source, tuple[str, ...]]:
    array = as_numbers(losses, "the losses")
    if array.ndim != 2:
        raise HedgerowError(f"The losses must have the shape (rounds, experts), not {array.shape}.")
    check_size(*array.shape)
    return Source(array[:, None, :]), array_experts(experts, array.shape[1])
