"""`hedgerow compare`."""

from argparse import Namespace

from hedgerow.cli.files import check_paths, read_forecasts, write_tables
from hedgerow.cli.flags import library_options
from hedgerow.cli.terminal import show, stage, summary_of
from hedgerow.comparison import compare
from hedgerow.errors import HedgerowError

_NOT_FOR_LOSSES = (
    "target",
    "truth",
    "series",
    "pool",
    "issued",
    "known",
    "loss",
    "gradient",
    "seed",
    "threads",
)


def run(flags: Namespace) -> None:
    check_paths(flags)
    for name in _NOT_FOR_LOSSES if flags.bare else ():
        if getattr(flags, name) is not None:
            raise HedgerowError(f"--{name} does not apply to a table of losses.")
    table, truth = read_forecasts(flags)
    options = library_options(flags)
    if truth is not None:
        options["truth"] = truth
    rules = options.pop("rule", None)
    with stage("Comparing"):
        ranking = compare(
            table, flags.target, rules="all" if rules == ["all"] else rules, **options
        )
    write_tables({flags.output: ranking.table} if flags.output else {})
    show(summary_of(ranking, flags), flags)
