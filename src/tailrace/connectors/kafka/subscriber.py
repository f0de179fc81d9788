"""Receiving at least once, in a group: a partition is one member's, until it leaves or dies."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from threading import RLock
from typing import Self

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, TopicPartition
from msgspec import Struct

from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.clients import log
from tailrace.connectors.kafka.failures import Access, KafkaFailure
from tailrace.connectors.kafka.settings import KafkaAddress
from tailrace.dataflow.processing_log import describe_gap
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
        self._start = OFFSET_END if address.start == "latest" else OFFSET_BEGINNING
        self._next_offsets: dict[int, int] = {}  # By partition, as far as they are known.
        self._jumps: dict[Place, range] = {}  # Offsets passed over, which may have been deleted.
        self._loss: str | None = None
        self._on_assign, self._on_revoke = on_assign, on_revoke
        self._consumer = self._broker.consumer(
            {
                "group.id": address.group or group,
                "partition.assignment.strategy": "cooperative-sticky",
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
            batch = [
                Message(m.key(), m.value() or b"", partition, m.offset() or 0, m.timestamp()[1])
                for m in received
                if m.error() is None and (partition := m.partition() or 0) in self._owned
            ]
            self._look_for_gaps(batch)
            return batch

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
        """Return why the topic cannot be read, or what retention has deleted of it unread."""
        return self._broker.fault(self._topic) or self._loss

    def close(self) -> None:
        was_closed, self._is_closed = self._is_closed, True
        with self._lock:
            if not was_closed:
                self._consumer.close()

    def _look_for_gaps(self, batch: list[Message]) -> None:
        """Offsets also jump over markers and compacted records. The topic's start tells which."""
        jumps = self._jumps
        for each in batch:
            if each.offset > (expected := self._next_offsets.get(each.partition, each.offset)):
                jumps.setdefault((self._topic, each.partition), range(expected, each.offset))
            self._next_offsets[each.partition] = each.offset + 1
        with suppress(KafkaFailure):  # The batch must not be lost, so the next one asks again.
            for place, first in self._broker.starts(jumps if batch else (), 0).items():
                jump = jumps.pop(place)
                if gap := range(jump.start, min(jump.stop, first)):
                    self._loss = describe_gap(place, gap)
                    log.warning("%s", self._loss)

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """`start` is only for a partition with no offset, and not for one whose offset is gone."""
        numbers = [each.partition for each in partitions]
        stored = consumer.committed(partitions, self._broker.timeout_seconds) if numbers else []
        for each in stored:
            if each.error is not None:
                raise KafkaException(each.error)
            if each.offset >= 0:
                self._next_offsets[each.partition] = each.offset
            else:
                self._next_offsets.pop(each.partition, None)
                each.offset = self._start
        consumer.incremental_assign(stored)
        self._owned.update(numbers)
        if self._on_assign and numbers:
            self._on_assign(numbers)

    def _revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        numbers = [each.partition for each in partitions]
        self._owned.difference_update(numbers)
        if self._on_revoke and numbers:
            self._on_revoke(numbers)
