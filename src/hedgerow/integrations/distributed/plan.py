"""What the driver decides, from a table's schema alone, so that all partitions agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

import polars as pl
import pyarrow as pa

from hedgerow._job.inputs import expert_names
from hedgerow._job.job import Job
from hedgerow._job.opening import open_job
from hedgerow._job.settings import Settings
from hedgerow._util.names import OUTPUT
from hedgerow.alerts import collecting
from hedgerow.errors import HedgerowError
from hedgerow.tables.batches import batch_from_table
from hedgerow.tables.choosing import EXCLUDED, doubtful_quantiles
from hedgerow.tables.columns import class_labels, parse_columns
from hedgerow.tables.experts import why_not_experts
from hedgerow.tables.frames import TEXT, Frame
from hedgerow.tables.hubs.columns import is_hub
from hedgerow.tables.request import Request
from hedgerow.tables.roles import columns_in, find_roles
from hedgerow.tables.settling import as_polars
from hedgerow.tables.sources import as_one
from hedgerow.tables.widening import long_layout
from hedgerow.tables.zones import check_zone

_LABEL_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


@dataclass(frozen=True)
class Plan:
    """All that a partition needs besides its rows and their pools' state."""

    job: Job
    """The settings and experts, without any series."""
    keys: tuple[str, ...]
    """The table's columns that name the pool."""
    places: tuple[str, ...]
    """The table's columns that identify a row."""
    time_format: str | None
    options: Mapping[str, Any]
    left_out: Mapping[str, str]
    guessed: tuple[str, ...]
    """The columns that were taken or left out on their name and type alone."""
    doubtful: tuple[tuple[str, ...], ...]
    """Columns such as `a_0.1` and `a_0.9`, which were taken for one model's quantiles."""
    retract: pl.DataFrame | None
    token: str = field(default_factory=lambda: uuid4().hex)

    def __dask_tokenize__(self) -> str:
        """Dask names tasks after their arguments, and cannot hash a user's rule or loss."""
        return self.token

    def forecast_schema(self) -> pa.Schema:
        """The columns that `Result.table` adds."""
        settings = self.job.settings
        if settings.loss.on_votes:
            return pa.schema([(OUTPUT, _LABEL_TYPES[type(self.job.labels[0])])])
        return pa.schema((name, pa.float64()) for name in settings.output_names)


def make_plan(empty: Frame, request: Request, options: Mapping[str, Any], kind: str) -> Plan:
    """Plan a run on tables with the columns of `empty`. `kind` names the engine, for messages."""
    saved = request.saved
    _refuse_other_layouts(empty, request, kind)
    named = None if request.experts is None else expert_names(request.experts)
    earlier = [*saved.ignored, *saved.experts] if saved else []
    spoken_for = [*(named or ()), *earlier]
    given = find_roles(empty, request.given, saved.settings if saved else None, spoken_for)
    classes = given.pop("classes", None)
    settings = open_job(saved and saved.copy(), given).settings
    labels: list[Any] = []
    if settings.loss.on_votes:
        labels = saved.labels if saved else _labels(empty, settings, classes, kind)
    elif classes:
        given["classes"] = classes
    taken = {*map(empty.find, columns_in(vars(settings))), *earlier}
    if long := long_layout(empty, (), {*filter(None, taken), *(named or ())}):
        raise HedgerowError(
            f"On {kind}, each expert needs a column: pivot on {long.names[0]!r} first."
        )
    _check_grouping(settings, kind)
    given["pool"] = settings.pool or settings.series
    probe = _probe(empty, settings, labels, None if named else saved.experts if saved else [])
    time_format = request.time_format or (saved.time_format if saved else _implied(empty, settings))
    # The made-up rows have no real times to put in a zone, and nothing to raise an alert about.
    zone = check_zone(settings.timezone)
    given.pop("timezone", None)
    if saved:
        saved.settings = replace(saved.settings, timezone=None)
    with collecting() as alerts:
        before = len(alerts)
        job, batch = batch_from_table(
            Frame(probe), None, saved, given,
            experts=named, exclude=request.exclude, prior=request.prior,
        )  # fmt: skip
        del alerts[before:]
    job.settings = settings = replace(job.settings, timezone=zone)
    job.time_format = time_format
    guessed = [] if named else [name for name in probe.columns if name not in taken]
    by_value = why_not_experts(Frame(probe), guessed, None, False)
    guessed = [name for name in guessed if name not in batch.left_out or name in by_value]
    guessed = [name for name in guessed if batch.left_out.get(name) != EXCLUDED]
    columns = parse_columns([n for n in guessed if n not in batch.left_out], bool(settings.classes))
    keys = [*settings.pool, *settings.series]
    roles = (*settings.pool, *settings.series, settings.issued or "", *settings.time)
    return Plan(
        job=job,
        keys=tuple(empty.require(name, "pool") for name in settings.pool),
        places=tuple(filter(None, dict.fromkeys(map(empty.find, filter(None, roles))))),
        time_format=request.time_format,
        options=options,
        left_out=batch.left_out,
        guessed=tuple(guessed),
        doubtful=tuple(map(tuple, doubtful_quantiles(columns, earlier).values())),
        retract=None
        if request.retract is None
        else as_polars(as_one(request.retract, keys, "retract"), keys),
    )


def _refuse_other_layouts(empty: Frame, request: Request, kind: str) -> None:
    if request.outcomes is not None or request.truth is not None:
        raise HedgerowError(f"On {kind}, the outcomes must be a column: join them to the table.")
    if type(request.retract).__module__.partition(".")[0] in ("pyspark", "dask"):
        raise HedgerowError(f"On {kind}, retract is a small local table: collect it first.")
    if request.awake is not None:
        raise HedgerowError(f"{kind} rows have no order for awake to follow. Leave cells empty.")
    if is_hub(empty.names):
        raise HedgerowError(f"Hub tables are not combined on {kind}. Pass a local dataframe.")


def _check_grouping(settings: Settings, kind: str) -> None:
    if not settings.time:
        raise HedgerowError(
            f"{kind} keeps no order of rows, so they need a time column: name it as `time`."
        )
    if settings.pool:
        return
    alone = f"pool={list(settings.series)!r}" if settings.series else "pool= the series' column"
    if settings.rule.pooled or not settings.series:
        reason = f"{settings.rule.name} learns across series, so it" if settings.series else "It"
        raise HedgerowError(
            f"combine needs `pool` on {kind}. {reason} would run the whole table in one task. Name "
            "a column that groups related series, as in pool='region', or let each series learn "
            f"alone with {alone}. A column with one value makes one pool, if that fits in memory."
        )
    spans = (settings.block, 1), (settings.delay, 0)
    if any(isinstance(span, int) and span != default for span, default in spans):
        raise HedgerowError(
            "A block or delay given as a count follows the times of the whole pool, which no one "
            f"{kind} task sees. Count each series' own times with {alone}, name a wider pool, or "
            "give a duration such as '1d'."
        )


def _implied(empty: Frame, settings: Settings) -> str | None:
    """Left to itself, a partition whose fractional times are all whole would read integers."""
    first, *others = (empty[empty.require(name, "time")] for name in settings.time)
    return "decimal" if first.dtype.is_float() and not others else None


def _labels(
    empty: Frame, settings: Settings, classes: Sequence[str] | None, kind: str
) -> list[Any]:
    """The two votes, which a partition cannot be left to discover: it may meet only one."""
    dtype = empty[empty.require(settings.target, "outcome")].dtype
    if dtype == pl.Boolean:
        return [True, False]
    if classes is None and dtype.is_numeric():
        classes = "1", "0"
    labels = pl.Series(classes or [], dtype=pl.String)
    labels = labels.cast(pl.Float64 if dtype.is_float() else dtype, strict=False)
    if len(labels) != 2 or labels.has_nulls():
        raise HedgerowError(f"On {kind}, name the two votes, as in classes=['spam', 'ham'].")
    return labels.to_list()


def _probe(
    empty: Frame, settings: Settings, labels: list[Any], known: Sequence[str] | None
) -> pl.DataFrame:
    """Two made-up rows, from which the usual reading of a table picks the experts by their types.

    Text counts as an expert's only if it is `known` to be, or `known` is None: the caller chose.
    """
    roles = set(map(empty.find, columns_in(vars(settings))))
    target, columns = empty.find(settings.target), []
    limits = {empty.find(n) for n in (settings.floor, settings.cap) if isinstance(n, str)}
    parsed = parse_columns(empty.names, bool(class_labels(empty.names)))
    for name, expert in zip(empty.names, parsed.experts, strict=True):
        dtype = empty[name].dtype
        text, experts = dtype in TEXT, {name, expert}
        cells: list[Any] = [None, None]
        if name in limits:
            dtype = pl.Float64()
        elif name in roles and name != target:
            cells, dtype = [1, 1], pl.Int64()
        elif name in empty.index and name != target:
            continue
        elif labels and (text or dtype.is_numeric() or dtype == pl.Boolean):
            alike = text == isinstance(labels[0], str)
            columns.append(pl.Series(name, labels if alike else ["a", "b"] if text else [2, 3]))
            continue
        elif text and name != target and known is not None and experts.isdisjoint(known):
            cells, dtype = ["a", "b"], pl.String()
        elif dtype.is_numeric() and name != target:
            cells, dtype = [1, 1], pl.Int64()
        columns.append(pl.Series(name, cells, dtype))
    return pl.DataFrame(columns)
