"""Text in pieces that end between records, so that reading can go on after any of them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tailrace.connectors.file.chunks import MOST_RECORD_BYTES, Chunks
from tailrace.connectors.file.decoding import Reader, RecordReader
from tailrace.connectors.file.offsets import Position
from tailrace.formats.json_documents import DocumentCutter, too_long
from tailrace.formats.json_values import parse_json
from tailrace.model.records import Batch

if TYPE_CHECKING:
    from tailrace.connectors.file.sniffing import Layout

# Rows, their text (or the end of it), and where it ends.
Piece = tuple[Batch, bytes, Position]


class Pieces:
    def __init__(
        self, layout: "Layout", reader: Reader, start: Position, *, is_whole: bool
    ) -> None:
        """`is_whole` says that the text cannot end in the middle of being written."""
        self.is_waiting = False  # The text ends with a part of a record.
        self._layout = layout
        self._spot = start
        self._is_whole = is_whole
        self._reader = reader

    def read(self, chunks: Chunks) -> Iterator[Piece]:
        return self._documents(chunks) if self._layout == "documents" else self._lines(chunks)

    def _lines(self, chunks: Chunks) -> Iterator[Piece]:
        held, dropped = bytearray(), 0
        for chunk in chunks:
            held += chunk
            if b"\n" not in chunk:
                # Of an overlong line, only the start and the end are kept.
                if (excess := len(held) - MOST_RECORD_BYTES - len(chunk)) > 0:
                    del held[MOST_RECORD_BYTES // 2 : MOST_RECORD_BYTES // 2 + excess]
                    dropped += excess
                continue
            if (length := held.find(b"\n") + 1) + dropped > MOST_RECORD_BYTES + 1:
                batch = self._reader.read(b"", 1)
                batch.unreadable = [too_long(self._spot.lines + 1, bytes(held), MOST_RECORD_BYTES)]
                yield self._piece(batch, bytes(held[:length]), dropped)
                del held[:length]
                dropped = 0
            if text := bytes(held[: held.rfind(b"\n") + 1]):
                piece = self._whole_lines(text, is_last=False)
                del held[: len(piece[1])]
                yield piece
        if held.strip() and not dropped and (self._is_whole or self._is_object(bytes(held))):
            yield self._whole_lines(bytes(held), is_last=True)
        else:
            self.is_waiting = bool(held.strip())

    def _whole_lines(self, text: bytes, *, is_last: bool) -> Piece:
        reader, lines, block = self._reader, self._spot.lines, text
        while not isinstance(self._layout, str) and block and lines < self._layout.line:
            block, lines = block.partition(b"\n")[2], lines + 1
        batch = reader.read(block, lines + 1)
        if not isinstance(reader, RecordReader):
            next_line = lines + reader.lines + 1
            rest = reader.finish(next_line)
            if rest.unreadable and is_last:
                batch = _joined(batch, rest)
            elif rest.unreadable:  # A quote is open, and its record starts on this line.
                held = next_line - rest.unreadable[0].line
                parts = text.rsplit(b"\n", held + 1)
                text = parts[0] + b"\n" if len(parts) > held + 1 else b""
        return self._piece(batch, text)

    def _is_object(self, text: bytes) -> bool:
        try:
            return self._layout == "lines" and isinstance(parse_json(text), dict)
        except ValueError:
            return False

    def _documents(self, chunks: Chunks) -> Iterator[Piece]:
        """A piece ends with a record, since an array's closing bracket moves as it grows."""
        assert isinstance(self._reader, RecordReader)
        cutter, held, dropped = DocumentCutter(MOST_RECORD_BYTES), b"", 0
        cutter.line += self._spot.lines
        if self._spot.offset:
            cutter.cut(b"[")
        faults = []
        for chunk in chunks:
            held += chunk
            found, end = cutter.cut(chunk), 0
            faults += found.unreadable
            for text in found.texts:
                end = held.index(text, end) + len(text)
            if end:
                batch = self._reader.read_records(found.texts, found.lines)
                batch.unreadable = sorted([*batch.unreadable, *faults], key=lambda u: u.line)
                yield self._piece(batch, held[:end], dropped)
                held, dropped, faults = held[end:], 0, []
            elif (excess := len(held) - 2 * MOST_RECORD_BYTES) > 0:
                self._spot = Position(
                    self._spot.offset, self._spot.lines + held.count(b"\n", 0, excess)
                )
                held, dropped = held[excess:], dropped + excess
        self.is_waiting = bool(held.strip(b" \t\r\n,[]"))

    def _piece(self, batch: Batch, text: bytes, dropped: int = 0) -> Piece:
        offset, lines = self._spot.offset, self._spot.lines
        self._spot = Position(offset + dropped + len(text), lines + text.count(b"\n"))
        return batch, text, self._spot


def _joined(first: Batch, second: Batch) -> Batch:
    def origin(index: int) -> tuple[int, str]:
        count = len(first.rows)
        return first.origin(index) if index < count else second.origin(index - count)

    unreadable = [*first.unreadable, *second.unreadable]
    nulled = {**first.nulled, **second.nulled_in(0, len(second.rows), len(first.rows))}
    return Batch(first.rows + second.rows, origin, unreadable, nulled=nulled)
