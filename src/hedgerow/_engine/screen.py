"""The screen: it sets aside forecasts and outcomes that cannot be meant. See docs/bad-feeds.md.

A task calls `inspect` once it has read a row's advice, and `believes` before it learns the row's
outcome. Only `believes` changes what the screen remembers.
"""

import math

from hedgerow._engine.advice import Advice
from hedgerow._engine.faults import LARGEST
from hedgerow._engine.foresight import Foresight, bears_out, side_of, stretch_of
from hedgerow._engine.loop import Call
from hedgerow._engine.median import middle_pair
from hedgerow._engine.plausible import NEAR, YOUNG, Plausible, is_placeholder
from hedgerow._engine.rows import BOLD, JUMPED, PLACEHOLDER, TOO_LARGE, TOO_SMALL, ZERO, mark
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Record, issued, kept, part, scratch
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Vector, blocks

DEFAULT_TOLERANCE = 20.0
# A median this many times beyond the range is taken to be in another unit.
OTHER_UNIT = 30.0
# Experts agree if half of them lie within one part in this many of their median.
AGREED = 20.0
# The outer quantiles may lie this many times further out than the middle one.
TAILS = 30.0
# A forecast may repeat a suspect outcome for this many outcomes after it.
ECHO = 50.0
# This many misses in a row, in one series, outweigh an expert's record in the pool.
STUCK = 2.0


@step
def unit_for(ratio: float) -> float:
    """The power of two that is nearest to the power of ten nearest to `ratio`."""
    return 2.0 ** math.floor(math.floor(math.log10(ratio) + 0.5) * math.log2(10.0) + 0.5)


class Screen(Record):
    """All its values are in `unit`s, as is the advice once it has been inspected."""

    plausible: Plausible = part()
    foresight: Foresight = part()
    series_unit: float = kept(start=1.0)
    doubted: float = kept(start=math.nan)
    """The latest suspect outcome, of which `since` believed ones have come after."""
    since: float = kept()
    majority: float = kept()
    """While most experts are far from the series' past: 1 if they were last right, -1 if wrong."""
    streak: Vector = kept()
    """How many of an expert's far forecasts in a row were hits, or if negative, misses."""
    unit: float = issued(start=1.0)
    """What the row's values were divided by: 1, unless the series has changed its unit."""
    median: float = issued(start=math.nan)
    """What the row's values are compared with."""
    spread: float = issued()
    """Unless the row is plainly ordinary, the experts' median distance from `median`."""
    jumped: bool = issued()
    """Whether `median` is itself far from the series' past."""
    outvoted: float = issued(start=math.nan)
    """The median of all experts, if it was passed over for a minority's value."""
    has_far: bool = issued()
    far: Vector = issued()
    """If `has_far`, the forecasts that the outcome may bear out, and NaN for the others."""
    chances: Vector = scratch()
    """If `has_far`, the chance that a proven expert's far forecast is right, and 0 for the rest."""
    sound: Vector = scratch()
    distances: Vector = scratch()
    room: Vector = scratch()

    def inspect(self, advice: Advice, call: Call, row: int) -> None:
        """Put the row's suspect forecasts to sleep, and mark them. It may leave nobody awake."""
        self.unit, self.spread, self.outvoted = self.series_unit, 0.0, math.nan
        self.jumped = self.has_far = False
        if self.unit != 1:
            advice.scale(1 / self.unit)
        advice.find_middle()
        plausible, middle = self.plausible, len(advice.values) // 2
        median = self.median = self.nearer_middle(advice.below[middle], advice.above[middle])
        ordinary = (
            plausible.count >= YOUNG
            and len(advice.values) == 1
            and plausible.is_ordinary(advice.low[0], advice.high[0], median, plausible.error)
            and plausible.is_ordinary(median, median, plausible.level, plausible.error)
        )
        if advice.attendance and not ordinary:
            self.examine(advice, call.expert_marks, row * len(advice.awake))

    def nearer_middle(self, below: float, above: float) -> float:
        """Of two middle values, the one nearer to the last; their mean could be half wild."""
        level = self.plausible.level
        return above if level - below > (1 + 1e-6) * (above - level) else below

    def error(self) -> float:
        """How far from `median` an outcome may be expected to lie."""
        usual = self.plausible.usual_error(self.median) + self.plausible.allowance(self.median)
        return max(usual, self.spread) if self.plausible.count < YOUNG else usual

    def has_jumped(self, value: float) -> bool:
        """Whether a value would be suspect in the series' last row."""
        plausible, level = self.plausible, self.plausible.level
        error = plausible.usual_error(level) + plausible.allowance(level)
        return plausible.judge(value, level, error) > 0

    def examine(self, advice: Advice, marks: int, first: int) -> None:
        """The slow way, expert by expert. `first` is the row's first cell in `marks`."""
        self.locate(advice)
        values, dropped = advice.values[len(advice.values) // 2], False
        for k in blocks(values):
            self.far[k], self.chances[k] = math.nan, 0
        for expert in range(len(values)):
            if advice.awake[expert] > 0:
                reason = self.judge_tails(advice, expert)
                reason = reason if reason else self.judge_forecast(values[expert], expert)
                if reason > 0:
                    advice.put_to_sleep(expert)
                    dropped = True
                if reason or self.jumped:
                    mark(marks, first + expert, reason if reason else JUMPED)
        if dropped:
            advice.recount()

    def locate(self, advice: Advice) -> None:
        """Set `median` from the values that could be meant, and notice if it has jumped."""
        plausible, sound = self.plausible, self.sound
        values = advice.values[len(advice.values) // 2]
        for k in blocks(values):
            sound[k] = values[k]
        for expert in range(len(values)):
            value = values[expert]
            seen = plausible.lowest <= value <= plausible.highest
            if abs(value) > LARGEST or (not seen and is_placeholder(value * self.unit)):
                sound[expert] = math.nan
        below, above = middle_pair(sound, self.room)
        if below == -math.inf:
            # Nothing in the row can serve, so it is compared with the last.
            self.median = plausible.level if plausible.count else math.nan
            return
        self.median = self.nearer_middle(below, above)
        if not plausible.count:
            self.median = above if abs(above) > abs(below) else below
        self.spread = self.deviation()
        if plausible.count >= YOUNG and self.has_jumped(self.median):
            self.weigh_jump(advice)

    def deviation(self) -> float:
        """The median distance of `sound` from `median`."""
        distances = self.distances
        for k in blocks(distances):
            distances[k] = abs(self.sound[k] - self.median)
        below, above = middle_pair(distances, self.room)
        # Of two experts, one is the median, and only the other says how far apart they may be.
        return below if below > 0 else above

    def weigh_jump(self, advice: Advice) -> None:
        """Most experts are far from the series' past. Side with them, or with one who is not."""
        plausible, median, level = self.plausible, self.median, self.plausible.level
        steady = math.inf
        for expert in range(len(self.sound)):
            if abs(self.sound[expert] - level) < abs(steady - level):
                steady = self.sound[expert]
        larger = abs(median) > OTHER_UNIT * plausible.largest()
        extreme = larger or 0 < OTHER_UNIT * abs(median) < abs(plausible.nearest())
        distrusted = self.majority < 0 or (extreme and self.majority == 0)
        if distrusted and not self.has_jumped(steady):
            self.median, self.outvoted, self.spread = steady, median, 0.0
            return
        self.jumped = True
        if extreme and plausible.nearest() * median > 0 and self.spread < abs(median) / 4:
            shift = unit_for(abs(median) / math.sqrt(plausible.lowest * plausible.highest))
            self.unit, self.median = self.unit * shift, median / shift
            self.spread /= shift
            advice.scale(1 / shift)
            advice.find_middle()

    def judge(self, value: float) -> int:
        """Why a value of this row stands out, as a mark; 0 if it does not."""
        return self.judge_by(value, self.error())

    def judge_by(self, value: float, error: float) -> int:
        plausible, median = self.plausible, self.median
        if abs(value) * self.unit > LARGEST:
            return TOO_LARGE
        if not plausible.lowest <= value <= plausible.highest and is_placeholder(value * self.unit):
            # With nothing to compare it with, 999 may be meant, but hardly -999 or 9999.
            if median != median:
                return PLACEHOLDER if value < 0 or value > 1000 else 0
            young = plausible.count < YOUNG and (value * median < 0 or value > 2 * abs(median))
            if abs(value - median) > (NEAR * self.spread if young else NEAR * error):
                return PLACEHOLDER
        reason = plausible.judge(value, median, error) if median == median else 0
        if (reason == ZERO or reason == TOO_SMALL) and self.is_falling():  # noqa: SIM109
            return BOLD
        return reason

    def is_falling(self) -> bool:
        """Whether the median has begun to follow a run of outcomes down, out of the range."""
        nearest = abs(self.plausible.nearest())
        return self.since == 0 and abs(self.doubted) < abs(self.median) < 0.75 * nearest

    def judge_tails(self, advice: Advice, expert: int) -> int:
        """Why one of an expert's quantiles cannot be meant. Tails may be long, so few fail."""
        error = self.error()
        for component in range(len(advice.values) if len(advice.values) > 1 else 0):
            value, usual = advice.values[component][expert], abs(advice.below[component])
            if value < 0 and self.judge(value) == PLACEHOLDER:
                return PLACEHOLDER
            limit = TAILS * self.plausible.limit(max(usual, abs(self.median)), error)
            if abs(value) * self.unit > LARGEST or abs(value) > limit > 0:
                return TOO_LARGE
        return 0

    def judge_forecast(self, value: float, expert: int) -> int:
        """Why a forecast is set aside, or 0. One that its expert's record vouches for is not."""
        error, size = self.error(), abs(self.median)
        if self.plausible.count < YOUNG and 0 < self.spread < size / AGREED:
            # Few rows prove little, but the other experts' agreement stands in for them.
            error = min(error, max(self.plausible.error, 2 * size / AGREED))
        reason = self.judge_by(value, error) if value == value else 0
        if not reason or reason == PLACEHOLDER or abs(value) * self.unit > LARGEST:
            return reason
        if reason == BOLD and abs(value - self.median) <= NEAR * self.spread:
            return 0
        if not self.echoes(value):
            self.has_far, self.far[expert] = True, value
            side, streak = side_of(value, self.median), self.streak[expert]
            if self.foresight.covers(expert, side, stretch_of(value, self.median, self.error())):
                self.chances[expert] = self.foresight.chance(expert, side) if streak > -STUCK else 0
                if streak > 0 or self.chances[expert] > 0:
                    return 0
        return max(reason, 0)

    def echoes(self, value: float) -> bool:
        """Whether a forecast may only be repeating a suspect outcome."""
        if self.since == 0:
            return (value - self.median) * (self.doubted - self.median) > 0
        return self.since < ECHO and abs(value - self.doubted) <= 0.01 * abs(self.doubted)

    def believes(self, advice: Advice, call: Call, row: int, outcome: float) -> bool:
        """Take in an outcome, in the data's unit; return whether the row may teach."""
        plausible, outcome = self.plausible, outcome / self.unit
        if not abs(self.median) < math.inf:
            if abs(outcome) * self.unit <= LARGEST:
                return True
            mark(call.outcome_marks, row, TOO_LARGE)
            return False
        if abs(outcome - self.median) <= NEAR * plausible.error and not (
            self.jumped or self.has_far or self.outvoted == self.outvoted
        ):
            self.majority, self.since = 0.0, self.since + 1
            plausible.add(self.median, outcome, True)
            return True
        reason = self.judge(outcome)
        if self.jumped and reason != PLACEHOLDER:
            shift = self.series_unit / self.unit
            if not bears_out(outcome, self.median, plausible.level * shift):
                self.majority = -1.0
                return False
            if reason > 0 and shift != 1 and abs(outcome) < abs(self.median):
                # The series has stopped, and what the experts still forecast is no new unit.
                plausible.add(self.median / shift, outcome / shift, True)
                return False
        if self.outvoted == self.outvoted:
            self.majority = 1.0 if bears_out(outcome, self.outvoted, self.median) else -1.0
        seer = self.seer(outcome) if self.has_far and reason != PLACEHOLDER else -1
        if reason > 0 and seer < 0:
            self.doubted, self.since = outcome, 0.0
            mark(call.outcome_marks, row, reason)
            return False
        self.since += 1
        if self.jumped:
            self.series_unit, self.majority = self.unit, 1.0
        if self.has_far:
            self.keep_records(outcome)
        plausible.add(self.median, outcome, seer < 0)
        # If the expert who foresaw the outcome was set aside, the row would teach only the others.
        return reason <= 0 or advice.awake[seer] > 0

    def seer(self, outcome: float) -> int:
        """The far forecast that the outcome best bears out, as its expert; -1 if there is none."""
        far, best = self.far, -1
        for expert in range(len(far)):
            if bears_out(outcome, far[expert], self.median) or 1 / 3 < outcome / far[expert] < 3:
                nearer = best < 0 or abs(outcome - far[expert]) < abs(outcome - far[best])
                best = expert if nearer else best
        return best

    def keep_records(self, outcome: float) -> None:
        median, error = self.median, self.error()
        for expert in range(len(self.far)):
            value, streak = self.far[expert], self.streak[expert]
            if value == value:
                hit = bears_out(outcome, value, median)
                stretch = stretch_of(value, median, error)
                self.foresight.add(expert, side_of(value, median), stretch, hit)
                self.streak[expert] = max(streak, 0.0) + 1 if hit else min(streak, 0.0) - 1


def screen_spec(tolerance: float = DEFAULT_TOLERANCE, *, pooled: bool = True) -> Spec:
    """A screen. Series share their experts' records if `pooled`. It needs the axis "experts"."""
    return Spec(
        Screen,
        scope="series",
        plausible=Spec(Plausible, slack=tolerance / DEFAULT_TOLERANCE),
        foresight=Spec(Foresight, axes={"sides": 2}, scope="pool" if pooled else "series"),
    )


def unchecked_advice() -> Spec:
    """Advice that refuses no value, since a screen follows."""
    return Spec(Advice, floor=-math.inf, ceiling=math.inf, classes=False)
