"""Turns a body that is a JSON array, or has objects that span lines, into JSON Lines."""

import re
from collections.abc import AsyncIterator, Iterator

from tailrace.formats.json_documents import DocumentCutter
from tailrace.server.replies import Refusal

_BOM = b"\xef\xbb\xbf"
_UNDECIDED = re.compile(rb"(?:\xef(?:\xbb\xbf?)?)?\s*+(?:\{[ \t\r]*+)?")
_DOCUMENT = re.compile(rb"(?:%b)?\s*+(?:\[|\{[ \t\r]*+\n)" % _BOM)
_MOST_TO_LOOK_AT = 4096
_PIECE_BYTES = 2**16


async def as_lines(body: AsyncIterator[bytes], record_bytes: int) -> AsyncIterator[bytes]:
    """A body that is JSON Lines already passes unchanged."""
    head = b""
    async for chunk in body:
        head += chunk
        if len(head) > _MOST_TO_LOOK_AT or not _UNDECIDED.fullmatch(head):
            break
    if not _DOCUMENT.match(head):
        yield head
        async for chunk in body:
            yield chunk
        return
    cutter, held = _Cutter(record_bytes), bytearray()
    for lines in cutter.cut(head.removeprefix(_BOM)):
        yield lines
    async for chunk in body:
        held += chunk
        # The cutter reads an unfinished record anew each time, so a long one waits for more.
        if 8 * len(held) > cutter.unfinished_bytes:
            for lines in cutter.cut(bytes(held)):
                yield lines
            held.clear()
    for lines in cutter.cut(bytes(held)):
        yield lines
    yield cutter.lines(b"")


class _Cutter:
    def __init__(self, record_bytes: int) -> None:
        # A piece is at most half the limit, so a record that is too long spans pieces. It
        # is then the first that its piece completes, and refusing it loses no earlier record.
        self._piece_bytes = min(_PIECE_BYTES, max(record_bytes // 2, 1))
        self.unfinished_bytes = 0  # Those of the pieces since the last that ended a record.
        self._record_bytes = record_bytes
        self._cutter = DocumentCutter(record_bytes)

    def cut(self, data: bytes) -> Iterator[bytes]:
        for start in range(0, len(data), self._piece_bytes):
            yield self.lines(data[start : start + self._piece_bytes])

    def lines(self, piece: bytes) -> bytes:
        """Return the lines of the records that a piece completes. An empty one ends the body."""
        found = self._cutter.cut(piece)
        self.unfinished_bytes = 0 if found.texts else self.unfinished_bytes + len(piece)
        if found.unreadable and not found.unreadable[0].text:
            raise Refusal(400, found.unreadable[0].message)
        if found.unreadable or self.unfinished_bytes > 2 * self._record_bytes:
            raise Refusal(413, f"A record is over the limit of {self._record_bytes:,} bytes.")
        # A tab is allowed just where a line break is, so this makes no record valid or invalid.
        return b"".join([text.replace(b"\n", b"\t") + b"\n" for text in found.texts])
