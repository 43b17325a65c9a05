"""Write checksums.parquet, since arrow-go writes no page checksums."""

# mypy: disable-error-code="import-untyped"

import pyarrow as pa
import pyarrow.parquet as pq

rows = range(100)
table = pa.table(
    {
        "id": [1_000_450 + i for i in rows],
        "word": [["alpha", "beta"][i % 2] for i in rows],
        "nested": [{"n": 2_000_450 + i} for i in rows],
    }
)
pq.write_table(
    table,
    "checksums.parquet",
    compression="none",
    use_dictionary=["word"],
    data_page_size=128,
    write_batch_size=16,
    write_statistics=False,
    store_schema=False,
    write_page_checksum=True,
)
