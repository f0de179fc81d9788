"""A thread that keeps a connection to a broker alive, for a subscriber or a publisher.

The first connection must succeed, so that a wrong address or password is an error at once. After
that, every failure is logged and retried. Only the link's thread touches a session.
"""

import logging
import os
import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from selectors import EVENT_READ, EVENT_WRITE, DefaultSelector
from threading import Condition, Thread
from time import monotonic
from typing import Self

from tailrace.connectors.mqtt.address import PASSWORD_VARIABLE, MqttAddress
from tailrace.connectors.mqtt.session import Session, tls_context
from tailrace.connectors.mqtt.wire import Message
from tailrace.model.errors import DataError

log = logging.getLogger("tailrace.mqtt")

_LONGEST_TURN_SECONDS = 1.0
_STEADY_SECONDS = 5.0  # A shorter connection, as when two clients share an id, is no success.
_UNSUPPORTED_PROTOCOL, _BAD_LOGIN, _NOT_AUTHORIZED = 0x84, 0x86, 0x87


class MqttError(DataError):
    """A broker cannot be reached, or refuses."""


class Backoff:
    """A wait that doubles up to a limit."""

    def __init__(self, first_seconds: float, max_seconds: float) -> None:
        self._first_seconds = self._seconds = first_seconds
        self._max_seconds = max_seconds

    def next_seconds(self) -> float:
        seconds = min(self._seconds, self._max_seconds)
        self._seconds = seconds * 2
        return seconds

    def reset(self) -> None:
        self._seconds = self._first_seconds


class Link(ABC):
    def __init__(self, address: MqttAddress, client_id: str | None, timeout_seconds: float) -> None:
        self.address = address
        self.client_id = address.client_id or client_id or f"tailrace{os.urandom(7).hex()}"
        self.is_connected = False
        self.fault: str | None = None  # Why there is no connection, while there is none.
        self._timeout_seconds = timeout_seconds
        self._tls = tls_context(address)
        self._is_v5 = address.protocol != "3.1.1"
        self._changed = Condition()  # Guards what the link's thread shares with its users.
        self._is_closed = self._is_hurried = False
        self._failure: Exception | None = None
        self._bell, self._rope = socket.socketpair()
        self._rope.setblocking(False)
        self._selector = DefaultSelector()
        self._selector.register(self._bell, EVENT_READ)
        try:
            session = self._connect()
        except BaseException:
            self._release()
            raise
        self._thread = Thread(target=self._run, args=[session], name="mqtt", daemon=True)
        self._thread.start()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._wake()
        # The thread may be in the middle of connecting, and then has nothing left to send.
        self._thread.join(self._timeout_seconds if self.is_connected else 0.1)

    def reconnect_now(self) -> None:
        """If there is no connection, cut short the wait before the next attempt."""
        with self._changed:
            self._is_hurried = not self.is_connected
            self._changed.notify_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _open(self) -> Session:
        """Start a connection."""

    @abstractmethod
    def _begin(self, session: Session) -> None:
        """Prepare a connection that the broker has accepted."""

    @abstractmethod
    def _work(self, session: Session) -> float:
        """Write what is due, and return the seconds until more may be."""

    @abstractmethod
    def _end(self, error: OSError) -> None:
        """Forget what belonged to a lost connection."""

    def _receive(self, session: Session, messages: list[Message]) -> None:
        raise ConnectionError("the broker sent a message that was not subscribed to")

    def _has_room(self) -> bool:
        return True

    def _wake(self) -> None:
        with suppress(OSError):  # It is already ringing, or the thread has ended.
            self._rope.send(b"!")

    def _wait(self, is_ready: Callable[[], object], timeout_seconds: float | None) -> None:
        """With `_changed` held, wait for something, or for the end of the link."""
        self._changed.wait_for(lambda: is_ready() or self._is_closed, timeout_seconds)
        if self._failure is not None:
            raise self._failure

    def _run(self, first: Session) -> None:
        session: Session | None = first
        backoff = Backoff(0.1, 10.0)
        try:
            while session is not None:
                started = monotonic()
                self._serve(session)
                if monotonic() - started > _STEADY_SECONDS:
                    backoff.reset()
                session = self._reconnect(backoff)
        except Exception as error:
            self._failure, self.fault = (
                error,
                f"The connection to {self.address} failed: {error!r}.",
            )
        finally:
            self._release()
            with self._changed:
                self._is_closed = True
                self._changed.notify_all()

    def _serve(self, session: Session) -> None:
        try:
            while not self._is_closed:
                self._turn(session, self._work(session))
            self._work(session)
            session.say_goodbye()
        except OSError as error:
            self.fault = f"Lost the connection to {self.address}: {_words(error)}."
            log.warning("%s", self.fault)
            self._end(error)
        finally:
            self.is_connected = False
            session.wire.socket.close()

    def _reconnect(self, backoff: Backoff) -> Session | None:
        while True:
            with self._changed:
                self._wait(lambda: self._is_hurried, backoff.next_seconds())
                self._is_hurried = False
                self._wait(self._has_room, None)
            if self._is_closed:
                return None
            try:
                session = self._connect()
            except MqttError as error:
                if error.cause != self.fault:  # A long outage would fill the log.
                    log.warning("%s Trying again.", error.cause)
                self.fault = error.cause
            else:
                log.warning("Connected to %s again.", self.address)
                return session

    def _connect(self) -> Session:
        session = None
        try:
            session = self._open()
            self._await(session, lambda: session.answer is not None)
            if session.answer is not None and session.answer.is_failure:
                raise ConnectionRefusedError
            self._begin(session)
        except (OSError, UnicodeError, MqttError) as error:
            if session is not None:
                session.wire.socket.close()
            if isinstance(error, MqttError):
                raise
            if self._should_step_down(session):
                log.warning("%s does not speak MQTT 5. Using 3.1.1.", self.address.broker)
                self._is_v5 = False
                return self._connect()
            raise self._explain(error, session) from error
        self.is_connected, self.fault = True, None
        return session

    def _should_step_down(self, session: Session | None) -> bool:
        may = self._is_v5 and self.address.protocol is None
        return may and session is not None and session.answer == _UNSUPPORTED_PROTOCOL

    def _await(self, session: Session, is_done: Callable[[], object]) -> None:
        deadline = monotonic() + self._timeout_seconds
        while not is_done():
            if monotonic() >= deadline or self._is_closed:
                raise TimeoutError(f"no answer in {self._timeout_seconds:g} s")
            self._turn(session, deadline - monotonic(), must_read=True)

    def _turn(self, session: Session, wait_seconds: float, must_read: bool = False) -> None:
        """Send what is waiting, then wait for the broker or a user, and handle what came."""
        wire, may_read = session.wire, must_read or self._has_room()
        if may_read:  # Otherwise the answer to a ping would go unseen.
            session.loop_misc()
        wire.flush()
        events = (EVENT_READ if may_read else 0) | (EVENT_WRITE if wire.unsent else 0)
        if events:
            self._selector.register(wire.socket, events)
        ready = self._selector.select(min(wait_seconds, _LONGEST_TURN_SECONDS))
        if events:
            self._selector.unregister(wire.socket)
        messages: list[Message] = []
        for key, happened in ready:
            if key.fileobj is self._bell:
                self._bell.recv(4096)
            elif happened & EVENT_READ:
                messages = wire.read()
        try:
            session.handle_packets()  # First, because the answer to CONNECT may be among them.
        finally:
            if messages:
                self._receive(session, messages)

    def _explain(self, error: Exception, session: Session | None) -> MqttError:
        broker, answer = self.address.broker, session.answer if session else None
        if answer is not None and answer.is_failure:
            fixes = dict.fromkeys(
                (_BAD_LOGIN, _NOT_AUTHORIZED),
                f"Check the user, and the password in the address or in {PASSWORD_VARIABLE}.",
            ) | {_UNSUPPORTED_PROTOCOL: "Add ?protocol=3.1.1 to the address."}
            cause = f"{broker} refused the connection: {answer}."
            return MqttError(cause, fix=fixes.get(answer.value))
        if isinstance(error, ssl.SSLCertVerificationError):
            fix = "Name the authority that signed the broker's certificate: ?ca_file=PATH."
        elif session is None and not isinstance(error, ssl.SSLError):
            fix = "Check the host and port, and that the broker is running."
        elif self.address.tls:
            fix = "The port may not use TLS, or may want ?cert_file=PATH&key_file=PATH."
        else:
            fix = "The port may need mqtts://, or the broker ?protocol=3.1.1."
        return MqttError(f"Cannot connect to {broker}: {_words(error)}.", fix=fix)

    def _release(self) -> None:
        for resource in (self._selector, self._bell, self._rope):
            resource.close()


def _words(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".")
