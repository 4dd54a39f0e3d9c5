"""What the results of `allocate` and `combine` have in common."""

from dataclasses import dataclass

from hedgerow._arrays import Floats
from hedgerow.learners import Standing
from hedgerow.rules.base import Method


@dataclass(eq=False, repr=False, kw_only=True)
class Run:
    """A rule's run over some rows."""

    experts: list[str]
    weights: Floats | None
    """(rows, experts), each row as played before its outcome; None with `keep_weights=False`."""
    regret: Floats
    """After each row, its series' total loss less that of its best expert so far."""
    standing: Standing
    trace: Floats | None

    def __repr__(self) -> str:
        return str(self)

    @property
    def rule(self) -> Method:
        return self.standing.rule

    @property
    def bound(self) -> float | None:
        """What the final regret provably cannot exceed on this run, or None without a proof."""
        return self.standing.bound

    @property
    def bounds(self) -> Floats | None:
        """The bound on `regrets`, by series and expert."""
        return self.standing.bounds

    @property
    def regrets(self) -> Floats:
        """The final regret to each expert over its waking rows, as (series, experts)."""
        return self.standing.regrets

    @property
    def discounted_regrets(self) -> Floats:
        """`regrets` with each round multiplied by `discount` once for every later one."""
        return self.standing.discounted_regrets

    @property
    def discounted_bounds(self) -> Floats | None:
        """The bound on `discounted_regrets`."""
        return self.standing.discounted_bounds

    @property
    def rate(self) -> Floats | None:
        """Each row's learning rate, for an exponential rule."""
        return None if self.trace is None else self.trace[:, 0]

    @property
    def mix_loss(self) -> Floats | None:
        """Each row's mix loss, for an exponential rule."""
        return None if self.trace is None else self.trace[:, 1]

    @property
    def mixability_gap(self) -> Floats | None:
        """Each row's mean loss under the weights less its mix loss, for an exponential rule."""
        return None if self.trace is None else self.trace[:, 2]
