"""Write a submission to a hub and to one ten times as large, against polars reading their files.

``python benchmarks/ensemble.py``. Times are processor seconds, imports and compilation aside.
"""

import json
import tempfile
import time
from pathlib import Path

import polars as pl
from hub import LEVELS, write_hub

import hedgerow as hr


def write_folder(folder, weeks):
    """`hub.py`'s table as a hub of CSV files. Returns its round ids."""
    write_hub(folder, weeks, shuffled=False)
    rows = pl.read_parquet(folder / "hub.parquet")
    for (model, day), own in rows.group_by("model_id", "reference_date"):
        (team := folder / "model-output" / model).mkdir(parents=True, exist_ok=True)
        own.drop("model_id").write_csv(team / f"{day}-{model}.csv")
    ids = {name: {"optional": rows[name].unique().sort().to_list()} for name in rows.columns[1:-3]}
    quantile = {"output_type_id": {"required": LEVELS}, "value": {"type": "double"}}
    entry = {"round_id_from_variable": True, "round_id": "reference_date"}
    entry["model_tasks"] = [{"task_ids": ids, "output_type": {"quantile": quantile}}]
    for name in ("hub-config", "target-data"):
        (folder / name).mkdir()
    (folder / "hub-config" / "tasks.json").write_text(json.dumps({"rounds": [entry]}, default=str))
    (folder / "truth.parquet").rename(folder / "target-data" / "time-series.parquet")
    return ids["reference_date"]["optional"]


def seconds(work, *arguments, **options):
    start = time.process_time()
    work(*arguments, **options)
    return time.process_time() - start


def read(hub):
    return [pl.read_csv(path, infer_schema=False) for path in hub.glob("model-output/*/*")]


def main():
    print(f"{'rounds':>7}{'polars':>9}{'ensemble':>10}{'with a state':>14}")
    for weeks in (3, 30):
        with tempfile.TemporaryDirectory() as name:
            hub = Path(name)
            rounds, state = write_folder(hub, weeks), hub / "hub.state"
            hr.ensemble(hub, "my-blend", round=rounds[-2], state=state)
            whole = seconds(hr.ensemble, hub, "my-blend", output=hub)
            weekly = seconds(hr.ensemble, hub, "my-blend", output=hub, state=state)
            print(f"{weeks:7}{seconds(read, hub):9.2f}{whole:10.2f}{weekly:14.2f}")


if __name__ == "__main__":
    main()
