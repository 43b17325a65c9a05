"""Checks PostgreSQL with pgvector. It connects as psql does, by PGHOST, PGUSER, PGOPTIONS and the like.

Each engine is a new schema, which it drops when it is closed.
"""

import argparse
import uuid
from functools import partial
from typing import Any

import psycopg  # type: ignore[import-not-found]
from wire import Json, Row, Vector, serve

CAPABILITIES = [
    *("count", "limit", "projections", "search", "cosine", "dot", "ordered-index", "snapshots"),
    *("multi-table", "patch", "delete-where", "compact", "reopen"),
    *("lists", "floats", "bools", "decimals", "dates", "timestamps", "uuids", "binaries", "typed-keys"),
]
TYPES = {
    "int64": "bigint",
    "int32": "integer",
    "string": 'text COLLATE "C"',
    "list": "bigint[]",
    "vector": "vector({dim})",
    "float64": "float8",
    "float32": "real",
    "bool": "boolean",
    "decimal": "numeric({precision}, {scale})",
    "date": "date",
    "timestamp": "timestamptz",
    "uuid": "uuid",
    "binary": "bytea",
}
# A real is printed with too few digits to be the same number as a Python float.
READ_AS = {"vector": "::real[]::float8[]", "float32": "::float8"}
OPERATORS = {"l2": "<->", "cosine": "<=>", "dot": "<#>"}
OPERATOR_CLASSES = {"l2": "vector_l2_ops", "cosine": "vector_cosine_ops", "dot": "vector_ip_ops"}


def quote(*names: str) -> str:
    return ", ".join('"' + name.replace('"', '""') + '"' for name in names)


def parameter(value: Any) -> Any:
    return str(value) if isinstance(value, Vector) else value


def condition(f: Json | None, values: list[Any]) -> str:
    """Spells a filter, and appends its parameters to values."""
    if f is None:
        return "true"
    op = f["op"]
    if "operands" in f:
        parts = [f"({condition(operand, values)})" for operand in f["operands"]]
        return f"NOT {parts[0]}" if op == "not" else f" {op} ".join(parts)
    if op == "is null":
        return f"{quote(f['column'])} IS NULL"
    values += f["values"]
    return f"{quote(f['column'])} {op} ({', '.join('%s' for _ in f['values'])})"


def having(key: Row) -> Json:
    return {"op": "and", "operands": [{"op": "=", "column": name, "values": [v]} for name, v in key.items()]}


class Session:
    """A connection, which reads the present or one snapshot."""

    def __init__(self, schema: str, tables: dict[str, Json]) -> None:
        self.schema, self.tables = schema, tables
        self.connect()

    def connect(self) -> None:
        self.db = psycopg.connect(autocommit=True, prepare_threshold=None)
        # The tables are so small that the planner would otherwise never use an index.
        self.db.execute("SET enable_seqscan = off; SET enable_sort = off; SET jit = off")
        self.db.execute(f"SET search_path = {self.schema}, public; SET timezone = 'UTC'")

    def select(self, table: str, names: list[str] | None, rest: str, values: list[Any], extra: str = "") -> list[Row]:
        """Runs a query. The value of extra, if there is one, comes back under the empty name."""
        types = {c["name"]: c["type"] for c in self.tables[table]["columns"] if names is None or c["name"] in names}
        columns = [quote(name) + READ_AS.get(kind, "") for name, kind in types.items()]
        found = self.db.execute(f"SELECT {', '.join([*columns, extra or 'NULL'])} FROM {quote(table)} {rest}", values)
        rows = (zip([*types, ""], row, strict=True) for row in found)
        return [{n: Vector(v) if types.get(n) == "vector" else v for n, v in row if v is not None} for row in rows]

    def get(self, table: str, key: Row) -> Row | None:
        return next(iter(self.scan(table, having(key), None, None)), None)

    def scan(self, table: str, where: Json | None, limit: int | None, select: list[str] | None) -> list[Row]:
        values: list[Any] = []
        return self.select(table, select, f"WHERE {condition(where, values)} LIMIT {limit or 'ALL'}", values)

    def count(self, table: str, where: Json | None) -> Any:
        values: list[Any] = []
        query = f"SELECT count(*) FROM {quote(table)} WHERE {condition(where, values)}"
        return self.db.execute(query, values).fetchone()[0]

    def search(
        self, table: str, column: str, vector: Vector, metric: str, k: int, where: Json | None, select: list[str] | None
    ) -> list[Json]:
        distance, values = f"{quote(column)} {OPERATORS[metric]} %s::vector AS _distance", [parameter(vector)]
        rest = f"WHERE {quote(column)} IS NOT NULL AND ({condition(where, values)}) ORDER BY _distance LIMIT {k}"
        rows = self.select(table, select, rest, values, distance)
        return [{"score": row.pop("") ** (2 if metric == "l2" else 1), "row": row} for row in rows]

    def close(self) -> None:
        self.db.close()


class Engine(Session):
    def __init__(self, exact: bool, tables: list[Json], **_: Any) -> None:
        super().__init__(f"lsmtest_{uuid.uuid4().hex}", {table["name"]: table for table in tables})
        self.db.execute(f"CREATE EXTENSION IF NOT EXISTS vector SCHEMA public; CREATE SCHEMA {self.schema}")
        for name, table in self.tables.items():
            columns = (f"{quote(c['name'])} {TYPES[c['type']].format_map({'scale': 0} | c)}" for c in table["columns"])
            self.db.execute(f"CREATE TABLE {quote(name)} ({', '.join(columns)}, PRIMARY KEY ({quote(*table['key'])}))")
            for index in table["indexes"]:
                if index["kind"] == "ordered":
                    self.db.execute(f"CREATE INDEX ON {quote(name)} ({quote(index['column'])})")
                elif not exact:
                    operators = OPERATOR_CLASSES[index["metric"]]
                    self.db.execute(f"CREATE INDEX ON {quote(name)} USING hnsw ({quote(index['column'])} {operators})")

    def write(self, ops: list[Json], **_: Any) -> Json:
        with self.db.transaction():
            return {"missing": sum(self.apply(op) for op in ops)}

    def apply(self, op: Json) -> int:
        """Returns the number of patches that found no row."""
        table, key = quote(op["table"]), self.tables[op["table"]]["key"]
        by_key, cursor = " AND ".join(f"{quote(name)} = %s" for name in key), self.db.cursor()
        match op["kind"]:
            case "put":
                names = [c["name"] for c in self.tables[op["table"]]["columns"]]
                updates = ", ".join(f"{quote(name)} = excluded.{quote(name)}" for name in names)
                statement = f"INSERT INTO {table} VALUES ({', '.join('%s' for _ in names)})"
                statement += f" ON CONFLICT ({quote(*key)}) DO UPDATE SET {updates}"
            case "patch":
                names = [*op["rows"][0], *key]
                statement = f"UPDATE {table} SET {', '.join(f'{quote(n)} = %s' for n in op['rows'][0])} WHERE {by_key}"
            case "delete":
                names, statement = key, f"DELETE FROM {table} WHERE {by_key}"
            case _:
                values: list[Any] = []
                cursor.execute(f"DELETE FROM {table} WHERE {condition(op.get('where'), values)}", values)
                return 0
        cursor.executemany(statement, [[parameter(row.get(name)) for name in names] for row in op["rows"]])
        return len(op["rows"]) - int(cursor.rowcount) if op["kind"] == "patch" else 0

    def compact(self) -> None:
        self.db.execute(f"VACUUM {quote(*self.tables)}")

    def reopen(self) -> None:
        """Connects again. The server runs on."""
        self.db.close()
        self.connect()

    def snapshot(self) -> Session:
        view = Session(self.schema, self.tables)
        view.db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")  # the first query fixes the snapshot
        return view

    def close(self) -> None:
        self.db.execute(f"DROP SCHEMA {self.schema} CASCADE")
        super().close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exact", action="store_true", help="build no HNSW index, and promise the nearest rows")
    exact = parser.parse_args().exact
    serve({"capabilities": CAPABILITIES + (["exact-search"] if exact else []), "no_nul": True}, partial(Engine, exact))
