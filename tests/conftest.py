import os
from pathlib import Path

import pytest
from hypothesis import settings

# The first example of a property may compile, so there is no deadline.
settings.register_profile("hedgerow", deadline=None, derandomize=True, max_examples=25)
settings.load_profile("hedgerow")


@pytest.fixture(scope="session")
def shared():
    """The folder with `data/` and `expected/`, which the project may not ship."""
    folder = os.environ.get("HEDGEROW_SHARED")
    if not folder:
        pytest.skip("set HEDGEROW_SHARED to the folder that holds data/ and expected/")
    return Path(folder).resolve()
