"""Rules by name, and as the plain data that a state file holds."""

from dataclasses import fields
from functools import lru_cache
from typing import Any

from hedgerow._util.checks import split_spec
from hedgerow.errors import HedgerowError, StateError, unknown
from hedgerow.rules import RULES
from hedgerow.rules.base import Method, Recipe
from hedgerow.stack import Auto

RuleLike = Method | type[Method] | str
_NAMED: tuple[type[Method], ...] = (Auto, *RULES)
CATALOGUE = {rule.__name__.lower(): rule for rule in _NAMED}
DEFAULT_RULE: Method = Auto()


def as_rule(rule: RuleLike) -> Method:
    """The rule that an instance, a class or text such as `"hedge:eta=0.5"` stands for."""
    if isinstance(rule, Method):
        return rule
    if isinstance(rule, type) and issubclass(rule, Method):
        return rule()
    if not isinstance(rule, str):
        raise HedgerowError(f"rule must be a rule such as hr.MLPoly(), or its name, not {rule!r}.")
    return _parsed(rule)


@lru_cache(64)
def _parsed(spec: str) -> Method:
    name, parameters = split_spec(spec)
    name = {"ftl": "followtheleader"}.get(name, name.replace("-", "").replace("_", ""))
    if name not in CATALOGUE:
        raise unknown("rule", name, CATALOGUE)
    return CATALOGUE[name](**parameters)


def to_plain(value: Any) -> Any:
    """A recipe as JSON data. Every parameter is spelled out, so a later default changes nothing."""
    if isinstance(value, Recipe):
        parameters = {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
        return {"class": value.name, "parameters": parameters}
    return [to_plain(item) for item in value] if isinstance(value, tuple) else value


def from_plain(value: Any) -> Any:
    """The inverse of `to_plain`."""
    if isinstance(value, dict):
        if value["class"] not in Recipe.known:
            raise StateError(f"The state uses the rule {value['class']}: define it before loading.")
        parameters = {name: from_plain(item) for name, item in value["parameters"].items()}
        return Recipe.known[value["class"]](**parameters)
    return tuple(map(from_plain, value)) if isinstance(value, list) else value
