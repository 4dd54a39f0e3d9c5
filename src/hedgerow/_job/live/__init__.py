"""A job that runs one round at a time, behind a `Combiner`."""
