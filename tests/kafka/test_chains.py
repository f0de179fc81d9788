"""A query that reads another's results waits for that one's tasks, and for no longer than that."""

import json
import signal
from itertools import groupby, product
from operator import methodcaller
from pathlib import Path

import pytest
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
PARTITION = methodcaller("partition")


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


KEYED = """
CREATE STREAM readings (device STRING KEY, ts BIGINT)
  WITH (KAFKA_TOPIC='@readings', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='ts');
"""
BACKLOG_SECONDS = 2000


def load_backlog(cluster, place):
    """Each partition has far more than one fetch, so that one of them runs ahead."""
    producer = cluster.broker.producer({"queue.buffering.max.messages": 10**6})
    for second, name, copy in product(range(BACKLOG_SECONDS + 12), DEVICES, range(3)):
        row = json.dumps({"device": name, "ts": 1000 * second + 1})
        producer.produce(cluster.named("@readings"), row, **place(name, copy))
    assert producer.flush(60) == 0


def in_turn(name, copy):
    return {"partition": copy}


def by_java(name, copy):
    return {"key": name}


def by_alphabet(name, copy):
    return {"key": name, "partition": ord(name) % 3}


@pytest.mark.parametrize(
    ("source", "place", "options", "clause"),
    [
        (SOURCE.partition(";")[0] + ";", in_turn, "", "PARTITION BY device"),
        (SOURCE.partition(";")[0] + ";", in_turn, ", PARTITIONS=2", ""),
        (KEYED, by_java, ", KEY_FORMAT='JSON'", ""),
        (KEYED, by_alphabet, "", "WHERE ts > 0"),
    ],
    ids=["partition by", "fewer partitions", "another key format", "another partitioner"],
)
def test_a_backlog_that_changes_partitions_is_not_late_for_the_next_query(
    cluster, source, place, options, clause
):
    db = cluster.connect()
    db.run(EARLIEST + source)
    load_backlog(cluster, place)
    db.run(
        f"CREATE STREAM moved WITH (KAFKA_TOPIC='@moved'{options}) AS "
        f"SELECT * FROM readings {clause};" + COUNTS.format(name="counts", source="moved")
    )
    rows = BACKLOG_SECONDS // 10 * len(DEVICES)
    assert cluster.values("@counts", rows)[:rows] == [{"N": 30}] * rows
    for _, run in groupby(sorted(cluster.messages("@moved"), key=PARTITION), PARTITION):
        times = [each.timestamp()[1] for each in run]
        assert times == sorted(times)


def test_a_rollup_misses_no_child_of_a_table_with_fewer_partitions(cluster):
    db = cluster.connect()
    db.run(EARLIEST + KEYED)
    load_backlog(cluster, by_java)
    children = COUNTS.format(name="children", source="readings")
    db.run(children.replace("'@children'", "'@children', PARTITIONS=1") + ROLLUP)
    rows = BACKLOG_SECONDS // 50
    assert cluster.values("@sums", rows) == [{"N": 150 * len(DEVICES)}] * rows


def test_a_query_that_keeps_its_partitions_has_no_merge_to_wait_for(cluster):
    db = cluster.connect()
    db.run(EARLIEST + KEYED)
    cluster.send("@readings", [{"ts": 1}], key="a")
    db.run("CREATE STREAM copy WITH (KAFKA_TOPIC='@copy') AS SELECT * FROM readings;")
    assert cluster.values("@copy", 1) == [{"TS": 1}]
    assert not [name for name in cluster.broker.topics() if f"{cluster.id}-CSAS" in name][1:]
