"""Writing messages: acknowledged when flushed, or together with offsets in a transaction."""

from collections.abc import Iterable, Mapping
from functools import partial
from time import monotonic
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition
from msgspec.structs import replace

from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.clients import LARGEST_MESSAGE_BYTES, in_background
from tailrace.connectors.kafka.failures import SPOILED, Access, KafkaFailure
from tailrace.connectors.kafka.limits import NOW, Outgoing
from tailrace.connectors.kafka.wire import LABEL

BY_KEY = -1  # As a partition: the one that Java's producer would pick.

_FULL_SECONDS = 0.005
_LOOK_SECONDS = 0.2
# After a refusal, an abort can wait in vain for the batches that were sent behind the refused one.
_ABORT_SECONDS = 1
_ALONE_MESSAGES = 500
# How large a message may be is left to its topic, whatever the properties say.
_TRANSACTING = {
    "retry.backoff.ms": 20,
    "message.max.bytes": LARGEST_MESSAGE_BYTES,
    "queue.buffering.max.kbytes": LARGEST_MESSAGE_BYTES // 1024 + 1024,
}


class Writer:
    def __init__(self, broker: Broker, settings: Mapping[str, Any] | None = None) -> None:
        self._broker, self._access = broker, Access("Write")
        self._producer = broker.producer(settings)
        self._failure: KafkaFailure | None = None
        self._on_delivery: Any = self._note

    def send(self, topic: str, messages: Iterable[Outgoing], label: bytes = b"") -> None:
        produce, note = self._producer.produce, self._on_delivery
        headers: Any = [(LABEL, label)] if label else None
        for key, value, partition, time_ms in messages:
            while True:
                try:
                    # Names for the arguments would add a fifth to the cost.
                    produce(topic, value, key, partition, note, None, time_ms, headers)
                    break
                except BufferError:
                    self._producer.poll(_FULL_SECONDS)
                except KafkaException as exception:
                    self._fail(topic, exception.args[0])
                    raise self._first_failure() from None
        self._producer.poll(0)

    def append(self, topic: str, partition: int, key: bytes, value: bytes) -> list[int]:
        """Send one message. The list holds its offset once it has been flushed."""
        offsets: list[int] = []

        def note(error: KafkaError | None, message: Message) -> None:
            self._note(error, message)
            offsets.append(message.offset() or 0)

        usual, self._on_delivery = self._on_delivery, note
        try:
            self.send(topic, [(key, value, partition, NOW)])
        finally:
            self._on_delivery = usual
        return offsets

    def flush(self) -> None:
        deadline = monotonic() + self._broker.timeout_seconds
        with self._broker.explained(self._access):
            while self._producer.flush(_LOOK_SECONDS):
                if doom := self._doom():
                    raise doom
                if monotonic() > deadline:
                    self._producer.purge()
                    self._producer.poll(0)
                    self._failure = self._broker.failure(KafkaError(KafkaError._TIMED_OUT))
                    break
        if self._failure is not None:
            raise self._first_failure()

    def _doom(self) -> KafkaFailure | None:
        """Return why no further message will be sent, if that is so."""
        return None

    def _first_failure(self) -> KafkaFailure:
        failure, self._failure = self._doom() or self._failure, None
        assert failure is not None
        return failure

    def _note(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self._fail(message.topic() or "", error)

    def _fail(self, topic: str, error: KafkaError) -> None:
        access = replace(self._access, topic=topic)
        self._failure = self._failure or self._broker.failure(error, access)


class Transactor(Writer):
    """Making it ends what an earlier writer of the same name left open, and fences that one."""

    def __init__(
        self, broker: Broker, name: str, group: str = "", *, batch_bytes: int | None = None
    ) -> None:
        """With `batch_bytes` of 1, each message goes alone, and `refused` names a culprit."""
        settings: dict[str, Any] = {"transactional.id": name, **_TRANSACTING}
        if batch_bytes is not None:
            settings["batch.size"] = batch_bytes
        self.sends_alone = batch_bytes == 1
        if self.sends_alone:  # A long queue would outlast the transaction.
            settings |= {"queue.buffering.max.messages": _ALONE_MESSAGES, "linger.ms": 0}
        super().__init__(broker, settings)
        self.is_open = False
        self._access = Access("Write", group=group, transactional_id=name)
        self.refused: list[tuple[str, Outgoing, KafkaError]] = []  # Each with its topic.
        self._on_delivery = None  # A message that fails makes the commit fail.
        with broker.explained(self._access):
            self._producer.init_transactions(broker.timeout_seconds)

    def send(self, topic: str, messages: Iterable[Outgoing], label: bytes = b"") -> None:
        if not self.is_open:
            with self._broker.explained(self._access):
                self._producer.begin_transaction()
            self.is_open = True
        if not self.sends_alone:
            super().send(topic, messages, label)
            return
        usual = self._on_delivery
        for message in messages:
            self._on_delivery = usual or partial(self._note_refusal, topic, message)
            try:
                super().send(topic, [message], label)
            finally:
                self._on_delivery = usual

    def commit(self, offsets: Mapping[Place, int], member: Any) -> None:
        """The group refuses the offsets, and so the whole, if `member` is no longer current."""
        seconds = self._broker.timeout_seconds
        positions = [TopicPartition(*place, offset) for place, offset in offsets.items()]
        send = partial(self._producer.send_offsets_to_transaction, positions, member, seconds)
        with self._broker.explained(self._access):
            try:
                # librdkafka (issues 5456 and 5511) never returns from this if the group's
                # coordinator shuts down meanwhile.
                if positions:
                    in_background(send).result(seconds)
            except TimeoutError:
                self.is_open = False  # It can take no more calls. The next writer ends its work.
                raise self._broker.failure(KafkaError(KafkaError._TIMED_OUT)) from None
            self._producer.commit_transaction(seconds)
        self.is_open = False

    def abort(self) -> None:
        if self.is_open:
            with self._broker.explained(self._access):
                self._producer.abort_transaction(_ABORT_SECONDS)
            self.is_open = False

    def _note_refusal(self, topic: str, sent: Outgoing, error: KafkaError | None, _: Any) -> None:
        """A delivery report lacks the message's time, so `sent` is kept beside it."""
        if error is not None and error.code() in SPOILED:
            self.refused.append((topic, sent, error))

    def _doom(self) -> KafkaFailure | None:
        """The client tells what spoiled a transaction only in reply to a call about it."""
        try:
            if self.is_open:
                self._producer.begin_transaction()  # It cannot succeed, as one is open.
        except KafkaException as exception:
            if (error := exception.args[0]).txn_requires_abort() or error.fatal():
                return self._broker.failure(error, self._access)
        return None
