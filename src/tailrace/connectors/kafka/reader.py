"""Reading partitions that the caller picks, and knowing how far each has been read."""

from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from time import monotonic

from confluent_kafka import KafkaError, Message, TopicPartition

from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.clients import log
from tailrace.connectors.kafka.failures import Access, KafkaFailure

_POLL_MESSAGES = 2000
_WAIT_SECONDS = 0.005
# An open transaction holds a reader back until it times out, which is a minute by default.
_STALL_SECONDS = 75
# The client connects again by itself. It also looks its group up, which a reader has no use for.
_HARMLESS = (
    KafkaError._TRANSPORT,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
)

# It is given a partition, and the offsets there that were deleted before they were read.
OnGap = Callable[[Place, range], None]


class Reader:
    def __init__(self, broker: Broker, on_gap: OnGap | None = None) -> None:
        """If retention has deleted an offset, it goes on with the oldest record that is left."""
        self.offsets: dict[Place, int] = {}  # The next of each partition.
        self.at_end: set[Place] = set()  # As far as the latest fetch could tell.
        self.is_drained = False  # The latest poll took all that had been fetched.
        self._broker = broker
        self._failure: KafkaFailure | None = None
        self._on_gap, self._out_of_range = on_gap, set[Place]()
        self._consumer = broker.consumer({"auto.offset.reset": "error"} if on_gap else None)

    def add(self, offsets: Mapping[Place, int]) -> None:
        with self._broker.explained():
            self._consumer.incremental_assign([TopicPartition(*p, n) for p, n in offsets.items()])
        self.offsets.update(offsets)

    def remove(self, place: Place) -> int:
        """Stop reading a partition, and return the offset to go on from."""
        with self._broker.explained():
            self._consumer.incremental_unassign([TopicPartition(*place)])
        self.at_end.discard(place)
        self._out_of_range.discard(place)
        return self.offsets.pop(place)

    def poll(self, seconds: float = 0) -> list[tuple[Place, list[Message]]]:
        """Return runs of messages, each from one partition."""
        if (failure := self._failure) is not None:
            self._failure = None
            raise failure
        if self._out_of_range:
            self._pass_over_gaps()
        with self._broker.explained():
            messages = self._consumer.consume(_POLL_MESSAGES, seconds)
        self.is_drained = len(messages) < _POLL_MESSAGES
        runs = []
        for topic, of_topic in groupby(messages, Message.topic):
            for partition, run in groupby(of_topic, Message.partition):
                place, taken = (topic or "", partition or 0), list(run)
                if any(map(Message.error, taken)):
                    taken = [each for each in taken if self._is_record(place, each)]
                elif place in self.offsets:
                    self._is_record(place, taken[-1])
                if taken and place in self.offsets:
                    runs.append((place, taken))
        return runs

    def until(self, ends: Mapping[Place, int]) -> Iterator[tuple[Place, list[Message]]]:
        """Read until each partition has reached an offset. It may go further."""
        moved_at = monotonic()
        while behind := [place for place, end in ends.items() if self.offsets[place] < end]:
            if runs := self.poll(_WAIT_SECONDS):
                yield from runs
                moved_at = monotonic()
            elif monotonic() - moved_at > _STALL_SECONDS:
                topic, partition = behind[0]
                raise KafkaFailure(f"Partition {partition} of {topic} gives no more records.")

    def close(self) -> None:
        self._consumer.close()

    def _pass_over_gaps(self) -> None:
        assert self._on_gap is not None
        for place, first in self._broker.starts(self._out_of_range, 0).items():
            offset = self.remove(place)
            self.add({place: first})
            if offset < first:  # Otherwise it was past the end of a topic that was made again.
                self._on_gap(place, range(offset, first))

    def _is_record(self, place: Place, message: Message) -> bool:
        error, offset = message.error(), message.offset() or 0
        if error is not None and error.code() != KafkaError._PARTITION_EOF:
            if error.code() in _HARMLESS:
                log.debug(error.str())
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._out_of_range.update({place} & self.offsets.keys())
            else:  # The next poll raises it, so that no record beside it is lost.
                self._failure = self._broker.failure(error, Access("Read", place[0]))
            return False
        if place in self.offsets:
            self.offsets[place] = offset if error else offset + 1
            (self.at_end.add if error else self.at_end.discard)(place)
        return error is None
