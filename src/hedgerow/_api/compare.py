"""Rules, experts, plain averages and oracles in one ranking."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from hedgerow._api.result import Result
from hedgerow._job.catalogue import CATALOGUE, DEFAULT_RULE, RuleLike, as_rule
from hedgerow._util.checks import whole
from hedgerow.errors import HedgerowError
from hedgerow.oracles.hindsight import DEFAULT_SWITCHES, Hindsight, hindsight
from hedgerow.report.summary import as_json, counted, figure, lay_out, printable
from hedgerow.rules.base import Method, Recipe

if TYPE_CHECKING:
    import polars as pl

# Each rule compiles at its first use, so the default is one or two of each family.
_USUAL_RULES = ("mlpoly", "boa", "adahedge", "flipflop", "hedge")
_EXPERTS_PRINTED = 10


@dataclass(frozen=True)
class Entry:
    """One line of a ranking."""

    name: str
    kind: Literal["rule", "expert", "baseline", "oracle"]
    loss: float
    """The mean over the same rows for all: the others' mean stands in for an expert asleep."""
    rows_answered: int
    loss_when_awake: float
    note: str = ""

    @property
    def hindsight(self) -> bool:
        """Whether it was chosen knowing the outcomes, so that nobody could have played it."""
        return self.kind == "oracle"


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns."""

    entries: list[Entry]
    """From the least loss to the largest."""
    skipped: dict[str, str]
    """Why each rule that was not asked for by name could not run."""
    hindsight: Hindsight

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
            "loss": loss and str(loss),
            "scored_rows": len(self.hindsight.evidence.rows),
            "ranking": [
                {"rank": rank, "name": e.name, "kind": e.kind, "hindsight": e.hindsight}
                | as_json(asdict(e))
                for rank, e in enumerate(self.entries, 1)
            ],
            "skipped": self.skipped,
        }

    @property
    def table(self) -> "pl.DataFrame":
        """The ranking as a polars dataframe."""
        import polars as pl

        return pl.DataFrame(self.summary["ranking"])

    def __repr__(self) -> str:
        experts = [entry for entry in self.entries if entry.kind == "expert"]
        hidden, ranking = set(experts[_EXPERTS_PRINTED:]), []
        for rank, entry in enumerate(self.entries, 1):
            if entry not in hidden:
                label = f"{rank:>{len(str(len(self.entries)))}}  {printable(entry.name)}"
                kind = "hindsight" if entry.hindsight else entry.kind
                ranking.append((label, entry.loss, f"{kind:<9}  {entry.note}"))
        sleepers = any(entry.note for entry in experts)
        facts = [
            ("Hindsight", "chosen knowing every outcome; nobody could have played it"),
            ("Sleepers", "the mean of the others stands in for an expert asleep" * sleepers),
            ("Not shown", counted(len(hidden), "worse expert") * bool(hidden)),
            ("Not run", ", ".join(self.skipped)),
        ]
        return lay_out(f"{self.hindsight.heading}:", ranking, facts)


def compare(
    data: Any,
    y: Any = None,
    *,
    rules: RuleLike | Iterable[RuleLike] | None = None,
    switches: int | None = DEFAULT_SWITCHES,
    bare: bool | None = None,
    **options: Any,
) -> Comparison:
    """Rank rules, experts, their mean and median, and the oracles, all on the same rows.

    Args:
        data, y, bare, **options: as for `hindsight`. Rules run under the timing that they give.
        rules: rules or their names, or "all"; by default the default rule and a few others.
        switches: how often the best sequence of experts may switch; None leaves it out.
    """
    named = None
    if rules is not None and not (isinstance(rules, str) and rules == "all"):
        listed = rules if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]
        named = [as_rule(rule) for rule in listed]
    switches = None if switches is None else whole("switches", switches)
    best = hindsight(data, y, bare=bare, **options)
    evidence, skipped = best.evidence, {}

    def everywhere(name: str, kind: Any, loss: float, note: str = "") -> Entry:
        return Entry(name, kind, float(loss), len(evidence.rows), float(loss), note)

    entries = []
    for rule in dict.fromkeys(_candidates(best, rules is not None) if named is None else named):
        try:
            entries.append(
                everywhere(_label(rule), "rule", evidence.losses(best.played(rule)).mean())
            )
        except HedgerowError as error:
            if named is not None:
                raise
            skipped[rule.name] = str(error)
    entries += _experts(best)
    entries += [everywhere(name, "baseline", loss) for name, loss in _baselines(best).items()]
    entries += [everywhere(o.name, "oracle", o.loss, o.note) for o in best.oracles(switches)]
    # Losses that differ only by rounding keep this order, in which an oracle follows its equal.
    return Comparison(sorted(entries, key=lambda e: float(f"{e.loss:.12g}")), skipped, best)


def _candidates(best: Hindsight, every: bool) -> list[Method]:
    loss = best.evidence.setup.loss
    if every:
        return [as_rule(name) for name in CATALOGUE]
    if loss is None:
        return [as_rule(name) for name in (*_USUAL_RULES, "followtheleader")]
    extra = ["weightedmajority"] if loss.on_votes else ["ridge"] if str(loss) == "square" else []
    return [DEFAULT_RULE, *map(as_rule, [*_USUAL_RULES, *extra])]


def _label(rule: Recipe) -> str:
    """A rule's name, with the parameters that are not its defaults."""
    given = {f.name: v for f in fields(rule) if (v := getattr(rule, f.name)) != f.default}
    shown = ", ".join(f"{name}={value!r}" for name, value in given.items())
    return f"{rule.name}({shown})" if shown else rule.name


def _experts(best: Hindsight) -> Iterator[Entry]:
    losses, awake = best.evidence.expert_losses, best.evidence.awake.any(axis=1)
    counts, totals = awake.sum(axis=0), losses.sum(axis=0, where=awake)
    for name, loss, count, total in zip(
        best.experts, losses.mean(axis=0), counts, totals, strict=True
    ):
        if count:
            own = float(total / count)
            note = f"{figure(own)} on its {counted(count, 'row')}" if count < len(losses) else ""
            yield Entry(name, "expert", float(loss), int(count), own, note)


def _baselines(best: Hindsight) -> dict[str, float]:
    if isinstance(best.run, Result):
        totals = best.run.totals
        return {"mean": totals.average(totals.mean), "median": totals.average(totals.median)}
    # Equal weights pay the mean loss; no weights pay the median.
    return {"mean": best.evidence.mix(np.ones(len(best.experts))).mean()}
