"""Messages that share a commit: nobody sees one before it, and a failure loses or doubles none."""

import json
import sqlite3
from contextlib import closing

import pytest

import tailrace
from tailrace.connectors.mqtt.source import MqttSource
from tailrace.connectors.protocols import Input
from tailrace.engine.driver.readers import SourceReader
from tailrace.mqtt import MqttAddress, Publisher

SCRIPT = """
CREATE STREAM r (k STRING, v INT) WITH (kafka_topic='r', value_format='JSON');
CREATE TABLE n AS SELECT k, COUNT(*) AS n FROM r GROUP BY k;
CREATE STREAM high AS SELECT * FROM r WHERE v > 9;
CREATE TABLE w AS SELECT k, COUNT(*) AS n FROM r
  WINDOW TUMBLING (SIZE 1 DAY, TIME PER KEY, IDLE TIMEOUT 1 SECOND) GROUP BY k EMIT FINAL;"""


class Plant:
    """It takes the steps of a reader by hand, and lets each commit wait."""

    def __init__(self, folder, broker):
        self.now_ms, self.folder, self.broker = 1_800_000_000_000, folder, broker
        self.db = tailrace.connect(folder, clock=lambda: self.now_ms)
        self.db.execute(SCRIPT)
        engine = self.db.engine
        source = MqttSource(Input("r", broker.url("in/#")), engine.dataflow, is_durable=True)
        self.reader = SourceReader(engine, source, 0)
        self.reader.open()

    def send(self, value):
        """Return whether the message was committed at once."""
        with Publisher(MqttAddress.parse(self.broker.url())) as publisher:
            publisher.publish("in/a", json.dumps({"k": "a", "v": value}).encode())
            publisher.flush()
        before = self.reader._token
        while self.reader._token == before:
            self.reader._poll_more()
        return self.reader._commit(wait_seconds=3600)

    def on_disk(self):
        with closing(sqlite3.connect(self.folder / "tailrace.db")) as other:
            return list(other.iterdump())

    def count(self):
        return self.db.query("SELECT n FROM n WHERE k = 'a'")[0]["N"]


@pytest.fixture
def plant(tmp_path, mosquitto):
    plant = Plant(tmp_path, mosquitto)
    yield plant
    plant.reader.close()
    plant.db.close()


def test_pull_query_commits_the_messages_that_wait_and_sees_them(plant):
    before = plant.on_disk()
    assert not any([plant.send(1), plant.send(2)])
    plant.db.engine.tick(is_routine=True)
    assert plant.on_disk() == before
    assert plant.count() == 2
    assert plant.on_disk() != before


def test_only_a_row_that_a_push_query_waits_for_commits_at_once(plant):
    with plant.db.subscribe("SELECT v FROM high EMIT CHANGES") as rows:
        assert [plant.send(1), plant.send(50)] == [False, True]
        assert rows.poll() == [{"V": 50}]


def test_messages_that_a_failure_has_undone_are_put_again_once(plant):
    plant.send(1)
    plant.send(2)
    with pytest.raises(ZeroDivisionError), plant.db.engine.transaction(is_routine=True):
        raise ZeroDivisionError
    plant.send(3)
    plant.count()
    plant.send(4)
    assert plant.reader._commit(wait_seconds=0)
    assert [row["V"] for row in plant.db.query("SELECT v FROM r")] == [1, 2, 3, 4]
    assert plant.count() == 4


def test_idle_ticks_write_nothing(plant):
    plant.send(1)
    plant.count()
    sql = plant.db.engine.backend.database.sql
    changes = sql.total_changes
    for _ in range(20):
        plant.now_ms += 500
        plant.db.engine.tick(is_routine=True)
    assert sql.total_changes == changes
