"""A job as a table with a row for each pool, and back. docs/scaling.md describes the columns.

Nothing here loops over pools: each kind of array is packed into records, sorted by pool, and a
binary column is those records' own memory with an offset for each pool.
"""

import copy
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow._job.batch import SEPARATOR
from hedgerow._job.job import BY_POOL, BY_SERIES, Columns, Job
from hedgerow._job.settings import CHANGEABLE, settings_to_plain
from hedgerow._job.storage import VERSION, put_together, take_apart
from hedgerow._util.arrays import Ticks
from hedgerow.errors import StateError, listing
from hedgerow.losses import BaseLoss

HEADER = "hedgerow_header"
_KINDS = ("pool", "series", "ticket", "ledger")
BLOBS = (HEADER, *(f"hedgerow_{kind}" for kind in _KINDS))
_KIND_OF_SCOPE = {"position": "pool", "cell": "series"}
# Arrow and the JVM both count a batch's bytes in 32 bits.
_BATCH_BYTES, _MOST_BYTES = 2**25, 2**31 - 2**26


def state_schema(keys: Sequence[str]) -> pa.Schema:
    """The pool's key columns as text, which is how keys are compared, then the binary ones."""
    return pa.schema([*((key, pa.string()) for key in keys), *((b, pa.binary()) for b in BLOBS)])


def to_table(job: Job) -> pa.Table:
    """The rows of a job whose ledger is in the order of its series, as a finished one's is."""
    header, arrays = take_apart(job)
    pools = len(header.pop("pools"))
    groups: dict[str, Columns] = {kind: {} for kind in _KINDS}
    for name in arrays.keys() - {"pool_of"}:
        groups[_kind(job, name)][name] = arrays[name]
    groups["series"]["name"] = np.array(header.pop("series"), str)
    owners: Columns = {"pool": np.arange(pools), "series": job.pool_of}
    owners["ledger"] = owners["ticket"] = np.empty(0, np.int32)
    if ledger := job.ledger:
        owner, held = job.pool_of[ledger["series"]], ledger["ticket"] >= 0
        owners |= {"ledger": owner, "ticket": owner[held]}
        # Indexes are made local to the pool. Tickets are in the ledger's order, so a flag will do.
        first = np.searchsorted(job.pool_of, owner).astype(np.int32)
        groups["ledger"] |= {"ledger/series": ledger["series"] - first, "ledger/ticket": held}
    records = {kind: _packed(groups[kind], len(owners[kind])) for kind in _KINDS}
    header |= {"version": VERSION, "tickets": 0}
    header["records"] = {kind: records[kind].dtype.descr for kind in _KINDS}
    packed = zlib.compress(json.dumps(header).encode())
    columns = [(np.frombuffer(packed * pools, np.uint8), len(packed) * np.arange(pools + 1))]
    for kind in _KINDS:
        starts = np.searchsorted(owners[kind], np.arange(pools + 1))
        columns.append(
            (np.frombuffer(records[kind].data, np.uint8), starts * records[kind].itemsize)
        )
    keys = job.settings.pool
    names = pl.Series(job.pools).str.splitn(SEPARATOR, len(keys)).struct.unnest()
    texts = [column.to_arrow().cast(pa.string()) for column in names]
    return pa.Table.from_batches(_batches(job, texts, columns), state_schema(keys))


def _kind(job: Job, name: str) -> str:
    first, _, field = name.partition("/")
    if first in job.memories:
        scope = job.memories[first].layout.saved[field].scope
        return _KIND_OF_SCOPE.get(scope, scope)
    return "series" if first in BY_SERIES else "pool" if first in BY_POOL else first


def _packed(arrays: Columns, count: int) -> NDArray[Any]:
    arrays = dict(sorted(arrays.items())) or {"none": np.empty(count, bool)}
    fields = [(name, a.dtype.newbyteorder("<"), a.shape[1:]) for name, a in arrays.items()]
    records = np.empty(count, fields)
    for name, array in arrays.items():
        records[name] = array
    return records


def _batches(
    job: Job, keys: list[pa.Array], columns: list[tuple[NDArray[Any], Ticks]]
) -> Iterator[pa.RecordBatch]:
    ends = np.sum([offsets for _, offsets in columns], axis=0)
    if (sizes := np.diff(ends)).max() > _MOST_BYTES:
        raise StateError(
            f"The state of the pool {job.pools[sizes.argmax()]!r} is {sizes.max() / 1e9:.1f} GB, "
            "and a row of a table holds 2. Use smaller pools, or a shorter window."
        )
    cuts = np.flatnonzero(np.diff(ends[:-1] // _BATCH_BYTES, prepend=-1))
    for first, last in pairwise([*cuts.tolist(), len(sizes)]):
        arrays = [key[first:last] for key in keys]
        for content, offsets in columns:
            inner = (offsets[first : last + 1] - offsets[first]).astype(np.int32)
            buffers = map(pa.py_buffer, (inner, content[offsets[first] : offsets[last]]))
            arrays.append(pa.Array.from_buffers(pa.binary(), last - first, [None, *buffers]))
        yield pa.record_batch(arrays, state_schema(job.settings.pool))


def blank_job(header: bytes, loss: BaseLoss | None) -> Job:
    """The job that a row's header describes, without any pool."""
    return _read(header, dict.fromkeys(_KINDS, pa.array([], pa.large_binary())), [], loss)


def pool_names(table: pa.Table, keys: Sequence[str]) -> pl.Series:
    """Each row's pool, named as a job names it."""
    columns = pl.DataFrame(table.select(list(keys))).cast(pl.String)
    return columns.select(pl.concat_str(pl.all(), separator=SEPARATOR)).to_series()


def from_table(table: pa.Table, template: Job) -> Job:
    """The pools of some rows as one job, with the settings and experts of `template`."""
    names = pool_names(table, template.settings.pool)
    if (twice := names.is_duplicated()).any():
        raise StateError(f"The state has two rows for the pool {names.filter(twice)[0]!r}.")
    table = table.select(BLOBS).cast(pa.schema((name, pa.large_binary()) for name in BLOBS))
    rows = pl.DataFrame([names.alias("pool"), pl.Series(HEADER, table[HEADER])]).with_row_index()
    jobs = []
    # Partitions can differ in their headers, for one in how many positions they have met.
    for (header,), group in rows.sort("pool").group_by(HEADER, maintain_order=True):
        taken = table.take(group["index"].to_numpy())
        blobs = {kind: taken[f"hedgerow_{kind}"].combine_chunks() for kind in _KINDS}
        jobs.append(_read(header, blobs, group["pool"].to_list(), template.settings.loss))
        _conform(jobs[-1], template)
    return jobs[0] if len(jobs) == 1 else _joined(jobs)


def _read(
    packed: bytes, blobs: Mapping[str, pa.Array], pools: list[str], loss: BaseLoss | None
) -> Job:
    try:
        header = json.loads(zlib.decompress(packed))
        if header["version"] > VERSION:
            raise StateError("The state was saved by a newer hedgerow. Upgrade hedgerow.")
        arrays: Columns = {}
        counts = {}
        for kind, blob in blobs.items():
            dtype = np.dtype([tuple(field) for field in header["records"][kind]])
            records, counts[kind] = _unpacked(blob, dtype)
            if len(records) or kind != "ledger":
                arrays |= {name: records[name] for name in dtype.names or ()}
        places, series = np.arange(len(pools), dtype=np.int32), arrays.pop("name").tolist()
        arrays["pool_of"] = np.repeat(places, counts["series"])
        held = arrays.get("ledger/ticket", np.empty(0, bool))
        owners = np.repeat(places, counts["ledger"])
        tickets = np.bincount(owners[held], minlength=len(pools))
        if (counts["pool"] != 1).any() or (tickets != counts["ticket"]).any():
            raise ValueError("its columns do not belong together")
        if len(held):
            first = np.cumsum(counts["series"]) - counts["series"]
            arrays["ledger/series"] = arrays["ledger/series"] + first.astype(np.int32)[owners]
            arrays["ledger/ticket"] = np.where(held, held.cumsum() - 1, -1).astype(np.int32)
        header |= {"series": series, "pools": pools, "tickets": int(tickets.sum())}
        job = put_together(header, arrays, header["version"], loss)
    except StateError:
        raise
    except (ValueError, LookupError, TypeError, zlib.error) as error:
        raise StateError(f"The state table is damaged: {error!r}.") from None
    job.ledger = {name: column.copy() for name, column in job.ledger.items()}
    return job


def _unpacked(blob: pa.Array, dtype: np.dtype[Any]) -> tuple[NDArray[Any], Ticks]:
    """The records of all pools, and how many each has."""
    _, starts, content = blob.buffers()
    offsets = np.frombuffer(starts, np.int64)[blob.offset :][: len(blob) + 1]
    counts, left_over = np.divmod(np.diff(offsets), dtype.itemsize)
    if left_over.any() or blob.null_count:
        raise ValueError("a cell was cut short")
    return np.frombuffer(content or b"", dtype, counts.sum(), offsets[0]), counts


def _conform(job: Job, template: Job) -> None:
    ours, theirs = (settings_to_plain(each.settings) for each in (template, job))
    differing = [name for name in ours if ours[name] != theirs[name] and name not in CHANGEABLE]
    if template.experts[: len(job.experts)] != job.experts or job.labels != template.labels:
        differing.append("experts")
    if differing:
        raise StateError(f"The state mixes rows of jobs that differ in {listing(differing)}.")
    job.settings, job.ignored = template.settings, template.ignored
    job.time_format, job.has_run_elsewhere = template.time_format, True
    job.admit(template.experts)


def _joined(jobs: list[Job]) -> Job:
    """One job with the pools of all. It sorts its series when it next enrols any."""
    if len({job.clock for job in jobs}) > 1:
        raise StateError("The state mixes rows of jobs with different kinds of times.")
    whole = copy.copy(jobs[0])
    whole.lapsed = any(job.lapsed for job in jobs)
    whole.series, whole.pools, ledgers, pool_of, tickets = [], [], [], [], 0
    for job in jobs:
        pool_of.append(job.pool_of + np.int32(len(whole.pools)))
        if ledger := job.ledger:
            ledger["series"] += len(whole.series)
            ledger["ticket"][ledger["ticket"] >= 0] += tickets
            ledgers.append(ledger)
        whole.series += job.series
        whole.pools += job.pools
        tickets += job.tickets
    whole.pool_of = np.concatenate(pool_of)
    for name in (*BY_SERIES, *BY_POOL):
        setattr(whole, name, np.concatenate([getattr(job, name) for job in jobs]))
    # Only the weights are optional, and a run that did not keep them leaves them empty.
    whole.ledger = {
        name: np.concatenate(
            [
                each[name]
                if name in each
                else np.full((len(each["time"]), *like.shape[1:]), np.nan)
                for each in ledgers
            ]
        )
        for name, like in {name: each[name] for each in ledgers for name in each}.items()
    }
    for name, memory in whole.memories.items():
        memories = [job.memories[name] for job in jobs]
        for each in memories:
            each.grow(positions=max(other.positions for other in memories))
        memory.arrays = {
            scope: np.concatenate([each.arrays[scope] for each in memories])
            for scope in memory.arrays
        }
        memory.pool_of = whole.pool_of
    return whole
