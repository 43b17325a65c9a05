"""Starts the command, which FRESHET_BIN names, for the tests of stock drivers."""

import os
import re
import subprocess

import pytest

ITEMS = """\
{"id": 1, "title": "Globe", "price": 99.0, "added": "2024-05-01T12:00:00Z", "embedding": [0, 0, 1]}
{"id": 2, "title": "Blue shoes", "price": 45.5, "added": "2024-05-02T12:00:00Z", "embedding": [0.5, 0.5, 0]}
{"id": 3, "title": "Globe of the moon", "price": 60.0, "added": "2024-05-03T12:00:00Z", "embedding": [0, 1, 0]}
{"id": 1, "title": "Atlas", "price": 7.0, "added": "2024-05-01T12:00:00Z", "embedding": [1, 0, 0]}
"""
SALES = "id,item,quantity\n1,1,2\n2,1,4\n3,3,1\n"


class Shop:
    def __init__(self, folder):
        self.folder = folder
        self.servers = []

    def run(self, *args, text=""):
        subprocess.run([os.environ["FRESHET_BIN"], *args], input=text, text=True, cwd=self.folder, check=True)

    def serve(self, *flags):
        """Returns the HOST:PORT of a new server."""
        command = [os.environ["FRESHET_BIN"], "serve", "shop", "--listen", "127.0.0.1:0", *flags]
        self.servers.append(subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, text=True))
        return re.fullmatch(r"serving shop at grpc.*://(.*)\n", self.servers[-1].stderr.readline())[1]


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    shop.run("ingest", "shop", "items", "-", "--key", "id", "--vector", "embedding", "--text", "title", text=ITEMS)
    shop.run("ingest", "shop", "sales", "-", "--key", "id", text=SALES)
    (tmp_path / "writer.txt").write_text("writes\n")
    (tmp_path / "reader.txt").write_text("reads\n")
    yield shop
    for server in shop.servers:
        server.terminate()
    for server in shop.servers:
        assert (server.communicate()[1], server.returncode) == ("", 0)
