"""What `compare` returns."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal

from hedgerow._scores.significance import SIGNIFICANT
from hedgerow._util.plurals import counted
from hedgerow.oracles.hindsight import Hindsight
from hedgerow.report.summary import as_json, describe_alerts, lay_out, luck, p_text, printable

if TYPE_CHECKING:
    import polars as pl

_EXPERTS_PRINTED = 10
Kind = Literal["rule", "expert", "baseline", "oracle"]


@dataclass(frozen=True)
class Entry:
    """One line of a ranking."""

    name: str
    kind: Kind
    loss: float
    """The mean over the same rows for all: the others' mean stands in for an expert asleep."""
    rows_answered: int
    loss_when_awake: float
    note: str = ""
    p_value: float | None = None
    """Of its difference from the first rule; None for that rule, an oracle, or too few times."""
    relative_loss: float | None = None
    """In a panel: the geometric mean of its loss over the plain mean's in each series."""

    @property
    def hindsight(self) -> bool:
        """Whether it was chosen knowing the outcomes, so that nobody could have played it."""
        return self.kind == "oracle"


@dataclass(frozen=True)
class Absence:
    """How the first rule would have done without one expert."""

    expert: str
    loss: float
    """Its mean loss then, over the rows that another expert answered."""
    cost: float
    """How far that is above its loss on those rows with every expert. Below 0, the expert hurt."""
    relative_cost: float | None
    """`cost` as a share of that loss; None if losses can be negative."""
    p_value: float | None
    rows_lost: int
    """The rows that only this expert answered."""


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns.

    Example:
        >>> import hedgerow as hr
        >>> comparison = hr.compare([[0.0, 1.0], [0.0, 1.0]], rules="followtheleader")
        >>> comparison.scores["FollowTheLeader"], comparison.reference
        (0.25, 'FollowTheLeader')
    """

    entries: list[Entry]
    """From the least loss to the largest."""
    skipped: dict[str, str]
    """Why each rule that was not asked for by name could not run."""
    hindsight: Hindsight
    reference: str | None
    """The first rule, with which the others are compared, and from which experts are left out."""
    without: list[Absence]
    """The costliest to lose first."""

    @property
    def scores(self) -> dict[str, float]:
        """Mean losses by name. A name that an expert shares with another entry gets its kind."""
        experts = set(self.hindsight.experts)
        return {
            f"{e.name} ({e.kind})" if e.kind != "expert" and e.name in experts else e.name: e.loss
            for e in self.entries
        }

    @property
    def summary(self) -> dict[str, Any]:
        """The comparison as JSON data."""
        loss = self.hindsight.evidence.setup.loss
        return {
            "alerts": self._of_run("alerts"),
            "timing": self._of_run("timing"),
            "loss": loss and str(loss),
            "scored_rows": len(self.hindsight.evidence.rows),
            "ranking": [
                {"rank": rank, "name": e.name, "kind": e.kind, "hindsight": e.hindsight}
                | as_json(asdict(e))
                for rank, e in enumerate(self.entries, 1)
            ],
            "reference": self.reference,
            "without": [as_json(asdict(each)) for each in self.without],
            "skipped": self.skipped,
        }

    @property
    def table(self) -> "pl.DataFrame":
        """The ranking as a polars dataframe."""
        import polars as pl

        return pl.DataFrame(self.summary["ranking"], infer_schema_length=None)

    def _of_run(self, fact: str) -> Any:
        return self.hindsight.run.summary.get(fact)

    def __repr__(self) -> str:
        experts = [entry for entry in self.entries if entry.kind == "expert"]
        hidden, ranking = set(experts[_EXPERTS_PRINTED:]), []
        tested = any(entry.p_value is not None for entry in self.entries)
        relative = any(entry.relative_loss is not None for entry in self.entries)
        for rank, entry in enumerate(self.entries, 1):
            if entry not in hidden:
                label = f"{rank:>{len(str(len(self.entries)))}}  {printable(entry.name)}"
                cells = [f"{'hindsight' if entry.hindsight else entry.kind:<9}"]
                cells += [f"x{entry.relative_loss or 0:<6.3f}"] * relative
                cells += [f"{'' if entry.p_value is None else p_text(entry.p_value):<9}"] * tested
                ranking.append((label, entry.loss, "  ".join([*cells, entry.note])))
        sleepers = any(entry.note for entry in experts)
        meaning = (
            f"p tests the difference from {self.reference}; above {SIGNIFICANT}, it may be luck"
        )
        facts = [
            ("Hindsight", "chosen knowing every outcome; nobody could have played it"),
            ("Luck", meaning * tested),
            ("Panel", "x is the loss relative to the plain mean's in the same series" * relative),
            ("Sleepers", "the mean of the others stands in for an expert asleep" * sleepers),
            ("Timing", self._of_run("timing")),
            ("Not shown", counted(len(hidden), "worse expert") * bool(hidden)),
            ("Not run", ", ".join(self.skipped)),
        ]
        text = lay_out(f"{self.hindsight.heading}:", ranking, facts) + self._describe_absences()
        return describe_alerts(self._of_run("alerts")) + text

    def _describe_absences(self) -> str:
        if not self.without:
            return ""
        half = _EXPERTS_PRINTED
        shown = self.without[:half] + self.without[half:][-half:]
        lines = []
        for each in shown:
            change = (
                f"{each.cost:+.3g}" if each.relative_cost is None else f"{each.relative_cost:+.1%}"
            )
            lost = f"; {counted(each.rows_lost, 'row')} left without a forecast" * bool(
                each.rows_lost
            )
            verdict = luck(each.p_value) if each.cost else "no change"
            lines.append((printable(each.expert), each.loss, f"{change:>7}  {verdict}{lost}"))
        hidden, untried = (
            len(self.without) - len(shown),
            len(self.hindsight.experts) - len(self.without),
        )
        facts = [
            ("Not shown", f"{counted(hidden, 'expert')} in between" * bool(hidden)),
            (
                "Not tried",
                f"{counted(untried, 'lighter expert')}: use leave_out=True" * bool(untried),
            ),
        ]
        return (
            "\n\n" + lay_out(f"{self.reference}'s loss without each expert:", lines, facts).rstrip()
        )
