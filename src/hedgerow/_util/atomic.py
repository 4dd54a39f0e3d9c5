"""Replace a file all at once, or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hedgerow.errors import HedgerowError

PathLike = str | os.PathLike[str]


def destination(path: PathLike) -> Path:
    """The file that writing to `path` reaches, through any links. Its folder must exist."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise HedgerowError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft's path; when the block ends without error, the draft becomes `path`."""
    target = Path(path)
    if target.is_dir():
        raise HedgerowError(f"Cannot write {path}: it is a folder.")
    if target.exists() and not target.is_file():
        # A device or a pipe has no old content to protect, and must not be replaced.
        yield target
        return
    target = destination(path)
    draft = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
