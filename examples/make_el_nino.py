"""Make el_nino.csv: monthly sea temperatures and five forecasts of them, one month ahead.

Each expert is a function of the months before the one it forecasts, and nothing else.
Needs statsmodels, which ships the series: ``python examples/make_el_nino.py``.
"""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from statsmodels.datasets import elnino

YEAR = 12
WARM_UP = 10 * YEAR


def normal(past, ahead=0):
    """The past mean of a calendar month: the coming one, or the one `ahead` of that."""
    return past[(len(past) + ahead) % YEAR :: YEAR].mean()


def anomaly(past, ago):
    """How much warmer than normal it was `ago` months before the coming one."""
    return past[-ago] - normal(past, -ago)


EXPERTS = {
    "climatology": normal,
    "last_month": lambda past: past[-1],
    "last_year": lambda past: past[-1] + past[-YEAR] - past[-YEAR - 1],
    "persistence": lambda past: normal(past) + anomaly(past, 1),
    "momentum": lambda past: normal(past) + 2 * anomaly(past, 1) - anomaly(past, 2),
}


def forecast_table():
    """One row a month after the warm-up: the temperature, and what each expert said before."""
    years = elnino.load_pandas().data.set_index("YEAR")
    temperature = years.to_numpy().ravel()
    months = [date(int(year), month + 1, 1) for year in years.index for month in range(YEAR)]
    forecasts = {
        name: np.round([expert(temperature[:t]) for t in range(WARM_UP, len(months))], 2)
        for name, expert in EXPERTS.items()
    }
    return pl.DataFrame({"time": months[WARM_UP:], "y": temperature[WARM_UP:], **forecasts})


if __name__ == "__main__":
    forecast_table().write_csv(Path(__file__).with_name("el_nino.csv"), float_precision=2)
