"""What a stack has learned about its own parts, and the guarantee that it keeps against them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError
from hedgerow.rules.adahedge import AdaHedge
from hedgerow.rules.base import Rule
from hedgerow.rules.running import Regrets
from hedgerow.stack.members import Weighting
from hedgerow.stack.recipes import Stack


class _Run(Protocol):
    @property
    def _standing(self) -> Regrets: ...


@dataclass(frozen=True)
class Account:
    """A stack against its members. Arrays are (pools, members), in units of a usual row's loss."""

    members: tuple[Weighting, ...]
    shares: Floats
    """Each member's latest share of the blend, averaged over the pool's blends."""
    regret: Floats
    """To each member; under the gradient trick to first order, which can only overstate it."""
    bound: Floats | None
    """What `regret` provably cannot exceed; None with a discount or a top other than AdaHedge."""


def account(result: _Run) -> Account:
    """How the stack that made `result` stands against its members."""
    standing = result._standing
    stack, memory = standing.rule, standing.memory
    if not isinstance(stack, Stack):
        raise HedgerowError(f"{stack.name} has no members: `account` is for Auto and other stacks.")
    pools, by_series = len(memory.arrays["pool"]), stack.scope in ("series", "cell")

    def by_pool(values: Floats) -> Floats:
        totals = np.zeros((pools, values.shape[-1]))
        owners = memory.pool_of[: len(values)] if by_series else np.arange(pools)
        np.add.at(totals, owners, values.sum(axis=tuple(range(1, values.ndim - 1))))
        return totals

    first = Snapshot(memory, "learner.blends.0.")
    shares, regret = by_pool(first.shares), by_pool(first.regret)
    proved = stack.top.absorbs_delay and standing.setup.discount == 1
    bound = by_pool(_certificate(stack.top, first)) if proved else None
    setup = standing.setup
    later = {
        "blends.1": stack.corrects(setup),
        "fallback.blend": stack.fallback_in(setup) is not None,
        "last.blend": bool(stack.reshapings(setup)),
    }
    for path in filter(later.get, later):
        # Each later layer has the forecast of the layer below as its first option.
        layer = Snapshot(memory, f"learner.{path}.")
        regret += layer.regret[:, :1]
        if bound is not None:
            bound += _certificate(AdaHedge(), layer)[:, :1]
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return Account(stack.members_in(setup), shares, regret, bound)


def _certificate(top: Rule, blend: Snapshot) -> Floats:
    # The rule has yet to see the last round, which therefore counts as it occurred.
    return np.asarray(top.certificate(blend.rounds.rule) + np.maximum(-blend.rounds.pending, 0))
