"""Write the samples of the current format version, once, when that version is new.

Usage: python tests/states/make.py
"""

import sys
from pathlib import Path

import dask.dataframe as dd
import polars as pl

import hedgerow as hr
from hedgerow._job.catalogue import CATALOGUE, as_rule
from hedgerow._job.storage import VERSION

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))
from panels import EXPERTS, make_panel  # noqa: E402


def jobs():
    for name in [*CATALOGUE, "boa:loss_range=5"]:
        rule = as_rule(name)
        votes, gaps = rule.default_loss == "zero_one", rule.takes("sleeping")
        table = make_panel(steps=12, series=2, gaps=gaps, votes=votes).drop("published")
        yield name.replace(":loss_range=5", "_paper"), table, {"rule": rule, "delay": int(gaps)}
    table = make_panel(steps=12, series=2, horizons=2).with_columns(
        pl.col("time", "made", "published").dt.replace_time_zone("Europe/Paris")
    )
    yield "intervals", table, {"issued": "made", "known": "published", "level": [80, 95]}
    sides = [("lo", -0.1), ("hi", 0.1)]
    ends = [(pl.col(name) + by).alias(f"{name}-{end}-80") for name in EXPERTS for end, by in sides]
    yield "bands", table.drop("published").with_columns(ends), {"issued": "made"}
    table = make_panel(steps=12, series=2).drop("published")
    classes = [pl.col(name).alias(f"{name}:1") for name in EXPERTS]
    classes += [(1 - pl.col(name)).alias(f"{name}:0") for name in EXPERTS]
    table = table.select("series", "time", pl.col("y").round(), *classes)
    yield "classes", table, {"loss": "log", "block": "1d"}
    table = make_panel(steps=24, series=2).drop("published")
    weekday = pl.col("time").dt.weekday()
    table = table.with_columns(heat=pl.col("a") * 2, kind=pl.format("day {}", weekday % 2))
    limits = {"floor": 0.35, "cap": 0.65, "level": 80}
    yield "context", table, {"context": ["heat", "kind"], "block": "1d", "window": 4} | limits
    ends = [(pl.col(name) + by).alias(f"{name}-{end}-80") for name in EXPERTS for end, by in sides]
    yield "quantiles", table.select("series", "time", "y", *ends), {}


def write_state_table(folder):
    """The state of Spark and Dask, which has a row for each pool."""
    table = make_panel(steps=12, series=2).drop("published").to_pandas()
    early = table.time <= table.time.median()
    first = hr.combine(dd.from_pandas(table[early]), pool="series", delay=1)
    first.state.compute().to_parquet(folder / "pools_state.parquet", index=False)
    rest = hr.combine(dd.from_pandas(table[~early]), resume=first)
    rest.table.compute().to_parquet(folder / "pools.parquet", index=False)


def write_single_rounds(folder):
    """A job that went on round by round, and still has one forecast open."""
    table = make_panel(steps=12, series=1, gaps=False).drop("published")
    live = hr.combine(table[:4]).combiner
    for row in table[4:6].iter_rows(named=True):
        live.predict({name: row[name] for name in EXPERTS}, key=row["time"])
        live.update(row["y"])
    live.predict({"a": 0.5}, key="open")
    live.save(folder / "rounds.state")
    hr.combine(table[4:], resume=live).table.write_parquet(folder / "rounds.parquet")


def write_revision(folder):
    """A job whose next rows revise outcomes, and so need its checkpoint."""
    table = make_panel(steps=30, series=1, gaps=False).drop("published")
    hr.combine(table[:20], delay=1, window=8).save(folder / "revision.state")
    revised = table[15:].with_columns(pl.col("y") + 0.05)
    hr.combine(revised, resume=folder / "revision.state").table.write_parquet(
        folder / "revision.parquet"
    )


def main():
    folder = HERE / str(VERSION)
    folder.mkdir()  # fails if the samples exist: they must never change
    for name, table, options in jobs():
        moment = pl.col(options.get("issued", "time"))
        early = table.select(moment <= moment.median()).to_series()
        hr.combine(table.filter(early), **options).save(folder / f"{name}.state")
        rest = hr.combine(table.filter(~early), resume=folder / f"{name}.state")
        rest.table.write_parquet(folder / f"{name}.parquet")
    write_state_table(folder)
    write_single_rounds(folder)
    write_revision(folder)


if __name__ == "__main__":
    main()
