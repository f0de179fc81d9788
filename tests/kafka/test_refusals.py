"""A result that Kafka refuses is logged and the rest go on. A failure that lasts is shown."""

import random
import time

import pytest

STREAM = """CREATE STREAM s (k STRING KEY, n INT, pad STRING, ts BIGINT)
  WITH (kafka_topic='@s', value_format='JSON', partitions=1, timestamp='ts');"""
COPY = "CREATE STREAM out WITH (kafka_topic='@out') AS SELECT * FROM s;"


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    monkeypatch.setattr("tailrace.backends.kafka.stalls._LASTING_SECONDS", 0.4)


def now_ms():
    return int(time.time() * 1000)


def numbers(cluster, at_least):
    return [value["N"] for value in cluster.values("@out", at_least)]


def errors(db):
    def read():
        with db.engine.transaction() as engine:
            return [each.error for each in engine.all_queries()]

    return read


@pytest.mark.parametrize("sees_settings", [True, False])
def test_only_the_results_that_the_topic_refuses_are_missing(cluster, sees_settings):
    limits = {"max_message_bytes": "20000", "message_timestamp_before_max_ms": "600000"}
    cluster.create("@out", 1, cleanup_policy="compact", **limits)
    if not sees_settings:
        cluster.deny("DESCRIBE_CONFIGS", "TOPIC", "@out")
    (db := cluster.connect()).run(STREAM)
    rows = [{"k": "a", "n": n, "ts": now_ms()} for n in range(20_000 if sees_settings else 600)]
    rows[3]["ts"] += 7_200_000
    rows[5]["pad"], rows[7]["ts"], rows[9]["k"] = "x" * 30_000, 1000, None
    db.insert("s", rows)
    db.run("SET 'auto.offset.reset' = 'earliest';" + COPY)
    assert numbers(cluster, len(rows) - 4) == [n for n in range(len(rows)) if n not in (3, 5, 7, 9)]
    cluster.eventually(lambda: db.skipped, {"refused": 4})
    assert [each.record[:6] for each in list(db.log)[:3]] == ['{"N":3', '{"N":5', '{"N":7']
    assert "timestamp" in db.log[0].message and "too large" in db.log[1].message
    cluster.eventually(errors(db), [None])


def test_a_limit_that_is_raised_counts_at_once(cluster, monkeypatch):
    monkeypatch.setattr("tailrace.connectors.kafka.limits._FRESH_SECONDS", 0)
    cluster.create("@out", 1, max_message_bytes="2000")
    (db := cluster.connect()).run(STREAM + COPY)
    db.insert("s", [{"n": 1, "ts": 1, "pad": "x" * 5000}, {"n": 2, "ts": 1}])
    assert numbers(cluster, 1) == [2]
    cluster.broker.configure(topic := cluster.named("@out"), {"max.message.bytes": "9000"})
    cluster.eventually(lambda: cluster.broker.config(topic)["max.message.bytes"], "9000")
    db.insert("s", [{"n": 3, "ts": 1, "pad": "x" * 5000}])
    assert numbers(cluster, 2) == [2, 3]


def test_results_that_are_all_refused_fire_an_alert(cluster):
    from tailrace.engine.alerts.built_in import Monitor

    cluster.create("@out", 1, cleanup_policy="compact")
    (db := cluster.connect()).run(STREAM + COPY)
    db.insert("s", [{"n": n, "ts": 1} for n in range(20)])
    cluster.eventually(lambda: db.skipped, {"refused": 20})
    Monitor(db.engine.alerts).look(0)
    (alert,) = [each for each in db.query("SHOW ALERTS") if each["STATE"] == "firing"]
    assert f"20 of the last 20 records of {cluster.id}-out" in alert["MESSAGE"]


@pytest.mark.parametrize(
    ("operation", "kind", "name", "acl"),
    [
        ("WRITE", "TOPIC", "@out", "Write on the topic @out"),
        ("READ", "TOPIC", "@s", "Read on the topic @s"),
        ("READ", "GROUP", "_tailrace-@CSAS", "Read on the group _tailrace-@CSAS_OUT_0-"),
        ("WRITE", "TRANSACTIONAL_ID", "_tailrace-@", "Write on the transactional id _tailrace-@"),
    ],
)
def test_a_missing_acl_is_named_until_it_is_granted(cluster, operation, kind, name, acl):
    cluster.deny(operation, kind, name, pattern="PREFIXED")
    (db := cluster.connect()).run(STREAM + COPY)
    db.insert("s", [{"n": 1, "ts": 1}])
    cluster.eventually(lambda: cluster.named(acl) in (errors(db)()[0] or ""), True)
    assert db.query("SHOW QUERIES")[0]["STATUS"] == "ERROR"
    assert cluster.named(acl) in db.health.fault("queries")
    if operation == "WRITE" and kind == "TOPIC":
        cluster.eventually(lambda: db.engine.lag(db.engine.all_queries()[0]), 1)
    cluster.deny(operation, kind, name, pattern="PREFIXED", is_denied=False)
    assert numbers(cluster, 1) == [1]
    cluster.eventually(errors(db), [None])
    assert db.health.fault("queries") is None


def test_state_that_is_larger_than_a_message_is_stored_in_parts(cluster):
    cluster.settings.internal_topics["max.message.bytes"] = "5000"
    latest = "LEN(LATEST_BY_OFFSET(pad)) AS n, COUNT(*) AS seen"
    script = f"CREATE TABLE t WITH (kafka_topic='@t') AS SELECT k, {latest} FROM s GROUP BY k;"
    steps = [("a", 50_000), ("b", None), ("a", 20_000), ("c", None), ("b", 9), ("a", None)]
    size = 0
    for seen, (folder, new_size) in enumerate(steps, 1):
        with cluster.connect(folder) as db:
            if seen == 1:
                db.run(STREAM + script)
            pad = new_size and random.Random(seen).randbytes(new_size).hex()
            size = len(pad) if pad else size
            db.insert("s", [{"k": "a", "ts": now_ms(), "pad": pad}])
            expected = [{"N": size, "SEEN": seen}]
            cluster.eventually(lambda db=db: db.query("SELECT n, seen FROM t"), expected)
