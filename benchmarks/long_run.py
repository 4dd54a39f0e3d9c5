"""Do AdaHedge and FlipFlop stay accurate over 1e8 rounds of losses that are offset by 1e6?

Usage: python benchmarks/long_run.py [ROUNDS]

Losses are whole multiples of 2^-30, so integers give every total exactly. Each chunk is played
with and without the offset; the engine is driven directly, as `allocate` takes a table whole.
"""

import sys
import time

import numpy as np

import hedgerow as hr
from hedgerow._engine.memory import Memory
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.source import Source
from hedgerow.rules.base import Setup
from hedgerow.rules.running import Regrets, task_layout

EXPERTS, CHUNK, OFFSET, UNIT = 3, 500_000, 1e6, 2.0**-30


class Player:
    def __init__(self, rule):
        self.rule, self.setup = rule, Setup(experts=EXPERTS)
        self.memory = Memory(task_layout(rule, self.setup))
        self.memory.grow(series=1)
        self.weights, self.trace = np.empty((CHUNK, EXPERTS)), np.empty((CHUNK, 3))
        self.loss, self.regret = np.empty(CHUNK), np.empty(CHUNK)

    def play(self, losses):
        self.memory.run(
            Schedule.immediate(CHUNK),
            source=Source(losses[:, None, :]),
            results=self.loss,
            weights=self.weights,
            regrets=self.regret,
            trace=self.trace,
        )


def measure(rule, rounds):
    rng, plain, shifted = np.random.default_rng(0), Player(rule), Player(rule)
    totals, regrets = np.zeros(EXPERTS, np.int64), np.zeros(EXPERTS, np.longdouble)
    moved = wrong = 0.0
    for _ in range(rounds // CHUNK):
        # Equally good experts keep trading the lead, so the weights never settle.
        ticks = rng.integers(2**30, size=(CHUNK, EXPERTS))
        losses = UNIT * ticks
        plain.play(losses)
        shifted.play(losses + OFFSET)
        moved = max(moved, np.abs(shifted.weights - plain.weights).max())

        totals += ticks.sum(axis=0)
        before_last = totals - ticks[-1]
        gaps, rate = UNIT * (before_last - before_last.min()), shifted.trace[-1, 0]
        exact = gaps == 0 if rate == np.inf else np.exp(-rate * gaps)
        wrong = max(wrong, np.abs(shifted.weights[-1] - exact / exact.sum()).max())
        paid = np.einsum("tk,tk->t", shifted.weights, losses)
        regrets += (paid[:, None] - losses).sum(axis=0, dtype=np.longdouble)

    bound = Regrets(shifted.memory, rule, shifted.setup).bound
    print(f"{rule.name}: regret {shifted.regret[-1]:.6f}, bound {bound:.1f}")
    print(f"  largest change in any weight due to the offset: {moved:.1e}")
    print(f"  largest error in a chunk's last weights, against exact totals: {wrong:.1e}")
    error = abs(shifted.regret[-1] - regrets.max())
    print(f"  error in the regret, against a sum in extended precision: {error:.1e}")
    return max(moved, wrong) < 1e-9 and error < 1e-5 and shifted.regret[-1] <= bound


if __name__ == "__main__":
    rounds = max(int(float(sys.argv[1])), CHUNK) if len(sys.argv) > 1 else 10**8
    accurate = [measure(rule, rounds) for rule in (hr.AdaHedge(), hr.FlipFlop())]
    print(f"{rounds // CHUNK * CHUNK:,} rounds in {time.process_time():.0f} s of processor time")
    sys.exit(not all(accurate))
