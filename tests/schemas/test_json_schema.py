import json
from decimal import Decimal

import pytest

serdes = pytest.importorskip("confluent_kafka.schema_registry.json_schema")

INFERRED = "CREATE STREAM other WITH (kafka_topic='t', value_format='JSON_SR');"
READING = {
    "title": "Reading",
    "type": "object",
    "properties": {
        "n": {"type": "integer"},
        "watts": {"type": ["number", "null"]},
        "state": {"enum": ["on", "off"]},
        "at": {"$ref": "#/definitions/place"},
        "either": {"oneOf": [{"type": "integer"}, {"type": "array"}]},
    },
    "definitions": {"place": {"type": "object", "properties": {"bay": {"type": "string"}}}},
    "required": ["n"],
    "additionalProperties": False,
}


def test_object_is_inferred_read_and_written_back(create, confluent):
    given = {"n": 1, "watts": None, "at": {"bay": "b"}, "either": [2]}
    payload = confluent(lambda client: serdes.JSONSerializer(json.dumps(READING), client))(given)
    topic = create(INFERRED)
    assert topic.columns == (
        "N BIGINT, WATTS DOUBLE, STATE STRING, AT STRUCT<BAY STRING>, EITHER STRING"
    )
    values = topic.read(payload)
    assert values == [1, None, None, {"BAY": "b"}, "[2]"]
    assert topic.write(*values).value == payload[:5] + json.dumps(given).replace(" ", "").encode()


def test_sink_is_valid_by_its_schema_and_infers_its_own_columns(create, confluent):
    topic = create("""
        CREATE STREAM s (n INT, d DECIMAL(4, 1), at TIMESTAMP, b BYTES, m MAP<STRING, ARRAY<DATE>>)
          WITH (kafka_topic='t', value_format='JSON_SR');""")
    payload = topic.write(None, Decimal("1.5"), 7, b"abc", {"k": [1, None]}).value
    read = confluent(lambda client: serdes.JSONDeserializer(None, None, client))(payload)
    assert read == {"N": None, "D": 1.5, "AT": 7, "B": "YWJj", "M": {"k": [1, None]}}
    assert create(INFERRED).columns == topic.columns


def test_references_are_followed(create, registry):
    registry.add("reading", READING, "JSON")
    link = {"name": "r.json", "subject": "reading", "version": 1}
    schema = {"properties": {"at": {"$ref": "r.json#/properties/at"}}}
    registry.add("t-value", schema, "JSON", [link])
    assert create(INFERRED).columns == "AT STRUCT<BAY STRING>"
