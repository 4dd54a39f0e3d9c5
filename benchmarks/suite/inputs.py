"""Made-up forecasts: arrays, panels and hubs."""

import json
from datetime import date, datetime
from statistics import NormalDist

import numpy as np
import polars as pl

EXPERTS = 10
MODELS = [f"model_{k}" for k in range(EXPERTS)]
CONTEXT = ["temperature", "wind", "price", "holiday", "weather"]
HUB_MODELS, HUB_PLACES, HUB_HORIZONS = 20, 50, 4
HUB_LEVELS = [0.01, 0.025, *(step / 20 for step in range(1, 20)), 0.975, 0.99]


def forecasts(rows, experts=EXPERTS):
    """Experts of unequal bias and noise, and their outcomes."""
    random = np.random.default_rng(rows + experts)
    outcomes = 50 + 5 * random.normal(size=rows)
    values = random.normal(size=(rows, experts))
    values *= random.uniform(0.5, 3, experts)
    values += outcomes[:, None] + random.normal(size=experts)
    return values, outcomes


def panel(series, steps, every="1h"):
    """A polars table with text keys, listed series by series."""
    values, outcomes = forecasts(series * steps)
    row = pl.int_range(series * steps)
    gap = {"1h": pl.duration(hours=row % steps), "1d": pl.duration(days=row % steps)}[every]
    return pl.DataFrame(np.asfortranarray(values), schema=MODELS).with_columns(
        series=pl.format("store-{}", row // steps), time=datetime(2020, 1, 1) + gap, y=outcomes
    )


def with_context(table):
    """Adds the columns of CONTEXT: three of numbers, one of booleans and one of text."""
    random, rows = np.random.default_rng(0), len(table)
    return table.with_columns(
        **dict(zip(CONTEXT, random.normal(size=(3, rows)), strict=False)),
        holiday=random.random(rows) < 0.05,
        weather=pl.Series(["sun", "cloud", "rain"]).gather(random.integers(3, size=rows)),
    )


def with_faults(table):
    """Makes one value in 200 of one expert, and of the outcomes, a placeholder."""
    row = pl.int_range(pl.len()) % 200
    return table.with_columns(
        pl.when(row == at).then(-999.0).otherwise(name).alias(name)
        for name, at in [(MODELS[0], 70), ("y", 150)]
    )


def two_versions(table, lag):
    """A truth in which every outcome is corrected after `lag`."""
    first = table.select("series", "time", "y", as_of="time")
    return pl.concat(
        [first, first.with_columns(pl.col("y") + 1, pl.col("as_of").dt.offset_by(lag))]
    )


def hub_tables(weeks):
    """A hubverse table of quantiles, and its truth."""
    random = np.random.default_rng(0)
    size = random.lognormal(4, 1, (HUB_PLACES, 1))
    counts = size * (1.2 + np.sin(np.arange(weeks + HUB_HORIZONS) / 8))
    counts *= random.lognormal(0, 0.1, counts.shape)
    days = np.datetime64(date(2023, 10, 7)) + 7 * np.arange(weeks + HUB_HORIZONS)
    places = pl.Series([f"{place:02}" for place in range(HUB_PLACES)])
    place, week = np.indices(counts.shape).reshape(2, -1)
    truth = pl.DataFrame(
        {"target_end_date": days[week], "location": places[place], "observation": counts.ravel()}
    )

    shape = HUB_MODELS, weeks, HUB_PLACES, HUB_HORIZONS
    model, week, place, horizon = np.indices(shape).reshape(4, -1)
    spread = random.uniform(0.1, 0.5, HUB_MODELS)[model] * np.sqrt(1 + horizon)
    centre = counts[place, week + horizon] * random.lognormal(0, spread)
    normal = np.array([NormalDist().inv_cdf(level) for level in HUB_LEVELS])
    tasks = {
        "model_id": pl.Series([f"team{team}-model" for team in range(HUB_MODELS)])[model],
        "reference_date": days[week],
        "target": "wk inc flu hosp",
        "horizon": horizon.astype(np.int32),
        "location": places[place],
        "target_end_date": days[week + horizon],
        "output_type": "quantile",
    }
    levels = pl.DataFrame({"output_type_id": map(str, HUB_LEVELS)})
    rows = pl.DataFrame(tasks).join(levels, how="cross", maintain_order="left_right")
    values = centre[:, None] * np.exp(spread[:, None] * normal)
    return rows.with_columns(value=values.ravel()), truth


def write_hub(folder, weeks):
    """`hub_tables` as a hub's folder of CSV files. Returns its round ids."""
    rows, truth = hub_tables(weeks)
    for (model, day), own in rows.group_by("model_id", "reference_date"):
        (team := folder / "model-output" / model).mkdir(parents=True, exist_ok=True)
        own.drop("model_id").write_csv(team / f"{day}-{model}.csv")
    ids = {name: {"optional": rows[name].unique().sort().to_list()} for name in rows.columns[1:-3]}
    quantile = {"output_type_id": {"required": HUB_LEVELS}, "value": {"type": "double"}}
    entry = {"round_id_from_variable": True, "round_id": "reference_date"}
    entry["model_tasks"] = [{"task_ids": ids, "output_type": {"quantile": quantile}}]
    for name in ("hub-config", "target-data"):
        (folder / name).mkdir()
    (folder / "hub-config" / "tasks.json").write_text(json.dumps({"rounds": [entry]}, default=str))
    truth.write_parquet(folder / "target-data" / "time-series.parquet")
    return ids["reference_date"]["optional"]
