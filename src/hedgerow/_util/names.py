"""The names of the columns that hedgerow adds, and patterns for names."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

OUTPUT = "hedgerow"
OFFSET = f"{OUTPUT}-offset"


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a name is one of `patterns`, or fits one such as `FluSight-*`, in any case."""
    plain = name.strip().lower()
    return any(name == each or fnmatchcase(plain, each.strip().lower()) for each in patterns)


def band_name(quantile: float) -> str:
    """The output column for a quantile, as Nixtla would name it."""
    level = f"{abs(200 * quantile - 100):.10g}"
    return OUTPUT if level == "0" else f"{OUTPUT}-{'lo' if quantile < 0.5 else 'hi'}-{level}"
