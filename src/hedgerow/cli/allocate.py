"""`hedgerow allocate`."""

from argparse import Namespace

from hedgerow._api.allocate import allocate
from hedgerow.cli.files import check_paths, read_input, write_tables
from hedgerow.cli.flags import library_options
from hedgerow.cli.terminal import show, stage, summary_of


def run(flags: Namespace) -> None:
    check_paths(flags)
    losses = read_input(flags, flags.file)
    with stage("Playing"):
        keep_weights = bool(flags.output or flags.report)
        allocation = allocate(losses, keep_weights=keep_weights, **library_options(flags))
        summary = summary_of(allocation, flags)
    if flags.report:
        with stage("Drawing"):
            allocation.report(flags.report)
    write_tables({flags.output: allocation.table} if flags.output else {})
    show(summary, flags)
