"""The compiled stack: members, a blend of them, corrections of the blend, and a blend of those."""

from hedgerow._engine.advice import Advice
from hedgerow._engine.combining import Learner
from hedgerow._engine.loop import Call
from hedgerow._engine.mixer import drop_sleepers
from hedgerow._engine.rows import CAUSE_COUNT, CAUSES
from hedgerow._engine.scoring import Scoring
from hedgerow._engine.stages import FIT_ODD
from hedgerow._jit.lanes import sum_of, where
from hedgerow._jit.records import Many, part, setting
from hedgerow._jit.vectors import Vector, blocks, float64s
from hedgerow.stack.blend import Blend
from hedgerow.stack.context_layer import ContextLayer
from hedgerow.stack.fallback import Fallback
from hedgerow.stack.panel import Panel, widest_among
from hedgerow.stack.parts import Proposer
from hedgerow.stack.reshaping import LastLayer
from hedgerow.stack.residuals import Residuals

_ERRORS, _LEVEL, _EXPERTS, _CALENDAR = map(
    CAUSES.index, ("recent errors", "level", "experts", "calendar")
)


class StackLearner(Learner):
    panel: Panel = part()
    members: Proposer = part()
    residuals: Residuals = part()
    corrections: Proposer = part()
    blends: Many[Blend] = part()
    """That of the members; then, if corrections are made, that of the corrected forecasts."""
    context: ContextLayer = part()
    fallback: Fallback = part()
    last: LastLayer = part()
    gradient: bool = setting()
    causes: Vector = setting()
    """The cause that each signal counts under."""

    def usual_error(self) -> float:
        return self.residuals.error_size if self.residuals.misses >= 10 else 0.0

    def vouches(self, ratio: float, is_new: bool) -> bool:
        return self.context.vouches(ratio, is_new)

    def prepare(self, call: Call, row: int) -> None:
        self.residuals.signals.read_clock(call, row)
        self.context.read(call, row)

    def forecast(self, advice: Advice, scoring: Scoring) -> int:
        for layer in range(len(self.blends)):
            self.blends[layer].refresh()
        self.panel.survey(advice)
        self.members.propose(advice, self.panel)
        self.context.weigh(self.panel)
        self.blend_members(advice)
        if len(self.blends) > 1:
            self.correct(advice, scoring)
        self.residuals.kept_share = self.fallback.apply(
            self.panel, self.weights, self.mixed, self.offset
        )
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
            panel.factors[member] = 1 / total
            share = shares[member] * panel.factors[member]
            for k in blocks(weights):
                weights[k] += share * proposal[k]
        advice.mix(weights, 1.0, self.mixed)

    def correct(self, advice: Advice, scoring: Scoring) -> None:
        residuals, shares = self.residuals, self.blends[1].shares
        residuals.observe(advice, self.panel, self.mixed, scoring.share(self.mixed))
        self.corrections.propose(advice, residuals)
        self.context.correct(advice, residuals)
        residuals.offset = 0.0
        for component in range(len(self.mixed)):
            options, offset = residuals.options.values[component], 0.0
            for option in range(1, len(shares)):
                offset += shares[option] * (options[option] - options[0])
            self.mixed[component] = residuals.moved(component, offset)
            self.offset[component] = self.mixed[component] - options[0]
            if options[0] == options[0]:
                residuals.offset += residuals.share * self.offset[component]

    def explain(self, call: Call, row: int) -> None:
        if not call.causes or len(self.blends) == 1:
            return
        residuals, shares, terms = self.residuals, self.blends[1].shares, self.residuals.terms
        address = call.causes + 8 * row * (CAUSE_COUNT + self.context.columns())
        for k in blocks(terms):
            terms[k] = 0
        self.corrections.attribute(residuals, shares)
        columns = self.context.attribute(residuals, shares, address + 8 * CAUSE_COUNT)
        errors, level, calendar = 0.0, 0.0, 0.0
        for k in blocks(terms):
            errors += where(self.causes[k] == _ERRORS, terms[k], 0)
            level += where(self.causes[k] == _LEVEL, terms[k], 0)
            calendar += where(self.causes[k] == _CALENDAR, terms[k], 0)
        offset, out = 0.0, float64s(address)
        for component in range(len(self.offset)):
            if self.offset[component] == self.offset[component]:
                offset += residuals.share * self.offset[component]
        # Whatever the last layer has added comes from past errors too.
        out[_ERRORS] = sum_of(errors) + (offset - residuals.kept_share * residuals.offset)
        out[_LEVEL], out[_CALENDAR] = sum_of(level), sum_of(calendar)
        out[_EXPERTS] = offset - columns - out[_ERRORS] - out[_LEVEL] - out[_CALENDAR]

    def assess(self, advice: Advice, scoring: Scoring, outcome: float, losses: Vector) -> None:
        self.panel.assess(advice, scoring, outcome, losses)
        self.context.assess(self.panel, self.residuals)
        if len(self.blends) > 1:
            self.residuals.reckon(advice, scoring, outcome)

    def fit(self, advice: Advice, scoring: Scoring, stages: int) -> None:
        if len(self.blends) > 1 and not self.residuals.resting:
            self.corrections.absorb_in(stages, advice, scoring, self.residuals)
            if stages & FIT_ODD:
                self.context.learn_correction(advice, scoring, self.residuals)

    def learn(self, advice: Advice, scoring: Scoring, outcome: float, losses: Vector) -> int:
        self.members.absorb(advice, scoring, self.panel)
        self.context.learn_weights(advice, self.panel)
        self.judge(advice, scoring, outcome)
        return 0

    def judge(self, advice: Advice, scoring: Scoring, outcome: float) -> None:
        """Tell each blend how its options fared. One weight for both lets their bounds add up."""
        widest = self.last.absorb(advice, scoring, self.panel, self.mixed)
        unshaped = self.last.before(self.mixed)
        widest = max(widest, self.fallback.absorb(scoring, self.panel, unshaped))
        corrected = self.fallback.before(unshaped)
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
            self.blends[layer].rounds.hurry(weight * widest)
        self.fallback.charge(weight)
        self.last.charge(weight)
