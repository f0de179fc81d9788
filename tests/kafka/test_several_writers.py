"""Queries that write one stream are merged by event time, however far one has run ahead."""

import json
import random
from itertools import accumulate

import pytest

pytest.importorskip("confluent_kafka")

from confluent_kafka import Message

from tailrace.connectors.kafka.wire import LABEL
from tailrace.connectors.kafka.writer_merge import WriterMerge

SOURCES = """
SET 'auto.offset.reset' = 'earliest';
CREATE STREAM a (k STRING KEY, ts BIGINT) WITH (kafka_topic='@a', format='JSON', timestamp='ts');
CREATE STREAM b (k STRING KEY, ts BIGINT) WITH (kafka_topic='@b', format='JSON', timestamp='ts');
CREATE STREAM merged (k STRING KEY, ts BIGINT)
  WITH (kafka_topic='@merged', format='JSON', timestamp='ts', partitions=2);
"""
INSERT = "INSERT INTO merged SELECT * FROM {};"
WINDOW = (
    "FROM merged WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 0 SECONDS) GROUP BY {} EMIT FINAL"
)
COUNTS = f"""
CREATE TABLE keys WITH (kafka_topic='@keys') AS SELECT k, COUNT(*) n {WINDOW.format("k")};
CREATE TABLE total WITH (kafka_topic='@total') AS SELECT 1 one, COUNT(*) n {WINDOW.format(1)};
"""
KEYS = "abcdefghij"


def load(cluster, name):
    """An hour of readings, and one more of each key that closes its last window."""
    cluster.create(name, 2)
    producer = cluster.broker.producer({"queue.buffering.max.messages": 10**6})
    for second in range(3601):
        for key in KEYS:
            producer.produce(cluster.named(name), json.dumps({"ts": 1000 * second + 1}), f'"{key}"')
    assert producer.flush(60) == 0


@pytest.fixture
def db(cluster, monkeypatch):
    monkeypatch.setattr("tailrace.connectors.kafka.writer_merge.WAITING_BYTES", 2**23)
    load(cluster, "@a")
    load(cluster, "@b")
    return cluster.connect()


def expect_all(cluster):
    assert cluster.values("@total", 60) == [{"N": 1200}] * 60
    assert cluster.values("@keys", 600) == [{"N": 120}] * 600


def test_writers_that_one_script_creates_after_the_window_make_no_row_late(cluster, db):
    db.run(SOURCES + COUNTS + INSERT.format("a") + INSERT.format("b"))
    expect_all(cluster)


def test_writers_that_ran_one_after_the_other_make_no_row_late(cluster, db):
    db.run(SOURCES + INSERT.format("a"))
    cluster.messages("@merged", 36_010)
    db.run("TERMINATE ALL;" + INSERT.format("b"))
    cluster.messages("@merged", 72_020)
    pushed, rows = db.subscribe(f"SELECT COUNT(*) n {WINDOW.format(1)}"), []
    db.run(COUNTS)
    expect_all(cluster)
    cluster.eventually(lambda: rows.extend(pushed.poll()) or rows, [{"N": 1200}] * 60)


def watermarks(label, messages, watermark_ms):
    return list(accumulate((int(m.value()) for m in messages), max, initial=watermark_ms))[1:]


@pytest.mark.parametrize("seed", range(30))
def test_each_message_comes_once_and_in_time_order_across_restarts(monkeypatch, seed):
    monkeypatch.setattr("tailrace.connectors.kafka.writer_merge._LEAST_BYTES", 3000)
    rng, log, times = random.Random(seed), [], dict.fromkeys([b"", b"a", b"b", b"c"], 0)
    while len(log) < 600:
        label = rng.choice(list(times)[seed % 2 :])
        for _ in range(rng.choice([1, 3, 150])):
            times[label] += rng.randrange(3)
            headers = [(LABEL, label)] if label else None
            log.append(Message(value=b"%d" % times[label], offset=len(log), headers=headers))

    def new():
        merge = WriterMerge(0, watermarks, 2**20)
        merge.expect([b"a", b"b", b"c"])
        return merge

    merge, released, read = new(), [], 0
    while len(released) < len(log):
        end = min(merge.offset + rng.randint(1, 20), len(log))
        for label in merge.labels:
            merge.note_silence(label, range(len(log), len(log)))
        read += end - merge.offset + 1
        released += merge.add(log[merge.offset : end], end)
        merge.next_offset(is_at_end=end == len(log))
        if rng.random() < 0.02:
            saved, merge = merge.saved, new()
            merge.saved = saved
        assert read < 20 * len(log)
    by_time = sorted(log, key=lambda m: (int(m.value()), m.headers() or []))
    assert [m.offset() for m in released] == [m.offset() for m in by_time]
