"""A cluster that caps its topics' settings, grants rights by prefix, and has ksqlDB's files."""

from concurrent.futures import Future

import pytest

from tailrace.model.errors import DataError

SCRIPT = """CREATE STREAM s (site STRING) WITH (kafka_topic='@s', format='JSON', partitions=2);
CREATE TABLE t WITH (kafka_topic='@t') AS SELECT site, COUNT(*) AS n FROM s GROUP BY site;
INSERT INTO s VALUES ('north');"""
KSQLDB_PROPERTIES = """
listeners=http://127.0.0.1:8088
ksql.service.id={service}
ksql.logging.processing.topic.auto.create=true
ksql.internal.topic.replicas=1
ksql.streams.num.stream.threads=4
ksql.streams.num.standby.replicas=1
ksql.streams.state.dir=/nowhere
ksql.streams.cache.max.bytes.buffering=10000000
processing.guarantee=exactly_once_v2
ksql.streams.producer.acks=1
ksql.streams.producer.delivery.timeout.ms=2147483647
ksql.streams.producer.max.block.ms=9223372036854775807
ksql.streams.producer.compression.type=snappy
ksql.streams.producer.confluent.batch.expiry.ms=9223372036854775807
producer.linger.ms=5
consumer.max.poll.records=500
ksql.streams.consumer.auto.offset.reset=earliest
ksql.streams.topic.segment.ms=600000
ksql.streams.topic.retention.ms=1000
"""


def internal(cluster, suffix):
    (name,) = [t for t in cluster.broker.topics() if cluster.id in t and suffix in t]
    return cluster.broker.config(name)


@pytest.mark.parametrize(("cap", "given"), [(2**23, 2**23), (1_048_588, 1_048_588)])
def test_internal_topics_get_the_largest_messages_that_a_policy_allows(
    cluster, monkeypatch, cap, given
):
    from confluent_kafka import KafkaError, KafkaException
    from confluent_kafka.admin import AdminClient

    create_topics = AdminClient.create_topics

    def under_policy(client, topics, **options):
        if int(topics[0].config.get("max.message.bytes", 0)) <= cap:
            return create_topics(client, topics, **options)
        (refusal := Future()).set_exception(KafkaException(KafkaError(KafkaError.POLICY_VIOLATION)))
        return {topics[0].topic: refusal}

    monkeypatch.setattr(AdminClient, "create_topics", under_policy)
    cluster.connect().run(SCRIPT)
    assert cluster.values("@t", 1) == [{"N": 1}]
    for suffix in ("changelog", "repartition"):
        assert internal(cluster, suffix)["max.message.bytes"] == str(given)


def test_readers_need_no_right_on_any_group(cluster):
    for group in ("_tailrace-reader", "_tailrace-@reader"):
        cluster.deny("ALL", "GROUP", group)
    try:
        (db := cluster.connect()).run(SCRIPT)
        cluster.eventually(lambda: db.query("SELECT n FROM t"), [{"N": 1}])
    finally:
        cluster.deny("ALL", "GROUP", "_tailrace-reader", is_denied=False)


@pytest.mark.parametrize(
    ("operation", "name", "acl"),
    [("CREATE", "@t", "Create on the topic @t"), ("ALL", "@s", "Describe on the topic @s")],
)
def test_a_statement_names_the_acl_that_it_lacks(cluster, operation, name, acl):
    cluster.deny(operation, "TOPIC", name)
    cluster.deny("CREATE", "BROKER", "kafka-cluster")
    try:
        with pytest.raises(DataError, match=cluster.named(f"The missing ACL is {acl}")):
            cluster.connect().run(SCRIPT)
    finally:
        cluster.deny("CREATE", "BROKER", "kafka-cluster", is_denied=False)


def test_the_properties_of_a_ksqldb_server_work_as_they_are(cluster, start_server, tmp_path):
    (path := tmp_path / "ksql.properties").write_text(KSQLDB_PROPERTIES.format(service=cluster.id))
    server = start_server("--kafka", cluster.address, "--kafka-properties", path)
    server.ksql(cluster.named(SCRIPT))
    assert cluster.values("@t", 1) == [{"N": 1}]
    config = internal(cluster, "repartition")
    assert (config["segment.ms"], config["retention.ms"]) == ("600000", "-1")
    assert f"_tailrace-{cluster.id}-commands" in cluster.broker.topics()
