"""What a column's name says that it holds: whose forecast, and which part of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hedgerow._job.inputs import BAND, OWN, plain_name
from hedgerow.errors import HedgerowError, unknown
from hedgerow.tables.frames import Frame, by_plain_name


class Compound(NamedTuple):
    """A name such as `gam-lo-80` or `gam:rain`: an interval's end, or the chance of a class."""

    expert: str
    quantile: float | None = None
    label: str | None = None


@dataclass(frozen=True)
class Columns:
    """Experts' columns. One that is not `compound` is the point forecast of its namesake."""

    names: list[str]
    compound: dict[str, Compound]

    @property
    def experts(self) -> list[str]:
        """Whose each column is."""
        compound = self.compound
        return [compound[name].expert if name in compound else name for name in self.names]

    def spelled_as(self, known: set[str], ignored: set[str]) -> "Columns":
        """The same, with each name that is a known expert's, in any case, taken for that expert."""
        compound = {name: parts for name, parts in self.compound.items() if name not in known}
        experts = Columns(self.names, compound).experts
        present, met = set(experts), known | ignored
        absent, strangers = by_plain_name([*met - present]), by_plain_name([*present - met])
        meant = {name: old for plain, name in strangers.items() if (old := absent.get(plain))}
        for name, expert in zip(self.names, experts, strict=True):
            if expert in meant:
                compound[name] = compound.get(name, Compound(expert))._replace(expert=meant[expert])
        return Columns(self.names, compound)

    def without(self, names: Collection[str]) -> "Columns":
        return Columns(
            [name for name in self.names if name not in names],
            {name: parts for name, parts in self.compound.items() if name not in names},
        )


def class_labels(names: Sequence[str]) -> list[str]:
    """The labels in names such as `gam:rain`, if there are enough of them to be classes."""
    labels = [name.rpartition(":")[2].strip() for name in names if ":" in name]
    return labels if len(labels) >= 2 else []


def parse_columns(names: list[str], classes: bool) -> Columns:
    marked = (name for name in names if "-" in name or ":" in name)
    return Columns(names, {name: parts for name in marked if (parts := _parse(name, classes))})


def _parse(name: str, classes: bool) -> Compound | None:
    if classes and ":" in name:
        expert, _, label = name.rpartition(":")
        return Compound(expert, label=label.strip())
    if not (band := BAND.fullmatch(name)):
        return None
    level = float(band[3])
    if not 0 < level < 100:
        raise HedgerowError(f"Column {name!r}: an interval's level must lie between 0 and 100.")
    return Compound(band[1], (100 + (level if band[2].lower() == "hi" else -level)) / 200)


def named_columns(
    frame: Frame, free: Columns, experts: Sequence[str], known: Collection[str]
) -> Columns:
    """The columns of the experts that the caller named. Those already `known` may be absent."""
    by_expert: dict[str, list[str]] = {}
    for name, expert in zip(free.names, free.experts, strict=True):
        by_expert.setdefault(expert, []).append(name)
    chosen, compound, spellings = [], free.compound.copy(), by_plain_name(list(by_expert))
    wanted = [
        name if name in by_expert else spellings.get(plain_name(name)) or frame.find(name)
        for name in experts
    ]
    whole = by_expert.keys() & wanted
    for expert, found in zip(experts, wanted, strict=True):
        if found is None and expert in known:
            continue
        if found is None:
            raise unknown("expert column", expert, by_expert)
        if found not in by_expert and found not in free.compound:
            raise HedgerowError(
                f"The column {found!r} has another role, so it cannot be an expert."
            )
        if OWN.match(found) and found not in known:
            raise HedgerowError(f"The column {found!r} is hedgerow's own output, not an expert.")
        chosen += by_expert.get(found, [found])
        # An interval's end that is named without its expert's forecast is an expert itself.
        is_end = found not in by_expert and found in compound and compound[found].quantile
        if is_end and compound[found].expert not in whole:
            del compound[found]
    chosen = list(dict.fromkeys(chosen))
    return Columns(chosen, {name: compound[name] for name in chosen if name in compound})
