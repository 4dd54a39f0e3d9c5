"""The task behind `combine`: forecasts and outcomes in, one forecast out."""

import math

import numpy as np

from hedgerow._engine.advice import Advice
from hedgerow._engine.faults import BAD_LOSS, BAD_OUTCOME
from hedgerow._engine.loop import Call, Task
from hedgerow._engine.mixer import TIE, Mixer, divide
from hedgerow._engine.rows import CAP, CAUSE_COUNT, FLOOR, LIMITED
from hedgerow._engine.scoring import Scoring
from hedgerow._engine.source import read_row, write_row
from hedgerow._engine.stages import ASSESS, LEARN
from hedgerow._engine.tally import Tally
from hedgerow._jit.records import Record, issued, kept, part, scratch, setting
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Vector, blocks, float64s, view


class Learner(Record):
    """Turns advice into a forecast.

    A simple one has only `forecast` and `learn`, which return any fault before changing anything.
    `assess` and `fit` let a stack divide its learning among the stages of `stages.py`.
    """

    weights: Vector = issued()
    mixed: Vector = issued("components")
    """The forecast, before quantiles are sorted or a vote is decided."""
    offset: Vector = issued("components")
    """The part of `mixed` that `weights` do not explain. It starts as 0."""

    def prepare(self, call: Call, row: int) -> None:
        """Read what else the row brings, such as context, ahead of `forecast`."""

    def usual_error(self) -> float:
        """The series' mean absolute error, if the learner knows it well; else 0."""
        return 0.0

    def vouches(self, ratio: float, is_new: bool) -> bool:
        """Whether the row's context accounts for an outcome of `ratio` times the median."""
        return False

    def forecast(self, advice: Advice, scoring: Scoring) -> int:
        """Fill in the fields above. At least one expert is awake."""
        raise NotImplementedError

    def explain(self, call: Call, row: int) -> None:
        """Write the causes of the offset that `forecast` has just made."""

    def assess(self, advice: Advice, scoring: Scoring, outcome: float, losses: Vector) -> None:
        """Take in an outcome, ahead of `fit` and `learn`."""

    def fit(self, advice: Advice, scoring: Scoring, stages: int) -> None:
        """Teach the corrections that belong to any of these stages."""

    def learn(self, advice: Advice, scoring: Scoring, outcome: float, losses: Vector) -> int:
        """Learn from a row that was issued earlier; `losses` are the experts' own."""
        raise NotImplementedError

    def report(self, trace: int, row: int) -> None:
        pass


class SingleRule(Learner):
    """One rule, learning one series row by row."""

    mixer: Mixer = part()
    gradient: bool = setting()
    played_at: float = issued()
    rise: float = issued()
    linearised: Vector = scratch()

    def forecast(self, advice: Advice, scoring: Scoring) -> int:
        total = self.mixer.weigh(advice.awake, self.weights)
        # Mixing first, the forecast need not wait for the weights to be divided.
        self.rise = advice.mix(self.weights, total, self.mixed)
        divide(self.weights, total)
        self.played_at = self.mixer.rule.rounds
        return self.mixer.refuses(advice.all_awake())

    def learn(self, advice: Advice, scoring: Scoring, outcome: float, losses: Vector) -> int:
        mixer = self.mixer
        if self.gradient and len(self.mixed) == 1 and not advice.graded:
            slope = scoring.slope_at(advice, self.mixed[0], outcome, 0)
            mixer.observe_line(advice.values[0], advice.low[0], advice.high[0], self.rise, slope)
        else:
            if self.gradient:
                losses = self.linearised
                scoring.linearised(advice, self.mixed, outcome, losses)
            mixer.observe(losses, advice.awake, self.weights, advice.graded)
        mixer.round.wins_ties = outcome == scoring.tie
        return mixer.learn(self.weights, self.played_at, advice.all_awake())

    def report(self, trace: int, row: int) -> None:
        self.mixer.report(trace, row)


@step
def _uniform(seed: int, count: float) -> float:
    """The count-th draw in [0, 1) of SplitMix64, which needs no state to save."""
    bits = np.uint64(seed) + np.uint64(count) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@step
def sort_given(values: Vector) -> None:
    """Sort the numbers among `values`, leaving each NaN in place. Fast when nearly sorted."""
    for start in range(1, len(values)):
        moving = start
        for index in range(start - 1, -1, -1):
            if values[index] > values[moving]:
                values[index], values[moving] = values[moving], values[index]
                moving = index
            elif values[index] <= values[moving]:
                break


class Combining(Task):
    """Checks each row, runs a learner on it, and keeps the score."""

    needs_order = False

    advice: Advice = part()
    scoring: Scoring = part()
    learner: Learner = part()
    tally: Tally = part()
    votes: bool = setting()
    seed: int = setting()
    """Negative, unless votes are drawn at random."""
    draws: float = kept()
    final: Vector = issued("components")
    """The forecast that the rule's proof covers: sorted or decided, but not floored or capped."""
    given: Vector = issued("components")
    """What the caller was given. A limit or a replay can make it differ from `final`."""
    differs: bool = issued()
    paid: float = scratch()
    lesson: float = scratch()
    """The forecast's loss, and the outcome as the learner is to see it. Either may be NaN: none."""
    losses: Vector = scratch()
    offset: Vector = scratch("components")
    limits: Vector = scratch("limits")
    context: Vector = scratch("context")
    """Only its length is used, to find a row of `Call.causes`."""

    def issue(self, call: Call, row: int) -> int:
        fault = self.read(call, row)
        if not fault:
            fault = self.consult(call, row)
            self.publish(call, row, self.amend(call, row), fault)
        return fault

    def read(self, call: Call, row: int) -> int:
        return self.advice.read(call, row)

    def consult(self, call: Call, row: int) -> int:
        """Set `final` and `offset` from the learner's forecast."""
        advice, learner, fault = self.advice, self.learner, 0
        for component in range(len(self.final)):
            learner.offset[component] = 0.0 if advice.attendance else math.nan
            learner.mixed[component] = math.nan
        if advice.attendance:
            learner.prepare(call, row)
            fault = learner.forecast(advice, self.scoring)
            learner.explain(call, row)
        else:
            for k in blocks(learner.weights):
                learner.weights[k] = math.nan
        for component in range(len(self.final)):
            self.final[component] = learner.mixed[component]
            self.offset[component] = learner.offset[component]
        return fault

    def amend(self, call: Call, row: int) -> Vector:
        """The last chance to change `final` and `offset`. Returns the weights behind them."""
        return self.learner.weights

    def publish(self, call: Call, row: int, weights: Vector, fault: int) -> None:
        """Finish the forecast, and write the row's outputs."""
        final, given = self.final, self.given
        for component in range(len(final)):
            given[component] = final[component]
        self.differs = False
        if self.votes:
            if self.advice.attendance and not fault:
                self.decide()
                given[0] = final[0]
        elif not self.scoring.classes:
            if call.limits:
                self.limit(call, row)
            if len(final) > 1:
                sort_given(final)
                sort_given(given)
        write_row(given, call.results, row)
        write_row(weights, call.weights, row)
        write_row(self.offset, call.offsets, row)
        for component in range(len(final) if call.given else 0):
            earlier = float64s(call.given)[row * len(final) + component]
            if earlier == earlier:
                given[component] = earlier
                self.differs = self.differs or earlier != final[component]

    def limit(self, call: Call, row: int) -> None:
        """Hold `given` between the row's floor and cap; the offset takes up the difference."""
        read_row(call.limits, row, 0, self.limits)
        floor, cap, moved = self.limits[FLOOR], self.limits[CAP], 0.0
        for component in range(len(self.given)):
            value = self.given[component]
            if value < floor or value > cap:
                held = floor if value < floor else cap
                self.given[component], self.differs = held, True
                self.offset[component] += held - value
                moved += held - value
        if moved and call.causes:
            self.causes(call, row)[LIMITED] = moved * self.scoring.share(self.given)

    def causes(self, call: Call, row: int) -> Vector:
        count = CAUSE_COUNT + len(self.context)
        return view(call.causes + 8 * row * count, count)

    def settle(self, call: Call, row: int, outcome: float, just_issued: bool) -> int:
        advice, scoring, learner, fault = self.advice, self.scoring, self.learner, 0
        if call.stages & ASSESS:
            self.paid, self.lesson = math.nan, math.nan
            fault = self.admit(call, row, outcome)
            if fault:
                return fault
        if not math.isnan(self.lesson):
            if call.stages & ASSESS:
                scoring.expert_losses(advice, learner.mixed, self.lesson, self.losses)
                learner.assess(advice, scoring, self.lesson, self.losses)
            learner.fit(advice, scoring, call.stages)
            if call.stages & LEARN:
                fault = learner.learn(advice, scoring, self.lesson, self.losses)
                if fault:
                    return fault
                learner.report(call.trace, row)
        if call.stages & LEARN:
            self.restore(outcome)
            regret = math.nan if math.isnan(self.paid) else self.count(outcome)
            if call.regrets:
                float64s(call.regrets)[row] = regret
        return 0

    def admit(self, call: Call, row: int, outcome: float) -> int:
        """Set `paid` and `lesson` if the row has them, or return a fault."""
        if not self.scoring.admits(outcome):
            return BAD_OUTCOME
        if self.advice.attendance:
            # A drawn vote is charged its chance of being wrong, which is what the bound covers.
            charged = self.learner.mixed if self.seed >= 0 else self.final
            self.paid, self.lesson = self.scoring.loss_of(charged, outcome), outcome
            if not math.isfinite(self.paid):
                return BAD_LOSS
        return 0

    def restore(self, outcome: float) -> None:
        """Undo whatever `admit` did to the advice, and leave in `losses` those of `outcome`."""

    def count(self, outcome: float) -> float:
        """Add the row to the tally, and return the regret to the best expert."""
        advice, paid = self.advice, self.paid
        excess = self.scoring.loss_of(self.given, outcome) - paid if self.differs else 0.0
        self.tally.add_excess(excess, advice.awake)
        return self.tally.add(paid + excess, self.losses, advice.awake, advice.graded)

    def decide(self) -> None:
        """Turn the share of votes for label 1 into a label."""
        tie = self.scoring.tie
        support = self.final[0] if tie else 1 - self.final[0]
        if self.seed < 0:
            wins = support >= 0.5 - TIE
        else:
            self.draws += 1
            wins = _uniform(self.seed, self.draws) < support
        self.final[0] = tie if wins else 1 - tie
