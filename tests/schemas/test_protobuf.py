from decimal import Decimal

import pytest
from servers.registry import descriptors

from tailrace.model.errors import AnalysisError

serdes = pytest.importorskip("confluent_kafka.schema_registry.protobuf")

INFERRED = "CREATE STREAM s WITH (kafka_topic='t', value_format='PROTOBUF'{});"
PLANT = """
syntax = "proto3";
package plant;
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
message First { int32 n = 1; }
message Reading {
  enum State { OFF = 0; ON = 1; }
  map<string, Place> places = 1;
  message Place { sint32 bay = 1; }
  State state = 2;
  optional uint32 count = 3;
  google.protobuf.DoubleValue watts = 4;
  google.protobuf.Timestamp at = 5;
  oneof level { float exact = 6; string rough = 7; }
  repeated bytes marks = 8;
}
"""


def message_class(text, name):
    from google.protobuf.message_factory import GetMessages

    return GetMessages(descriptors(text).file)[name]


def test_message_is_inferred_read_and_written_back(create, confluent, registry):
    kind = message_class(PLANT, "plant.Reading")
    id_ = registry.add("t-value", PLANT, "PROTOBUF")
    latest = {"auto.register.schemas": False, "use.latest.version": True}
    serialize = confluent(lambda client: serdes.ProtobufSerializer(kind, client, latest))
    topic = create(INFERRED.format(", value_schema_full_name='plant.Reading'"))
    assert topic.columns == (
        "PLACES MAP<STRING, STRUCT<BAY INTEGER>>, STATE STRING, COUNT BIGINT, WATTS DOUBLE, "
        "AT TIMESTAMP, LEVEL_0 STRUCT<EXACT DOUBLE, ROUGH STRING>, MARKS ARRAY<BYTES>"
    )
    full = kind(state=1, count=0, watts={"value": 0}, rough="low", marks=[b"a"])
    full.places["a"].bay = -2
    full.at.FromMilliseconds(-1)
    for message, values in [
        (full, [{"a": {"BAY": -2}}, "ON", 0, 0.0, -1, {"EXACT": None, "ROUGH": "low"}, [b"a"]]),
        (kind(), [{}, "OFF", None, None, None, None, []]),
    ]:
        assert topic.read(serialize(message)) == values
        assert topic.write(*values).value == serialize(message)
    assert registry.subjects["t-value"] == [id_]


def test_record_names_its_message_by_indexes(create, registry):
    registry.add("t-value", PLANT, "PROTOBUF")
    topic = create("CREATE STREAM s (n INT, bay INT) WITH (kafka_topic='t', format='PROTOBUF');")
    assert topic.read(b"\0\0\0\0\1" + b"\0" + b"\x08\x04") == [4, None]
    assert topic.read(b"\0\0\0\0\1" + b"\4\2\0" + b"\x08\x04") == [None, 2]
    with pytest.raises(ValueError, match="has no message"):
        topic.read(b"\0\0\0\0\1" + b"\2\x10")


def test_schema_that_confluent_registers_is_read(create, confluent):
    kind = message_class(PLANT, "plant.First")
    payload = confluent(lambda client: serdes.ProtobufSerializer(kind, client))(kind(n=3))
    assert create(INFERRED.format("")).read(payload) == [3]


def test_confluent_reads_a_sink(create, confluent, registry):
    topic = create("""
        CREATE STREAM s (d DECIMAL(4, 1), day DATE, t TIME, p ARRAY<STRUCT<n BIGINT>>)
          WITH (kafka_topic='t', value_format='PROTOBUF', value_schema_full_name='a.Row');""")
    kind = message_class(registry.version("t-value")["schema"], "a.Row")
    values = [Decimal("-12.8"), 31, 61_001, [{"N": 5}]]
    payload = topic.write(*values).value
    assert confluent(lambda client: serdes.ProtobufDeserializer(kind))(payload) == kind(
        D={"value": b"\x80", "precision": 4, "scale": 1},
        DAY={"year": 1970, "month": 2, "day": 1},
        T={"minutes": 1, "seconds": 1, "nanos": 10**6},
        P=[{"N": 5}],
    )
    assert topic.read(payload) == values
    assert create(INFERRED.format("").replace(" s ", " again ")).columns == topic.columns


@pytest.mark.parametrize(
    ("nulls", "payload", "read"),
    [(None, b"", [0, ""]), ("OPTIONAL", b"\x08\0", [0, None]), ("WRAPPER", b"\x0a\0", [0, None])],
)
def test_null_is_zero_unless_it_has_a_representation(create, registry, nulls, payload, read):
    option = f", value_protobuf_nullable_representation='{nulls}'" if nulls else ""
    topic = create(
        f"CREATE STREAM s (n INT, t STRING) WITH (kafka_topic='t', format='PROTOBUF_NOSR'{option});"
    )
    assert topic.write(0, None).value == payload
    assert topic.read(payload) == read
    assert registry.requests == []


def test_key_is_a_message_and_imports_are_references(create, registry):
    registry.add("place", 'syntax = "proto3"; message Place { int32 bay = 1; }', "PROTOBUF")
    link = {"name": "site/place.proto", "subject": "place", "version": 1}
    text = 'syntax = "proto3"; import "site/place.proto"; message Key { Place at = 1; }'
    registry.add("t-key", text, "PROTOBUF", [link])
    topic = create("CREATE TABLE s (n INT) WITH (kafka_topic='t', format='PROTOBUF');")
    assert topic.columns == "AT STRUCT<BAY INTEGER>, N INTEGER"
    assert topic.write({"BAY": 7}, 1).key == b"\0\0\0\0\2\0\x0a\2\x08\7"


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [("message {", "a.proto", "not valid Protobuf .line 1"), ("", "../a.proto", "relative path")],
)
def test_schema_that_cannot_be_compiled_is_explained(create, registry, text, name, cause):
    registry.add("other", 'syntax = "proto3";', "PROTOBUF")
    link = {"name": name, "subject": "other", "version": 1}
    registry.add("t-value", f'syntax = "proto3"; {text}', "PROTOBUF", [link])
    with pytest.raises(AnalysisError, match=cause):
        create(INFERRED.format(""))


@pytest.mark.parametrize("syntax", ["proto2", "proto3"])
def test_text_that_is_not_utf8_is_refused(create, registry, syntax):
    text = f'syntax = "{syntax}"; message Place {{ optional string name = 1; }}'
    header = b"\0" + registry.add("t-value", text, "PROTOBUF").to_bytes(4) + b"\0"
    topic = create(INFERRED.format(""))
    assert topic.read(header + b"\n\4cafe") == ["cafe"]
    with pytest.raises(ValueError):
        topic.read(header + b"\n\4caf\xe9")
