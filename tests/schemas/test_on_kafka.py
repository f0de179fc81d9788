"""A real server on a real broker, between Confluent's serializer and its deserializers."""

import json
import subprocess
import sys

import pytest
from servers.process import wait_until

client = pytest.importorskip("confluent_kafka")
avro = pytest.importorskip("confluent_kafka.schema_registry.avro")

READING = {
    "type": "record",
    "name": "Reading",
    "fields": [{"name": "device", "type": "string"}, {"name": "watts", "type": "int"}],
}


def produce(kafka, topic, values):
    from confluent_kafka.admin import AdminClient, NewTopic

    admin = AdminClient({"bootstrap.servers": kafka.address})
    if topic not in admin.list_topics(timeout=10).topics:
        admin.create_topics([NewTopic(topic, 2)])[topic].result()
    producer = client.Producer({"bootstrap.servers": kafka.address})
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(20) == 0


def first_value(kafka, topic):
    consumer = client.Consumer({"bootstrap.servers": kafka.address, "group.id": "schemas"})
    consumer.assign([client.TopicPartition(topic, number, 0) for number in range(2)])
    try:
        return consumer.poll(30).value()
    finally:
        consumer.close()


@pytest.fixture
def reading(confluent):
    serialize = confluent(lambda registry: avro.AvroSerializer(registry, json.dumps(READING)))
    return lambda device, watts: serialize({"device": device, "watts": watts})


def test_queries_read_and_write_registered_schemas(
    kafka, registry, start_server, confluent, reading, tmp_path
):
    produce(kafka, "avro-in", [reading("press", 70), b"not Avro", reading("press", 5)])
    registry.add("avro-in-value", registry.version("t-value")["schema"])
    registry.login = "app:secret"
    properties = tmp_path / "client.properties"
    properties.write_text("ksql.schema.registry.basic.auth.user.info=app:secret\n")
    server = start_server(
        *("--kafka", kafka.address, "--service-id", "schemas"),
        *("--schema-registry", registry.url, "--kafka-properties", properties),
    )
    server.ksql("""
        SET 'auto.offset.reset' = 'earliest';
        CREATE STREAM s WITH (kafka_topic='avro-in', value_format='AVRO');
        CREATE STREAM high WITH (kafka_topic='avro-high') AS SELECT watts FROM s WHERE watts > 50;
        CREATE TABLE totals WITH (kafka_topic='proto-totals', format='PROTOBUF')
          AS SELECT device, SUM(watts) AS total FROM s GROUP BY device;
        INSERT INTO s VALUES ('press', 1);""")
    wait_until(lambda: server.rows("SELECT * FROM totals;") == [["press", 76]])
    assert {"proto-totals-key", "proto-totals-value"} <= registry.subjects.keys()
    assert len(registry.subjects["avro-in-value"]) == 1

    changed = "CREATE STREAM o WITH (kafka_topic='avro-high') AS SELECT device AS watts FROM s;"
    status, refusal = server.call("/ksql", {"ksql": changed})
    assert (status, "incompatible" in refusal["message"]) == (400, True)
    assert "O" not in [each["name"] for each in server.ksql("SHOW STREAMS;")[0]["streams"]]

    registry.login = None
    assert confluent(avro.AvroDeserializer)(first_value(kafka, "avro-high")) == {"WATTS": 70}

    # A record of a new schema waits for the registry, and is not skipped.
    wider = {**READING, "fields": [*READING["fields"], {"name": "n", "type": "int", "default": 0}]}
    serialize = confluent(lambda registry: avro.AvroSerializer(registry, json.dumps(wider)))
    payload, registry.failures = serialize({"device": "press", "watts": 4}), 10**6
    produce(kafka, "avro-in", [payload])
    wait_until(lambda: "Cannot use the Schema Registry" in server.log())
    registry.failures = 0
    wait_until(lambda: server.rows("SELECT * FROM totals;") == [["press", 80]])

    server.ksql("DROP STREAM high DELETE TOPIC;")
    assert "avro-high-value" not in registry.subjects


def test_run_takes_the_registry_from_a_properties_file(kafka, registry, reading, tmp_path):
    produce(kafka, "run-in", [reading("press", 70)])
    (tmp_path / "p").write_text(f"ksql.schema.registry.url={registry.url}\n")
    (tmp_path / "a.sql").write_text("""
        CREATE STREAM s (watts INT) WITH (kafka_topic='run-in', value_format='AVRO');
        CREATE STREAM o WITH (value_format='JSON_SR', partitions=2) AS SELECT watts FROM s;""")
    broker = f"kafka://{kafka.address}"
    options = ["--input", f"{broker}?until=end&properties=p"]
    options += ["--output", f"{broker}/run-out?properties=p"]
    command = [sys.executable, "-m", "tailrace", "run", "a.sql", *options]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=60)
    id_ = registry.version("run-out-value")["id"]
    assert first_value(kafka, "run-out") == b"\0" + id_.to_bytes(4) + b'{"WATTS":70}'
