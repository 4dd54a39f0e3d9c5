"""A row's context columns, standardised by what their series has seen so far."""

import math

from hedgerow._engine.flags import ContextFlags
from hedgerow._engine.loop import Call
from hedgerow._engine.rows import CATEGORY, NUMBER
from hedgerow._engine.source import read_row
from hedgerow._jit.lanes import is_number, max_of, maximum, minimum, where
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Record, issued, kept, part, scratch
from hedgerow._jit.vectors import Matrix, Vector, blocks, int8s

LARGEST_SCORE = 4.0
"""In mean absolute deviations, which are about 0.8 standard deviations."""
BINS = 32
"""Bin 0 is a missing value. Numbers use five more, and categories all the others."""
MISSING = 0
# Scores at which a number's bin changes. They lie just off the values that flags and counts take.
_LOW, _MIDDLE, _HIGH, _TOP = -1.501, 0.001, 1.501, 3.001
# A wild number lies this many ranges outside the range so far, or more while few are known.
_WILD_RANGES, _WILD_RANGES_AT_FIRST, _WILD_AFTER = 4.0, 1000.0, 8
# A column that has been wild for this many rows in a row has changed its units, and starts afresh.
_LONGEST_WILD_RUN = 200
_SLOWEST_RATE = 1e-5


class Categories(Record):
    """Each column's categories in the order in which a pool met them. Late ones share a bin."""

    hashes: Matrix = kept("context", "bins")

    def bin_of(self, column: int, category: float, admit: bool) -> int:
        hashes = self.hashes[column]
        for index in range(1, BINS - 1):
            if hashes[index] == 0 and admit:
                hashes[index] = category
            if hashes[index] == category:
                return index
            if hashes[index] == 0:
                return MISSING
        return BINS - 1


class Context(Record):
    """Call `read` when a row is issued and `learn` when it settles. Both fill `scores` and `bins`.

    Only settled rows set the scale, so a forecast never depends on a row issued after it.
    """

    categories: Categories = part()
    flags: ContextFlags = part()
    count: Vector = kept("context")
    mean: Vector = kept("context")
    deviation: Vector = kept("context")
    lowest: Vector = kept("context", start=math.inf)
    highest: Vector = kept("context", start=-math.inf)
    wild_run: Vector = kept("context")
    numbers: Vector = issued("context", start=math.nan)
    """NaN where the cell is empty, a category or wild."""
    texts: Vector = issued("context", start=math.nan)
    wild: Vector = issued("context")
    scores: Vector = scratch("context")
    """Each number's distance from its mean, up to `LARGEST_SCORE`; 0 for any other cell."""
    bins: Vector = scratch("context")
    """Each cell's bin, a whole number below `BINS`."""

    def read(self, call: Call, row: int) -> None:
        numbers, wilds = self.numbers, 0.0
        self.flags.vouched = False
        if call.context:
            read_row(call.context, row, NUMBER, numbers)
            read_row(call.context, row, CATEGORY, self.texts)
        else:
            for k in blocks(numbers):
                numbers[k], self.texts[k] = math.nan, math.nan
        for k in blocks(numbers):
            number, low, high, count = numbers[k], self.lowest[k], self.highest[k], self.count[k]
            reach = (_WILD_RANGES + _WILD_RANGES_AT_FIRST / count) * (high - low)
            far = (maximum(number - high, low - number) > reach) & (high > low)
            wild = where((far & (count >= _WILD_AFTER)) | (abs(number) > 1e150), 1, 0)
            numbers[k], self.wild[k] = where(wild > 0, math.nan, number), wild
            wilds = maximum(wild, wilds)
        if call.context_marks and max_of(wilds) > 0:
            for column in range(len(numbers)):
                if self.wild[column]:
                    int8s(call.context_marks)[row * len(numbers) + column] = 1
        self.standardise(False)

    def vouches(self, ratio: float, is_new: bool) -> bool:
        """Whether the row's context accounts for an outcome that the screen doubts."""
        return self.flags.vouches(self.numbers, self.texts, self.mean, ratio, is_new)

    def learn(self) -> None:
        self.flags.learn(self.numbers, self.texts, self.mean)
        for k in blocks(self.numbers):
            number, mean, deviation = self.numbers[k], self.mean[k], self.deviation[k]
            given = is_number(number)
            run = where(given, 0, self.wild_run[k] + self.wild[k])
            count = where(run >= _LONGEST_WILD_RUN, 0, self.count[k]) + where(given, 1, 0)
            # The n-th value has weight n, so that a blunder among the first few soon fades.
            rate = where(given, maximum(2 / (count + 1), _SLOWEST_RATE), 0)
            step = where(given, number - mean, 0)
            mean = where(given & (count == 1), number, mean + rate * step)
            self.deviation[k] = deviation + rate * (where(count > 1, abs(step), 0) - deviation)
            self.lowest[k] = minimum(number, where(count > 0, self.lowest[k], math.inf))
            self.highest[k] = maximum(number, where(count > 0, self.highest[k], -math.inf))
            self.count[k], self.mean[k], self.wild_run[k] = count, mean, run
        self.standardise(True)

    def standardise(self, admit: bool) -> None:
        texts = 0.0
        for k in blocks(self.numbers):
            known = is_number(self.numbers[k]) & (self.count[k] > 0)
            score = (self.numbers[k] - self.mean[k]) / maximum(self.deviation[k], 1e-150)
            score = where(known, maximum(minimum(score, LARGEST_SCORE), -LARGEST_SCORE), 0)
            lower = where(score > _MIDDLE, 3, where(score > _LOW, 2, 1))
            self.scores[k] = score
            self.bins[k] = where(known, where(score > _TOP, 5, where(score > _HIGH, 4, lower)), 0)
            texts = maximum(self.texts[k], texts)
        for column in range(len(self.texts) if max_of(texts) > 0 else 0):
            if self.texts[column] > 0:
                self.bins[column] = self.categories.bin_of(column, self.texts[column], admit)


def context_reader() -> Spec:
    """A `Context` for as many columns as the axis "context" has, which must be at least one."""
    return Spec(
        Context,
        axes={"bins": BINS},
        scope="series",
        categories=Spec(Categories, scope="pool"),
        flags=Spec(ContextFlags),
    )
