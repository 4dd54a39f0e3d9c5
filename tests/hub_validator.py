"""Check a submission against a hub's tasks.json, as the hubverse's documentation describes it.

Plain loops over plain rows. It uses neither hedgerow nor polars, so it cannot share a mistake with
the code that writes the file.
"""

import csv
import itertools
import json
import math
from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path

import pyarrow.parquet as pq

OUTPUT = ["output_type", "output_type_id", "value"]


def listed(entry, kinds=("required", "optional")):
    return [value for kind in kinds for value in entry.get(kind) or [] if value != "NA"]


def text(value):
    if value is None or value == "NA":
        return None
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def read_rows(path):
    if path.suffix == ".parquet":
        rows = pq.read_table(path).to_pylist()
    else:
        with path.open(newline="") as file:
            rows = list(csv.DictReader(file))
    return [{name: text(cell) for name, cell in row.items()} for row in rows]


def problems(path, hub):
    """Everything that the hub would refuse the file for, as short sentences."""
    path, folder = Path(path), Path(hub) / "hub-config"
    config = json.loads((folder / "tasks.json").read_text())
    admin = json.loads((folder / "admin.json").read_text())
    found = [
        (entry, name)
        for entry in config["rounds"]
        for name in round_ids(entry)
        if path.name.startswith(f"{name}-")
    ]
    if not found or path.suffix[1:] not in admin["file_format"]:
        return [f"name: {path.name}"]
    (entry, round_id), rows = found[0], read_rows(path)
    names = list(entry["model_tasks"][0]["task_ids"])
    if not rows or sorted(rows[0]) != sorted(names + OUTPUT):
        return ["columns"]
    wrong = list(check_types(path, config)) if path.suffix == ".parquet" else []
    if entry["round_id_from_variable"] and {row[entry["round_id"]] for row in rows} != {round_id}:
        wrong.append("round: rows of another round")
    if len({tuple(row[name] for name in names + OUTPUT[:2]) for row in rows}) < len(rows):
        wrong.append("duplicate rows")
    derived = entry.get("derived_task_ids") or config.get("derived_task_ids") or []
    for task in entry["model_tasks"]:
        allowed = {
            n: set(map(text, listed(each))) or {None} for n, each in task["task_ids"].items()
        }
        own, others = [], []
        for row in rows:
            fits = all(row[name] in allowed[name] for name in names)
            (own if fits and row["output_type"] in task["output_type"] else others).append(row)
        wrong += check_model_task(task, own, names, derived, entry["round_id"])
        rows = others
    return wrong + [f"not a task: {row}" for row in rows[:3]]


def round_ids(entry):
    if not entry["round_id_from_variable"]:
        return [entry["round_id"]]
    return {v for task in entry["model_tasks"] for v in listed(task["task_ids"][entry["round_id"]])}


def check_types(path, config):
    tasks = [task for entry in config["rounds"] for task in entry["model_tasks"]]
    outputs = [output for task in tasks for output in task["output_type"].values()]
    values = defaultdict(list)
    for task in tasks:
        for name, entry in task["task_ids"].items():
            values[name] += listed(entry)
    for output in outputs:
        values["value"].append(1 if output["value"]["type"] == "integer" else 0.5)
        values["output_type_id"] += listed(output.get("output_type_id", {}))
        if sampling := output.get("output_type_id_params"):
            values["output_type_id"].append(1 if sampling["type"] == "integer" else "a")
    if config.get("output_type_id_datatype") == "character":
        values["output_type_id"] = ["a"]
    for field in pq.read_schema(path):
        each = values[field.name] or ["a"]
        if all(isinstance(v, str) and len(v) == 10 and v[4] + v[7] == "--" for v in each):
            expected = "date32[day]"
        elif any(isinstance(v, str) for v in each):
            expected = "string"
        else:
            expected = "int32" if all(isinstance(v, int) for v in each) else "double"
        if str(field.type).removeprefix("large_") != expected:
            yield f"type: {field.name} is {field.type}, not {expected}"


def check_model_task(task, rows, names, derived, round_column):
    free = [name for name in names if name not in derived]
    for kind, output in task["output_type"].items():
        own = [row for row in rows if row["output_type"] == kind]
        by_task = defaultdict(dict)
        for row in own:
            by_task[tuple(row[name] for name in free)][row["output_type_id"]] = float(row["value"])
        for key, values in by_task.items():
            yield from (f"{each}: {kind} {key}" for each in check_values(kind, output, values))
        if kind == "sample":
            yield from check_samples(output["output_type_id_params"], own, free)
        is_required = output.get("is_required", output.get("output_type_id", {}).get("required"))
        required = [[*map(text, listed(task["task_ids"][name], ["required"]))] for name in free]
        anchors = {tuple(row[name] for name in free) for row in (rows if is_required else own)}
        for anchor in anchors:
            options = [{value, *more} for value, more in zip(anchor, required, strict=True)]
            for key in set(itertools.product(*options)) - set(by_task):
                yield f"required: {kind} {key}"
        must = any(each for name, each in zip(free, required, strict=True) if name != round_column)
        if is_required and must and not own:
            yield f"required: {kind}"
    unit = {"day": 1, "week": 7}.get(task["target_metadata"][0].get("time_unit"))
    for row in (
        rows if unit and {"horizon", "target_end_date", "reference_date"} <= {*names} else ()
    ):
        start = date.fromisoformat(row["reference_date"])
        if row["target_end_date"] != str(start + timedelta(unit * int(row["horizon"]))):
            yield f"end date: {row}"


def check_values(kind, output, values):
    limits = output["value"]
    low, high = limits.get("minimum", -math.inf), limits.get("maximum", math.inf)
    if not all(math.isfinite(value) and low <= value <= high for value in values.values()):
        yield "limits"
    if limits["type"] == "integer" and not all(value.is_integer() for value in values.values()):
        yield "not whole"
    if kind == "sample":
        sampling = output["output_type_id_params"]
        if not sampling["min_samples_per_task"] <= len(values) <= sampling["max_samples_per_task"]:
            yield "sample count"
        return
    ids = output["output_type_id"]
    order = [text(each) for each in sorted(listed(ids))] or [None]
    if not set(map(text, listed(ids, ["required"]))) <= set(values) <= set(order):
        yield "ids"
    ordered = [values[each] for each in order if each in values]
    if kind in ("quantile", "cdf") and ordered != sorted(ordered):
        yield "not ascending"
    if kind == "pmf" and abs(sum(ordered) - 1) > 1e-8:
        yield "sum"


def check_samples(sampling, rows, names):
    compound = sampling.get("compound_taskid_set") or []
    steps = [n for n in names if n not in compound and n != "target_end_date"]
    units, shapes = defaultdict(set), defaultdict(set)
    for row in rows:
        units[row["output_type_id"]].add(tuple(row[name] for name in compound))
        shapes[row["output_type_id"]].add(tuple(row[name] for name in steps))
    if any(len(each) > 1 for each in units.values()):
        yield "sample: one id in several compound tasks"
    if compound and len({frozenset(each) for each in shapes.values()}) > 1:
        yield "sample: trajectories differ in their steps"
    for name in units:
        whole = name.isdigit() or sampling["type"] == "character"
        if not whole or len(name) > sampling.get("max_length", 99):
            yield f"sample: id {name}"
