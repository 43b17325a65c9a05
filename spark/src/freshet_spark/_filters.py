"""Translates Spark's filters to Freshet's, where both mean the same."""

import datetime
import decimal
import math
import re
import uuid
from collections.abc import Sequence

import pyarrow as pa
from pyarrow import types
from pyspark.sql import datasource as ds

from ._types import is_uuid, spark_type

_COMPARISONS = {
    ds.EqualTo: "{} = {}",
    ds.EqualNullSafe: "({} = {}) IS TRUE",
    ds.GreaterThan: "{} > {}",
    ds.GreaterThanOrEqual: "{} >= {}",
    ds.LessThan: "{} < {}",
    ds.LessThanOrEqual: "{} <= {}",
}
_PATTERNS = {ds.StringStartsWith: "{}%", ds.StringEndsWith: "%{}", ds.StringContains: "%{}%"}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Each follows days that Java's calendar skips, or that it does in some zone of the Pacific.
_AFTER_A_GAP = {"1582-10-15", "1845-01-01", "1993-08-21", "1993-08-22", "1995-01-01", "1995-01-02", "2011-12-31"}


def literal(value: object) -> str:
    """Spells a value for a Freshet filter. A datetime without a zone is read as UTC."""
    match value:
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case int():
            return str(int(value))
        case float():
            return repr(float(value)) if math.isfinite(value) else f"'{float(value)}'"
        case decimal.Decimal():
            return format(value, "f") if value.is_finite() else literal(float(value))
        case str():
            return "'" + value.replace("'", "''") + "'"
        case bytes() | bytearray():
            return f"x'{value.hex()}'"
        case uuid.UUID():
            return f"UUID '{value}'"
        case datetime.datetime():
            utc = value.astimezone(datetime.timezone.utc) if value.tzinfo else value
            return f"TIMESTAMP '{utc.replace(tzinfo=None).isoformat(' ')}'"
        case datetime.date():
            return f"DATE '{value.isoformat()}'"
    raise TypeError(f"a filter has no literal for {type(value).__name__}")


def quoted(name: str) -> str:
    """Spells a name for a Freshet query."""
    return '"' + name.replace('"', '""') + '"'


def sorts_alike(t: pa.DataType) -> bool:
    """Says whether Freshet orders stored values, and ties them, as Spark does what it is given."""
    plain = (types.is_boolean, types.is_integer, types.is_floating, types.is_binary, types.is_date32, _is_text)
    return (
        any(test(t) for test in plain) or types.is_decimal(spark_type(t)) or (types.is_timestamp(t) and t.unit != "ns")
    )


def translate(f: ds.Filter, schema: pa.Schema) -> str | None:
    """Returns a filter on stored columns as Freshet spells it, or None to leave it to Spark."""
    if isinstance(f, ds.Not):
        inner = translate(f.child, schema)
        return inner and f"NOT ({inner})"
    path: Sequence[str] = getattr(f, "attribute", ())
    t = _type_at(path, schema)
    if t is None:
        return None
    column = ".".join(map(quoted, path))
    if isinstance(f, ds.IsNull):
        return f"{column} IS NULL"
    if isinstance(f, ds.IsNotNull):
        return f"{column} IS NOT NULL"
    value = getattr(f, "value", None)
    if not all(map(_intact, f.value if isinstance(f, ds.In) else [value])):
        return None
    if type(f) in _COMPARISONS and _compares_alike(t, value):
        return _COMPARISONS[type(f)].format(column, literal(value))
    if type(f) in _PATTERNS and _is_text(t) and isinstance(value, str):
        pattern = _PATTERNS[type(f)].format(re.sub(r"[\\%_]", r"\\\g<0>", value))
        return f"{column} LIKE {literal(pattern)} ESCAPE '\\'"
    # Spark tests a long list with a hash set, which need not take -0.0 for 0.0 as its = does.
    listed = f.value if isinstance(f, ds.In) and not types.is_floating(t) else ()
    if listed and all(v is None or _compares_alike(t, v) for v in listed):
        return f"{column} IN ({', '.join(map(literal, listed))})"
    return None


def _type_at(path: Sequence[str], schema: pa.Schema) -> pa.DataType | None:
    t = pa.struct(schema)
    for name in path:
        if not types.is_struct(t) or t.get_field_index(name) < 0:
            return None
        t = t.field(name).type
    return t if path else None


def _is_text(t: pa.DataType) -> bool:
    return bool(types.is_string(t) or types.is_large_string(t))


def _intact(value: object) -> bool:
    """Says whether a value is surely the one in the query. On the way to Python, several may become one."""
    match value:
        case decimal.Decimal():
            # PySpark scales it in the current context, which rounds a longer one to just that many digits.
            return len(value.as_tuple().digits) < decimal.getcontext().prec
        case str():
            return "\ufffd" not in value  # which stands for any bytes that are not UTF-8
        case datetime.datetime():
            # An earlier instant goes through the Julian calendar, in Java's zone.
            return value.tzinfo is None or value.year >= 1900
        case datetime.date():
            return value.isoformat() not in _AFTER_A_GAP
    return True


def _compares_alike(t: pa.DataType, value: object) -> bool:
    """Says whether Freshet orders a stored value against this one as Spark orders what it is given."""
    match value:
        case bool():
            return bool(types.is_boolean(t))
        case int() | decimal.Decimal():
            return bool(types.is_integer(t) or types.is_decimal(spark_type(t)))
        case float():
            # Freshet rounds the value to the column's type, which for float16 is not Spark's.
            return bool(types.is_float32(t) or types.is_float64(t))
        case str():
            return _is_text(t) or (is_uuid(t) and _UUID.fullmatch(value) is not None)
        case bytes() | bytearray():
            return bool(types.is_binary(t) or types.is_large_binary(t))
        case datetime.datetime():
            # Spark is given whole microseconds, where Freshet would compare the nanoseconds too.
            return bool(types.is_timestamp(t) and t.unit != "ns")
        case datetime.date():
            return bool(types.is_date32(t))
    return False
