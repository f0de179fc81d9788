"""What every `Sink` promises. Each test calls the protocol as the driver does."""

import json
from contextlib import ExitStack

import pytest
from connectors.endpoints import Archive, File, Kafka, Mqtt, Pipe, each_of
from servers.process import wait_until

import tailrace
from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.bindings import Bindings
from tailrace.engine.scripts.runner import run_scripts
from tailrace.model.errors import Script

ALL = each_of(File, Pipe, Mqtt, Kafka, Archive)
WITH_OFFSETS = each_of(File, Archive)
SCRIPT = """CREATE STREAM r (n INT, other INT) WITH (kafka_topic='r', value_format='JSON');
    SELECT n FROM r EMIT CHANGES;"""


class Writing:
    """Keeps the committed offset from one sink to the next, as a data folder does."""

    def __init__(self, endpoint, db, stack):
        self._endpoint, self._engine, self._stack = endpoint, db.engine, stack
        self._query = run_scripts(db.engine, [Script("q.sql", SCRIPT)], {}).last
        self.offset = None

    def open(self):
        endpoint = self._endpoint
        arguments = Arguments(outputs=[endpoint.address], connectors=endpoint.connectors)
        [(_, self.sink)] = Bindings(self._engine, self._query, arguments, lambda: False).sinks
        self._stack.callback(self.sink.abandon)
        self.sink.open(self.offset, self.commit)
        self.sink.connect()
        return self.sink

    def write(self, numbers):
        row = self.sink.collector(self._query, self.sink.write).row
        self.sink.write([row(n) for n in numbers])

    def commit(self, offset):
        self.offset = json.loads(json.dumps(offset))

    def received(self, last):
        wait_until(lambda: last in self._endpoint.received())
        return self._endpoint.received()


@pytest.fixture
def writing(endpoint, tmp_path):
    with tailrace.connect(tmp_path / "data") as db, ExitStack() as stack:
        yield Writing(endpoint, db, stack)


@ALL
def test_rows_are_there_in_order_once_flush_has_returned(writing):
    sink = writing.open()
    writing.write(range(300))
    writing.write(range(300, 500))
    sink.flush()
    assert sink.fault() is None
    sink.abandon()
    assert writing.received(499) == list(range(500))


@ALL
def test_flush_with_no_new_rows_sends_none(writing):
    sink = writing.open()
    sink.flush()
    writing.write([1])
    assert sink.flush() == sink.flush()
    writing.write([2])
    sink.flush()
    assert writing.received(2) == [1, 2]


@ALL
def test_close_flushes_and_can_be_called_again(writing):
    sink = writing.open()
    writing.write([1, 2])
    sink.close()
    sink.close()
    assert writing.received(2) == [1, 2]


@ALL
def test_next_start_has_the_same_key_and_adds_to_the_committed_rows(writing):
    first = writing.open()
    writing.write([1, 2])
    writing.commit(first.flush())
    first.close()
    second = writing.open()
    writing.write([3])
    second.close()
    assert (second.key, writing.received(3)) == (first.key, [1, 2, 3])


@WITH_OFFSETS
def test_rows_that_come_again_after_a_crash_are_there_once(writing):
    sink = writing.open()
    writing.write([1])
    writing.commit(sink.flush())
    writing.write([2, 3])
    sink.flush()
    sink.abandon()
    sink = writing.open()
    writing.write([2])
    writing.commit(sink.flush())
    writing.write([3, 4])
    sink.close()
    assert writing.received(4) == [1, 2, 3, 4]
