"""An ensemble for a forecast hub: a backtest, and the latest round as a submission.

``python examples/forecast_hub.py [HUB [TRUTH]] [-o FOLDER]``. One hubverse table in place of the
hub's folder gets only the backtest. Without a hub, a season of hospital admissions is simulated.
"""

import argparse
import json
import tempfile
from datetime import date, timedelta
from pathlib import Path
from statistics import NormalDist

import numpy as np
import polars as pl

import hedgerow as hr

WEEKS, HORIZONS = 30, range(4)
LEVELS = [0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975]
PEAKS = {"06": 2400, "25": 500, "35": 150, "48": 2000}
# Each team's bias, real error and stated error, on a log scale.
TEAMS = {
    "north-seir": (0.0, 0.12, 0.12),
    "south-trend": (0.25, 0.15, 0.15),
    "east-boost": (0.0, 0.2, 0.08),
    "west-flat": (-0.2, 0.3, 0.5),
}


def simulate(seed=0):
    """A table of model output, in which teams sometimes miss a week, and the target data."""
    random = np.random.default_rng(seed)
    days = [date(2024, 10, 5) + timedelta(weeks=week) for week in range(WEEKS + len(HORIZONS))]
    season = 0.05 + np.exp(-(((np.arange(len(days)) - 14) / 6) ** 2))
    counts = {place: random.poisson(peak * season) for place, peak in PEAKS.items()}
    normal, rows = [NormalDist().inv_cdf(level) for level in LEVELS], []
    for team, (bias, real, stated) in TEAMS.items():
        for week in np.flatnonzero(random.random(WEEKS) < 0.9):
            for place in PEAKS:
                for horizon in HORIZONS:
                    growth = np.sqrt(1 + horizon)
                    centre = counts[place][week + horizon] * random.lognormal(bias, real * growth)
                    task = team, days[week], "wk inc hosp", horizon, place, days[week + horizon]
                    rows += [
                        (*task, "quantile", level, centre * np.exp(stated * growth * z))
                        for level, z in zip(LEVELS, normal, strict=True)
                    ]
    task_ids = ["reference_date", "target", "horizon", "location", "target_end_date"]
    columns = ["model_id", *task_ids, "output_type", "output_type_id", "value"]
    truth = pl.concat(
        pl.DataFrame({"target_end_date": days, "location": place, "observation": series})
        for place, series in counts.items()
    )
    # The season is still running: the last round's outcomes are to come.
    truth = truth.filter(pl.col("target_end_date") < days[WEEKS - 1])
    return pl.DataFrame(rows, columns, orient="row"), truth


def write_hub(folder):
    """The simulated season as a hubverse hub, with its configuration and target data."""
    hub, (output, truth) = Path(folder), simulate()
    for (team, day), rows in output.group_by("model_id", "reference_date"):
        (hub / "model-output" / team).mkdir(parents=True, exist_ok=True)
        rows.drop("model_id").write_csv(hub / "model-output" / team / f"{day}-{team}.csv")
    task_ids = {
        name: {"required": None, "optional": output[name].unique().sort().to_list()}
        for name in output.columns[1:-3]
    }
    quantile = {
        "output_type_id": {"required": LEVELS},
        "is_required": True,
        "value": {"type": "double", "minimum": 0},
    }
    rounds = {
        "round_id_from_variable": True,
        "round_id": "reference_date",
        "model_tasks": [{"task_ids": task_ids, "output_type": {"quantile": quantile}}],
    }
    for name in ("hub-config", "target-data"):
        (hub / name).mkdir(exist_ok=True)
    (hub / "hub-config" / "tasks.json").write_text(json.dumps({"rounds": [rounds]}, default=str))
    truth.write_csv(hub / "target-data" / "time-series.csv")
    return hub


def main(hub=None, truth=None, folder=None):
    with tempfile.TemporaryDirectory() as scratch:
        hub = hub or write_hub(scratch)
        result = hr.combine(hub, truth=truth)
        print(result)
        if Path(hub).is_dir():
            print(hr.ensemble(hub, "hedgerow-auto", truth=truth, output=folder))
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hub", nargs="?")
    parser.add_argument("truth", nargs="?")
    parser.add_argument("-o", dest="folder", help="where to write the latest round")
    main(**vars(parser.parse_args()))
