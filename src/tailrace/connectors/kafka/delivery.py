"""Writing to a user's topic in order, and learning what became of each message.

Kafka stores or refuses a partition's batch as a whole. So messages are sent a piece at a time, a
piece being small enough to make one batch for each partition. When one message spoils a batch, the
others are sent again before the next piece, and so each partition keeps its order.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from time import time

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.writer import Outgoing

_PIECE_MESSAGES = 5000
_PIECE_BYTES = 2**19
_SETTINGS = {
    "linger.ms": 60_000,  # Nothing is sent before the flush.
    "batch.num.messages": 2 * _PIECE_MESSAGES,
    "batch.size": 2 * _PIECE_BYTES,
    # The producer tries for as long as it lives. It is idempotent, so that doubles nothing.
    "message.timeout.ms": 0,
}
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
# These are the fault of one message in a batch. Any other error would meet every message.
_SPOILED = (
    *_TOO_LARGE,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError.INVALID_RECORD,
    KafkaError._INVALID_DIFFERENT_RECORD,
)


class Delivery:
    """Some messages on their way to a topic. Each is known by its index among them."""

    def __init__(self, broker: Broker) -> None:
        self.refused: dict[int, str] = {}  # Why Kafka does not take these very messages.
        self._broker = broker
        self._producer: Producer | None = None
        self._topic = ""
        self._messages: Sequence[Outgoing] = ()
        self._pieces: deque[Sequence[int]] = deque()  # Yet to be sent.
        self._sent: Sequence[int] = ()  # The piece that Kafka is to answer.
        self._answers: dict[int, KafkaError | None] = {}

    def start(self, topic: str, messages: Sequence[Outgoing]) -> None:
        """Take new messages, once the earlier ones are finished or abandoned."""
        self._topic, self._messages, self.refused = topic, messages, {}
        self._pieces = deque(_pieces_of(messages))

    def finish(self) -> None:
        """Return once each message is stored or refused. After a failure, it can go on."""
        while self._sent or self._pieces:
            producer = self._producer = self._producer or self._broker.producer(_SETTINGS)
            if not self._sent:
                self._send(producer, self._pieces.popleft())
            try:
                if producer.flush(self._broker.timeout_seconds):
                    raise self._broker.failure(KafkaError(KafkaError._TIMED_OUT))
            except KafkaException as fatal:
                for index in self._sent:
                    self._answers.setdefault(index, fatal.args[0])
            self._take_answers()

    def retry_refused(self) -> None:
        """Have `finish` offer the refused messages again."""
        self._pieces.extendleft([index] for index in sorted(self.refused, reverse=True))
        self.refused = {}

    def abandon(self) -> tuple[list[int], list[int]]:
        """Give up. Return the messages that are not stored, and those that may be."""
        unstored = [index for piece in self._pieces for index in piece]
        unstored += [index for index, error in self._answers.items() if error is not None]
        unanswered = [index for index in self._sent if index not in self._answers]
        if self._producer is not None and self._sent:
            self._producer.purge()
            self._producer.poll(0)
            self._producer = None
        self._pieces.clear()
        self._sent, self._answers = (), {}
        return sorted(unstored), unanswered

    def _send(self, producer: Producer, piece: Sequence[int]) -> None:
        self._sent = piece
        produce, topic, messages, note = producer.produce, self._topic, self._messages, self._note
        for index in piece:
            key, value, partition, time_ms = messages[index]
            try:
                produce(topic, value, key, partition, partial(note, index), None, time_ms)
            except KafkaException as exception:
                self._answers[index] = exception.args[0]
            except BufferError:  # The properties allow a smaller queue than this piece needs.
                full = KafkaError(KafkaError.MSG_SIZE_TOO_LARGE)
                self._answers.update(dict.fromkeys(piece[piece.index(index) :], full))
                return

    def _note(self, index: int, error: KafkaError | None, message: Message) -> None:
        self._answers[index] = error

    def _take_answers(self) -> None:
        errors = {i: error for i in self._sent if (error := self._answers[i]) is not None}
        self._sent, self._answers = (), {}
        for error in errors.values():
            if error.code() not in _SPOILED:
                self._pieces.appendleft(list(errors))
                self._producer = None  # It would remember a topic's error for minutes.
                raise self._broker.failure(error, f" for {self._topic}")
        for index, error in errors.items():
            if error.code() == KafkaError.INVALID_RECORD or len(errors) == 1:
                self.refused[index] = self._refusal(index, error)
                if error.code() == KafkaError.INVALID_TIMESTAMP:
                    self._refuse_times_beyond(index)
        # The client does not say whose size or time spoiled a batch, so each half is tried alone.
        rest = [index for index in errors if index not in self.refused]
        half = len(rest) // 2 if len(rest) == len(errors) else 0
        self._pieces.extendleft(filter(None, [rest[half:], rest[:half]]))

    def _refuse_times_beyond(self, culprit: int) -> None:
        """Times further from now than a refused one need no request each to find them out."""
        messages, time_ms = self._messages, self._messages[culprit][3]
        side = 1 if time_ms > time() * 1000 else -1
        for piece in self._pieces:
            beyond = (index for index in piece if side * (messages[index][3] - time_ms) >= 0)
            self.refused.update(dict.fromkeys(beyond, self.refused[culprit]))
        pieces = ([index for index in piece if index not in self.refused] for piece in self._pieces)
        self._pieces = deque(filter(None, pieces))

    def _refusal(self, index: int, error: KafkaError) -> str:
        if error.code() in _TOO_LARGE:
            size = _size(self._messages[index])
            fix = "Raise message.max.bytes, in the properties and on the broker."
            return f"A message of {size:,} bytes is too large for {self._topic}. {fix}"
        refusal = f"Kafka does not take it into {self._topic}: {error.str().rstrip('.')}."
        if error.code() == KafkaError.INVALID_TIMESTAMP:
            return f"{refusal} See the topic's message.timestamp.after.max.ms and before.max.ms."
        return refusal


def _pieces_of(messages: Sequence[Outgoing]) -> Iterator[range]:
    start = total = 0
    for index, size in enumerate(map(_size, messages)):
        if index - start == _PIECE_MESSAGES or (total + size > _PIECE_BYTES and index > start):
            yield range(start, index)
            start, total = index, 0
        total += size
    if messages:
        yield range(start, len(messages))


def _size(message: Outgoing) -> int:
    return len(message[0] or b"") + len(message[1] or b"")
