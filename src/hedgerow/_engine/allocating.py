"""The task behind `allocate`: losses in, weights out."""

import math

from hedgerow._engine.advice import Advice
from hedgerow._engine.loop import Call, Task
from hedgerow._engine.mixer import Mixer, restrict
from hedgerow._engine.source import write_row
from hedgerow._engine.tally import Tally
from hedgerow._jit.records import issued, part, setting
from hedgerow._jit.vectors import Vector, blocks, float64s


class Allocating(Task):
    """Issuing looks at a row only to see who is awake."""

    advice: Advice = part()
    mixer: Mixer = part()
    tally: Tally = part()
    votes: bool = setting()
    played: Vector = issued()
    played_at: float = issued()

    def issue(self, call: Call, row: int) -> int:
        advice, played = self.advice, self.played
        fault = advice.read(call, row)
        if not fault and advice.attendance:
            fault = self.mixer.refuses(advice.all_awake())
            self.mixer.play(advice.awake, played)
        else:
            for k in blocks(played):
                played[k] = math.nan
        self.played_at = self.mixer.rule.rounds
        write_row(played, call.weights, row)
        return fault

    def settle(self, call: Call, row: int, outcome: float, just_issued: bool) -> int:
        advice, mixer, round = self.advice, self.mixer, self.mixer.round
        if not just_issued:
            # A live allocator issues weights before it has the losses, or knows who will lack one.
            expected = advice.attendance
            fault = advice.read(call, row)
            if fault:
                return fault
            if advice.attendance and advice.attendance != expected:
                fault = mixer.refuses(False)
                if fault:
                    return fault
                restrict(self.played, advice.awake, mixer.rule.prior)
        if not advice.attendance:
            float64s(call.results)[row] = float64s(call.regrets)[row] = math.nan
            return 0
        round.wins_ties = False
        mixer.observe(advice.values[0], advice.awake, self.played, advice.graded)
        fault = mixer.learn(self.played, self.played_at, advice.all_awake())
        if fault:
            return fault
        paid = round.vote_is_wrong() - round.least if self.votes else round.paid + round.drift
        float64s(call.results)[row] = round.least + paid
        float64s(call.regrets)[row] = self.tally.add(paid, round.losses, advice.awake, False)
        mixer.report(call.trace, row)
        return 0
