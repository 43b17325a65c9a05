"""Times faiss IVF-PQ with exact refinement, for the lake benchmark.

The argument is a Job as JSON. Standard input holds the vectors, then for each
round its queries and the ids of their true neighbours.
"""

import json
import statistics
import sys
import time
from dataclasses import dataclass

import faiss
import numpy as np


@dataclass
class Job:
    rows: int
    dim: int
    rounds: int
    queries: int
    k: int
    lists: int
    sub_vectors: int
    probes: list[int]
    min_recall: float
    threads: int


def read(dtype: type, rows: int, width: int) -> np.ndarray:
    data = sys.stdin.buffer.read(rows * width * np.dtype(dtype).itemsize)
    return np.frombuffer(data, dtype).reshape(rows, width)


def measure(index: faiss.Index, rounds: list[tuple[np.ndarray, np.ndarray]], k: int) -> tuple[float, float]:
    """Returns the median queries per second, and the recall."""
    speeds, recalls = [], []
    for queries, truth in rounds:
        start = time.perf_counter()
        _, ids = index.search(queries, k)
        speeds.append(len(queries) / (time.perf_counter() - start))
        recalls.append((ids[:, :, None] == truth[:, None, :]).sum() / truth.size)
    return statistics.median(speeds), statistics.mean(recalls)


def main(job: Job) -> None:
    faiss.omp_set_num_threads(job.threads)
    vectors = read(np.float32, job.rows, job.dim)
    rounds = [(read(np.float32, job.queries, job.dim), read(np.int64, job.queries, job.k)) for _ in range(job.rounds)]

    start = time.perf_counter()
    ivf = faiss.IndexIVFPQ(faiss.IndexFlatL2(job.dim), job.dim, job.lists, job.sub_vectors, 8)
    index = faiss.IndexRefineFlat(ivf)
    index.train(vectors)
    index.add(vectors)
    build = time.perf_counter() - start

    settings = []
    for factor in (4, 6, 8, 10, 15, 20, 30, 50, 100):
        for probes in job.probes:
            index.k_factor, ivf.nprobe = factor, probes
            speed, recall = measure(index, rounds, job.k)
            settings.append({"name": f"{probes} probes, {factor * job.k} refined", "speed": speed, "recall": recall})
            if recall >= job.min_recall:
                break
    json.dump({"build": build, "settings": settings}, sys.stdout)


if __name__ == "__main__":
    main(Job(**json.loads(sys.argv[1])))
