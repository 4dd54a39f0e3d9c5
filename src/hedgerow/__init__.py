"""Combine forecasts online into one that keeps up with the best, with a guarantee."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hedgerow._util import forks as _forks  # noqa: F401  (it must see every fork from now on)

if TYPE_CHECKING:
    from hedgerow._public import *  # noqa: F403

__version__ = "0.1.0"


# Numba takes a while to import, and `hedgerow --help` has no use for it.
def __getattr__(name: str) -> Any:
    if name == "__all__" or not name.startswith("_"):
        public = import_module("hedgerow._public")
        if name in ["__all__", *public.__all__]:
            globals()[name] = getattr(public, name)
    if name not in globals():
        raise AttributeError(f"module 'hedgerow' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]
