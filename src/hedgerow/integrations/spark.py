"""How `hedgerow.combine` runs on a Spark dataframe."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from hedgerow.errors import StateError
from hedgerow.integrations._extras import extra

with extra("spark"):
    import pyarrow as pa
    from pyspark.errors import AnalysisException
    from pyspark.sql import DataFrame, functions, types
    from pyspark.sql.pandas.types import from_arrow_schema

from hedgerow.integrations.distributed.partition import Output, run_partition
from hedgerow.integrations.distributed.plan import Plan
from hedgerow.integrations.distributed.result import combine_lazily, occupied
from hedgerow.integrations.distributed.state_table import BLOBS, HEADER, state_schema


class Spark:
    """An `Engine`."""

    name = "Spark"

    def owns(self, table: Any) -> bool:
        return isinstance(table, DataFrame)

    def empty(self, table: DataFrame) -> pa.Table:
        return table.limit(0).toArrow()

    def apply(
        self, plan: Plan, output: Output, table: DataFrame, state: DataFrame | None
    ) -> DataFrame:
        names, fields = table.columns, table.schema.fields
        # Spark reads dots and backticks in a name as syntax, so columns travel under their numbers.
        rows = table.toDF(*(f"c{index}" for index in range(len(names))))
        keys = [names.index(key) for key in plan.keys]
        if state is not None:
            saved = state.toDF(*(f"s{index}" for index in range(len(state.columns))))
            wanted = state_schema(plan.job.settings.pool).names
            columns = [saved[f"s{state.columns.index(name)}"] for name in wanted]
            # The state's keys are text. In the rows' own type, they hash to the rows' partition.
            routes = [
                column.try_cast(fields[key].dataType).alias(f"c{key}")
                for key, column in zip(keys, columns, strict=False)
            ]
            rows = rows.unionByName(saved.select(*routes, *columns), allowMissingColumns=True)
        kept = [fields[names.index(name)] for name in output.beside or ()]
        schema = types.StructType(
            [
                types.StructField(field.name, field.dataType, metadata=field.metadata)
                for field in kept
            ]
            + from_arrow_schema(output.schema).fields
        )
        run = partial(_run, plan, output, names)
        return rows.repartition(*(f"c{key}" for key in keys)).mapInArrow(run, schema)

    def collect(self, table: DataFrame) -> pa.Table:
        return table.toArrow()

    def first_header(self, state: DataFrame) -> bytes | None:
        row = state.select(functions.col(HEADER)).first()
        return None if row is None else bytes(row[0])

    def read(self, path: str, beside: DataFrame) -> DataFrame:
        try:
            return beside.sparkSession.read.parquet(path)
        except Exception as error:  # a file that is not Parquet fails with an untranslated one
            raise StateError(f"Cannot read the state {path} as a folder of Parquet.") from error

    def write(self, state: DataFrame, path: str) -> None:
        try:
            state.write.parquet(path, mode="error")  # Spark Connect knows no other spelling
        except AnalysisException as error:
            if error.getCondition() != "PATH_ALREADY_EXISTS":
                raise
            raise occupied(path) from None


combine = partial(combine_lazily, Spark())


def _run(
    plan: Plan, output: Output, names: list[str], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    if not (received := list(batches)):
        return
    rows, saved = pa.Table.from_batches(received), None
    if rows.num_columns > len(names):
        is_row = rows.column(rows.num_columns - len(BLOBS)).is_null().to_numpy()
        saved = rows.select(range(len(names), rows.num_columns)).filter(~is_row)
        saved = saved.rename_columns(state_schema(plan.job.settings.pool).names)
        rows = rows.select(range(len(names))).filter(is_row)
    rows = rows.rename_columns(names)
    made = run_partition(plan, output, rows, saved)
    kept = list(output.beside or ())
    columns = [*(rows[name] for name in kept), *made.columns]
    yield from pa.table(columns, names=[*kept, *made.column_names]).to_batches()
