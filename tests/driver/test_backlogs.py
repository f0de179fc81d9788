"""What has waited in a broker or a file during an outage gives the rows that it would have live."""

import json
from contextlib import contextmanager

import pytest
from servers.process import wait_until

import tailrace
from tailrace.engine.clock import system_clock
from tests.driver.test_mqtt import publish

pytestmark = pytest.mark.slow
MINUTE, HOUR = 60_000, 3_600_000
SCRIPT = """
CREATE STREAM r (dev STRING, ts BIGINT, v INT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');
CREATE TABLE counts AS SELECT COUNT(*) AS n FROM r
  WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 1 SECOND) EMIT FINAL;
CREATE STREAM rises AS SELECT v - LAG(v) OVER (PARTITION BY dev) AS rise FROM r;
CREATE ALERT hot ON r BY dev WHEN v BETWEEN 20 AND 29 FOR 2 MINUTES;
CREATE ALERT quiet ON r BY dev WHEN SILENT FOR 50 SECONDS;
CREATE ALERT still ON r BY dev WHEN SILENT FOR (v - v + 50000);
"""
COUNT = 60


def readings(ahead_at=None):
    """Half an hour of one device, which ends an hour ago."""
    start_ms = (system_clock() - 90 * MINUTE) // MINUTE * MINUTE
    rows = [{"dev": "a", "ts": start_ms + v * 30_000, "v": v} for v in range(COUNT)]
    if ahead_at is not None:
        rows[ahead_at]["ts"] += 5 * HOUR
    return rows


@contextmanager
def serving(folder, inputs, total=0):
    with tailrace.connect(folder) as db:
        if not db.query("SHOW TABLES"):
            db.execute(SCRIPT)
        with db.attach(inputs=inputs):
            wait_until(lambda: len(db.query("SELECT v FROM r")) == total)
            yield db


def check_all_were_in_time(db, closed_count):
    ahead = db.query(f"SELECT v FROM r WHERE ts > {system_clock()}")
    assert db.skipped == ({"ahead": len(ahead)} if ahead else {})
    assert [row["RISE"] for row in db.query("SELECT rise FROM rises")] == [None, *[1] * (COUNT - 1)]
    assert sum(row["N"] for row in db.query("SELECT n FROM counts")) == closed_count
    first_ms = db.query("SELECT ts FROM r WHERE v = 20")[0]["TS"]
    told = db.query("SELECT state, UNIX_TIMESTAMP(changed_at) AS at FROM hot")
    assert [(row["STATE"], row["AT"] - first_ms) for row in told] == [
        ("firing", 2 * MINUTE),
        ("resolved", 5 * MINUTE),
    ]
    assert db.query("SELECT * FROM quiet") == db.query("SELECT * FROM still") == []


def append(path, rows):
    with path.open("a") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)


@pytest.fixture
def subscribed(start_mosquitto, tmp_path):
    """A broker that holds the session of a data folder, and that folder's input."""
    broker = start_mosquitto(settings=["log_type subscribe"])
    with serving(tmp_path / "d", [broker.url("in/#")]):
        wait_until(lambda: " in/#" in broker.log())
    return broker, broker.url("in/#")


@pytest.mark.parametrize("ahead_at", [0, 23])
def test_record_ahead_of_the_clock_makes_none_of_the_backlog_late(subscribed, tmp_path, ahead_at):
    broker, url = subscribed
    publish(broker, *readings(ahead_at))
    with serving(tmp_path / "d", [url], COUNT) as db:
        check_all_were_in_time(db, COUNT - 3)
        later = "SELECT COUNT(*) AS n FROM r WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 1 SECOND)"
        db.execute(f"CREATE TABLE later AS {later} EMIT FINAL;")
        assert db.query("SELECT * FROM later") == db.query("SELECT * FROM counts")


def test_last_record_of_a_backlog_fires_live_if_it_is_ahead(subscribed, tmp_path):
    broker, url = subscribed
    with tailrace.connect(tmp_path / "d") as db:
        db.execute("CREATE ALERT high ON r BY dev WHEN v > 100;")
    publish(broker, {"dev": "a", "ts": system_clock() + HOUR, "v": 101})
    with serving(tmp_path / "d", [url], 1) as db:
        assert wait_until(lambda: db.query("SELECT past FROM high")) == [{"PAST": False}]


@pytest.mark.parametrize("in_file", [slice(0, None, 3), slice(30, None), slice(30)])
def test_files_are_merged_with_the_backlog_by_time(subscribed, tmp_path, in_file):
    (broker, url), rows = subscribed, readings()
    append(path := tmp_path / "r.jsonl", rows[in_file])
    publish(broker, *(row for row in rows if row not in rows[in_file]))
    for _ in range(2):  # The second run finds nothing new.
        with serving(tmp_path / "d", [str(path), url], COUNT) as db:
            check_all_were_in_time(db, COUNT - 2)


def test_followed_file_is_capped_at_the_clock_after_a_restart_too(tmp_path):
    rows = readings(ahead_at=COUNT - 2)
    append(path := tmp_path / "r.jsonl", rows[:10])
    with serving(tmp_path / "d", [str(path)], 10):
        pass
    append(path, rows[10:-1])
    with serving(tmp_path / "d", [str(path)], COUNT - 1) as db:
        append(path, [rows[-1] | {"dev": "b"}])
        wait_until(lambda: len(db.query("SELECT v FROM r")) == COUNT)
        assert db.skipped == {"ahead": 1}


def test_files_go_on_alone_if_the_broker_gives_nothing(subscribed, tmp_path, monkeypatch):
    monkeypatch.setattr("tailrace.engine.driver.backlogs.PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr("tailrace.connectors.mqtt.source.MqttSource.is_behind", lambda _: True)
    _, url = subscribed
    append(path := tmp_path / "r.jsonl", readings())
    with serving(tmp_path / "d", [str(path), url], COUNT) as db:
        check_all_were_in_time(db, COUNT - 2)
