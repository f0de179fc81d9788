import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from math import inf, nan

import pytest

from tailrace.model.errors import AnalysisError, UsageError

serdes = pytest.importorskip("confluent_kafka.schema_registry.avro")

INFERRED = "CREATE STREAM s WITH (kafka_topic='t', value_format='AVRO');"


def record(name="Reading", **fields):
    listed = [{"name": field, "type": type_} for field, type_ in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def logical(type_, kind, **more):
    return {"type": type_, "logicalType": kind, **more}


@pytest.fixture
def theirs(confluent):
    def serialize(schema, value):
        return confluent(lambda client: serdes.AvroSerializer(client, json.dumps(schema)))(value)

    return serialize


ENTRY = record("Pair", key="string", value="int") | {"connect.internal.type": "MapEntry"}
CENTS = {"precision": 6, "scale": 2}


@pytest.mark.parametrize(
    ("schema", "given", "type_", "value"),
    [
        ("boolean", True, "BOOLEAN", True),
        ("int", -7, "INTEGER", -7),
        ("long", 2**40, "BIGINT", 2**40),
        ("float", 0.5, "DOUBLE", 0.5),
        (["null", "string"], "é", "STRING", "é"),
        (["double", "null"], None, "DOUBLE", None),
        ("bytes", b"\0", "BYTES", b"\0"),
        ({"type": "fixed", "name": "Two", "size": 2}, b"ab", "BYTES", b"ab"),
        ({"type": "enum", "name": "State", "symbols": ["ON", "OFF"]}, "OFF", "STRING", "OFF"),
        (logical("bytes", "decimal", **CENTS), Decimal("-1.50"), "DECIMAL(6, 2)", Decimal("-1.50")),
        (
            logical("fixed", "decimal", name="F", size=4, **CENTS),
            Decimal("-2.00"),
            "DECIMAL(6, 2)",
            Decimal("-2.00"),
        ),
        (logical("int", "date"), date(1970, 1, 3), "DATE", 2),
        (logical("int", "time-millis"), time(0, 0, 1), "TIME", 1000),
        (logical("long", "timestamp-millis"), datetime.fromtimestamp(5, UTC), "TIMESTAMP", 5000),
        (logical("long", "timestamp-micros"), datetime.fromtimestamp(5, UTC), "BIGINT", 5 * 10**6),
        ({"type": "array", "items": ["null", "int"]}, [1, None], "ARRAY<INTEGER>", [1, None]),
        ({"type": "map", "values": "long"}, {"a": 1}, "MAP<STRING, BIGINT>", {"a": 1}),
        (
            {"type": "array", "items": ENTRY},
            [{"key": "a", "value": 1}],
            "MAP<STRING, INTEGER>",
            {"a": 1},
        ),
        (record("a.Place", bay="int"), {"bay": 3}, "STRUCT<BAY INTEGER>", {"BAY": 3}),
        (
            ["null", "int", record("a.Place", bay="int")],
            {"bay": 3},
            "STRUCT<INT INTEGER, PLACE STRUCT<BAY INTEGER>>",
            {"INT": None, "PLACE": {"BAY": 3}},
        ),
        (["int", "long"], 2**40, "STRUCT<INT INTEGER, LONG BIGINT>", {"INT": None, "LONG": 2**40}),
    ],
)
def test_type_is_inferred_read_and_written_back(create, theirs, schema, given, type_, value):
    payload = theirs(record(someField=schema), {"someField": given})
    topic = create(INFERRED)
    assert topic.columns == f"SOMEFIELD {type_}"
    assert topic.read(payload) == [value]
    assert topic.write(value).value == payload


def test_confluent_reads_a_sink(create, confluent, registry):
    topic = create("""
        CREATE STREAM s (`a b` INT, d DECIMAL(4, 1), at TIMESTAMP, p STRUCT<m MAP<STRING, INT>>)
          WITH (kafka_topic='s', value_format='JSON');
        CREATE STREAM o WITH (kafka_topic='t', value_format='AVRO', value_schema_full_name='a.B')
          AS SELECT * FROM s;""")
    assert json.loads(registry.version("t-value")["schema"])["name"] == "B"
    values = [None, Decimal("12.8"), 1000, {"M": {"a": None}}]
    payload = topic.write(*values).value
    assert confluent(serdes.AvroDeserializer)(payload) == {
        "a_b": None,
        "D": Decimal("12.8"),
        "AT": datetime.fromtimestamp(1, UTC),
        "P": {"M": {"a": None}},
    }
    assert topic.read(payload) == values


def test_each_record_is_read_with_its_own_schema(create, theirs, registry):
    old = theirs(record(gone="string", n="int"), {"gone": "x", "n": 1})
    schema = record(n="long")
    schema["fields"].insert(0, {"name": "unit", "type": "string", "default": "W"})
    new = theirs(schema, {"unit": "kW", "n": 2})
    topic = create(INFERRED)
    registry.requests.clear()
    assert list(map(topic.read, [old, new, old, new])) == [[None, 1], ["kW", 2]] * 2
    assert len(registry.requests) == 2


def test_declared_columns_are_converted(create, theirs):
    schema = record(n="long", at=logical("long", "timestamp-micros"), s="int")
    good, bad = (theirs(schema, {"n": n, "at": 5_000_999, "s": 3}) for n in (1, 2**40))
    topic = create(
        "CREATE STREAM s (n INT, at TIMESTAMP, s STRING) WITH (kafka_topic='t', format='AVRO');"
    )
    assert topic.read(good) == [1, 5000, "3"]
    with pytest.raises(ValueError, match=r"Column N: .* out of range"):
        topic.read(bad)


@pytest.mark.parametrize(("schema", "value"), [("long", 5), ("string", "a"), ("bytes", b"ab")])
def test_single_key_and_unwrapped_value_are_bare(create, theirs, registry, schema, value):
    payload = theirs(schema, value)
    registry.add("t-key", registry.version("t-value")["schema"])
    topic = create("CREATE TABLE s WITH (kafka_topic='t', format='AVRO', wrap_single_value=false);")
    assert [column.name for column in topic.source.columns] == ["ROWKEY", "ROWVAL"]
    assert topic.read(payload, payload) == [value, value]
    message = topic.write(value, value)
    assert message.key == message.value == payload


def test_references_are_followed(create, registry):
    registry.add("place", record("a.Place", bay="int"))
    link = {"name": "a.Place", "subject": "place", "version": 1}
    registry.add("t-value", record("a.Move", start="Place", stop="a.Place"), references=[link])
    topic = create(INFERRED)
    assert topic.read(b"\0\0\0\0\2\2\4") == [{"BAY": 1}, {"BAY": 2}]


def test_recursive_schema_needs_listed_columns(create, theirs):
    payload = theirs(
        record(n="int", next=["null", "Reading"]), {"n": 1, "next": {"n": 2, "next": None}}
    )
    with pytest.raises(AnalysisError, match=r"(?s)Reading holds itself.*List the value columns"):
        create(INFERRED)
    topic = create("CREATE STREAM s (next STRUCT<n INT>) WITH (kafka_topic='t', format='AVRO');")
    assert topic.read(payload) == [{"N": 2}]


def test_schema_id_keeps_names_and_fills_defaults(create, confluent, registry):
    schema = record(watts="long")
    schema["fields"] += [
        {"name": "unit", "type": "string", "default": "W"},
        {"name": "mark", "type": "bytes", "default": "ÿ"},
        {"name": "either", "type": ["int", "string"], "default": 4},
    ]
    id_ = registry.add("elsewhere", schema)
    source = create(
        f"CREATE STREAM s WITH (kafka_topic='s', format='AVRO', value_schema_id={id_});"
    )
    assert source.columns.startswith("watts BIGINT, unit STRING")
    sink = f"CREATE STREAM o WITH (kafka_topic='t', value_schema_id={id_}) AS SELECT"
    for columns, cause in [
        ("`watts`, 1 AS other", "Column OTHER: the schema has no field"),
        ("`unit`", "requires a field watts"),
        ("`unit` AS watts", "it is STRING, but the schema has BIGINT"),
    ]:
        with pytest.raises(UsageError, match=cause):
            create(f"{sink} {columns} FROM s;")
    assert "t-value" not in registry.subjects
    topic = create(f"{sink} `watts` AS watts FROM s;")
    assert registry.subjects["t-value"] == [id_]
    read = confluent(serdes.AvroDeserializer)(topic.write(5).value)
    assert read == {"watts": 5, "unit": "W", "mark": b"\xff", "either": 4}
    with pytest.raises(ValueError, match="Column WATTS: the schema does not allow NULL"):
        topic.write(None)


def test_sink_may_gain_a_column_but_not_change_one(create, registry):
    create("CREATE STREAM s (n INT, t STRING) WITH (kafka_topic='s', value_format='AVRO');")
    create("CREATE STREAM o WITH (kafka_topic='t') AS SELECT n FROM s;")
    create("CREATE OR REPLACE STREAM o WITH (kafka_topic='t') AS SELECT n, t FROM s;")
    assert len(registry.subjects["t-value"]) == 2
    with pytest.raises(UsageError, match="t-value is incompatible"):
        create("CREATE STREAM p WITH (kafka_topic='t') AS SELECT t AS n FROM s;")


def test_text_that_is_not_utf8_is_refused(create, theirs):
    payload = theirs(record(name_="string"), {"name_": "cafe"})
    with pytest.raises(ValueError):
        create(INFERRED).read(payload.replace(b"cafe", b"caf\xe9"))


def test_nan_and_infinity_are_read_as_null(create, theirs):
    schema = record(v="float", n="double", xs={"type": "array", "items": "double"})
    payload = theirs(schema, {"v": nan, "n": -inf, "xs": [1.0, inf]})
    columns = "v DOUBLE, n INT, xs ARRAY<DOUBLE>"
    topic = create(f"CREATE STREAM s ({columns}) WITH (kafka_topic='u', value_format='AVRO');")
    assert topic.read(payload) == [None, None, [1.0, None]]
