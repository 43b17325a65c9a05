"""What can be checked without starting Spark."""

import math
import operator
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from threading import Event

import pyarrow as pa
import pytest
from conftest import by_id, query, run
from pyspark.sql import datasource as ds
from samples import ONE, SPARK_ROWS, SPARK_TYPES, STORED

from freshet_spark import FreshetDataSource, FreshetError, Snapshot, delete_tags
from freshet_spark._command import Command, chunks, columns_flag
from freshet_spark._filters import translate
from freshet_spark._join import task_count, top
from freshet_spark._types import spark_schema, to_spark
from freshet_spark._write import END, Job

ODD = 'a "b", c.d'
NOON = datetime(2024, 5, 17, 12, tzinfo=timezone.utc)


def read(db, filters=(), **options):
    """Drives the data source as Spark does, and returns its rows and the filters that it left."""
    with Snapshot(None, db) as snapshot:
        source = FreshetDataSource({"path": str(db), "table": "t", "at": snapshot.at, "pushFilters": "true"} | options)
        reader = source.reader(source.schema())
        left = reader.pushFilters(list(filters))
        return [row for part in reader.partitions() for batch in reader.read(part) for row in batch.to_pylist()], left


def test_types(tmp_path):
    run("ingest", tmp_path, "t", "-", "--key=id", rows=STORED)
    assert read(tmp_path)[0] == SPARK_ROWS
    stored = query("scan", tmp_path, "t")
    assert {f.name: f.dataType.simpleString() for f in spark_schema(stored.schema)} == SPARK_TYPES
    sliced = to_spark(stored.to_batches()[0].slice(1), stored.column_names)
    sliced.validate(full=True)
    assert sliced.to_pylist() == SPARK_ROWS[1:]


def test_interval_is_refused_by_name():
    with pytest.raises(TypeError, match="column 'gap': Spark has no type for month_day_nano_interval"):
        spark_schema(pa.schema([("gap", pa.month_day_nano_interval())]))


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    db = tmp_path_factory.mktemp("values")
    rows = {
        "id": [0, 1, 2, 3],
        ODD: ["x' OR 'a'='a", "50%_\\", "50ab\\", None],
        "f": pa.array([0.1, math.nan, -0.0, None], pa.float32()),
        "u": pa.array([2**64 - 1, 2**64 - 2, 0, None], pa.uint64()),
        "b": [b"\0'", b"", b"a", None],
        "ok": [True, False, True, None],
        "at": pa.array([NOON, NOON + timedelta(microseconds=1), None, None], pa.timestamp("us", "Asia/Tokyo")),
        "day": [date(1, 1, 1), date(2024, 5, 17), None, None],
        "uuid": pa.array([ONE.bytes, bytes(16), None, None], pa.uuid()),
        "s": [{"x.y": 1}, {"x.y": None}, None, {"x.y": 2}],
    }
    run("ingest", db, "t", "-", "--key=id", rows=pa.table(rows))
    return db


@pytest.mark.parametrize(
    ("spark_filter", "ids"),
    [
        (ds.EqualTo((ODD,), "x' OR 'a'='a"), [0]),
        (ds.StringStartsWith((ODD,), "50%_"), [1]),
        (ds.StringEndsWith((ODD,), "\\"), [1, 2]),
        (ds.Not(ds.StringContains((ODD,), "_")), [0, 2]),
        (ds.Not(ds.EqualNullSafe((ODD,), "50ab\\")), [0, 1, 3]),
        (ds.EqualTo(("f",), pa.scalar(0.1, pa.float32()).as_py()), [0]),
        (ds.EqualTo(("f",), 0.0), [2]),
        (ds.EqualTo(("f",), math.nan), [1]),
        (ds.GreaterThan(("f",), math.inf), [1]),
        (ds.GreaterThanOrEqual(("u",), Decimal(2**64 - 1)), [0]),
        (ds.LessThan(("u",), Decimal("1E+1")), [2]),
        (ds.In(("id",), (1, None, 3)), [1, 3]),
        (ds.Not(ds.In(("id",), (1, None))), []),
        (ds.LessThanOrEqual(("b",), b"\0'"), [0, 1]),
        (ds.EqualTo(("ok",), False), [1]),
        (ds.GreaterThan(("at",), NOON.astimezone(timezone(timedelta(hours=2)))), [1]),
        (ds.EqualTo(("day",), date(1, 1, 1)), [0]),
        (ds.EqualTo(("uuid",), str(ONE)), [0]),
        (ds.IsNull(("s", "x.y")), [1, 2]),
        (ds.IsNotNull(("s",)), [0, 1, 3]),
    ],
    ids=str,
)
def test_pushed_filter(values, spark_filter, ids):
    rows, left = read(values, [spark_filter])
    assert ([row["id"] for row in rows], left) == (ids, [])


@pytest.mark.parametrize(
    "spark_filter",
    [
        ds.EqualTo(("nanos",), NOON.replace(tzinfo=None)),
        ds.EqualTo(("f16",), 0.1),
        ds.In(("f64",), (0.0, 1.0)),
        ds.EqualTo(("uuid",), str(ONE).upper()),
        ds.StringStartsWith(("uuid",), "123"),
        ds.Not(ds.LessThan(("huge",), "5")),
        ds.EqualTo(("vector",), [1.0, 2.0]),
        ds.IsNull(("absent",)),
        # What PySpark 4.1.2 hands over for 12345678901.123456789012345678, x'61ff' and 1582-10-10.
        ds.EqualTo(("money",), Decimal("12345678901.12345678901234568")),
        ds.Not(ds.In(("money",), (Decimal("1.5"), Decimal("1.000000000000000000000000000E+35")))),
        ds.EqualTo(("text",), "a\ufffd"),
        ds.StringContains(("text",), "a\ufffd"),
        ds.LessThan(("paris",), datetime(1582, 10, 15, 1, tzinfo=timezone.utc)),
        ds.EqualTo(("born",), date(1582, 10, 15)),
        ds.EqualTo(("born",), date(2011, 12, 31)),  # for the day before, if Java's zone is Samoa's
    ],
    ids=str,
)
def test_filter_that_would_differ_is_left(spark_filter):
    assert translate(spark_filter, STORED.schema.append(pa.field("born", pa.date32()))) is None


EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
TICK = timedelta(microseconds=1)


@pytest.mark.parametrize(
    ("stored", "held", "others"),
    [
        (pa.uint8(), [0, 255], [-1, 256]),
        (pa.int64(), [-(2**63), 2**53, 2**53 + 1, 2**63 - 1], []),
        (pa.decimal128(38, 18), [Decimal("-1E-18"), Decimal("123456789.123456789012345678")], [Decimal("0E-18")]),
        (pa.decimal128(38, 38), [Decimal("1E-38"), Decimal("2E-38")], []),
        (pa.float64(), [5e-324, 0.1 + 0.2, 1e22, 1.7976931348623157e308], [0.3, -math.inf]),
        (pa.string(), ["", " ", "a\nb", "\uffff", "\U0001f600"], ["A", "a"]),
        (pa.timestamp("s", "UTC"), [EPOCH, NOON], [EPOCH - TICK, NOON + TICK]),
        (pa.timestamp("ms"), [datetime(1582, 10, 10), datetime(1969, 1, 1)], [datetime(1969, 1, 1) + TICK]),
    ],
    ids=lambda v: str(v) if isinstance(v, pa.DataType) else "",
)
def test_pushed_comparisons_are_exact(tmp_path, stored, held, others):
    run("ingest", tmp_path, "t", "-", "--key=id", rows=pa.table({"id": range(len(held)), "v": pa.array(held, stored)}))
    schema = query("scan", tmp_path, "t").schema
    for value in held + others:
        for kind, passes in {ds.EqualTo: operator.eq, ds.LessThan: operator.lt, ds.GreaterThan: operator.gt}.items():
            where = translate(kind(("v",), value), schema)
            got = query("scan", tmp_path, "t", f"--where={where}")["id"].to_pylist()
            assert got == [i for i, v in enumerate(held) if passes(v, value)], where


def test_filter_unfit_for_a_command_line_is_left(values):
    unfit = [ds.In(("id",), tuple(range(50_000))), ds.EqualTo((ODD,), "\0")]
    rows, left = read(values, [*unfit, ds.LessThan(("id",), 2), ds.GreaterThan(("id",), 0)])
    assert ([row["id"] for row in rows], left) == ([1], unfit)


def test_odd_column_names(values):
    assert read(values, columns='["a \\"b\\", c.d"]')[0][3] == {ODD: None}
    assert columns_flag([" padded ", "id"]) is None
    with pytest.raises(ValueError, match="no column 'prise'"):
        read(values, columns='["prise"]')


def test_tags(tmp_path):
    run("ingest", tmp_path, "t", "-", "--key=id", rows=pa.table({"id": [1]}))
    run("tag", "create", tmp_path, "mine")

    def tags():
        return set(query("tag", "list", tmp_path)["name"].to_pylist())

    with Snapshot(None, tmp_path) as snapshot, Snapshot(None, tmp_path, at="mine"):
        assert tags() == {"mine", snapshot.at}
    assert tags() == {"mine"}

    forgotten = Snapshot(None, tmp_path)
    assert delete_tags(tmp_path, older_than=timedelta(hours=1)) == 0
    assert delete_tags(tmp_path, older_than=timedelta(0)) == 1
    forgotten.close()
    assert tags() == {"mine"}


def test_missing_database_or_command(tmp_path, monkeypatch):
    with pytest.raises(FreshetError, match=r"status 1: freshet: .*no Freshet database"):
        Snapshot(None, tmp_path / "absent")
    monkeypatch.setenv("FRESHET_BIN", str(tmp_path / "absent"))
    with pytest.raises(FreshetError, match="FRESHET_BIN"):
        Snapshot(None, tmp_path)


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """Puts a shell script in the command's place."""

    def install(script):
        path = tmp_path / "fake"
        path.write_text(f"#!/bin/sh\ncd '{tmp_path}'\n{script}\n")
        path.chmod(0o755)
        monkeypatch.setenv("FRESHET_BIN", str(path))
        return Command("scan", ["db"])

    return install


BIG = pa.table({"id": pa.array(range(500_000))})


def test_child_that_fills_every_stream(fake):
    assert fake("head -c 2000000 /dev/zero >&2; cat").table(BIG) == BIG


def test_child_that_fails_without_reading(fake):
    with pytest.raises(FreshetError, match="status 3: disk is full"):
        fake("echo disk is full >&2; exit 3").table(BIG)


def test_child_that_succeeds_without_reading(fake):
    with pytest.raises(FreshetError):
        fake("exit 0").run(BIG.to_reader())


@pytest.mark.parametrize("cut", [0, 8, 100])  # whole, between two messages, and within one
def test_child_that_fails_while_printing(fake, tmp_path, cut):
    with pa.ipc.new_stream(tmp_path / "rows", BIG.schema) as writer:
        writer.write_table(BIG)
    size = (tmp_path / "rows").stat().st_size
    with pytest.raises(FreshetError, match="status 1: bad checksum"):
        list(fake(f"head -c {size - cut} rows; echo bad checksum >&2; exit 1").batches())


def test_reader_that_stops_early_ends_the_child(fake, tmp_path):
    with pa.ipc.new_stream(tmp_path / "rows", BIG.schema) as writer:
        writer.write_table(BIG, max_chunksize=1000)
    batches = fake("echo $$ >pid; exec cat rows").batches()
    next(batches)
    batches.close()
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_input_that_fails_does_not_complete_the_shard(tmp_path):
    rows = pa.table({"id": [1, 2]})
    (job,) = query("shard", "begin", tmp_path, "t", "-", "--key=id", "--shards=1", rows=rows)["job"].to_pylist()
    load = Command("shard load", [str(tmp_path), "t", "-"], {"shard": 0, "job": job})

    def failing():
        yield from rows.slice(0, 1).to_batches()
        raise KeyError("upstream")

    with pytest.raises(KeyError, match="upstream"):
        load.run(pa.RecordBatchReader.from_batches(rows.schema, failing()))
    load.run(rows.to_reader())
    assert by_id(query("scan", tmp_path / "shard-0000", "t")) == rows.to_pylist()


def begin(root):
    rows = pa.table({"id": [0]})
    (job,) = query("shard", "begin", root, "t", "-", "--key=id", "--shards=1", rows=rows)["job"].to_pylist()
    return Job(str(root), "t", rows.schema, ["id"], job, "1m")


def shuffled(*ids):
    """Returns rows as a task of the last step gets them. None is the end."""
    places = [END if i is None else i for i in ids]
    return pa.record_batch({"c0": pa.array(ids, pa.int64()), "place": places, "shard": [0] * len(ids)})


def test_rows_that_stop_short_do_not_complete_the_shard(tmp_path):
    job = begin(tmp_path)
    for cut in ([], [shuffled(1, 2)]):
        with pytest.raises(FreshetError, match="before their end"):
            list(job.load(cut))
    (counted,) = job.load([shuffled(1, 2), shuffled(3, None)])
    assert counted["rows"].to_pylist() == [3]
    assert query("scan", tmp_path / "shard-0000", "t")["id"].to_pylist() == [1, 2, 3]


def test_speculative_attempt_spares_the_first(bucket):
    job, go_on = begin(f"{bucket}/speculation"), Event()

    def slowly():
        yield shuffled(*range(50_000))  # more than any buffer holds back
        yield shuffled(50_000)
        go_on.wait()
        yield shuffled(50_001, None)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(lambda: list(job.load(slowly())))
        try:
            while not first.done() and not run("scan", f"{job.root}/shard-0000", "t", "--limit=1"):
                pass
            with pytest.raises(FreshetError, match="another writer"):
                list(replace(job, wait="0").load([shuffled(0, None)]))
        finally:
            go_on.set()
        assert first.result()[0]["rows"].to_pylist() == [50_002]


def test_chunks():
    got = list(chunks(BIG.slice(0, 25).to_batches(7), 10))
    assert [len(chunk) for chunk in got] == [10, 10, 5]
    assert pa.concat_tables(got) == BIG.slice(0, 25)


def test_top():
    hits = pa.table({"_query": [2, 0, 2, 2, 2], "_distance": [3.0, 9.0, -1.0, 3.0, 4.0], "id": list("abcde")})
    best = top(hits, 2)
    assert (best["id"].to_pylist(), best["_rank"].to_pylist()) == (list("bca"), [1, 1, 2])


@pytest.mark.parametrize(
    ("queries", "shards", "tasks"), [(0, 4, 1), (100, 1, 1), (2001, 1, 2), (5000, 4, 10), (2, 9000, 2), (10**9, 1, 200)]
)
def test_task_count(queries, shards, tasks):
    assert task_count(queries, shards, 200) == tasks
