"""The screen: it sets aside forecasts and outcomes that cannot be meant. See docs/bad-feeds.md.

A task calls `inspect` once it has read a row's advice, and `believes` before it learns the row's
outcome. Only `believes` changes what the screen remembers.
"""

import math

from hedgerow._engine.advice import Advice
from hedgerow._engine.baseline import FAINT, Baseline, middle_of
from hedgerow._engine.faults import LARGEST
from hedgerow._engine.foresight import SIDES, Foresight, bears_out, side_of, stretch_of
from hedgerow._engine.loop import Call
from hedgerow._engine.plausible import (
    ALIKE,
    NEAR,
    ODD,
    STEADY_ERROR,
    YOUNG,
    Plausible,
    is_placeholder,
)
from hedgerow._engine.rows import BOLD, JUMPED, PLACEHOLDER, TOO_LARGE, TOO_SMALL, ZERO, mark
from hedgerow._jit.lanes import is_number, sum_of, where
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import issued, kept, part, scratch
from hedgerow._jit.steps import rare, step
from hedgerow._jit.vectors import Vector, blocks

DEFAULT_TOLERANCE = 20.0
# The outer quantiles may lie this many times further out than the middle one.
TAILS = 30.0
# A forecast within this many times the experts' median distance from their median is one of many.
SPREADS = 12.0
# A forecast may repeat a suspect outcome for this many outcomes after it.
ECHO = 50.0
# This many misses in a row, in one series, outweigh an expert's record in the pool.
STUCK = 2.0
# Only a forecast this many times larger or smaller than the median enters that record.
EVENT = 2.0
# Far forecasts with fewer outcomes than this between them foretell one event, and count once.
APART = 3.0


@step
@rare
def _nearest_middle(advice: Advice, outcome: float) -> float:
    """Of the two middle values, the one nearer to the outcome; in the central level if given."""
    below, above = middle_of(advice.values[len(advice.values) // 2])
    for component in range(len(advice.values)):
        if below == -math.inf:
            below, above = middle_of(advice.values[component])
    return above if outcome - below > above - outcome else below


class Screen(Baseline):
    """Once it has inspected the advice, that is in `unit`s too."""

    foresight: Foresight = part()
    doubted: float = kept(start=math.nan)
    since: float = kept()
    """The latest suspect outcome, and how many have been believed since."""
    ratio: float = scratch()
    is_new: bool = scratch()
    """If `believes` has just refused an outcome for its size alone: that over the median (else
    infinity), and whether the one before it was believed. Context may yet account for it."""
    streak: Vector = kept()
    """How many of an expert's far forecasts in a row were hits, or if negative, misses."""
    last_far: Vector = kept(start=-math.inf)
    """The series' count of outcomes at each expert's latest far forecast."""
    has_far: bool = issued()
    far: Vector = issued(start=math.nan)
    """If `has_far`, the forecasts that stand out and may be borne out, and NaN for the others."""
    chances: Vector = scratch()
    """If `has_far`, the chance that a proven expert's far forecast is right, and 0 for the rest."""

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
            and (plausible.has_reached(median) or not self.has_jumped(median))
            and (
                plausible.is_ordinary(advice.low[0], advice.high[0], median)
                or self.is_scattered(advice)
            )
        )
        if advice.attendance and not ordinary:
            self.examine(advice, call.expert_marks, row * len(advice.awake))
        self.blind = not (plausible.count and abs(self.median) < math.inf)
        size = max(advice.high[middle], -advice.low[middle])
        faint = FAINT if self.faint_run else FAINT / 4
        self.faint = 0 < size < faint * plausible.size and not self.jumped

    def is_scattered(self, advice: Advice) -> bool:
        """A quick test that the experts lie too far apart for any of them to stand out."""
        values, median, low, high = advice.values[0], self.median, advice.low[0], advice.high[0]
        reach, given, near = max(high - median, median - low) / SPREADS, 0.0, 0.0
        for k in blocks(values):
            given += where(is_number(values[k]), 1, 0)
            near += where(abs(values[k] - median) < reach, 1, 0)
        return (
            2 * sum_of(near) < sum_of(given)
            and (SPREADS * reach < abs(median) / 2 or not self.plausible.nearest())
            and low >= self.plausible.most_negative()
            and not is_placeholder(max(high, -low) * self.unit)
            and not is_placeholder(low * self.unit)
            and reach < self.plausible.largest()
        )

    @rare
    def examine(self, advice: Advice, marks: int, first: int) -> None:
        """The slow way, expert by expert. `first` is the row's first cell in `marks`."""
        values, dropped = advice.values[len(advice.values) // 2], False
        shift = self.locate(values)
        if shift != 1:
            advice.scale(1 / shift)
        error = self.error()
        if self.plausible.count < YOUNG and self.agreed:
            error = min(error, STEADY_ERROR * abs(self.median))
        least = ODD * error if self.plausible.count >= YOUNG else 0.0
        for k in blocks(values):
            self.far[k], self.chances[k] = math.nan, 0
        for expert in range(len(values)):
            if advice.awake[expert] > 0:
                reason = self.judge_tails(advice, expert, shift) if len(advice.values) > 1 else 0
                if not reason and not abs(values[expert] - self.median) <= least:
                    reason = self.judge_forecast(values[expert], expert, error)
                if reason > 0:
                    advice.put_to_sleep(expert)
                    dropped = True
                if reason or self.jumped:
                    mark(marks, first + expert, reason if reason else JUMPED)
        if dropped:
            advice.recount()

    def judge(self, value: float) -> int:
        """Why a value of this row stands out, as a mark; 0 if it does not."""
        return self.judge_by(value, self.error())

    @rare
    def judge_by(self, value: float, error: float) -> int:
        plausible, median = self.plausible, self.median
        if abs(value) * self.unit > LARGEST:
            return TOO_LARGE
        if is_placeholder(value * self.unit) and self.is_out_of_place(value, error):
            return PLACEHOLDER
        reason = plausible.judge(value, median, error) if median == median else 0
        return BOLD if reason in (ZERO, TOO_SMALL) and self.is_falling() else reason

    def is_out_of_place(self, value: float, error: float) -> bool:
        """Whether a number that is often a placeholder is one here."""
        plausible, median = self.plausible, self.median
        if median != median:
            # With nothing to compare it with, 999 may be meant, but hardly -999 or 9999.
            return value < 0 or value > 1000
        distance, is_apart = abs(value - median), value * median <= 0 or value > 2 * abs(median)
        if plausible.has_reached(value):
            return is_apart and distance > NEAR * error
        is_young = plausible.count < YOUNG
        return distance > (NEAR * self.spread if is_young and is_apart else ODD * error)

    def is_falling(self) -> bool:
        """Whether the median has begun to follow a run of outcomes down, out of the range."""
        nearest = abs(self.plausible.nearest())
        return self.since == 0 and abs(self.doubted) < abs(self.median) < 0.75 * nearest

    def judge_tails(self, advice: Advice, expert: int, shift: float) -> int:
        """Why one of an expert's quantiles cannot be meant. Tails may be long, so few fail."""
        error = self.error()
        near = TAILS * self.plausible.limit(self.median, error)
        for component in range(len(advice.values)):
            value = advice.values[component][expert]
            if value <= -99 / self.unit and self.judge_by(value, error) == PLACEHOLDER:
                return PLACEHOLDER
            # Of two middle values the smaller in size, since the other may be this very one.
            usual = min(abs(advice.below[component]), abs(advice.above[component])) / shift
            if abs(value) * self.unit > LARGEST or (
                abs(value) > near > 0 and abs(value) > TAILS * usual
            ):
                return TOO_LARGE
        return 0

    def judge_forecast(self, value: float, expert: int, error: float) -> int:
        """Why a forecast is set aside, or 0. One that its expert's record vouches for is not."""
        reason = self.judge_by(value, error) if value == value else 0
        if not reason or reason == PLACEHOLDER or abs(value) * self.unit > LARGEST:
            return reason
        # Experts who are all over the place vouch for nobody.
        spread = min(self.spread, max(self.plausible.largest(), abs(self.median), error))
        if reason in (BOLD, TOO_LARGE) and abs(value - self.median) <= SPREADS * spread:
            return 0
        if not self.echoes(value):
            self.has_far, self.far[expert] = True, value
            side, streak = side_of(value, self.median), self.streak[expert]
            stretch = stretch_of(value, self.median, self.error())
            if stretch >= EVENT and self.foresight.covers(expert, side, stretch):
                self.chances[expert] = self.foresight.chance(expert, side) if streak > -STUCK else 0
                if self.chances[expert] > 0 or (streak > 0 and self.is_same_event(expert)):
                    return 0
        return max(reason, 0)

    def is_same_event(self, expert: int) -> bool:
        return bool(self.plausible.count - self.last_far[expert] < APART)

    def echoes(self, value: float) -> bool:
        """Whether a forecast may only be repeating a suspect outcome."""
        if self.since == 0:
            return (value - self.median) * (self.doubted - self.median) > 0
        return self.since < ECHO and abs(value - self.doubted) <= 0.01 * abs(self.doubted)

    def believes(self, advice: Advice, call: Call, row: int, outcome: float) -> bool:
        """Take in an outcome, in the data's unit; return whether the row may teach.

        The advice is as `inspect` left it.
        """
        plausible, outcome = self.plausible, outcome / self.unit
        self.ratio = math.inf
        if (
            plausible.count >= YOUNG
            and plausible.is_ordinary(outcome, outcome, self.median)
            and not (self.blind or self.jumped or self.has_far or self.faint or self.faint_run)
            and self.outvoted != self.outvoted
            and self.unit == self.series_unit
        ):
            self.majority, self.since = 0.0, self.since + 1
            plausible.add(self.median, outcome, True)
            return True
        at_issue = self.median
        if self.blind and advice.attendance:
            self.median = _nearest_middle(advice, outcome)
        believed = self.weigh(advice, call, row, outcome)
        self.median = at_issue
        return believed

    @rare
    def weigh(self, advice: Advice, call: Call, row: int, outcome: float) -> bool:
        """The slow way of `believes`."""
        reason = self.judge(outcome)
        possible = reason != PLACEHOLDER and abs(outcome) * self.unit <= LARGEST
        if self.jumped and possible and not self.follows_jump(outcome, reason > 0):
            return False
        if self.outvoted == self.outvoted:
            self.majority = 1.0 if bears_out(outcome, self.outvoted, self.median) else -1.0
        seer = self.seer(outcome) if self.has_far and possible else -1
        if reason > 0 and seer < 0 and possible and self.was_foreseen(advice, outcome):
            reason = 0
        if reason > 0 and seer < 0:
            if possible and self.unit == self.series_unit and abs(self.median) > 0:
                self.ratio, self.is_new = outcome / self.median, self.since > 0
            self.doubted, self.since = outcome, 0.0
            mark(call.outcome_marks, row, reason)
            return False
        self.since += 1
        if self.jumped:
            self.series_unit, self.majority = self.unit, 1.0
        elif self.unit != self.series_unit:
            return False
        if not abs(self.median) < math.inf:
            return True
        if self.count_faint(outcome):
            mark(call.expert_marks, row * len(self.far), JUMPED)
        if self.has_far:
            self.keep_records(outcome)
        # A promotion stays out of the range, where it would hide others' slips. A surge goes in.
        largest = self.plausible.largest()
        self.plausible.add(
            self.median, outcome, seer < 0 or largest < abs(outcome) < ALIKE * largest
        )
        # If the expert who foresaw the outcome was set aside, the row would teach only the others.
        return reason <= 0 or advice.awake[seer] > 0

    def was_foreseen(self, advice: Advice, outcome: float) -> bool:
        """Whether the outcome bears out a forecast that was used, and was no echo."""
        values = advice.values[len(advice.values) // 2]
        for expert in range(len(values)):
            if bears_out(outcome, values[expert], self.median) and not self.echoes(values[expert]):
                return True
        return False

    def seer(self, outcome: float) -> int:
        """The far forecast that the outcome best bears out, as its expert; -1 if there is none."""
        far, best = self.far, -1
        for expert in range(len(far)):
            is_alike = far[expert] != 0 and 1 / ALIKE < outcome / far[expert] < ALIKE
            if is_alike or bears_out(outcome, far[expert], self.median):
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
                if stretch >= EVENT:
                    is_new = not self.is_same_event(expert)
                    self.foresight.add(expert, side_of(value, median), stretch, hit, is_new)
                    self.last_far[expert] = self.plausible.count
                self.streak[expert] = max(streak, 0.0) + 1 if hit else min(streak, 0.0) - 1


def screen_spec(tolerance: float = DEFAULT_TOLERANCE, *, pooled: bool = True) -> Spec:
    """A screen. Series share their experts' records if `pooled`. It needs the axis "experts"."""
    return Spec(
        Screen,
        scope="series",
        plausible=Spec(Plausible, slack=tolerance / DEFAULT_TOLERANCE),
        foresight=Spec(Foresight, axes={"sides": SIDES}, scope="pool" if pooled else "series"),
    )


def unchecked_advice() -> Spec:
    """Advice that refuses no value, since a screen follows."""
    return Spec(Advice, floor=-math.inf, ceiling=math.inf, classes=False)
