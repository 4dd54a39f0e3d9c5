"""`hedgerow ensemble`."""

from argparse import ArgumentParser, Namespace

from hedgerow.cli.flags import add_flags
from hedgerow.cli.terminal import ALERTED, show, stage, summary_of
from hedgerow.errors import HedgerowError

HELP = """
    Combine a forecast hub's models into one round's submission.

    HUB is a hubverse hub's folder. The file has every target and output type that
    its models forecast, under the name, columns and types that tasks.json asks for.

    examples:
      hedgerow ensemble FluSight-forecast-hub --model-id myteam-blend -o out
      hedgerow ensemble hub --model-id myteam-blend --exclude 'FluSight-*' -o out
      hedgerow ensemble hub --model-id myteam-blend --state hub.state -o out
"""
OPERANDS = "HUB --model-id TEAM-MODEL -o FOLDER"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("hub", metavar="HUB", help="the folder that holds hub-config")
    parser.add_argument(
        "--model-id",
        required=True,
        metavar="TEAM-MODEL",
        help="the name to submit under; its own earlier files are left out",
    )
    parser.add_argument("--round", metavar="ID", help="the round (the latest with forecasts)")
    add_flags(
        parser,
        {
            "output": "--output --json",
            "learning": "--exclude --truth --rule --threads",
            "a weekly job": "--state --strict",
        },
        output={"metavar": "FOLDER", "required": True, "help": "where to write the file"},
        exclude={"help": "models to leave out, as A,B or 'FluSight-*'"},
        truth={"nargs": None, "action": "store", "help": "outcomes (the hub's target data)"},
    )


def run(flags: Namespace) -> int:
    # The parser imports this module for every command, and `--help` must not wait for these.
    from hedgerow._api.ensemble import ensemble

    for name in ("output", "state"):
        if getattr(flags, name) == "-":
            raise HedgerowError(f"--{name} needs a path, not standard output.")
    names = ("round", "exclude", "state", "output", "truth", "rule", "threads")
    with stage("Combining"):
        result = ensemble(flags.hub, flags.model_id, **{n: getattr(flags, n) for n in names})
    show(summary_of(result, flags), flags)
    return ALERTED if flags.strict and result.alerts else 0
