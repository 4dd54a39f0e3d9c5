"""NormalHedge: a rule with no parameter, which solves for its scale each round."""

import math
from dataclasses import dataclass

from hedgerow._engine.mixer import Round, RuleState
from hedgerow._jit.lanes import exp, max_of, maximum, sum_of
from hedgerow._jit.records import kept, scratch
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.rules.base import Rule


class NormalHedgeState(RuleState):
    needs_order = True  # `weigh` writes what is kept

    regret: Vector = kept(decay=1)
    guess: float = kept(start=1.0)
    root: float = kept(start=1.0)
    """The next `guess`. Only `update` adopts it, so that looking at the weights changes nothing."""
    leads: Vector = scratch()

    def weigh(self, awake: Vector, out: Vector) -> None:
        leads, peaks = self.leads, 1e-300
        for k in blocks(out):
            peaks = maximum(self.regret[k], peaks)
        peak = max_of(peaks)
        for k in blocks(out):
            leads[k] = maximum(self.regret[k], 0) / peak
            out[k] = 0
        if peak == 1e-300:
            return
        # ln mean exp(z x^2) is convex and rises with z, so Newton's method cannot go astray.
        root = self.guess
        for _ in range(100):
            means, slopes = 0.0, 0.0
            for k in blocks(out):
                term = self.prior[k] * exp(root * leads[k] * leads[k])
                out[k] = leads[k] * term
                means += term
                slopes += out[k] * leads[k]
            mean = sum_of(means)
            move = (math.log(mean) - 1) * mean / sum_of(slopes)
            if abs(move) <= 1e-14 * root:
                break
            root = min(root - move, 2 + self.complexity)
        self.root = root

    def update(self, round: Round) -> None:
        self.guess = self.root
        for k in blocks(self.regret):
            self.regret[k] += round.regrets[k]


@dataclass(frozen=True, kw_only=True)
class NormalHedge(Rule):
    """Weight the experts that are ahead by x exp(z x^2), x being their share of the top regret.

    Guarantee: none is claimed.

    Pick it: for very many experts with losses of unknown scale, when no bound is needed.

    Paper: Chaudhuri, Freund and Hsu (2009), "A parameter-free hedging algorithm".

    Example:
        >>> import hedgerow as hr
        >>> run = hr.allocate([[0.2, 0.4, 0.9], [0.5, 0.4, 0.6]] * 5, hr.NormalHedge())
        >>> run.weights[-1].round(2)
        array([1., 0., 0.])
    """

    State = NormalHedgeState
    rejects = frozenset({"prior"})
