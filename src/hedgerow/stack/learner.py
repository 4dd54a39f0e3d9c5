"""The compiled stack: members, a blend of them, corrections of the blend, and a blend of those."""

from hedgerow._engine.advice import Advice
from hedgerow._engine.combining import Learner
from hedgerow._engine.mixer import drop_sleepers
from hedgerow._engine.scoring import Scoring
from hedgerow._jit.records import Many, Record, kept, part, scratch, setting
from hedgerow._jit.vectors import Vector, blocks
from hedgerow.stack.panel import Panel, widest_among
from hedgerow.stack.parts import Proposer
from hedgerow.stack.reshaping import LastLayer
from hedgerow.stack.residuals import Residuals
from hedgerow.stack.rounds import Rounds


class Blend(Record):
    """A rule whose experts are the forecasts of the layer below."""

    rounds: Rounds = part()
    ready: bool = kept()
    shares: Vector = kept()
    regret: Vector = kept()
    """To each option, on the losses that the rule is fed."""
    excess: Vector = scratch()

    def refresh(self) -> None:
        rounds = self.rounds
        if rounds.due or not self.ready:
            rounds.close(self.shares)
            rounds.play(self.shares)
            self.ready = True

    def charge(self, weight: float) -> None:
        """Count the row whose losses are in `excess`."""
        if weight > 0:
            self.rounds.add(self.excess, weight)
            for k in blocks(self.regret):
                self.regret[k] -= weight * self.excess[k]


class StackLearner(Learner):
    panel: Panel = part()
    members: Proposer = part()
    residuals: Residuals = part()
    corrections: Proposer = part()
    blends: Many[Blend] = part()
    """That of the members; then, if corrections are made, that of the corrected forecasts."""
    last: LastLayer = part()
    gradient: bool = setting()

    def forecast(self, advice: Advice, scoring: Scoring) -> int:
        for layer in range(len(self.blends)):
            self.blends[layer].refresh()
        self.panel.survey(advice)
        self.members.propose(advice, self.panel)
        self.blend_members(advice)
        if len(self.blends) > 1:
            self.correct(advice, scoring)
        self.last.apply(advice, self.panel, self.mixed, self.offset)
        return 0

    def blend_members(self, advice: Advice) -> None:
        panel, weights, shares = self.panel, self.weights, self.blends[0].shares
        for k in blocks(weights):
            weights[k] = 0
        for member in range(len(shares)):
            proposal = panel.proposals[member]
            total = drop_sleepers(proposal, panel.say, panel.everyone)
            advice.mix(proposal, total, self.mixed)
            for component in range(len(self.mixed)):
                panel.options.values[component][member] = self.mixed[component]
            share = shares[member] / total
            for k in blocks(weights):
                weights[k] += share * proposal[k]
        advice.mix(weights, 1.0, self.mixed)

    def correct(self, advice: Advice, scoring: Scoring) -> None:
        residuals, shares = self.residuals, self.blends[1].shares
        residuals.observe(advice, self.panel, self.mixed, scoring.share(self.mixed))
        self.corrections.propose(advice, residuals)
        for component in range(len(self.mixed)):
            options, offset = residuals.options.values[component], 0.0
            for option in range(1, len(shares)):
                offset += shares[option] * (options[option] - options[0])
            self.mixed[component] = residuals.moved(component, offset)
            self.offset[component] = self.mixed[component] - options[0]

    def learn(self, advice: Advice, scoring: Scoring, outcome: float, losses: Vector) -> int:
        panel = self.panel
        panel.assess(advice, scoring, outcome, losses)
        self.members.absorb(advice, scoring, panel)
        if len(self.blends) > 1:
            self.residuals.reckon(advice, scoring, panel)
            self.corrections.absorb(advice, scoring, self.residuals)
        self.judge(advice, scoring, outcome)
        return 0

    def judge(self, advice: Advice, scoring: Scoring, outcome: float) -> None:
        """Tell each blend how its options fared. One weight for both lets their bounds add up."""
        widest = self.last.absorb(advice, scoring, self.panel, self.mixed)
        corrected = self.last.before(self.mixed)
        for layer in range(len(self.blends)):
            blend, paid = self.blends[layer], 0.0
            options = self.residuals.options if layer else self.panel.options
            forecast = self.residuals.blend if layer + 1 < len(self.blends) else corrected
            for component in range(len(forecast)):
                options.low[component] = advice.low[component]
                options.high[component] = advice.high[component]
            if self.gradient:
                scoring.linearised(options, forecast, outcome, blend.excess)
            else:
                scoring.expert_losses(options, forecast, outcome, blend.excess)
                paid = scoring.loss_of(forecast, outcome)
            widest = max(widest, widest_among(blend.excess, blend.rounds.everyone, paid))
        weight = self.panel.weight_of(widest)
        for layer in range(len(self.blends)):
            self.blends[layer].charge(weight)
        self.last.charge(weight)
