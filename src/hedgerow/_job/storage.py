"""The state file. docs/state.md specifies it."""

import hashlib
import json
import math
import mmap
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow._engine.memory import restored
from hedgerow._job.job import BY_POOL, BY_SERIES, Columns, Job
from hedgerow._job.keys import plain_key, read_plain_key
from hedgerow._job.ledger import blank, column, size
from hedgerow._job.migrations import migrated
from hedgerow._job.settings import settings_from_plain, settings_to_plain
from hedgerow._util.atomic import PathLike, destination, replacing
from hedgerow.errors import HedgerowError, StateError
from hedgerow.losses import BaseLoss

VERSION = 3
_MAGIC = b"hedgerow state\n\0"
_HEAD = struct.Struct("<16sQQ")  # magic, version, length of the header
_DIGEST = hashlib.sha256().digest_size
_FACTS = (
    *("experts", "ignored", "context", "labels", "lapsed"),
    *("clock", "key_clock", "time_format", "series", "pools"),
)
_ARRAYS = ("pool_of", *BY_SERIES, *BY_POOL)
_TYPES = ("<f8", "<i8", "<i4", "|i1")
CHECKPOINT = "checkpoint/"
LOCK_WAIT = 600


def take_apart(job: Job) -> tuple[dict[str, Any], Columns]:
    """A job as JSON data and named arrays."""
    header = {name: getattr(job, name) for name in _FACTS} | {
        "settings": settings_to_plain(job.settings),
        "prior": job.prior,
        "tickets": job.tickets if job.memories else 0,
        "checkpoint_tickets": job.checkpoint["forecast"].counts()["tickets"]
        if job.checkpoint
        else None,
        "positions": {name: memory.positions for name, memory in job.memories.items()},
        "keys": _plain_keys(job.ledger),
    }
    arrays = {name: getattr(job, name) for name in _ARRAYS}
    arrays |= {f"ledger/{name}": job.ledger[name] for name in sorted(job.ledger) if name != "key"}
    checkpoint = job.at_checkpoint() if job.checkpoint else {}
    for prefix, memories in [("", job.memories), (CHECKPOINT, checkpoint)]:
        for name, memory in memories.items():
            arrays |= {f"{prefix}{name}/{field}": each for field, each in memory.export().items()}
    return header, arrays


def put_together(
    header: Mapping[str, Any],
    arrays: Columns,
    version: int,
    loss: str | BaseLoss | None,
    *,
    learned: bool = True,
) -> Job:
    """The inverse of `take_apart`, as that was in any format `version`."""
    if not learned and header["settings"]["own_loss"]:
        loss = BaseLoss(header["settings"]["loss"], functions=(math.hypot, None))  # never called
    settings = settings_from_plain(header["settings"], loss)
    header, arrays = migrated(dict(header), arrays, settings, version)

    def under(prefix: str) -> Columns:
        return {name[len(prefix) :]: arrays[name] for name in arrays if name.startswith(prefix)}

    job = Job(settings, prior=header["prior"] and tuple(header["prior"]), ledger=under("ledger/"))
    vars(job).update({name: header[name] for name in _FACTS if name in header})
    vars(job).update({name: arrays[name].copy() for name in _ARRAYS})
    for row, key in header["keys"]:
        job.ledger.setdefault("key", blank("key", size(job.ledger)))[row] = read_plain_key(key)
    for name, layout in job.layouts().items() if job.experts and learned else ():
        counts = {"series": len(job.series), "pools": len(job.pools)}
        counts["positions"] = header["positions"][name]
        for prefix, memories, tickets in [
            ("", job.memories, header["tickets"]),
            (CHECKPOINT, job.checkpoint, header["checkpoint_tickets"]),
        ]:
            if tickets is not None:
                sizes, fields = counts | {"tickets": tickets}, under(f"{prefix}{name}/")
                memories[name] = restored(layout, sizes, job.pool_of, fields)
    _check_indexes(job, header)
    return job


def _check_indexes(job: Job, header: Mapping[str, Any]) -> None:
    """Compiled code trusts these, so a file with a fresh checksum must not be able to bend them."""
    positions = min(header["positions"].values(), default=1)
    limits = {
        "series": (0, len(job.series)),
        "position": (0, positions),
        "ticket": (-1, header["tickets"]),
        "checkpoint_ticket": (-1, header["checkpoint_tickets"] or 0),
        **dict.fromkeys(["issue_order", "settle_order"], (-1, 2 * size(job.ledger) + 1)),
    }
    checks = [(column(job.ledger, name), *ends) for name, ends in limits.items()]
    for values, least, limit in [(job.pool_of, 0, len(job.pools)), *checks]:
        if values.dtype != np.int32 or not ((values >= least) & (values < limit)).all():
            raise IndexError("an index is out of range")
    if len(job.pool_of) != len(job.series) or len({len(c) for c in job.ledger.values()}) > 1:
        raise IndexError("columns differ in length")


def _plain_keys(ledger: Columns) -> list[Any]:
    """Each row's key that can be saved. Only an open row needs its key."""
    plain = []
    for row, key in enumerate(ledger["key"].tolist() if "key" in ledger else ()):
        try:
            plain += [] if key is None else [[row, plain_key(key)]]
        except HedgerowError:
            if ledger["ticket"][row] >= 0:
                raise
    return plain


def save_job(job: Job, path: PathLike) -> None:
    """Write the state in place of any old one, all at once."""
    header, arrays = take_apart(job)
    arrays = {
        name: a.astype(a.dtype.newbyteorder("<"), "C", copy=False) for name, a in arrays.items()
    }
    header["arrays"] = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    pieces: list[Any] = [_HEAD.pack(_MAGIC, VERSION, len(text)), text]
    for array in arrays.values():
        pieces += [array.reshape(-1), bytes(-array.nbytes % 8)]
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    target = Path(path).resolve()
    seen = job.origin[1] if job.origin and job.origin[0] == target else None
    with locked(path) if seen else nullcontext():
        if seen and _checksum(target) not in (None, seen, digest.digest()):
            raise StateError(
                f"Another job has saved {path} since this one read it, and that update would be "
                "lost. Run this job again."
            )
        with replacing(path) as draft, draft.open("wb") as file:
            file.writelines([*pieces, digest.digest()])
    job.origin = target, digest.digest()


def _checksum(path: Path) -> bytes | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _DIGEST, 0))
        return file.read()


def load_job(path: PathLike, loss: str | BaseLoss | None = None, *, learned: bool = True) -> Job:
    """Read a state file, and refuse one that is not whole.

    Without what was `learned`, the job can be looked at but not run.
    """
    try:
        with Path(path).open("rb") as file:
            head = file.read(_HEAD.size)
            if not _MAGIC.startswith(head[: len(_MAGIC)]):
                raise StateError(f"{path} is not a hedgerow state file.")
            file.seek(0)
            # Mapping is three times as fast, but on Windows it would keep a job from saving.
            is_mapped = not learned and os.name == "posix" and len(head) == _HEAD.size
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_mapped else None
            content = memoryview(mapped or file.read())
    except OSError as error:
        raise StateError(f"Cannot read the state {path}: {error.strerror}.") from None
    _, version, length = _HEAD.unpack(head) if len(head) == _HEAD.size else (b"", 0, 0)
    whole = hashlib.sha256(content[:-_DIGEST]).digest() == content[-_DIGEST:]
    if version > VERSION:
        raise StateError(
            f"{path} has format version {version}, and this hedgerow reads up to {VERSION}: it was "
            f"saved by a newer hedgerow{'' if whole else ', or is damaged'}. Upgrade hedgerow."
        )
    if not whole:
        raise StateError(f"{path} is damaged: it was cut short or altered. Restore it from a copy.")
    try:
        header, arrays, start = (
            json.loads(bytes(content[_HEAD.size :][:length])),
            {},
            _HEAD.size + length,
        )
        for name, dtype, shape in header["arrays"]:
            array = np.frombuffer(content, _TYPES[_TYPES.index(dtype)], math.prod(shape), start)
            arrays[name], start = array.reshape(shape), start + array.nbytes + -array.nbytes % 8
        job = put_together(header, arrays, version, loss, learned=learned)
    except StateError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise StateError(f"{path} is not a state that this hedgerow can use: {error!r}.") from None
    job.origin = Path(path).resolve(), bytes(content[-_DIGEST:])
    return job


@contextmanager
def locked(path: PathLike, wait: float = LOCK_WAIT) -> Iterator[None]:
    """Keep other jobs off a state file, from before it is read until after it is saved."""
    from filelock import FileLock, Timeout

    target = destination(path)
    lock = FileLock(target.with_name(f".{target.name}.lock"), is_singleton=True)
    try:
        lock.acquire(wait)
    except Timeout:
        raise StateError(f"Another job has held {path} for {wait:g} seconds.") from None
    try:
        yield
    finally:
        lock.release()
