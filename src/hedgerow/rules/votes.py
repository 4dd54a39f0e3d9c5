"""Halving and Weighted Majority: rules for yes-or-no votes, which count mistakes."""

import math
from dataclasses import dataclass

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round, RuleState, dot
from hedgerow._jit.lanes import sum_of, where
from hedgerow._jit.records import kept, setting
from hedgerow._jit.vectors import Vector, blocks
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError
from hedgerow.rules.base import Rule, Setup
from hedgerow.rules.exponential import GapState, exponential_weights


class VoteState(RuleState):
    mistakes: Vector = kept()

    def admits(self, round: Round) -> bool:
        strays = 0.0
        for k in blocks(round.losses):
            loss = round.least + round.losses[k]
            strays += where((loss == 0) | (loss == 1), 0, self.prior[k])
        return bool(sum_of(strays) == 0)

    def update(self, round: Round) -> None:
        for k in blocks(self.mistakes):
            self.mistakes[k] += round.least + round.losses[k]
        self.punish(round)

    def punish(self, round: Round) -> None:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class VoteRule(Rule):
    rejects = frozenset({"gradient", "sleeping", "discount", "delay", "prior"})
    default_loss = "zero_one"
    votes = True
    assumption = "every loss to be 0 or 1"

    def validate(self, setup: Setup) -> None:
        super().validate(setup)
        if setup.loss and not setup.loss.on_votes:
            raise HedgerowError(f"{self.name} combines votes: it takes only zero_one loss.")


class HalvingState(VoteState):
    alive: Vector = kept(start=1.0)
    restarts: float = kept()

    def weigh(self, awake: Vector, out: Vector) -> None:
        for k in blocks(out):
            out[k] = self.alive[k]

    def punish(self, round: Round) -> None:
        for k in blocks(self.alive):
            self.alive[k] *= 1 - (round.least + round.losses[k])
        if dot(self.alive, self.prior) == 0:
            self.restarts += 1
            for k in blocks(self.alive):
                self.alive[k] = 1


@dataclass(frozen=True, kw_only=True)
class Halving(VoteRule):
    """Follow the majority of the experts who have never erred; start afresh when none is left.

    Guarantee: at most log2 K mistakes if some expert is perfect, and log2 K + 1 more for each
    restart.

    Pick it: for votes, when one expert is known to be always right.

    Paper: Littlestone (1988), "Learning quickly when irrelevant attributes abound".

    Example:
        >>> import hedgerow as hr
        >>> votes, outcomes = [[1, 0, 0], [1, 1, 0], [0, 1, 1], [1, 0, 0]], [1, 1, 0, 1]
        >>> hr.combine(votes, outcomes, rule=hr.Halving()).weights[-1].round(2)
        array([1., 0., 0.])
    """

    State = HalvingState

    def certificate(self, state: Snapshot) -> Floats:
        halvings = len(state.prior).bit_length() - 1
        return np.asarray((state.restarts + 1) * halvings + state.restarts - state.mistakes)


class WeightedMajorityState(VoteState, GapState):
    eta: float = setting()

    def weigh(self, awake: Vector, out: Vector) -> None:
        exponential_weights(self.prior, self.gaps, self.eta, awake, out)

    def punish(self, round: Round) -> None:
        if round.vote_is_wrong():
            self.add_losses(round.losses)


@dataclass(frozen=True, kw_only=True)
class WeightedMajority(VoteRule):
    """Follow the weighted vote; when it is wrong, cut the weight of those who erred.

    Guarantee: at most (eta L + ln K) / ln(2 / (1 + exp(-eta))) mistakes, where L counts the best
    expert's.

    Pick it: for votes, when the answer must not be random.

    Paper: Littlestone and Warmuth (1994), "The weighted majority algorithm".

    Args:
        eta: each mistake multiplies an expert's weight by exp(-eta).

    Example:
        >>> import hedgerow as hr
        >>> votes, outcomes = [[1, 0, 0], [1, 1, 0], [0, 1, 1], [1, 0, 0]], [1, 1, 0, 1]
        >>> hr.combine(votes, outcomes, rule=hr.WeightedMajority()).weights[-1].round(2)
        array([0.67, 0.17, 0.17])
    """

    eta: float = math.log(2)

    State = WeightedMajorityState

    def __post_init__(self) -> None:
        self.check("eta")

    def certificate(self, state: Snapshot) -> Floats:
        shrinkage = -math.log1p(math.expm1(-self.eta) / 2)
        most = (self.eta * state.mistakes + state.complexity) / shrinkage
        return np.asarray(most - state.mistakes)
