"""What every `Source` promises. Each test calls the protocol as the driver does."""

from contextlib import contextmanager

import pytest
from connectors.endpoints import File, Historian, Kafka, Mqtt, Pipe, each_of
from servers.process import wait_until

import tailrace
from tailrace.engine.driver.arguments import Arguments
from tailrace.engine.driver.bindings import Bindings

pytestmark = pytest.mark.filterwarnings("ignore:No record of")  # The rows here are sparse.

ALL = each_of(File, Pipe, Mqtt, Kafka, Historian)
WITH_OFFSETS = each_of(File, Mqtt, Kafka, Historian)
STREAM = """CREATE STREAM IF NOT EXISTS r (n INT, temp INT)
    WITH (kafka_topic='r', value_format='JSON')"""


class Reading:
    def __init__(self, db, source):
        self.db, self.source = db, source

    def stored(self):
        return [row["N"] for row in self.db.query("SELECT IFNULL(n, temp) AS n FROM r")]

    def put(self):
        with self.db.engine.transaction() as engine:
            self.source.put(engine.backend.metadata)

    def put_and_roll_back(self):
        """Return how many records there were before the rollback. A query would commit them."""
        with pytest.raises(OSError, match="power"), self.db.engine.transaction() as engine:
            self.put()
            seen = engine.backend.stored_count(engine.catalog.sources["R"])
            raise OSError("the power is off")
        return seen

    def read_until(self, count, before_put=lambda: None):
        def turn():
            if not self.source.has_ended and self.source.poll():
                before_put()
                self.put()
            self.source.acknowledge()
            return len(self.stored()) >= count

        wait_until(turn)
        return self.stored()


@pytest.fixture
def start(endpoint, tmp_path):
    """Open the endpoint's source on one data folder, as a new process would."""

    @contextmanager
    def start(sending=()):
        with tailrace.connect(tmp_path / "data") as db:
            db.execute(STREAM)
            with db.engine.transaction() as engine:
                arguments = Arguments([endpoint.address], connectors=endpoint.connectors)
                [source] = Bindings(engine, None, arguments, lambda: False).sources
                source.open(engine.backend.metadata)
            source.connect()
            endpoint.send(sending)  # An MQTT broker keeps messages only once it has a subscriber.
            try:
                yield Reading(db, source)
            finally:
                source.close()

    return start


@ALL
def test_records_come_once_and_in_order(start):
    with start(sending=range(500)) as reading:
        assert reading.read_until(500) == list(range(500))
        assert [reading.source.fault(name) for name in reading.source.names] == [None]


@ALL
def test_put_gives_the_same_records_after_a_rollback(start):
    with start(sending=range(500)) as reading:
        assert reading.read_until(500, reading.put_and_roll_back) == list(range(500))


@ALL
def test_source_with_nothing_more_ends_or_stops_being_behind(start):
    with start(sending=[1]) as reading:
        reading.read_until(1)
        source = reading.source
        wait_until(lambda: reading.read_until(1) and (source.has_ended or not source.is_behind()))
        assert source.is_live or source.has_ended
        assert reading.stored() == [1]


@WITH_OFFSETS
def test_next_start_goes_on_after_what_was_committed(start):
    with start(sending=[1, 2]) as reading:
        reading.read_until(2)
    with start(sending=[3]) as reading:
        assert reading.read_until(3) == [1, 2, 3]


@WITH_OFFSETS
def test_records_that_were_not_committed_come_again(start):
    def has_lost_a_record():
        if not reading.source.poll():
            return reading.source.acknowledge()
        if reading.put_and_roll_back():
            return True
        reading.put()  # It had only offsets.
        return reading.source.acknowledge()

    with start(sending=[1]) as reading:
        wait_until(has_lost_a_record)
    with start(sending=[2]) as reading:
        assert reading.read_until(2) == [1, 2]


@WITH_OFFSETS
def test_records_that_were_committed_and_not_acknowledged_are_not_taken_twice(start):
    def has_committed():
        if reading.source.poll():
            reading.put()
        return reading.stored() or reading.source.acknowledge()

    with start(sending=[1]) as reading:
        wait_until(has_committed)
    with start(sending=[2]) as reading:
        assert reading.read_until(2) == [1, 2]
