"""Forecasts and outcomes in, one forecast out, for a whole table."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from importlib import import_module
from typing import Any

from hedgerow._api.combiner import Combiner
from hedgerow._api.result import Result
from hedgerow._engine.workers import using_threads
from hedgerow._job.advance import advance
from hedgerow._job.arrays import add_inputs, batch_from_arrays
from hedgerow._job.catalogue import RuleLike
from hedgerow._job.inputs import are_tables, is_path, is_table
from hedgerow._job.job import Job
from hedgerow._job.row_inputs import context_of_arrays
from hedgerow._job.settings import read_settings
from hedgerow._job.storage import load_job
from hedgerow._util.atomic import PathLike
from hedgerow._util.checks import whole
from hedgerow.alerts import collecting
from hedgerow.errors import HedgerowError
from hedgerow.losses import BaseLoss

Names = str | Sequence[str]
Length = int | str | timedelta
_ENGINES = {"pyspark": "spark", "dask": "dask"}


def combine(
    forecasts: Any = None,
    y: Any = None,
    *,
    rule: RuleLike | None = None,
    loss: str | BaseLoss | None = None,
    experts: Sequence[Any] | None = None,
    exclude: Names | None = None,
    time: Names | None = None,
    series: Names | None = None,
    pool: Names | None = None,
    issued: str | None = None,
    known: Length | None = None,
    block: Length | None = None,
    delay: Length | None = None,
    timezone: str | None = None,
    context: Any = None,
    floor: Any = None,
    cap: Any = None,
    retract: Any = None,
    resume: PathLike | Result | Combiner | None = None,
    window: Length | None = None,
    reissue: bool = False,
    prior: Sequence[float] | Mapping[str, float] | None = None,
    discount: float | None = None,
    gradient: bool | None = None,
    seed: int | None = None,
    level: float | Sequence[float] | None = None,
    quantiles: Sequence[float] | None = None,
    classes: Sequence[Any] | None = None,
    truth: Any = None,
    awake: Any = None,
    time_format: str | None = None,
    keep_weights: bool = True,
    threads: int | None = None,
) -> Result:
    """Combine experts' forecasts into one, using only the outcomes known when each was issued.

    A setting left as None takes its saved value on a resume, and otherwise the default below.

    Args:
        forecasts: a pandas, polars or Arrow table, or a file; a list of them, or a dict with one
            for each model; or an array (rows, experts) or (rows, experts, levels or classes). An
            empty cell is an expert asleep. A Spark or Dask dataframe gives a lazy result, with
            `table`, `weight_table`, `scores`, `alerts`, `state` and `save`. Leave it out to send a
            running job only `truth` or `retract`.
        y: the outcomes, or the name of their column ("y"). An empty one is not yet known.
        rule: a rule or its name; by default `Auto()`.
        loss: "square" (default), "absolute", "percentage", "pinball:quantile=0.9", "log", "brier",
            "zero_one", or a `Loss`.
        experts: the experts' columns (by default all other numeric ones), or names for an array's.
        exclude: experts to leave out, by name or by a pattern such as `FluSight-*`.
        time: the column(s) of the time that a row forecasts ("time", "ds", or the one with dates).
        series: the column(s) that tell series apart ("series" or "unique_id").
        pool: the column(s) that group series for `Auto` to learn across; by default one pool.
        issued: the column of each row's issue time ("cutoff").
        known: when an outcome becomes known: a column, or a duration after its time.
        block: how many steps, or what duration such as "1d", are issued together (1).
        delay: how many earlier blocks, or what duration, are still unsettled then (0).
        timezone: the zone whose calendar `block="1d"` and other durations follow. For UTC times
            that do not say so, write "UTC to Europe/Paris".
        context: the columns that are known when a row is issued, such as a weather forecast or a
            holiday; beside arrays, an array (rows, columns) or a table.
        floor, cap: limits for the forecast and every interval's end: a number or a column; beside
            arrays, a number or one for each row.
        retract: a table of the series and times whose outcomes are withdrawn.
        resume: a state file, `Result` or `Combiner` to go on from. It is left unchanged.
        window: how many steps, or what duration, the state remembers.
        reissue: combine a changed row again, if its outcome is still to come.
        prior: positive starting weights, in order or by name.
        discount: in (0, 1]; what the rule keeps of its past after each round (1).
        gradient: whether to learn from the loss's gradient, and so compete with the best mix.
        seed: draw votes from the weights, instead of taking their majority.
        level: percentages such as [80, 95], for intervals around a point forecast.
        quantiles: the levels along an array's last axis, or those to take from a table.
        classes: the labels along an array's last axis (0, 1, ...).
        truth: a second table that holds the outcomes, or a list of them.
        awake: an array (rows, experts), or a table, of degrees in [0, 1], for half-awake experts.
        time_format: how times written as text are to be read, as for `strptime`.
        keep_weights: False saves the memory of the (rows, experts) weights.
        threads: how many to use; by default one for each processor, on large inputs.

    Example:
        >>> import polars as pl
        >>> import hedgerow as hr
        >>> table = pl.DataFrame({"y": [10.0, 10.0, None], "a": [10.0] * 3, "b": [14.0] * 3})
        >>> first, _, last = hr.combine(table).table["hedgerow"]
        >>> first, last < first
        (12.0, True)
    """
    named = isinstance(y, (str, int))
    engine = _engine_of(type(forecasts))
    if forecasts is None and (resume is None or (truth is None and retract is None)):
        raise HedgerowError(
            "There are no forecasts. Only a resume with truth or retract needs none."
        )
    has_columns = engine or forecasts is None or are_tables(forecasts)
    beside = {} if has_columns or context is None else context_of_arrays(context)
    given = read_settings(
        {
            "rule": rule, "loss": loss, "gradient": gradient, "discount": discount, "seed": seed,
            "level": level, "quantiles": quantiles, "classes": classes,
            "block": block, "delay": delay, "window": window,
            "target": y if named else None, "time": time, "series": series, "pool": pool,
            "issued": issued, "known" if isinstance(known, str) else "lag": known,
            "timezone": timezone, "context": [*beside] or context,
            "floor": None if _is_by_row(floor) else floor, "cap": None if _is_by_row(cap) else cap,
        }
    )  # fmt: skip
    saved = None if resume is None or engine else _saved_job(resume, loss)
    options: dict[str, Any] = {"keep_weights": keep_weights, "reissue": reissue}
    threads = None if threads is None else whole("threads", threads, least=1)
    excluded = (exclude,) if isinstance(exclude, str) else tuple(map(str, exclude or ()))
    timed = block is not None or delay is not None
    if not has_columns:
        if truth is not None or retract is not None:
            name = "retract" if truth is None else "truth"
            raise HedgerowError(f"{name} is matched by columns, so the forecasts must be a table.")
        with using_threads(threads), collecting() as alerts:
            job, batch = batch_from_arrays(forecasts, y, saved, given, experts, prior, excluded)
            if is_table(awake):
                from hedgerow.tables.awake import in_order_of

                awake = in_order_of(job.experts, awake, None)
            add_inputs(job, batch, awake, beside, floor, cap)
            run = advance(job, batch, **options)
        run.batch.alerts += alerts
        return Result(run, timed=timed)

    from hedgerow.tables.combining import combine_table
    from hedgerow.tables.request import Request

    outcomes = None if named else y
    request = Request(
        outcomes, saved, given, experts, prior, truth, awake, time_format, retract, excluded
    )
    if _is_by_row(floor) or _is_by_row(cap):
        raise HedgerowError("Beside a table, floor and cap are each a number or a column's name.")
    if engine:
        lazily = import_module(f"hedgerow.integrations.{engine}").combine
        return lazily(forecasts, request, resume, options | {"threads": threads or 1})  # type: ignore[no-any-return]
    with using_threads(threads), collecting() as alerts:
        run, frame, render = combine_table(forecasts, request, options)
    run.batch.alerts += alerts
    return Result(run, frame, render, timed=timed)


def _is_by_row(limit: Any) -> bool:
    return hasattr(limit, "__len__") and not isinstance(limit, str)


def _engine_of(kind: type) -> str | None:
    """The integration that runs a distributed dataframe, told without importing its library."""
    if kind.__name__ != "DataFrame":
        return None
    return _ENGINES.get(kind.__module__.partition(".")[0])


def _saved_job(resume: PathLike | Result | Combiner, loss: str | BaseLoss | None) -> Job:
    if isinstance(resume, Combiner):
        return resume.job  # already a copy
    if isinstance(resume, Result):
        return resume._scored.job.copy()
    if not is_path(resume):
        raise HedgerowError(f"resume takes a path, a Result or a Combiner, not {resume!r}.")
    return load_job(resume, loss)
