"""Combining behind a screen, and choosing between that and plain combining."""

import math
from collections.abc import Mapping
from typing import Any

from hedgerow._engine.combining import Combining
from hedgerow._engine.faults import BAD_LOSS, BAD_OUTCOME, LARGEST
from hedgerow._engine.loop import Call
from hedgerow._engine.plausible import NEAR
from hedgerow._engine.rows import BOLD, mark
from hedgerow._engine.screen import Screen, screen_spec, unchecked_advice
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import part, scratch
from hedgerow._jit.steps import rare
from hedgerow._jit.vectors import Vector, blocks

# The share of the weight that goes to the leading expert's bold forecast, until one has failed.
LEADER = 0.9


class ScreenedCombining(Combining):
    """The learner sees only what the screen passes, in the unit that the series began in."""

    screen: Screen = part()
    weights: Vector = scratch()
    """The learner's weights, once proven experts have had their share."""

    def read(self, call: Call, row: int) -> int:
        self.advice.read(call, row)
        self.screen.known_error = self.learner.usual_error()
        self.screen.inspect(self.advice, call, row)
        return 0

    def amend(self, call: Call, row: int) -> Vector:
        advice, screen, unit = self.advice, self.screen, self.screen.unit
        if unit != 1:
            advice.scale(unit)
        is_strange = screen.jumped or screen.faint
        if not (advice.attendance and (screen.has_far or is_strange or unit != 1)):
            return self.learner.weights
        share = self.favour_proven(call, row)
        # What was learned of the series' errors says nothing of a row of another size.
        if share < 1 or is_strange or unit != 1:
            self.remix(call, row, 0.0 if is_strange else share * unit)
        return self.weights

    @rare
    def favour_proven(self, call: Call, row: int) -> float:
        """Set `weights`, and return the share that is left to the learner.

        Proven experts whose forecasts are far out get the chance that such a forecast is right.
        Learned weights would not do, as they mostly reflect the ordinary rows.
        """
        screen, learned, share, total = self.screen, self.learner.weights, 0.0, 0.0
        chances = screen.chances
        for expert in range(len(learned) if screen.has_far else 0):
            distance = abs(screen.far[expert] - screen.median)
            noticeable = max(NEAR * screen.error(), abs(screen.median) / 4)
            if not chances[expert] and learned[expert] * distance > noticeable:
                mark(call.expert_marks, row * len(learned) + expert, BOLD)
                if learned[expert] > 0.5 and screen.streak[expert] >= 0:
                    chances[expert] = LEADER
            share, total = max(share, chances[expert]), total + chances[expert]
        for k in blocks(learned):
            self.weights[k] = (1 - share) * learned[k]
            if share:
                self.weights[k] += share / total * screen.chances[k]
        return 1 - share

    @rare
    def remix(self, call: Call, row: int, factor: float) -> None:
        """Mix the experts by `weights`, and add `factor` times the learner's offset."""
        self.advice.mix(self.weights, 1.0, self.final)
        for component in range(len(self.final)):
            self.offset[component] *= factor
            self.final[component] += self.offset[component]
        if call.causes:
            causes = self.causes(call, row)
            for cause in range(len(causes)):
                causes[cause] *= factor

    def admit(self, call: Call, row: int, outcome: float) -> int:
        advice, scoring, screen = self.advice, self.scoring, self.screen
        countable = abs(outcome) <= LARGEST
        if countable and not scoring.admits(outcome):
            return BAD_OUTCOME
        if not advice.attendance:
            return 0
        if countable:
            self.paid = scoring.loss_of(self.final, outcome)
            if not math.isfinite(self.paid):
                return BAD_LOSS
        screen.known_error = self.learner.usual_error()
        if screen.unit != 1:
            advice.scale(1 / screen.unit)
        believed = screen.believes(advice, call, row, outcome)
        if screen.ratio < math.inf and self.learner.vouches(screen.ratio, screen.is_new):
            believed = True
            mark(call.outcome_marks, row, 0)
        if believed:
            self.lesson = outcome / screen.unit
        return 0

    def restore(self, outcome: float) -> None:
        advice, unit = self.advice, self.screen.unit
        if unit != 1 and advice.attendance:
            advice.scale(unit)
        if self.lesson != outcome or unit != 1:
            self.scoring.expert_losses(advice, self.final, outcome, self.losses)


def combining_spec(*, screen: float | None, axes: Mapping[str, int], **parts: Any) -> Spec:
    """The task that combines forecasts, behind a screen of this tolerance unless that is None.

    Probabilities and votes have no order of magnitude to get wrong, and are never screened.
    """
    axes, scoring = {**axes, "limits": 2}, parts["scoring"].values
    if screen is None or parts["votes"] or scoring["classes"] or scoring["probabilities"]:
        return Spec(Combining, axes=axes, **parts)
    parts |= {"advice": unchecked_advice(), "screen": screen_spec(screen)}
    return Spec(ScreenedCombining, axes=axes, **parts)
