"""One file, pipe or terminal as batches of rows.

Bytes come from `os.read` and `os.pread`. No buffered file is involved, so a thread that waits here
holds no lock when the interpreter exits, and forked workers share no file position.
"""

import os
import stat
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise
from time import monotonic
from typing import TYPE_CHECKING, Self

from tailrace.connectors.file.chunks import BLOCK_BYTES, Chunks, line_blocks, plain_text
from tailrace.connectors.file.decoding import Decoder, Reader, reader_for
from tailrace.connectors.file.disk import read_at
from tailrace.connectors.file.sniffing import extension, sniff
from tailrace.formats.absent import AbsentFields
from tailrace.model.errors import DataError, UnreadableFile
from tailrace.model.records import Batch, Field
from tailrace.model.sources import NO_OPTIONS, FileOptions

if TYPE_CHECKING:
    from tailrace.formats.input_frames import Frame

if TYPE_CHECKING:
    from tailrace.connectors.file.sniffing import Layout
    from tailrace.connectors.file.unpacked import UnpackedFile

_LIVE_LINES_SNIFFED = 10
_LIVE_RECORDS_WATCHED = 100
_SETTLE_SECONDS = 0.05
_READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class InputFile:
    blocks_per_read = 1

    def __init__(
        self,
        path: str,
        fields: Sequence[Field],
        column_names: Sequence[str],
        options: FileOptions = NO_OPTIONS,
        say: Callable[[str], None] = lambda warning: None,
    ) -> None:
        self.name = "stdin" if path == "-" else path
        self._path = path
        self._fields = fields
        self._column_names = column_names
        self._options = options
        self._say = say
        self._unpacked: UnpackedFile | None = None
        if options.unpacked:
            from tailrace.connectors.file import unpacked

            self._unpacked = unpacked.UnpackedFile(options.unpacked, path, say)
        with self._explained():
            status = os.fstat(0) if path == "-" else os.stat(path)
            is_file = stat.S_ISREG(status.st_mode)
            # Standard input may be a file of which something has already been read.
            self._offset = os.lseek(0, 0, os.SEEK_CUR) if is_file and path == "-" else 0
        self.live = not is_file
        self.size = status.st_size - self._offset if is_file else None
        self.done = 0
        self._decoder: Decoder | None = None
        self._is_plain = self._has_header = False
        self._caught_up_at = 0.0

    @property
    def lines(self) -> int:
        """The number of lines that the latest run has consumed."""
        return self._decoder.lines if self._decoder else 0

    def with_fields(self, fields: Sequence[Field]) -> Self:
        """Return a second reader of the same file, which decodes other fields."""
        from copy import copy

        other = copy(self)
        other._fields, other._decoder = fields, None
        return other

    def is_behind(self) -> bool:
        """Say whether a pipe was so full just now that more is likely to be waiting."""
        return monotonic() < self._caught_up_at

    @property
    def has_columns(self) -> bool:
        return False

    def frames(self, most_rows: int) -> Iterator["Frame"]:
        """Yield the rows as tables. Only a file that `has_columns` can."""
        raise NotImplementedError

    def batches(self) -> Iterator[Batch]:
        self.done = 0
        with self._opened() as descriptor:
            decoder, chunks = self._begin(self._counted(self._chunks(descriptor)))
            yield from self._watched(decoder.batches(chunks, at_start=True))

    def ranges(self, size: int) -> list[tuple[int, int]] | None:
        """Return ranges of whole records, of about this many bytes, or None if there are none."""
        if self.size is None or self._unpacked:
            return None
        with self._opened() as descriptor:
            decoder = self._prepared(descriptor)
            blocks = line_blocks(without_mark(self._chunks(descriptor)))
            if not self._is_plain or not decoder.splits(blocks):
                return None
            if not self._has_header and not self._names_all_fields(descriptor):
                return None  # Only a reader of the whole file can say that no record has a field.
            cuts = [0]
            position = max(size, self._records_start(descriptor, decoder))
            while cuts[-1] < self.size:
                cuts.append(self._line_start(descriptor, position, self.size))
                position = cuts[-1] + max(size, 1)
        return list(pairwise(cuts))

    def read_range(self, start: int, end: int) -> Iterator[Batch]:
        """Read one of `ranges`; its first line has the number 1."""
        with self._opened() as descriptor:
            chunks = self._counted(self._chunks(descriptor, start, end))
            if start == 0:
                chunks = without_mark(chunks)
            yield from self._prepared(descriptor).batches(chunks, at_start=start == 0)

    def before(self, start: int) -> Batch:
        """Return about one block of the rows that precede one of `ranges`."""
        with self._opened() as descriptor:
            decoder = self._prepared(descriptor)
            position = max(start - BLOCK_BYTES, self._records_start(descriptor, decoder))
            first = self._line_start(descriptor, position, start)
            block = b"".join(self._chunks(descriptor, first, start))
            return decoder.sample(block.removeprefix(BOM_UTF8) if first == 0 else block)

    def _prepared(self, descriptor: int) -> Decoder:
        return self._decoder or self._begin(self._chunks(descriptor))[0]

    def _begin(self, chunks: Chunks) -> tuple[Decoder, Chunks]:
        chunks, self._is_plain = self._plain_text(chunks)
        layout, chunks = self._sniff(without_mark(chunks))
        self._decoder = Decoder(layout, self._reader(layout, self._fields))
        return self._decoder, chunks

    def _reader(self, layout: "Layout", fields: Sequence[Field]) -> Reader:
        return self._unpacked.reader(fields) if self._unpacked else reader_for(layout, fields)

    def _plain_text(self, chunks: Chunks) -> tuple[Chunks, bool]:
        """Return the records' text in UTF-8, and whether that is just what the file holds."""
        chunks, is_plain = plain_text(chunks, self._options.encoding)
        if not self._options.records_at:
            return chunks, is_plain
        from tailrace.formats.json_paths import records_at

        return records_at(chunks, self._options.records_at), False

    def _watched(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Name the columns that no record has: at the end or, as a pipe has none, after a while."""
        absent = AbsentFields(() if self._unpacked else self._fields)
        for batch in batches:
            if not self._has_header:  # A header has been checked already.
                absent.look_at(batch)
            yield batch
            if self.live and absent.records >= _LIVE_RECORDS_WATCHED:
                break
        for message in absent.messages(self.name):
            self._say(message)
        yield from batches

    def _names_all_fields(self, descriptor: int) -> bool:
        unseen = {f'"{path[-1][1].name}"'.lower() for path in AbsentFields(self._fields).unseen}
        for block in line_blocks(self._chunks(descriptor)):
            text = block.decode(errors="replace").lower()
            if not (unseen := {name for name in unseen if name not in text}):
                return True
        return False

    def _sniff(self, chunks: Chunks) -> tuple["Layout", Chunks]:
        """Read no further than it takes to know the layout, so that a live input starts at once."""
        head, layout = b"", None
        for chunk in chunks:
            head += chunk
            is_long = self.live and head.count(b"\n") >= _LIVE_LINES_SNIFFED
            is_all = is_long or len(head) >= BLOCK_BYTES
            if layout := self._layout_of(head, is_all=is_all):
                break
        layout = layout or self._layout_of(head, is_all=True)
        assert layout is not None
        self._has_header = not isinstance(layout, str)
        return layout, chain([head] if head else [], chunks)

    def _layout_of(self, head: bytes, *, is_all: bool) -> "Layout | None":
        if self._unpacked:
            return self._unpacked.sniff(head, None if self.live else self._all_text, is_all=is_all)
        return sniff(head, extension(self._path), self._column_names, self._options, is_all=is_all)

    def _all_text(self) -> Chunks:
        with self._opened() as descriptor:
            yield from self._plain_text(self._chunks(descriptor))[0]

    def _records_start(self, descriptor: int, decoder: Decoder) -> int:
        position = 0
        for _ in range(decoder.heading_lines):
            position = self._line_start(descriptor, position + 1, self.size or 0)
        return position

    def _line_start(self, descriptor: int, position: int, limit: int) -> int:
        """Return the first start of a line at or after a position, or the limit."""
        if position <= 0:
            return 0
        position -= 1
        for chunk in self._chunks(descriptor, position, limit):
            if (found := chunk.find(b"\n")) >= 0:
                return position + found + 1
            position += len(chunk)
        return limit

    def _chunks(self, descriptor: int, start: int = 0, end: int | None = None) -> Chunks:
        while end is None or start < end:
            # A table's cells take ten times its bytes, and should stay in the processor's cache.
            size = BLOCK_BYTES * (1 if self._has_header else self.blocks_per_read)
            size = size if end is None else min(size, end - start)
            if self.live:
                self._caught_up_at = min(self._caught_up_at, monotonic() + _SETTLE_SECONDS)
                chunk = _read_when_ready(descriptor, size)
                if len(chunk) > size // 2:
                    self._caught_up_at = float("inf")
            else:
                chunk = read_at(descriptor, size, self._offset + start)
            if not chunk:
                return
            start += len(chunk)
            yield chunk

    def _counted(self, chunks: Chunks) -> Chunks:
        for chunk in chunks:
            self.done += len(chunk)
            yield chunk

    @contextmanager
    def _opened(self) -> Iterator[int]:
        with self._explained():
            descriptor = os.dup(0) if self._path == "-" else os.open(self._path, _READ_BYTES)
            try:
                yield descriptor
            finally:
                os.close(descriptor)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            failure = UnreadableFile(f"Cannot read {self.name}: {error.strerror or error}.")
        except DataError as error:
            failure = UnreadableFile(f"Cannot read {self.name}. {error.cause}", fix=error.fix)
        else:
            return
        failure.path = self._path
        raise failure from None


def _read_when_ready(descriptor: int, size: int) -> bytes:
    while True:
        try:
            return os.read(descriptor, size)
        except BlockingIOError:  # The parent process left the pipe non-blocking.
            from select import select

            select([descriptor], [], [])


def without_mark(chunks: Chunks) -> Chunks:
    if first := next(chunks, b"").removeprefix(BOM_UTF8):
        yield first
    yield from chunks
