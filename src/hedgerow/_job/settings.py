"""What a job was told to do. A resumed job keeps every setting that it is not given again."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

import numpy as np

from hedgerow._engine.scoring import LOG
from hedgerow._job.catalogue import DEFAULT_RULE, as_rule, from_plain, to_plain
from hedgerow._job.spans import Duration, Span, as_span
from hedgerow._util.checks import number, whole
from hedgerow._util.names import OUTPUT, quantile_name
from hedgerow.errors import HedgerowError, StateError
from hedgerow.losses import BaseLoss, as_loss
from hedgerow.rules.base import Method


def band_quantiles(levels: Sequence[float]) -> tuple[float, ...]:
    """The ends of central intervals at these percentages, in ascending order."""
    return tuple(sorted((100 + side * level) / 200 for level in levels for side in (-1, 1)))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`combine` documents most of these."""

    rule: Method
    loss: BaseLoss
    gradient: bool
    discount: float = 1.0
    seed: int | None = None
    quantiles: tuple[float, ...] = ()
    classes: tuple[str, ...] = ()
    level: tuple[float, ...] = ()
    bands: tuple[float, ...] = ()
    """The levels, in percent, of the experts' own intervals, which are combined as quantiles."""
    tails: tuple[float, ...] = ()
    """In place of `bands`, the experts' own quantile levels, if they are no central intervals."""
    block: Span = 1
    delay: Span = 0
    window: Span | None = None
    target: str = "y"
    time: tuple[str, ...] = ()
    series: tuple[str, ...] = ()
    pool: tuple[str, ...] = ()
    issued: str | None = None
    known: str | None = None
    lag: Span | None = None
    """`known`, when it is a duration rather than a column."""
    timezone: str | None = None
    context: tuple[str, ...] = ()
    floor: float | str | None = None
    cap: float | str | None = None
    """Each a number, or the name of a column."""
    hub: str | None = None
    """A hub's output type. A hub's round never learns from a time that it forecasts."""
    spelling: str | None = None
    """How the experts' columns name a quantile, so that the output's do too."""

    @cached_property
    def widths(self) -> dict[str, int]:
        """How many numbers each of the job's memories gives for a row."""
        widths = {"bands": len(self.band_levels), "intervals": 2 * len(self.level)}
        components = len(self.quantiles) or len(self.classes) or 1
        return {"forecast": components} | {name: size for name, size in widths.items() if size}

    @property
    def band_levels(self) -> tuple[float, ...]:
        """The quantiles that the experts give beside their point forecasts."""
        return self.tails or band_quantiles(self.bands)

    @property
    def ends(self) -> tuple[float, ...]:
        """The quantiles at which the intervals around a point forecast end."""
        return band_quantiles(self.level) or self.band_levels

    @property
    def ends_output(self) -> str:
        """The memory that gives those ends."""
        return "intervals" if self.level else "bands"

    @property
    def output_names(self) -> list[str]:
        """The columns that a table gains."""
        if self.classes:
            return [f"{OUTPUT}:{label}" for label in self.classes]
        names = [quantile_name(level, self.spelling) for level in self.quantiles or self.ends]
        return names if self.quantiles else [OUTPUT, *names]

    @property
    def settles_at_once(self) -> bool:
        """Whether each outcome is known before the next row of its series is issued."""
        timed = self.issued or self.known or self.lag
        return self.block == 1 and self.delay == 0 and not timed


def _names(name: str, value: Any) -> tuple[str, ...]:
    names = [value] if isinstance(value, str | int) else list(value)
    return tuple(str(each) for each in names if each != "")


def _levels(name: str, value: Any, limit: float) -> tuple[float, ...]:
    levels = [
        number(name, each, below=limit) for each in ([value] if isinstance(value, Real) else value)
    ]
    if len(set(levels)) < len(levels):
        raise HedgerowError(f"{name} lists a level twice.")
    return tuple(levels)


def _quantiles(name: str, value: Any) -> tuple[float, ...]:
    levels = _levels("A quantile level", value, 1)
    if list(levels) != sorted(levels):
        raise HedgerowError(f"{name} must ascend, as must the array's last axis.")
    return levels


def _percentages(name: str, value: Any) -> tuple[float, ...]:
    levels = tuple(sorted(_levels(name, value, 100)))
    if levels and levels[0] < 1:
        raise HedgerowError(f"{name} is in percent: write {100 * levels[0]:g}, not {levels[0]:g}.")
    return levels


def _limit(name: str, value: Any) -> float | str:
    return value if isinstance(value, str) else number(name, value, above=-math.inf)


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise HedgerowError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "rule": lambda _, value: as_rule(value),
    "loss": lambda _, value: as_loss(value),
    "gradient": _flag,
    "discount": lambda name, value: number(name, value, at_most=1),
    "seed": whole,
    "quantiles": _quantiles,
    "tails": _quantiles,
    "block": lambda name, value: as_span(name, value, least=1),
    "window": lambda name, value: as_span(name, value, least=1),
    "delay": as_span,
    "lag": lambda _, value: as_span("known, unless it names a column,", value),
    **dict.fromkeys(["level", "bands"], _percentages),
    **dict.fromkeys(["classes", "time", "series", "pool", "context"], _names),
    **dict.fromkeys(["floor", "cap"], _limit),
    **dict.fromkeys(
        ["target", "issued", "known", "hub", "timezone", "spelling"],
        lambda _, value: str(value) or None,
    ),
}
# What concerns tables alone stays open for as long as a job has only been fed round by round.
_OF_TABLES = {"delay", "target", "time", "series", "pool", "known", "lag", "hub", "timezone"}
# What may change on a running job.
CHANGEABLE = {"window", "level", "context", "floor", "cap", "spelling"}


def read_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check and normalise the settings that are not None."""
    return {name: _READERS[name](name, value) for name, value in given.items() if value is not None}


def new_settings(given: Mapping[str, Any]) -> Settings:
    """Fill in the defaults around what `read_settings` returned."""
    return _new_settings(*given.items())


@lru_cache(256)
def _new_settings(*items: tuple[str, Any]) -> Settings:
    given = dict(items)
    rule = given.get("rule", DEFAULT_RULE)
    shaped = "pinball" if given.get("quantiles") else "brier" if given.get("classes") else None
    loss = given.get("loss") or as_loss(shaped or rule.default_loss)
    # One confident mistake makes log loss's gradient so large that a lone rule stops learning.
    steep = loss.kind == LOG and not rule.pooled
    suits = rule.takes("gradient") and rule.prefers_gradient and not steep
    gradient = suits and loss.convex and loss.has_gradient and not loss.on_votes
    return _checked(Settings(**{"gradient": gradient, **given, "rule": rule, "loss": loss}))


def resumed_settings(saved: Settings, given: Mapping[str, Any], has_rows: bool) -> Settings:
    """The saved settings, which those given again must not contradict."""
    free = CHANGEABLE if has_rows else CHANGEABLE | _OF_TABLES
    for name, value in given.items():
        old = getattr(saved, name)
        # A user's loss is code, which no file holds: it is given again, and known by its name.
        same = value.name == old.name if name == "loss" and value.functions else value == old
        if not same and name not in free:
            name = "known" if name == "lag" else name
            raise StateError(
                f"The state was saved with {name}={_shown(old)}, not {_shown(value)}. "
                f"Leave {name} out, or start a new state."
            )
    return _checked(replace(saved, **given))


def _shown(value: Any) -> str:
    if isinstance(value, BaseLoss | Duration):
        return repr(str(value))
    return repr(value[0] if isinstance(value, tuple) and len(value) == 1 else value or None)


def _checked(settings: Settings) -> Settings:
    loss, rule = settings.loss, settings.rule
    spread = settings.quantiles or settings.classes or loss.on_votes
    waits = settings.block != 1 or settings.delay != 0
    for wrong, message in (
        (
            settings.gradient and not loss.has_gradient,
            "gradient=True needs a loss with a gradient.",
        ),
        (settings.gradient and loss.on_votes, "zero_one loss has no gradient."),
        (settings.seed is not None and not loss.on_votes, "seed draws votes: use zero_one loss."),
        (settings.quantiles and loss.name != "pinball", "Quantiles take pinball loss."),
        (settings.classes and not loss.on_probabilities, "Classes take log or brier loss."),
        (len(settings.classes) == 1, "Class probabilities need two or more classes."),
        (settings.level and spread, "level adds intervals to point forecasts only."),
        (
            settings.context and not rule.pooled,
            f"{rule.name} weights experts by their losses alone, so it takes no context. Use Auto "
            "or a Stack, or leave context out.",
        ),
        (
            (settings.floor, settings.cap) != (None, None) and (settings.classes or loss.on_votes),
            "floor and cap limit numbers, not votes or classes.",
        ),
        (settings.issued and settings.block != 1, "Give block or issued, not both."),
        (waits and not rule.takes("delay"), f"{rule.name} cannot run with a block or a delay."),
    ):
        if wrong:
            raise HedgerowError(message)
    return settings


def settings_to_plain(settings: Settings) -> dict[str, Any]:
    """The settings as JSON data."""
    plain = {field.name: getattr(settings, field.name) for field in fields(settings)}
    plain = {
        name: str(value) if isinstance(value, BaseLoss | Duration) else to_plain(value)
        for name, value in plain.items()
    }
    return plain | {"own_loss": settings.loss.functions is not None}


def settings_from_plain(plain: Mapping[str, Any], loss: str | BaseLoss | None) -> Settings:
    """The inverse of `settings_to_plain`. A job on a user's own loss must be given it again."""
    given = {name: from_plain(value) for name, value in plain.items()}
    if given.pop("own_loss"):
        if not isinstance(loss, BaseLoss) or loss.name != given["loss"]:
            raise StateError(f"The state uses your own loss {given['loss']!r}: pass it as `loss`.")
        given["loss"] = loss
    return Settings(**read_settings(given))
