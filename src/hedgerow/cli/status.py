"""`hedgerow status`."""

import json
from argparse import ArgumentParser, Namespace

from hedgerow.cli.flags import add_flags
from hedgerow.cli.terminal import ALERTED

HELP = """
    Show how a saved job stands.

    It gives the job's settings and timing, its latest outcome and open forecasts,
    each expert's recent loss and weight, and the alerts that stand. It changes
    nothing, and does not wait for a running job.

    examples:
      hedgerow status load.state
      hedgerow status load.state --json --strict
"""
OPERANDS = "STATE"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("state", metavar="STATE", help="the file that --state wrote")
    strict = {"help": f"exit with {ALERTED} if an alert stands"}
    add_flags(parser, {"output": "--json --strict"}, strict=strict)


def run(flags: Namespace) -> int:
    from hedgerow._health.status import status

    found = status(flags.state)
    print(json.dumps(found.summary, indent=2) if flags.json else found)
    return ALERTED if flags.strict and found.alerts else 0
