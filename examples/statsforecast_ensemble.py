"""Backtest StatsForecast models, combine them, score the combination, and forecast live.

Needs: pip install statsforecast utilsforecast
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import Naive, SeasonalNaive, SeasonalWindowAverage, Theta
from utilsforecast.evaluation import evaluate
from utilsforecast.losses import mae, rmse

import hedgerow as hr

HORIZON, MONTHS = 3, 12


def main():
    data = pd.read_csv(Path(__file__).with_name("el_nino.csv"), parse_dates=["time"])
    history = pd.DataFrame({"unique_id": "nino12", "ds": data["time"], "y": data["y"]})
    models = [Naive(), SeasonalNaive(MONTHS), SeasonalWindowAverage(MONTHS, 10), Theta(MONTHS)]
    forecaster = StatsForecast(models, freq="MS")

    # The windows overlap. A row learns only from the outcomes at or before its cutoff.
    windows = forecaster.cross_validation(df=history, h=HORIZON, step_size=1, n_windows=240)
    backtest = hr.combine(windows)
    scores = evaluate(backtest.table.drop(columns="cutoff"), metrics=[mae, rmse])

    with TemporaryDirectory() as folder:
        state = Path(folder, "nino.state")
        backtest.save(state)
        # A live frame has neither `cutoff` nor `y`.
        live = hr.combine(forecaster.forecast(df=history, h=HORIZON), resume=state)
    return scores, live.table


if __name__ == "__main__":
    for table in main():
        print(table.to_string(index=False, float_format="%.3f"), end="\n\n")
