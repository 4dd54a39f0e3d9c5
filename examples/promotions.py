"""Daily sales of many shops, with the promotions and weather that the models never see.

``python examples/promotions.py``. It simulates a year of 20 shops and three forecasting models,
then combines them with and without context.
"""

import numpy as np
import polars as pl

import hedgerow as hr

SHOPS, DAYS = 20, 365
MODELS = ["yesterday", "last_week", "four_weeks"]
CONTEXT = ["promotion", "temperature"]


def simulate(seed=0):
    """Shops of all sizes, whose sales rise with a leaflet, a discount or the heat."""
    random = np.random.default_rng(seed)
    day, shape = np.arange(DAYS), (SHOPS, DAYS)
    temperature = 14 - 9 * np.cos(2 * np.pi * day / 365) + random.normal(0, 4, shape)
    promotion = random.choice(["none", "leaflet", "discount"], shape, p=[0.85, 0.1, 0.05])
    lift = 0.2 * (promotion == "leaflet") + 0.6 * (promotion == "discount")
    lift += 0.03 * np.maximum(temperature - 20, 0) + 0.25 * (day % 7 == 5)
    sales = random.lognormal(5, 1, (SHOPS, 1)) * (1 + lift + random.normal(0, 0.05, shape))
    y = pl.col("y")
    return (
        pl.DataFrame(
            {
                "series": np.repeat([f"shop {shop}" for shop in range(SHOPS)], DAYS),
                "time": np.tile(np.datetime64("2024-01-01") + day, SHOPS),
                "y": sales.ravel(),
                "promotion": promotion.ravel(),
                # What was forecast the day before. The measured temperature would leak the future.
                "temperature": (temperature + random.normal(0, 1.5, shape)).ravel(),
            }
        )
        .with_columns(
            yesterday=y.shift(1).over("series"),
            last_week=y.shift(7).over("series"),
            four_weeks=y.shift(1).rolling_mean(28).over("series"),
        )
        .drop_nulls()
    )


def main():
    table = simulate()
    without = hr.combine(table, experts=MODELS, loss="absolute")
    informed = hr.combine(table, experts=MODELS, loss="absolute", context=CONTEXT)
    print("Mean absolute error")
    print(f"  {'plain mean':18}{without.scores['mean']:6.1f}")
    print(f"  {'without context':18}{without.scores['hedgerow']:6.1f}")
    print(f"  {'with context':18}{informed.scores['hedgerow']:6.1f}")
    print("\nThe last day with a discount, taken apart:")
    print(informed.explain(int((table["promotion"] == "discount").arg_true()[-1])))


if __name__ == "__main__":
    main()
