"""The commands, with their help and examples."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from textwrap import dedent
from typing import Any, NoReturn

from hedgerow import __version__
from hedgerow.cli.flags import add_flags
from hedgerow.errors import HedgerowError

_HEDGEROW = """
    Combine several forecasts into one that keeps up with the best of them.

    examples:
      hedgerow combine forecasts.csv -o combined.csv --report report.html
      hedgerow combine today.csv --state load.state -o combined.csv
      hedgerow compare forecasts.csv
      hedgerow combine --help
"""
_COMBINE = """
    Combine the forecasts in a table into one.

    FILE has a row for each time and series, a column of outcomes and a column for
    each expert. It may also be a forecast hub's table or folder. Several files are
    matched by series and time. Each combined forecast uses only the outcomes that
    were known when it was issued.

    examples:
      hedgerow combine load.csv -o combined.csv --report load.html
      hedgerow combine sales.xlsx --target Sold --series Store --level 80,95
      hedgerow combine gam.csv xgb.csv --truth actuals.csv -o combined.csv
      hedgerow combine prices.csv --block 1d --delay 1 --loss absolute
      hedgerow combine today.csv --state load.state -o combined.csv
      hedgerow combine model-output --truth truth.csv --delay 1 -o ensemble.csv
"""
_ALLOCATE = """
    Turn a table of losses into weights.

    FILE has a row for each round and a column for each expert. The output has the
    weights played before each row's losses were seen, then the loss and regret.

    examples:
      hedgerow allocate losses.csv -o weights.csv
      hedgerow allocate losses.csv --rule hedge:eta=0.5 --report hedge.html
"""
_COMPARE = """
    Rank rules, experts and the best choices in hindsight.

    FILE is a table as for `combine`, or with --losses as for `allocate`.

    examples:
      hedgerow compare load.csv --block 1d
      hedgerow compare load.csv --rule auto --rule hedge:eta=0.5 -o ranking.csv
      hedgerow compare losses.csv --losses --rule all
"""
_RULES = """
    List the rules, their guarantees and when to pick each.

    examples:
      hedgerow rules
      hedgerow rules hedge adahedge
"""

# Each of these modules has its `HELP`, its `OPERANDS` and an `add_arguments(parser)`. They import
# the library inside `run`, so that help stays instant.
_SELF_DESCRIBED = ("ensemble", "status", "explain")

_TIMING = "--block --delay --issued --known --timezone"
_READING = "--encoding --missing --decimal --sheet --time-format"
_COLUMNS = "--target --experts --exclude --time --series --pool --truth --context"
_LEARNING = "--loss --floor --cap --discount --prior --gradient --seed --threads"
_SEVERAL = {
    "nargs": "+",
    "help": "CSV, xlsx, Parquet or Arrow; NAME=FILE is one model's; - is stdin",
}


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # Without abbreviations, a flag added later cannot break a script.
        formatter = partial(RawDescriptionHelpFormatter, max_help_position=28)
        super().__init__(**options, formatter_class=formatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise HedgerowError(f"{message}. See `{self.prog} --help`.")


def build_parser() -> ArgumentParser:
    """The parser of every command. Its result's `command` names the module that runs it."""
    parser = _Parser(prog="hedgerow", **_texts(_HEDGEROW))
    parser.add_argument("--version", action="version", version=f"hedgerow {__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )

    def add(name: str, text: str, operands: str = "FILE") -> ArgumentParser:
        usage, summary = f"hedgerow {name} {operands} [options]", text.strip().splitlines()[0]
        return commands.add_parser(name, help=summary, usage=usage, **_texts(text))

    add_flags(
        add("combine", _COMBINE, "FILE [FILE ...]"),
        {
            "output": "--output --weights --evaluate --by --report --json",
            "columns": _COLUMNS,
            "timing": _TIMING,
            "learning": f"--rule --level {_LEARNING}",
            "a daily job": "--state --window --reissue --retract --strict",
            "reading": f"file {_READING}",
        },
        file=_SEVERAL | {"nargs": "*"},
    )
    add_flags(
        add("allocate", _ALLOCATE),
        {
            "output": "--output --report --json",
            "columns": "--experts --time",
            "learning": "--rule --block --delay --discount --prior",
            "reading": f"file {_READING}",
        },
        rule={"help": "as adahedge or hedge:eta=0.5; see `hedgerow rules` (flipflop)"},
        block={"metavar": "N", "help": "rounds played together (1)"},
        delay={"metavar": "N", "help": "earlier blocks whose losses are still unknown then (0)"},
    )
    add_flags(
        add("compare", _COMPARE, "FILE [FILE ...]"),
        {
            "output": "--output --json",
            "ranking": "--rule --switches --leave-out --losses",
            "columns": _COLUMNS,
            "timing": _TIMING,
            "learning": _LEARNING,
            "reading": f"file {_READING}",
        },
        file=_SEVERAL,
        rule={"action": "append", "help": "a rule to rank, repeatable; or all (a usual few)"},
    )
    for name in filter(lambda name: find_spec(f"hedgerow.cli.{name}"), _SELF_DESCRIBED):
        command = import_module(f"hedgerow.cli.{name}")
        command.add_arguments(add(name, command.HELP, command.OPERANDS))
    rules = add("rules", _RULES, "[RULE ...]")
    rules.add_argument("names", nargs="*", metavar="RULE", help="only these rules")
    add_flags(rules, {"output": "--json"})
    return parser


def _texts(text: str) -> dict[str, Any]:
    description, _, examples = dedent(text).strip().rpartition("\n\n")
    return {"description": description, "epilog": examples}
