"""The topics that a statement needs: found, checked against what it says, or created."""

from collections.abc import Iterable
from time import monotonic

from msgspec.structs import replace

from tailrace.backends.kafka.changelogs import TOPIC_CONFIG
from tailrace.backends.kafka.topologies import Topology
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.clients import LARGEST_MESSAGE_BYTES
from tailrace.connectors.kafka.topics import create_topic
from tailrace.model.errors import AnalysisError, Span, suggest
from tailrace.model.sources import Source

_DELETE_AFTER_SECONDS = 3  # By then, the other servers have stopped an ended query too.

# Repartition topics have no retention time, because the tasks delete what they have read.
_REPARTITION_CONFIG = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "segment.bytes": str(64 * 2**20),
}
# A block holds at least one row, however large. Managed clusters cap this setting, so each size is
# tried in turn.
_MESSAGE_SIZES = [{"max.message.bytes": str(LARGEST_MESSAGE_BYTES >> n)} for n in range(6)]

_FIXED = ("cleanup.policy", "retention.ms", "delete.retention.ms")  # Others would lose data.


class TopicAdmin:
    """Creates and deletes the topics of sources, and the internal topics of queries."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._unused: list[tuple[float, list[str]]] = []  # When to delete which topics.

    def create(self, sources: Iterable[Source], topologies: Iterable[Topology]) -> None:
        """Register the sources' schemas, and create the topics that do not exist yet."""
        broker = self._broker
        for source in sources:
            broker.schemas.register(source)
            if broker.find(source.topic) is None:
                create_topic(broker, source)
        for topology in topologies:
            self._create_internal(topology.changelog, len(topology.tasks), TOPIC_CONFIG)
            for topic, partitions in topology.repartitions.items():
                self._create_internal(topic, partitions, _REPARTITION_CONFIG)

    def delete_sources(self, sources: Iterable[Source]) -> None:
        for source in sources:
            self._broker.delete([source.topic])
            self._broker.schemas.forget(source)

    def delete_internal(self, topologies: Iterable[Topology]) -> None:
        for topology in topologies:
            self._broker.delete(_internal_topics(topology))

    def delete_internal_later(self, topologies: Iterable[Topology]) -> None:
        """Leave the topics of ended queries to `delete_unused`, as servers may still use them."""
        due = monotonic() + _DELETE_AFTER_SECONDS
        self._unused += [(due, _internal_topics(topology)) for topology in topologies]

    def delete_unused(self, *, at_once: bool = False) -> None:
        while self._unused and (at_once or self._unused[0][0] <= monotonic()):
            self._broker.delete(self._unused.pop(0)[1])

    def _create_internal(self, topic: str, partitions: int, config: dict[str, str]) -> None:
        written = self._broker.settings.internal_topics
        config = config | written | {n: config[n] for n in _FIXED if n in config}
        self._broker.create(topic, partitions, config, _MESSAGE_SIZES)


def on_its_topic(source: Source, broker: Broker, span: Span) -> Source:
    """Return a source with the partitions that its topic has, or is about to have."""
    found = topic.partitions if (topic := broker.find(source.topic)) else None
    if found is None and not (source.partitions_known or source.derived):
        others = suggest(source.topic, sorted(n for n in broker.topics() if n[0] != "_"), "topics")
        fix = f"{others} To create it, add PARTITIONS=n to WITH (...)."
        raise AnalysisError(f"Kafka has no topic {source.topic}.", span=span, fix=fix)
    if found is not None and source.partitions_known and found != source.partitions:
        raise AnalysisError(
            f"Topic {source.topic} has {found} partitions, not {source.partitions}.",
            span=span,
            fix=f"Write PARTITIONS={found}, or use another KAFKA_TOPIC.",
        )
    return replace(source, partitions=found or source.partitions, partitions_known=True)


def _internal_topics(topology: Topology) -> list[str]:
    return [topology.changelog, *topology.repartitions]
