"""The backlogs of several broker inputs are merged by event time, so none makes another late."""

import random
from contextlib import contextmanager

import pytest
from servers.process import wait_until

import tailrace
from tests.driver.test_backlogs import (
    COUNT,
    append,
    check_all_were_in_time,
    readings,
    serving,
)
from tests.driver.test_mqtt import publish

pytestmark = pytest.mark.slow
DOORS = """
CREATE STREAM opens (id INT, ts BIGINT)
  WITH (kafka_topic='opens', value_format='JSON', timestamp='ts');
CREATE STREAM closes (id INT, ts BIGINT)
  WITH (kafka_topic='closes', value_format='JSON', timestamp='ts');
CREATE STREAM unclosed AS SELECT o.id AS id, o.ts AS ts FROM opens o
  LEFT JOIN closes c WITHIN (0 SECONDS, 10 MINUTES) GRACE PERIOD 5 MINUTES ON o.id = c.id
  WHERE c.ts IS NULL;
"""


@contextmanager
def watching_doors(folder, opens_at, closes_at, **options):
    inputs = [
        f"opens={opens_at.url('opens', **options)}",
        f"closes={closes_at.url('closes', **options)}",
    ]
    with tailrace.connect(folder) as db:
        if not db.query("SHOW QUERIES"):
            db.execute(DOORS)
        with db.attach(inputs=inputs):
            yield db


def doors(count, after_ms=0, but=()):
    ids = (n for n in range(count) if n not in but)
    return [{"id": n, "ts": 1_700_000_000_000 + n * 1_800_000 + after_ms} for n in ids]


def publish_doors(broker, count):
    """Only door 3 stays open."""
    publish(broker, *doors(count), topic="opens")
    publish(broker, *doors(count, 60_000, but=[3]), topic="closes")


def count_of(db, stream):
    return db.query(f"SELECT COUNT(*) AS n FROM {stream}")[0]["N"]


def check_doors(db, count):
    wait_until(lambda: count_of(db, "opens") + count_of(db, "closes") >= 2 * count - 1)
    assert (count_of(db, "opens"), count_of(db, "closes")) == (count, count - 1)
    assert db.query("SELECT id FROM unclosed") == [{"ID": 3}]
    assert db.skipped.keys() <= {"duplicate"}


@pytest.mark.parametrize(("count", "protocol"), [(10, None), (3000, None), (400, "3.1.1")])
def test_join_of_two_backlogs_gives_no_false_row(start_mosquitto, tmp_path, count, protocol):
    broker = start_mosquitto(settings=["max_inflight_messages 20"] if protocol else [])
    with watching_doors(tmp_path / "d", broker, broker, protocol=protocol):
        pass
    publish_doors(broker, count)
    with watching_doors(tmp_path / "d", broker, broker, protocol=protocol) as db:
        check_doors(db, count)


def test_input_that_is_not_back_yet_is_tried_again_and_waited_for(
    start_mosquitto, tmp_path, monkeypatch, caplog
):
    first, second = start_mosquitto(), start_mosquitto()
    monkeypatch.setattr("tailrace.connectors.mqtt.link.Backoff.next_seconds", lambda _: 600)
    with watching_doors(tmp_path / "d", first, second) as db:
        second.restart()
        wait_until(lambda: "Lost the connection" in caplog.text)
        publish(second, *doors(10, 60_000, but=[3]), topic="closes")
        publish(first, *doors(10), topic="opens")
        check_doors(db, 10)


def test_input_that_is_down_does_not_stop_the_other(start_mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr("tailrace.engine.driver.patience.PATIENCE_SECONDS", 0.2)
    first, second = start_mosquitto(), start_mosquitto()
    with watching_doors(tmp_path / "d", first, second) as db:
        second.stop()
        publish(first, *doors(10), topic="opens")
        wait_until(lambda: count_of(db, "opens") == 10)


@pytest.mark.filterwarnings("ignore:Rows wait for standard output")
def test_kills_during_the_merge_lose_and_double_nothing(start_mosquitto, folder):
    broker, count = start_mosquitto(settings=["max_inflight_messages 20"]), 2000
    with watching_doors(folder.path / "d", broker, broker, protocol="3.1.1"):
        pass
    publish_doors(broker, count)
    inputs = [f"--input {it}={broker.url(it, protocol='3.1.1')}" for it in ("opens", "closes")]
    for goal in (100, 700):
        process = folder.start("SELECT id FROM opens EMIT CHANGES;", f"--data d {' '.join(inputs)}")
        while folder.next_row(process)["ID"] < goal:
            pass
        process.kill()
        process.wait()
    with watching_doors(folder.path / "d", broker, broker, protocol="3.1.1") as db:
        check_doors(db, count)


@pytest.mark.parametrize(("seed", "has_file"), [(0, False), (1, True)])
def test_inputs_of_one_stream_are_merged(mosquitto, tmp_path, seed, has_file):
    inputs, choose = [mosquitto.url(name) for name in "abc"], random.Random(seed).choice
    with serving(tmp_path / "d", inputs):
        pass
    shares = {name: [] for name in ("abcf" if has_file else "abc")}
    for row in readings():
        shares[choose(list(shares))].append(row)
    if has_file:
        append(tmp_path / "r.jsonl", shares.pop("f"))
        inputs.append(str(tmp_path / "r.jsonl"))
    for name, rows in shares.items():
        publish(mosquitto, *rows, topic=name)
    with serving(tmp_path / "d", inputs, COUNT) as db:
        check_all_were_in_time(db, COUNT - 2)
