"""`hedgerow combine`."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import polars as pl

from hedgerow._api.combine import combine
from hedgerow._api.combiner import load
from hedgerow._api.result import Result
from hedgerow._job.storage import locked
from hedgerow._util.names import OFFSET, OUTPUT
from hedgerow.alerts import alert, collecting
from hedgerow.cli.earlier import with_earlier_tasks, with_earlier_values
from hedgerow.cli.files import check_paths, read_forecasts, read_input, write_tables
from hedgerow.cli.flags import library_options
from hedgerow.cli.terminal import ALERTED, show, stage, summary_of
from hedgerow.errors import HedgerowError


def run(flags: Namespace) -> int:
    check_paths(flags)
    if not (flags.file or (flags.state and (flags.truth or flags.retract))):
        raise HedgerowError(
            "Name a FILE of forecasts. Only --state with --truth or --retract needs none."
        )
    if flags.by and not flags.evaluate:
        raise HedgerowError("--by breaks down the table of --evaluate FILE, which is missing.")
    with locked(flags.state) if flags.state else nullcontext():
        with collecting():
            result = _combine(flags)
        with stage("Scoring"):
            tables = _tables(result, flags)
        if flags.report:
            with stage("Drawing"):
                result.report(flags.report)
        # Much of the summary runs on one thread, and much of writing waits for the disk.
        with ThreadPoolExecutor(1) as aside:
            summing_up = aside.submit(summary_of, result, flags)
            write_tables(tables)
            with stage("Scoring"):
                summary = summing_up.result()
        # The state goes last: until it is saved, the job can simply be run again.
        if flags.state:
            result.save(flags.state)
    show(summary, flags)
    return ALERTED if flags.strict and result.alerts else 0


def _combine(flags: Namespace) -> Result:
    saved = load(flags.state) if flags.state and Path(flags.state).exists() else None
    if flags.state and saved is None:
        alert("new_state", f"There was no state {flags.state!r}, so a new job has started.")
    keys = [*(flags.series or ()), *(flags.pool or ())]
    keys += () if saved is None else (*saved.settings.series, *saved.settings.pool)
    forecasts, truth = read_forecasts(flags, keys)
    retract = None if flags.retract is None else read_input(flags, flags.retract, keys)
    with stage("Combining"):
        result = combine(
            forecasts,
            flags.target,
            truth=truth,
            retract=retract,
            resume=saved,
            keep_weights=bool(flags.weights or flags.report or flags.state),
            **library_options(flags),
        )
    if flags.state and not result.settings.time:
        raise HedgerowError(
            "--state needs a time column (--time). Without one, a row that is sent again cannot "
            "be recognised, and would be learned twice."
        )
    return result


def _tables(result: Result, flags: Namespace) -> dict[str, pl.DataFrame]:
    """The tables to write, by path."""

    def completed(table: pl.DataFrame, columns: list[str], path: str) -> dict[str, pl.DataFrame]:
        return {path: with_earlier_values(table, columns, path, result, flags.time_format)}

    tables = {}
    if flags.output and result.settings.hub:
        tables[flags.output] = with_earlier_tasks(result.table, flags.output, result)
    elif flags.output:
        tables |= completed(result.table, [*result._scored.columns, OUTPUT], flags.output)
    if flags.weights:
        columns = [*result.experts, OFFSET]
        tables |= completed(result.weight_table, columns, flags.weights)
    if flags.evaluate:
        tables[flags.evaluate] = result.evaluate(by=flags.by or None)
    return tables
