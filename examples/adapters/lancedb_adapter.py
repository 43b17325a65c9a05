"""Checks a local LanceDB table whose upserts go through its MemWAL."""

import argparse
import math
import shutil
from datetime import date, datetime
from functools import partial
from typing import Any

import lancedb  # type: ignore[import-not-found]
import pyarrow as pa
from lancedb.index import HnswFlat  # type: ignore[import-not-found]
from wire import Json, Row, Vector, serve

CAPABILITIES = [
    *("count", "limit", "projections", "search", "cosine", "dot", "flush", "reopen", "crash"),
    *("lists", "floats", "bools", "dates", "timestamps", "binaries", "typed-keys"),
]
TYPES = {
    "int64": pa.int64(),
    "int32": pa.int32(),
    "string": pa.string(),
    "list": pa.list_(pa.int64()),
    "float64": pa.float64(),
    "float32": pa.float32(),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "binary": pa.binary(),
}
PLAIN_KEYS = (["int64"], ["string"], ["binary"])
DELETED, JOINED = "is_deleted", "joined_key"


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def literal(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case bytes():
            return f"X'{value.hex()}'"
        case datetime():
            return f"timestamp(6) '{value.replace(tzinfo=None).isoformat(' ')}'"
        case date():
            return f"date '{value}'"
        case float() if not math.isfinite(value):
            return f"CAST('{value}' AS double)"
    return str(value)


def condition(f: Json) -> str:
    op = f["op"]
    if "operands" in f:
        parts = [f"({condition(operand)})" for operand in f["operands"]]
        return f"NOT {parts[0]}" if op == "not" else f" {op} ".join(parts)
    if op == "is null":
        return f"{quote(f['column'])} IS NULL"
    return f"{quote(f['column'])} {op} ({', '.join(map(literal, f['values']))})"


def having(key: Row) -> Json:
    return {"op": "and", "operands": [{"op": "=", "column": name, "values": [v]} for name, v in key.items()]}


class Engine:
    def __init__(self, mark_deletes: bool, tables: list[Json], dir: str, **_: Any) -> None:
        (spec,) = tables
        self.mark_deletes, self.dir, self.crashes = mark_deletes, dir, 0
        self.types = {c["name"]: c["type"] for c in spec["columns"]}
        fields = [
            pa.field(c["name"], TYPES.get(c["type"]) or pa.list_(pa.float32(), c["dim"]), c["name"] not in spec["key"])
            for c in spec["columns"]
        ]
        # A primary key is one column, of one of a few types. Any other key is stored again, as text.
        self.parts = spec["key"]
        self.key = self.parts[0] if [self.types[p] for p in self.parts] in PLAIN_KEYS else JOINED
        fields += [pa.field(JOINED, pa.string(), False)] if self.key == JOINED else []
        fields += [pa.field(DELETED, pa.bool_())] if mark_deletes else []
        self.schema = pa.schema(fields)
        self.table = lancedb.connect(self.folder()).create_table("t", schema=self.schema)
        self.table.set_unenforced_primary_key(self.key)
        # The MemWAL searches only columns with an index, which must be there before it is.
        for index in spec["indexes"]:
            self.table.create_index(index["column"], config=HnswFlat(index["metric"]))
        # A write waits for the log's next flush, which by default comes every 100 ms.
        wal = lancedb.LsmWriteSpec.unsharded().with_writer_config_defaults({"max_wal_flush_interval_ms": "1"})
        self.table.set_lsm_write_spec(wal)

    def folder(self) -> str:
        return f"{self.dir}/{self.crashes}"

    def write(self, ops: list[Json], **_: Any) -> None:
        if self.mark_deletes:
            self.upsert([row | {DELETED: op["kind"] == "delete"} for op in ops for row in op["rows"]])
            return
        # This is not atomic, which shows only with injected faults or concurrent calls.
        for op in ops:
            if op["kind"] == "put":
                self.upsert(op["rows"])
            else:
                self.table.delete(condition({"op": "or", "operands": [having(key) for key in op["rows"]]}))

    def upsert(self, rows: list[Row]) -> None:
        rows = [row | {JOINED: repr([row[name] for name in self.parts])} for row in rows]
        merge = self.table.merge_insert(self.key).when_matched_update_all().when_not_matched_insert_all()
        merge.use_lsm(True).execute(pa.Table.from_pylist(rows, self.schema))

    def sql(self, where: Json | None) -> str | None:
        parts = ([f"({condition(where)})"] if where else []) + ([f"NOT {DELETED}"] if self.mark_deletes else [])
        return " AND ".join(parts) or None

    def run(self, query: Any, where: Json | None, names: list[str], limit: int | None) -> list[Row]:
        if sql := self.sql(where):
            query = query.where(sql, prefilter=True)
        rows = query.select(names).limit(limit).to_arrow().to_pylist()
        vectors = [name for name in names if self.types.get(name) == "vector"]
        return [row | {name: Vector(row[name]) for name in vectors if row[name] is not None} for row in rows]

    def get(self, table: str, key: Row) -> Row | None:
        rows = self.scan(table, having(key), None, None)
        if len(rows) > 1:
            raise ValueError(f"one key has the rows {rows}")
        return rows[0] if rows else None

    def scan(self, table: str, where: Json | None, limit: int | None, select: list[str] | None) -> list[Row]:
        return self.run(self.table.search(), where, select or list(self.types), limit)

    def count(self, table: str, where: Json | None) -> Any:
        return self.table.count_rows(self.sql(where))

    def search(
        self, table: str, column: str, vector: Vector, metric: str, k: int, where: Json | None, select: list[str] | None
    ) -> list[Json]:
        query = self.table.search(list(vector), vector_column_name=column).distance_type(metric)
        rows = self.run(query, where, [*(select or self.types), "_distance"], k)
        # LanceDB's dot distance is 1 less the product, and the kit's is 0 less it.
        return [{"score": row.pop("_distance") - (metric == "dot"), "row": row} for row in rows]

    def flush(self) -> None:
        """flush_lsm is not supported on a local table, but closing the writers flushes too."""
        self.table.close_lsm_writers()

    def reopen(self) -> None:
        self.close()
        self.table = lancedb.connect(self.folder()).open_table("t")

    def crash(self) -> None:
        """Goes on with a copy of the files, which is what a killed process would leave."""
        before = self.folder()
        self.crashes += 1
        shutil.copytree(before, self.folder())
        self.reopen()

    def close(self) -> None:
        self.table.close_lsm_writers()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mark-deletes", action="store_true", help="delete by an upsert that sets a column")
    serve({"capabilities": CAPABILITIES}, partial(Engine, parser.parse_args().mark_deletes))
