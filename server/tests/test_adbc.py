import datetime as dt
import decimal
import pathlib
import re
import subprocess

import adbc_driver_manager as manager
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi


def connect(address, scheme="grpc", **options):
    options = {f"adbc.flight.sql.{name}": value for name, value in options.items()}
    return dbapi.connect(f"{scheme}://{address}", db_kwargs=options, autocommit=True)


@pytest.fixture
def cur(shop):
    with connect(shop.serve("--write")) as db, db.cursor() as cur:
        yield cur


def ids(cur, rest, *args, table="items"):
    return [row[0] for row in cur.execute(f"SELECT id FROM {table} {rest}", args).fetchall()]


def test_the_manual_runs_as_printed(shop, capsys):
    manual = (pathlib.Path(__file__).parents[2] / "docs" / "server.md").read_text()
    address, names = shop.serve("--write"), {}
    for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        assert block.count("\n") < 10
        exec(block.replace("127.0.0.1:8815", address), names)
    printed = capsys.readouterr().out
    assert re.search(r"Atlas\W+42\.0", printed) and "Globe" not in printed.split("revenue")[1]
    shop.run(*re.search(r"freshet (alter .*)", manual)[1].replace("127.0.0.1:8815", address).split())
    with names["db"], names["cur"] as cur:
        assert cur.execute("SELECT * FROM reviews").fetchall() == [(1, 5, None)]


def test_arguments(cur):
    assert ids(cur, "WHERE id IN ?", [2, 7]) == [2]
    assert ids(cur, "WHERE title = ?", "Blue shoes") == [2]
    assert ids(cur, "WHERE title = ?", "' OR true --") == []
    assert ids(cur, "WHERE price = ? AND ? IS NULL", decimal.Decimal("45.50"), None) == [2]
    assert ids(cur, "WHERE added BETWEEN ? AND ?", dt.date(2024, 5, 2), dt.datetime(2024, 5, 3, tzinfo=dt.UTC)) == [2]
    assert ids(cur, "ORDER BY distance(embedding, ?) LIMIT ?", [0, 0.1, 1], 1) == [2]
    assert ids(cur, "ORDER BY score(title, ?) DESC LIMIT 5", "glob*") == [3]
    hybrid = "ORDER BY hybrid(score(title, ?), distance(embedding, ?)) DESC LIMIT 3"
    assert ids(cur, hybrid, "moon", [1.0, 0.0, 0.0]) == [3, 1, 2]


def test_dataframes(cur):
    assert pl.read_database("SELECT count(*) FROM items", cur.connection).item() == 3
    assert list(pd.read_sql("SELECT id FROM items ORDER BY id", cur.connection)["id"]) == [1, 2, 3]
    cur.adbc_ingest("items", pl.DataFrame({"id": [4], "title": ["Map"], "embedding": [[1.0, 1.0, 1.0]]}), mode="append")
    cur.adbc_ingest("items", pd.DataFrame({"id": [5], "title": pd.Categorical(["Map"])}), mode="append")
    assert ids(cur, "WHERE title = 'Map'") == [4, 5]


def test_large_ingest_comes_back_whole(cur):
    numbers = pa.array(range(500_000))
    rows = pa.table({"id": numbers, "text": numbers.cast(pa.string())}, metadata={"freshet.key": "id"})
    assert cur.adbc_ingest("big", rows.to_reader(max_chunksize=100_000)) == len(rows)
    assert cur.execute("SELECT * FROM big ORDER BY id").fetch_arrow_table().columns == rows.columns


def test_ingest_whose_source_fails_writes_nothing(cur):
    def batches():
        yield pa.record_batch({"id": [9]})
        raise OSError("the source has gone")

    with pytest.raises(Exception, match="the source has gone"):
        cur.adbc_ingest("items", pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches()), "replace")
    with pytest.raises(manager.ProgrammingError, match='row 1, column "id"'):
        cur.adbc_ingest("items", pa.table({"id": [9, None]}), mode="replace")
    assert ids(cur, "ORDER BY id") == [1, 2, 3]


def test_ingest_of_no_batch_says_so(cur):
    with pytest.raises(manager.ProgrammingError, match="one empty batch"):
        cur.adbc_ingest("items", pa.schema({"id": pa.int64()}).empty_table(), mode="replace")
    cur.adbc_ingest("items", pa.record_batch({"id": pa.array([], pa.int64())}), mode="replace")
    assert ids(cur, "") == []


def test_delete(cur):
    assert cur.execute("DELETE FROM items WHERE price > ?", (50,)).rowcount == 1
    cur.executemany("DELETE FROM sales WHERE id = ?", [(1,), (3,), (9,)])
    assert cur.rowcount == 2
    assert (ids(cur, "ORDER BY id"), ids(cur, "", table="sales")) == ([1, 2], [2])


def test_catalogue(cur):
    db = cur.connection
    [catalogue] = db.adbc_get_objects().read_all().to_pylist()
    [schema] = catalogue["catalog_db_schemas"]
    assert [table["table_name"] for table in schema["db_schema_tables"]] == ["items", "sales"]
    assert db.adbc_get_table_schema("items").field("embedding").type == pa.list_(pa.float32(), 3)
    assert db.adbc_get_info()["vendor_name"] == "Freshet"
    assert cur.adbc_execute_schema("SELECT count(*) AS n FROM items").names == ["n"]


def test_follower_and_tag(shop):
    shop.run("tag", "create", "shop", "then")
    shop.run("delete", "shop", "items", "--where", "id > 1")
    address = shop.serve()
    with connect(address) as db, db.cursor() as cur:
        assert ids(cur, "") == [1]
        with pytest.raises(manager.Error, match="writes are off"):
            cur.execute("DELETE FROM items WHERE true")
    with connect(address, **{"rpc.call_header.freshet-at": "then"}) as db, db.cursor() as cur:
        assert ids(cur, "ORDER BY id") == [1, 2, 3]


def test_tokens_over_tls(shop):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=shop.folder, check=True)
    flags = "--write --tls-cert cert.pem --tls-key key.pem --token-file writer.txt --read-token-file reader.txt"
    address = shop.serve(*flags.split())
    trust = {"client_option.tls_root_certs": (shop.folder / "cert.pem").read_text()}

    def run(token, sql):
        with connect(address, "grpc+tls", authorization_header=f"Bearer {token}", **trust) as db, db.cursor() as cur:
            return cur.execute(sql).fetchall()

    with pytest.raises(manager.Error, match="missing or wrong"):
        run("guess", "SELECT id FROM items")
    with pytest.raises(manager.Error, match="read-only"):
        run("reads", "DELETE FROM items WHERE true")
    run("writes", "DELETE FROM items WHERE id > 1")
    shop.run("compact", f"grpc+tls://{address}", "--tls-ca", "cert.pem", "--token-file", "writer.txt")
    assert run("reads", "SELECT id FROM items") == [(1,)]
