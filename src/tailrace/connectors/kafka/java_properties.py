"""Properties for ksqlDB, Kafka Streams or Java's clients, turned into librdkafka's."""

import re
from collections.abc import Mapping

from tailrace.model.errors import UsageError

_RENAMED = {
    "max.request.size": "message.max.bytes",
    "fetch.max.wait.ms": "fetch.wait.max.ms",
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
}
# A name that ends with a dot stands for all that start with it.
_UNUSED_NAMES = (
    # Java's clients. The formats of a source say how to read it.
    "key.serializer value.serializer key.deserializer value.deserializer client.dns.lookup "
    "bootstrap.servers ssl.protocol ssl.enabled.protocols ssl.provider buffer.memory max.block.ms "
    "max.poll.records default.api.timeout.ms send.buffer.bytes receive.buffer.bytes "
    "metadata.max.idle.ms interceptor.classes exclude.internal.topics partitioner. "
    "metric.reporters metrics. "
    "auto.include.jmx.reporter socket.connection.setup.timeout.max.ms confluent. config.providers "
    "config.providers. auto.commit.interval.ms "
    # What results that are written exactly once leave no choice in.
    "acks retries enable.idempotence delivery.timeout.ms max.in.flight.requests.per.connection "
    "transactional.id group.instance.id partition.assignment.strategy processing.guarantee "
    # Kafka Streams, whose threads, caches and stores have no counterpart here.
    "application. num. state. cache. statestore. rocksdb. default. dsl. task. rack.aware. "
    "topology. upgrade.from poll.ms max.task.idle.ms max.warmup.replicas acceptable.recovery.lag "
    "probing.rebalance.interval.ms buffered.records.per.partition built.in.metrics.version "
    "repartition.purge.interval.ms windowstore. window.size.ms windowed. log.summary.interval.ms "
    "processing. production. deserialization. errors. processor.wrapper.class "
    "ensure.explicit.internal.resource.naming "
    # ksqlDB's own HTTP server.
    "listeners advertised.listener authentication. access.control. ssl.client. rest.servlet. "
    "websocket. query.stream. response.http.headers.config sni.check.enabled"
)
_UNUSED = frozenset(_UNUSED_NAMES.split())
_UNUSED_STARTS = tuple(name for name in _UNUSED if name.endswith("."))
_LOGIN = re.compile(r"""\b(username|password)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s;]+))""")


def from_java(written: Mapping[str, str]) -> dict[str, str]:
    """Leave out the names that mean nothing here. The client refuses one that is unknown."""
    client = {
        _RENAMED.get(name, name): value
        for name, value in written.items()
        if name not in _UNUSED and not name.startswith(_UNUSED_STARTS)
    }
    for name, *spellings in _LOGIN.findall(client.pop("sasl.jaas.config", "")):
        client[f"sasl.{name}"] = "".join(spellings)
    if client.get("ssl.endpoint.identification.algorithm") == "":
        client["ssl.endpoint.identification.algorithm"] = "none"
    if _store_type(client, "truststore", "PEM"):
        client["ssl.ca.location"] = client.pop("ssl.truststore.location")
    client.pop("ssl.truststore.password", None)
    if _store_type(client, "keystore", "PEM", "PKCS12") == "PEM":
        client["ssl.key.location"] = client.pop("ssl.keystore.location")
        client["ssl.certificate.location"] = client["ssl.key.location"]
    return client


def _store_type(client: dict[str, str], store: str, *readable: str) -> str | None:
    """Take out the type of a key or trust store, and return it if the store is a file."""
    written, path = client.pop(f"ssl.{store}.type", None), client.get(f"ssl.{store}.location")
    if path is None:
        return None
    by_suffix = {"jks": "JKS", "p12": "PKCS12", "pfx": "PKCS12"}
    kind = (written or by_suffix.get(path.rpartition(".")[2].lower(), "PEM")).upper()
    if kind not in readable:
        raise UsageError(
            f"The {store} {path} is {kind}, and only {' or '.join(readable)} can be read.",
            fix="Convert it, with `keytool -list -rfc` or `keytool -importkeystore`.",
        )
    return kind
