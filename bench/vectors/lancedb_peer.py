"""Writes to LanceDB through its MemWAL, and searches it.

Each line of standard input is JSON, and gets a line in reply. The first is a Job,
and each of the others is the arguments of Peer.step.
"""

import json
import sys
import time
from dataclasses import dataclass
from typing import Any

import lancedb  # type: ignore[import-not-found]
import numpy as np
import pyarrow as pa
from lancedb.index import HnswSq  # type: ignore[import-not-found]


@dataclass
class Job:
    folder: str
    file: str
    dim: int
    k: int
    batch: int
    rows: int
    first_query: int
    queries: int
    limits: list[int]


class Peer:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.file = np.memmap(job.file, "<f4", "r").reshape(-1, job.dim)
        self.schema = pa.schema([pa.field("id", pa.int64(), False), ("vector", pa.list_(pa.float32(), job.dim))])
        # The MemWAL keeps up the indexes that the table has, and an index needs rows to train on.
        first = np.arange(min(job.batch, job.rows))
        self.table = lancedb.connect(job.folder).create_table("bench", self.batch(first, first))
        self.table.set_unenforced_primary_key("id")
        # L2 ranks unit vectors as cosine does, and under cosine it finds few of the rows that it has flushed.
        self.table.create_index("vector", config=HnswSq("l2", m=16, ef_construction=100))
        self.table.set_lsm_write_spec(lancedb.LsmWriteSpec.unsharded())

    def batch(self, keys: np.ndarray, places: np.ndarray) -> pa.Table:
        vectors = pa.FixedSizeListArray.from_arrays(self.file[places].ravel(), self.job.dim)
        return pa.table([keys, vectors], schema=self.schema)

    def step(self, keys: list[int], places: list[int], deleted: list[int]) -> dict[str, Any]:
        """Gives each of some keys the vector at places[key], deletes others, and searches."""
        place_of, size = np.array(places), self.job.batch
        began = time.perf_counter()
        for start in range(0, len(keys), size):
            some = np.array(keys[start : start + size])
            upsert = self.table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
            upsert.use_lsm(True).execute(self.batch(some, place_of[some]))
        for start in range(0, len(deleted), size):
            self.table.delete(f"id IN ({','.join(map(str, deleted[start : start + size]))})")
        rate = (len(keys) + len(deleted)) / (time.perf_counter() - began)
        return {"writes": rate, "searches": [self.search(limit) for limit in self.job.limits]}

    def search(self, limit: int) -> dict[str, Any]:
        """Keeps the best k of more hits. That is the only dial: the MemWAL ignores ef and refine_factor."""

        def find(vector: np.ndarray) -> Any:
            query = self.table.search(vector).select(["id"]).limit(limit)
            return query.to_arrow()["id"][: self.job.k].to_pylist()

        queries = np.array(self.file[self.job.first_query :][: self.job.queries])
        find(queries[-1])  # loads its indexes
        began = time.perf_counter()
        keys = [find(vector) for vector in queries]
        rate = len(keys) / (time.perf_counter() - began)
        return {"limit": limit, "rate": rate, "keys": keys}


if __name__ == "__main__":
    peer = Peer(Job(**json.loads(input())))
    print("null")
    for request in map(json.loads, sys.stdin):
        print(json.dumps(peer.step(**request)))
