"""The task that lays intervals around a rule's point forecasts, behind the screen."""

import math

from hedgerow._engine.advice import Advice
from hedgerow._engine.loop import Call, Task
from hedgerow._engine.rows import CAP, FLOOR, mark
from hedgerow._engine.screen import DEFAULT_TOLERANCE, Screen, screen_spec, unchecked_advice
from hedgerow._engine.source import read_row, write_row
from hedgerow._intervals.context import CLUES_PER_COLUMN, ContextClues, context_clues
from hedgerow._intervals.ends import Ends, ends_spec
from hedgerow._jit.layout import Spec, planned
from hedgerow._jit.records import issued, kept, part, scratch, setting
from hedgerow._jit.vectors import Vector, blocks, float64s
from hedgerow.rules.base import Method, Setup


class Tracking(Task):
    """Reads the experts as its source and their combination as `centres`; writes the ends."""

    advice: Advice = part()
    screen: Screen = part()
    context: ContextClues = part()
    interval: Ends = part(saved_as="")
    """It works in the screen's unit, so what it has learned survives a change from kW to MW."""
    screened: bool = setting()
    floor: float = setting()
    ceiling: float = setting()
    keeps_sign: bool = setting()
    negative: bool = kept(saved_as="history.negative")
    wild: bool = issued()
    """Whether the forecast is itself suspect, as when a single rule has mixed in a bad value."""
    limits: Vector = scratch("limits")
    out: Vector = scratch("ends")

    def issue(self, call: Call, row: int) -> int:
        advice, screen, interval, out = self.advice, self.screen, self.interval, self.out
        forecast, unit = float64s(call.centres)[row], 1.0
        interval.sizes.forecast = forecast
        for k in blocks(out):
            out[k] = math.nan
        if not math.isnan(forecast):
            advice.read(call, row)
            if self.screened:
                screen.inspect(advice, call, row)
                unit = screen.unit
                self.wild = not advice.attendance or screen.judge(forecast / unit) > 0
            self.negative = self.negative or advice.low[0] < 0
            self.read_limits(call, row)
            self.context.read(call, row, interval.sizes)
            interval.place(
                advice, forecast / unit, self.limits[FLOOR] / unit, self.limits[CAP] / unit
            )
            for k in blocks(out):
                out[k] = unit * interval.ends[k]
        write_row(out, call.results, row)
        return 0

    def read_limits(self, call: Call, row: int) -> None:
        """Fill `limits` with the tightest of the caller's, the loss's and the series' own."""
        limits = self.limits
        floor = max(self.floor, 0.0) if self.keeps_sign and not self.negative else self.floor
        limits[FLOOR], limits[CAP] = math.nan, math.nan
        if call.limits:
            read_row(call.limits, row, 0, limits)
        limits[FLOOR] = limits[FLOOR] if limits[FLOOR] > floor else floor
        limits[CAP] = limits[CAP] if limits[CAP] < self.ceiling else self.ceiling

    def settle(self, call: Call, row: int, outcome: float, just_issued: bool) -> int:
        interval, screen = self.interval, self.screen
        if math.isnan(interval.sizes.forecast):
            return 0
        if self.screened and (not screen.believes(self.advice, call, row, outcome) or self.wild):
            if not (screen.ratio < math.inf and self.context.vouches(screen.ratio, screen.is_new)):
                return 0
            mark(call.outcome_marks, row, 0)
        outcome /= screen.unit
        self.negative = self.negative or outcome < 0
        self.context.learn(interval.sizes, outcome, interval.learn(outcome))
        return 0


@planned
def interval_layout(levels: tuple[float, ...], setup: Setup, rule: Method) -> Spec:
    """The task that lays intervals at these ascending percentages around the rule's forecasts.

    If the rule is pooled, the task too learns across a pool's series, and goes below zero only on a
    series that has.
    """
    assert setup.loss is not None
    floor, ceiling = setup.loss.domain
    tolerance = getattr(rule, "screen", DEFAULT_TOLERANCE)
    return Spec(
        Tracking,
        axes={"experts": setup.experts, "components": 1, "ends": 2 * len(levels), "limits": 2},
        advice=unchecked_advice(),
        screen=screen_spec(tolerance or DEFAULT_TOLERANCE, pooled=rule.pooled),
        context=context_clues(setup.context),
        interval=ends_spec(levels, setup, rule.pooled, CLUES_PER_COLUMN * setup.context),
        screened=tolerance is not None and not setup.loss.on_probabilities,
        floor=floor,
        ceiling=ceiling,
        keeps_sign=rule.pooled,
    )
