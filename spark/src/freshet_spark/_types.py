"""Converts Freshet's Arrow types to those that Spark takes."""

import uuid
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.large_string(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.date64(): pa.date32(),
}
_MICROSECONDS = {"s": 1_000_000, "ms": 1_000, "us": 1}
_SPARK_DIGITS = 38


def is_uuid(t: pa.DataType) -> bool:
    return isinstance(t, pa.UuidType)


def _is_list(t: pa.DataType) -> bool:
    return bool(types.is_list(t) or types.is_large_list(t) or types.is_fixed_size_list(t))


def spark_type(t: pa.DataType) -> pa.DataType:
    """Returns the Arrow type in which Spark gets a stored type. All its fields are nullable."""
    if is_uuid(t):
        return pa.string()
    if isinstance(t, pa.BaseExtensionType):
        return spark_type(t.storage_type)
    if _is_list(t):
        return pa.list_(pa.field("element", spark_type(t.value_type)))
    if types.is_map(t):
        return pa.map_(spark_type(t.key_type), spark_type(t.item_type))
    if types.is_struct(t):
        return pa.struct([(f.name, spark_type(f.type)) for f in t])
    if types.is_decimal(t):
        scale = max(t.scale, 0)
        digits = max(t.precision - t.scale, 0) + scale
        return pa.decimal128(digits, scale) if digits <= _SPARK_DIGITS else pa.string()
    if types.is_timestamp(t):
        return pa.timestamp("us", "UTC" if t.tz else None)
    if types.is_time(t) or types.is_duration(t):
        return pa.duration("us")
    if types.is_fixed_size_binary(t):
        return pa.binary()
    if types.is_interval(t):
        raise TypeError(f"Spark has no type for {t}")
    return _WIDER.get(t, t)


def spark_schema(schema: pa.Schema) -> StructType:
    """Returns the schema in which Spark gets stored columns."""
    fields = []
    for f in schema:
        try:
            fields.append((f.name, spark_type(f.type)))
        except TypeError as e:
            raise TypeError(f"column {f.name!r}: {e}; choose the other columns") from None
    return from_arrow_schema(pa.schema(fields), prefer_timestamp_ntz=True)


def to_spark(batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
    """Returns some columns of a batch in the types of spark_type."""
    return pa.record_batch([_convert(batch.column(name)) for name in columns], names=list(columns))


def _convert(a: pa.Array) -> pa.Array:
    t, target = a.type, spark_type(a.type)
    if t == target:
        return a
    if is_uuid(t):
        return pa.array([None if b is None else str(uuid.UUID(bytes=b)) for b in a.storage.to_pylist()], target)
    if isinstance(t, pa.BaseExtensionType):
        return _convert(a.storage)
    nulls = a.is_null() if a.null_count else None
    if _is_list(t):
        offsets = np.insert(np.cumsum(pc.list_value_length(a).fill_null(0).to_numpy()), 0, 0)
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), _convert(a.flatten()), target, mask=nulls)
    if types.is_map(t):
        entries = a.values.flatten()
        return pa.MapArray.from_arrays(a.offsets.to_numpy(), *map(_convert, entries), target, mask=nulls)
    if types.is_struct(t):
        return pa.StructArray.from_arrays([_convert(c) for c in a.flatten()], fields=list(target), mask=nulls)
    if types.is_timestamp(target) or types.is_duration(target):
        return _microseconds(a).view(target)
    return a.cast(target)


def _microseconds(a: pa.Array) -> pa.Array:
    ticks = a.view(pa.int32() if types.is_time32(a.type) else pa.int64()).cast(pa.int64())
    if a.type.unit != "ns":
        return pc.multiply_checked(ticks, _MICROSECONDS[a.type.unit])
    # Arrow's cast rounds toward zero, which would move an instant before 1970 forward.
    return pa.array(ticks.fill_null(0).to_numpy() // 1000, mask=a.is_null().to_numpy(zero_copy_only=False))


def by_position(df: DataFrame) -> DataFrame:
    """Names the columns c0, c1 and so on, since mapInArrow misreads names with dots or backticks."""
    return df.toDF(*(f"c{i}" for i in range(len(df.columns))))
