"""Aggregates that Freshet begins in each shard, and Spark finishes."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ._command import Command, each
from ._filters import quoted
from ._source import Pinned
from ._types import spark_schema, to_spark

# How the figures of two shards make one.
_MERGES = {"count": F.sum, "sum": F.sum, "min": F.min, "max": F.max}


def backticked(name: str) -> str:
    """Spells a name for Spark."""
    return "`" + name.replace("`", "``") + "`"


def aggregate(
    spark: SparkSession, pinned: Pinned, by: Sequence[str], where: str | None, measures: Mapping[str, tuple[str, str]]
) -> DataFrame:
    if not measures:
        raise ValueError('give at least one measure, such as n=("count", "*")')
    items = list(map(quoted, by))
    for name, (function, column) in measures.items():
        if function not in _MERGES:
            raise ValueError(f"{function!r} is not one of {list(_MERGES)}")
        items.append(f"{function}({'*' if column == '*' else quoted(column)}) AS {quoted(name)}")
    sql = f"SELECT {', '.join(items)} FROM {quoted(pinned.table)}"
    if where:
        sql += f" WHERE ({where})"
    if by:
        sql += f" GROUP BY {', '.join(map(quoted, by))}"

    def summarise(database: str) -> pa.Table:
        return Command("sql", [database, sql], {"at": pinned.at, "branch": pinned.branch}).table()

    parts = pa.concat_tables(each(summarise, pinned.databases))
    batches = [to_spark(batch, parts.schema.names) for batch in parts.to_batches()]
    schema = spark_schema(parts.schema)
    rows = spark.createDataFrame(pa.Table.from_batches(batches) if batches else [], schema)
    merged = (_MERGES[function](backticked(name)).alias(name) for name, (function, _) in measures.items())
    return rows.groupBy(*map(backticked, by)).agg(*merged)
