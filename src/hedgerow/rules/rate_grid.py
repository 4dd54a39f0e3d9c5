"""RateGrid: Hedge at many rates at once, and a rule on top to choose among them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Mixer, Round, dot, restrict
from hedgerow._jit.records import kept, part, scratch, setting
from hedgerow._jit.vectors import Matrix, Vector, blocks
from hedgerow._util.arrays import Floats
from hedgerow._util.checks import number
from hedgerow.errors import HedgerowError
from hedgerow.rules.adahedge import AdaHedge
from hedgerow.rules.base import Setup
from hedgerow.rules.exponential import GapState, exponential_weights, ratio
from hedgerow.rules.flipflop import FlipFlop
from hedgerow.rules.ranged import RangedRule, RangedState

DEFAULT_RATES = (*(2.0**power for power in range(-8, 9)), math.inf)
_TOPS: dict[str, AdaHedge | FlipFlop] = {"flipflop": FlipFlop(), "adahedge": AdaHedge()}


class RateGridState(GapState, RangedState):
    needs_order = True  # `weigh` writes what is kept

    rates: Vector = setting("rates")
    everyone: Vector = setting()
    top: Mixer = part()
    regret: Vector = kept(decay=1)
    lag: Vector = kept("rates", decay=1)
    """Each copy's total loss less the mixture's."""
    # `weigh` runs before every update, and stores these for that update to read.
    copies: Matrix = kept("rates", "experts")
    shares: Vector = kept("rates")
    copy_losses: Vector = scratch("rates")

    def needs_weights(self) -> bool:
        return True

    def weigh(self, awake: Vector, out: Vector) -> None:
        self.top.play(self.top.everyone, self.shares)
        for k in blocks(out):
            out[k] = 0
        for index in range(len(self.rates)):
            weights, rate = self.copies[index], ratio(self.rates[index], self.scale)
            exponential_weights(self.prior, self.gaps, rate, self.everyone, weights)
            restrict(weights, self.everyone, self.prior)
            for k in blocks(out):
                out[k] += self.shares[index] * weights[k]

    def update(self, round: Round) -> None:
        for index in range(len(self.rates)):
            self.copy_losses[index] = dot(self.copies[index], round.losses)
            self.lag[index] += self.copy_losses[index] - round.paid
        self.top.observe(self.copy_losses, self.top.everyone, self.shares, False)
        self.top.learn(self.shares, self.top.rule.rounds, True)
        for k in blocks(self.regret):
            self.regret[k] += round.regrets[k]
        self.widen(round)
        self.add_losses(round.losses)


@dataclass(frozen=True, kw_only=True)
class RateGrid(RangedRule):
    """Run Hedge at each of `rates` / loss_range, and let a `top` rule mix the copies.

    Guarantee: regret at most that of the best rate on the grid, in hindsight, plus the top rule's
    bound over the copies.

    Pick it: when some fixed rate would do well and you do not know which. It costs one Hedge for
    each rate.

    Paper: Koolen, van Erven and Grünwald (2014), "Learning the learning rate for prediction with
    expert advice", has the same aim; this rule is simpler.

    Args:
        rates: the learning rates to try, each divided by the loss range.
        top: the rule that mixes them, `"flipflop"` or `"adahedge"`.
        loss_range: a promise that no round's losses differ by more. By default it is 1 for bare
            losses, and in `combine` the largest spread so far.

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.RateGrid())
        >>> run.weights[-1].round(2)
        array([1., 0., 0.])
    """

    rates: tuple[float, ...] = DEFAULT_RATES
    top: AdaHedge | FlipFlop = _TOPS["flipflop"]

    State = RateGridState
    rejects = frozenset[str]()

    def __post_init__(self) -> None:
        super().__post_init__()
        given = np.ravel(np.array(self.rates, object))
        rates = tuple(number("RateGrid's rates", rate, at_most=math.inf) for rate in given)
        top = _TOPS.get(self.top.lower()) if isinstance(self.top, str) else self.top
        if not rates or not isinstance(top, AdaHedge | FlipFlop):
            raise HedgerowError(
                "RateGrid needs one or more rates, and FlipFlop or AdaHedge on top."
            )
        object.__setattr__(self, "rates", rates)
        object.__setattr__(self, "top", top)

    def values(self, setup: Setup) -> dict[str, Any]:
        return super().values(setup) | {
            "axes": {"rates": len(self.rates)},
            "rates": self.rates,
            "everyone": np.ones(setup.experts),
            "top": self.top.mixer(Setup(experts=len(self.rates))),
        }

    def certificate(self, state: Snapshot) -> Floats:
        best_copy = state.regret + state.lag.min(axis=1, keepdims=True)
        return np.asarray(best_copy + self.top.certificate(state.top.rule))
