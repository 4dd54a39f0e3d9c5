"""Losses in, weights out, one round at a time."""

import math
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from hedgerow._api.allocate import DEFAULT_RULE
from hedgerow._engine.loop import BOTH, ISSUE, SETTLE, TICKET
from hedgerow._engine.memory import Memory
from hedgerow._engine.single_row import SingleRow
from hedgerow._engine.source import Source
from hedgerow._job.catalogue import RuleLike, as_rule
from hedgerow._job.inputs import as_prior, expert_names, one_row
from hedgerow._job.refusals import refusal
from hedgerow._util.arrays import Floats
from hedgerow._util.checks import number
from hedgerow.errors import HedgerowError
from hedgerow.rules.base import Setup
from hedgerow.rules.running import Regrets, moved, task_layout, with_newcomers

_WIRED = ("_row", "_losses", "_paid")  # they hold addresses, which a copy must make anew


class Allocator:
    """A rule that plays as losses arrive: read `weights`, then `update` with the round's losses.

    If losses come late, take each round's weights with `issue(key)`, and pass that key to `update`.

    Example:
        >>> import hedgerow as hr
        >>> live = hr.Allocator(hr.AdaHedge(), experts=["a", "b"])
        >>> live.update([0.0, 1.0])
        0.5
        >>> bool(live.weights[0] > live.weights[1])
        True
    """

    def __init__(
        self,
        rule: RuleLike = DEFAULT_RULE,
        experts: int | Sequence[Any] = 0,
        *,
        prior: Any = None,
        discount: float = 1.0,
    ) -> None:
        """`experts` is a count, or names."""
        self.rule, self.experts = as_rule(rule), list(expert_names(experts))
        self._setup = Setup(
            experts=len(self.experts),
            prior=as_prior(prior, self.experts),
            discount=number("discount", discount, at_most=1),
        )
        self._memory = Memory(task_layout(self.rule, self._setup))
        self._memory.grow(series=1)
        self._open: dict[Hashable, int] = {}
        self._lapsed = False
        self.rounds = 0
        self._connect()

    @property
    def weights(self) -> Floats:
        """The weights to play now."""
        return self._issue(self._row.free[-1])

    @property
    def regret(self) -> float:
        """The total loss so far, less that of the best expert."""
        return float(np.nanmax(self._standing.regrets)) if self.rounds else 0.0

    @property
    def bound(self) -> float | None:
        """What `regret` provably cannot exceed, or None without a proof."""
        return self._standing.bound

    def issue(self, key: Hashable) -> Floats:
        """The weights to play now, remembered until `update` is called with this key."""
        if key in self._open:
            raise HedgerowError(f"The round {key!r} is already waiting for its losses.")
        self._open[key] = self._row.free.pop()
        if not self._row.free:  # one is always spare, for rounds that settle at once
            self._row.make_room(0)
        return self._issue(self._open[key])

    def update(self, losses: Any, *, key: Hashable = None) -> float:
        """Learn from one loss for each expert, and return what the weights paid.

        By name, an expert left out is asleep, as is one whose loss is NaN, and a new name joins.
        """
        if key is not None and key not in self._open:
            raise HedgerowError(f"No round {key!r} is waiting for its losses.")
        if type(losses) is not np.ndarray or losses.shape != self._shape or losses.dtype != float:
            losses, newcomers = one_row(losses, self.experts, "the losses")
            if newcomers:
                return self._update_with(newcomers, losses, key)
        row, self._losses[:] = self._row, losses
        code = row.free[-1] * TICKET + BOTH if key is None else self._open[key] * TICKET + SETTLE
        if status := row.loop(row.call, 0, 1, code, 0, 0, 0.0):
            place = f"Round {self.rounds + 1}"
            raise refusal(status, place, self._losses[None], self.experts, self.rule, self._setup)
        if key is not None:
            row.free.append(self._open.pop(key))
        paid: float = self._paid.item()
        self.rounds += not math.isnan(paid)
        return paid

    def _update_with(self, newcomers: list[str], losses: Floats, key: Hashable) -> float:
        """Try the round on a wider copy, so that a refusal admits nobody."""
        setup = with_newcomers(self.rule, self._setup, len(newcomers))
        wider = object.__new__(Allocator)
        wider.__setstate__(
            vars(self)
            | {
                "experts": self.experts + newcomers,
                "_setup": setup,
                "_memory": moved(self._memory, task_layout(self.rule, setup)),
                "_lapsed": self._lapsed or (self.rounds > 0 and not self.rule.admits_newcomers),
            }
        )
        paid = wider.update(losses, key=key)
        vars(self).update(vars(wider))
        return paid

    def _issue(self, ticket: int) -> Floats:
        self._losses.fill(0)
        self._row.run(ticket * TICKET + ISSUE, 0, 0, 0.0)
        return np.array(self._row.cells["weights"][0])

    @property
    def _standing(self) -> Regrets:
        return Regrets(self._memory, self.rule, self._setup, self._lapsed)

    def _connect(self) -> None:
        self._shape = (len(self.experts),)
        cells = {"source": np.zeros((1, 1, *self._shape)), "weights": np.zeros((1, *self._shape))}
        self._row = SingleRow(
            {"losses": self._memory},
            cells | {"results": np.zeros(1), "regrets": np.zeros(1)},
            lambda _, cells: {**cells, "source": Source(cells["source"])},
            self._open.values(),
        )
        self._losses, self._paid = self._row.cells["source"][0, 0], self._row.cells["results"]

    def __copy__(self) -> "Allocator":
        return deepcopy(self)  # two that shared their memory would spoil each other's count

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _WIRED}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    def __repr__(self) -> str:
        return f"Allocator({self.rule!r}, {len(self.experts)} experts, {self.rounds} rounds)"
