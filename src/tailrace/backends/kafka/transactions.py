"""A worker's writes: one Kafka transaction after another, without the results that Kafka refuses.

A result that the sink's topic does not take is logged and left out. If Kafka refuses one all the
same, the worker does the transaction again, and sends each message alone to find out which it was.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from tailrace.backends.kafka.topologies import Topology
from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.failures import KafkaFailure
from tailrace.connectors.kafka.limits import Outgoing, TopicLimits, refusal
from tailrace.connectors.kafka.writer import Transactor
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.model.errors import DataError

_BATCH_BYTES, _LEAST_BATCH_BYTES = 1_000_000, 1000
_SPARE_BYTES = 32


class Transactions:
    """It has a `writer` from `open` until `discard`."""

    def __init__(self, broker: Broker, topology: Topology, name: str, log: ProcessingLog) -> None:
        self.writer: Transactor | None = None
        self.limits: dict[str, TopicLimits] = {}  # By topic.
        self._broker, self._topology, self._name, self.log = broker, topology, name, log
        self._batch_bytes = int(broker.settings.of("producer").get("batch.size", _BATCH_BYTES))
        self._sent = 0  # How many results are in the open transaction.
        self._suspects = 0  # How many more results are to be sent alone.
        self._has_culprit = False  # Kafka has refused one of them.

    def open(self) -> None:
        topology = self._topology
        for topic in (topology.sink.topic, topology.changelog, *topology.repartitions):
            if topic in self.limits:
                self.limits[topic].read()
            else:
                self.limits[topic] = TopicLimits(self._broker, topic)
        size = min(self._batch_bytes, *(each.batch_bytes for each in self.limits.values()))
        size = 1 if self._suspects else size
        self.writer = Transactor(self._broker, self._name, topology.name, batch_bytes=size)

    def send(self, topic: str, messages: Iterable[Outgoing], label: bytes = b"") -> None:
        assert self.writer is not None
        if topic == self._topology.sink.topic:
            messages, skips = self.limits[topic].screen(results := list(messages))
            self.log.written(topic, len(results), skips)
            self._sent += len(messages)
        self.writer.send(topic, messages, label)

    def most_bytes(self, topic: str) -> int:
        """Return how large a message for one of the query's topics may be."""
        return self.limits[topic].message_bytes - _SPARE_BYTES

    def commit(self, offsets: Mapping[Place, int], member: Any) -> None:
        assert self.writer is not None
        self.writer.commit(offsets, member)
        sent, self._sent = self._sent, 0
        if self._suspects:
            self._suspects = max(self._suspects - sent, 0)
            if not (self._suspects or self._has_culprit):  # So it was the size of their batch.
                self._batch_bytes = max(self._batch_bytes // 4, _LEAST_BATCH_BYTES)

    def renew(self) -> None:
        """Go back to whole batches once the suspects have passed. Call it between transactions."""
        if self.writer is not None and self.writer.sends_alone and not self._suspects:
            self.open()

    def discard(self, *, was_refused: bool = False) -> None:
        """Abort the open transaction. Raises DataError if the query's own topics refuse it."""
        (writer, sent), self.writer, self._sent = (self.writer, self._sent), None, 0
        if writer is None:
            return
        with suppress(KafkaFailure):  # The next writer with this transactional id aborts it too.
            writer.abort()
        if was_refused and not writer.sends_alone:
            self._suspects, self._has_culprit = sent + 1, False
        for topic, message, error in writer.refused if was_refused and writer.sends_alone else ():
            if topic != self._topology.sink.topic:
                cause = f"One of its own topics is unfit. {refusal(topic, message, error)}"
                raise DataError(cause, fix="Then RESUME the query.")
            self.limits[topic].learn(message, error)
            self._has_culprit = True
