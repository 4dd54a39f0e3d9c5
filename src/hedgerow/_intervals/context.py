"""The clues that context columns give to the size of a row's error."""

import math

from hedgerow._engine.context import BINS, Context, context_reader
from hedgerow._engine.loop import Call
from hedgerow._intervals.sizes import CLUES, HEAVIEST_RATIO, MATURITY, Sizes
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Record, kept, part
from hedgerow._jit.vectors import Matrix

CLUES_PER_COLUMN = 4
# Beyond this score a number is unusual, and may have an effect of its own.
UNUSUAL = 1.5


class ContextClues(Record):
    """Gives no clues: a job without context compiles and stores nothing for it."""

    def read(self, call: Call, row: int, sizes: Sizes) -> None:
        """Fill in the row's clues from `CLUES` on."""

    def learn(self, sizes: Sizes, outcome: float, weight: float) -> None:
        """Take in a settled row, whose error has this weight."""

    def vouches(self, ratio: float, is_new: bool) -> bool:
        return False


class Columns(ContextClues):
    """A column gives its score, how unusually high or low that is, and the errors in its bin."""

    context: Context = part()
    weights: Matrix = kept("context", "bins")
    ratios: Matrix = kept("context", "bins")
    """By bin, which for text is a category: the errors over their series' usual one."""

    def read(self, call: Call, row: int, sizes: Sizes) -> None:
        context, clues = self.context, sizes.clues
        context.read(call, row)
        trust = sizes.history.trust()
        for column in range(len(context.scores)):
            first, score = CLUES + CLUES_PER_COLUMN * column, context.scores[column]
            clues[first] = trust * score / 2
            clues[first + 1] = trust * max(score - UNUSUAL, 0.0)
            clues[first + 2] = trust * max(-score - UNUSUAL, 0.0)
            group = int(context.bins[column])
            ratios, weights = self.ratios[column][group], self.weights[column][group]
            clues[first + 3] = trust * math.log((ratios + MATURITY) / (weights + MATURITY))

    def vouches(self, ratio: float, is_new: bool) -> bool:
        return self.context.vouches(ratio, is_new)

    def learn(self, sizes: Sizes, outcome: float, weight: float) -> None:
        context = self.context
        context.learn()
        for column in range(len(context.scores) if weight else 0):
            group = int(context.bins[column])
            ratio = min(abs(outcome - sizes.forecast) / sizes.usual, HEAVIEST_RATIO)
            self.weights[column][group] += weight
            self.ratios[column][group] += weight * ratio


def context_clues(columns: int) -> Spec:
    if not columns:
        return Spec(ContextClues)
    axes = {"context": columns, "bins": BINS}
    return Spec(Columns, axes=axes, scope="pool", context=context_reader())
