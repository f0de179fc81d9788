"""What statements ask about the Kafka cluster itself: its topics, their readers and its schemas."""

from collections import defaultdict

from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.schema_registry import SchemaRegistry


class KafkaCluster:
    """The cluster that a service runs on. Any thread may use it."""

    def __init__(self, broker: Broker, service_id: str) -> None:
        self._broker, self.service_id = broker, service_id
        self.id = broker.metadata().cluster_id or ""

    def replicas(self) -> dict[str, list[int]]:
        return {
            name: [len(topic.partitions[number].replicas) for number in sorted(topic.partitions)]
            for name, topic in self._broker.metadata().topics.items()
        }

    def consumers(self) -> dict[str, tuple[int, int]]:
        readers = defaultdict[str, list[str]](list)  # The group of each consumer.
        for group in self._broker.groups():
            for member in group.members:
                assigned = member.assignment.topic_partitions if member.assignment else ()
                for topic in {each.topic for each in assigned}:
                    readers[topic].append(group.group_id)
        return {topic: (len(groups), len(set(groups))) for topic, groups in readers.items()}

    def has_schema(self, subject: str | None, schema_id: int | None) -> bool | None:
        registry = self._broker.schemas.registry
        return registry.has(subject, schema_id) if isinstance(registry, SchemaRegistry) else None
