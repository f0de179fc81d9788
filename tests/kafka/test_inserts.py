"""What a reply says was stored is what Kafka has stored, and bindings outlast its failures."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from servers.kafka import Kafka
from servers.process import wait_until

from tailrace.engine.scripts.runner import run_scripts
from tailrace.model.errors import Script

STREAM = """CREATE STREAM s (k STRING KEY, n INT, pad STRING)
  WITH (kafka_topic='@s', value_format='JSON');"""
HEADER = b'{"target": "s"}\n'


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    """These tests stop their broker, so they share it with no others."""
    pytest.importorskip("confluent_kafka")
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def plant(cluster, serve, tmp_path):
    cluster.create("@s", max_message_bytes="20000")
    (properties := tmp_path / "properties").write_text("tailrace.timeout.ms=3000")
    server = serve("--kafka-properties", properties)
    server.ksql(cluster.named(STREAM))
    return server


def two_hours_ahead():
    return int(time.time() + 7200) * 1000


def body(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def acks(server, rows):
    return server.call("/inserts-stream", HEADER + body(rows), Accept="application/json")[1]


def numbers(cluster, topic="@s"):
    return [value["N"] for value in cluster.values(topic)]


@contextmanager
def frozen(broker):
    """Its connections stay open, and it answers nothing."""
    broker.process.send_signal(signal.SIGSTOP)
    os.waitpid(broker.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        broker.process.send_signal(signal.SIGCONT)


def set_writable(cluster, topic, *, is_writable):
    cluster.deny("WRITE", "TOPIC", topic, is_denied=not is_writable)


def test_only_the_rows_that_kafka_refuses_are_missing_and_order_is_kept(cluster, plant):
    rows = [{"k": "a", "n": n} for n in range(12_000)]
    rows[3]["rowtime"] = rows[7000]["rowtime"] = two_hours_ahead()
    rows[5]["pad"], rows[9]["pad"] = "x" * 30_000, "x" * 1_010_000
    rows[1]["n"] = "not a number"
    receipt = plant.insert("s", rows)
    assert (receipt["accepted"], receipt["skipped"]) == (11_995, 5)
    examples = {each["line"] - 1: each["message"] for each in receipt["examples"]}
    assert list(examples) == [1, 3, 5, 9, 7000]
    assert "timestamp" in examples[3] and "too large" in examples[5] and "too large" in examples[9]
    assert numbers(cluster) == [n for n in range(12_000) if n not in examples]
    assert len(plant.rows("SELECT * FROM ksql_processing_log;")) == 5


def test_each_ack_says_whether_its_row_is_stored(cluster, plant):
    rows = [{"k": f"k{n}", "n": n} for n in range(30)]
    for row in rows[::7]:
        row["rowtime"] = two_hours_ahead()
    stored = [ack["seq"] for ack in acks(plant, rows) if ack["status"] == "ok"]
    assert sorted(numbers(cluster)) == stored == [n for n in range(30) if n % 7]
    assert plant.call("/topics/s", body(rows[::7]))[0] == 400


def test_insert_statement_names_the_rows_that_are_not_stored(cluster, plant):
    values = f"(1000, 'a', 1), ({two_hours_ahead()}, 'a', 2), (1000, 'a', 3)"
    status, error = plant.call("/ksql", {"ksql": f"INSERT INTO s (rowtime, k, n) VALUES {values};"})
    assert status == 400 and "Not stored: row 2 of 3. The others are stored." in error["cause"]
    assert numbers(cluster) == [1, 3]


def test_refusals_of_other_kinds_spare_their_neighbours(cluster, serve):
    cluster.create("@s", 1, cleanup_policy="compact", message_timestamp_before_max_ms="60000")
    (server := serve()).ksql(cluster.named(STREAM))
    old = [{"k": "a", "rowtime": 10**9 - n} for n in range(20_000)]
    rows = [{"k": "a", "n": 1}, {"n": 2}, {"k": "a", "n": 3}, *old, {"k": "a", "n": 4}]
    assert server.insert("s", rows)["accepted"] == 3
    assert numbers(cluster) == [1, 3, 4]


def test_rows_that_a_broker_leaves_unanswered_are_uncertain(kafka, cluster):
    from tailrace.connectors.kafka.broker import Broker
    from tailrace.connectors.kafka.delivery import Delivery
    from tailrace.connectors.kafka.failures import KafkaFailure
    from tailrace.connectors.kafka.settings import KafkaSettings

    cluster.create("@s", 1)
    delivery = Delivery(Broker(KafkaSettings(cluster.address, own={"tailrace.timeout.ms": "2000"})))
    delivery.start(cluster.named("@s"), [(None, b"x" * 400_000, 0, 0)] * 3)
    with frozen(kafka), pytest.raises(KafkaFailure):
        delivery.finish()
    assert delivery.abandon() == ([1, 2], [0])


def test_scripts_insert_into_a_table_runs_when_it_differs_from_the_previous_one(cluster):
    script = """CREATE TABLE limits (k STRING PRIMARY KEY, most INT)
        WITH (kafka_topic='@limits', value_format='JSON', partitions=1);
        INSERT INTO limits VALUES ('a', ${most});"""
    for most in ("90", "90", "120", "90"):
        with cluster.connect() as db:
            run_scripts(db.engine, [Script("q.sql", cluster.named(script))], {"most": most})
    assert [value["MOST"] for value in cluster.values("@limits", 3)] == [90, 120, 90]


def test_insert_of_a_script_is_tried_again_if_it_stored_nothing(cluster, serve, tmp_path):
    cluster.create("@s")
    (script := tmp_path / "s.sql").write_text(
        cluster.named(STREAM + "INSERT INTO s (n) VALUES (1);")
    )
    set_writable(cluster, "@s", is_writable=False)
    with pytest.raises(AssertionError, match="authorization failed"):
        serve(script)
    set_writable(cluster, "@s", is_writable=True)
    serve(script).restart()
    assert numbers(cluster) == [1]


def check_nothing_is_taken(server, cause):
    status, error = server.call("/topics/s", body([{"n": 1}, {"n": 2}]))
    assert status >= 500 and (error["accepted"], error["lines"]) == (0, 0)
    (ack,) = acks(server, [{"n": 3}, {"n": 4}])
    assert (ack["status"], ack["seq"]) == ("error", 0)
    status, failure = server.call("/ksql", {"ksql": "INSERT INTO s (n) VALUES (5);"})
    assert status >= 500
    assert all(cause in each["cause"] for each in (error, ack, failure))


def test_insert_without_the_right_to_write_is_an_error(cluster, plant):
    plant.insert("s", [{"n": 0}])
    set_writable(cluster, "@s", is_writable=False)
    check_nothing_is_taken(plant, "authorization failed")
    set_writable(cluster, "@s", is_writable=True)
    plant.insert("s", [{"n": 9}])
    assert sorted(numbers(cluster)) == [0, 9]


@pytest.fixture
def relay(cluster, start_server, tmp_path):
    """A server on a data folder, which copies the topic @s to the topic @out."""
    cluster.create("@s", 1)  # Unless `plant` has.
    cluster.create("@out", 1, max_message_bytes="20000")
    (script := tmp_path / "s.sql").write_text(cluster.named(STREAM))
    source, sink = (cluster.named(f"kafka://{cluster.address}/@{name}") for name in ("s", "out"))
    server = start_server(script, "--input", f"s={source}", "--output", f"s={sink}")
    server.source, server.sink = f"input {source}", f"output {sink}"
    return server


def test_dead_broker_is_unhealthy_and_all_goes_on_when_it_is_back(kafka, cluster, plant, relay):
    plant.insert("s", [{"n": 0}])
    cluster.messages("@out", 1)
    assert plant.faults() == relay.faults() == {}
    with frozen(kafka):
        assert "Cannot reach" in plant.faults()["kafka"]
        relay.insert("s", [{"n": 7}])
        assert relay.faults().keys() == {relay.source, relay.sink}
        check_nothing_is_taken(plant, "Cannot reach")
    wait_until(lambda: not plant.faults() and not relay.faults())
    kafka.stop()
    try:
        assert plant.metrics()['healthy{part="kafka"}'] == 0
        queries, alerts = plant.ksql("SHOW QUERIES; SHOW ALERTS;")
        assert (queries["@type"], alerts["@type"]) == ("queries", "alerts")
        assert plant.call("/topics/s", body([{"n": 1}]))[0] == 503
        relay.insert("s", [{"n": 8}])
    finally:
        kafka.start()
    wait_until(lambda: not plant.faults() and not relay.faults(), 60)
    plant.insert("s", [{"n": 9}])
    assert sorted(numbers(cluster)) == [0, 9]
    assert sorted(value["N"] for value in cluster.values("@out", 4)) == [0, 7, 8, 9]


def test_bindings_outlast_a_full_disk_and_a_refusal(cluster, relay):
    relay.limit_files(4096)
    cluster.send("@s", [{"n": n} for n in range(100)])
    wait_until(lambda: relay.source in relay.faults())
    set_writable(cluster, "@out", is_writable=False)
    relay.limit_files(None)
    wait_until(lambda: "authorization" in relay.faults().get(relay.sink, ""))
    set_writable(cluster, "@out", is_writable=True)
    wait_until(lambda: not relay.faults())
    assert [value["N"] for value in cluster.values("@out", 100)] == list(range(100))


@pytest.mark.parametrize("data", [[], ["--data", "d"]])
def test_run_logs_a_row_that_its_output_refuses_and_goes_on(cluster, tmp_path, data):
    cluster.create("@s", 1, max_message_bytes="20000")
    (tmp_path / "s.sql").write_text(cluster.named(STREAM))
    (tmp_path / "in.jsonl").write_bytes(body([{"n": 1}, {"n": 2, "pad": "x" * 30_000}, {"n": 3}]))
    command = f"-m tailrace run s.sql --input in.jsonl --output s=kafka://{cluster.address}".split()
    done = subprocess.run([sys.executable, *command, *data], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"too large" in done.stderr and b"Skipped 1" in done.stderr
    assert numbers(cluster) == [1, 3]


def test_failure_during_a_write_names_each_row_that_is_not_stored(cluster, serve):
    """The topic has lost its second partition, so Kafka takes only what goes to the first."""
    cluster.create("@s", 2)
    (server := serve()).ksql(cluster.named(STREAM))
    cluster.broker.delete([cluster.named("@s")])
    wait_until(lambda: cluster.named("@s") not in cluster.broker.topics())
    cluster.create("@s", 1)
    rows = [{"k": "a", "n": 0}, {"n": 1}, {"n": "bad"}, {"k": "a", "n": 3}, {"n": 4}]
    status, error = server.call("/topics/s", body(rows))  # Rows with no key take turns.
    assert status == 500 and (error["lines"], error["accepted"], error["skipped"]) == (4, 2, 1)
    assert (error["unstored"], error["uncertain"]) == ([2], [])
    server.insert("s", [{"n": 5}])
    told = [(ack["seq"], ack["status"] == "ok") for ack in acks(server, rows)]
    assert told == [(0, True), (1, False), (2, False), (3, True), (4, False)]
    assert numbers(cluster) == [0, 3, 5, 0, 3]
