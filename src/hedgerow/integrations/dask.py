"""How `hedgerow.combine` runs on a Dask dataframe."""

import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from hedgerow.errors import StateError
from hedgerow.integrations._extras import extra

with extra("dask"):
    import dask.dataframe as dd
    import fsspec  # type: ignore[import-untyped]
    import pandas as pd
    import pyarrow as pa

from hedgerow.integrations.distributed.partition import Output, naming_rows, run_partition
from hedgerow.integrations.distributed.plan import Plan
from hedgerow.integrations.distributed.result import combine_lazily, occupied
from hedgerow.integrations.distributed.state_table import HEADER, pool_names
from hedgerow.tables.frames import Frame
from hedgerow.tables.keys import read_keys

_ROUTE = "hedgerow_route"
# Floats stay NumPy's, with NaN for no forecast, as on one machine.
_DTYPES = {
    pa.binary(): pd.ArrowDtype(pa.binary()),
    pa.string(): pd.StringDtype("pyarrow"),
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}


class Dask:
    """An `Engine`."""

    name = "Dask"

    def owns(self, table: Any) -> bool:
        return isinstance(table, dd.DataFrame)

    def empty(self, table: Any) -> Any:
        return table._meta

    def apply(self, plan: Plan, output: Output, table: Any, state: Any) -> Any:
        count = max(table.npartitions, 0 if state is None else state.npartitions)

        def shuffled(frame: Any, route: Any) -> Any:
            meta = self.empty(frame).assign(**{_ROUTE: np.uint32(0)})
            routed = frame.map_partitions(route, plan, meta=meta, enforce_metadata=False)
            return routed.clear_divisions().shuffle(_ROUTE, npartitions=count)

        saved = None if state is None else shuffled(state, _route_state)
        meta = _attach(output, self.empty(table), output.schema.empty_table())
        return shuffled(table, _route_rows).map_partitions(
            _run, saved, plan, output,
            meta=meta, enforce_metadata=False, align_dataframes=False, clear_divisions=True,
        )  # fmt: skip

    def collect(self, table: Any) -> pa.Table:
        return _as_arrow(table.compute())

    def first_header(self, state: Any) -> bytes | None:
        for part in state[[HEADER]].partitions:
            if len(first := part.map_partitions(pd.DataFrame.head, 1).compute()):
                return bytes(first[HEADER].iloc[0])
        return None

    def read(self, path: str, beside: Any) -> Any:
        try:
            return dd.read_parquet(path, dtype_backend="pyarrow")
        except (OSError, pa.ArrowInvalid) as error:
            raise StateError(f"Cannot read the state {path} as Parquet: {error}") from None

    def write(self, state: Any, path: str) -> None:
        files, target = fsspec.url_to_fs(path)
        if files.exists(target):
            raise occupied(path)
        # Half a state would restart the missing pools in silence, so it is named only when whole.
        draft = f"{target}.{uuid.uuid4().hex}.partial"
        try:
            state.to_parquet(draft, filesystem=files, write_index=False)
            files.mv(draft, target, recursive=True)
        finally:
            if files.exists(draft):
                files.rm(draft, recursive=True)


combine = partial(combine_lazily, Dask())


def _hashes(pools: Sequence[str]) -> Any:
    """Of the pools' names, which are the same in rows and state whatever the columns' types."""
    return pd.util.hash_array(np.array(pools, object), categorize=False).astype(np.uint32)


def _route_rows(rows: Any, plan: Plan) -> Any:
    if not len(rows):
        return rows.assign(**{_ROUTE: np.uint32(0)})
    frame = Frame(rows)
    with naming_rows(plan, frame):
        keys = read_keys(frame, (), plan.keys)
    return rows.assign(**{_ROUTE: _hashes(keys.pools)[keys.codes]})


def _route_state(state: Any, plan: Plan) -> Any:
    keys = plan.job.settings.pool
    names = pool_names(_as_arrow(state[list(keys)]), keys)
    return state.assign(**{_ROUTE: _hashes(names.to_list())})


def _run(rows: Any, state: Any, plan: Plan, output: Output) -> Any:
    rows, saved = rows.drop(columns=_ROUTE), None if state is None else _as_arrow(state)
    return _attach(output, rows, run_partition(plan, output, rows, saved))


def _attach(output: Output, rows: Any, made: pa.Table) -> Any:
    added = made.to_pandas(types_mapper=_DTYPES.get)
    if output.beside is None:
        return added
    labels = {str(label): label for label in rows.columns}
    kept = rows[[labels[name] for name in output.beside if name in labels]]
    return pd.concat([kept, added.set_axis(rows.index)], axis=1)


def _as_arrow(frame: Any) -> pa.Table:
    return pa.Table.from_pandas(frame, preserve_index=False)
