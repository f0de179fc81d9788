"""The other end of each kind of source and sink: a real file, pipe, broker or database.

A row is `{"n": N}`. `send` adds some for a source to read, and `received` lists those from a sink.
"""

import json
import os
import sqlite3
from contextlib import ExitStack, closing, suppress

import pytest
from docs.test_examples import FENCE, PAGES
from driver.test_mqtt import publish

from tailrace.cli.scripts import read_connectors
from tailrace.mqtt import MqttAddress, Subscriber


def lines(numbers):
    return "".join(f'{{"n": {n}}}\n' for n in numbers).encode()


def numbers(texts):
    return [json.loads(text)["N"] for text in texts]


def write_examples(folder):
    """Write the files of the docs page, and return the paths of its source and its sink."""
    for _, title, text in FENCE.findall(PAGES["custom-connectors.md"]):
        if title:
            (folder / title).write_text(text)
    return [str(folder / "historian.py"), str(folder / "archive.py")]


class File:
    def __init__(self, request, folder, stack):
        self._path = folder / "rows.jsonl"
        self.address = str(self._path)
        self._path.touch()

    def send(self, values):
        with self._path.open("ab") as file:
            file.write(lines(values))

    def received(self):
        return numbers(self._path.read_bytes().splitlines())


class Pipe:
    def __init__(self, request, folder, stack):
        os.mkfifo(path := folder / "pipe")
        self.address, self._read = str(path), b""
        self._descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        stack.callback(os.close, self._descriptor)

    def send(self, values):
        os.write(self._descriptor, lines(values))

    def received(self):
        with suppress(BlockingIOError):
            self._read += os.read(self._descriptor, 2**16)
        return numbers(self._read.splitlines())


class Mqtt:
    def __init__(self, request, folder, stack):
        self._broker, self._read = request.getfixturevalue("start_mosquitto")(), []
        self.address = self._broker.url("rows")
        self._subscriber = stack.enter_context(Subscriber(MqttAddress.parse(self.address)))

    def send(self, values):
        publish(self._broker, *({"n": n} for n in values), topic="rows")

    def received(self):
        self._read += self._subscriber.poll(0.05)
        return numbers(message.payload for message in self._read)


class Kafka:
    def __init__(self, request, folder, stack):
        from kafka.conftest import Cluster

        self._cluster = cluster = Cluster(request.getfixturevalue("kafka"), folder, stack)
        cluster.create("@rows", partitions=1)
        self.address = cluster.named(f"kafka://{cluster.address}/@rows")

    def send(self, values):
        self._cluster.send("@rows", [{"n": n} for n in values])

    def received(self):
        return [value["N"] for value in self._cluster.values("@rows")]


class Historian:
    """The docs' source. Its table has no column `n`, so it is sent as `temp`."""

    def __init__(self, request, folder, stack):
        self.address = f"historian://{folder / 'plant.db'}"
        self._db = stack.enter_context(closing(sqlite3.connect(folder / "plant.db")))
        self._db.execute("CREATE TABLE readings (id INTEGER PRIMARY KEY, machine, temp)")

    def send(self, values):
        with self._db:
            self._db.executemany("INSERT INTO readings (temp) VALUES (?)", zip(values))


class Archive:
    """The docs' sink."""

    def __init__(self, request, folder, stack):
        self.address = f"archive://{folder / 'results.db'}"
        self._db = stack.enter_context(closing(sqlite3.connect(folder / "results.db")))

    def received(self):
        if not self._db.execute("SELECT * FROM sqlite_master").fetchall():
            return []
        return numbers(text for (text,) in self._db.execute("SELECT row FROM results ORDER BY n"))


def each_of(*kinds):
    """Run a test once for each kind of endpoint."""
    marks = {Kafka: [pytest.mark.slow, pytest.mark.xdist_group("kafka")]}
    cases = [pytest.param(kind, id=kind.__name__, marks=marks.get(kind, [])) for kind in kinds]
    return pytest.mark.parametrize("endpoint", cases, indirect=True)


@pytest.fixture
def endpoint(request, tmp_path):
    with ExitStack() as stack:
        made = request.param(request, tmp_path, stack)
        made.connectors = read_connectors(write_examples(tmp_path))
        yield made
