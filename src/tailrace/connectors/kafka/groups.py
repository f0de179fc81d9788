"""Consumer groups: membership, only to share out one topic's partitions, and their progress."""

from collections.abc import Iterable, Mapping
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.failures import Access

_MAX_POLL_INTERVAL_MS = 3_600_000  # Restoring a large state takes time.


class Member:
    def __init__(self, broker: Broker, group: str, topic: str) -> None:
        self.owned: set[int] = set()
        self.has_lost = False  # Some partition was taken away since the caller last reset this.
        self.has_joined = False
        self.has_failed = False  # The client tells of an error only once, so it needs replacing.
        self._broker, self._access = broker, Access("Read", topic, group)
        self._consumer = broker.consumer(
            {
                "group.id": group,
                "partition.assignment.strategy": "cooperative-sticky",
                "max.poll.interval.ms": _MAX_POLL_INTERVAL_MS,
                "enable.partition.eof": False,
            }
        )
        self._consumer.subscribe([topic], self._assign, self._revoke, self._revoke)

    def poll(self) -> None:
        with self._broker.explained(self._access):
            message = self._consumer.poll(0)
        if message is not None and (error := message.error()) is not None:
            self.has_failed = True
            raise self._broker.failure(error, self._access)

    def proof(self) -> Any:
        """Return what a commit shows the group. It counts only if `has_lost` is still false."""
        # A member that has been thrown out has no generation, which a broker would not check.
        # Its loss is queued before that can be seen, so polling afterwards finds it.
        proof = self._consumer.consumer_group_metadata()
        self.poll()
        return proof

    def leave(self) -> None:
        self._consumer.close()

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        unread = [TopicPartition(each.topic, each.partition, OFFSET_END) for each in partitions]
        consumer.incremental_assign(unread)
        consumer.pause(unread)
        self.has_joined = True
        self.owned.update(each.partition for each in partitions)

    def _revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.owned.difference_update(each.partition for each in partitions)
        self.has_lost |= bool(partitions)


class Progress:
    """What a group has committed, seen from outside it."""

    def __init__(self, broker: Broker, group: str) -> None:
        self._broker, self._access = broker, Access(group=group)
        # Otherwise it would wait for an open transaction, instead of giving the last commit.
        self._consumer = broker.consumer({"group.id": group, "isolation.level": "read_uncommitted"})

    def offsets(self, places: Iterable[Place]) -> dict[Place, int]:
        """A partition for which nothing has been committed has 0."""
        with self._broker.explained(self._access):
            asked = [TopicPartition(*place) for place in places]
            found = self._consumer.committed(asked, self._broker.timeout_seconds)
        return {(each.topic, each.partition): max(each.offset, 0) for each in found}

    def has_reached(self, ends: Mapping[Place, int]) -> bool:
        return all(offset >= ends[place] for place, offset in self.offsets(ends).items())

    def close(self) -> None:
        self._consumer.close()
