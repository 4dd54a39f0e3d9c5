"""The state file. docs/state.md specifies it."""

import hashlib
import json
import math
import struct
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import date, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np

from hedgerow._engine.memory import restored
from hedgerow._job.job import BY_POOL, BY_SERIES, Columns, Job
from hedgerow._job.migrations import migrated
from hedgerow._job.settings import settings_from_plain, settings_to_plain
from hedgerow._util.atomic import PathLike, destination, replacing
from hedgerow.errors import HedgerowError, StateError
from hedgerow.losses import BaseLoss

VERSION = 3
_MAGIC = b"hedgerow state\n\0"
_HEAD = struct.Struct("<16sQQ")  # magic, version, length of the header
_DIGEST = hashlib.sha256().digest_size
_FACTS = ("experts", "ignored", "labels", "lapsed", "clock", "time_format", "series", "pools")
_ARRAYS = ("pool_of", *BY_SERIES, *BY_POOL)
_TYPES = ("<f8", "<i8", "<i4", "|i1")
_KEY_READERS: dict[str, Callable[[str], Hashable]] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "datetime64": np.datetime64,
    "UUID": UUID,
}
LOCK_WAIT = 600


def take_apart(job: Job) -> tuple[dict[str, Any], Columns]:
    """A job as JSON data and named arrays."""
    header = {name: getattr(job, name) for name in _FACTS} | {
        "settings": settings_to_plain(job.settings),
        "prior": job.prior,
        "context": job.context,
        "tickets": job.tickets if job.memories else 0,
        "positions": {name: memory.positions for name, memory in job.memories.items()},
        "waiting": [
            [series, _plain_key(key), *held]
            for series, keys in job.waiting.items()
            for key, held in keys.items()
        ],
    }
    arrays = {name: getattr(job, name) for name in _ARRAYS}
    arrays |= {f"ledger/{name}": job.ledger[name] for name in sorted(job.ledger)}
    for name, memory in job.memories.items():
        arrays |= {f"{name}/{field}": values for field, values in memory.export().items()}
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
        found = (name.partition("/") for name in arrays)
        return {rest: arrays[f"{prefix}/{rest}"] for first, _, rest in found if first == prefix}

    job = Job(
        settings,
        context=header.get("context", []),
        prior=header["prior"] and tuple(header["prior"]),
        ledger=under("ledger"),
    )
    vars(job).update({name: header[name] for name in _FACTS})
    vars(job).update({name: arrays[name].copy() for name in _ARRAYS})
    for series, key, ticket, position in header["waiting"]:
        job.waiting.setdefault(series, {})[_key(key)] = ticket, position
    if not learned:
        return job
    for name, layout in job.layouts().items() if job.experts else ():
        counts = {"series": len(job.series), "pools": len(job.pools), "tickets": header["tickets"]}
        counts["positions"] = header["positions"][name]
        job.memories[name] = restored(layout, counts, job.pool_of, under(name))
    _check_indexes(job)
    return job


def _check_indexes(job: Job) -> None:
    """Compiled code trusts these, so a file with a fresh checksum must not be able to bend them."""
    tickets, none = job.tickets if job.memories else 0, np.empty(0, np.int32)
    positions = min((memory.positions for memory in job.memories.values()), default=1)
    held = [held for keys in job.waiting.values() for held in keys.values()]
    live = np.array(held, np.int32).reshape(-1, 2)
    for values, least, limit in [
        (job.pool_of, 0, len(job.pools)),
        (job.ledger.get("series", none), 0, len(job.series)),
        (job.ledger.get("ticket", none), -1, tickets),
        (job.ledger.get("position", none), 0, positions),
        (live[:, 0], 0, tickets),
        (live[:, 1], 0, positions),
        (np.array(list(job.waiting), np.int32), 0, len(job.series)),
    ]:
        if values.dtype != np.int32 or not ((values >= least) & (values < limit)).all():
            raise IndexError("an index is out of range")
    if len(job.pool_of) != len(job.series) or len({len(c) for c in job.ledger.values()}) > 1:
        raise IndexError("columns differ in length")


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
            content = memoryview(file.read())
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


def _plain_key(key: Hashable) -> Any:
    key = key.item() if isinstance(key, np.generic) and key.dtype.kind != "M" else key
    if isinstance(key, tuple):
        return [_plain_key(item) for item in key]
    for kind in (datetime, date, np.datetime64, UUID):
        if isinstance(key, kind):
            return {kind.__name__: str(key)}
    if key is None or isinstance(key, str | int | float):
        return key
    raise HedgerowError(f"The key {key!r} cannot be saved: use text, numbers, dates or tuples.")


def _key(plain: Any) -> Hashable:
    if isinstance(plain, dict):
        ((kind, text),) = plain.items()
        return _KEY_READERS[kind](text)
    return tuple(map(_key, plain)) if isinstance(plain, list) else plain
