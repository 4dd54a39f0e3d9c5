"""Spark and Dask behind one face, both on the loopback interface, and panels to run on them."""

import os
import sys
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa


class Spark:
    def __init__(self, session):
        self.session = session

    def spread(self, frame):
        """Shuffled, over four partitions of which two are empty."""
        table = pa.Table.from_pandas(frame.sample(frac=1, random_state=0), preserve_index=False)
        rows = self.session.createDataFrame(table).coalesce(2)
        return rows.unionAll(rows.where("rand(0) < 0"))

    def gather(self, table):
        return table.toArrow().to_pandas()


class Dask:
    def __init__(self, client):
        self.client = client

    def spread(self, frame):
        """Shuffled, over four partitions of which two are empty."""
        import dask.dataframe as dd

        rows = dd.from_pandas(frame.sample(frac=1, random_state=0), npartitions=2, sort=False)
        return dd.concat([rows, rows.map_partitions(pd.DataFrame.head, 0)])

    def gather(self, table):
        return table.compute()


@contextmanager
def local_spark(partitions=3, **settings):
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[2]").config(
        map={
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": partitions,
            # Or Spark would merge the partitions of a small table into one.
            "spark.sql.adaptive.enabled": "false",
            **settings,
        }
    )
    with mock.patch.dict(os.environ, SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable):
        session = builder.getOrCreate()
    try:
        yield session
    finally:
        session.stop()


@contextmanager
def local_dask(**settings):
    from dask.distributed import Client, LocalCluster

    # Even without a dashboard the scheduler serves HTTP, so it is given a free local port.
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
            **settings,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def panel(series=24, steps=30, regions=7, seed=0):
    """A ragged panel with sleepers and missing outcomes. Expert c never wakes in region r0."""
    rng = np.random.default_rng(seed)
    index, time = np.divmod(np.arange(series * steps), steps)
    y = 10 * (1 + index % 5) + rng.normal(size=len(index))
    frame = pd.DataFrame(
        {
            "region": [f"r{each % regions}" for each in index],
            "series": index,
            "time": time,
            "y": np.where(rng.random(len(y)) < 0.05, np.nan, y),
        }
    )
    for bias, name in enumerate("abc"):
        forecast = y + 0.3 * bias + rng.normal(size=len(y)) * (1 + (index + bias) % 3)
        frame[name] = np.where(rng.random(len(y)) < 0.15, np.nan, forecast)
    frame.loc[frame.region == "r0", "c"] = np.nan
    return frame[rng.random(len(y)) < 0.9].reset_index(drop=True)


def assert_same(actual, expected, keys=("series", "time")):
    """The same rows and columns in any order of rows, and the same numbers to the last bit."""
    assert list(actual.columns) == list(expected.columns)
    actual, expected = (each.sort_values(list(keys)) for each in (actual, expected))
    for name in expected:
        ours, theirs = actual[name], expected[name]
        np.testing.assert_array_equal(ours.isna(), theirs.isna(), err_msg=name)
        if isinstance(ours.dtype, pd.DatetimeTZDtype) and theirs.dt.tz is None:
            ours = ours.dt.tz_localize(None)
        np.testing.assert_array_equal(ours.dropna(), theirs.dropna(), err_msg=name)
