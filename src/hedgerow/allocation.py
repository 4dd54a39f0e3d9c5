"""Losses in, weights out, for a whole table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._arrays import Floats
from hedgerow._engine.bank import Bank
from hedgerow._engine.faults import Fault
from hedgerow._engine.schedule import delayed
from hedgerow._engine.source import Source
from hedgerow._specs import number, whole
from hedgerow.catalogue import RuleLike, as_rule
from hedgerow.errors import HedgerowError
from hedgerow.inputs import array_experts, as_degrees, as_numbers, as_prior, check_size
from hedgerow.learners import Standing, carried_forward, task_layout
from hedgerow.refusals import refusal
from hedgerow.rules.base import Rule, Setup
from hedgerow.rules.flipflop import FlipFlop
from hedgerow.runs import Run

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
    keep_weights: bool = True,
) -> "Allocation":
    """Play a rule against a table of losses, a round to a row and an expert to a column.

    Args:
        losses: an array (rounds, experts) or a dataframe. An empty cell is an expert asleep.
        rule: a rule, or its name, such as `"hedge:eta=0.5"`.
        prior: positive starting weights, as a sequence or by name.
        discount: in (0, 1]; what the rule keeps of its past after each round.
        block: how many rounds are played before any of their losses is seen.
        delay: how many earlier blocks are still unseen when a block is played.
        awake: an array like `losses` of degrees in [0, 1], for experts that are half awake.
        experts: a dataframe's columns to use, or names for an array's.
        keep_weights: False saves the memory of the (rounds, experts) weights.
    """
    source, names = _read(losses, experts)
    played = as_rule(rule)
    if isinstance(played, Rule):
        played = played.tuned(source)
    discount = number("discount", discount, at_most=1)
    setup = Setup(experts=len(names), prior=as_prior(prior, names), discount=discount)
    bank, rounds = Bank(task_layout(played, setup)), source.rows
    bank.grow(series=1)
    loss, regret = np.empty(rounds), np.empty(rounds)
    weights = np.empty((rounds, len(names))) if keep_weights else None
    trace = np.empty((rounds, 3)) if played.exponential else None
    try:
        bank.run(
            delayed(rounds, whole("block", block, least=1), whole("delay", delay)),
            source=source,
            degrees=as_degrees(awake, source),
            results=loss,
            weights=weights,
            regrets=regret,
            trace=trace,
        )
    except Fault as fault:
        values = source.take(slice(fault.row, fault.row + 1))[0]
        raise refusal(fault.kind, f"Row {fault.row + 1}", values, names, played, setup) from None
    if np.isnan(loss.min()):
        regret = carried_forward(regret)
        if trace is not None:
            trace[np.isnan(loss)] = np.nan
    return Allocation(
        experts=list(names),
        weights=weights,
        regret=regret,
        standing=Standing(bank, played, setup),
        trace=trace,
        loss=loss,
        source=source,
    )


@dataclass(eq=False, repr=False, kw_only=True)
class Allocation(Run):
    """What `allocate` played, and what it cost."""

    loss: Floats
    """Each round's mean loss under the weights; for a vote rule, 1 if the vote was wrong."""
    source: Source


def _read(losses: Any, experts: Sequence[Any] | None) -> tuple[Source, tuple[str, ...]]:
    array = as_numbers(losses, "the losses")
    if array.ndim != 2:
        raise HedgerowError(f"The losses must have the shape (rounds, experts), not {array.shape}.")
    check_size(*array.shape)
    return Source(array[:, None, :]), array_experts(experts, array.shape[1])
