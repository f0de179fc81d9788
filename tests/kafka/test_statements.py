"""Statements reach every server, and records keep what Kafka says of them."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from servers.process import wait_until

from tailrace.model.errors import AnalysisError

STREAM = "CREATE STREAM s (k STRING KEY, v INT) WITH (KAFKA_TOPIC='@s', VALUE_FORMAT='JSON'{});"
COUNTS = STREAM.format(", PARTITIONS=2") + (
    "CREATE TABLE sums WITH (KAFKA_TOPIC='@sums') AS SELECT k, SUM(v) AS n FROM s GROUP BY k;"
)


def sums(db):
    return lambda: {row["K"]: row["N"] for row in db.query("SELECT * FROM sums")}


def test_statements_that_race_are_put_in_one_order(cluster):
    servers = [cluster.connect(), cluster.connect()]

    def create(number):
        for name in ("shared", f"a{number}", f"b{number}"):
            servers[number].execute(f"CREATE TYPE IF NOT EXISTS {name} AS ARRAY<INT>;")

    with ThreadPoolExecutor() as threads:
        list(threads.map(create, range(2)))
    for db in [*servers, cluster.connect()]:
        assert [row["NAME"] for row in db.query("SHOW TYPES")] == ["A0", "A1", "B0", "B1", "SHARED"]


def test_a_query_is_paused_replaced_and_dropped_from_any_server(cluster):
    first, second = cluster.connect(), cluster.connect()
    first.run(COUNTS)
    second.execute("INSERT INTO s VALUES ('a', 1);")
    cluster.eventually(sums(first), {"a": 1})
    second.execute("PAUSE CTAS_SUMS_0;")
    assert first.query("SHOW QUERIES")[0]["STATUS"] == "PAUSED"
    first.execute("INSERT INTO s VALUES ('a', 2); INSERT INTO s VALUES ('a', -50);")
    replace = "CREATE OR REPLACE TABLE sums WITH (KAFKA_TOPIC='@sums') AS SELECT k, {} GROUP BY k;"
    first.run(replace.format("SUM(v) AS n FROM s WHERE v > 0") + "RESUME ALL;")
    cluster.eventually(sums(second), {"a": 3})
    second.execute("DROP TABLE sums DELETE TOPIC;")
    assert first.query("SHOW QUERIES") == []
    own = {f"{cluster.id}-s", f"_tailrace-{cluster.id}-commands"}
    cluster.eventually(lambda: {t for t in cluster.broker.topics() if cluster.id in t}, own)


def test_a_local_copy_that_is_behind_catches_up(cluster):
    for turn, folder in enumerate(["one", "two", "one"], 1):
        with cluster.connect(folder) as db:
            if turn == 1:
                db.run(COUNTS)
            db.insert("s", [{"k": "a", "v": 1}, {"k": f"b{turn}", "v": 1}])
            cluster.eventually(sums(db), {"a": turn} | {f"b{n + 1}": 1 for n in range(turn)})


def test_a_query_that_fails_stops_alone_and_says_why(cluster):
    db = cluster.connect()
    db.run(COUNTS + "SET 'ksql.timestamp.throw.on.invalid' = 'true';")
    db.run("CREATE STREAM t (ts BIGINT) WITH (KAFKA_TOPIC='@s', FORMAT='JSON', TIMESTAMP='ts');")
    db.run("CREATE STREAM u WITH (KAFKA_TOPIC='@u') AS SELECT * FROM t;")
    db.execute("INSERT INTO s VALUES ('a', 1);")
    statuses = ["RUNNING", "ERROR"]
    cluster.eventually(lambda: [row["STATUS"] for row in db.query("SHOW QUERIES")], statuses)
    cluster.eventually(sums(db), {"a": 1})
    assert "CSAS_U_1 has stopped" in cluster.warnings[0]
    db.execute("RESUME CSAS_U_1;")
    cluster.eventually(lambda: sum("CSAS_U_1 has stopped" in each for each in cluster.warnings), 2)


def test_a_missing_topic_is_named_with_the_nearest_one(cluster):
    cluster.create("@ss")
    with pytest.raises(AnalysisError, match=f"no topic {cluster.id}-s\\.") as caught:
        cluster.connect().run(STREAM.format(""))
    assert f"Did you mean {cluster.id}-ss?" in caught.value.fix


def test_partition_counts_that_do_not_match_are_refused(cluster):
    cluster.create("@s", 3)
    cluster.create("@t", 2)
    db = cluster.connect()
    with pytest.raises(AnalysisError, match="has 3 partitions, not 4"):
        db.run(STREAM.format(", PARTITIONS=4"))
    db.run(STREAM.format(""))
    db.run("CREATE TABLE t (k STRING PRIMARY KEY, w INT) WITH (KAFKA_TOPIC='@t', FORMAT='JSON');")
    with pytest.raises(AnalysisError, match="S has 3 and T has 2"):
        db.run("CREATE STREAM j AS SELECT s.k, w FROM s JOIN t ON s.k = t.k;")


def test_a_record_that_cannot_be_read_is_logged_and_skipped(cluster):
    db = cluster.connect()
    db.run(COUNTS)
    values = [{"v": 1}, b"{broken", {"v": "two"}, None, b"", {"V": 4, "K": "not the key"}]
    cluster.send("@s", values, key="a", partition=1)
    cluster.eventually(sums(db), {"a": 5})
    wait_until(lambda: len(db.log) == 3)
    found = [(each.reason, each.position, each.record) for each in db.log]
    assert found == [("bad", "1:1", "{broken"), ("bad", "1:2", '{"v": "two"}'), ("bad", "1:4", "")]


def test_headers_offsets_and_times_come_from_kafka(cluster):
    cluster.create("@made")
    cluster.create("@appended", message_timestamp_type="LogAppendTime")
    db = cluster.connect()
    for name in ("made", "appended"):
        db.run(f"""
            CREATE STREAM {name} (v INT, trace BYTES HEADER('trace'))
              WITH (KAFKA_TOPIC='@{name}', VALUE_FORMAT='JSON');
            CREATE STREAM {name}_seen WITH (KAFKA_TOPIC='@{name}-seen') AS
              SELECT ROWTIME t, ROWPARTITION p, ROWOFFSET o, FROM_BYTES(trace, 'utf8') h
              FROM {name};
        """)
        cluster.send(f"@{name}", [{}, {}], partition=2, timestamp=1234, headers={"trace": "x"})
        times = [each.timestamp()[1] for each in cluster.messages(f"@{name}")]
        assert (times == [1234, 1234]) == (name == "made")
        expected = [{"T": time, "P": 2, "O": n, "H": "x"} for n, time in enumerate(times)]
        assert cluster.values(f"@{name}-seen", 2) == expected
        assert [each.timestamp()[1] for each in cluster.messages(f"@{name}-seen")] == times


def test_records_of_an_aborted_transaction_are_not_read(cluster):
    db = cluster.connect()
    db.run(COUNTS)
    producer = cluster.broker.producer({"transactional.id": cluster.id})
    producer.init_transactions()
    for value, end in ((100, producer.abort_transaction), (1, producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce(cluster.named("@s"), f'{{"v": {value}}}', "a")
        producer.flush()
        end()
    cluster.eventually(sums(db), {"a": 1})
