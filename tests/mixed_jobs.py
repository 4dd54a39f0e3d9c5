"""Daily jobs that mix features, are sent revisions and late rows, and must equal a backtest."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from panels import EXPERTS, TIMINGS, make_panel

KEYS = ["series", "time"]
KINDS = ["point", "quantiles", "bands", "classes", "votes"]
FEATURES = [
    *("awake", "context", "limits", "level", "discount"),
    *("zoned", "timezone", "no weights", "pools", "suspect"),
]


@dataclass
class World:
    """A table whose column "turn" says on which occasion each row is issued."""

    table: pl.DataFrame
    options: dict
    kind: str
    features: list
    random: np.random.Generator
    keys: list = field(default_factory=lambda: list(KEYS))

    def columns_of(self, expert):
        return [name for name in self.table.columns if name[:2].strip("-:") == expert]

    def new_outcomes(self, count):
        values = self.random.uniform(0.3, 0.7, count)
        return values.round() if self.kind in ("classes", "votes") else values

    def arguments(self, rows):
        """What `combine` takes for these rows: the table, and the keywords."""
        options = dict(self.options)
        if "awake" in self.features and "degree" in rows.columns:
            options["awake"] = np.c_[rows["degree"].fill_null(1), np.ones((len(rows), 2))]
        return rows.drop("turn", "degree", strict=False), options


def _shaped(table, kind):
    if kind == "quantiles":
        ends = {f"{e}-q-{q}": pl.col(e) + (q - 50) / 400 for e in EXPERTS for q in (10, 50, 90)}
        return table.with_columns(**ends).drop(EXPERTS)
    if kind == "bands":
        sides = [("lo", -0.1), ("hi", 0.1)]
        return table.with_columns(**{f"{e}-{s}-80": pl.col(e) + d for e in "ab" for s, d in sides})
    if kind == "classes":
        shares = {f"{e}:{c}": (pl.col(e) - 1 + c).abs() for e in EXPERTS for c in (0, 1)}
        return table.with_columns(pl.col("y").round(), **shares).drop(EXPERTS)
    return table


def make_world(seed, rule, kind, timing, features, steps=20):
    random, timing = np.random.default_rng(seed), TIMINGS[timing]
    table = make_panel(seed, steps=steps, votes=kind == "votes", **timing.panel)
    table = table if "published" in timing.options.values() else table.drop("published")
    turn = pl.Series([timing.moment(row) for row in table.to_dicts()]).rank("dense") - 1
    table, count = _shaped(table.with_columns(turn=turn), kind), len(table)
    world = World(table, {"rule": rule, **timing.options}, kind, features, random)
    columns, dates = {}, pl.col(pl.Datetime)
    if kind == "votes":
        world.options["loss"] = "zero_one"
    if "awake" in features:
        columns["degree"] = random.uniform(0.2, 1, count)
    if "context" in features:
        columns |= {"heat": random.normal(size=count), "sort": random.choice(["x", "y"], count)}
        world.options["context"] = ["heat", "sort"]
    if "limits" in features:
        columns["most"] = random.uniform(0.55, 0.8, count)
        world.options |= {"floor": 0.4, "cap": "most"}
    if "pools" in features:
        columns["region"] = (pl.col("series") == "s1").cast(pl.String) + " land"
        world.options["pool"], world.keys = "region", ["region", *KEYS]
    if "zoned" in features:
        table = table.with_columns(dates.dt.replace_time_zone("Asia/Tokyo"))
    elif "timezone" in features:
        table = table.with_columns(dates.dt.offset_by("-9h"))
        world.options["timezone"] = "UTC to Asia/Tokyo"
    plain = {"level": {"level": 80}, "discount": {"discount": 0.9}}
    for name, options in (plain | {"no weights": {"keep_weights": False}}).items():
        world.options |= options if name in features else {}
    world.table = table.with_columns(**columns)
    return world


def possible_features(rule, kind):
    unfit = {"context"} if rule != "auto" else {"discount"}
    unfit |= set() if kind == "point" else {"level"}
    unfit |= {"limits", "suspect", "context"} if kind in ("classes", "votes") else set()
    return [name for name in FEATURES if name not in unfit]


def deliveries(world, days=5):
    """For each call: its rows, the outcomes to retract, and the history as it then stands.

    A day brings revisions and retractions, then the models one by one, then all rows. The series
    "s2" brings its history only on the third day.
    """
    table, random, keys = world.table, world.random, world.keys
    parts = np.array_split(np.arange(table["turn"].max() + 1), days)
    sent = table.clear()
    for day, part in enumerate(parts):
        settled = sent.drop_nulls("y").unique(keys, maintain_order=True)
        chosen = settled.select(*keys, *{"published"} & {*table.columns})
        chosen = chosen.filter(random.random(len(chosen)) < 0.25)
        chosen = chosen.with_columns(y=world.new_outcomes(len(chosen)))
        if "suspect" in world.features:
            is_wild = pl.Series(random.random(len(chosen)) < 0.3)
            chosen = chosen.with_columns(y=pl.when(is_wild).then(9999.0).otherwise("y"))
        withdrawn = pl.Series(random.random(len(chosen)) < 0.3, dtype=pl.Boolean)
        latest = chosen.select(*keys, y=pl.when(~withdrawn).then("y"))
        table, sent = (each.update(latest, on=keys, include_nulls=True) for each in (table, sent))
        if len(chosen):
            retract = chosen.filter(withdrawn).select(keys) if withdrawn.any() else None
            yield chosen.filter(~withdrawn), retract, None
        is_due = (pl.col("turn") <= part[-1]) & ((pl.col("series") != "s2") | (day >= 2))
        identity = [*keys, "turn"]
        rows = table.filter(is_due).join(sent, identity, "anti", maintain_order="left")
        if day not in (0, 2) and "issued" not in world.options:
            first = rows.filter(turn=part[0]).drop("y")
            others = [name for expert in "bc" for name in world.columns_of(expert)]
            if len(first):
                yield first.drop(others), None, None
                yield first.drop(world.columns_of("a")), None, None
        sent = pl.concat([sent, rows])
        yield rows, None, sent
