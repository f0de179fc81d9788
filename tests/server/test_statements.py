"""`/ksql`, `/status`, `/info` and `/metrics`."""

import pytest

EARLIEST = {"ksql.streams.auto.offset.reset": "earliest"}


def test_command_has_a_status_that_survives_a_restart(plant):
    (entity,) = plant.ksql("CREATE STREAM high AS SELECT * FROM readings WHERE watts > 5;")
    assert entity["@type"] == "currentStatus"
    assert (entity["commandId"], entity["commandSequenceNumber"]) == ("stream/HIGH/create", 2)
    plant.restart()
    assert plant.call("/status/stream/HIGH/create")[1]["status"] == "SUCCESS"
    plant.ksql(f"TERMINATE {entity['commandStatus']['queryId']};")
    assert plant.call("/status")[1]["commandStatuses"]["stream/HIGH/create"] == "TERMINATED"
    assert plant.call("/status/stream/NONE/create")[1]["error_code"] == 40400


def test_every_statement_gives_its_entity(plant):
    kinds = {
        "CREATE TYPE place AS STRUCT<x DECIMAL(4, 1), tags ARRAY<STRING>>": "currentStatus",
        "CREATE STREAM b (device STRING KEY, ts BIGINT, watts INT)"
        " WITH (kafka_topic='b', value_format='JSON')": "currentStatus",
        "INSERT INTO b SELECT * FROM readings": "currentStatus",
        "CREATE STREAM c (a INT) WITH (kafka_topic='c', value_format='JSON')": "currentStatus",
        "ALTER STREAM c ADD COLUMN p place": "currentStatus",
        "DESCRIBE c EXTENDED": "sourceDescription",
        "SHOW STREAMS": "streams",
        "LIST TABLES": "tables",
        "SHOW TABLES EXTENDED": "source_descriptions",
        "SHOW TOPICS": "kafka_topics",
        "SHOW QUERIES": "queries",
        "SHOW QUERIES EXTENDED": "query_descriptions",
        "SHOW FUNCTIONS": "function_names",
        "SHOW TYPES": "type_list",
        "SHOW PROPERTIES": "properties",
        "SHOW VARIABLES": "variables",
        "DESCRIBE FUNCTION abs": "describe_function",
        "EXPLAIN CTAS_TOTALS_0": "queryDescription",
        "EXPLAIN SELECT * FROM totals": "queryDescription",
        "PAUSE ALL": "currentStatus",
        "RESUME ALL": "currentStatus",
        "DROP TYPE place": "currentStatus",
        "DROP STREAM IF EXISTS none": "currentStatus",
        "DROP TABLE totals": "currentStatus",
    }
    entities = plant.ksql(";\n".join(kinds))
    assert {each["statementText"][:-1]: each["@type"] for each in entities} == kinds
    struct = entities[5]["sourceDescription"]["fields"][1]["schema"]
    assert struct["fields"][0]["schema"]["parameters"] == {"precision": 4, "scale": 1}
    assert struct["fields"][1]["schema"]["memberSchema"]["type"] == "STRING"


def test_error_has_its_place_its_fix_and_what_came_before(plant):
    sql = "SHOW TABLES;\nCREATE STREAM s AS SELECT wats FROM readings; DROP TABLE totals;"
    status, error = plant.call("/ksql", {"ksql": sql})
    assert (status, error["@type"], error["error_code"]) == (400, "statement_error", 40001)
    assert error["statementText"] == "CREATE STREAM s AS SELECT wats FROM readings;"
    assert (error["position"]["line"], error["position"]["column"]) == (2, 27)
    assert "WATS" in error["cause"] and "WATTS" in error["fix"]
    assert [each["@type"] for each in error["entities"]] == ["tables"]
    assert plant.ksql("SHOW TABLES;")[0]["tables"][0]["name"] == "TOTALS"


def test_wrong_requests_get_ksqldbs_codes(plant):
    for path, body, headers, code in [
        ("/ksql", {"ksql": "SELECT * FROM totals;"}, {}, 40002),
        ("/ksql", {"ksql": "CRATE;"}, {}, 40001),
        ("/ksql", {"ksql": "RUN SCRIPT 'other.sql';"}, {}, 40001),
        ("/ksql", {}, {}, 40000),
        ("/ksql", b"{", {}, 40000),
        ("/ksql", b'{"ksql": "\xff"}', {}, 40000),
        ("/ksql", {"ksql": 5}, {}, 40000),
        ("/ksql", {"ksql": "SHOW TABLES;"}, {"Accept": "text/xml"}, 40600),
        ("/ksql", None, {}, 40500),
        ("/nowhere", None, {}, 40400),
        ("/query", {"ksql": "DROP TABLE totals;"}, {}, 40001),
        ("/query", {"ksql": "SELECT * FROM totals; SELECT * FROM totals;"}, {}, 40001),
        ("/query-stream", {"sql": "-- nothing"}, {}, 40001),
        ("/query-stream", {"sql": "PRINT r;"}, {"Accept": "application/json"}, 40600),
        ("/close-query", {"queryId": "CTAS_TOTALS_0"}, {}, 40000),
        ("/inserts-stream", b'{"target": "none"}\n', {}, 40001),
        ("/inserts-stream", b"", {}, 40000),
        ("/topics/none", b"{}", {}, 40400),
        ("/topics/r", b"{}", {"Content-Encoding": "br"}, 41500),
    ]:
        status, error = plant.call(path, body, **headers)
        assert (status, error["error_code"]) == (code // 100, code), (path, body)


def test_properties_and_variables_end_with_their_request(plant):
    assert plant.ksql("INSERT INTO readings VALUES ('a', 1, 9);") == []
    sql = "DEFINE b = 'old'; CREATE STREAM ${b} AS SELECT * FROM readings WHERE watts > ${a};"
    plant.ksql(sql, streamsProperties={"auto.offset.reset": "latest"}, sessionVariables={"a": 5})
    plant.ksql("SET 'auto.offset.reset' = 'latest';")
    plant.ksql("CREATE STREAM new AS SELECT * FROM readings;")
    assert plant.ksql("SHOW VARIABLES;")[0]["variables"] == []
    plant.restart()
    plant.insert("r", [{"device": "b", "ts": 2, "watts": 1}, {"device": "c", "ts": 3, "watts": 6}])
    assert plant.rows("SELECT device FROM old;") == [["c"]]
    assert sorted(plant.rows("SELECT device FROM new;")) == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        ("*/*", "application/json"),
        (
            "application/vnd.ksql.v1+json; q=0.9, application/json; q=0.5",
            "application/vnd.ksql.v1+json",
        ),
    ],
)
def test_content_type_is_negotiated(server, accept, chosen):
    with server.open("/ksql", {"ksql": "SHOW TOPICS;"}, Accept=accept) as reply:
        assert reply.headers["Content-Type"] == chosen
    assert server.call("/info")[1]["KsqlServerInfo"]["serverStatus"] == "RUNNING"


def test_metrics_show_records_skips_lag_and_state(plant):
    plant.insert("r", [{"device": "a", "ts": 1}, {"device": "b", "ts": 1}, {"ts": "x"}])
    plant.ksql("PAUSE CTAS_TOTALS_0;")
    plant.insert("r", [{"device": "c", "ts": 1}] * 5)
    metrics = plant.metrics()
    assert metrics['records_total{source="READINGS",topic="r"}'] == 7
    assert metrics['skipped_total{topic="r",reason="bad"}'] == 1
    assert metrics['query_lag_records{query="CTAS_TOTALS_0"}'] == 5
    assert metrics['query_status{query="CTAS_TOTALS_0",status="PAUSED"}'] == 1
    assert metrics['state_entries{source="TOTALS"}'] == 2
