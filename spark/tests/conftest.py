import os
import socket
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyspark
import pytest
from pyspark.sql import SparkSession


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    """An S3 server on loopback. The AWS variables lead to it and nowhere else."""
    data = tmp_path_factory.mktemp("s3")
    (data / "bucket").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://{host}:{port}",
        AWS_ACCESS_KEY_ID="freshet",
        AWS_SECRET_ACCESS_KEY="not-a-secret",
        AWS_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )
    flags = ["--access=freshet", "--secret=not-a-secret", f"--port={host}:{port}", "--keep-alive", "--quiet"]
    with subprocess.Popen([os.environ["FRESHET_VERSITYGW"], *flags, "posix", data]) as server:
        try:
            while not listens(host, port):
                assert server.poll() is None, "versitygw did not start"
                time.sleep(0.05)
            yield "s3://bucket"
        finally:
            server.kill()


def listens(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@pytest.fixture(scope="session")
def spark(tmp_path_factory, bucket):  # the executors inherit the bucket's variables
    """Two executors in processes of their own, whose freshet fails once where a test asks it to."""
    work = tmp_path_factory.mktemp("spark")
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ.setdefault("SPARK_HOME", str(Path(pyspark.__file__).parent))
    session = (
        SparkSession.builder.master("local-cluster[2,1,1024]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.local.dir", str(work))
        .config("spark.sql.warehouse.dir", str(work / "warehouse"))
        .config("spark.sql.session.timeZone", "Asia/Kolkata")
        .config("spark.sql.shuffle.partitions", "4")
        .config("spark.sql.execution.arrow.maxRecordsPerBatch", "500")
        .config("spark.task.maxFailures", "2")
        .config("spark.executor.extraJavaOptions", "-XX:TieredStopAtLevel=1")
        .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1")
        .config("spark.executorEnv.REAL_FRESHET", os.environ["FRESHET_BIN"])
        .config("spark.executorEnv.FRESHET_BIN", str(Path(__file__).with_name("flaky-freshet")))
        .getOrCreate()
    )
    yield session
    session.stop()


def run(*args, rows=None):
    """Runs the command in one process, without the package."""
    stream = pa.BufferOutputStream()
    if rows is not None:
        with pa.ipc.new_stream(stream, rows.schema) as writer:
            writer.write_table(rows)
    argv = [os.environ["FRESHET_BIN"], *map(str, args)]
    done = subprocess.run(argv, input=stream.getvalue().to_pybytes(), capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def query(*args, rows=None):
    return pa.ipc.open_stream(run(*args, "--format=arrow", rows=rows)).read_all()


def by_id(table):
    return sorted(table.to_pylist(), key=lambda row: row["id"])
