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

from hedgerow._engine.memory import Memory
from hedgerow._job.batch import SEPARATOR
from hedgerow._job.job import BY_POOL, BY_SERIES, Columns, Job
from hedgerow._job.ledger import column, stacked
from hedgerow._job.levels import change_levels
from hedgerow._job.log import as_columns
from hedgerow._job.settings import CHANGEABLE, settings_to_plain
from hedgerow._job.storage import CHECKPOINT, VERSION, put_together, take_apart
from hedgerow._util.arrays import Codes, Flags, Ticks
from hedgerow.errors import StateError, listing
from hedgerow.losses import BaseLoss

HEADER = "hedgerow_header"
_KINDS = ("pool", "series", "ticket", "ledger")
BLOBS = (HEADER, *(f"hedgerow_{kind}" for kind in _KINDS))
_TICKETS = ("ticket", "checkpoint_ticket")
_KIND_OF_SCOPE = {"position": "pool", "cell": "series"}
# Arrow and the JVM both count a batch's bytes in 32 bits.
_BATCH_BYTES, _MOST_BYTES = 2**25, 2**31 - 2**26


def state_schema(keys: Sequence[str]) -> pa.Schema:
    """The pool's key columns as text, which is how keys are compared, then the binary ones."""
    return pa.schema([*((key, pa.string()) for key in keys), *((b, pa.binary()) for b in BLOBS)])


def to_table(job: Job) -> pa.Table:
    """The rows of a job whose ledger is in the order of its series, as a finished one's is."""
    header, arrays = take_apart(_with_shared_tickets(job))
    pools = len(header.pop("pools"))
    groups: dict[str, Columns] = {kind: {} for kind in _KINDS}
    for name in arrays.keys() - {"pool_of"}:
        groups[_kind(job, name)][name] = arrays[name]
    groups["series"]["name"] = np.array(header.pop("series"), str)
    owners: Columns = {"pool": np.arange(pools), "series": job.pool_of}
    owners["ledger"] = owners["ticket"] = np.empty(0, np.int32)
    if ledger := job.ledger:
        owner, held = job.pool_of[ledger["series"]], _holds_ticket(ledger)
        owners |= {"ledger": owner, "ticket": owner[held]}
        # Indexes are made local to the pool. Tickets are in the ledger's order, so a flag will do.
        first = np.searchsorted(job.pool_of, owner).astype(np.int32)
        groups["ledger"] |= {f"ledger/{name}": column(ledger, name) >= 0 for name in _TICKETS}
        groups["ledger"]["ledger/series"] = ledger["series"] - first
    records = {kind: _packed(groups[kind], len(owners[kind])) for kind in _KINDS}
    header |= {
        "version": VERSION,
        "tickets": 0,
        "checkpoint_tickets": 0 if job.checkpoint else None,
    }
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


def _holds_ticket(ledger: Columns) -> Flags:
    return np.asarray(np.maximum(*(column(ledger, name) for name in _TICKETS)) >= 0)


def _with_shared_tickets(job: Job) -> Job:
    """A copy whose memories and checkpoint each have a ticket for every row that holds either."""
    job, held = copy.copy(job), _holds_ticket(job.ledger)
    for place, name in zip(("memories", "checkpoint"), _TICKETS, strict=True):
        memories = {key: memory.sharing() for key, memory in getattr(job, place).items()}
        for memory in memories.values():
            tickets = np.vstack([memory.arrays["ticket"], memory.layout.blank["ticket"]])
            memory.arrays["ticket"] = tickets[column(job.ledger, name)[held]]
        setattr(job, place, memories)
    return job


def _kind(job: Job, name: str) -> str:
    first, _, field = name.removeprefix(CHECKPOINT).partition("/")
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
        owners = np.repeat(places, counts["ledger"])
        flags = {name: arrays[name] for name in arrays.keys() & {f"ledger/{n}" for n in _TICKETS}}
        held = np.logical_or.reduce([np.zeros(len(owners), bool), *flags.values()])
        tickets = np.bincount(owners[held], minlength=len(pools))
        if (counts["pool"] != 1).any() or (tickets != counts["ticket"]).any():
            raise ValueError("its columns do not belong together")
        if len(held):
            first = np.cumsum(counts["series"]) - counts["series"]
            arrays["ledger/series"] = arrays["ledger/series"] + first.astype(np.int32)[owners]
            for name, holds in flags.items():
                arrays[name] = np.where(holds, held.cumsum() - 1, -1).astype(np.int32)
        header |= {"series": series, "pools": pools, "tickets": int(tickets.sum())}
        if header.get("checkpoint_tickets") is not None:
            header["checkpoint_tickets"] = header["tickets"]
        if "ledger/issue_order" in arrays:  # other pools took their turns in between
            order = np.stack([arrays[f"ledger/{name}_order"] for name in ("issue", "settle")], 1)
            arrays |= {f"ledger/{name}": values for name, values in as_columns(order).items()}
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
    if template.context[: len(job.context)] != job.context:
        raise StateError("The state mixes rows of jobs that differ in their context.")
    level, job.settings, job.ignored = job.settings.level, template.settings, template.ignored
    change_levels(job, level)
    job.time_format, job.has_run_elsewhere = template.time_format, True
    job.admit(template.experts)


def _joined(jobs: list[Job]) -> Job:
    """One job with the pools of all. It sorts its series when it next enrols any."""
    if len({job.clock for job in jobs}) > 1:
        raise StateError("The state mixes rows of jobs with different kinds of times.")
    whole = copy.copy(jobs[0])
    whole.lapsed = any(job.lapsed for job in jobs)
    whole.series, whole.pools, pool_of, tickets = [], [], [], dict.fromkeys(_TICKETS, 0)
    for job in jobs:
        job.start_log()
        pool_of.append(job.pool_of + np.int32(len(whole.pools)))
        for name, memories in zip(_TICKETS, (job.memories, job.checkpoint), strict=True):
            if job.ledger:
                job.ledger[name][job.ledger[name] >= 0] += tickets[name]
            tickets[name] += memories["forecast"].counts()["tickets"]
        if job.ledger:
            job.ledger["series"] += len(whole.series)
        whole.series += job.series
        whole.pools += job.pools
    whole.pool_of = np.concatenate(pool_of)
    for name in (*BY_SERIES, *BY_POOL):
        setattr(whole, name, np.concatenate([getattr(job, name) for job in jobs]))
    whole.ledger = stacked([job.ledger for job in jobs if job.ledger])
    for place in ("memories", "checkpoint"):
        parts = [getattr(job, place) for job in jobs]
        setattr(
            whole,
            place,
            {name: _stacked([each[name] for each in parts], whole.pool_of) for name in parts[0]},
        )
    return whole


def _stacked(memories: list[Memory], pool_of: Codes) -> Memory:
    for memory in memories:
        memory.grow(positions=max(each.positions for each in memories))
    whole = memories[0].sharing()
    whole.arrays = {
        scope: np.concatenate([each.arrays[scope] for each in memories]) for scope in whole.arrays
    }
    whole.pool_of = pool_of
    return whole
