"""The `hedgerow` command.

A command's module, and with it the library, is imported only when it runs, so that help and usage
errors come at once.
"""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from hedgerow.cli.parser import build_parser
from hedgerow.cli.terminal import polite_process
from hedgerow.errors import HedgerowError

REFUSED = 2
INTERRUPTED = 128 + signal.SIGINT
PIPE_CLOSED = 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the one in `sys.argv`, and return its exit status."""
    if arguments is not None:
        return _run(arguments)
    # The process is ours and short. Scanning the libraries' objects for cycles, while they load
    # and again at exit, would take a quarter of a small run.
    gc.disable()
    status = _run(sys.argv[1:])
    gc.freeze()
    return status


def _run(arguments: Sequence[str]) -> int:
    try:
        with polite_process():
            flags = build_parser().parse_args(arguments)
            status: int | None = import_module(f"hedgerow.cli.{flags.command}").run(flags)
            sys.stdout.flush()
    except SystemExit as ending:
        return int(ending.code or 0)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more on its way out, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except HedgerowError as error:
        return _refuse(str(error))
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        return _refuse(f"{place}{error.strerror or error}.")
    except MemoryError:
        return _refuse("There is not enough memory. Split the table, and join runs with --state.")
    return status or 0


def _refuse(cause: str) -> int:
    print(f"hedgerow: error: {cause}", file=sys.stderr)
    return REFUSED
