"""Writing messages: acknowledged when flushed, or together with offsets in a transaction."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import partial
from threading import Thread
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from tailrace.connectors.kafka.broker import Broker, KafkaFailure, Place
from tailrace.model.errors import DataError

BY_KEY = -1  # As a partition: the one that Java's producer would pick.
NOW = 0  # As a time.

# A key, a value, a partition and a time.
Outgoing = tuple[bytes | None, bytes | None, int, int]

_FULL_SECONDS = 0.005
# One entry of a query's state is one message, however large.
_TRANSACTING = {
    "retry.backoff.ms": 20,
    "message.max.bytes": 64 * 2**20,
    "queue.buffering.max.kbytes": 65 * 1024,
}


class Writer:
    def __init__(self, broker: Broker, settings: Mapping[str, Any] | None = None) -> None:
        self._broker = broker
        self._producer = broker.producer(settings)
        self._error: KafkaError | None = None
        self._on_delivery: Any = self._note

    def send(self, topic: str, messages: Iterable[Outgoing]) -> None:
        produce, note = self._producer.produce, self._on_delivery
        for key, value, partition, time_ms in messages:
            while True:
                try:
                    # Names for the arguments would add a fifth to the cost.
                    produce(topic, value, key, partition, note, None, time_ms)
                    break
                except BufferError:
                    self._producer.poll(_FULL_SECONDS)
                except KafkaException as exception:
                    raise self._refusal(topic, value, exception.args[0]) from None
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
        if self._producer.flush(self._broker.timeout_seconds):
            self._producer.purge()
            self._producer.poll(0)
            self._error = KafkaError(KafkaError._TIMED_OUT)
        self.check()

    def check(self) -> None:
        """Raise if a message has been refused."""
        if (error := self._error) is not None:
            self._error = None
            raise self._broker.failure(error)

    def _note(self, error: KafkaError | None, message: Message) -> None:
        self._error = self._error or error

    def _refusal(self, topic: str, value: bytes | None, error: KafkaError) -> DataError:
        if error.code() != KafkaError.MSG_SIZE_TOO_LARGE:
            return self._broker.failure(error)
        cause = f"A message of {len(value or b''):,} bytes is too large for {topic}."
        return DataError(cause, fix="Raise message.max.bytes, in the properties and on the broker.")


class Transactor(Writer):
    """Making it ends what an earlier writer of the same name left open, and fences that one."""

    def __init__(self, broker: Broker, name: str) -> None:
        super().__init__(broker, {"transactional.id": name, **_TRANSACTING})
        self.is_open = False
        self._on_delivery = None  # A message that fails makes the commit fail.
        with broker.explained():
            self._producer.init_transactions(broker.timeout_seconds)

    def send(self, topic: str, messages: Iterable[Outgoing]) -> None:
        if not self.is_open:
            with self._broker.explained():
                self._producer.begin_transaction()
            self.is_open = True
        super().send(topic, messages)

    def commit(self, offsets: Mapping[Place, int], member: Any) -> None:
        """The group refuses the offsets, and so the whole, if `member` is no longer current."""
        seconds = self._broker.timeout_seconds
        positions = [TopicPartition(*place, offset) for place, offset in offsets.items()]
        send = partial(self._producer.send_offsets_to_transaction, positions, member, seconds)
        with self._broker.explained():
            try:
                # librdkafka (issues 5456 and 5511) never returns from this if the group's
                # coordinator shuts down meanwhile.
                _in_background(send).result(seconds)
            except TimeoutError:
                self.is_open = False  # It can take no more calls. The next writer ends its work.
                raise self._broker.failure(KafkaError(KafkaError._TIMED_OUT)) from None
            self._producer.commit_transaction(seconds)
        self.is_open = False

    def abort(self) -> None:
        if self.is_open:
            try:
                self._producer.abort_transaction(self._broker.timeout_seconds)
            except KafkaException as exception:
                raise KafkaFailure(exception.args[0].str()) from None
            self.is_open = False


def _in_background(call: Callable[[], None]) -> Future[None]:
    """An executor's threads would be waited for when the process ends."""
    outcome = Future[None]()

    def run() -> None:
        try:
            call()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return outcome
