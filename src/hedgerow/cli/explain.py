"""`hedgerow explain`."""

import json
from argparse import ArgumentParser, Namespace

from hedgerow.cli.flags import add_flags

HELP = """
    Take one forecast of a saved job apart.

    It gives each expert's value and weight, what was set aside, and the correction
    by cause. The parts add up to the forecast, which must be in the state's window.

    examples:
      hedgerow explain load.state --time "2024-04-02 18:00"
      hedgerow explain sales.state --time 2024-04-02 --series north,bread --json
"""
OPERANDS = "STATE --time T"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("state", metavar="STATE", help="the file that --state wrote")
    row = parser.add_argument_group("which forecast")
    row.add_argument("--time", metavar="T", required=True, help="the time that it is for")
    row.add_argument("--series", metavar="S", help="its series; A,B if that has several columns")
    row.add_argument("--issued", metavar="T", help="when it was made, if several were (the latest)")
    row.add_argument("--job", metavar="NAME", help="in an ensemble's state: as `status` names it")
    add_flags(parser, {"output": "--json"}, json={"help": "print it as JSON"})


def run(flags: Namespace) -> None:
    from hedgerow._health.lookup import explain_saved

    found = explain_saved(flags.state, flags.time, flags.series, flags.issued, flags.job)
    print(json.dumps(found.summary, indent=2) if flags.json else found)
