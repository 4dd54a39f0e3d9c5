"""The experts over time: who held the weight, and who was awake."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize, PowerNorm
from matplotlib.ticker import PercentFormatter

from hedgerow._util.arrays import Floats
from hedgerow._util.plurals import counted
from hedgerow.errors import HedgerowError
from hedgerow.report import canvas
from hedgerow.report.canvas import GREEN, GREY, ORANGE, PALE, PALETTE
from hedgerow.report.lettering import caption
from hedgerow.report.periods import Periods, periods_of
from hedgerow.report.view import View

_MOST_PERIODS = 240
_MOST_NAMES = 40
_MOST_BARS = 15
_SHADES = LinearSegmentedColormap.from_list("hedgerow", ["#f3f5f4", "#69b9a0", "#07523f"])


def draw_weights(ax: Axes, view: View, series: int | None = None) -> None:
    """Layers if a few experts hold the weight, a map if many do, and lines if it has signs."""
    if view.weights is None and series is not None and view.is_panel:
        raise HedgerowError("The weights were not kept: leave keep_weights on to see a series'.")
    rows, width = view.rows_of(series), len(view.experts)
    if view.weights is None or not len(rows):
        _draw_latest_weights(ax, view)
        return
    periods = periods_of(view, rows, _MOST_PERIODS, width)
    weights = periods.means(view.weights, width)
    held = np.nansum(np.abs(weights), axis=0)
    if not held.any():
        canvas.say(ax, "No expert has been given weight.")
        return
    heavy = np.argsort(-held, kind="stable")[: min(len(PALETTE), np.count_nonzero(held))]
    names = [caption(view.experts[index]) for index in heavy]
    title = "Weights" if series is not None or not view.is_panel else "Weights across all series"
    title = canvas.titled(view, title + periods.averaging, series)
    others = np.count_nonzero(held) - len(heavy)
    if (weights < -1e-9).any() or (weights.sum(axis=1) > 1 + 1e-6).any():
        lines = [
            canvas.curve(ax, periods, weights[:, index], color)
            for index, color in zip(heavy, PALETTE, strict=False)
        ]
        ax.axhline(0, color=GREY, linewidth=0.8)
        shown = f"; the {len(heavy)} largest of {width:,}" if others else ""
        canvas.along_time(ax, view, periods, title + shown)
        canvas.add_key(ax, list(zip(lines, names, strict=True)), beside=True)
        return
    if held[heavy].sum() < held.sum() / 2:
        norm = PowerNorm(0.5, 0, np.nanmax(weights))
        _draw_map(ax, view, periods, weights, norm, title, "weight")
        return
    layers = list(weights.T[heavy])
    if others:
        layers.append(weights.sum(axis=1) - sum(layers))
        names.append(counted(int(others), "other"))
    tops = np.cumsum([np.zeros(len(weights)), *layers], axis=0).repeat(2, axis=1)
    places = periods.edges.repeat(2)[1:-1]
    fills = [
        ax.fill_between(places, low, high, color=color, linewidth=0)
        for low, high, color in zip(tops, tops[1:], (*PALETTE, PALE), strict=False)
    ]
    canvas.along_time(ax, view, periods, title)
    ax.set_ylim(0, 1)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    canvas.add_key(ax, list(zip(fills, names, strict=True))[::-1], beside=True)


def _draw_latest_weights(ax: Axes, view: View) -> None:
    names = list(view.summary["weights"])[:_MOST_BARS]
    weights = [view.summary["weights"][name] or 0.0 for name in names]
    colors = [ORANGE if weight < 0 else GREEN for weight in weights]
    bars = ax.barh(range(len(names)), weights, 0.68, color=colors)
    ax.bar_label(bars, [f"{weight:.1%}" for weight in weights], padding=4, **canvas.NOTE)
    shown = f"; the {len(names)} largest" if len(names) < len(view.experts) else ""
    canvas.dress(ax, f"Weights now{shown}", grid="x")
    canvas.name_rows(ax, names)
    ax.margins(x=0.12)
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def draw_awake(ax: Axes, view: View, series: int | None = None) -> None:
    rows, width = view.rows_of(series), len(view.experts)
    if not len(rows):
        canvas.say(ax, "No rows to show.")
        return
    periods = periods_of(view, rows, _MOST_PERIODS, width)
    awake = periods.means(lambda some: 1.0 - np.isnan(view.values(some)), width)
    title = canvas.titled(view, f"Who answered{periods.averaging}", series)
    label = f"share of {view.row_noun}s answered"
    _draw_map(ax, view, periods, awake, Normalize(0, 1), title, label)


def _draw_map(
    ax: Axes, view: View, periods: Periods, shares: Floats, norm: Normalize, title: str, label: str
) -> None:
    """A row for each expert, in order of arrival and then of departure."""
    active, width = shares > 0, len(view.experts)
    order = np.lexsort([-active[::-1].argmax(axis=0), active.argmax(axis=0), ~active.any(axis=0)])
    image = ax.pcolorfast(
        periods.edges, np.arange(width + 1) - 0.5, shares.T[order], cmap=_SHADES, norm=norm
    )
    named, names = width <= _MOST_NAMES, [view.experts[index] for index in order]
    canvas.along_time(ax, view, periods, title, "" if named else f"{width:,} experts, by arrival")
    ax.grid(False)
    if named:
        canvas.name_rows(ax, names)
        ax.hlines(np.arange(width - 1) + 0.5, *periods.edges[[0, -1]], color="white", linewidth=1.5)
    else:
        canvas.name_rows(ax, names, _darkest_apart(np.nansum(shares, axis=0)[order]))
        ax.tick_params(axis="y", length=4)
    canvas.make_room(ax, max(width, 7) if named else 18, 0.2)
    scale = ax.figure.colorbar(image, cax=ax.inset_axes((1.015, 0, 0.015, 1)))
    scale.set_label(label, fontsize=9)
    scale.ax.yaxis.set_major_formatter(PercentFormatter(1))
    scale.ax.tick_params(labelsize=9, length=0)
    scale.ax.spines[:].set_visible(False)


def _darkest_apart(totals: Floats) -> list[int]:
    """The rows with the largest totals, as far as their names do not overlap."""
    chosen: list[int] = []
    for row in np.argsort(-totals, kind="stable")[:_MOST_BARS].tolist():
        if all(abs(row - other) > len(totals) / 22 for other in chosen):
            chosen.append(row)
    return sorted(chosen)
