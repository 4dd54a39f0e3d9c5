"""A rule inside the wrappers that all rules share: sleeping, late outcomes and forgetting."""

import math

from hedgerow._engine.faults import ASLEEP, BAD_LOSS, LATE, OUT_OF_RANGE
from hedgerow._engine.lanes import max_of, maximum, min_of, minimum, sum_of, where
from hedgerow._engine.records import Field, Record, kept, part, scratch, setting
from hedgerow._engine.steps import step
from hedgerow._engine.vectors import Vector, blocks, float64s

# A vote within this of one half is a tie.
TIE = 5e-13


class Round(Record):
    """One round, as a rule sees it: everyone is awake, and the least loss is 0."""

    losses: Vector = scratch()
    """Each expert's loss less `least`. A sleeper, and the padding, has the mixture's."""
    regrets: Vector = scratch()
    """`paid` less each loss; 0 in the padding and where rounding hides the sign."""
    weights: Vector = scratch()
    """The rule's current weights. Filled only for a rule with `needs_weights`."""
    paid: float = scratch()
    least: float = scratch()
    spread: float = scratch()
    drift: float = scratch()
    """What the weights that were really issued paid beyond `paid`; 0 unless the round is late."""
    wins_ties: bool = scratch()
    """Whether a tied vote is right."""
    rate: float = scratch()
    gap: float = scratch()
    """An exponential rule's report: its learning rate and mixability gap."""

    def vote_is_wrong(self) -> bool:
        return self.least + self.paid >= (0.5 + TIE if self.wins_ties else 0.5 - TIE)


class RuleState(Record):
    """What a rule remembers, and its two steps."""

    prior: Vector = setting()
    """Positive for each expert, and 0 in the padding."""
    complexity: float = setting()
    """ln(1 / min prior)."""
    rounds: float = kept()
    memory: Vector = Field("span")  # type: ignore[assignment]
    decays: Vector = Field("decays")  # type: ignore[assignment]

    def weigh(self, awake: Vector, out: Vector) -> None:
        """Fill `out` with weights, in any scale. The engine drops the sleepers and normalises."""
        raise NotImplementedError

    def update(self, round: Round) -> None:
        raise NotImplementedError

    def admits(self, round: Round) -> bool:
        return True

    def needs_weights(self) -> bool:
        return False

    def forget(self, discount: float) -> None:
        memory, decays = self.memory, self.decays
        for k in blocks(memory):
            twice = where(decays[k] > 1, discount * discount, discount)
            faded = memory[k] * twice
            # Denormal numbers are slow, and weigh nothing.
            memory[k] = where(decays[k] > 0, where(abs(faded) < 1e-290, 0, faded), memory[k])


@step
def dot(left: Vector, right: Vector) -> float:
    total = 0.0
    for k in blocks(left):
        total += left[k] * right[k]
    return float(sum_of(total))


@step
def best_awake(scores: Vector, awake: Vector) -> float:
    """The shift that keeps the best awake expert's exponential weight from underflowing."""
    best = -math.inf
    for k in blocks(scores):
        best = maximum(where(awake[k] > 0, scores[k], -math.inf), best)
    return float(max_of(best))


@step
def restrict(weights: Vector, awake: Vector, fallback: Vector) -> None:
    """Make `weights` sum to 1 over the awake experts, of whom there must be one."""
    lanes = 0.0
    for k in blocks(weights):
        weights[k] = where(awake[k] > 0, weights[k] * awake[k], 0)
        lanes += weights[k]
    total = sum_of(lanes)
    if not 0 < total < math.inf:
        for k in blocks(weights):
            weights[k] = fallback[k] * awake[k]
        total = dot(fallback, awake)
    for k in blocks(weights):
        weights[k] /= total


class Mixer(Record):
    """Plays a rule's weights over the awake experts, and feeds it their losses."""

    rule: RuleState = part()
    round: Round = part()
    everyone: Vector = setting()
    """1 for each expert, 0 in the padding."""
    discount: float = setting()
    takes_sleepers: bool = setting()
    takes_delay: bool = setting()
    late_rounds: float = kept()
    drift: Vector = kept()
    """By expert, so that a newcomer is charged only from its arrival."""

    def refuses(self, all_awake: bool) -> int:
        return 0 if all_awake or self.takes_sleepers else ASLEEP

    def play(self, awake: Vector, out: Vector) -> None:
        """Fill `out` with the weights to issue. `awake` holds degrees in [0, 1]."""
        if len(out) > 1:
            self.rule.weigh(awake, out)
        else:
            out[0] = 1.0
        restrict(out, awake, self.rule.prior)

    def learn(self, losses: Vector, awake: Vector, played: Vector, played_at: float) -> int:
        """Learn from the weights `played` when `rule.rounds` was `played_at`; return any fault."""
        rule, round = self.rule, self.round
        late = played_at != rule.rounds
        if late and not self.takes_delay:
            return LATE
        all_awake = self.observe(losses, awake, played)
        if not math.isfinite(round.paid + round.spread):
            return BAD_LOSS
        if late or (rule.needs_weights() and not all_awake):
            self.play(self.everyone, round.weights)
        elif rule.needs_weights():
            for k in blocks(played):
                round.weights[k] = played[k]
        round.drift = 0.0
        if late:
            paid_now = dot(round.weights, round.losses)
            round.drift = round.paid - paid_now
            round.paid = paid_now
        paid, noise, everyone = round.paid, 1e-12 * round.spread, self.everyone
        for k in blocks(losses):
            regret = paid - round.losses[k]
            round.regrets[k] = where(abs(regret) > noise, regret, 0) * everyone[k]
        if not rule.admits(round):
            return OUT_OF_RANGE
        if late:
            self.late_rounds += 1
            for k in blocks(everyone):
                self.drift[k] += round.drift * everyone[k]
        round.rate, round.gap = math.inf, 0.0
        if len(losses) > 1:
            rule.update(round)
        rule.rounds += 1
        if self.discount < 1:
            rule.forget(self.discount)
        return 0

    def observe(self, losses: Vector, awake: Vector, played: Vector) -> bool:
        """Fill in the round's losses, as the issued weights saw them; say if all were awake."""
        round, fed = self.round, self.round.losses
        lows, highs, degrees, heads = math.inf, -math.inf, 0.0, 0.0
        for k in blocks(losses):
            loss = where(awake[k] > 0, losses[k], math.nan)
            lows, highs = minimum(loss, lows), maximum(loss, highs)
            degrees += awake[k]
            heads += where(awake[k] > 0, 1, 0)
        least, lanes = min_of(lows), 0.0
        for k in blocks(losses):
            fed[k] = where(awake[k] > 0, losses[k] - least, 0)
            lanes += played[k] * fed[k]
        paid, spread, degree = sum_of(lanes), max_of(highs) - least, sum_of(degrees)
        for k in blocks(losses):
            fed[k] = where(awake[k] == 1, fed[k], paid + awake[k] * (fed[k] - paid))
        if degree != sum_of(heads):
            # Half-awake experts have moved towards the mixture, and the extremes with them.
            lows, highs = math.inf, -math.inf
            for k in blocks(losses):
                lows, highs = minimum(fed[k], lows), maximum(fed[k], highs)
            rise = min_of(lows)
            for k in blocks(losses):
                fed[k] -= rise
            least, paid, spread = least + rise, paid - rise, max_of(highs) - rise
        round.least, round.paid, round.spread = least, paid, spread
        return bool(degree == len(losses))

    def report(self, trace: int, row: int) -> None:
        """Store the last round's rate, mix loss and mixability gap, if they are wanted."""
        if trace:
            round, out = self.round, float64s(trace + 24 * row)
            out[0], out[1], out[2] = round.rate, round.least + round.paid - round.gap, round.gap
