"""The fields that ksqlDB's CLI and Java client need in each reply, and what the console adds."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers.process import HOST, wait_until

from tailrace.functions.registry import Functions
from tailrace.server.descriptions import describe_function

# A reader refuses a reply in which one of these is missing or null.
FIELD = {"name": str, "schema": {"type": str}}
RUNNING = {"id": str, "queryString": str, "queryType": str, "statusCount": dict, "sinks": [str]}
SOURCE = {
    **dict.fromkeys(["name", "type", "timestamp", "statistics", "errorStats", "statement"], str),
    **dict.fromkeys(["keyFormat", "valueFormat", "topic"], str),
    **dict.fromkeys(["queryOffsetSummaries", "clusterStatistics", "clusterErrorStats"], list),
    "readQueries": [RUNNING],
    "writeQueries": [RUNNING],
    "fields": [FIELD],
    "sourceConstraints": [str],
}
QUERY = {
    **dict.fromkeys(["id", "statementText", "topology", "executionPlan", "queryType"], str),
    **dict.fromkeys(["overriddenProperties", "ksqlHostQueryStatus"], dict),
    "fields": [FIELD],
    "sources": [str],
    "sinks": [str],
    "consumerGroupId": str,
    "queryErrors": list,
    "tasksMetadata": list,
}
TOPIC = {"name": str, "replicaInfo": [int]}
REPLIES = {
    "DESCRIBE readings": ("sourceDescription", {"sourceDescription": SOURCE}),
    "DESCRIBE totals EXTENDED": ("sourceDescription", {"sourceDescription": SOURCE}),
    "SHOW STREAMS EXTENDED": ("source_descriptions", {"sourceDescriptions": [SOURCE]}),
    "SHOW QUERIES": ("queries", {"queries": [RUNNING | {"sinkKafkaTopics": [str]}]}),
    "SHOW QUERIES EXTENDED": ("query_descriptions", {"queryDescriptions": [QUERY]}),
    "EXPLAIN CTAS_TOTALS_0": ("queryDescription", {"queryDescription": QUERY}),
    "EXPLAIN SELECT * FROM totals": ("queryDescription", {"queryDescription": QUERY}),
    "SHOW TOPICS": ("kafka_topics", {"topics": [TOPIC]}),
    "SHOW ALL TOPICS EXTENDED": (
        "kafka_topics_extended",
        {"topics": [TOPIC | {"consumerCount": int, "consumerGroupCount": int}]},
    ),
    "SHOW PROPERTIES": (
        "properties",
        {
            "properties": [{"name": str, "scope": str, "value": str}],
            "overwrittenProperties": [str],
            "defaultProperties": [str],
        },
    ),
    "DESCRIBE FUNCTION transform": (
        "describe_function",
        {
            **dict.fromkeys(["name", "description", "author", "version", "path", "type"], str),
            "functions": [{"returnType": str, "description": str, "arguments": [{"type": str}]}],
        },
    ),
    "ASSERT TOPIC r WITH (partitions=1)": ("assert_topic", {"topicName": str, "exists": bool}),
}


def check(value, shape):
    if isinstance(shape, dict):
        for name, part in shape.items():
            check(value[name], part)
    elif isinstance(shape, list):
        assert isinstance(value, list)
        for each in value:
            check(each, shape[0])
    else:
        assert isinstance(value, shape)


def test_each_reply_has_the_fields_that_ksqldbs_clients_need(plant):
    for sql, (kind, shape) in REPLIES.items():
        [entity] = plant.ksql(f"{sql};")
        assert (entity["@type"], entity["statementText"]) == (kind, f"{sql};")
        check(entity, shape)
    [source, query] = plant.ksql("DESCRIBE readings; EXPLAIN CTAS_TOTALS_0;")
    assert source["sourceDescription"]["sourceConstraints"] == ["TOTALS"]
    assert query["queryDescription"]["ksqlHostQueryStatus"] == {f"{HOST}:{plant.port}": "RUNNING"}
    assert plant.call("/is_valid_property/auto.offset.reset") == (200, True)
    _, metadata = plant.call("/v1/metadata")
    assert metadata["clusterId"] == plant.call("/v1/metadata/id")[1]
    assert metadata["clusterId"]["scope"]["clusters"]["ksql-cluster"] == "default_"


def test_arguments_of_every_function_make_up_its_signature():
    functions = Functions()
    for found in map(functions.describe, functions.names(with_aliases=False)):
        for overload in describe_function(found)["functions"]:
            parts = (
                ("[{} {}{}]" if each["description"] else "{} {}{}").format(
                    each["name"], each["type"], "..." * each["isVariadic"]
                )
                for each in overload["arguments"]
            )
            rebuilt = f"{found.name}({', '.join(parts)}) -> {overload['returnType']}"
            assert rebuilt.replace("* *", "*") == overload["description"]


@pytest.mark.parametrize(
    ("path", "body"),
    [("/inserts-stream", b'{"target": "readings"}\n'), ("/query", b'{"ksql": "PRINT r;"}')],
)
def test_headers_come_before_any_row(plant, path, body):
    with socket.create_connection((HOST, plant.port), timeout=20) as client:
        head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nTransfer-Encoding: chunked\r\n\r\n"
        end = b"0\r\n\r\n" if path == "/query" else b""
        client.sendall(b"%b%x\r\n%b\r\n%b" % (head.encode(), len(body), body, end))
        assert client.recv(12) == b"HTTP/1.1 200"


def test_assertion_waits_for_its_topic_and_holds_nobody_up(plant):
    def refusal(sql):
        _, error = plant.call("/ksql", {"ksql": sql})
        return error["error_code"], error["cause"]

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(plant.ksql, "ASSERT TOPIC 'new' TIMEOUT 20 SECONDS;")
        wait_until(lambda: plant.metrics()["open_queries"] == 1)
        plant.ksql("CREATE STREAM s (a INT) WITH (kafka_topic='new', value_format='JSON');")
        assert waiting.result()[0]["exists"] is True
    assert plant.ksql("ASSERT NOT EXISTS TOPIC R;")[0]["exists"] is False
    assert refusal("ASSERT NOT EXISTS TOPIC r;") == (41700, "There is a topic r.")
    assert refusal("ASSERT TOPIC r WITH (replicas=3);") == (41700, "Topic r has REPLICAS=1, not 3.")
    assert refusal("ASSERT TOPIC r WITH (size=3);") == (40001, "SIZE cannot be asserted.")
    assert refusal("ASSERT TOPIC r TIMEOUT 1 DAY;")[0] == 40001
    assert refusal("ASSERT SCHEMA ID 1;") == (40001, "There is no Schema Registry to ask.")


def test_request_that_is_sent_again_with_its_key_is_carried_out_once(plant):
    for key in "aab":
        body = {"ksql": "INSERT INTO readings VALUES ('press', 1, 1);"}
        assert plant.call("/ksql", body, **{"Idempotency-Key": key}) == (200, [])
    assert plant.rows("SELECT n FROM totals;") == [[2]]


def test_open_window_says_when_it_closes_also_after_a_restart(plant):
    closes_ms = {
        "TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 2 SECONDS)": 32_000,
        "HOPPING (SIZE 10 SECONDS, ADVANCE BY 5 SECONDS, GRACE PERIOD 0 SECONDS)": 25_000,
        "TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 0 SECONDS, TIME PER KEY)": 30_000,
        "SESSION (5 SECONDS, GRACE PERIOD 1 SECOND)": 29_001,
        "SLIDING (SIZE 10 SECONDS, GRACE PERIOD 4 SECONDS)": 25_001,
    }
    for n, window in enumerate(closes_ms):
        plant.ksql(f"""CREATE TABLE w{n} AS SELECT device, COUNT(*) AS n FROM readings
            WINDOW {window} GROUP BY device EMIT FINAL;""")

    def reported():
        queries = plant.ksql("SHOW QUERIES EXTENDED;")[0]["queryDescriptions"]
        return [each["openWindow"] and each["openWindow"]["closesMs"] for each in queries]

    assert reported() == [None] * 6
    plant.insert("readings", [{"device": "a", "ts": ts} for ts in (21_000, 23_000)])
    assert reported() == [None, *closes_ms.values()]
    plant.kill()
    plant.start()
    assert reported() == [None, *closes_ms.values()]
    for n, time_ms in sorted(enumerate(closes_ms.values()), key=lambda pair: pair[1]):
        for ts, is_closed in ((time_ms - 1, False), (time_ms, True)):
            plant.insert("readings", [{"device": "a" if ts == 30_000 else "b", "ts": ts}])
            assert bool(plant.rows(f"SELECT * FROM w{n} WHERE device = 'a';")) == is_closed


def test_times_are_known_under_any_name(plant):
    plant.ksql("""CREATE TABLE w AS SELECT device, WINDOWEND AS till, MAX(ts) AS newest,
        SUM(ts) AS total FROM readings WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY device;""")
    sql = """WITH q AS (SELECT WINDOWSTART AS since, till AS a, newest AS b, total AS c,
        ROWTIME AS d, till - newest AS e FROM w) SELECT since, a, b, c, d, e FROM q;"""
    with plant.open("/query-stream", {"sql": sql, "details": True}) as reply:
        assert json.loads(reply.readline())["timeColumns"] == ["SINCE", "A", "B", "D"]
