"""Tunes and times faiss or ScaNN on a static copy of a set, on one thread.

Each line of standard input is JSON, and gets a line in reply. The first is a Job.
Then {"tune": FOLDER} keeps the best indexes there, {"open": FOLDER} loads them, and
any other line is the arguments of Peer.measure.
"""

import json
import math
import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from scann import scann_ops_pybind  # type: ignore[import-not-found]

PROBES = sorted({round(2 ** (step / 2)) for step in range(2, 23)})
RESCORES = [800, 400, 200, 100, 70, 50, 35, 25, 18]
LARGE = 100_000_000  # values in a set for which fewer indexes are tried


@dataclass
class Job:
    library: str
    file: str
    dim: int
    cosine: bool
    rows: int
    dead: list[int]
    answers: list[list[int]]
    recalls: list[float]


@dataclass
class Curve:
    """The recall and speed of an index, by the lists that it probes, or for a graph by its ef."""

    index: str
    rescore: int
    points: list[tuple[int, float, float]] = field(default_factory=list)

    def rate_at(self, recall: float) -> float:
        _, recalls, rates = np.array(self.points).T
        if recalls.max() < recall:
            return 0
        nines = -np.log(np.maximum(1 - np.append(recalls, recall), 1e-4))
        return float(np.exp(np.interp(nines[-1], nines[:-1], np.log(rates))))


class Peer:
    def __init__(self, job: Job) -> None:
        self.job, self.answers = job, np.array(job.answers)
        self.file = np.memmap(job.file, "<f4", "r").reshape(-1, job.dim)
        self.queries, self.k = np.array(self.file[-len(self.answers) :]), self.answers.shape[1]
        self.places = np.setdiff1d(np.arange(job.rows), job.dead)
        self.large = len(self.places) * job.dim > LARGE
        self.list_counts = [round(c * math.sqrt(len(self.places))) for c in ([2] if self.large else [1, 4])]
        self.block_sizes = [2, 4] if job.dim >= 256 else [2]  # dimensions to a 4-bit code
        self.indexes: dict[str, Any] = {}

    def build(self, rows: np.ndarray) -> Iterator[tuple[str, Any]]:
        raise NotImplementedError

    def save(self, index: Any, folder: Path) -> None:
        raise NotImplementedError

    def load(self, folder: Path) -> Any:
        raise NotImplementedError

    def search(self, index: Any, rescore: int, probes: int) -> np.ndarray:
        """Answers all queries in one call, so that Python costs nothing."""
        raise NotImplementedError

    def climb(self, curve: Curve, index: Any, start: int, hopeless: float) -> None:
        """Probes more until the recall is enough or stops rising, or the rate is hopeless."""
        for probes in PROBES[PROBES.index(start) :]:
            began = time.process_time()  # the machine may be busy
            found = self.search(index, curve.rescore, probes)
            rate = len(found) / (time.process_time() - began)
            recall = float((self.places[found][:, :, None] == self.answers[:, None, :]).sum() / found.size)
            stuck = recall > 0.8 and bool(curve.points) and 1 - recall > 0.95 * (1 - curve.points[-1][1])
            curve.points.append((probes, recall, rate))
            if recall >= self.job.recalls[-1] or stuck or rate < hopeless:
                return

    def tune(self, folder: Path) -> None:
        """Keeps the fastest index for each recall, with its two best numbers of rows to score again."""
        curves: list[Curve] = []

        def ranked(recall: float) -> list[Curve]:
            return sorted(curves, key=lambda c: (c.rate_at(recall), c.points[-1][1]), reverse=True)

        for name, index in self.build(self.file[self.places]):
            start = PROBES[0]
            for rescore in [self.k, 14, 20] if name.startswith("HNSW") else RESCORES:
                curve = Curve(name, rescore)
                slowest_needed = max((c.rate_at(self.job.recalls[-1]) for c in curves), default=0)
                self.climb(curve, index, start, hopeless=0.7 * slowest_needed)
                curves.append(curve)
                start = max((probes for probes, recall, _ in curve.points if recall < 0.85), default=start)
                rates = [round(curve.rate_at(recall)) for recall in self.job.recalls]
                print(f"{name}, {rescore} scored again: {rates} queries/s", file=sys.stderr)
            winners = {ranked(recall)[0].index for recall in self.job.recalls}
            if name in winners:
                (folder / name).mkdir(parents=True)
                self.save(index, folder / name)
            for beaten in [path for path in folder.iterdir() if path.name not in winners]:
                shutil.rmtree(beaten)

        finalists = {
            (c.index, c.rescore): {
                "name": f"{c.index}, {c.rescore} scored again",
                "index": c.index,
                "rescore": c.rescore,
                "probes": [probes for probes, recall, _ in c.points if recall >= 0.7] or [c.points[-1][0]],
            }
            for recall in self.job.recalls
            for c in [c for c in ranked(recall) if c.index in winners][:2]
        }
        (folder / "finalists.json").write_text(json.dumps(list(finalists.values())), encoding="utf-8")

    def open(self, folder: Path) -> Any:
        self.indexes = {path.name: self.load(path) for path in folder.iterdir() if path.is_dir()}
        return json.loads((folder / "finalists.json").read_bytes())

    def measure(self, index: str, rescore: int, probes: int, seconds: float) -> dict[str, Any]:
        began, passes = time.perf_counter(), 0
        while passes == 0 or time.perf_counter() - began < seconds:
            found = self.search(self.indexes[index], rescore, probes)
            passes += 1
        rate = passes * len(found) / (time.perf_counter() - began)
        return {"rate": rate, "keys": np.where(found < 0, -1, self.places[found]).ravel().tolist()}


class Faiss(Peer):
    def build(self, rows: np.ndarray) -> Iterator[tuple[str, Any]]:
        print(f"faiss {faiss.__version__} uses {faiss.SIMDConfig.get_level_name()}", file=sys.stderr)
        dim, metric = self.job.dim, faiss.METRIC_INNER_PRODUCT if self.job.cosine else faiss.METRIC_L2

        def filled(index: Any) -> Any:
            index.train(rows[:100_000])
            index.add(rows)
            return index

        halves = filled(faiss.index_factory(dim, "SQfp16", metric))  # hits are scored again from float16
        codes = [f"PQ{dim // size}x4fsr" for size in self.block_sizes] + ["RaBitQfs"]
        if not self.job.cosine:  # residuals then cost a table for each list
            codes.append(f"PQ{dim // 2}x4fs")
        for lists, code in product(self.list_counts, codes):
            rotation = "RR," if code == "RaBitQfs" else ""
            name = f"{rotation}IVF{lists},{code}"
            yield name, faiss.IndexRefine(filled(faiss.index_factory(dim, name, metric)), halves)
        if not self.large:
            graph = faiss.index_factory(dim, "HNSW16,SQ8", metric)
            graph.hnsw.efConstruction = 100
            yield "HNSW16,SQ8", faiss.IndexRefine(filled(graph), halves)

    def save(self, index: Any, folder: Path) -> None:
        faiss.write_index(index, str(folder / "index"))

    def load(self, folder: Path) -> Any:
        return faiss.read_index(str(folder / "index"))

    def search(self, index: Any, rescore: int, probes: int) -> np.ndarray:
        index.k_factor, base = rescore / self.k, faiss.downcast_index(index.base_index)
        if isinstance(base, faiss.IndexHNSW):
            base.hnsw.efSearch = probes
        else:
            faiss.extract_index_ivf(base).nprobe = probes
        return np.asarray(index.search(self.queries, self.k)[1])


class Scann(Peer):
    def build(self, rows: np.ndarray) -> Iterator[tuple[str, Any]]:
        cosine = self.job.cosine  # SOAR and anisotropic codes are for inner products only
        for leaves, size, soar in product(self.list_counts, self.block_sizes, [False, True] if cosine else [False]):
            builder = scann_ops_pybind.builder(rows, self.k, "dot_product" if cosine else "squared_l2")
            spill = {"soar_lambda": 1.5, "overretrieve_factor": 2.0} if soar else {}
            builder.tree(leaves, 1, min_partition_size=10, spherical=cosine, quantize_centroids=True, **spill)
            # ScaNN's usual 0.2 suits 100 dimensions. With more, or with coarser codes, it loses recall.
            threshold = 2 / math.sqrt(self.job.dim) if cosine and size == 2 else math.nan
            builder.score_ah(size, anisotropic_quantization_threshold=threshold)
            builder.reorder(100).set_n_training_threads(1)
            yield f"{leaves} leaves, AH{size}{', SOAR' * soar}", builder.build()

    def save(self, index: Any, folder: Path) -> None:
        index.serialize(str(folder), relative_path=True)

    def load(self, folder: Path) -> Any:
        return scann_ops_pybind.load_searcher(str(folder))

    def search(self, index: Any, rescore: int, probes: int) -> np.ndarray:
        return np.asarray(index.search_batched(self.queries, self.k, rescore, probes)[0])


def main() -> None:
    job = Job(**json.loads(input()))
    peer = {"faiss": Faiss, "scann": Scann}[job.library](job)
    print("null")
    for request in map(json.loads, sys.stdin):
        if "tune" in request:
            peer.tune(Path(request["tune"]))
            print("null")
        elif "open" in request:
            print(json.dumps(peer.open(Path(request["open"]))))
        else:
            print(json.dumps(peer.measure(**request)))


if __name__ == "__main__":
    main()
