"""What all the formats share: the registry, inference, bad bytes, and running without Kafka."""

import random
import sys
from decimal import Decimal

import pytest
from msgspec import msgpack

import tailrace
from tailrace.connectors.kafka.schema_registry import URL_PROPERTY, SchemaRegistry, schemas_of
from tailrace.model.errors import AnalysisError, DataError, UsageError
from tailrace.model.sources import Format, Source

FORMATS = ["AVRO", "PROTOBUF", "PROTOBUF_NOSR", "JSON_SR"]
ROW = {"type": "record", "name": "Row", "fields": [{"name": "n", "type": "int"}]}
WIDE = """CREATE STREAM s (k INT KEY, j STRING KEY, b BOOLEAN, n BIGINT, x DOUBLE, t STRING,
  y BYTES, d DECIMAL(30, 4), at TIMESTAMP, day DATE, clock TIME, a ARRAY<DECIMAL(3, 1)>,
  m MAP<STRING, STRUCT<i INT>>) WITH (kafka_topic='t', format='{}');"""


def wide_row(chance):
    number = chance.randrange
    return [
        *(number(-(2**31), 2**31), "k", chance.random() < 0.5, number(-(2**63), 2**63)),
        *(chance.uniform(-1e9, 1e9), chr(number(1, 0xD000)), chance.randbytes(3)),
        *(Decimal(f"{number(-(10**29), 10**29)}E-4"), number(-(10**13), 10**13)),
        *(number(-99_999, 99_999), number(86_400_000), [Decimal("0.0"), Decimal("-12.8")]),
        {"a": {"I": number(9)}},
    ]


@pytest.mark.parametrize("format_", FORMATS)
def test_every_type_comes_back(create, format_):
    topic, chance = create(WIDE.format(format_)), random.Random(1)
    for _ in range(200):
        message = topic.write(*(row := wide_row(chance)))
        assert repr(topic.read(message.value, message.key)) == repr(row)


@pytest.mark.parametrize("format_", FORMATS)
def test_damaged_bytes_are_only_ever_a_bad_record(create, format_):
    topic, chance, refused = create(WIDE.format(format_)), random.Random(2), 0
    for _ in range(2000):
        payload = bytearray(topic.write(*wide_row(chance)).value)
        payload[chance.randrange(5, len(payload))] = chance.randrange(256)
        try:
            topic.read(bytes(payload[: chance.choice([None, None, chance.randrange(40)])]))
        except ValueError:
            refused += 1
    assert refused > 200


def test_unknown_schema_is_a_bad_record_but_an_outage_is_not(create, registry):
    topic = create("CREATE STREAM s (n INT) WITH (kafka_topic='t', value_format='AVRO');")
    with pytest.raises(ValueError, match="does not start with a zero byte"):
        topic.read(b'{"n": 1}')
    with pytest.raises(ValueError, match=r"Schema 9 .* no schema of that id"):
        topic.read(b"\0\0\0\0\x09\2")
    registry.failures = 3
    with pytest.raises(DataError, match="answered 503"):
        topic.read(b"\0\0\0\0\1\2\2")
    registry.failures = 1
    assert topic.read(b"\0\0\0\0\1\2\2") == [1]


def test_wrong_path_is_not_taken_for_a_missing_schema(registry):
    with pytest.raises(DataError, match=r"unexpected answer \(404\)"):
        SchemaRegistry(f"{registry.url}/wrong").by_id(1)


def test_login_comes_from_the_properties_or_the_url_and_is_never_shown(registry):
    registry.login = "app:s3cret@"
    registry.add("t-value", ROW)
    login = {"ksql.schema.registry.basic.auth.user.info": registry.login}
    assert schemas_of({URL_PROPERTY: registry.url, **login}).type_of(Format("AVRO"), "t-value")
    assert SchemaRegistry(registry.url.replace("//", "//app:s3cret%40@")).by_id(1)
    with pytest.raises(DataError, match="refused access") as refusal:
        SchemaRegistry(registry.url.replace("//", "//app:mistyped@")).by_id(1)
    assert "mistyped" not in str(refusal.value)


@pytest.mark.parametrize("url", ["localhost", "file:///tmp/x", "http://", "http://localhost:x"])
def test_address_must_be_http(url):
    with pytest.raises(UsageError, match="not the address"):
        SchemaRegistry(url)


@pytest.mark.parametrize(
    ("columns", "properties", "cause"),
    [
        ("", "kafka_topic='u', value_format='AVRO'", "no subject u-value"),
        (
            "",
            "kafka_topic='t', value_format='PROTOBUF'",
            "type is AVRO, but the format is PROTOBUF",
        ),
        ("", "kafka_topic='t', value_format='AVRO', value_schema_id=7", "no schema of that id"),
        ("(n INT)", "kafka_topic='t', value_format='AVRO', value_schema_id=1", "cannot be listed"),
        ("(n INT KEY)", "kafka_topic='t', value_format='AVRO'", "column N, and that name is taken"),
        ("", "kafka_topic='bare', value_format='AVRO'", "WRAP_SINGLE_VALUE=FALSE"),
    ],
)
def test_inference_says_what_is_wrong(create, registry, columns, properties, cause):
    registry.add("t-value", ROW)
    registry.add("bare-value", '"int"')
    with pytest.raises(AnalysisError, match=cause):
        create(f"CREATE STREAM s {columns} WITH ({properties});")


def test_declared_source_leaves_an_existing_subject_alone(create, registry):
    registry.add("t-value", ROW)
    topic = create(
        "CREATE STREAM s (k INT KEY, t STRING) WITH (kafka_topic='t', value_format='AVRO');"
    )
    assert registry.subjects == {"t-value": [1]}
    assert msgpack.decode(msgpack.encode(topic.source), type=Source) == topic.source


def test_missing_registry_and_library_name_their_fix(create, monkeypatch):
    source = create("CREATE STREAM s (n INT) WITH (kafka_topic='t', value_format='AVRO');").source
    with pytest.raises(UsageError, match="--schema-registry URL"):
        schemas_of({}).register(source)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(UsageError, match=r"(?s)needs fastavro.*pip install .fastavro"):
        create("CREATE STREAM o AS SELECT * FROM s;")


@pytest.mark.parametrize("format_", FORMATS)
def test_without_kafka_a_format_is_a_label(format_, tmp_path):
    with tailrace.connect(tmp_path) as db:
        db.execute(f"""
            CREATE STREAM s (k STRING KEY, n INT) WITH (kafka_topic='t', format='{format_}');
            CREATE STREAM again (k STRING KEY, n BIGINT) WITH (kafka_topic='t', format='{format_}');
            CREATE TABLE totals AS SELECT k, SUM(n) AS total FROM again GROUP BY k;
            INSERT INTO s VALUES ('a', 2);""")
    with tailrace.connect(tmp_path) as db:
        db.insert("s", [{"k": "a", "n": 3}])
        assert list(db.query("SELECT * FROM totals;")) == [{"K": "a", "TOTAL": 5}]


def test_stored_query_plans_again_without_the_registry(registry, tmp_path):
    registry.add("t-value", ROW)
    with tailrace.connect(tmp_path) as db:
        db.engine.backend.schemas = schemas_of({URL_PROPERTY: registry.url})
        db.execute("""
            CREATE STREAM s WITH (kafka_topic='t', value_format='AVRO');
            CREATE STREAM o WITH (value_schema_id=1) AS SELECT n + 1 AS n FROM s;""")
    with tailrace.connect(tmp_path) as db:
        rows = db.subscribe("SELECT * FROM o EMIT CHANGES;")
        db.insert("s", [{"n": 1}])
        assert list(rows.poll()) == [{"N": 2}]
