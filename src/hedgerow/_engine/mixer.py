"""A rule inside the wrappers that all rules share: sleeping, late outcomes and forgetting."""

import math

from hedgerow._engine.faults import ASLEEP, BAD_LOSS, LATE, OUT_OF_RANGE
from hedgerow._jit.lanes import Lanes, is_number, max_of, maximum, min_of, minimum, sum_of, where
from hedgerow._jit.records import Field, Record, kept, part, scratch, setting
from hedgerow._jit.steps import step
from hedgerow._jit.vectors import Block, Vector, blocks, float64s

# A vote within this of one half is a tie.
TIE = 5e-13


class Round(Record):
    """One round, as a rule's `update` sees it: everyone is awake, and the least loss is 0.

    Example:
        >>> import hedgerow as hr
        >>> class State(hr.RuleState):
        ...     regret: hr.Vector = hr.kept()
        ...
        ...     def update(self, round: hr.Round):
        ...         for k in range(len(round.losses)):
        ...             self.regret[k] += round.paid - round.losses[k]
    """

    losses: Vector = scratch()
    """Each expert's loss less `least`. A sleeper, and the padding, has the mixture's."""
    regrets: Vector = scratch()
    """`paid` less each loss; 0 in the padding and where rounding hides the sign."""
    weights: Vector = scratch()
    """The rule's current weights. Filled only for a rule with `needs_weights`."""
    paid: float = scratch()
    """The mean of `losses` under the rule's weights."""
    least: float = scratch()
    """The least loss, which has been subtracted from all."""
    spread: float = scratch()
    """The largest of `losses`."""
    drift: float = scratch()
    """What the weights that were really issued paid beyond `paid`; 0 unless the round is late."""
    wins_ties: bool = scratch()
    """Whether a tied vote is right."""
    rate: float = scratch()
    gap: float = scratch()
    """An exponential rule's report: its learning rate and mixability gap."""

    def enter(self, k: Block, losses: Lanes, paid: float, spread: float, everyone: Vector) -> None:
        """Store a block's losses, and its regrets."""
        regrets = (paid - losses) * everyone[k]
        self.losses[k], self.regrets[k] = losses, where(abs(regrets) > 1e-12 * spread, regrets, 0)

    def vote_is_wrong(self) -> bool:
        return self.least + self.paid >= (0.5 + TIE if self.wins_ties else 0.5 - TIE)


class RuleState(Record):
    """What a rule remembers, and its two steps, which Numba compiles. `Rule` shows how to run one.

    Example:
        >>> import hedgerow as hr
        >>> class LastWinners(hr.RuleState):
        ...     last: hr.Vector = hr.kept()
        ...
        ...     def weigh(self, awake, out):
        ...         for k in range(len(out)):
        ...             out[k] = self.last[k] == 0
        ...
        ...     def update(self, round):
        ...         for k in range(len(self.last)):
        ...             self.last[k] = round.losses[k]
    """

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
        """Learn from a round."""
        raise NotImplementedError

    def admits(self, round: Round) -> bool:
        """False refuses a round that breaks what the rule assumes, before anything changes."""
        return True

    def needs_weights(self) -> bool:
        """Whether `update` reads `round.weights`."""
        return False

    def forget(self, discount: float) -> None:
        memory, decays = self.memory, self.decays
        for k in blocks(memory):
            factor = where(decays[k] > 1, discount * discount, where(decays[k] > 0, discount, 1))
            faded = memory[k] * factor
            # Denormal numbers are slow, and weigh nothing.
            memory[k] = where(abs(faded) < 1e-290, 0, faded)


@step
def dot(left: Vector, right: Vector) -> float:
    total = 0.0
    for k in blocks(left):
        total += left[k] * right[k]
    return float(sum_of(total))


@step
def divide(weights: Vector, total: float) -> None:
    for k in blocks(weights):
        weights[k] /= total


@step
def best_awake(scores: Vector, awake: Vector) -> float:
    """The shift that keeps the best awake expert's exponential weight from underflowing."""
    best = -math.inf
    for k in blocks(scores):
        best = maximum(where(awake[k] > 0, scores[k], -math.inf), best)
    return float(max_of(best))


@step
def drop_sleepers(weights: Vector, awake: Vector, fallback: Vector) -> float:
    """Leave weight only on the awake experts, of whom there must be one; return its total."""
    lanes = 0.0
    for k in blocks(weights):
        weights[k] = where(awake[k] > 0, weights[k] * awake[k], 0)
        lanes += weights[k]
    total = sum_of(lanes)
    # Between these limits, a weight times a forecast neither overflows nor underflows.
    if 1e-100 < total < 1e100:
        return float(total)
    if not 0 < total < 1e308:
        for k in blocks(weights):
            weights[k] = fallback[k] * awake[k]
        total = dot(fallback, awake)
    divide(weights, total)
    return 1.0


@step
def restrict(weights: Vector, awake: Vector, fallback: Vector) -> None:
    """Make `weights` sum to 1 over the awake experts."""
    divide(weights, drop_sleepers(weights, awake, fallback))


@step
def teach(rule: RuleState, round: Round, discount: float) -> None:
    """Update a rule with a round that is filled in, count it, and forget."""
    if len(round.losses) > 1:
        rule.update(round)
    rule.rounds += 1
    if discount < 1:
        rule.forget(discount)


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

    def weigh(self, awake: Vector, out: Vector) -> float:
        """Fill `out` with weights, and return their total. `awake` holds degrees in [0, 1]."""
        if len(out) > 1:
            self.rule.weigh(awake, out)
        else:
            out[0] = 1.0
        return drop_sleepers(out, awake, self.rule.prior)

    def play(self, awake: Vector, out: Vector) -> None:
        """Fill `out` with the weights to issue, which sum to 1."""
        divide(out, self.weigh(awake, out))

    def observe(self, losses: Vector, awake: Vector, played: Vector, graded: bool) -> None:
        """Fill in the round as the weights `played` saw it; `graded` if degrees were given."""
        round, fed, lows, highs = self.round, self.round.losses, math.inf, -math.inf
        for k in blocks(losses):
            loss = where(awake[k] > 0, losses[k], math.nan)
            lows, highs = minimum(loss, lows), maximum(loss, highs)
        least, lanes = min_of(lows), 0.0
        for k in blocks(losses):
            lanes += where(awake[k] > 0, played[k] * (losses[k] - least), 0)
        paid, spread = sum_of(lanes), max_of(highs) - least
        if graded:
            # Half-awake experts move towards the mixture, and the extremes with them.
            lows, highs = math.inf, -math.inf
            for k in blocks(losses):
                loss = paid + awake[k] * (losses[k] - least - paid)
                fed[k] = where(awake[k] == 1, losses[k] - least, where(awake[k] > 0, loss, paid))
                lows, highs = minimum(fed[k], lows), maximum(fed[k], highs)
            shift, losses = min_of(lows), fed
            least, paid, spread = least + shift, paid - shift, max_of(highs) - shift
        else:
            shift = least
        round.least, round.paid, round.spread = least, paid, spread
        for k in blocks(losses):
            loss = where(awake[k] > 0, losses[k] - shift, paid)
            round.enter(k, loss, paid, spread, self.everyone)

    def observe_line(
        self, values: Vector, low: float, high: float, rise: float, slope: float
    ) -> None:
        """`observe` in one pass, for the gradient trick around the mix `low + rise` of `values`."""
        round, best = self.round, low if slope >= 0 else high
        spread = abs(slope) * (high - low)
        paid = min(max(slope * (rise - (best - low)), 0.0), spread)
        round.least, round.paid, round.spread = -paid, paid, spread
        for k in blocks(values):
            loss = where(is_number(values[k]), slope * (values[k] - best), paid)
            round.enter(k, loss, paid, spread, self.everyone)

    def learn(self, played: Vector, played_at: float, all_awake: bool) -> int:
        """Learn the round just observed, `played` when `rule.rounds` was `played_at`."""
        rule, round, everyone = self.rule, self.round, self.everyone
        late = played_at != rule.rounds
        if late and not self.takes_delay:
            return LATE
        if not math.isfinite(round.paid + round.spread):
            return BAD_LOSS
        if not rule.admits(round):
            return OUT_OF_RANGE
        round.drift = 0.0
        if late or (rule.needs_weights() and not all_awake):
            self.play(everyone, round.weights)
        elif rule.needs_weights():
            for k in blocks(played):
                round.weights[k] = played[k]
        if late:
            paid = dot(round.weights, round.losses)
            round.drift, round.paid = round.paid - paid, paid
            self.late_rounds += 1
            for k in blocks(everyone):
                round.enter(k, round.losses[k], paid, round.spread, everyone)
                self.drift[k] += round.drift * everyone[k]
        round.rate, round.gap = math.inf, 0.0
        teach(rule, round, self.discount)
        return 0

    def report(self, trace: int, row: int) -> None:
        """Store the last round's rate, mix loss and mixability gap, if they are wanted."""
        if trace:
            round, out = self.round, float64s(trace + 24 * row)
            out[0], out[1], out[2] = round.rate, round.least + round.paid - round.gap, round.gap
