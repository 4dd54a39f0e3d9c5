"""The task behind `combine`: forecasts and outcomes in, one forecast out."""

import math

import numpy as np

from hedgerow._engine.advice import Advice
from hedgerow._engine.faults import BAD_LOSS, BAD_OUTCOME
from hedgerow._engine.loop import Call, Task
from hedgerow._engine.mixer import TIE, Mixer
from hedgerow._engine.scoring import Scoring
from hedgerow._engine.source import write_row
from hedgerow._engine.tally import Tally
from hedgerow._jit.records import Record, issued, kept, part, scratch, setting
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Vector, blocks, float64s


class Learner(Record):
    """Turns advice into a forecast. Both steps return any fault, before changing anything."""

    weights: Vector = issued()
    mixed: Vector = issued("components")
    """The forecast, before quantiles are sorted or a vote is decided."""
    offset: Vector = issued("components")
    """The part of `mixed` that `weights` do not explain. It starts as 0."""

    def forecast(self, advice: Advice, scoring: Scoring) -> int:
        """Fill in the fields above. At least one expert is awake."""
        raise NotImplementedError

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
        self.mixer.play(advice.awake, self.weights)
        self.played_at = self.mixer.rule.rounds
        self.rise = advice.mix(self.weights, 1.0, self.mixed)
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

    advice: Advice = part()
    scoring: Scoring = part()
    learner: Learner = part()
    tally: Tally = part()
    votes: bool = setting()
    seed: int = setting()
    """Negative, unless votes are drawn at random."""
    draws: float = kept()
    final: Vector = issued("components")
    given: Vector = issued("components")
    """What the caller was given, if that `differs` from `final` because this is a replay."""
    differs: bool = issued()
    losses: Vector = scratch()

    def issue(self, call: Call, row: int) -> int:
        advice, learner, final = self.advice, self.learner, self.final
        fault = advice.read(call, row)
        if fault:
            return fault
        for component in range(len(final)):
            learner.offset[component] = 0.0 if advice.attendance else math.nan
            learner.mixed[component] = math.nan
        if advice.attendance:
            fault = learner.forecast(advice, self.scoring)
        else:
            for k in blocks(learner.weights):
                learner.weights[k] = math.nan
        for component in range(len(final)):
            final[component] = learner.mixed[component]
        if self.votes and advice.attendance and not fault:
            self.decide()
        elif len(final) > 1 and not self.scoring.classes:
            sort_given(final)
        self.differs = False
        for component in range(len(final) if call.given else 0):
            given = self.given[component] = float64s(call.given)[row * len(final) + component]
            self.differs = self.differs or abs(given - final[component]) > 0
        write_row(final, call.results, row)
        write_row(learner.weights, call.weights, row)
        write_row(learner.offset, call.offsets, row)
        return fault

    def settle(self, call: Call, row: int, outcome: float, just_issued: bool) -> int:
        advice, scoring, learner = self.advice, self.scoring, self.learner
        if not scoring.admits(outcome):
            return BAD_OUTCOME
        regret = math.nan
        if advice.attendance:
            scoring.expert_losses(advice, learner.mixed, outcome, self.losses)
            # A drawn vote is charged its chance of being wrong, which is what the bound covers.
            paid = scoring.loss_of(learner.mixed if self.seed >= 0 else self.final, outcome)
            if not math.isfinite(paid):
                return BAD_LOSS
            fault = learner.learn(advice, scoring, outcome, self.losses)
            if fault:
                return fault
            learner.report(call.trace, row)
            excess = scoring.loss_of(self.given, outcome) - paid if self.differs else 0.0
            self.tally.add_excess(excess, advice.awake)
            regret = self.tally.add(paid + excess, self.losses, advice.awake, advice.graded)
        if call.regrets:
            float64s(call.regrets)[row] = regret
        return 0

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
