"""The findings beside this file, with LanceDB's client alone and its default settings. It fails if one has gone."""

import os
import subprocess
import sys
import tempfile
from typing import Any

import lancedb  # type: ignore[import-not-found]
import pyarrow as pa
from lancedb.index import HnswFlat  # type: ignore[import-not-found]

SCHEMA = pa.schema([pa.field("id", pa.int64(), False), ("vec", pa.list_(pa.float32(), 2))])


def create(folder: str, name: str) -> Any:
    table = lancedb.connect(folder).create_table(name, schema=SCHEMA)
    table.set_unenforced_primary_key("id")
    table.create_index("vec", config=HnswFlat("l2"))
    table.set_lsm_write_spec(lancedb.LsmWriteSpec.unsharded())
    return table


def put(table: Any, places: dict[int, int]) -> None:
    rows = pa.Table.from_pylist([{"id": key, "vec": [x, 0]} for key, x in places.items()], SCHEMA)
    table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(rows)


def ids(query: Any) -> list[int]:
    return sorted(row["id"] for row in query.to_list())


def main(folder: str) -> None:
    table = create(folder, "delete")
    put(table, {1: 0})
    assert table.count_rows() == 0, "count-misses-the-memwal"
    assert table.delete("id = 1").num_deleted_rows == 0 and ids(table.search()) == [1], "delete-misses-the-memwal"
    table.close_lsm_writers()
    assert table.count_rows() == 0, "count-misses-the-memwal, flushed"
    assert table.delete("id = 1").num_deleted_rows == 0 and ids(table.search()) == [1], "the same, flushed"

    subprocess.run([sys.executable, __file__, folder], check=True)
    table = lancedb.connect(folder).open_table("crash")
    assert ids(table.search()) == [], "unread-after-a-crash"
    put(table, {2: 0})
    assert ids(table.search()) == [1, 2], "the next write replays the log"

    table = create(folder, "moved")
    put(table, {i: i for i in range(1000)})
    table.close_lsm_writers()
    put(table, {i: 9000 + i for i in range(20)})
    assert ids(table.search([0, 0]).limit(10)) == list(range(10)), "nearest-moved-away"

    table = create(folder, "distances")
    put(table, {1: 1, 2: 1000})
    assert table.search([0, 0]).limit(1).to_list()[0]["_distance"] == 1
    table.close_lsm_writers()
    assert table.search([0, 0]).limit(1).refine_factor(10).to_list()[0]["_distance"] == 0, "distances-after-a-flush"


if __name__ == "__main__":
    if len(sys.argv) > 1:
        writer = create(sys.argv[1], "crash")
        put(writer, {1: 0})
        os._exit(0)
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
