"""Sending at least once: every message ends in one receipt, which says what the broker answered.

A message is sent twice only if its connection was lost between sending and the answer. Some
brokers refuse a message by hanging up, so those are then sent one at a time, and one that keeps
ending connections is refused rather than left to block the rest.
"""

from collections import deque
from time import monotonic
from typing import Any

from msgspec import Struct
from paho.mqtt.reasoncodes import ReasonCode

from tailrace.connectors.mqtt.address import MqttAddress, topic_fault
from tailrace.connectors.mqtt.link import Link, MqttError
from tailrace.connectors.mqtt.session import Session

_MAX_IN_FLIGHT = 1_000
_MAX_IN_FLIGHT_UNTOLD = 100  # MQTT 3.1.1 cannot say its limit, and this is AWS IoT Core's.
_MAX_PENDING_BYTES = 8 * 1024 * 1024
_MAX_PACKET_BYTES = 268_435_455
_HEADER_BYTES = 10
_MAX_HANG_UPS = 3
_BYTES_PER_PACED_MESSAGE = 5 * 1024  # A paced message counts once for each such share of it.


class Receipt(Struct, gc=False):
    token: Any
    refusal: str | None = None  # None if the broker accepted the message.
    reason_code: int | None = None  # MQTT 5's, if the broker gave one.


class _Outgoing(Struct):
    topic: str
    payload: bytes
    token: Any
    is_suspect: bool = False
    hang_ups: int = 0


class Publisher(Link):
    """A connection that publishes in order at QoS 1. Any thread may call any method.

    Receipts are kept until `receipts` or `flush` takes them. `close` does not wait for any.
    """

    def __init__(
        self,
        address: MqttAddress,
        client_id: str | None = None,
        *,
        max_pending: int = 10_000,
        max_per_second: float | None = None,
        timeout_seconds: float = 10.0,
    ) -> None:
        self.pending = 0  # Messages with no receipt yet.
        self._pending_bytes = 0
        self._max_pending = max_pending
        self._interval_seconds = 1 / max_per_second if max_per_second else 0.0
        self._next_send_at = self._heard_at = 0.0
        self._queue: deque[_Outgoing] = deque()
        self._in_flight: dict[int, _Outgoing] = {}
        self._answered: list[tuple[_Outgoing, Receipt]] = []
        self._receipts: list[Receipt] = []
        super().__init__(address, client_id, timeout_seconds)

    def publish(
        self,
        topic: str,
        payload: bytes,
        token: Any = None,
        timeout_seconds: float | None = None,
    ) -> bool:
        """Queue a message, waiting while the queue is full. False means that the time ran out."""
        with self._changed:
            if not self._can_queue() or self._is_closed:
                self._wait(self._can_queue, timeout_seconds)
                if self._is_closed:
                    raise MqttError(f"The connection to {self.address.broker} has been closed.")
                if not self._can_queue():
                    return False
            self.pending += 1
            self._pending_bytes += len(payload)
            self._queue.append(_Outgoing(topic, payload, token))
            is_first = len(self._queue) == 1
        if is_first:
            self._wake()
        return True

    def receipts(self, timeout_seconds: float | None = 0.0) -> list[Receipt]:
        """Take the receipts so far, waiting for one if any message is pending."""
        with self._changed:
            self._wait(lambda: self._receipts or not self.pending, timeout_seconds)
            receipts, self._receipts = self._receipts, []
        return receipts

    def flush(self, timeout_seconds: float | None = None) -> list[Receipt]:
        """Wait until nothing is pending, and take the receipts. After a timeout, see `pending`."""
        with self._changed:
            self._wait(lambda: not self.pending, timeout_seconds)
        return self.receipts()

    def _can_queue(self) -> bool:
        return self.pending < self._max_pending and self._pending_bytes < _MAX_PENDING_BYTES

    def _open(self) -> Session:
        session = Session(self.address, self.client_id, is_v5=self._is_v5, is_persistent=False)
        session.open(self._tls, self._timeout_seconds)
        return session

    def _begin(self, session: Session) -> None:
        if getattr(session.limits, "MaximumQoS", 1) < 1:
            raise MqttError(f"{self.address.broker} does not acknowledge messages (QoS 1).")
        window = _MAX_IN_FLIGHT if session.is_v5 else _MAX_IN_FLIGHT_UNTOLD
        self._window = min(window, getattr(session.limits, "ReceiveMaximum", window))
        self._max_packet_bytes = getattr(session.limits, "MaximumPacketSize", _MAX_PACKET_BYTES)
        session.on_publish = self._note_answer

    def _work(self, session: Session) -> float:
        now = monotonic()
        if self._answered or not self._in_flight:
            self._heard_at = now
        elif now - self._heard_at > self._timeout_seconds:
            raise TimeoutError(f"no acknowledgement in {self._timeout_seconds:g} s")
        wait_seconds = self._timeout_seconds / 4
        while self._queue and self._may_send() and not self._is_closed:
            if now < self._next_send_at:
                wait_seconds = self._next_send_at - now
                break
            self._send(session, self._queue.popleft(), now)
        self._hand_over_receipts()
        return wait_seconds

    def _may_send(self) -> bool:
        oldest = next(iter(self._in_flight.values()), None)
        return oldest is None or (len(self._in_flight) < self._window and not oldest.is_suspect)

    def _send(self, session: Session, message: _Outgoing, now: float) -> None:
        if fault := topic_fault(message.topic, wildcards=False):
            return self._refuse(message, f"The topic is not valid: {fault}")
        size = _HEADER_BYTES + len(message.topic.encode()) + len(message.payload)
        if size > self._max_packet_bytes:
            return self._refuse(message, f"The broker takes {self._max_packet_bytes:,} bytes")
        self._in_flight[session.publish(message.topic, message.payload, qos=1).mid] = message
        shares = max(1.0, size / _BYTES_PER_PACED_MESSAGE)
        self._next_send_at = now + self._interval_seconds * shares
        return None

    def _note_answer(self, _: Any, __: Any, packet_id: int, code: ReasonCode, ___: Any) -> None:
        message = self._in_flight.pop(packet_id)
        refusal = str(code) if code.is_failure else None
        self._answered.append((message, Receipt(message.token, refusal, code.value)))

    def _refuse(self, message: _Outgoing, refusal: str) -> None:
        self._answered.append((message, Receipt(message.token, refusal)))

    def _hand_over_receipts(self) -> None:
        if self._answered:
            with self._changed:
                self.pending -= len(self._answered)
                self._pending_bytes -= sum(len(message.payload) for message, _ in self._answered)
                self._receipts += [receipt for _, receipt in self._answered]
                self._changed.notify_all()
            self._answered.clear()

    def _end(self, error: OSError) -> None:
        for message in reversed(self._in_flight.values()):
            message.hang_ups += message.is_suspect and not isinstance(error, TimeoutError)
            message.is_suspect = True
            if message.hang_ups < _MAX_HANG_UPS:
                self._queue.appendleft(message)
            else:
                self._refuse(message, f"The broker hangs up on this message ({error})")
        self._in_flight.clear()
        self._hand_over_receipts()
