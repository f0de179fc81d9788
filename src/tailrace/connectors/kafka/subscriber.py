"""Receiving at least once, in a group: a partition is one member's, until it leaves or dies."""

from collections.abc import Callable, Iterator, Sequence
from threading import RLock
from typing import Self

from confluent_kafka import Consumer, KafkaException, TopicPartition
from msgspec import Struct

from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.clients import log
from tailrace.connectors.kafka.failures import Access
from tailrace.connectors.kafka.settings import KafkaAddress
from tailrace.model.errors import UsageError

_BATCH_MESSAGES = 1000
_WAIT_SECONDS = 0.1

OnPartitions = Callable[[list[int]], None]


class Message(Struct, gc=False):
    key: bytes | None
    payload: bytes
    partition: int
    offset: int
    time_ms: int


class Subscriber:
    """A member of the address's group, or of `group` if it names none.

    `on_assign` and `on_revoke` are called inside `poll`, with the partitions that come and go:
    whoever keeps state by key loads and drops it there. Any thread may call `close`.
    """

    def __init__(
        self,
        address: KafkaAddress,
        group: str | None = None,
        *,
        on_assign: OnPartitions | None = None,
        on_revoke: OnPartitions | None = None,
    ) -> None:
        if not address.topic or not (address.group or group):
            fix = f"Write it as in kafka://{address.settings.servers}/TOPIC?group=NAME."
            raise UsageError(f"{address} needs a topic and a group.", fix=fix)
        self._broker, self._topic = Broker(address.settings), address.topic
        self._broker.partitions(address.topic)
        self._access = Access("Read", address.topic, address.group or group or "")
        self._lock, self._is_closed = RLock(), False
        self._owned: set[int] = set()
        self._on_assign, self._on_revoke = on_assign, on_revoke
        self._consumer = self._broker.consumer(
            {
                "group.id": address.group or group,
                "partition.assignment.strategy": "cooperative-sticky",
                "auto.offset.reset": address.start,
                "enable.partition.eof": False,
            }
        )
        self._consumer.subscribe([address.topic], self._assign, self._revoke, self._revoke)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def batches(self) -> Iterator[list[Message]]:
        """Yield messages as soon as any have arrived, until `close`."""
        while not self._is_closed:
            if batch := self.poll(_WAIT_SECONDS):
                yield batch

    def poll(self, timeout_seconds: float = 0.0) -> list[Message]:
        """Return what has arrived: nothing if the time ran out, or after `close`."""
        with self._lock, self._broker.explained():
            first = None if self._is_closed else self._consumer.poll(timeout_seconds)
            received = [] if first is None else [first, *self._consumer.consume(_BATCH_MESSAGES, 0)]
            for each in received:
                if (error := each.error()) is not None:
                    log.warning("%s", self._broker.failure(error, self._access))
            return [
                Message(m.key(), m.value() or b"", partition, m.offset() or 0, m.timestamp()[1])
                for m in received
                if m.error() is None and (partition := m.partition() or 0) in self._owned
            ]

    def acknowledge(self, batch: Sequence[Message]) -> bool:
        """Commit these messages and all before them. If it returns False, they may come again."""
        offsets = {each.partition: each.offset + 1 for each in batch}
        with self._lock:
            if self._is_closed or not offsets.keys() <= self._owned:
                return False
            try:
                if positions := [TopicPartition(self._topic, *each) for each in offsets.items()]:
                    for answer in self._consumer.commit(offsets=positions, asynchronous=False):
                        if answer.error is not None:
                            raise KafkaException(answer.error)
            except KafkaException as exception:
                log.warning("%s", self._broker.failure(exception.args[0], self._access))
                return False
        return True

    def fault(self) -> str | None:
        """Ask the cluster, and return why the topic cannot be read, if it cannot."""
        return self._broker.fault(self._topic)

    def close(self) -> None:
        was_closed, self._is_closed = self._is_closed, True
        with self._lock:
            if not was_closed:
                self._consumer.close()

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        numbers = [each.partition for each in partitions]
        self._owned.update(numbers)
        if self._on_assign and numbers:
            self._on_assign(numbers)

    def _revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        numbers = [each.partition for each in partitions]
        self._owned.difference_update(numbers)
        if self._on_revoke and numbers:
            self._on_revoke(numbers)
