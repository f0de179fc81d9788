"""The topic of a stream or table."""

from tailrace.connectors.kafka.broker import Broker
from tailrace.model.sources import Source


def create_topic(broker: Broker, source: Source) -> None:
    config = {}
    if source.is_table:
        config["cleanup.policy"] = "compact,delete" if source.window else "compact"
    if source.append_time:
        config["message.timestamp.type"] = "LogAppendTime"
    limits = {"retention.ms": source.retention.ms, "retention.bytes": source.retention.bytes}
    config |= {name: str(limit) for name, limit in limits.items() if limit is not None}
    broker.create(source.topic, source.partitions, config)


def places_of(source: Source) -> list[tuple[str, int]]:
    return [(source.topic, partition) for partition in range(source.partitions)]
