"""What a command shows while it works and when it is done."""

import io
import json
import signal
import sys
import threading
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

# The exit status of a run that wrote everything, but had an alert under --strict.
ALERTED = 3


class Summarised(Protocol):
    @property
    def summary(self) -> dict[str, Any]: ...


@contextmanager
def polite_process() -> Iterator[None]:
    """Print warnings as one line, and let SIGTERM unwind as Ctrl-C does, removing drafts."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names the locale cannot spell
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = _show_warning
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    print(f"hedgerow: warning: {message}", file=sys.stderr)


@contextmanager
def stage(description: str) -> Iterator[None]:
    """On a terminal, show a bar during a piece of work. The engine's rows fill it."""
    if not sys.stderr.isatty():
        yield
        return
    from rich import progress
    from rich.console import Console

    from hedgerow._engine.workers import reporting

    bar = progress.Progress(
        progress.TextColumn(description),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(description, total=None)
    with bar, reporting(lambda done, total: bar.update(task, completed=done, total=total)):
        yield


def summary_of(result: Summarised, flags: Namespace) -> str:
    return json.dumps(result.summary, indent=2) if flags.json else str(result)


def show(summary: str, flags: Namespace) -> None:
    """Print the summary: to standard error if a table has taken standard output."""
    taken = "-" in (flags.output, *(getattr(flags, name, None) for name in ("weights", "evaluate")))
    print(summary, file=sys.stderr if taken else sys.stdout)
