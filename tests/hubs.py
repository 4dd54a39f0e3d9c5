"""A small made-up forecast hub."""

import json
from datetime import date, timedelta
from statistics import NormalDist

import numpy as np
import polars as pl

START, WEEK = date(2024, 10, 5), timedelta(weeks=1)
LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]
LOCATIONS = ["06", "25", "US"]
MODELS = {"a-sharp": (0, 4), "b-high": (25, 8), "c-vague": (-5, 30)}  # bias and spread
TASK = ["reference_date", "target", "horizon", "location", "target_end_date"]
OUTPUT_COLUMNS = ["output_type", "output_type_id", "value"]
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


def write_folder(output, folder, parquet=(), column="reference_date"):
    """One file for each model and round, as teams submit them."""
    for (model, day), rows in output.partition_by("model_id", column, as_dict=True).items():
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


def choices(*optional, required=None):
    return {"required": required, "optional": list(optional) or None}


def output_type(ids=None, *, required=False, kind="double", **limits):
    return {
        "output_type_id": {"required": ids},
        "is_required": required,
        "value": {"type": kind, **limits},
    }


def samples_type(count, compound, id_type="integer", **value):
    sampling = {"type": id_type, "min_samples_per_task": count, "max_samples_per_task": count}
    sampling |= {"compound_taskid_set": compound} if compound else {}
    value = {"type": "double"} | value
    return {"output_type_id_params": sampling, "is_required": False, "value": value}


def model_task(rows, outputs, unit="week", **ids):
    """A model task that allows each task id's values in `rows`, unless `ids` says otherwise."""
    names = [n for n in rows.columns if n not in ("model_id", *OUTPUT_COLUMNS)]
    found = {name: choices(*rows[name].drop_nulls().unique().sort()) for name in names}
    metadata = {"time_unit": unit, "is_step_ahead": True} if unit else {"is_step_ahead": False}
    keys = {"target": rows["target"][0]} if "target" in names else None
    return {
        "task_ids": found | ids,
        "output_type": outputs,
        "target_metadata": [metadata | {"target_keys": keys}],
    }


def round_of(tasks, column="reference_date", **more):
    return {"round_id_from_variable": True, "round_id": column, "model_tasks": tasks, **more}


def write_hub(folder, output, rounds, truths, column="reference_date", file_format="csv", **config):
    """A whole hub. `truths` holds the tables of its target data by file name."""
    for name in ("hub-config", "target-data"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    tasks = json.dumps({"rounds": rounds, **config}, default=str)
    (folder / "hub-config" / "tasks.json").write_text(tasks)
    (folder / "hub-config" / "admin.json").write_text(json.dumps({"file_format": [file_format]}))
    write_folder(output, folder / "model-output", MODELS if file_format != "csv" else (), column)
    for name, table in truths.items():
        (path := folder / "target-data" / name).parent.mkdir(parents=True, exist_ok=True)
        table.write_parquet(path) if name.endswith(".parquet") else table.write_csv(path)
    return folder
