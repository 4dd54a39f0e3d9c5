"""Where and why it went well: loss over time and by group, calibration, and the correction."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hedgerow._engine.rows import CATEGORY, CAUSES, NUMBER
from hedgerow._util.arrays import Floats, Ticks
from hedgerow._util.names import OUTPUT
from hedgerow.report import canvas
from hedgerow.report.breakdowns import Breakdown, compared_losses
from hedgerow.report.canvas import GREEN, GREY, ORANGE
from hedgerow.report.lettering import caption
from hedgerow.report.periods import periods_of
from hedgerow.report.view import View
from hedgerow.report.words import number

_COLORS = (GREEN, GREY, ORANGE)
_MOST_BARS, _MOST_TICKS = 15, 10
# Tenths of the rows, with the extremes apart, since that is where effects lie.
_EDGES = (0, 0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)


def draw_loss_over_time(ax: Axes, view: View, relative: bool = False) -> None:
    """With `relative`, a stretch of huge losses does not flatten the rest."""
    losses = compared_losses(view)
    rows = view.order[~np.isnan(losses[OUTPUT][view.order])]
    periods = periods_of(view, rows, 30 if relative else 60)
    means = {label: periods.mean(each) for label, each in losses.items()}
    plain = np.where(means[view.plain_name] > 0, means[view.plain_name], np.nan) if relative else 1
    key = [
        (canvas.curve(ax, periods, each / plain, color), caption(label))
        for (label, each), color in zip(means.items(), _COLORS, strict=False)
    ]
    ax.lines[0].set(zorder=3, linewidth=1.8)
    title = "Loss as a multiple of each series' usual" if view.by_series else "Loss"
    title = f"Loss relative to the {view.plain_name}'s" if relative else title
    canvas.along_time(ax, view, periods, title + periods.averaging)
    _from_zero(ax)
    canvas.add_key(ax, key)


def draw_breakdown(ax: Axes, view: View, breakdown: Breakdown) -> None:
    key, count = [], len(breakdown.labels)
    for (label, means), color in zip(breakdown.losses.items(), _COLORS, strict=False):
        [line] = ax.plot(means, color=color, linewidth=1.4, marker="o", ms=3 * (count <= 60))
        key.append((line, caption(label)))
    ax.lines[0].set(zorder=3, linewidth=1.8)
    what = f"Loss relative to the {view.plain_name}'s" if view.by_series else "Mean loss"
    canvas.dress(ax, f"{what}, by {breakdown.name}", x=breakdown.name)
    step = -(-count // _MOST_TICKS)
    ax.set_xticks(range(0, count, step), breakdown.labels[::step])
    _from_zero(ax)
    canvas.add_key(ax, key)


def _from_zero(ax: Axes) -> None:
    if ax.dataLim.y0 >= 0:
        ax.set_ylim(0, 1.08 * ax.dataLim.y1 or 1)
    ax.yaxis.set_major_formatter(canvas.plain_numbers())


def draw_quantile_calibration(ax: Axes, view: View) -> None:
    """How many outcomes fell below each quantile."""
    assert view.history is not None
    settings = view.history.run.job.settings
    levels, outcomes, shares = settings.quantiles or settings.ends, view.outcomes[view.order], []
    for level, ends in zip(levels, view.history.quantiles[view.order].T, strict=True):
        given = np.count_nonzero(~np.isnan(ends + outcomes)) or np.nan
        # An outcome that equals its quantile, such as 0 at night, may count on either side.
        below, at_most = (outcomes < ends).sum() / given, (outcomes <= ends).sum() / given
        shares.append(np.clip(level, below, at_most))
    key = [
        (ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)[0], "calibrated"),
        (ax.plot(levels, shares, color=GREEN, marker="o", ms=4, clip_on=False)[0], OUTPUT),
    ]
    canvas.dress(ax, "Outcomes below each quantile", x="quantile", y="share below", grid="both")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.04, 1.04))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    canvas.add_key(ax, key, beside=True)


def draw_point_calibration(ax: Axes, view: View) -> None:
    """The mean error, from the lowest forecasts to the highest."""
    [forecast] = view.lines.values()
    rows = view.order[~np.isnan(forecast + view.outcomes)[view.order]]
    _draw_means(ax, forecast[rows], (forecast - view.outcomes)[rows])
    canvas.dress(ax, "Mean error, by size of the forecast", x="forecast", y="forecast less outcome")


def _draw_means(ax: Axes, x: Floats, y: Floats) -> None:
    """The mean of `y` at each value of `x`, or in about a dozen ranges if it has many."""
    edges = np.unique(x)
    if len(edges) > 2 * len(_EDGES):
        edges = np.quantile(x, _EDGES)
    bins = np.searchsorted(edges, x, side="right")
    sizes = np.bincount(bins)
    means = [np.bincount(bins, each)[sizes > 0] / sizes[sizes > 0] for each in (x, y)]
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.plot(*means, color=GREEN, linewidth=1.4, marker="o", markersize=4)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(canvas.plain_numbers())


def effect_sizes(view: View) -> Floats:
    """How far each of the causes moved the forecast on average; empty if none was recorded."""
    causes = None if view.history is None else view.history.run.outputs.get("causes")
    if causes is None or not len(rows := _new_rows(view)):
        return np.empty(0)
    return np.asarray(np.abs(np.nan_to_num(causes[rows])).mean(axis=0))


def _new_rows(view: View) -> Ticks:
    return np.extract(view.order < view.summary["rows"], view.order)


def draw_effects(ax: Axes, view: View) -> None:
    assert view.history is not None
    sizes, names = effect_sizes(view), [*CAUSES, *view.history.run.job.context]
    shown = [i for i in np.argsort(-sizes, kind="stable") if sizes[i] or i >= len(CAUSES)]
    shown = shown[:_MOST_BARS]
    colors = [GREY if index < len(CAUSES) else GREEN for index in shown]
    _draw_bars(ax, [names[index] for index in shown], sizes[shown], colors)
    canvas.dress(ax, "How far each cause moved the forecast, on average", grid="x")


def draw_context_effect(ax: Axes, view: View, column: int) -> None:
    """What a context column added to the forecast, by its value."""
    assert view.history is not None
    run, rows = view.history.run, _new_rows(view)
    name, effects = run.job.context[column], run.outputs["causes"][rows, len(CAUSES) + column]
    effects, context = np.nan_to_num(effects), run.batch.inputs["context"]
    numbers, categories = (
        context.column(component, column) if component < context.components else None
        for component in (NUMBER, CATEGORY)
    )
    if numbers is not None and np.isin(numbers[rows], (0, 1)).all():
        categories = numbers + 1  # a flag is drawn as two categories
    title = f"What {caption(name)} added to the forecast"
    if categories is not None and (given := categories[rows] > 0).any():
        _, firsts, codes, sizes = np.unique(
            categories[rows][given], return_index=True, return_inverse=True, return_counts=True
        )
        means = np.bincount(codes, effects[given]) / sizes
        shown = np.argsort(-sizes, kind="stable")[:_MOST_BARS]
        shown = shown[np.argsort(-means[shown], kind="stable")]
        labels = [view.cell(name, int(rows[given][firsts[index]])) for index in shown]
        _draw_bars(ax, labels, means[shown], [GREEN] * len(shown))
        canvas.dress(ax, title, grid="x")
    elif numbers is not None and (given := ~np.isnan(numbers[rows])).any():
        if (wild := view.history.suspects("context_marks")) is not None:
            given &= ~wild[rows, column]
        _draw_means(ax, numbers[rows][given], effects[given])
        canvas.dress(ax, title, x=caption(name))
    else:
        canvas.say(ax, "The column is empty in this run.")


def _draw_bars(ax: Axes, names: list[str], values: Floats, colors: list[str]) -> None:
    bars = ax.barh(range(len(names)), values, 0.68, color=colors)
    ax.bar_label(bars, [number(value) for value in values], padding=4, **canvas.NOTE)
    canvas.name_rows(ax, names)
    ax.margins(x=0.15)
    ax.xaxis.set_major_formatter(canvas.plain_numbers())
