"""Chunks of text to batches, with the reader that a layout calls for."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Protocol

from tailrace.connectors.file.chunks import MOST_RECORD_BYTES, Chunks, Overlong, line_blocks
from tailrace.formats.json_lines import JsonReader
from tailrace.formats.payload_lines import PayloadLines
from tailrace.model.records import Batch, Field

if TYPE_CHECKING:
    from tailrace.connectors.file.sniffing import Layout


class TableReader(Protocol):
    """Reads the lines below a header."""

    lines: int  # In the latest block.

    def read(self, block: bytes, first_line: int) -> Batch: ...

    def finish(self, next_line: int) -> Batch:
        """Read what has been waiting for a closing quote."""


RecordReader = JsonReader | PayloadLines  # Reads lines, or documents that have been cut apart.
Reader = RecordReader | TableReader


def reader_for(layout: "Layout", fields: Sequence[Field]) -> Reader:
    if isinstance(layout, str):
        return JsonReader(fields)
    from tailrace.formats.csv_rows import CsvReader

    return CsvReader(fields, layout)


class Decoder:
    def __init__(self, layout: "Layout", reader: Reader) -> None:
        self.lines = 0  # Consumed by the latest run.
        self.heading_lines = 0 if isinstance(layout, str) else layout.line
        self._layout, self._reader = layout, reader

    def batches(self, chunks: Chunks, *, at_start: bool) -> Iterator[Batch]:
        self.lines = 0
        _keep_heap()
        if self._layout == "documents":
            batches = self._from_documents(chunks)
        else:
            batches = self._from_lines(chunks, self.heading_lines if at_start else 0)
        return (batch for batch in batches if batch.rows or batch.unreadable)

    def sample(self, block: bytes) -> Batch:
        """Read whole records that are no part of a run."""
        return self._reader.read(block, 1)

    def splits(self, blocks: Chunks) -> bool:
        """Tell whether every line break of the input ends a record."""
        if isinstance(self._layout, str):
            return self._layout == "lines"
        from tailrace.formats.csv_records import closes_every_quote

        separator = self._layout.separator
        return all(closes_every_quote(block, separator) for block in blocks)

    def _from_lines(self, chunks: Chunks, heading_lines: int) -> Iterator[Batch]:
        for block in line_blocks(chunks):
            if isinstance(block, Overlong):
                yield from self._held_back()
                self.lines += 1
                yield self._overlong(block)
                continue
            while block and self.lines < heading_lines:
                block = block.partition(b"\n")[2]
                self.lines += 1
            batch = self._reader.read(block, self.lines + 1)
            self.lines += self._reader.lines
            yield batch
        yield from self._held_back()

    def _held_back(self) -> Iterator[Batch]:
        if not isinstance(self._reader, RecordReader):
            yield self._reader.finish(self.lines + 1)

    def _overlong(self, start: bytes) -> Batch:
        from tailrace.formats.json_documents import too_long

        batch = self.sample(b"")
        batch.unreadable = [too_long(self.lines, start, MOST_RECORD_BYTES)]
        return batch

    def _from_documents(self, chunks: Chunks) -> Iterator[Batch]:
        from tailrace.formats.json_documents import DocumentCutter

        assert isinstance(self._reader, RecordReader)
        cutter = DocumentCutter(MOST_RECORD_BYTES)
        for chunk in chain(chunks, [b""]):
            found = cutter.cut(chunk)
            batch = self._reader.read_records(found.texts, found.lines)
            batch.unreadable = sorted([*batch.unreadable, *found.unreadable], key=lambda u: u.line)
            self.lines = cutter.line - 1
            yield batch


@cache
def _keep_heap() -> None:
    """Stop glibc from returning each block's buffers to the system, only to fault them in again.

    Freeing one large allocation raises its threshold for that. Reading is a seventh faster.
    """
    bytes(2**20)
