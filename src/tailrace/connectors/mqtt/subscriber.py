"""Receiving at least once: the broker keeps a message until its user has committed it."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from time import monotonic
from typing import Any

from msgspec import Struct
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from tailrace.connectors.mqtt.address import MqttAddress, topic_fault
from tailrace.connectors.mqtt.link import Link, MqttError, log
from tailrace.connectors.mqtt.owner import SessionOwner
from tailrace.connectors.mqtt.session import Session
from tailrace.connectors.mqtt.takeovers import Takeovers
from tailrace.connectors.mqtt.wire import Message
from tailrace.model.errors import UsageError

_WINDOW = 30_000  # Messages sent and not yet acknowledged. mosquitto 2.0.11 exceeds it.
_MAX_WAITING_BYTES = 8 * 1024 * 1024
_MESSAGE_OVERHEAD_BYTES = 200
_NAMED_SESSION_SECONDS = 7 * 24 * 3600
_UNNAMED_SESSION_SECONDS = 300
_PING_MESSAGES, _PING_SECONDS = 4096, 1.0  # How often acknowledgements are confirmed.
_TAKEOVERS_TO_TELL, _TAKEOVERS_TO_GIVE_WAY = 3, 2
# A copy of a data folder acknowledges nothing so early in a connection. If the original is running,
# it takes the session back meanwhile, and the broker sends it those messages again.
_COPY_WAIT_SECONDS = 3.0


class Connection(Struct):
    """One of a subscriber's connections."""

    first_sequence: int
    is_resumed: bool  # Whether the broker had kept the session.
    confirmed: int = 0  # The broker has read the acknowledgements of the sequences before this.


class _Ping(Struct):
    number: int = 0
    acknowledged: int = 0  # The first sequence that had not been acknowledged when it was sent.
    sent_at: float = float("-inf")


class Subscriber(Link):
    """A subscription to the address's topic at QoS 1, in force once this is constructed.

    With a client id (the address's comes first), the broker keeps messages while the process is
    down. It keeps old subscriptions too, so one id should stay with one topic. Without an id, the
    session only bridges reconnects. Any thread may call any method. `on_connect` is told of each
    connection before its first message can be polled, and must not wait. `had_session` says that an
    earlier run left a session, so that its loss is worth a warning.
    """

    def __init__(
        self,
        address: MqttAddress,
        client_id: str | None = None,
        *,
        timeout_seconds: float = 10.0,
        on_connect: Callable[[Connection], None] = lambda _: None,
        owner: SessionOwner | None = None,
        had_session: bool = False,
    ) -> None:
        if fault := topic_fault(address.topic, wildcards=True):
            raise UsageError(
                f"Cannot subscribe to the topic of {address}: {fault}.",
                fix=f"Write it as in {address.broker}/plant/+/readings or {address.broker}/#.",
            )
        self._is_named = bool(address.client_id or client_id)
        if owner:
            owner.check()
        self._owner, self._takeovers = owner, Takeovers()
        self._has_subscribed, self._had_session = False, had_session
        self._on_connect = on_connect
        self._connection: Connection | None = None
        self._ping = _Ping()
        self._grants: list[ReasonCode] = []  # The answer to SUBSCRIBE, until it is checked.
        self._waiting: list[Message] = []
        self._waiting_bytes = 0
        self._received = 0  # The next message's sequence.
        self._committed = 0  # The first sequence that the user has not acknowledged.
        self._unacknowledged = array("H")  # Packet ids of this connection's latest messages.
        super().__init__(address, client_id, timeout_seconds)

    @property
    def window(self) -> int:
        """How many messages it has asked to be sent ahead of their acknowledgements, if it can."""
        return _WINDOW if self._is_v5 else 0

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
            self.acknowledge_through(batch[-1].sequence)

    def acknowledge_through(self, sequence: int) -> None:
        with self._changed:
            self._committed = max(self._committed, sequence + 1)
        self._wake()

    def takeover_fault(self) -> str | None:
        """Say so if another client seems to use the same id. This outlasts single connections."""
        if not self._is_named or self._takeovers.count < _TAKEOVERS_TO_TELL:
            return None
        return (
            f"The session at {self.address.broker} is taken over again and again. Another client, "
            f"such as a copy of the data folder, probably has the client id {self.client_id} and "
            "gets some of the messages. Stop it, or give it a ?client_id= of its own."
        )

    def _open(self) -> Session:
        self._takeovers.connecting()
        del self._unacknowledged[:]
        self._connection, self._ping, self._grants = None, _Ping(), []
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
        self._takeovers.connected(monotonic())
        self._current(session)
        if self._has_subscribed and session.is_resumed:
            return
        if (self._has_subscribed or self._had_session) and not session.is_resumed:
            log.warning("%s lost the session, and any messages in it.", self.address.broker)
        self._has_subscribed = self._had_session = False
        session.on_subscribe = lambda _client, _data, _id, codes, _more: self._grants.extend(codes)
        # Retained messages come once, not again on every restart.
        once = SubscribeOptions(qos=1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
        how: dict[str, Any] = {"options": once} if session.is_v5 else {"qos": 1}
        session.subscribe(self.address.topic, **how)
        # The answer may be behind a backlog that is too long to hold. Then `_work` checks it.
        self._await(session, lambda: self._grants or not self._has_room())
        self._check_grant()

    def _check_grant(self) -> None:
        if not self._grants:
            return
        answer = self._grants.pop()
        if answer.is_failure:
            raise MqttError(
                f"{self.address.broker} refused a subscription to {self.address.topic}: {answer}.",
                fix="Check that the broker lets this user read the topic.",
            )
        if answer.value == 0:
            log.warning("%s grants only QoS 0, so messages can be lost.", self.address)
        self._has_subscribed = True

    def _current(self, session: Session) -> Connection:
        if self._connection is None:
            self._connection = Connection(self._received, session.is_resumed, self._received)
            self._on_connect(self._connection)
        return self._connection

    def _work(self, session: Session) -> float:
        try:
            self._check_grant()
        except MqttError as error:
            raise ConnectionRefusedError(error.cause) from error
        has_held = self._takeovers.has_held(now := monotonic())
        if self._owner and self._owner.is_copy:
            if has_held:
                self._owner.settle()
            elif (wait_seconds := self._takeovers.connected_at + _COPY_WAIT_SECONDS - now) > 0:
                return wait_seconds
        due = self._committed - (self._received - len(self._unacknowledged))
        if due > 0:
            session.wire.acknowledge(self._unacknowledged[:due])
            del self._unacknowledged[:due]
        self._confirm(session, self._received - len(self._unacknowledged))
        return float("inf")

    def _confirm(self, session: Session, acknowledged: int) -> None:
        """A broker reads packets in order, so its answer to a ping confirms all before the ping."""
        connection, ping = self._current(session), self._ping
        if session.wire.pings_answered < ping.number:
            return
        connection.confirmed = max(connection.confirmed, ping.acknowledged)
        count, now = acknowledged - connection.confirmed, monotonic()
        if count >= _PING_MESSAGES or (count and now - ping.sent_at >= _PING_SECONDS):
            self._ping = _Ping(session.wire.ping(), acknowledged, now)

    def _end(self, error: OSError) -> None:
        del self._unacknowledged[:]
        self._takeovers.lost()
        owner, count = self._owner, self._takeovers.count
        if owner and owner.is_copy and count >= _TAKEOVERS_TO_GIVE_WAY:
            raise owner.give_way(self.address.broker)
        if count == _TAKEOVERS_TO_TELL and (fault := self.takeover_fault()):
            log.warning("%s", fault)

    def _receive(self, session: Session, messages: list[Message]) -> None:
        self._current(session)
        session.note_alive()
        size = _MESSAGE_OVERHEAD_BYTES * len(messages)
        for sequence, message in enumerate(messages, self._received):
            message.sequence = sequence
            size += len(message.payload) + len(message.topic)
        self._received += len(messages)
        self._unacknowledged.fromlist([message.packet_id for message in messages])
        with self._changed:
            self._waiting += messages
            self._waiting_bytes += size
            self._changed.notify_all()

    def _has_room(self) -> bool:
        return self._waiting_bytes < _MAX_WAITING_BYTES
