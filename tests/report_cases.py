"""Runs of many shapes, and a reader for the pages made from them."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl

import hedgerow as hr

AWKWARD_NAMES = [
    "<script>alert(1)</script>",
    "$x_1$",
    "_x",
    r"$\nosuch{$",
    'a&b "c" --> {{7}}',
    "温度予報",
    "तापमान",
]


def el_nino():
    return pl.read_csv(Path(__file__).parents[1] / "examples" / "el_nino.csv")


def noisy(rows, experts, seed=0):
    """Forecasts whose errors grow from the first expert to the last, and their outcomes."""
    rng = np.random.default_rng(seed)
    y = 10 + 5 * np.sin(np.arange(rows) / 15)
    return y[:, None] + rng.normal(size=(rows, experts)) * np.linspace(1, 2, experts), y


def table(rows=60, names="abc", seed=0):
    x, y = noisy(rows, len(names), seed)
    days = np.datetime64("2024-01-01") + np.arange(rows)
    return pl.DataFrame({"time": days, "y": y} | dict(zip(names, x.T, strict=True)))


def panel(names=("north", "south", "east", "west"), rows=60):
    parts = [table(rows, seed=i).with_columns(series=pl.lit(name)) for i, name in enumerate(names)]
    return pl.concat(parts)


def combined(*arguments, **settings):
    return hr.combine(*arguments, **{"rule": "mlpoly"} | settings)


def without_outcomes(frame, since=0):
    return frame.with_columns(y=pl.when(pl.int_range(pl.len()) < since).then("y"))


def awkward():
    frame = pl.concat(
        table(40, AWKWARD_NAMES, seed).with_columns(pl.lit(name).alias("<i>$s$"))
        for seed, name in enumerate(AWKWARD_NAMES)
    )
    frame = frame.with_columns(pl.when(pl.col("y") < 14).then("_x"), pl.lit("a").alias("<b>note"))
    frame = frame.rename({"y": "$y_1$", "time": "$t_1$"})
    return combined(frame, "$y_1$", time="$t_1$", series="<i>$s$")


def sleepers():
    x, y = noisy(600, 437)
    since = np.arange(600)[:, None] - np.random.default_rng(1).integers(-50, 600, 437)
    return combined(np.where((since >= 0) & (since < 58), x, np.nan), y)


def daily():
    rows = table(62)
    backtest = combined(without_outcomes(rows[:61], since=60))
    return hr.combine(without_outcomes(rows[60:], since=1), resume=backtest)


def quantiles():
    x, y = noisy(60, 3)
    levels = [0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975]
    return combined(x[:, :, None] + np.linspace(-2, 2, 9), y, quantiles=levels)


def classes():
    rng = np.random.default_rng(0)
    x, y = rng.dirichlet([2, 2, 2], (90, 4)), rng.choice(["win", "draw", "loss"], 90)
    return combined(x, y, classes=["win", "draw", "loss"])


def votes():
    rng, labels = np.random.default_rng(0), np.array(["ham", "spam"])
    y = rng.integers(0, 2, 90)
    x = y[:, None] ^ (rng.random((90, 5)) < 0.3)
    return combined(labels[x], labels[y], loss="zero_one")


def probabilities(outcomes=True):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 90) if outcomes else np.full(90, np.nan)
    return combined(rng.random((90, 3)), y, loss="log")


def negative_weights():
    x, y = noisy(80, 2)
    return hr.combine(np.c_[x[:, 0], 2 * x[:, 0] - y], y, rule="ridge")


def losses(rows=300):
    return np.random.default_rng(0).random((rows, 3)) + np.array([0, 0.1, 0.2])


CASES = {
    "table": lambda: combined(el_nino()),
    "auto": lambda: hr.combine(panel()),
    "arrays": lambda: combined(*noisy(2000, 3)),
    "no time column": lambda: combined(panel().drop("time")),
    "fractional times": lambda: combined(table().with_columns(time=pl.int_range(60) / 12 - 2)),
    "zoned times": lambda: combined(
        table().with_columns(pl.col("time").cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo"))
    ),
    "the year one": lambda: combined(table().with_columns(time=pl.date(pl.int_range(1, 61), 1, 1))),
    "weights not kept": lambda: combined(panel(), keep_weights=False),
    "no outcomes": lambda: combined(without_outcomes(panel())),
    "one row": lambda: combined(table(1)),
    "one expert": lambda: combined(table(names="a")),
    "perfect experts": lambda: combined(np.ones((30, 2)), np.ones(30)),
    "huge values": lambda: combined(*(1e30 * part for part in noisy(40, 3))),
    "negative weights": negative_weights,
    "daily": daily,
    "outcomes only": lambda: hr.combine(
        table(61)[60:].select("time", "y"), resume=combined(without_outcomes(table(61), since=60))
    ),
    "intervals": lambda: combined(table(), level=[80, 95]),
    "quantiles": quantiles,
    "classes": classes,
    "probabilities": probabilities,
    "probabilities without outcomes": lambda: probabilities(outcomes=False),
    "votes": votes,
    "portfolio": lambda: combined(0.6 + losses(), np.ones(300), loss="log_wealth"),
    "sleepers": sleepers,
    "awkward names": awkward,
    "allocation": lambda: hr.allocate(losses()),
    "allocation of gains": lambda: hr.allocate(-losses(), keep_weights=False),
    "allocation of one round": lambda: hr.allocate(losses(1)),
    "allocation of a table": lambda: hr.allocate(table().drop("y").reverse()),
}


class Page(HTMLParser):
    """A page's tags, its prose, and the texts inside its figures."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.lettering, self._prose = [], [], [], []
        self.headline, self._in_figure, self._last = None, False, None
        self.feed(html)
        self.text = " ".join("".join(self._prose).split())

    @classmethod
    def of(cls, result, folder, **options):
        result.report(folder / "report.html", **options)
        return cls((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        self._in_figure, self._last = self._in_figure or tag == "svg", tag

    def handle_endtag(self, tag):
        self._in_figure, self._last = self._in_figure and tag != "svg", None

    def handle_data(self, data):
        if self._last == "h1":
            self.headline = data
        if self._last == "text":
            self.lettering.append(data)
        elif not self._in_figure and self._last != "style":
            self._prose.append(data)
