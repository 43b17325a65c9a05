"""Spark on two executors, against what the command gives in one process."""

import json
import os
import subprocess
from datetime import date, datetime, timezone
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import by_id, query, run
from pyspark.sql import functions as F
from samples import SPARK_ROWS, SPARK_TYPES, STORED

import freshet_spark as fs

DIMENSION = 8


def vectors(n, seed):
    values = np.random.default_rng(seed).standard_normal(n * DIMENSION, np.float32)
    return pa.FixedSizeListArray.from_arrays(values, DIMENSION).cast(pa.list_(pa.float32()))


def items(ids, version):
    return pa.table(
        {
            "id": ids,
            "price": [None if (i + version) % 5 == 0 else float(i % 50 + version) for i in ids],
            "ti.tle": [f"it's {i}%" for i in ids],
            "seen": pa.array([i * 3600 for i in ids], pa.timestamp("s", "UTC")).cast(pa.timestamp("us", "UTC")),
            "embedding": vectors(len(ids), version),
        }
    )


@pytest.fixture
def shop(tmp_path):
    """Two generations and a log, with overwrites and deletes across them. A graph would make them merge."""
    db = tmp_path / "shop"
    for version, ids in enumerate([range(900), range(700, 1000)]):
        run("ingest", db, "items", "-", "--key=id", rows=items(ids, version))
        run("flush", db)
    run("ingest", db, "items", "-", rows=items(range(0, 1000, 7), 2))
    run("delete", db, "items", "--where=id BETWEEN 100 AND 120")
    return db


def shard_rows(root, table="items"):
    return [query("scan", shard, table) for shard in query("shard", "list", root)["location"].to_pylist()]


def test_read_is_pinned(spark, shop):
    want = by_id(query("scan", shop, "items"))
    with fs.Snapshot(spark, shop) as snapshot:
        df = snapshot.read("items")
        run("ingest", shop, "items", "-", rows=items(range(2000), 3))
        run("compact", shop)
        run("gc", shop, "--retention=0")
        got = df.withColumn("task", F.spark_partition_id()).toArrow()
    assert by_id(got.drop_columns("task")) == want
    assert set(got["task"].to_pylist()) == {0, 1, 2}
    assert len(query("tag", "list", shop)) == 0


def test_read_pushes_down(spark, shop):
    since = datetime(1970, 1, 10, tzinfo=timezone.utc)
    where = F.col("price").isNotNull() & (F.col("seen") >= since) & F.col("`ti.tle`").endswith("4%")
    want = by_id(
        query(
            *("scan", shop, "items", "--columns=id"),
            """--where=price IS NOT NULL AND seen >= '1970-01-10' AND "ti.tle" LIKE '%4!%' ESCAPE '!'""",
        )
    )
    with fs.Snapshot(spark, shop) as snapshot:
        df = snapshot.read("items", columns="id", where=where & (F.col("id") % 3 != 0))
        want = [row for row in want if row["id"] % 3]
        # Spark would give both halves, and then the whole, the rows of the last filter that it pushed.
        halves = df.where("id < 500").union(df.where("id >= 500"))
        assert by_id(halves.toArrow()) == want
        assert by_id(df.toArrow()) == want
        plan = df._jdf.queryExecution().executedPlan().toString()
    assert len(want) > 10
    assert "embedding" not in plan
    filters = [line for line in plan.splitlines() if "Filter (" in line or "Filter NOT" in line]
    assert any("% 3" in line for line in filters), plan
    assert not any(">= 1970" in line or "EndsWith" in line for line in filters), plan


def test_first_rows_and_groups(spark, tmp_path):
    rows = [
        {"id": i, "g": f"g{i % 3}", "p": None if i % 7 == 0 else i * 37 % 101, "m": f'{{"k":{i % 2}}}'}
        for i in range(90)
    ]
    for third in range(3):
        run("ingest", tmp_path / "db", "t", "-", "--key=id", rows=pa.Table.from_pylist(rows[third::3]))
        run("flush", tmp_path / "db")
    odd = [row for row in rows if row["id"] % 2]
    best = sorted(odd, key=lambda row: -(row["p"] if row["p"] is not None else -1))
    with fs.Snapshot(spark, tmp_path / "db") as snapshot:
        first = partial(snapshot.read, "t", columns="id", prefilter="m->>'k' = '1'", sort="p", descending=True, limit=4)
        assert first().toArrow()["id"].to_pylist() == [row["id"] for row in best[:4]]
        # Spark keeps this condition, so a task that stopped at its first rows would lose some.
        late = first(where="p % 10 = 3").toArrow()["id"].to_pylist()
        assert late == [row["id"] for row in best if (row["p"] or 0) % 10 == 3][:4]
        groups = snapshot.aggregate(
            "t", by="g", prefilter="id < 9", n=("count", "*"), top=("max", "id"), p=("count", "p")
        )
        assert sorted(map(tuple, groups.collect())) == [("g0", 3, 6, 2), ("g1", 3, 7, 2), ("g2", 3, 8, 3)]
        top = '{"sort": ["p"], "descending": true, "limit": 4}'
        tasks = spark.read.format("freshet").options(table="t", at=snapshot.at, top=top).load(str(tmp_path / "db"))
        assert tasks.count() == 3 * 4


def test_values_reach_the_filter_unchanged(spark, tmp_path):
    """Row 0 passes every condition, and each other row fails just one."""
    moment = datetime(1969, 7, 20, 20, 17, 40, 5)
    exact = "12345678901.123456789012345678"
    cases = {
        'a "b".`c`': (pa.string(), "x' OR '%", "x", "= \"x' OR '%\""),
        "f": (pa.float32(), 0.1, 0.10000001, "= 0.1F"),
        "nan": (pa.float64(), float("nan"), float("inf"), "> double('inf')"),
        "u": (pa.uint64(), 2**64 - 1, 2**64 - 2, f"= {2**64 - 1}"),
        "n": (pa.int8(), 1, 2, "IN (1, NULL, 3)"),
        "b": (pa.binary(), b"\xff", b"\x7f", "> x'80'"),
        "local": (pa.timestamp("us"), moment, moment.replace(microsecond=6), f"= TIMESTAMP_NTZ '{moment}'"),
        "wide": (pa.decimal128(38, 18), Decimal(exact), Decimal("12345678901.12345678901234568"), f"= {exact}"),
        "skipped": (pa.date32(), date(1582, 10, 10), date(1582, 10, 15), "= DATE '1582-10-10'"),
        "day": (pa.date32(), date(1500, 3, 1), date(1500, 3, 2), "<= DATE '1500-03-01'"),
    }
    ids = range(len(cases) + 1)
    columns = {
        name: pa.array([bad if i == n else good for i in ids], t)
        for n, (name, (t, good, bad, _)) in enumerate(cases.items(), 1)
    }
    run("ingest", tmp_path, "t", "-", "--key=id", rows=pa.table({"id": ids} | columns))
    where = " AND ".join(f"`{name.replace('`', '``')}` {case[3]}" for name, case in cases.items())
    with fs.Snapshot(spark, tmp_path) as snapshot:
        assert snapshot.read("t", columns="id", where=where).toArrow().to_pylist() == [{"id": 0}]


def test_no_rows(spark, tmp_path):
    assert fs.write(spark.range(0), tmp_path, "t", key="id", shards=2) == 0
    run("tag", "create", tmp_path / "shard-0001", "monday")
    spark.dataSource.register(fs.FreshetDataSource)
    df = spark.read.format("freshet").options(table="t", at="monday").load(str(tmp_path / "shard-0001"))
    assert (df.columns, df.collect()) == (["id"], [])


def test_types_go_both_ways(spark, tmp_path):
    run("ingest", tmp_path / "db", "t", "-", "--key=id", rows=STORED)
    query("shard", "begin", tmp_path / "root", "t", "-", "--key=id", "--shards=1", rows=STORED)
    with fs.Snapshot(spark, tmp_path / "db") as snapshot:
        df = snapshot.read("t")
        assert dict(df.dtypes) == SPARK_TYPES
        assert by_id(df.toArrow()) == SPARK_ROWS
        fs.write(df.drop("nanos", "clock"), tmp_path / "root", "t")
    (back,) = shard_rows(tmp_path / "root", "t")
    assert by_id(back.drop_columns(["nanos", "clock"])) == by_id(STORED.drop_columns(["nanos", "clock"]))


def test_write_routes_and_the_last_duplicate_wins(spark, tmp_path):
    root = tmp_path / "root"
    df = spark.range(0, 3000, numPartitions=3).select((F.col("id") % 700).alias("id"), F.col("id").alias("n.n"))
    assert fs.write(df, root, "items", key="id", shards=3) == 3000
    # A key of another type and spelling must reach the shard that has its row.
    again = spark.range(0, 50, numPartitions=1).select(F.format_string("%d", "id").alias("ID"), F.lit(-1).alias("n.n"))
    fs.write(again, root, "items")

    run("ingest", tmp_path / "one", "items", "-", "--key=id", rows=df.toArrow())
    run("ingest", tmp_path / "one", "items", "-", rows=again.toArrow())
    want = by_id(query("scan", tmp_path / "one", "items"))
    assert want[50] == {"id": 50, "n.n": 2850}
    for n, rows in enumerate(shard_rows(root)):
        assert set(query("shard", "route", root, "items", "-", rows=rows)["_shard"].to_pylist()) == {n}
    with fs.Snapshot(spark, root) as snapshot:
        assert by_id(snapshot.read("items").toArrow()) == want

    with pytest.raises(fs.FreshetError, match="has 3 shards, not 4"):
        fs.write(df, root, "items", shards=4)
    with pytest.raises(fs.FreshetError, match='no column "other"'):
        fs.write(df.withColumn("other", F.lit(1)), root, "items")


@pytest.mark.parametrize("fault", ["empty", "cut", "lost"])
def test_retried_write(spark, tmp_path, fault):
    root = tmp_path / f"root-{fault}"
    df = spark.range(0, 6000, numPartitions=2).select((F.col("id") % 2500).alias("id"), (-F.col("id")).alias("time"))
    assert fs.write(df, root, "items", key="id", order_by="time", shards=2) == 6000
    assert by_id(pa.concat_tables(shard_rows(root))) == [{"id": i, "time": -i} for i in range(2500)]
    assert len(list(tmp_path.glob("*--shard=*"))) == 2, "each shard's first attempt must have failed"


def test_failing_child_fails_the_job(spark, tmp_path):
    df = spark.range(0, 10, numPartitions=1).select(F.when(F.col("id") != 7, F.col("id")).alias("id"))
    with pytest.raises(Exception, match='row 8: column "id": a key cannot be NULL'):
        fs.write(df, tmp_path, "items", key="id", shards=2)
    assert [len(rows) for rows in shard_rows(tmp_path)] == [0, 0]


def test_s3(spark, bucket):
    root = f"{bucket}/root"
    df = spark.range(0, 500, numPartitions=1)
    fs.write(df, root, "items", key="id", shards=2)
    with pytest.raises(fs.FreshetError, match="has 2 shards, not 3"):
        fs.write(df, root, "items", shards=3)

    # A writer is killed with a shard open.
    argv = [os.environ["FRESHET_BIN"], "ingest", f"{root}/shard-0001", "items", "-", "--input-format=jsonl"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE) as writer:
        writer.stdin.write(json.dumps({"id": -1}).encode() + b"\n")
        writer.stdin.flush()
        while writer.poll() is None and not run("scan", f"{root}/shard-0001", "items", "--where=id = -1"):
            pass
        writer.kill()
    with pytest.raises(fs.FreshetError, match="another writer"):
        fs.write(df, root, "items")
    fs.write(spark.range(500, 600, numPartitions=1), root, "items", takeover=True)
    with fs.Snapshot(spark, root) as snapshot:
        assert sorted(snapshot.read("items").toArrow()["id"].to_pylist()) == list(range(-1, 600))


def wishes(spark, n):
    """Returns queries, of which one has no vector, as a table and as a DataFrame."""
    table = pa.table({"id": range(n), "wi.sh": pa.concat_arrays([pa.nulls(1, vectors(1, 0).type), vectors(n - 1, 9)])})
    return table.select(["wi.sh"]), spark.createDataFrame(table)


def pairs(joined):
    rows = sorted(joined.to_pylist(), key=lambda row: (row["id"], row["_rank"]))
    return [row["neighbour"] | {"_query": row["id"], "_distance": row["_distance"]} for row in rows]


def test_nearest_in_shards(spark, tmp_path):
    rows, root, one = items(range(600), 0), tmp_path / "root", tmp_path / "one"
    df = spark.createDataFrame(rows)
    fs.write(df, root, "items", key="id", shards=3, vectors={"embedding": fs.Vector(DIMENSION, "cosine")})
    run("ingest", one, "items", "-", "--key=id", "--vector=embedding:cosine", rows=rows)
    table, queries = wishes(spark, 800)
    prefilter = f"""price < 30 AND "ti.tle" <> {fs.literal(rows["ti.tle"][1].as_py())}"""
    want = query("search", one, "items", "--queries=-", "-k5", "--exact", f"--where={prefilter}", rows=table)
    with fs.Snapshot(spark, root) as snapshot:
        joined = snapshot.nearest(queries, "items", on="wi.sh", k=5, prefilter=prefilter, exact=True)
        got = joined.withColumn("task", F.spark_partition_id()).toArrow()
        with pytest.raises(fs.FreshetError, match='no column "prise"'):
            snapshot.nearest(queries, "items", on="wi.sh", prefilter="prise < 3")
    assert len(got) == 799 * 5
    assert pairs(got) == want.to_pylist()
    assert set(got["task"].to_pylist()) == {0, 1}  # 2,400 searches


def test_nearest_in_lake(spark, tmp_path):
    pq.write_table(items(range(3000), 0), tmp_path / "items.parquet")
    run("lake", "index", tmp_path / "items.parquet", tmp_path / "index", "--column=embedding")
    table, queries = wishes(spark, 60)
    want = query("lake", "join", tmp_path / "index", "-", "-k3", "--columns=id,ti.tle", rows=table)
    got = fs.nearest_in_lake(queries, tmp_path / "index", on="wi.sh", k=3, columns=["id", "ti.tle"], tasks=3).toArrow()
    assert got.column_names == ["id", "wi.sh", "neighbour", "_distance", "_rank"]
    assert len(got) == 59 * 3
    assert pairs(got) == want.to_pylist()
