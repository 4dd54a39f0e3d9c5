"""Day-ahead electricity load, with specialists that speak only on the days that they know.

``python examples/electricity_load.py [FILE]``. The file has columns time, y and one for each
expert, empty where it is asleep. Without one, a year of hourly load is simulated.
"""

import argparse

import numpy as np
import polars as pl

import hedgerow as hr

DAYS, WARM_UP = 500, 135


def simulate(seed=0):
    """Load that follows the hour, the working week and the weather, and forecasts of it."""
    random = np.random.default_rng(seed)
    day, hour = np.arange(DAYS), np.arange(24)
    weather = np.convolve(random.normal(0, 2, DAYS), 0.75 ** np.arange(20))[:DAYS]
    temperature = 15 - 10 * np.cos(2 * np.pi * day / 365) + weather
    days_off = day % 7 >= 5
    daytime = np.exp(-(((hour - 14) / 6) ** 2))
    cooling, heating = np.maximum(temperature - 21, 0), np.maximum(10 - temperature, 0)
    load = 4000 + np.outer(1500 - 900 * days_off + 170 * cooling, daytime) + 90 * heating[:, None]
    load += random.normal(0, 60, (DAYS, 1)) + random.normal(0, 40, load.shape)

    expected = temperature + random.normal(0, 0.7, DAYS)  # the weather forecast
    features = np.c_[np.ones(DAYS), expected, days_off]

    def regression(days):
        """Refitted every day, hour by hour, on the earlier ones among `days`; asleep on others."""
        forecasts = np.full(load.shape, np.nan)
        for today in np.flatnonzero(days)[15:]:
            past = days & (day < today)
            forecasts[today] = features[today] @ np.linalg.lstsq(features[past], load[past])[0]
        return forecasts

    columns = {
        "y": load,
        "yesterday": np.roll(load, 1, axis=0),
        "last_week": np.roll(load, 7, axis=0),
        "all_days": regression(day >= 0),
        "hot_days": regression(expected > 21),
        "mild_days": regression((expected >= 10) & (expected <= 21)),
        "cold_days": regression(expected < 10),
    }
    time = np.datetime64("2024-01-01T00", "us") + np.arange(load.size) * np.timedelta64(1, "h")
    table = pl.DataFrame({"time": time} | {name: each.ravel() for name, each in columns.items()})
    return table.fill_nan(None).slice(24 * WARM_UP)


def main(path=None):
    # A whole day is forecast at midnight, so no hour learns from another of the same day.
    result = hr.combine(path or simulate(), block="1d")
    print(result, "\n\nWeight of each expert while it is awake:")
    for name, weights in zip(result.experts, result.weights.T, strict=True):
        awake = result.table[name].is_not_null().to_numpy()
        print(f"  {name:20}{weights[awake].mean():5.0%}  on {awake.mean():4.0%} of the rows")
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?")
    main(parser.parse_args().path)
