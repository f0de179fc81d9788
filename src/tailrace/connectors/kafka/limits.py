"""What a topic takes, so that a message which it would refuse is never sent in a transaction.

Kafka refuses a whole batch for one message, and that aborts the transaction. So each message is
first held against the topic's settings. What those do not foretell, such as a broker whose clock
differs from ours, is learned from the refusal, and the transaction is done again.
"""

from collections.abc import Sequence
from operator import itemgetter
from time import monotonic, time

from confluent_kafka import KafkaError

from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.clients import LARGEST_MESSAGE_BYTES
from tailrace.connectors.kafka.failures import TOO_LARGE
from tailrace.model.records import Skip

# A key, a value, a partition and a time.
Outgoing = tuple[bytes | None, bytes | None, int, int]

NOW = 0  # As a time.

_NO_LIMIT = 2**63 - 1
_FRAMING_BYTES = 68  # At least this much goes around a message that is alone in its batch.
_IN_FLIGHT_MS = 2000  # A message grows older on its way.
_FRESH_SECONDS = 1.0
_REMEMBER_SECONDS = 60
_SHOWN_BYTES = 1000
_KEY, _VALUE, _TIME = itemgetter(0), itemgetter(1), itemgetter(3)


class TopicLimits:
    """The limits of one topic. One thread uses it."""

    def __init__(self, broker: Broker, topic: str) -> None:
        self.topic, self._broker = topic, broker
        # A broker measures a batch after compression.
        self._is_measured = broker.settings.of("producer").get("compression.type", "none") == "none"
        self._refusals: list[tuple[float, Outgoing, KafkaError]] = []
        self.read()

    def read(self) -> None:
        """Ask for the topic's settings, and narrow them by the refusals of the last minute."""
        config, self._read_at = self._broker.config(self.topic), monotonic()
        self.batch_bytes = int(config.get("max.message.bytes", _NO_LIMIT))
        measured_bytes = self.batch_bytes if self._is_measured else _NO_LIMIT
        self.message_bytes = min(measured_bytes, LARGEST_MESSAGE_BYTES) - _FRAMING_BYTES
        self._needs_key = "compact" in config.get("cleanup.policy", "")
        if config.get("message.timestamp.type") == "LogAppendTime":
            config = {}
        self._ahead_ms, self._behind_ms = (
            min(int(config.get(f"message.timestamp.{n}.max.ms", _NO_LIMIT)) for n in names)
            for names in (("after", "difference"), ("before", "difference"))
        )
        self._behind_ms -= min(_IN_FLIGHT_MS, self._behind_ms // 2)
        self._invalid: dict[tuple[bytes | None, bytes | None], KafkaError] = {}
        self._refusals = [r for r in self._refusals if self._read_at - r[0] < _REMEMBER_SECONDS]
        for _, message, error in self._refusals:
            self._narrow(message, error)

    def learn(self, message: Outgoing, error: KafkaError) -> None:
        """Take note of a message that was refused while it was alone in its batch."""
        self._refusals.append((monotonic(), message, error))
        self._narrow(message, error)

    def screen(self, messages: list[Outgoing]) -> tuple[list[Outgoing], list[Skip]]:
        """Return the messages that the topic takes, and a log entry for each of the others."""
        if self._takes_all(messages):
            return messages, []
        if monotonic() - self._read_at > _FRESH_SECONDS:  # A limit may have been raised.
            self.read()
        now_ms = _now_ms()
        errors = [self._error(message, now_ms) for message in messages]
        pairs = list(zip(messages, errors, strict=True))
        skips = [skip_of(self.topic, m, refusal(self.topic, m, e)) for m, e in pairs if e]
        return [message for message, error in pairs if not error], skips

    def _takes_all(self, messages: Sequence[Outgoing]) -> bool:
        if not messages:
            return True
        keys, now_ms = list(map(_KEY, messages)), _now_ms()
        largest = max(map(len, filter(None, keys)), default=0)
        largest += max(map(len, filter(None, map(_VALUE, messages))), default=0)
        return (
            largest <= self.message_bytes
            and max(map(_TIME, messages)) <= now_ms + self._ahead_ms
            and (self._behind_ms > now_ms or min(map(_TIME, messages)) >= now_ms - self._behind_ms)
            and not (self._needs_key and None in keys)
            and not self._invalid
        )

    def _error(self, message: Outgoing, now_ms: int) -> KafkaError | None:
        key, value, _, time_ms = message
        if size_of(message) > self.message_bytes:
            return KafkaError(KafkaError.MSG_SIZE_TOO_LARGE)
        if time_ms != NOW and not -self._behind_ms <= time_ms - now_ms <= self._ahead_ms:
            return KafkaError(KafkaError.INVALID_TIMESTAMP)
        if key is None and self._needs_key:
            return KafkaError(KafkaError.INVALID_RECORD, "A compacted topic needs a key")
        return self._invalid.get((key, value))

    def _narrow(self, message: Outgoing, error: KafkaError) -> None:
        lead_ms = message[3] - _now_ms()
        self._invalid[message[0], message[1]] = error
        if error.code() in TOO_LARGE and self._is_measured:
            self.message_bytes = min(self.message_bytes, size_of(message) - 1)
        elif error.code() == KafkaError.INVALID_TIMESTAMP:
            del self._invalid[message[0], message[1]]  # The same bytes may come with another time.
            if lead_ms > 0:
                self._ahead_ms = min(self._ahead_ms, max(lead_ms - _IN_FLIGHT_MS, 0))
            else:
                self._behind_ms = min(self._behind_ms, -lead_ms - 1)


def refusal(topic: str, message: Outgoing, error: KafkaError) -> str:
    """Say why a topic does not take a message."""
    if error.code() in TOO_LARGE:
        fix = "Raise the topic's max.message.bytes."
        return f"A message of {size_of(message):,} bytes is too large for {topic}. {fix}"
    cause = f"Kafka does not take it into {topic}: {error.str().rstrip('.')}."
    if error.code() == KafkaError.INVALID_TIMESTAMP:
        return f"{cause} See the topic's message.timestamp.after.max.ms and before.max.ms."
    return cause


def skip_of(topic: str, message: Outgoing, cause: str) -> Skip:
    """Return the processing log's entry for a refused message. It shows the start of the value."""
    text = (message[1] or b"")[:_SHOWN_BYTES].decode(errors="backslashreplace")
    return Skip("refused", topic, "", cause, text)


def size_of(message: Outgoing) -> int:
    return len(message[0] or b"") + len(message[1] or b"")


def _now_ms() -> int:
    return int(time() * 1000)
