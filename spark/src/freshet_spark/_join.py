"""Nearest-neighbour joins."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, FloatType, IntegerType, NumericType, StructType

from ._command import Command, Location, absolute, chunks, columns_flag, names
from ._source import choose
from ._types import by_position, spark_schema, to_spark

# About a second of work, so that starting a task and opening an index are a small part of it.
_SEARCHES_PER_TASK = 2_000
_HITS_AT_ONCE = 1 << 17
_BATCH_ROWS = 10_000


def nearest_in_lake(
    queries: DataFrame,
    index: Location,
    *,
    on: str,
    k: int = 10,
    columns: str | Sequence[str] | None = None,
    probes: int | None = None,
    exact: bool = False,
    into: str = "neighbour",
    tasks: int | None = None,
) -> DataFrame:
    """Is Snapshot.nearest for the Parquet or Delta table of an index that freshet lake index built.

    The table is not pinned: each task reads it as it then is.
    """
    wanted = None if columns is None else names(columns)
    search = Command(
        "lake join",
        [absolute(index), "-"],
        {"k": k, "columns": columns_flag(wanted or []), "probes": probes, "exact": exact},
    )
    return join(queries, [search], on=on, k=k, columns=wanted, into=into, tasks=tasks)


def join(
    queries: DataFrame,
    searches: Sequence[Command],
    *,
    on: str,
    k: int,
    columns: Sequence[str] | None,
    into: str,
    tasks: int | None,
) -> DataFrame:
    """Joins queries to the best k of the hits of all searches. A task runs them all, so no hit is shuffled."""
    if queries.columns.count(on) != 1:
        raise ValueError(f"the queries need one column {on!r}; they have {queries.columns}")
    vector = queries.schema[on].dataType
    if not isinstance(vector, ArrayType) or not isinstance(vector.elementType, NumericType):
        raise TypeError(f"column {on!r} is {vector.simpleString()}, not an array of numbers")
    for name in (into, "_distance", "_rank"):
        if name.lower() in map(str.lower, queries.columns):
            raise ValueError(f"the queries have a column {name!r}, which the join adds")

    # A search for no vector checks the arguments here, on the driver, and gives the columns.
    hits = searches[0].table(pa.table({"vector": pa.array([], pa.list_(pa.float32()))})).schema
    row = choose(
        hits, [name for name in hits.names if name not in ("_query", "_distance")] if columns is None else columns
    )

    if tasks is None:
        most = int(queries.sparkSession.conf.get("spark.sql.shuffle.partitions") or 1)
        tasks = task_count(queries.count(), len(searches), most)
    spread = by_position(queries).repartition(tasks)
    schema = StructType(list(spread.schema.toNullable()))
    schema.add("row", spark_schema(row)).add("distance", FloatType()).add("rank", IntegerType())
    task = Join(searches, queries.columns.index(on), k, row.names)
    return spread.mapInArrow(task.run, schema).toDF(*queries.columns, into, "_distance", "_rank")


def task_count(queries: int, shards: int, most: int) -> int:
    """Returns the tasks that some queries are worth. Each is one search in every shard."""
    return max(1, min(-(-queries * shards // _SEARCHES_PER_TASK), queries, most))


@dataclass(frozen=True)
class Join:
    """What a task does with its queries."""

    searches: Sequence[Command]
    on: int
    k: int
    columns: Sequence[str]

    def run(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for queries in chunks(batches, max(1, _HITS_AT_ONCE // self.k)):
            vectors = pa.table({"vector": queries.column(self.on)})
            best = None
            for search in self.searches:
                hits = search.table(vectors).select(["_query", "_distance", *self.columns])
                best = top(hits if best is None else pa.concat_tables([best.drop_columns("_rank"), hits]), self.k)
            for hits in best.to_batches(_BATCH_ROWS) if best else ():
                joined = [column.combine_chunks() for column in queries.take(hits["_query"]).columns]
                yield pa.record_batch(
                    [*joined, to_spark(hits, self.columns).to_struct_array(), hits["_distance"], hits["_rank"]],
                    names=[*queries.column_names, "row", "distance", "rank"],
                )


def top(hits: pa.Table, k: int) -> pa.Table:
    """Returns the k nearest hits of each _query, in order, with a _rank. Of equals the earlier wins."""
    query = hits["_query"].to_numpy()
    order = np.lexsort((hits["_distance"].to_numpy(), query))
    query = query[order]
    rank = np.arange(1, len(query) + 1) - np.searchsorted(query, query)
    return hits.take(order[rank <= k]).append_column("_rank", pa.array(rank[rank <= k], pa.int32()))
