"""Adapters for river, scikit-learn, sktime, Spark and Dask. Each module imports its own library."""
