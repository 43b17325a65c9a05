"""A table with a column of each type, and the values in which Spark must get them."""

import math
import uuid
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa

UTC = timezone.utc
ONE = uuid.UUID("123e4567-e89b-12d3-a456-426614174000")

# name: stored type, stored value, Spark's type, Spark's value
COLUMNS = {
    "u8": (pa.uint8(), 255, "smallint", 255),
    "u16": (pa.uint16(), 65535, "int", 65535),
    "u32": (pa.uint32(), 2**32 - 1, "bigint", 2**32 - 1),
    "u64": (pa.uint64(), 2**64 - 1, "decimal(20,0)", Decimal(2**64 - 1)),
    "f16": (pa.float16(), 1.5, "float", 1.5),
    "f64": (pa.float64(), -math.inf, "double", -math.inf),
    "text": (pa.large_string(), "é", "string", "é"),
    "blob": (pa.large_binary(), b"\0", "binary", b"\0"),
    "pair": (pa.binary(2), b"ab", "binary", b"ab"),
    "uuid": (pa.uuid(), ONE.bytes, "string", str(ONE)),
    "money": (pa.decimal256(10, 2), Decimal("-1.50"), "decimal(10,2)", Decimal("-1.50")),
    "huge": (pa.decimal256(50, 1), Decimal("9" * 49 + ".5"), "string", "9" * 49 + ".5"),
    "day": (pa.date64(), date(1969, 12, 31), "date", date(1969, 12, 31)),
    "paris": (pa.timestamp("s", "Europe/Paris"), 60, "timestamp", datetime(1970, 1, 1, 0, 1, tzinfo=UTC)),
    "nanos": (pa.timestamp("ns"), -1, "timestamp_ntz", datetime(1969, 12, 31, 23, 59, 59, 999999)),
    "clock": (pa.time32("ms"), 1500, "interval day to second", timedelta(seconds=1.5)),
    "span": (pa.duration("s"), -90, "interval day to second", timedelta(seconds=-90)),
    "vector": (pa.list_(pa.float32(), 2), [1, 2], "array<float>", [1, 2]),
    "lists": (pa.large_list(pa.list_(pa.uint8(), 1)), [[7], None, [8]], "array<array<smallint>>", [[7], None, [8]]),
    "map": (pa.map_(pa.string(), pa.uint32()), [("a", 1), ("b", None)], "map<string,bigint>", [("a", 1), ("b", None)]),
    "point": (pa.struct([("x", pa.uint64())]), {"x": 3}, "struct<x:decimal(20,0)>", {"x": Decimal(3)}),
    "void": (pa.null(), None, "void", None),
}

STORED = pa.table({"id": [0, 1, 2]} | {name: pa.array([v, None, v], t) for name, (t, v, _, _) in COLUMNS.items()})
SPARK_TYPES = {"id": "bigint"} | {name: c[2] for name, c in COLUMNS.items()}
SPARK_ROWS = [{"id": i} | {name: None if i == 1 else c[3] for name, c in COLUMNS.items()} for i in range(3)]
