"""Writing to a user's topic in order, and learning what became of each message.

Kafka stores or refuses a partition's batch as a whole. So messages are sent a piece at a time, a
piece being small enough to make one batch for each partition. When one message spoils a batch, the
others are sent again before the next piece, and so each partition keeps its order.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from operator import itemgetter
from time import time

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.failures import SPOILED, Access
from tailrace.connectors.kafka.limits import Outgoing, refusal, size_of

_PIECE_MESSAGES = 5000
_PIECE_BYTES = 2**19
_SETTINGS = {
    "linger.ms": 60_000,  # Nothing is sent before the flush.
    "batch.num.messages": 2 * _PIECE_MESSAGES,
    "batch.size": 2 * _PIECE_BYTES,
    # The producer tries for as long as it lives. It is idempotent, so that doubles nothing.
    "message.timeout.ms": 0,
}

Listener = Callable[[KafkaError | None, Message], None]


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
        self._answers: dict[int, KafkaError | None] = {}  # By place in that piece.
        self._listeners: list[Listener] = []  # One for each place. They serve piece after piece.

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
                for place in range(len(self._sent)):
                    self._answers.setdefault(place, fatal.args[0])
            self._take_answers()

    def abandon(self) -> tuple[list[int], list[int]]:
        """Give up. Return the messages that are not stored, and those that may be."""
        unstored = [index for piece in self._pieces for index in piece]
        unstored += self._errors()
        unanswered = [index for place, index in enumerate(self._sent) if place not in self._answers]
        if self._producer is not None and self._sent:
            self._producer.purge()
            self._producer.flush(0)
            self._producer = None
        self._pieces.clear()
        self._sent = ()
        self._answers.clear()
        return sorted(unstored), unanswered

    def _send(self, producer: Producer, piece: Sequence[int]) -> None:
        self._sent = piece
        produce, topic, messages = producer.produce, self._topic, self._messages
        listeners = self._listeners
        listeners += map(self._listener, range(len(listeners), len(piece)))
        for place, index in enumerate(piece):
            key, value, partition, time_ms = messages[index]
            try:
                produce(topic, value, key, partition, listeners[place], None, time_ms)
            except KafkaException as exception:
                self._answers[place] = exception.args[0]
            except BufferError:  # The properties allow a smaller queue than this piece needs.
                full = KafkaError(KafkaError.MSG_SIZE_TOO_LARGE)
                self._answers.update(dict.fromkeys(range(place, len(piece)), full))
                return

    def _listener(self, place: int) -> Listener:
        answers = self._answers

        def note(error: KafkaError | None, message: Message) -> None:
            answers[place] = error

        return note

    def _errors(self) -> dict[int, KafkaError]:
        """Return the errors of the piece that was sent, by index and in order."""
        errors = [(place, error) for place, error in self._answers.items() if error is not None]
        return {self._sent[place]: error for place, error in sorted(errors, key=itemgetter(0))}

    def _take_answers(self) -> None:
        assert len(self._answers) == len(self._sent), "A flush ends only once all are answered."
        errors, self._sent = self._errors(), ()
        self._answers.clear()
        for error in errors.values():
            if error.code() not in SPOILED:
                self._pieces.appendleft(list(errors))
                self._producer = None  # It would remember a topic's error for minutes.
                raise self._broker.failure(error, Access("Write", self._topic))
        for index, error in errors.items():
            if error.code() == KafkaError.INVALID_RECORD or len(errors) == 1:
                self.refused[index] = refusal(self._topic, self._messages[index], error)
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


def _pieces_of(messages: Sequence[Outgoing]) -> Iterator[range]:
    before, start = [0, *accumulate(map(size_of, messages))], 0
    while start < len(messages):
        fitting = bisect_right(before, before[start] + _PIECE_BYTES) - 1 - start
        stop = start + min(max(fitting, 1), _PIECE_MESSAGES)
        yield range(start, stop)
        start = stop
