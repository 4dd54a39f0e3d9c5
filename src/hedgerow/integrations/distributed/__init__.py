"""What Spark and Dask share: one plan, one partition function and one state table."""
