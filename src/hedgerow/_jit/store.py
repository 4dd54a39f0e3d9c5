"""Compiled kernels on disk, one file each, named by their fingerprint.

The cache only ever saves time: a file that is missing or damaged is compiled again, and a folder
that cannot be written is passed over. Unlike Numba's own cache, it also reads read-only folders.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from numba.core import config
from numba.misc.appdirs import user_cache_dir

from hedgerow._util.atomic import replacing
from hedgerow.errors import HedgerowError


def _paths(name: str) -> list[Path]:
    """The places that Numba itself would use, in its order."""
    chosen = [Path(config.CACHE_DIR, "hedgerow")] if config.CACHE_DIR else []
    personal = Path(user_cache_dir("numba", appauthor=False), "hedgerow")
    folders = [*chosen, Path(__file__).with_name("__pycache__"), personal]
    return [folder / f"{name}.kernel" for folder in folders]


def _seal(content: bytes) -> bytes:
    return hashlib.sha256(content).digest() + content


def load(name: str) -> bytes | None:
    """What was saved under this name, if it is whole."""
    for path in _paths(name):
        with suppress(OSError):
            sealed = path.read_bytes()
            if sealed == _seal(content := sealed[hashlib.sha256().digest_size :]):
                return content
    return None


def save(name: str, content: bytes) -> None:
    """Save into the first folder that takes it, if any does."""
    for path in _paths(name):
        with suppress(OSError, HedgerowError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(_seal(content))
            return
