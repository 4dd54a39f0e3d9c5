"""The member that reads context: whom to trust on rows like this one."""

from dataclasses import dataclass

from hedgerow._engine.advice import Advice
from hedgerow._engine.context import BINS, MISSING, Context
from hedgerow._jit.lanes import maximum, minimum, where
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Record, kept, scratch, setting
from hedgerow._jit.vectors import Matrix, Vector, blocks
from hedgerow.rules.base import Setup
from hedgerow.stack.members import Weighting
from hedgerow.stack.panel import HEAVIEST, Panel

# A bin's record starts with this many rows on which each expert did as well as it does overall.
DOUBT = 5.0
# Added to every scaled loss, so that an exact expert's merit is finite.
LEAST_LOSS = 0.02
# A record loses this share of its weight in each round.
FADE = 0.0005


class ContextTrustState(Record):
    """Weights as loss^-4, each expert's loss being its overall one times a factor for each column.

    A column's factor is how the expert did in the row's bin, relative to how it does overall.
    """

    index: int = setting()
    due: bool = kept()
    rounds: float = kept()
    rows: float = kept()
    all_usual: float = kept()
    paid: Vector = kept()
    usual: Vector = kept()
    """The middle expert's loss, summed over the same rows as `paid`."""
    paid_in: Matrix = kept("context_bins", "experts")
    usual_in: Matrix = kept("context", "bins")
    faded_at: Matrix = kept("context", "bins")
    """The round up to which each bin has been faded. Only the bins of a settled row are touched."""
    ratios: Vector = kept(start=1.0)
    """Each expert's overall loss, as a multiple of the middle expert's, at the latest issue."""
    losses: Vector = scratch()

    def propose(self, panel: Panel, context: Context) -> None:
        out, ratios = panel.proposals[self.index], self.ratios
        if self.due:
            self.due, self.rounds = False, self.rounds + 1
            for k in blocks(out):
                self.paid[k] = where(self.paid[k] > 1e-100, (1 - FADE) * self.paid[k], 0)
                self.usual[k] = where(self.usual[k] > 1e-100, (1 - FADE) * self.usual[k], 0)
                ratios[k] = (self.paid[k] + 1) / (self.usual[k] + 1)
        doubt = DOUBT * self.all_usual / self.rows if self.rows else 1.0
        for k in blocks(out):
            out[k] = 1 / ratios[k]
        for column in range(len(context.bins)):
            bin = int(context.bins[column])
            if bin != MISSING:
                paid, usual = self.paid_in[BINS * column + bin], self.usual_in[column][bin] + doubt
                for k in blocks(out):
                    merit = out[k] * usual * ratios[k] / (paid[k] + doubt * ratios[k])
                    out[k] = maximum(minimum(merit, 1e50), 1e-50)
        for k in blocks(out):
            out[k] = (out[k] * out[k]) * (out[k] * out[k])

    def absorb(self, advice: Advice, panel: Panel, context: Context) -> None:
        weight, losses = panel.weight, self.losses
        if weight == 0:
            return
        self.due, usual = True, weight * panel.usual + LEAST_LOSS
        self.rows, self.all_usual = self.rows + 1, self.all_usual + usual
        for k in blocks(losses):
            awake = advice.awake[k]
            loss = awake * minimum(weight * panel.losses[k] + LEAST_LOSS, usual + HEAVIEST)
            self.paid[k] += loss
            self.usual[k] += awake * usual
            # In the bins, a sleeper is taken to have done as it does overall.
            losses[k] = loss + (1 - awake) * usual * self.ratios[k]
        for column in range(len(context.bins)):
            bin = int(context.bins[column])
            if bin != MISSING:
                keep = 1 / (1 + FADE * (self.rounds - self.faded_at[column][bin]))
                self.faded_at[column][bin] = self.rounds
                self.usual_in[column][bin] = keep * self.usual_in[column][bin] + usual
                paid = self.paid_in[BINS * column + bin]
                for k in blocks(losses):
                    paid[k] = keep * paid[k] + losses[k]


@dataclass(frozen=True, kw_only=True)
class ContextTrust(Weighting):
    """The member that a stack gains when its job has context."""

    def state(self, setup: Setup, index: int) -> Spec:
        axes = {"bins": BINS, "context_bins": setup.context * BINS}
        return Spec(ContextTrustState, axes=axes, scope="pool", index=index)
