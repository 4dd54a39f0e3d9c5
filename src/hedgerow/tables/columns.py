"""What a column's name says that it holds: whose forecast, and which part of it."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from hedgerow._job.inputs import BAND, plain_name
from hedgerow._util.names import label_of
from hedgerow.errors import HedgerowError
from hedgerow.tables.frames import by_plain_name

# What libraries call the forecast in a table of one model, the likeliest first.
VALUE_NAMES = (
    *(".mean", ".value", "value", "forecast", "prediction", "predictions", "yhat", "yhat1"),
    *("y_hat", "y_pred", "pred", "predicted", "predicted_mean", "forecast_value"),
    *("point forecast", "point.forecast", "mean", "median"),
)
UNNAMED_MODEL = "forecast"

_OWNER = r"(?:(?P<model>.+?)(?:[-_ :/]+|(?<!\d)\.))??"
_NUMBER = r"(?P<number>\d*\.\d+|\d+)"
_MARK = r"(?P<mark>(?:quantile|percentile|pct|ql|q|p)[-_ =]?)"
_SIDE = r"(?P<side>lower|upper|lwr|upr|lo|hi)"
_OTHER_SIDE = {"lo": "hi", "lower": "upper", "lwr": "upr"}
_ENDS = (
    rf"{_OWNER}{_SIDE}[-_. ]?{_NUMBER}%?",
    rf"{_OWNER}(?P<number>\d\d(?:\.\d+)?)%?[-_. ]?{_SIDE}",
)
_QUANTILES = (
    rf"{_OWNER}{_MARK}?{_NUMBER}(?P<percent>%|th)?",
    rf"{_MARK}?{_NUMBER}(?P<percent>%)?[-_ ](?P<model>.+)",
)
_CENTRE = r"(?P<model>.+?)[-_. :](?:median|mean|point)"
# These words are never a model's name. Those of `_DETAIL` may be, so they count only after one.
_SPREAD = (
    rf"{_OWNER}(?:\d*(?:conf|ci|pi)\d*[-_. ]?(?:low|high)|{_SIDE}(?:[-_. ]?(?:bound|limit|ci|pi))?"
    r"|std|sd|se|stdev|stddev|std[-_. ]?err(?:or)?|standard[-_. ](?:error|deviation)|variance"
    r"|confidence_level)"
)
_BEFORE = rf"(?:{_SIDE}|std|sd|se)[-_. ](?P<model>.+)"
_DETAIL = (
    r"(?P<model>.+?)[-_. :](?:low|high|lb|ub|min|max|var|sigma|width|iqr|error|err|resid|residuals?"
    r"|loc|scale|df|mu|log_mu|logits|total_count|lambda|std|probs|weight|skew|sample|s(?=\d))"
    r"(?:[-_]?\d+)?"
)
_SAMPLE = rf"{_OWNER}(?:sample|draw|path)[-_]?\d+"
_VARIANT = r"(?P<model>.+)-(?:lo|hi|q)-[\d.]+-[a-z]+"
# `aLower`, `a (P90)` and `a_q0_9`
_PLAINER = (
    (re.compile(r"(?<=[a-z])(?=(?:Lower|Upper|Std)[A-Za-z]*\d*$|(?:[QP]|Lo|Hi)\d[\d.]*$)"), "_"),
    (re.compile(r"(?<=\w) ?[(\[]([QqPp]\d+|[\d.]+%|[Qq]?0\.\d+|[Ll]ower|[Uu]pper)[)\]]$"), r"_\1"),
    (re.compile(r"(?<=[-_][Qq]0)_(?=\d+$)"), "."),
)
# A table with one of these is Prophet's or NeuralProphet's, whose `yhat` is the sum of such parts.
_PROPHET = {"additive_terms", "yhat1"}
_PROPHET_PART = r"trend|cap|floor|residual\d+|ar\d+|(?:season|events?|\w+_regressors?)_\w+"


class Compound(NamedTuple):
    """A name such as `gam-q-90`, `gam:rain` or `gam_std`: some part of an expert's forecast."""

    expert: str
    quantile: float | None = None
    label: str | None = None
    aside: bool = False
    """Whether it only describes the forecast, and is not combined."""
    spelling: str | None = None
    """How a quantile's name is made, for `quantile_name`."""
    unsure: bool = False
    """Whether it may as well be a model of its own, as `ridge_0.1` may."""


@dataclass(frozen=True)
class Columns:
    """Experts' columns. One that is not `compound` is the point forecast of its namesake."""

    names: list[str]
    compound: dict[str, Compound]

    def part(self, name: str) -> Compound:
        return self.compound.get(name) or Compound(name)

    @property
    def experts(self) -> list[str]:
        """Whose each column is."""
        compound = self.compound
        return [compound[name].expert if name in compound else name for name in self.names]

    def spelled_as(self, met: set[str]) -> "Columns":
        """The same, with each expert that a job has `met` in another case called as it was then."""
        compound, present = self.compound.copy(), set(self.experts)
        absent, strangers = by_plain_name([*met - present]), by_plain_name([*present - met])
        meant = {name: old for plain, name in strangers.items() if (old := absent.get(plain))}
        for name, expert in zip(self.names, self.experts, strict=True):
            if expert in meant:
                compound[name] = self.part(name)._replace(expert=meant[expert])
        return Columns(self.names, compound)

    def without(self, names: Collection[str]) -> "Columns":
        return Columns(
            [name for name in self.names if name not in names],
            {name: parts for name, parts in self.compound.items() if name not in names},
        )

    def with_own(self, names: Collection[str]) -> "Columns":
        """The same, with each of these columns an expert of its own."""
        return Columns(self.names, {n: p for n, p in self.compound.items() if n not in names})


def class_labels(names: Sequence[str]) -> list[str]:
    """The labels in names such as `gam:rain`, if there are enough of them to be classes."""
    labels = [name.rpartition(":")[2].strip() for name in names if ":" in name]
    return labels if len(labels) >= 2 else []


def parse_columns(names: list[str], classes: bool, known: Collection[str] = ()) -> Columns:
    """Read names together, since `a_mean` or `a_90` is told by its neighbours.

    The name of an expert that is already `known` is never taken apart.
    """
    plain = set(map(plain_name, known))
    new = [name for name in names if plain_name(name) not in plain]
    if classes:
        pairs = {name: name.rpartition(":") for name in new if ":" in name}
        return Columns(names, {n: Compound(e, label=c.strip()) for n, (e, _, c) in pairs.items()})
    flat = {name: _flat(name) for name in new}
    parts = _quantiles(flat, {*flat.values(), *known})
    for name, text in flat.items():
        found = name not in parts and (
            _match(text, _SPREAD, _SAMPLE, _VARIANT) or _match(text, _BEFORE)
        )
        if found and (found.re.pattern != _BEFORE or found["model"] in flat or found["side"]):
            parts[name] = Compound(found["model"] or "", aside=True)
    described = {part.expert for part in parts.values()}
    models = {*flat.values(), *described, *known}
    for name, text in flat.items():
        if name in parts:
            continue
        centre, detail = _match(text, _CENTRE), _match(text, _DETAIL)
        # `all_mean` and `all_median` are two experts, unless `all` has a distribution.
        if centre and centre["model"] in (models if text.endswith("-median") else described):
            parts[name] = Compound(centre["model"], unsure=True)
        elif detail and detail["model"] in models:
            parts[name] = Compound(detail["model"], aside=True, unsure=True)
        elif text != name and _is_padded(name):
            parts[name] = Compound(text)
    _keep_one_point(parts, names)
    _add_prophet_parts(parts, new)
    usual = by_plain_name(names)
    owner = next(filter(None, map(usual.get, VALUE_NAMES)), UNNAMED_MODEL)
    return Columns(names, {n: p._replace(expert=p.expert or owner) for n, p in parts.items()})


def quantile_in(text: str) -> float | None:
    """The level that a cell such as `0.9`, `q0.9`, `p90` or `90%` names."""
    found = _match(text.strip(), _QUANTILES[0])
    return _level(found) if found and not found["model"] else None


@lru_cache(4096)
def _match(text: str, *patterns: str) -> re.Match[str] | None:
    found = (re.fullmatch(pattern, text, re.IGNORECASE | re.DOTALL) for pattern in patterns)
    return next(filter(None, found), None)


def _flat(name: str) -> str:
    """A name whose parts stand between plain separators."""
    label = label_of(name)
    if not isinstance(label, str):
        return "_".join(str(each) for each in label if each != "")
    for pattern, replacement in _PLAINER:
        label = pattern.sub(replacement, label)
    return label


def _is_padded(name: str) -> bool:
    return isinstance(label := label_of(name), tuple) and not any(label[1:])


def _level(found: re.Match[str]) -> float | None:
    digits, number = found["number"], float(found["number"])
    if found["percent"] or number >= 1:
        number /= 1000 if re.fullmatch(r"\d{3}", digits) and found["mark"] else 100
    return round(number, 9) if 0 < number < 1 else None


def _quantiles(flat: dict[str, str], models: Collection[str]) -> dict[str, Compound]:
    """The names of quantiles and of intervals' ends."""
    parts: dict[str, Compound] = {}
    families: dict[tuple[str, str], dict[str, re.Match[str]]] = defaultdict(dict)
    for name, text in flat.items():
        if end := _match(text, *_ENDS):
            parts[name] = _end(name, end)
        elif found := _match(text, *_QUANTILES):
            families[found["model"] or "", (found["mark"] or "").lower()][name] = found
    for (model, mark), family in families.items():
        if _are_levels([*family.values()], mark, model in models):
            for name, found in family.items():
                sure = found["percent"] or mark == "q-" or (mark and "." in found["number"])
                spelling = _spelling(name, found, _digits_field(found))
                parts[name] = Compound(model, _level(found), spelling=spelling, unsure=not sure)
    return parts


def _are_levels(family: Sequence[re.Match[str]], mark: str, has_point: bool) -> bool:
    """Whether the numbers after one model's name are levels, and not orders, lags or settings."""
    numbers = {float(found["number"]) for found in family}
    if None in map(_level, family):
        return False
    if max(numbers) < 1 or mark == "q-" or all(found["percent"] for found in family):
        return True
    if min(numbers) < 1 or (len(numbers) < 99 and any({n + 1, n + 2} <= numbers for n in numbers)):
        return False
    if mark:
        return max(numbers) >= 10 or any(found["number"].startswith("0") for found in family)
    paired = len(numbers) > 1 and numbers == {100 - number for number in numbers}
    return paired and bool(family[0]["model"]) and (has_point or 50 in numbers)


def _end(name: str, found: re.Match[str]) -> Compound:
    width, side = float(found["number"]), found["side"].lower()
    nixtla = BAND.fullmatch(name if found["model"] else f"_-{name}") is not None
    width *= 100 if width < 1 and not nixtla else 1
    if not 0 < width < 100:
        if nixtla:
            raise HedgerowError(f"Column {name!r}: an interval's level must lie between 0 and 100.")
        return Compound(found["model"] or "", aside=True)
    quantile = round((100 + (-width if side in _OTHER_SIDE else width)) / 200, 9)
    low, high = next(pair for pair in _OTHER_SIDE.items() if side in pair)
    spelling = None if nixtla or name != found.string else _spelling(name, found, "{width}")
    if spelling and found["side"] == side:
        before, _, after = spelling.rpartition(side)
        return Compound(found["model"] or "", quantile, spelling=f"{before}{{{low}|{high}}}{after}")
    return Compound(found["model"] or "", quantile)


def _digits_field(found: re.Match[str]) -> str:
    digits = found["number"]
    if float(digits) < 1 and not found["percent"]:
        return f"{{0.{'0' * len(digits.partition('.')[2])}}}"
    return f"{{{'0' * len(digits) if digits.startswith('0') else '0'}%}}"


def _spelling(name: str, found: re.Match[str], field: str) -> str:
    """The name with `{}` for its model and `field` for its number."""
    name = name if found["number"] in name else found.string
    rest = name.replace(found["model"], "{}", 1) if found["model"] else f"{{}}_{name}"
    return rest.replace(found["number"], field, 1)


def _keep_one_point(parts: dict[str, Compound], names: Sequence[str]) -> None:
    """A model's point forecast is its plain column, or else the first of its mean and median."""
    taken = {name for name in names if name not in parts}
    for name, part in sorted(parts.items(), key=lambda item: (item[1].unsure, item[0])):
        if not part.quantile and not part.aside:
            parts[name] = part._replace(aside=part.expert in taken)
            taken.add(part.expert)


def _add_prophet_parts(parts: dict[str, Compound], names: Sequence[str]) -> None:
    if _PROPHET.isdisjoint(names) or "trend" not in names:
        return
    for name in names:
        # Prophet gives every seasonality, holiday and regressor an interval of its own.
        has_ends = "additive_terms_lower" in names and f"{name}_lower" in names and name != "yhat"
        usual = name in ("daily", "weekly", "yearly", "holidays") or name.endswith("_terms")
        if has_ends or usual or _match(name, _PROPHET_PART):
            parts[name] = Compound("", aside=True, unsure=True)
