"""Forecast against outcome, in the form that suits what was forecast."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from hedgerow._util.arrays import Ticks
from hedgerow._util.checks import whole
from hedgerow._util.names import OUTPUT
from hedgerow._util.plurals import counted
from hedgerow.report import canvas
from hedgerow.report.canvas import GREEN, GREY, ORANGE, PALETTE
from hedgerow.report.lettering import caption
from hedgerow.report.periods import periods_of
from hedgerow.report.standings import Standings, rank_series
from hedgerow.report.view import View
from hedgerow.report.words import percent

_MOST_POINTS = 750
_BINS = 10


def draw_forecast(ax: Axes, view: View, series: int | None = None, last: int | None = None) -> None:
    """Values of different series share no scale, so a panel shows a typical one unless told."""
    if series is None and view.is_panel and view.kind in ("values", "wealth"):
        series = typical_series(view, rank_series(view))
    rows = view.rows_of(series)
    if last is not None:
        rows = rows[view.times[rows] >= _start_of_last(view, rows, whole("last", last, least=1))]
    if not len(rows):
        canvas.say(ax, "No rows to show.")
        return
    _DRAWERS[view.kind](ax, view, rows, series)
    if last is not None and (title := ax.get_title("left")):
        canvas.entitle(ax, f"{title}; the last {counted(last, 'time')}")


def typical_series(view: View, standings: Standings) -> int:
    """The middle one of the series' ranking, or without scores the longest."""
    if ranked := standings.ranked:
        return ranked[len(ranked) // 2].index
    return int(np.bincount(view.series_of_row[view.order], minlength=1).argmax())


def _start_of_last(view: View, rows: Ticks, last: int) -> float:
    return float(np.unique(view.times[rows])[-last:].min(initial=np.inf))


def _draw_values(ax: Axes, view: View, rows: Ticks, series: int | None) -> None:
    [(label, forecast)] = view.lines.items()
    # Where a time was forecast more than once, the last forecast for it is drawn.
    rows = rows[np.lexsort([~np.isnan(forecast[rows]), view.times[rows]])]
    latest = rows[np.append(np.diff(view.times[rows]) != 0, True)]
    periods = periods_of(view, latest, _MOST_POINTS)
    thin = 1.0 if len(periods.centres) > 250 else 1.4
    outcomes, key = periods.mean(view.outcomes), []
    if not np.isnan(outcomes).all():
        key.append((canvas.curve(ax, periods, outcomes, canvas.ink(), thin - 0.2), "outcome"))
    key.append((canvas.curve(ax, periods, periods.mean(forecast), GREEN, thin + 0.2), label))
    for index, band in enumerate(view.bands):
        ends = periods.mean(band.low), periods.mean(band.high)
        key.append((canvas.shade(ax, periods, *ends, GREEN, 0.14 + 0.07 * index), band.label))
    if periods.length and not view.bands and len(key) > 1:
        ends = periods.reduce(np.fmin, view.outcomes), periods.reduce(np.fmax, view.outcomes)
        key.append((canvas.shade(ax, periods, *ends, GREY, 0.22), "lowest to highest outcome"))
    title = f"{'Forecast' if len(latest) == len(rows) else 'Latest forecast'} and outcome"
    title = canvas.titled(view, title + periods.averaging, series)
    targets = view.summary["columns"].get("target", [])
    target = targets[0] if len(targets) == 1 else ""
    canvas.along_time(ax, view, periods, title, caption(target))
    ax.yaxis.set_major_formatter(canvas.plain_numbers())
    canvas.add_key(ax, key)


def _draw_calibration(ax: Axes, view: View, rows: Ticks, series: int | None) -> None:
    """How often something happened, by the probability that it was given."""
    if not len(scored := _scored(view, rows)):
        _draw_probabilities(ax, view, rows, series)
        return
    outcomes = view.outcomes[scored]
    lines = [
        (label, line[scored], outcomes == code if view.labels else outcomes)
        for code, (label, line) in enumerate(view.lines.items())
    ]
    if len(lines) > len(PALETTE):
        _, said, happened = zip(*lines, strict=True)
        lines = [("all classes", np.concatenate(said), np.concatenate(happened))]
    key = [(ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)[0], "calibrated")]
    for (label, given, came), color in zip(lines, PALETTE, strict=False):
        bins = np.clip((given * _BINS).astype(int), 0, _BINS - 1)
        sizes = np.bincount(bins)
        x, y = (np.bincount(bins, each)[sizes > 0] / sizes[sizes > 0] for each in (given, came))
        areas = 12 + 220 * sizes[sizes > 0] / sizes.max()
        ax.scatter(x, y, areas, color=color, alpha=0.75, linewidths=0, zorder=3, clip_on=False)
        key.append((ax.plot(x, y, color=color, linewidth=1.4)[0], caption(label)))
    title = canvas.titled(view, "Calibration; larger dots hold more rows", series)
    canvas.dress(ax, title, x="probability given", y="how often it happened", grid="both")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.04, 1.04))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    canvas.add_key(ax, key, beside=True)
    canvas.make_room(ax, 12)


def _draw_probabilities(ax: Axes, view: View, rows: Ticks, series: int | None) -> None:
    periods = periods_of(view, rows, _MOST_POINTS)
    key = [
        (canvas.curve(ax, periods, periods.mean(line), color), caption(label))
        for (label, line), color in zip(view.lines.items(), PALETTE, strict=False)
    ]
    title = canvas.titled(view, f"Probabilities awaiting outcomes{periods.averaging}", series)
    canvas.along_time(ax, view, periods, title)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(-0.04, 1.04)
    canvas.add_key(ax, key, beside=True)


def _draw_votes(ax: Axes, view: View, rows: Ticks, series: int | None) -> None:
    rows = _scored(view, rows)
    if not len(rows):
        canvas.say(ax, "No vote has an outcome yet.")
        return
    outcomes = view.outcomes[rows].astype(int)
    total = np.bincount(outcomes, minlength=2)
    wrong = np.bincount(outcomes[view.lines[OUTPUT][rows] != outcomes], minlength=2)
    seen = np.flatnonzero(total)
    total, wrong, places = total[seen], wrong[seen], range(len(seen))
    right = ax.barh(places, total - wrong, 0.6, color=GREEN)
    missed = ax.barh(places, wrong, 0.6, left=total - wrong, color=ORANGE)
    notes = [f"{n:,} of {m:,} wrong ({percent(n / m)})" for n, m in zip(wrong, total, strict=True)]
    ax.bar_label(missed, notes, padding=5, **canvas.NOTE)
    canvas.dress(ax, canvas.titled(view, "Votes, by outcome", series), x="rows", grid="x")
    canvas.name_rows(ax, [view.labels[code] for code in seen.tolist()])
    ax.set_xlim(0, 1.45 * total.max())
    canvas.add_key(ax, [(right[0], "voted right"), (missed[0], "voted wrong")], beside=True)
    canvas.make_room(ax, 4)


def _draw_wealth(ax: Axes, view: View, rows: Ticks, series: int | None) -> None:
    periods = periods_of(view, rows, _MOST_POINTS)
    growth = np.nancumsum(periods.reduce(np.add, np.nan_to_num(np.log10(view.lines[OUTPUT]))))
    canvas.curve(ax, periods, 10 ** np.clip(growth, -100, 100), GREEN)
    canvas.along_time(ax, view, periods, canvas.titled(view, "Growth of one unit invested", series))
    if np.ptp(growth) > 1:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 3) if np.ptp(growth) < 4 else (1,)))
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_formatter(canvas.plain_numbers())


def _draw_losses(ax: Axes, view: View, rows: Ticks, series: int | None) -> None:
    periods = periods_of(view, rows, 120, len(view.experts))
    experts = periods.means(view.values, len(view.experts))
    ends = np.fmin.reduce(experts, axis=1), np.fmax.reduce(experts, axis=1)
    key = [
        (canvas.curve(ax, periods, periods.mean(view.lines[OUTPUT]), GREEN), OUTPUT),
        (
            canvas.shade(ax, periods, *ends, GREY, 0.25),
            f"range of {counted(len(experts.T), 'expert')}",
        ),
    ]
    canvas.along_time(ax, view, periods, f"Loss in each round{periods.averaging}", "loss")
    ax.yaxis.set_major_formatter(canvas.plain_numbers())
    canvas.add_key(ax, key)


def _scored(view: View, rows: Ticks) -> Ticks:
    return rows[~np.isnan(view.outcomes[rows] + sum(line[rows] for line in view.lines.values()))]


_DRAWERS = {
    "values": _draw_values,
    "probabilities": _draw_calibration,
    "votes": _draw_votes,
    "wealth": _draw_wealth,
    "losses": _draw_losses,
}
