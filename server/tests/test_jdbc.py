import os
import pathlib
import subprocess

EXPECTED = """\
product: Freshet
tables: items; sales
columns: id BIGINT; item BIGINT; quantity BIGINT
keys: id
query: 1 Atlas 7.0; 2 Blue shoes 45.5
arguments: 2
again: 3
nearest: 3
text: 3
deleted: 1 2
left: 2
error: true
"""


def test_jdbc(shop):
    address = shop.serve("--write", "--token-file", "writer.txt")
    java = [os.environ["FRESHET_JAVA"], "--add-opens=java.base/java.nio=ALL-UNNAMED", "-cp", os.environ["FRESHET_JDBC"]]
    program = pathlib.Path(__file__).with_name("Tour.java")
    url = f"jdbc:arrow-flight-sql://{address}?useEncryption=false"
    assert subprocess.run([*java, program, url], stdout=subprocess.PIPE, text=True, check=True).stdout == EXPECTED
