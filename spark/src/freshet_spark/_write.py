"""Writes a DataFrame to a set of shards."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import IntegerType, StructType

from ._command import Command, Flag, FreshetError, Location, absolute, chunks, name_list, names
from ._types import by_position

_ROWS_AT_ONCE = 1 << 20
# The place of a last row that each shard gets, which is no row of the DataFrame. Spark's stream to a
# worker ends without an error if the executor dies between two batches, so only this row shows the end.
END = 2**63 - 1


@dataclass(frozen=True)
class Vector:
    """Makes an array column a vector, with an index by the metric "l2", "cosine" or "dot"."""

    dimension: int
    metric: str = "l2"


def write(
    df: DataFrame,
    root: Location,
    table: str,
    *,
    key: str | Sequence[str] = (),
    shards: int | None = None,
    order_by: str | None = None,
    vectors: Mapping[str, Vector] | None = None,
    index: str | Sequence[str] = (),
    text: str | Sequence[str] = (),
    types: Mapping[str, str] | None = None,
    zstd: bool = False,
    takeover: bool = False,
    wait: str = "30m",
) -> int:
    """Upserts the rows of a DataFrame into the shard of each key, and returns their number.

    A new root needs shards, and a new table needs key. Later they may be left out, and must
    otherwise agree with what is stored. order_by, index, text, types and zstd are as the flags of
    freshet ingest.

    Of rows with one key, the greatest order_by wins, and else the last in the DataFrame's order.
    The write is not atomic: if it fails, some rows may be written, and it can be run again.

    A shard that has a writer is an error, unless takeover replaces it on an object store. wait is
    how long a task waits for a shard, as behind a slower attempt of itself.
    """
    root, vectors = absolute(root), vectors or {}
    schema = to_arrow_schema(df.schema.toNullable())
    typed = {name: f"vector({v.dimension})" for name, v in vectors.items()} | dict(types or {})
    flags: dict[str, Flag] = {
        "shards": shards,
        "key": name_list(names(key)),
        "order-by": order_by,
        "type": [f"{name}={spelt}" for name, spelt in typed.items()],
        "vector": [f"{name}:{v.metric}" for name, v in vectors.items()],
        "index": names(index),
        "text": names(text),
        "zstd": zstd,
        "takeover": takeover,
    }
    (begun,) = Command("shard begin", [root, table, "-"], flags).table(schema.empty_table()).to_pylist()
    job = Job(root, table, schema, begun["key"], begun["job"], wait)

    rows = by_position(df).withColumn("place", F.monotonically_increasing_id())
    routed = rows.mapInArrow(job.route, StructType(list(rows.schema)).add("shard", IntegerType()))
    nulls = [F.lit(None).cast(field.dataType) for field in df.schema.toNullable()]
    ends = df.sparkSession.range(0, begun["shards"], 1, 1).select(*nulls, F.lit(END), F.col("id").cast("int"))
    ordered = routed.union(ends).repartitionById(begun["shards"], "shard").sortWithinPartitions("place")
    return sum(row.rows for row in ordered.mapInArrow(job.load, "rows long").collect())


@dataclass(frozen=True)
class Job:
    """What the tasks of one write do. Their batches start with the DataFrame's columns."""

    root: str
    table: str
    schema: pa.Schema
    key: Sequence[str]
    number: int
    wait: str

    def route(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Adds the shard of each row as a last column."""
        for chunk in chunks(batches, _ROWS_AT_ONCE):
            keys = self._own(chunk)
            # If the DataFrame spells a key column otherwise, as in "ID", the command finds it.
            if set(self.key) <= set(self.schema.names):
                keys = keys.select(self.key)
            shards = Command("shard route", [self.root, self.table, "-"]).table(keys)
            yield from chunk.append_column("shard", shards["_shard"]).to_batches()

    def load(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Writes all the rows of one shard, and yields their number."""
        filled = _before_the_end(batches)
        first = next(filled, None)
        count = 0

        def rows(first: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
            nonlocal count
            for batch in chain([first], filled):
                count += batch.num_rows
                yield self._own(batch)

        if first is not None:
            # Begin found no writer, so one that has the shard now is another attempt of this task.
            # Only a dead one is replaced: live ones that fenced each other would never finish.
            flags: dict[str, Flag] = {"shard": first["shard"][0].as_py(), "job": self.number, "input-format": "arrow"}
            flags |= {"takeover-after": "30s", "wait": self.wait}
            load = Command("shard load", [self.root, self.table, "-"], flags)
            load.run(pa.RecordBatchReader.from_batches(self.schema, rows(first)))
        yield pa.record_batch({"rows": [count]})

    def _own(self, rows: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
        """Returns the DataFrame's columns under their names, with timestamps in UTC."""
        return rows.select(range(len(self.schema))).rename_columns(self.schema.names).cast(self.schema)


def _before_the_end(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yields a shard's rows, in batches that are not empty, and fails unless the row at END follows."""
    ended = False
    for batch in batches:
        if batch.num_rows:
            ended = batch["place"][-1].as_py() == END
            if rows := batch.num_rows - ended:
                yield batch.slice(0, rows)
    if not ended:
        raise FreshetError("the rows of a shard stopped before their end")
