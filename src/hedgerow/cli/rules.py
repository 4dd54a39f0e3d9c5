"""`hedgerow rules`."""

import dataclasses
import inspect
import json
import shutil
import textwrap
from argparse import Namespace
from typing import Any

from hedgerow._job.catalogue import CATALOGUE, as_rule


def run(flags: Namespace) -> None:
    rules = [type(as_rule(name)) for name in flags.names or CATALOGUE]
    facts = {rule.__name__.lower(): _facts(rule) for rule in rules}
    if flags.json:
        print(json.dumps(facts, indent=2))
    else:
        print("\n\n".join(_describe(name, each) for name, each in facts.items()))


def _facts(rule: Any) -> dict[str, Any]:
    """What a rule's docstring says, and the parameters that can be written on a command line."""
    paragraphs = [" ".join(text.split()) for text in (inspect.getdoc(rule) or "").split("\n\n")]

    def after(label: str) -> str:
        return next((text.removeprefix(label) for text in paragraphs if text.startswith(label)), "")

    return {
        "summary": paragraphs[0],
        "parameters": {
            field.name: field.default
            for field in dataclasses.fields(rule)
            if _is_plain(field.default)
        },
        "guarantee": after("Guarantee: "),
        "pick_it": after("Pick it: "),
    }


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)


def _spelled(value: object) -> str:
    return "/".join(map(_spelled, value)) if isinstance(value, tuple) else str(value).lower()


def _describe(name: str, facts: dict[str, Any]) -> str:
    parameters = [f"{key}={_spelled(value)}" for key, value in facts["parameters"].items()]
    entries = {
        "  ": facts["summary"],
        "  Parameters: ": ", ".join(parameters) or "none",
        "  Guarantee:  ": facts["guarantee"],
        "  Pick it:    ": facts["pick_it"],
    }
    width = min(shutil.get_terminal_size().columns, 100)
    lines = (
        textwrap.fill(text, width, initial_indent=label, subsequent_indent=" " * len(label))
        for label, text in entries.items()
    )
    return "\n".join([name, *lines])
