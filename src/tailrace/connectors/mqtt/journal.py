"""A file that holds QoS 0 messages until they are committed, as no broker sends them again.

A write to it costs far less than a commit. It is written at once, so a crash of the process loses
nothing, and synced within about a second, which is what a power cut can lose.

Each frame has a number, and the last number is committed as an offset with its messages. So the
next start knows which frames it still has to give. After a commit the file is written again from
its start; what is left of older frames has committed numbers, or fails its checksum.
"""

import os
import struct
from contextlib import suppress
from io import FileIO
from pathlib import Path
from zlib import crc32

from msgspec import msgpack

from tailrace.connectors.mqtt.wire import Message
from tailrace.state.disk import sync_folder

_HEADER = struct.Struct("<II")  # The length of a frame's body, and its checksum.
_SYNC_SECONDS = 1.0
_MOST_KEPT_BYTES = 2**20
_sync = getattr(os, "fdatasync", os.fsync)  # It saves writing the file's times. macOS lacks it.


class Journal:
    """A full disk is no error here: the commit reports it, and the messages wait in memory."""

    def __init__(self, path: Path, committed: int) -> None:
        """`committed` is the number of the last frame that was committed."""
        self.number = committed
        self.recovered: list[Message] = []  # Those that an earlier run left uncommitted.
        self._path, self._end = path, 0
        self._file: FileIO | None = None
        self._unsynced_since: float | None = None
        with suppress(FileNotFoundError):
            self._recover(path.read_bytes())

    def add(self, messages: list[Message], now: float) -> None:
        self.number += 1
        parts = [(each.topic, each.payload, each.is_retained) for each in messages]
        body = msgpack.encode((self.number, parts))
        frame = _HEADER.pack(len(body), crc32(body)) + body
        with suppress(OSError):
            file = self._file or self._open()
            file.seek(self._end)
            if file.write(frame) == len(frame):
                self._end += len(frame)
                self._unsynced_since = self._unsynced_since or now

    def sync_if_due(self, now: float) -> None:
        if self._file and self._unsynced_since and now - self._unsynced_since >= _SYNC_SECONDS:
            self._unsynced_since = None
            with suppress(OSError):
                _sync(self._file.fileno())

    def forget(self) -> None:
        """Note that all frames are committed."""
        if self._file and self._end > _MOST_KEPT_BYTES:
            with suppress(OSError):
                self._file.truncate(0)
        self._end, self._unsynced_since = 0, None

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _open(self) -> FileIO:
        self._path.touch(0o600)
        sync_folder(str(self._path.parent))
        self._file = FileIO(self._path, "r+")
        return self._file

    def _recover(self, data: bytes) -> None:
        start = 0
        while start + _HEADER.size < len(data):
            length, checksum = _HEADER.unpack_from(data, start)
            start += _HEADER.size + length
            if not length or crc32(body := data[start - length : start]) != checksum:
                return
            number, parts = msgpack.decode(body)
            if number > self.number:
                self.number, self._end = number, start
                for topic, payload, is_retained in parts:
                    self.recovered.append(Message(topic, payload, False, 0, is_retained))
