"""The libraries that a plain install leaves out."""

from collections.abc import Iterator
from contextlib import contextmanager

PACKAGES = {
    "river": "river",
    "sklearn": "scikit-learn",
    "spark": "pyspark pandas pyarrow",
    "dask": '"dask[dataframe,distributed]"',
}


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports that an extra provides: say how to add it, if they fail."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs hedgerow's {name!r} extra ({error}). Add it with: "
            f"pip install {PACKAGES[name]}",
            name=error.name,
        ) from error
