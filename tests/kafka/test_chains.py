"""A query that reads another's results waits for that one's tasks, and for no longer than that."""

import json
import signal
from itertools import product
from pathlib import Path

from servers.process import wait_until

SOURCE = """
CREATE STREAM readings (device STRING, ts BIGINT)
  WITH (KAFKA_TOPIC='@readings', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE STREAM clean WITH (KAFKA_TOPIC='@clean') AS SELECT * FROM readings WHERE device <> 'test';
"""
COUNTS = """
CREATE TABLE {name} WITH (KAFKA_TOPIC='@{name}') AS SELECT device, COUNT(*) AS n FROM {source}
  WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 1 SECOND) GROUP BY device EMIT FINAL;
"""
ROLLUP = """
CREATE TABLE sums WITH (KAFKA_TOPIC='@sums') AS SELECT SUM(n) AS n, 1 AS plant FROM children
  WINDOW TUMBLING (SIZE 50 SECONDS) GROUP BY 1 EMIT FINAL;
"""
EARLIEST = "SET 'auto.offset.reset' = 'earliest';"
DEVICES = "abcdefgh"


def load(cluster, seconds, partitions=range(3)):
    """All at once: rows that come to one idle partition after another can be late by right."""
    producer = cluster.broker.producer({"transactional.id": cluster.id})
    producer.init_transactions()
    producer.begin_transaction()
    for second, name, partition in product(seconds, DEVICES, partitions):
        row = json.dumps({"device": name, "ts": 1000 * second + 1})
        producer.produce(cluster.named("@readings"), row, partition=partition)
    producer.commit_transaction()


def test_a_frozen_writer_makes_no_row_late_for_the_next_query(cluster, serve, tmp_path):
    script = tmp_path / "q.sql"
    children = COUNTS.format(name="children", source="readings")
    script.write_text(cluster.named(EARLIEST + SOURCE + children))
    frozen = serve(script)
    load(cluster, range(20))
    cluster.messages("@clean", 20 * 3 * len(DEVICES))
    cluster.messages("@children", len(DEVICES))
    other = serve(script)
    wait_until(lambda: len(list(Path(other.data).glob("kafka-*/_tailrace-*"))) == 2, 60)
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        # These start afterwards, so all of their tasks run while some of their writers' do not.
        other.ksql(cluster.named(EARLIEST + COUNTS.format(name="counts", source="clean") + ROLLUP))
        load(cluster, range(20, 125))
        assert cluster.values("@counts", 12 * len(DEVICES)) == [{"N": 30}] * 12 * len(DEVICES)
        assert cluster.values("@sums", 2) == [{"N": 150 * len(DEVICES)}] * 2
    finally:
        frozen.kill()


def test_a_busy_writer_that_gives_a_partition_nothing_holds_nothing_back(cluster):
    db = cluster.connect()
    db.run(EARLIEST + SOURCE + COUNTS.format(name="counts", source="clean"))
    load(cluster, range(15), partitions=[0])

    def counts_while_rows_are_dropped():
        cluster.send("@readings", [{"device": "test", "ts": 15_000}], partition=1)
        return cluster.values("@counts")

    cluster.eventually(counts_while_rows_are_dropped, [{"N": 10}] * len(DEVICES))


def test_a_paused_writer_is_waited_for_through_a_chain_until_it_is_ended(cluster):
    db = cluster.connect()
    db.run(
        EARLIEST + SOURCE + "CREATE STREAM copy WITH (KAFKA_TOPIC='@copy') AS SELECT * FROM clean;"
    )
    db.run("""CREATE STREAM spare (device STRING, ts BIGINT)
          WITH (KAFKA_TOPIC='@spare', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='ts');
        INSERT INTO clean WITH (QUERY_ID='SPARES') SELECT * FROM spare;
        PAUSE spares;""")
    cluster.send("@spare", [{"device": "a", "ts": 1}], partition=1)
    load(cluster, range(15), partitions=[0])
    db.run(
        COUNTS.format(name="counts", source="copy") + COUNTS.format(name="own", source="readings")
    )
    cluster.messages("@own", len(DEVICES))
    assert cluster.values("@counts") == []
    db.run("TERMINATE spares;")
    assert cluster.values("@counts", len(DEVICES)) == [{"N": 10}] * len(DEVICES)
