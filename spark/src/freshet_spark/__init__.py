"""Read, write and search Freshet tables from PySpark.

Rows go as Arrow through the freshet command, which the driver and every executor must have: on
PATH, or at the path in the environment variable FRESHET_BIN. The manual is docs/spark.md.

    freshet_spark.write(df, "s3://shop/db", "items", key="id", shards=16)
    with freshet_spark.Snapshot(spark, "s3://shop/db") as snapshot:
        snapshot.read("items", where="price < 20").show()
"""

from ._command import FreshetError
from ._filters import literal
from ._join import nearest_in_lake
from ._snapshot import Snapshot, delete_tags
from ._source import FreshetDataSource
from ._write import Vector, write

__all__ = [
    "FreshetDataSource",
    "FreshetError",
    "Snapshot",
    "Vector",
    "delete_tags",
    "literal",
    "nearest_in_lake",
    "write",
]
