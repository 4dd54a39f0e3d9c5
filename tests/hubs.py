"""A small made-up forecast hub."""

from datetime import date, timedelta
from statistics import NormalDist

import numpy as np
import polars as pl

START, WEEK = date(2024, 10, 5), timedelta(weeks=1)
LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]
LOCATIONS = ["06", "25", "US"]
MODELS = {"a-sharp": (0, 4), "b-high": (25, 8), "c-vague": (-5, 30)}  # bias and spread
TASK = ["reference_date", "target", "horizon", "location", "target_end_date"]
KEYS = [*TASK, "output_type_id"]


def week(number):
    return START + number * WEEK


def make_hub(rounds=12, horizons=(-1, 0, 1, 2), seed=0):
    """Quantile model output, and the time series that it forecasts."""
    random = np.random.default_rng(seed)
    counts = {
        (location, number): float(round(200 + 50 * np.sin(number / 3) + random.normal(0, 9)))
        for location in LOCATIONS
        for number in range(-2, rounds + 3)
    }
    rows = [
        {
            "model_id": model,
            "reference_date": week(number),
            "target": "wk inc hosp",
            "horizon": horizon,
            "location": location,
            "target_end_date": week(number + horizon),
            "output_type": "quantile",
            "output_type_id": level,
            "value": centre + spread * NormalDist().inv_cdf(level),
        }
        for model, (bias, spread) in MODELS.items()
        for number in range(rounds)
        for location in LOCATIONS
        for horizon in horizons
        for centre in [counts[location, number + horizon] + random.normal(bias, spread)]
        for level in LEVELS
    ]
    truth = [
        {"target_end_date": week(number), "location": location, "observation": count}
        for (location, number), count in counts.items()
    ]
    return pl.DataFrame(rows), pl.DataFrame(truth)


def write_folder(output, folder, parquet=()):
    """One file for each model and round, as teams submit them."""
    for (model, day), rows in output.partition_by(
        "model_id", "reference_date", as_dict=True
    ).items():
        (folder / model).mkdir(parents=True, exist_ok=True)
        rows, path = rows.drop("model_id"), folder / model / f"{day}-{model}"
        if model in parquet:
            rows.write_parquet(f"{path}.parquet")
        else:
            rows.write_csv(f"{path}.csv", null_value="NA")
    return folder


def values(table):
    """A submission's values, in an order that does not depend on the input's."""
    return table.sort(KEYS)["value"].to_numpy()
