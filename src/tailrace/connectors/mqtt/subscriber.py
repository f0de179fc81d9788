"""Receiving at least once: the broker keeps a message until its user has committed it."""

from collections.abc import Iterator, Sequence
from typing import Any

from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from tailrace.connectors.mqtt.address import MqttAddress, topic_fault
from tailrace.connectors.mqtt.link import Link, MqttError, log
from tailrace.connectors.mqtt.session import Session
from tailrace.connectors.mqtt.wire import Message
from tailrace.model.errors import UsageError

_WINDOW = 10_000  # Messages sent and not yet acknowledged. It caps what one commit can hold.
_MAX_WAITING_BYTES = 8 * 1024 * 1024
_MESSAGE_OVERHEAD_BYTES = 200
_NAMED_SESSION_SECONDS = 7 * 24 * 3600
_UNNAMED_SESSION_SECONDS = 300


class Subscriber(Link):
    """A subscription to the address's topic at QoS 1, in force once this is constructed.

    With a client id (the address's comes first), the broker keeps messages while the process is
    down. It keeps old subscriptions too, so one id should stay with one topic. Without an id, the
    session only bridges reconnects. Any thread may call any method.
    """

    def __init__(
        self, address: MqttAddress, client_id: str | None = None, *, timeout_seconds: float = 10.0
    ) -> None:
        if fault := topic_fault(address.topic, wildcards=True):
            raise UsageError(
                f"Cannot subscribe to the topic of {address}: {fault}.",
                fix=f"Write it as in {address.broker}/plant/+/readings or {address.broker}/#.",
            )
        self._is_named = bool(address.client_id or client_id)
        self._has_subscribed = False
        self._waiting: list[Message] = []
        self._waiting_bytes = 0
        self._received = 0  # The next message's sequence.
        self._committed = 0  # The first sequence that the user has not acknowledged.
        self._unacknowledged: list[int] = []  # Packet ids of this connection's latest messages.
        super().__init__(address, client_id, timeout_seconds)

    def batches(self) -> Iterator[list[Message]]:
        """Yield messages as soon as any have arrived, until `close`."""
        while batch := self.poll(None):
            yield batch

    def poll(self, timeout_seconds: float | None = 0.0) -> list[Message]:
        """Return all that has arrived: nothing if the time ran out, or after `close`."""
        with self._changed:
            self._wait(lambda: self._waiting, timeout_seconds)
            if self._is_closed:
                return []
            if not self._has_room():
                self._wake()
                self._changed.notify_all()
            batch, self._waiting, self._waiting_bytes = self._waiting, [], 0
        return batch

    def acknowledge(self, batch: Sequence[Message]) -> None:
        """Let the broker forget these messages and all before them. Call it after the commit.

        Those of a lost connection are not acknowledged, since their packet ids may now mean other
        messages. They come again, as redeliveries.
        """
        if batch:
            with self._changed:
                self._committed = max(self._committed, batch[-1].sequence + 1)
            self._wake()

    def _open(self) -> Session:
        self._unacknowledged.clear()
        named = self._is_named
        session = Session(self.address, self.client_id, is_v5=self._is_v5, is_persistent=named)
        session.open(
            self._tls,
            self._timeout_seconds,
            ReceiveMaximum=_WINDOW,
            SessionExpiryInterval=_NAMED_SESSION_SECONDS if named else _UNNAMED_SESSION_SECONDS,
        )
        return session

    def _begin(self, session: Session) -> None:
        if self._has_subscribed:
            if session.is_resumed:
                return
            log.warning("%s lost the session, and any messages in it.", self.address.broker)
        self._has_subscribed = False
        answer = self._subscribe(session)
        if answer.is_failure:
            raise MqttError(
                f"{self.address.broker} refused a subscription to {self.address.topic}: {answer}.",
                fix="Check that the broker lets this user read the topic.",
            )
        if answer.value == 0:
            log.warning("%s grants only QoS 0, so messages can be lost.", self.address)
        self._has_subscribed = True

    def _subscribe(self, session: Session) -> ReasonCode:
        answers: list[ReasonCode] = []
        session.on_subscribe = lambda _client, _data, _id, codes, _more: answers.extend(codes)
        # Retained messages come once, not again on every restart.
        once = SubscribeOptions(qos=1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
        how: dict[str, Any] = {"options": once} if session.is_v5 else {"qos": 1}
        session.subscribe(self.address.topic, **how)
        self._await(session, lambda: answers)
        return answers[0]

    def _work(self, session: Session) -> float:
        due = self._committed - (self._received - len(self._unacknowledged))
        if due > 0:
            session.wire.acknowledge(self._unacknowledged[:due])
            del self._unacknowledged[:due]
        return float("inf")

    def _end(self, error: OSError) -> None:
        self._unacknowledged.clear()

    def _receive(self, messages: list[Message]) -> None:
        size = _MESSAGE_OVERHEAD_BYTES * len(messages)
        for sequence, message in enumerate(messages, self._received):
            message.sequence = sequence
            size += len(message.payload) + len(message.topic)
        self._received += len(messages)
        self._unacknowledged += [message.packet_id for message in messages]
        with self._changed:
            self._waiting += messages
            self._waiting_bytes += size
            self._changed.notify_all()

    def _has_room(self) -> bool:
        return self._waiting_bytes < _MAX_WAITING_BYTES
