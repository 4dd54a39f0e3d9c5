"""What ML-Prod and the paper form of BOA share: a falling rate for each expert, and its bound."""

import math

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round, best_awake
from hedgerow._jit.lanes import Lanes, exp, sum_of
from hedgerow._jit.records import kept
from hedgerow._jit.vectors import Block, Vector, blocks
from hedgerow._util.arrays import Floats
from hedgerow.rules.ranged import NormalisedState, in_range_units


class SecondOrderState(NormalisedState):
    variance: Vector = kept()
    rates: Vector = kept(start=0.5)
    score: Vector = kept()
    """The exponent of each expert's weight, over its prior and rate."""
    penalty: Vector = kept()
    slack: float = kept()
    """What lowering the rates has added to the total weight."""

    def rate(self, variance: Lanes) -> Lanes:
        raise NotImplementedError

    def next_score(self, k: Block, regret: Lanes, before: Lanes, after: Lanes) -> Lanes:
        raise NotImplementedError

    def weigh(self, awake: Vector, out: Vector) -> None:
        best = best_awake(self.score, awake)
        for k in blocks(out):
            out[k] = self.prior[k] * self.rates[k] * exp(self.score[k] - best)

    def advance(self, round: Round) -> None:
        slack = 0.0
        for k in blocks(self.score):
            regret, before = round.regrets[k] / self.scale, self.rates[k]
            self.variance[k] += regret * regret
            after = self.rates[k] = self.rate(self.variance[k])
            self.score[k] = self.next_score(k, regret, before, after)
            self.penalty[k] += before * regret * regret
            slack += before / after - 1
        self.slack += sum_of(slack) / math.e


def second_order_certificate(state: Snapshot) -> Floats:
    entropy = np.log((1 + state.slack) / state.prior)
    return in_range_units(state.penalty + entropy / state.rates, state)
