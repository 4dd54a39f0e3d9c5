"""What the exponential-weights rules share: gaps to the leader, and the mixability gap."""

import math

import numpy as np

from hedgerow._engine.memory import Snapshot
from hedgerow._engine.mixer import Round, RuleState
from hedgerow._jit.lanes import exp, exp_excess, min_of, minimum, sum_of, where
from hedgerow._jit.records import kept
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Vector, blocks
from hedgerow._util.arrays import Floats


@step
def ratio(numerator: float, denominator: float) -> float:
    """A rate whose denominator starts at 0 is infinite until it grows."""
    return numerator / denominator if denominator > 0 else math.inf


@step
def exponential_weights(
    prior: Vector, gaps: Vector, rate: float, awake: Vector, out: Vector
) -> None:
    # Shifting by the best awake expert keeps one term whole: no underflow, and no infinity times 0.
    leaders = math.inf
    for k in blocks(gaps):
        leaders = minimum(where(awake[k] > 0, gaps[k], math.inf), leaders)
    leader = min_of(leaders)
    if rate == math.inf:
        for k in blocks(gaps):
            out[k] = where(gaps[k] == leader, prior[k], 0)
    else:
        for k in blocks(gaps):
            out[k] = prior[k] * exp(rate * (leader - gaps[k]))


@step
def leading_gap(prior: Vector, gaps: Vector, losses: Vector) -> float:
    """The least gap once `losses` are added: what the best total loss rises by."""
    least = math.inf
    for k in blocks(gaps):
        least = minimum(where(prior[k] > 0, gaps[k] + losses[k], math.inf), least)
    return float(min_of(least))


@step
def _log1p(x: float) -> float:
    """ln(1 + x) for x >= 0. Once a rule has settled, x is small and a short series is exact."""
    if x > 1e-3:
        return math.log1p(x)
    square = x * x
    return x - square * ((1 / 2 - 1 / 3 * x) + square * (1 / 4 - 1 / 5 * x + 1 / 6 * square))


@step
def mixability_gap(prior: Vector, gaps: Vector, rate: float, round: Round) -> float:
    """The mean loss less the mix loss, computed without subtracting nearly equal numbers."""
    losses, paid = round.losses, round.paid
    if round.spread == 0:
        gap = 0.0
    elif rate * paid <= 1:
        excess = 0.0
        for k in blocks(gaps):
            excess += round.weights[k] * exp_excess(rate * (paid - losses[k]))
        gap = _log1p(sum_of(excess)) * (1 / rate)
    else:
        rise = leading_gap(prior, gaps, losses)
        gap = paid - rise
        if rate < math.inf:
            # From the gaps, not the weights: an expert whose weight underflowed can still dominate.
            before, after = 0.0, 0.0
            for k in blocks(gaps):
                before += prior[k] * exp(-rate * gaps[k])
                after += prior[k] * exp(rate * (rise - (gaps[k] + losses[k])))
            gap += math.log(sum_of(after) / sum_of(before)) / rate
    round.rate, round.gap = rate, max(gap, 0.0)
    return round.gap


class GapState(RuleState):
    gaps: Vector = kept(decay=1)
    """Each expert's total loss less the leader's, which stays accurate on any length of run."""

    def add_losses(self, losses: Vector) -> float:
        """Return what the leader's total rose by."""
        gaps = self.gaps
        rise = leading_gap(self.prior, gaps, losses)
        for k in blocks(gaps):
            gaps[k] = gaps[k] + losses[k] - rise
        return rise


class ExponentialState(GapState):
    """A rule of this family only says what its `rate` is, and what else it counts."""

    gap_sum: float = kept(decay=1)
    last_rate: float = kept(start=math.inf)

    def rate(self) -> float:
        raise NotImplementedError

    def account(self, round: Round) -> None:
        """Count a round, whose `gap` is known, before the gaps move."""

    def needs_weights(self) -> bool:
        return True

    def weigh(self, awake: Vector, out: Vector) -> None:
        exponential_weights(self.prior, self.gaps, self.rate(), awake, out)

    def update(self, round: Round) -> None:
        self.last_rate = self.rate()
        self.gap_sum += mixability_gap(self.prior, self.gaps, self.last_rate, round)
        self.account(round)
        self.add_losses(round.losses)


def gap_certificate(state: Snapshot) -> Floats:
    """Holds for any losses, as long as the rate has never risen."""
    return np.asarray(state.gap_sum - np.log(state.prior) / state.last_rate)
