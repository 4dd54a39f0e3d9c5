"""The names of the columns that hedgerow adds, and patterns for names."""

import re
from ast import literal_eval
from collections.abc import Iterable
from fnmatch import fnmatchcase

OUTPUT = "hedgerow"
OFFSET = f"{OUTPUT}-offset"


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a name is one of `patterns`, or fits one such as `FluSight-*`, in any case."""
    plain = name.strip().lower()
    return any(name == each or fnmatchcase(plain, each.strip().lower()) for each in patterns)


def quantile_name(quantile: float, spelling: str | None, model: str = OUTPUT) -> str:
    """The column of a model's quantile: as Nixtla names an interval's end, or in a `spelling`.

    In a spelling, `{}` stands for the model. The level stands at `{0.00}` as a fraction or at
    `{00%}` as a percentage, with at least as many digits as there are zeros. An interval's end has
    its side at `{lower|upper}`, and its coverage at `{width}`.
    """
    if spelling is None or (quantile == 0.5 and "{width}" in spelling):
        return model + band_name(quantile).removeprefix(OUTPUT)

    def fill(field: re.Match[str]) -> str:
        if not (form := field[1]):
            return model
        if "|" in form:
            return form.split("|")[quantile > 0.5]
        if form == "width":
            return f"{abs(200 * quantile - 100):.10g}"
        if form.endswith("%"):
            return f"{100 * quantile:.10g}".zfill(len(form) - 1)
        return f"{quantile:.10g}".ljust(len(form), "0")

    return re.sub(r"\{(|0\.0+|0+%|width|\w+\|\w+)\}", fill, spelling)


def label_of(name: str) -> str | tuple[object, ...]:
    """The label of a pandas column with several levels, from its text; any other name as it is."""
    try:
        label = literal_eval(name) if name.startswith("(") and name.endswith(")") else name
    except (ValueError, SyntaxError):
        return name
    return label if isinstance(label, tuple) and label else name


def band_name(quantile: float) -> str:
    """The output column for a quantile, as Nixtla would name it."""
    level = f"{abs(200 * quantile - 100):.10g}"
    return OUTPUT if level == "0" else f"{OUTPUT}-{'lo' if quantile < 0.5 else 'hi'}-{level}"
