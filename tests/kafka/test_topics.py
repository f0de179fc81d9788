"""Statements that ask about the cluster itself, and not about streams and tables."""

import pytest
from servers.process import wait_until


def test_server_sees_the_topics_that_no_stream_is_on(cluster, serve):
    cluster.create("@raw", 2)
    raw, server = cluster.named("@raw"), serve()
    cluster.send("@raw", [{"a": "é"}, b"two\nlines", b"\xff\x00", None], key=b"k", partition=1)

    def topics(sql):
        return {each.pop("name"): each for each in server.ksql(sql)[0]["topics"]}

    assert topics("SHOW TOPICS;")[raw] == {"replicaInfo": [1, 1]}
    commands = f"_tailrace-{cluster.id}-commands"
    assert commands in topics("SHOW ALL TOPICS;").keys() - topics("SHOW TOPICS;").keys()
    server.ksql(f"ASSERT TOPIC '{raw}' WITH (partitions=2, replicas=1); ASSERT NOT EXISTS TOPIC x;")
    assert server.call("/ksql", {"ksql": "ASSERT TOPIC x TIMEOUT 0 SECONDS;"})[0] == 417
    info = server.call("/info")[1]["KsqlServerInfo"]
    assert info["ksqlServiceId"] == cluster.id
    assert info["kafkaClusterId"] == cluster.broker.metadata().cluster_id

    with server.open("/query", {"ksql": f"PRINT '{raw}' FROM BEGINNING LIMIT 5;"}) as reply:
        lines = [reply.readline() for _ in range(4)]
        server.ksql("CREATE TYPE t AS INT;")  # The query outlives a change of the catalog.
        cluster.send("@raw", [b"later"], partition=0)
        lines += reply.readlines()
    assert [line.decode().split(" Z, ")[1] for line in lines] == [
        'key: k, value: {"a": "\\u00e9"}, partition: 1\n',
        "key: k, value: two\\nlines, partition: 1\n",
        "key: k, value: 0xFF00, partition: 1\n",
        "key: k, value: <null>, partition: 1\n",
        "key: <null>, value: later, partition: 0\n",
    ]

    consumer = cluster.broker.consumer({"group.id": cluster.named("@group")})
    consumer.subscribe([raw])
    try:
        wait_until(lambda: consumer.poll(0.1) and consumer.assignment(), 60)
        found = topics("SHOW TOPICS EXTENDED;")[raw]
    finally:
        consumer.close()
    assert (found["consumerCount"], found["consumerGroupCount"]) == (1, 1)


def test_schema_is_asserted_by_its_subject_or_id(cluster, serve, registry):
    pytest.importorskip("fastavro")
    server, subject = serve("--schema-registry", registry.url), cluster.named("@s-value")
    server.ksql(f"ASSERT NOT EXISTS SCHEMA SUBJECT '{subject}';")
    options = "kafka_topic='@s', value_format='AVRO', partitions=1"
    server.ksql(cluster.named(f"CREATE STREAM s (a INT) WITH ({options});"))
    [by_id, both] = server.ksql(f"ASSERT SCHEMA ID 1; ASSERT SCHEMA SUBJECT '{subject}' ID 1;")
    assert (by_id["@type"], by_id["subject"], by_id["id"]) == ("assert_schema", None, 1)
    assert (both["subject"], both["exists"]) == (subject, True)
    sql = f"ASSERT SCHEMA SUBJECT '{subject}' ID 2 TIMEOUT 0 SECONDS;"
    _, error = server.call("/ksql", {"ksql": sql})
    assert error["cause"] == f"There is no schema with subject {subject} and id 2."


def test_console_is_told_what_one_server_knows_and_no_more(cluster, serve):
    server = serve()
    server.ksql(
        cluster.named("""
        CREATE STREAM s (a STRING) WITH (kafka_topic='@s', value_format='JSON', partitions=2);
        CREATE TABLE t WITH (kafka_topic='@t') AS SELECT a, COUNT(*) FROM s GROUP BY a;
        CREATE STREAM u WITH (kafka_topic='@u') AS SELECT * FROM s;""")
    )
    cluster.send("@s", [b"unreadable", {"a": None}, b"nor this", {"a": "x"}])

    def figures():
        source = server.ksql("DESCRIBE s EXTENDED;")[0]["sourceDescription"]
        by_query = [each["skippedRecords"] for each in source["readQueries"]]
        logged = len(server.rows("SELECT reason FROM ksql_processing_log;"))
        return logged, source["records"], source["skippedRecords"], by_query

    cluster.eventually(figures, (5, None, 2, [3, 2]))
    body = {"sql": "SELECT * FROM s EMIT CHANGES;", "details": True}
    body["properties"] = {"auto.offset.reset": "earliest"}
    with server.open("/query-stream", body) as reply:
        _header, *rows, last = [reply.readline() for _ in range(4)]
    assert (sorted(rows), last) == ([b'["x"]\n', b"[null]\n"], b'{"caughtUp":true}\n')
