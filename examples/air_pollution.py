"""Hourly fine particles six hours ahead, with intervals, through outages of the monitor.

``python examples/air_pollution.py [FILE]``. The file has columns time, y and one for each expert,
with a row for every hour. Without one, half a year of readings is simulated.
"""

import argparse

import numpy as np
import polars as pl

import hedgerow as hr

HOURS, AHEAD = 24 * 180, 6
ALERT = 150  # micrograms a cubic metre


def simulate(seed=0):
    """Smog that builds over days and peaks at night, and forecasts made six hours before."""
    random = np.random.default_rng(seed)
    hour = np.arange(HOURS)
    stagnation, sources = (
        np.convolve(random.normal(0, size, HOURS), keep ** np.arange(300))[:HOURS]
        for size, keep in [(0.12, 0.97), (0.12, 0.93)]
    )
    readings = 60 * np.exp(stagnation + sources + 0.25 * np.cos(2 * np.pi * hour / 24))
    for start in random.integers(0, HOURS, 6):
        readings[start : start + 30] = np.nan
    time = np.datetime64("2024-01-01T00", "us") + hour * np.timedelta64(1, "h")
    y = pl.col("y")
    return pl.DataFrame({"time": time, "y": readings}, nan_to_null=True).with_columns(
        persistence=y.shift(AHEAD),
        yesterday=y.shift(24),
        daily_mean=y.rolling_mean(24, min_samples=12).shift(AHEAD),
        climatology=(y.fill_null(0).cum_sum() / y.cum_count()).shift(AHEAD),
        # A weather model foresees stagnant air, roughly, but knows nothing of emissions.
        weather_model=60 * np.exp(stagnation + random.normal(0, 0.2, HOURS)),
    )


def main(path=None):
    # When a forecast is made, the five hours between it and its target are still unknown.
    result = hr.combine(path or simulate(), delay=AHEAD - 1, level=[80, 95])
    print(result)
    episodes = result.table.filter(pl.col("y") > ALERT)
    print(f"\nOf the {episodes.height} hours above {ALERT}, an alert was raised six hours before:")
    for column in ("hedgerow", "hedgerow-hi-80"):
        alerts = pl.col(column) > ALERT
        caught, false = episodes.filter(alerts), result.table.filter(alerts, pl.col("y") <= ALERT)
        print(f"  by {column:16}for {caught.height}, with {false.height} false alarms")
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?")
    main(parser.parse_args().path)
