"""Bring the header and arrays of an earlier format version up to the current one."""

import re
from typing import Any

import numpy as np

from hedgerow._job.job import NEVER, Columns
from hedgerow._job.settings import Settings
from hedgerow.stack import Stack
from hedgerow.stack.parts import Component, saved_names

_CHAINED = re.compile(r"(\w+/learner\.)(members|corrections)\.((?:rest\.)*)items\.(\d+)(\..*)")


def migrated(
    header: dict[str, Any], arrays: Columns, settings: Settings, version: int
) -> tuple[dict[str, Any], Columns]:
    """The content of a state of any `version`, as the current one would hold it."""
    if version < 2:
        arrays = arrays | {"learned_singly": np.full(len(header["series"]), NEVER)}
    if version < 3 and isinstance(settings.rule, Stack):
        arrays = {_renamed(name, settings.rule): array for name, array in arrays.items()}
    return header, arrays


def _renamed(name: str, stack: Stack) -> str:
    """Up to version 2, a stack's parts were saved by their places in groups of one class."""
    if not (found := _CHAINED.fullmatch(name)):
        return name
    start, layer, skipped, item, field = found.groups()
    parts, groups = getattr(stack, layer), dict[Any, list[str]]()
    for component, saved_as in zip(parts, saved_names(parts), strict=True):
        groups.setdefault(_group(component), []).append(saved_as)
    return f"{start}{layer}.{[*groups.values()][skipped.count('.')][int(item)]}{field}"


def _group(component: Component) -> Any:
    if rule := getattr(component, "rule", None):
        return rule.State, *(getattr(rule, "top", None),)
    return component.name.removeprefix("Robust")
