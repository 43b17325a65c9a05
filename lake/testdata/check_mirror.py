"""Read Delta tables with polars and deltalake, and compare them with Freshet's scans.

Standard input has the readings, as readers_test.go makes them.
"""

# mypy: disable-error-code="import-untyped"

import json
import math
import operator
import os
import struct
import sys
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import TypedDict

import polars as pl
import pyarrow as pa
from deltalake import DeltaTable


class Reading(TypedDict):
    path: str
    version: int | None
    content: list[str]
    filters: bool
    pyarrow: bool


NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def meaning(cell: pa.Scalar) -> object:
    """Spell a value as the function of this name in mirror_test.go does."""
    if not cell.is_valid:
        return None
    if pa.types.is_struct(cell.type):
        return [meaning(field) for field in cell.values()]
    if pa.types.is_nested(cell.type):
        return [meaning(element) for element in cell.values]
    if pa.types.is_date32(cell.type):
        return f"day {cell.value}"
    if pa.types.is_timestamp(cell.type):
        zoned = json.dumps(cell.type.tz is not None)
        return f"{cell.value * NANOSECONDS[cell.type.unit]} ns, zoned {zoned}"
    match cell.as_py():
        case str(text):
            return f"text {text.encode().hex()}"
        case bytes(data):
            return f"bytes {data.hex()}"
        case float(number):
            return "NaN" if math.isnan(number) else struct.pack(">d", number).hex()
        case Decimal() as decimal:
            return str(Fraction(decimal))
        case other:
            return json.dumps(other)


def differences(table: pa.Table, content: list[str]) -> Iterator[str]:
    names, *rows = (json.loads(line) for line in content)
    if table.column_names != names or table.num_rows != len(rows):
        yield f"{table.num_rows} rows of {table.column_names}, want {len(rows)} of {names}"
        return
    rows.sort(key=lambda row: int(row[0]))
    order = table["id"].to_pylist()
    order = sorted(range(len(order)), key=order.__getitem__)
    for at, row in zip(order, rows, strict=True):
        for name, want in zip(names, row, strict=True):
            if (got := meaning(table[name][at])) != want:
                yield f"id {row[0]}, column {name}: got {got}, want {want}"


def filter_differences(scan: pl.LazyFrame) -> Iterator[str]:
    """Filter at each value of each column, with statistics and without."""
    frame = scan.collect()
    for column in frame.drop("id"):
        name = pl.col(column.name)
        filters = [name.is_null(), name.is_not_null()]
        if not column.dtype.is_nested():
            values = column.drop_nulls().unique()
            if column.dtype.is_temporal():
                bounds = [pl.lit(v).cast(column.dtype) for v in values.to_physical()]
            else:
                bounds = [pl.lit(v, dtype=column.dtype) for v in values]
            tests = (operator.le, operator.eq, operator.ge)
            filters += [test(name, bound) for bound in bounds for test in tests]
        for where in filters:
            got = sorted(scan.filter(where).select("id").collect()["id"])
            if got != (want := sorted(frame.filter(where)["id"])):
                yield f"{where}: got the ids {got}, want {want}"


def check(reading: Reading) -> Iterator[str]:
    table = DeltaTable(reading["path"], version=reading["version"])
    scan = pl.scan_delta(table)
    for fault in differences(scan.collect().to_arrow(), reading["content"]):
        yield f"polars: {fault}"
    if reading["filters"]:
        yield from filter_differences(scan)
    if reading["pyarrow"]:
        for fault in differences(table.to_pyarrow_table(), reading["content"]):
            yield f"to_pyarrow_table: {fault}"


def main() -> None:
    readings: list[Reading] = json.load(sys.stdin)
    faults = [f"version {r['version']}: {fault}" for r in readings for fault in check(r)]
    print(f"{len(readings)} readings, {len(faults)} faults", *faults[:20], sep="\n", flush=True)
    # Arrow's threads can abort an interpreter that is shutting down, so it skips that.
    os._exit(1 if faults or not readings else 0)


if __name__ == "__main__":
    main()
