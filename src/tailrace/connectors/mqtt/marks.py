"""The messages that an input has taken in, in order, as eight bytes each.

A message's mark is its packet id and a checksum of its topic and payload. Its position is the
number of marks before it. Marks are stored in pages, so that a commit writes only the newest.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any
from zlib import crc32

from tailrace.connectors.mqtt.wire import Message

OffsetKey = tuple[str | int, ...]
ReadOffset = Callable[[OffsetKey], Any]  # Gives None for an offset that is not stored.
Offsets = dict[OffsetKey, Any]  # To be committed. None deletes an offset.

_PAGE_LENGTH = 512
_MARK_BYTES = 8
_RECENT_PAGES = 64  # These are kept even when the broker has read their acknowledgements.
_WHOLE_PAGES = 2048  # An older page is cut to its first mark, if its packet ids are consecutive.
_LAST_PACKET_ID = 65_535
_FORMAT_1_PAGES, _FORMAT_1_PAGE_LENGTH = 129, 256


def checksum(message: Message) -> int:
    return crc32(message.payload, crc32(message.topic.encode()))


def mark(message: Message) -> int:
    return message.packet_id << 32 | crc32(message.payload, crc32(message.topic.encode()))


class Marks:
    """The broker may still hold the messages from position `start` up to `end`."""

    def __init__(self, read: ReadOffset) -> None:
        self.start: int
        self.end: int
        self.start, self.end = read(("marks",)) or (0, 0)
        self._pages: dict[int, bytes] = {n: read(("marks", n)) for n in self._kept_pages()}
        self._offsets: Offsets = {}
        self._unpacked: tuple[bytes, Sequence[int]] = b"", ()
        if count := read(()):
            self._migrate(read, count)

    def extend(self, marks: Sequence[int]) -> None:
        data = memoryview(struct.pack(f"<{len(marks)}Q", *marks))
        while data:
            number, used = divmod(self.end, _PAGE_LENGTH)
            room = (_PAGE_LENGTH - used) * _MARK_BYTES
            part, data = data[:room], data[room:]
            self._store(number, self._pages.get(number, b"") + part)
            self.end += len(part) // _MARK_BYTES
            if not used:
                self._shorten(number - _WHOLE_PAGES)
            self._offsets["marks",] = [self.start, self.end]

    def forget_before(self, position: int) -> None:
        if position > self.start:
            self.start = position
            self._offsets["marks",] = [self.start, self.end]
            while (oldest := next(iter(self._pages))) < self._kept_pages().start:
                del self._pages[oldest]
                self._offsets["marks", oldest] = None

    def find(self, wanted: int, position: int) -> int | None:
        """Return the first position of a mark, looking from this position on."""
        while position < self.end:
            number, offset = divmod(position, _PAGE_LENGTH)
            marks, first = self._unpack(number), number * _PAGE_LENGTH
            with suppress(ValueError):
                return first + marks.index(wanted, offset)
            if len(marks) == 1 and first + _PAGE_LENGTH < self.end:  # The page has been cut.
                distance = ((wanted >> 32) - (marks[0] >> 32)) % _LAST_PACKET_ID
                if max(offset, 1) <= distance < _PAGE_LENGTH:
                    return first + distance
            position = first + _PAGE_LENGTH
        return None

    def recent(self) -> Iterator[int]:
        """Yield the last 32,768 marks or so."""
        for number in self._kept_pages()[-_RECENT_PAGES - 1 :]:
            yield from self._unpack(number)

    def take_offsets(self) -> Offsets:
        offsets, self._offsets = self._offsets, {}
        return offsets

    def _kept_pages(self) -> range:
        stop = -(-self.end // _PAGE_LENGTH)
        return range(max(0, min(self.start // _PAGE_LENGTH, stop - _RECENT_PAGES - 1)), stop)

    def _unpack(self, number: int) -> Sequence[int]:
        page = self._pages[number]
        if page is not self._unpacked[0]:
            self._unpacked = page, struct.unpack(f"<{len(page) // _MARK_BYTES}Q", page)
        return self._unpacked[1]

    def _store(self, number: int, page: bytes) -> None:
        self._pages[number] = self._offsets["marks", number] = page

    def _shorten(self, number: int) -> None:
        if number in self._pages:
            marks = self._unpack(number)
            if len({((each >> 32) - n) % _LAST_PACKET_ID for n, each in enumerate(marks)}) == 1:
                self._store(number, self._pages[number][:_MARK_BYTES])

    def _migrate(self, read: ReadOffset, count: int) -> None:
        """Format 1 has a count of all marks, and a ring of pages that are lists of marks."""
        stop = -(-count // _FORMAT_1_PAGE_LENGTH)
        for turn in range(max(0, stop - _FORMAT_1_PAGES), stop):
            self.extend(read((turn % _FORMAT_1_PAGES,)) or ())
            self._offsets[turn % _FORMAT_1_PAGES,] = None
        self._offsets[()] = None
