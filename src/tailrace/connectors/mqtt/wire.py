"""The socket as paho sees it: read and written in blocks, with incoming messages taken out.

paho makes three system calls and several objects for each message it reads, and one more call to
acknowledge it. Here one call moves hundreds. paho still handles every other packet.
"""

import socket
import ssl
import struct
from collections.abc import Iterable

from msgspec import Struct

_BLOCK_BYTES = 256 * 1024
_READ_BYTES = 64 * 1024
_PUBLISH, _REDELIVERY, _QOS, _RETAINED = 0x30, 0x08, 0x06, 0x01
_MORE_BYTES = 0x80  # In a byte of a length, it says that another follows.
_PUBACK = struct.Struct("!HH")
_PUBACK_HEAD = 0x4002
_PINGREQ, _PINGRESP = b"\xc0\x00", 0xD0
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Message(Struct, gc=False):
    topic: str
    payload: bytes
    is_redelivery: bool
    packet_id: int  # The broker's, kept on redelivery and reused later; 0 if sent at QoS 0.
    is_retained: bool
    sequence: int = 0  # Its place among all that this subscriber has received.


class Wire:
    def __init__(self, connected: socket.socket, has_properties: bool) -> None:
        self.socket = connected
        self.unsent = bytearray()
        self.for_paho = bytearray()
        self.pings_sent = self.pings_answered = 0  # With those that paho sends.
        self._has_properties = has_properties
        self._unread = bytearray()
        self._needed = 0  # The size of the packet that `_unread` starts, once known.

    def read(self) -> list[Message]:
        """Return the messages that have arrived, and keep other packets for paho."""
        self._fill()
        if len(self._unread) < self._needed:
            return []
        try:
            return self._split(bytes(self._unread))
        except (IndexError, UnicodeDecodeError) as error:
            raise ConnectionError("the broker sent a packet that is not MQTT") from error

    def acknowledge(self, packet_ids: Iterable[int]) -> None:
        self.unsent += b"".join([_PUBACK.pack(_PUBACK_HEAD, each) for each in packet_ids if each])

    def ping(self) -> int:
        """Send a ping, and return what `pings_answered` will be once it is answered."""
        self.send(_PINGREQ)
        return self.pings_sent

    def flush(self) -> None:
        try:
            while self.unsent:
                del self.unsent[: self.socket.send(self.unsent)]
        except _WOULD_BLOCK:
            pass

    def _fill(self) -> None:
        """Read up to a block. TLS gives one record a call, and brokers send one a message."""
        before = len(self._unread)
        try:
            while len(self._unread) - before < _BLOCK_BYTES:
                # No less than a whole record, so that none is left where `select` cannot see it.
                data = self.socket.recv(_READ_BYTES)
                if not data:
                    raise ConnectionResetError("the broker closed the connection")
                self._unread += data
        except _WOULD_BLOCK:
            pass
        except OSError:
            if len(self._unread) == before:  # Else its last words first; the next read fails too.
                raise

    def _split(self, data: bytes) -> list[Message]:
        """This runs for every message, so it reads a length that takes one byte with no call."""
        messages, start, last, self._needed = [], 0, len(data) - 1, 0
        while start < last:
            flags, size, at = data[start], data[start + 1], start + 2
            if size >= _MORE_BYTES:
                if (length := _variable_integer(data, start + 1)) is None:
                    break
                size, at = length
            if (end := at + size) > len(data):
                self._needed = end - start
                break
            if flags & 0xF0 == _PUBLISH:
                messages.append(self._message(data, flags, at, end))
            else:
                self.pings_answered += flags == _PINGRESP
                self.for_paho += data[start:end]
            start = end
        del self._unread[:start]
        return messages

    def _message(self, data: bytes, flags: int, start: int, end: int) -> Message:
        at = start + 2 + data[start] * 256 + data[start + 1]
        topic, packet_id = data[start + 2 : at].decode(), 0
        if flags & _QOS:
            packet_id = data[at] * 256 + data[at + 1]
            at += 2
        if self._has_properties:
            size, at = (_variable_integer(data, at) or (end, end)) if data[at] else (0, at + 1)
            at += size
        if at > end:
            raise IndexError(at)
        is_redelivery, is_retained = flags & _REDELIVERY != 0, flags & _RETAINED != 0
        return Message(topic, data[at:end], is_redelivery, packet_id, is_retained)

    # What paho calls.

    def recv(self, size: int) -> bytes:
        if not self.for_paho:
            raise BlockingIOError
        data = bytes(self.for_paho[:size])
        del self.for_paho[:size]
        return data

    def send(self, data: bytes) -> int:
        self.pings_sent += data == _PINGREQ
        self.unsent += data
        return len(data)

    def setblocking(self, flag: bool) -> None:
        self.socket.setblocking(flag)

    def close(self) -> None:
        """Leave the socket to its link, which first sends what is waiting."""


def _variable_integer(data: bytes, at: int) -> tuple[int, int] | None:
    """Return a number of seven bits a byte and where it ends, or None if the data ends first."""
    value = 0
    for shift in (0, 7, 14, 21):
        if at >= len(data):
            return None
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < _MORE_BYTES:
            return value, at
    raise IndexError(at)
