"""The topic of a stream or table."""

from msgspec.structs import replace

from tailrace.connectors.kafka.broker import Broker
from tailrace.model.sources import Source

_HOUR_MS = 3_600_000
_NO_LIMIT = 2**63 - 1
# Kafka compacts all but a partition's newest segment. By default it starts a new one when the
# messages' own times span a week, so a table's history would lose its versions while it is loaded.
_SEGMENTS_BY_SIZE = {"segment.ms": str(_NO_LIMIT), "segment.bytes": str(128 * 2**20)}


def create_topic(broker: Broker, source: Source) -> None:
    config = {}
    if source.is_table:
        config["cleanup.policy"] = "compact,delete" if source.window else "compact"
    if source.append_time:
        config["message.timestamp.type"] = "LogAppendTime"
    limits = {"retention.ms": source.retention.ms, "retention.bytes": source.retention.bytes}
    config |= {name: str(limit) for name, limit in limits.items() if limit is not None}
    # Kafka 4 refuses a message that is dated over an hour ahead, which would stop the query that
    # writes it. A query may pass on any time, so a derived source's topic gets no limit.
    ahead_ms = _NO_LIMIT
    if not source.derived and source.max_future_ms is not None:
        ahead_ms = min(source.max_future_ms + _HOUR_MS, _NO_LIMIT)
    newer = {"message.timestamp.after.max.ms": str(ahead_ms)}
    preferred = [newer]
    if source.is_table and not source.window:
        preferred = [newer | _SEGMENTS_BY_SIZE, newer, _SEGMENTS_BY_SIZE]
    broker.create(source.topic, source.partitions, config, preferred)


def places_of(source: Source) -> list[tuple[str, int]]:
    return [(source.topic, partition) for partition in range(source.partitions)]


def as_it_is(broker: Broker, source: Source) -> tuple[Source, str]:
    """Return a source with the partitions that its topic has now, and the topic's id."""
    topic = broker.describe([source.topic])[source.topic]
    return replace(source, partitions=topic.partitions), topic.id
