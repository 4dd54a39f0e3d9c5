"""Combine one round with given weights: for samples, and for tasks that no outcome has taught."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from hedgerow._util.arrays import Flags, Floats, Ticks
from hedgerow.alerts import alert
from hedgerow.tables.hubs.columns import END_COLUMNS, HORIZON, MODEL, OUTPUT_ID, VALUE
from hedgerow.tables.hubs.config import ModelTask
from hedgerow.tables.hubs.tasks import Hub, describe_task
from hedgerow.tables.long import group_rows

Weights = Mapping[str, float]
"""By model, as a multiple of an equal share. A model that is not listed has 1."""

# A model is set aside at this many times the others' size. One other model alone proves less.
_SUSPECT_AMONG_MANY, _SUSPECT_AMONG_TWO = 100, 1e5
# Keeps a task that only distrusted models forecast from having no weight at all.
_LEAST_WEIGHT = 1e-9
_UNIT, _PATH, _STEP = "hedgerow unit", "hedgerow path", "hedgerow step"


def _weights_of(weights: Weights, models: Sequence[str]) -> Floats:
    return np.maximum([weights.get(name, 1.0) for name in models], _LEAST_WEIGHT)


def _sane(
    lows: Floats, highs: Floats, minimum: float, models: Sequence[str], tasks: pl.DataFrame
) -> Flags:
    """By task and model: whether there are values, and of a size that can be meant."""
    sizes = np.fmax(abs(lows), abs(highs))
    ranked = np.sort(np.where(sizes > 0, sizes, np.nan), axis=1)
    count = (sizes > 0).sum(axis=1, keepdims=True)
    usual = np.take_along_axis(ranked, np.maximum(count - 1, 0) // 2, axis=1)
    factor = np.where(count > 2, _SUSPECT_AMONG_MANY, _SUSPECT_AMONG_TWO)
    placeholder = (highs < minimum) & (highs >= minimum).any(axis=1, keepdims=True)
    suspect = (sizes > factor * usual) | placeholder
    for model in np.flatnonzero(suspect.any(axis=0)).tolist():
        task = int(suspect[:, model].argmax())
        value = max(lows[task, model], highs[task, model], key=abs)
        alert(
            "suspect_forecast",
            f"Set aside model {models[model]!r} in {suspect[:, model].sum():,} of its tasks: its "
            f"{value:g} for {describe_task(tasks, task)} cannot be meant.",
            expert=models[model],
        )
    return np.asarray(~np.isnan(sizes) & ~suspect)


def weighted_mean(hub: Hub, weights: Weights, minimum: float) -> Floats:
    """By task and id. Quantiles are averaged level by level, and probabilities class by class."""
    values = hub.forecasts
    shares = _weights_of(weights, hub.models) * ~np.isnan(values)
    if hub.output_type not in ("pmf", "cdf"):
        lows, highs = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        shares *= _sane(lows, highs, minimum, hub.models, hub.tasks)[:, None]
    with np.errstate(invalid="ignore"):
        means = np.asarray((shares * np.nan_to_num(values)).sum(axis=2) / shares.sum(axis=2))
    if hub.output_type in ("quantile", "cdf"):
        # Where a model lacks levels, the averages can cross.
        given, ascending = ~np.isnan(means), np.sort(means, axis=1)
        means[given] = ascending[~np.isnan(ascending)]
    return means


def pooled_samples(rows: pl.DataFrame, task: ModelTask, weights: Weights) -> pl.DataFrame:
    """Whole trajectories of the models, from each in proportion to its weight, numbered from 0.

    A trajectory is a model's rows with one sample id, within one compound task. Nothing is random.
    """
    output, ids = task.outputs["sample"], [*task.ids]
    derived = {*task.derived, *(END_COLUMNS if HORIZON in ids else ())}
    free = [name for name in ids if name not in derived]
    compound = output.sampling.get("compound_taskid_set") or _compound_ids(rows, free)
    compound = [name for name in free if name.lower() in map(str.lower, compound)]
    rows = rows.drop_nulls(VALUE).drop_nans(VALUE).sort(*ids, MODEL, OUTPUT_ID)
    rows = rows.with_columns(
        _numbered(rows, compound).alias(_UNIT),
        _numbered(rows, [*compound, MODEL, OUTPUT_ID]).alias(_PATH),
        _numbered(rows, [name for name in free if name not in compound]).alias(_STEP),
    )
    if not rows.is_empty():
        rows = _of_one_shape(rows.unique([_PATH, _STEP], keep="first", maintain_order=True))
        drawn = _draw(rows, compound, output.sampling, output.minimum, weights)
        rows = drawn.join(rows.drop(OUTPUT_ID), _PATH, maintain_order="left_right")
    return rows.drop(_UNIT, _PATH, _STEP, MODEL)


def _numbered(rows: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    if not names or rows.is_empty():
        return pl.zeros(len(rows), pl.UInt32, eager=True)
    return pl.Series(group_rows(rows.select(names)).codes)


def _compound_ids(rows: pl.DataFrame, ids: Sequence[str]) -> list[str]:
    """For a hub that does not say: the ids along which not every model's samples run."""
    samples = rows.group_by(MODEL, OUTPUT_ID).agg(pl.col(ids).n_unique())
    longest = samples.group_by(MODEL).agg(pl.col(ids).max())
    # Models that cover different places cannot share samples that run across places.
    return [
        name
        for name in ids
        if (longest[name] == 1).any()
        or (name not in (HORIZON, *END_COLUMNS) and longest[name].n_unique() > 1)
    ]


def _of_one_shape(rows: pl.DataFrame) -> pl.DataFrame:
    """A hub wants all samples to cover the same steps. Keep the steps that lose the fewest rows."""
    covers = np.zeros((rows[_PATH].n_unique(), rows[_STEP].n_unique()), bool)
    path, step = rows[_PATH].to_numpy(), rows[_STEP].to_numpy()
    covers[path, step] = True
    shapes = covers[group_rows(pl.DataFrame(np.packbits(covers, axis=1), orient="row")).first]
    fits = [np.asarray(covers[:, shape].all(axis=1)) for shape in shapes]
    best = np.argmax([fit.sum() * shape.sum() for fit, shape in zip(fits, shapes, strict=True)])
    return rows.filter(pl.Series(fits[best][path] & shapes[best][step]))


def _draw(
    rows: pl.DataFrame,
    compound: Sequence[str],
    sampling: Mapping[str, int],
    minimum: float,
    weights: Weights,
) -> pl.DataFrame:
    """The trajectory behind each new sample id."""
    value = pl.col(VALUE)
    paths = rows.group_by(_UNIT, MODEL, _PATH).agg(value.sum(), low=value.min(), high=value.max())
    paths = paths.sort(_UNIT, MODEL, VALUE, _PATH)
    units = rows.unique(_UNIT, keep="first").sort(_UNIT)
    models = paths[MODEL].unique().sort().to_list()
    cell = tuple((paths[name].rank("dense") - 1).to_numpy() for name in (_UNIT, MODEL))
    held = np.zeros((len(units), len(models)), np.int64)
    lows, highs = np.full((2, *held.shape), np.nan)
    np.add.at(held, cell, 1)
    np.fmin.at(lows, cell, paths["low"].to_numpy())
    np.fmax.at(highs, cell, paths["high"].to_numpy())

    sane = _sane(lows, highs, minimum, models, units.select(compound or [MODEL]))
    shares = np.cumsum(_weights_of(weights, models) * sane, axis=1)
    limits = sampling.get("min_samples_per_task", 1), sampling.get("max_samples_per_task")
    total = (held * sane).max(axis=1, keepdims=True).clip(*limits)
    # Rounding the running total gives each model its share to within one, and the exact total.
    taken = np.diff(np.round(total * shares / shares[:, -1:]), axis=1, prepend=0).astype(np.int64)
    return _evenly(paths[_PATH], held.ravel(), taken.ravel()).to_frame().with_row_index(OUTPUT_ID)


def _evenly(ordered: pl.Series, held: Ticks, taken: Ticks) -> pl.Series:
    """From each run of `held` trajectories, `taken` at even steps from lowest to highest."""
    source = np.repeat(np.arange(len(taken)), taken)
    turn = np.arange(len(source)) - (np.cumsum(taken) - taken)[source]
    rank = (2 * turn + 1) * held[source] // (2 * taken[source])
    return ordered.gather((np.cumsum(held) - held)[source] + rank)
