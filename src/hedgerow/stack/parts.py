"""What members and corrections have in common, and running any mixture of their classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from hedgerow._engine.advice import Advice
from hedgerow._engine.scoring import Scoring
from hedgerow._engine.stages import FIT_EVEN, FIT_ODD
from hedgerow._jit.layout import Spec
from hedgerow._jit.records import Many, Record, part, setting
from hedgerow._jit.vectors import Vector
from hedgerow.errors import unknown
from hedgerow.rules.base import Recipe, Setup

Scope = Literal["pool", "position", "series", "cell"]


def check_scope(scope: str, allowed: Sequence[str] = get_args(Scope)) -> None:
    if scope not in allowed:
        raise unknown("scope", scope, allowed)


@dataclass(frozen=True, kw_only=True)
class Component(Recipe):
    """The recipe of a member or a correction."""

    prior: float = 1.0
    """Its weight before any outcome, relative to the others of its layer."""
    only: Literal["quantiles", "blocks"] | None = None
    """Take part only in runs on several quantile levels, or in those whose rows have positions."""

    def __post_init__(self) -> None:
        self.check("prior")
        if self.only not in (None, "quantiles", "blocks"):
            raise unknown(f"value of {self.name}'s only", self.only, ["quantiles", "blocks"])

    def takes_part(self, setup: Setup) -> bool:
        return {None: True, "quantiles": len(setup.levels) > 1, "blocks": setup.blocked}[self.only]

    def state(self, setup: Setup, index: int) -> Spec:
        """Its compiled `Proposer`, which is option `index` of the layer above."""
        raise NotImplementedError


class Proposer(Record):
    """Reads its layer's shared record, and writes its proposal there."""

    index: int = setting()

    def propose(self, advice: Advice, layer: Any) -> None:
        pass

    def absorb(self, advice: Advice, scoring: Scoring, layer: Any) -> None:
        pass

    def absorb_in(self, stages: int, advice: Advice, scoring: Scoring, layer: Any) -> None:
        """Of a correction: `absorb`, if its own stage is among these."""
        if stages & (FIT_ODD if self.index & 1 else FIT_EVEN):
            self.absorb(advice, scoring, layer)

    def attribute(self, layer: Any, shares: Vector) -> None:
        """Of a correction: add what each signal has moved the forecast by to `layer.terms`."""


class Chain(Proposer):
    """Proposers of one class, then the rest. Each class is compiled once, however many use it."""

    items: Many[Proposer] = part(saved_as="")
    rest: Proposer = part(saved_as="")

    def propose(self, advice: Advice, layer: Any) -> None:
        for item in range(len(self.items)):
            self.items[item].propose(advice, layer)
        self.rest.propose(advice, layer)

    def absorb(self, advice: Advice, scoring: Scoring, layer: Any) -> None:
        for item in range(len(self.items)):
            self.items[item].absorb(advice, scoring, layer)
        self.rest.absorb(advice, scoring, layer)

    def absorb_in(self, stages: int, advice: Advice, scoring: Scoring, layer: Any) -> None:
        for item in range(len(self.items)):
            self.items[item].absorb_in(stages, advice, scoring, layer)
        self.rest.absorb_in(stages, advice, scoring, layer)

    def attribute(self, layer: Any, shares: Vector) -> None:
        for item in range(len(self.items)):
            self.items[item].attribute(layer, shares)
        self.rest.attribute(layer, shares)


def chain(components: Sequence[Component], setup: Setup, first: int = 0) -> Spec:
    """One proposer that runs all of `components`, numbered from `first`."""
    groups: dict[Any, list[Spec]] = {}
    for index, (component, name) in enumerate(
        zip(components, saved_names(components), strict=True), first
    ):
        state = component.state(setup, index)
        state.saved_as = name
        groups.setdefault(state.type(is_item=True), []).append(state)
    linked = Spec(Proposer, index=0)
    for items in reversed(groups.values()):
        linked = Spec(Chain, index=0, items=items, rest=linked)
    return linked


def saved_names(components: Sequence[Component]) -> list[str]:
    """Each one's name in state files: its class, its scope and a count among those alike."""
    seen, names = Counter[str](), []
    for component in components:
        name = "-".join([component.name, *filter(None, [getattr(component, "scope", None)])])
        seen[name] += 1
        names.append(f"{name}-{seen[name]}")
    return names
