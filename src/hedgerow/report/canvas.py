"""The look that all figures share. It is set on the axes, never in matplotlib's settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import offset_copy

from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError
from hedgerow.report.lettering import caption, letter
from hedgerow.report.periods import Periods
from hedgerow.report.view import View
from hedgerow.report.words import MINUS

GREEN, ORANGE, GREY, PALE = "#0f9273", "#cf6a12", "#8b949e", "#d5dade"
PALETTE = (
    "#3f77b0", "#ee9b3a", "#4ba585", "#d0605e", "#8e76b8",
    "#e3c94f", "#7cc3dc", "#97694f", "#e79cc0", "#8a9a3b",
)  # fmt: skip
WIDTH, HEIGHT = 9.0, 3.2
NOTE: Mapping[str, Any] = {"fontsize": 9, "usetex": False}
_CALENDAR = np.array(["0001-01-01", "9999-12-31"], "datetime64[D]")

Key = Sequence[tuple[Artist, str]]


def ink() -> str:
    """The colour of text, which shows on a dark style too."""
    return str(rcParams["text.color"])


def blank_figure(figure: Figure) -> Axes:
    """Axes on a figure of our own, whose height `make_room` may then change."""
    figure.set(size_inches=(WIDTH, HEIGHT), layout_engine="constrained", gid=__name__)
    return figure.add_subplot()


def plot(draw: Callable[..., None], ax: Axes | None, view: View, **options: Any) -> Axes:
    """New axes belong to pyplot, so that `plt.show()` and notebooks display them."""
    if ax is not None:
        draw(ax, view, **options)
        return ax
    from matplotlib import pyplot

    figure = pyplot.figure()
    try:
        return plot(draw, blank_figure(figure), view, **options)
    except HedgerowError:
        pyplot.close(figure)
        raise


def make_room(ax: Axes, lines: int, inches: float = 0.25) -> None:
    if isinstance(ax.figure, Figure) and ax.figure.get_gid() == __name__:
        ax.figure.set_figheight(1.0 + inches * max(lines, 2))


def entitle(ax: Axes, title: str) -> None:
    letter(ax.set_title("", loc="left", fontsize=10.5), title)


def dress(ax: Axes, title: str, *, x: str = "", y: str = "", grid: Any = "y") -> None:
    entitle(ax, title)
    letter(ax.set_xlabel("", fontsize=9), x)
    letter(ax.set_ylabel("", fontsize=9), y)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(GREY)
    ax.tick_params(labelsize=9, color=GREY)
    ax.xaxis.get_offset_text().set_fontsize(9)
    ax.tick_params(axis="y", which="both", length=0)
    ax.set_axisbelow(True)
    ax.grid(False)
    if grid:
        ax.grid(axis=grid, color=GREY, alpha=0.25, linewidth=0.6)


def say(ax: Axes, message: str) -> None:
    """Stand in for a figure that has nothing to show."""
    ax.set_axis_off()
    ax.text(0.5, 0.5, message, ha="center", va="center", color=GREY, transform=ax.transAxes)
    make_room(ax, 0, 0)


def titled(view: View, title: str, series: int | None) -> str:
    if series is None or not view.is_panel:
        return title
    return f"{caption(view.series_name(series))}: {title[0].lower()}{title[1:]}"


def along_time(ax: Axes, view: View, periods: Periods, title: str, y: str = "") -> None:
    dress(ax, title, x=caption(view.time_name), y=y)
    limits = periods.edges[[0, -1]]
    if view.dated:
        limits = limits.clip(*date2num(_CALENDAR))  # type: ignore[no-untyped-call]
        locator = AutoDateLocator(minticks=3, maxticks=9)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        whole = bool((view.times[periods.rows[:100]] % 1 == 0).all())
        ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5], integer=whole, min_n_ticks=1))
        ax.xaxis.set_major_formatter(plain_numbers())
    ax.set_xlim(*limits)


def plain_numbers() -> FuncFormatter:
    """Tick labels that stand alone, with no offset or power of ten in a corner."""

    def spell(value: float, _: int) -> str:
        grouped = 1e4 <= abs(value) < 1e12
        return f"{value + 0.0:{',.12g' if grouped else '.8g'}}".replace("-", MINUS)

    return FuncFormatter(spell)


def curve(ax: Axes, periods: Periods, values: Floats, color: str, width: float = 1.4) -> Artist:
    """A line, with dots if it is short, and on any point that has no neighbour to join."""
    given = np.pad(~np.isnan(values), 1)
    dotted = given[1:-1] & (~(given[:-2] | given[2:]) | (len(values) <= 40))
    dots: Mapping[str, Any] = {"marker": "o", "markersize": 3, "markevery": dotted.tolist()}
    style = dots if dotted.any() else {}
    return ax.plot(periods.centres, values, color=color, linewidth=width, **style)[0]


def shade(
    ax: Axes, periods: Periods, low: Floats, high: Floats, color: str, alpha: float
) -> Artist:
    places = periods.centres if len(low) > 1 else periods.edges
    return ax.fill_between(places, low, high, color=color, alpha=alpha, linewidth=0)


def add_key(ax: Axes, key: Key, *, beside: bool = False) -> None:
    """A legend outside the axes, where it hides nothing, if the figure's layout makes room."""
    figure = ax.figure.figure
    place: dict[str, Any] = {"loc": "upper left", "borderaxespad": 0, "frameon": False}
    if figure.get_layout_engine() is None:
        place = {"loc": "best"}
    elif beside:
        place["bbox_to_anchor"] = (1.01, 1)
    else:
        below = offset_copy(ax.transAxes, figure, y=-34, units="points")
        wide = ax.get_position().width * figure.get_figwidth() > 6
        place |= {"bbox_to_anchor": (0, 0), "bbox_transform": below, "ncols": 5 if wide else 2}
    # The labels go in afterwards, since a legend drops any that starts with an underscore.
    legend = ax.legend([artist for artist, _ in key], ["."] * len(key), fontsize=9, **place)
    for text, (_, label) in zip(legend.get_texts(), key, strict=True):
        letter(text, label)


def name_rows(ax: Axes, names: Sequence[str], only: Sequence[int] | None = None) -> None:
    """Label rows 0, 1, ... from the top down, or `only` some of them."""
    places = range(len(names)) if only is None else only
    labels = [caption(names[place]) for place in places]
    for tick, label in zip(ax.set_yticks(places, labels), labels, strict=True):
        letter(tick.label1, label)
    ax.set_ylim(len(names) - 0.5, -0.5)
    make_room(ax, len(names))
