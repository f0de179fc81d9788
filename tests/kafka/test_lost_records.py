"""Kafka's retention waits for no reader. What it deletes unread is counted, logged and reported."""

import json

import pytest
from servers.process import wait_until
from servers.webhook import Webhook

from tailrace.cli.main import main
from tailrace.kafka import KafkaAddress, Subscriber

STREAM = "CREATE STREAM s (n INT) WITH (kafka_topic='@s', value_format='JSON', partitions=1);"
COPY = "CREATE STREAM copy WITH (kafka_topic='@copy') AS SELECT * FROM s;"
AGAIN = "CREATE STREAM again WITH (kafka_topic='@again') AS SELECT * FROM copy;"
PADDING = "." * 2000  # So that no client can have fetched them all ahead.


def rows(start, stop):
    return [{"n": n, "padding": PADDING} for n in range(start, stop)]


def delete_before(cluster, topic, offset=None):
    place = cluster.named(topic), 0
    cluster.broker.purge({place: offset or cluster.broker.ends([place])[place]})


def lost(db):
    return {topic: n for (what, topic), n in db.engine.log.tally.items() if what == "lost from"}


def test_output_that_is_down_shows_its_lag_and_then_what_it_has_lost(cluster, serve, tmp_path):
    (script := tmp_path / "q.sql").write_text(cluster.named(STREAM))
    topic = cluster.named("@s")

    def metric(name):
        return [n for key, n in server.metrics().items() if key.startswith(name)]

    with Webhook() as hook:
        hook.status = 503
        server = serve(script, "--output", f"s={hook.url}")
        for start in range(0, 12_000, 3000):
            cluster.send("@s", rows(start, start + 3000))
        cluster.eventually(lambda: metric("output_lag_records"), [12_000])
        delete_before(cluster, "@s", 11_990)
        hook.status = 200
        cluster.eventually(lambda: metric("output_lag_records"), [0])
        taken = [row["N"] for body in hook.taken for row in body]
    assert taken == [*range(len(taken) - 10), *range(11_990, 12_000)]
    missing = 12_000 - len(taken)
    assert metric("lost_records_total") == [missing] != [0]
    assert f"{missing:,} records" in server.faults()[f"topic {topic}"]
    entries = "SELECT topic, position FROM ksql_processing_log WHERE reason = 'lost';"
    assert server.rows(entries) == [[topic, f"0:{len(taken) - 10}"]]
    cluster.eventually(lambda: metric('alerts_firing{alert="RECORDS_LOST"'), [1])


def test_query_counts_a_loss_once_and_takes_no_transaction_marker_for_a_record(cluster):
    with cluster.connect() as db:
        db.run(STREAM + COPY + AGAIN)
        cluster.send("@s", rows(0, 5))
        cluster.values("@again", 5)
        queries = db.engine.graph.queries.values()
        cluster.eventually(lambda: [db.engine.lag(each) for each in queries], [0, 0])
    cluster.send("@s", rows(5, 50))
    delete_before(cluster, "@s", 45)
    delete_before(cluster, "@copy")
    with cluster.connect() as db:
        cluster.eventually(lambda: len(db.query("SELECT n FROM again")), 10)
        cluster.eventually(lambda: lost(db), {cluster.named("@s"): 40})
        assert "40 records" in db.health.fault(cluster.named("topic @s"))


def test_push_query_that_retention_overtakes_ends_with_an_error(cluster):
    db = cluster.connect()
    db.run(STREAM)
    with db.engine.lock:  # The query cannot be given records meanwhile.
        pushed = db.subscribe("SELECT n FROM s EMIT CHANGES")
        cluster.send("@s", rows(0, 3000))
        delete_before(cluster, "@s")
    wait_until(lambda: pushed.poll() is None or cluster.warnings)
    assert "before they were read" in cluster.warnings[0]


def test_run_counts_what_its_input_lost_since_the_last_run(cluster, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr("tailrace.cli.run._collect_rarely", lambda: None)
    (script := tmp_path / "q.sql").write_text(
        cluster.named(f"{STREAM} SELECT n FROM s EMIT CHANGES;")
    )
    address = f"kafka://{cluster.address}?until=end"

    def run():
        assert main(["run", str(script), "--data", str(tmp_path / "d"), "--input", address]) == 0
        out, said = capfd.readouterr()
        return [
            json.loads(line)["N"] for line in out.splitlines()
        ], "Skipped 8 records: 8 lost" in said

    cluster.create("@s", 1)
    cluster.send("@s", rows(0, 2))
    assert run() == ([0, 1], False)
    cluster.send("@s", rows(2, 10))
    delete_before(cluster, "@s")
    assert run() == ([], True)
    cluster.send("@s", rows(10, 11))
    assert run() == ([10], False)


@pytest.mark.parametrize("start", ["earliest", "latest"])
def test_subscriber_goes_on_with_the_oldest_record_and_has_a_fault(cluster, start):
    cluster.create("@s", 1)
    address = KafkaAddress.parse(cluster.named(f"kafka://{cluster.address}/@s?start={start}"))
    assigned = []
    with Subscriber(address, cluster.id, on_assign=assigned.extend) as first:
        wait_until(lambda: first.poll(0.05) or assigned)
        cluster.send("@s", rows(0, 1))
        assert first.acknowledge(wait_until(lambda: first.poll(0.05)))
        assert first.fault() is None
    cluster.send("@s", rows(1, 10))
    delete_before(cluster, "@s", 8)
    with Subscriber(address, cluster.id) as second:
        assert wait_until(lambda: second.poll(0.05), 10)[0].offset == 8
        assert "Up to 7 records" in second.fault()
