"""How well it went: the rankings of experts and of series, and regret against its bound."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hedgerow._util.arrays import Floats, Ticks
from hedgerow.errors import HedgerowError
from hedgerow.report import canvas
from hedgerow.report.canvas import GREEN, GREY, ORANGE
from hedgerow.report.lettering import caption
from hedgerow.report.periods import Periods, periods_of
from hedgerow.report.standings import Entry, Standings, rank_experts, rank_series
from hedgerow.report.view import View
from hedgerow.report.words import number, percent, signed

_NOTHING_SCORED = "No row has both a forecast and an outcome yet."
# A bound or a bar this many times the size of the rest would flatten it.
_TOWERING = 8
_FULL_TIME = 0.99
_BREAK = (2, 2, -20)  # a slanted stroke


def draw_ranking(ax: Axes, view: View, series: int | None = None) -> None:
    standings = rank_experts(view, series)
    if not standings.ranked:
        canvas.say(ax, _NOTHING_SCORED)
        return
    entries, typical = standings.ends(15, 3), view.by_series and series is None
    scored = max(entry.rows for entry in entries)
    part_time = [entry.rows < _FULL_TIME * scored for entry in entries]
    notes = [
        f"mean loss {number(entry.loss)}" * (not typical)
        if entry.role == "combination"
        else signed(entry.excess, standings.relative)
        + (f" on {percent(entry.rows / scored)} of {view.row_noun}s" if partly else "")
        for entry, partly in zip(entries, part_time, strict=True)
    ]
    behind = {"benchmark": canvas.ink()}
    colors = [ORANGE if entry.excess < 0 else behind.get(entry.role, GREY) for entry in entries]
    _draw_bars(ax, standings, entries, notes, colors, part_time)
    where = ", in a typical series" * typical
    title = f"Loss beyond hedgerow's on the same {view.row_noun}s{where}; lower is better"
    canvas.dress(ax, canvas.titled(view, title, series), grid="x")


def draw_series(ax: Axes, view: View) -> None:
    if not view.is_panel:
        raise HedgerowError("plot_series compares the series of a panel, and this run has one.")
    standings = rank_series(view)
    if not standings.ranked:
        canvas.say(ax, _NOTHING_SCORED)
        return
    entries = standings.ends(8, 8)
    notes = [signed(entry.excess, standings.relative) for entry in entries]
    colors = [GREEN if entry.excess < 0 else ORANGE for entry in entries]
    _draw_bars(ax, standings, entries, notes, colors, [False] * len(entries))
    canvas.dress(ax, f"Loss beyond the {view.plain_name}'s, by series; lower is better", grid="x")


def _draw_bars(
    ax: Axes,
    standings: Standings,
    entries: Sequence[Entry],
    notes: Sequence[str],
    colors: Sequence[str],
    faint: Sequence[bool],
) -> None:
    """A bar for each entry, and a line that counts those left out between them."""
    place_of = {entry.index: place for place, entry in enumerate(standings.ranked)}
    skipped = np.diff([place_of[entry.index] for entry in entries], prepend=-1) - 1
    lines = np.arange(len(entries)) + np.cumsum(skipped > 0)
    names = np.full(lines[-1] + 1, "", object)
    names[lines] = [entry.name for entry in entries]
    names[lines[skipped > 0] - 1] = [f"… {count:,} more" for count in skipped[skipped > 0]]
    excess = np.array([entry.excess for entry in entries])
    lengths = _cut_to_scale(excess)
    cut = lengths != excess
    ax.plot(
        0.93 * lengths[cut], lines[cut], linestyle="", marker=_BREAK, color="white", ms=16, mew=3
    )
    bars = ax.barh(lines, lengths, 0.68, color=colors, linewidth=0)
    canvas.name_rows(ax, names.tolist())
    labels = ax.get_yticklabels()
    for index, (entry, bar, line) in enumerate(zip(entries, bars, lines, strict=True)):
        bar.set_alpha(0.5 if faint[index] else 1)
        note = ax.annotate(
            notes[index],
            (max(lengths[index], 0), line),
            (5, 0),
            textcoords="offset points",
            va="center",
            **canvas.NOTE,
        )
        if entry.role == "combination":
            for text in (note, labels[line]):
                text.set(color=GREEN, fontweight="bold")
    for line in lines[skipped > 0] - 1:
        labels[line].set_color(GREY)
    ax.axvline(0, color=canvas.ink(), linewidth=0.8)
    low, high = min(lengths.min(), 0), max(lengths.max(), 0)
    span = high - low or 1.0
    ax.set_xlim(low - 0.02 * span, high + (0.35 if any(faint) else 0.25) * span)
    ax.xaxis.set_major_formatter(
        PercentFormatter(1) if standings.relative else canvas.plain_numbers()
    )


def _cut_to_scale(values: Floats) -> Floats:
    sizes = np.abs(values[values != 0])
    if not len(sizes) or sizes.max() < 3 * (limit := _TOWERING * np.median(sizes)):
        return values
    return np.asarray(np.clip(values, -limit, limit))


def draw_regret(ax: Axes, view: View, series: int | None = None) -> None:
    rows, final = view.rows_of(series), view.final_regrets
    if not len(rows) or np.isnan(final if series is None else final[series]).all():
        canvas.say(ax, _NOTHING_SCORED)
        return
    drawn = np.unique(view.series_of_row[rows])
    periods = periods_of(view, rows, 500, len(drawn))
    paths = _regret_paths(view, periods, np.searchsorted(drawn, view.series_of_row[rows]))
    # Late outcomes are learned out of order, so the last row in time need not hold the total.
    paths[:, -1] = np.where(np.isnan(final[drawn]), paths[:, -1], final[drawn])
    worst = int(np.nan_to_num(paths[:, -1], nan=-np.inf).argmax())
    label = "regret" if len(drawn) == 1 else f"highest: {caption(view.series_name(drawn[worst]))}"
    key = [(canvas.curve(ax, periods, paths[worst], GREEN if len(drawn) == 1 else ORANGE), label)]
    if len(drawn) > 2:
        low, middle, high = np.nanquantile(paths, [0.1, 0.5, 0.9], axis=0)
        key.append((canvas.curve(ax, periods, middle, GREEN), "median series"))
        key.append((canvas.shade(ax, periods, low, high, GREEN, 0.15), "middle 80% of series"))
    elif len(drawn) == 2:
        other = caption(view.series_name(drawn[1 - worst]))
        key.append((canvas.curve(ax, periods, paths[1 - worst], GREEN), other))
    ax.axhline(0, color=GREY, linewidth=0.8)
    bound, title = _bound(view, series), "Loss beyond the best expert's so far"
    if bound is None:
        title += "; no bound is proven"
    elif bound > _TOWERING * np.nanmax(np.abs(paths)) > 0:
        title += f"; the bound, {number(bound)}, is far above"
    else:
        line = ax.axhline(bound, color=canvas.ink(), linestyle="--", linewidth=1.2)
        key.append((line, f"final bound, {number(bound)}"))
    title = canvas.titled(view, title, series)
    canvas.along_time(ax, view, periods, title, "regret")
    ax.yaxis.set_major_formatter(canvas.plain_numbers())
    canvas.add_key(ax, key)


def _regret_paths(view: View, periods: Periods, path_of_row: Ticks) -> Floats:
    """By series and period, the regret at the period's end; NaN before a series starts."""
    latest = np.full((int(path_of_row.max()) + 1, len(periods.centres)), -1)
    np.maximum.at(latest, (path_of_row, periods.of_row), np.arange(len(periods.rows)))
    latest = np.maximum.accumulate(latest, axis=1)
    return np.where(latest >= 0, view.regret[periods.rows[latest]], np.nan)


def _bound(view: View, series: int | None) -> float | None:
    if series is None or not view.is_panel:
        return view.summary["bound"]  # type: ignore[no-any-return]
    if view.bounds is None:
        return None
    bound = view.bounds[series, np.nanargmax(view.regrets[series])]
    return None if np.isnan(bound) else float(bound)
