"""One connection to a broker, from CONNECT to its end. It is never reused.

A paho client that outlived its connection would resend from a queue of its own, unseen.
"""

import socket
import ssl
from contextlib import suppress
from time import monotonic
from typing import Any

from paho.mqtt.client import Client, ConnectFlags, DisconnectFlags
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from tailrace.connectors.mqtt.address import MqttAddress
from tailrace.connectors.mqtt.wire import Wire
from tailrace.model.errors import UsageError

_KEEPALIVE_SECONDS = 60
_GOODBYE_SECONDS = 1.0


class Session(Client):
    def __init__(
        self, address: MqttAddress, client_id: str, *, is_v5: bool, is_persistent: bool
    ) -> None:
        super().__init__(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if is_v5 else not is_persistent,
            protocol=MQTTProtocolVersion.MQTTv5 if is_v5 else MQTTProtocolVersion.MQTTv311,
            reconnect_on_failure=False,
        )
        self.address = address
        self.is_v5 = is_v5
        self.answer: ReasonCode | None = None  # To CONNECT.
        self.is_resumed = False
        self.limits: Properties | None = None
        self.ending: str | None = None
        self.max_inflight_messages = 0  # The publisher counts for itself.
        self.on_connect, self.on_disconnect = _note_answer, _note_ending
        if address.user is not None:
            self.username_pw_set(address.user, address.password)

    def open(self, tls: ssl.SSLContext | None, timeout_seconds: float, **wishes: int) -> None:
        """Send CONNECT. The wishes are MQTT 5 properties."""
        self.connect_timeout = timeout_seconds
        if tls is not None:
            self.tls_set_context(tls)
        options: dict[str, Any] = {}
        if self.is_v5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            for name, value in wishes.items():
                setattr(properties, name, value)
            options = {"clean_start": not wishes, "properties": properties}
        self.connect(self.address.host, self.address.port, _KEEPALIVE_SECONDS, **options)

    def handle_packets(self) -> None:
        while self.wire.for_paho and self.ending is None:
            self.loop_read()
        if self.ending is not None:
            raise ConnectionAbortedError(self.ending)

    def note_alive(self) -> None:
        """Stop waiting for the answer to a ping, which may be queued behind a long backlog."""
        self._ping_t = 0.0

    def say_goodbye(self) -> None:
        """Wait for the broker to hang up: closing over unread data can undo what was last sent."""
        self.disconnect()
        deadline = monotonic() + _GOODBYE_SECONDS
        with suppress(OSError):
            self.wire.socket.settimeout(_GOODBYE_SECONDS)
            self.wire.flush()
            while self.wire.socket.recv(65_536) and monotonic() < deadline:
                pass

    def _create_socket(self) -> Any:
        connected: Any = super()._create_socket()
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.wire = Wire(connected, has_properties=self.is_v5)
        return self.wire


def _note_answer(
    session: Any, _: None, flags: ConnectFlags, answer: ReasonCode, limits: Properties | None
) -> None:
    session.answer, session.is_resumed, session.limits = answer, flags.session_present, limits


def _note_ending(
    session: Any, _: None, flags: DisconnectFlags, reason: ReasonCode, __: Properties | None
) -> None:
    who = "the broker ended it" if flags.is_disconnect_packet_from_server else "it failed"
    session.ending = f"{who}: {reason}"


def tls_context(address: MqttAddress) -> ssl.SSLContext | None:
    if not address.tls:
        return None
    files = address.ca_file
    try:
        context = ssl.create_default_context(cafile=address.ca_file)
        if address.cert_file:
            files = " and ".join(filter(None, [address.cert_file, address.key_file]))
            # Without a password, OpenSSL would ask for an encrypted key's at the terminal.
            context.load_cert_chain(address.cert_file, address.key_file, password="")
    except OSError as error:
        raise UsageError(
            f"Cannot load {files}: {error.strerror or error}.",
            fix="Certificates and keys must be PEM files, and a key must not be encrypted.",
        ) from error
    return context
