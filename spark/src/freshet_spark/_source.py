"""The Spark data source."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from pyspark.sql.datasource import DataSource, DataSourceReader, Filter, InputPartition
from pyspark.sql.types import StructType

from ._command import Command, Flag, absolute, columns_flag, databases, each
from ._filters import quoted, sorts_alike, translate
from ._types import spark_schema, to_spark

# A filter goes on a command line, which on Windows takes 32,767 characters.
_FILTER_BYTES = 30_000


@dataclass(frozen=True)
class Pinned:
    """A table as a tag or version has it, in one database or in each shard."""

    databases: Sequence[str]
    table: str
    at: str
    branch: str | None = None

    def command(self, verb: str, database: str, **flags: Flag) -> Command:
        return Command(verb, [database, self.table], {"at": self.at, "branch": self.branch, **flags})

    def schema(self, columns: Sequence[str] | None = None) -> pa.Schema:
        """Returns some columns, or all, which every shard must have in the same types."""

        def schema_in(database: str) -> pa.Schema:
            schema = self.command("scan", database, limit=0).table().schema
            return schema if columns is None else choose(schema, columns)

        first, *others = each(schema_in, self.databases)
        for database, other in zip(self.databases[1:], others, strict=True):
            if {f.name: f.type for f in other} != {f.name: f.type for f in first}:
                raise ValueError(f"table {self.table!r} has other columns in {database} than in {self.databases[0]}")
        return first


def choose(schema: pa.Schema, columns: Sequence[str]) -> pa.Schema:
    """Returns the named fields of a schema."""
    if not columns or len(set(columns)) < len(columns):
        raise ValueError(f"choose at least one column, and none twice, not {columns}")
    for name in columns:
        if name not in schema.names:
            raise ValueError(f"there is no column {name!r}; there are {schema.names}")
    return pa.schema([schema.field(name) for name in columns])


class FreshetDataSource(DataSource):
    """The format "freshet". Snapshot.read is the usual way to it; docs/spark.md has its options."""

    @classmethod
    def name(cls) -> str:
        return "freshet"

    @cached_property
    def _pinned(self) -> Pinned:
        for option in ("path", "table", "at"):
            if not self.options.get(option):
                raise ValueError(f"the option {option!r} is missing; freshet_spark.Snapshot sets it")
        shards = databases(absolute(self.options["path"]))
        return Pinned(shards, self.options["table"], self.options["at"], self.options.get("branch"))

    @cached_property
    def _stored(self) -> pa.Schema:
        return self._pinned.schema(json.loads(self.options.get("columns", "null")))

    def schema(self) -> StructType:
        return spark_schema(self._stored)

    def reader(self, schema: StructType) -> DataSourceReader:
        stored = choose(self._stored, schema.names)
        for given, own in zip(schema.toNullable(), spark_schema(stored), strict=True):
            if given.dataType != own.dataType:
                raise TypeError(f"column {own.name!r} is {own.dataType.simpleString()}; read it so, and cast it")
        push = self.options.get("pushFilters", "false").lower() == "true"
        flags: dict[str, Flag] = {} if push else self._top(stored)
        return (FilteringReader if push else Reader)(self._pinned, stored, self.options.get("prefilter", ""), flags)

    def _top(self, stored: pa.Schema) -> dict[str, Flag]:
        """Returns the flags by which a task reads only the rows that can be among the first, if that is safe."""
        top = json.loads(self.options.get("top", "null"))
        if top is None or not all(sorts_alike(choose(stored, [name])[0].type) for name in top["sort"]):
            return {}
        order = ", ".join(quoted(name) + (" DESC" if top["descending"] else "") for name in top["sort"])
        return {"sort": order or None, "limit": top["limit"]}


@dataclass
class Part(InputPartition):
    database: str
    number: int


class Reader(DataSourceReader):
    """Reads each generation, and each memtable, in a task of its own."""

    def __init__(
        self, pinned: Pinned, schema: pa.Schema, where: str = "", flags: dict[str, Flag] | None = None
    ) -> None:
        self.pinned, self.schema, self.flags = pinned, schema, flags or {}
        self.where = f"({where})" if where else ""

    def partitions(self) -> list[InputPartition]:
        databases = self.pinned.databases
        counts = each(lambda database: self.pinned.command("scan", database, parts=True).number(), databases)
        return [Part(database, n) for database, count in zip(databases, counts, strict=True) for n in range(count)]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        if not isinstance(partition, Part):  # Spark makes one task of no partitions
            return
        columns = self.schema.names
        flags = {"part": partition.number, "columns": columns_flag(columns), "where": self.where or None, **self.flags}
        scan = self.pinned.command("scan", partition.database, **flags)
        for batch in scan.batches():
            yield to_spark(batch, columns)


class FilteringReader(Reader):
    """Also takes filters.

    Spark 4.1 keeps one planned read for each load(), and gives it to later scans that have other
    filters or none. So this is safe only if every scan has the same filters; see Snapshot.read.
    """

    def pushFilters(self, filters: list[Filter]) -> Iterable[Filter]:
        left = []
        for f in filters:
            text = translate(f, self.schema)
            where = f"{self.where} AND {text}" if self.where else text
            if text and where and "\0" not in text and len(where.encode()) <= _FILTER_BYTES:
                self.where = where
            else:
                left.append(f)
        return left
