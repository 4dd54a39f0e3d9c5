"""`hedgerow compare`."""

from argparse import Namespace

from hedgerow._api.compare import compare
from hedgerow.cli.files import check_paths, read_forecasts, read_input, write_tables
from hedgerow.cli.flags import library_options
from hedgerow.cli.terminal import show, stage, summary_of
from hedgerow.errors import HedgerowError

_NOT_FOR_LOSSES = (
    "target",
    *("truth", "exclude", "context", "floor", "cap", "timezone"),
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
    if flags.bare and len(flags.file) > 1:
        raise HedgerowError("--losses takes one table.")
    table, truth = (read_input(flags, *flags.file), None) if flags.bare else read_forecasts(flags)
    options = library_options(flags)
    named = options.pop("rule", None)
    rules = "all" if named == ["all"] else named
    with stage("Comparing"):
        ranking = compare(table, flags.target, rules=rules, truth=truth, **options)
    write_tables({flags.output: ranking.table} if flags.output else {})
    show(summary_of(ranking, flags), flags)
