"""A file that is read from a stored offset, and that may still be being written.

A last record that may be incomplete is left for the next run.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from time import time_ns

from msgspec.structs import replace

from tailrace.connectors.file.chunks import Chunks
from tailrace.connectors.file.digests import digest, has_digest
from tailrace.connectors.file.disk import read_at
from tailrace.connectors.file.input_file import InputFile, without_mark
from tailrace.connectors.file.offsets import SAMPLE_BYTES, FileOffset
from tailrace.connectors.file.pieces import Pieces
from tailrace.model.errors import DataError
from tailrace.model.records import Batch, Field
from tailrace.model.sources import FileOptions

# A followed file's last record is often half written. It is worth a word once it has stayed so.
INCOMPLETE_SECONDS = 5.0


class ResumedFile(InputFile):
    is_followed = False
    is_newly_incomplete = False  # Its last record waits, and nothing has been said of that yet.

    def __init__(
        self,
        path: str,
        fields: Sequence[Field],
        column_names: Sequence[str],
        options: FileOptions,
        say: Callable[[str], None] = lambda warning: None,
    ) -> None:
        super().__init__(path, fields, column_names, options, say)
        self.real_path = os.path.realpath(path)
        with self._explained():
            status = os.stat(path)
        self._stamp = status.st_ino, status.st_size, status.st_mtime_ns
        self.resume(FileOffset(self.real_path))

    def resume(self, stored: FileOffset) -> None:
        self.first = self._before = self._after = stored
        self._given = self._given_before = 0, 0  # Rows and faults, with the latest batch and not.

    @property
    def last(self) -> FileOffset:
        """Where to go on, if all that has been read has been dealt with."""
        return self._after

    def offset(self, rows: int, faults: int) -> FileOffset:
        """Return where to go on, if so many of this run's rows and faults have been dealt with."""
        if (rows, faults) == self._given:
            return self._after
        before, (rows_before, faults_before) = self._before, self._given_before
        rows, faults = before.rows + rows - rows_before, before.faults + faults - faults_before
        return replace(self._after, start=before.start, rows=rows, faults=faults)

    def fits(self, stored: FileOffset) -> bool:
        if stored.stamp == self._stamp:
            return True
        end = stored.end.offset
        if not has_digest(self._head[:end], stored.head):
            return False
        with self._opened() as descriptor:
            tail = self._sample(descriptor, max(0, end - SAMPLE_BYTES), end)
        return len(tail) == min(end, SAMPLE_BYTES) and has_digest(tail, stored.tail)

    def batches(self) -> Iterator[Batch]:
        self.resume(self.first)
        if self.first.stamp == self._stamp:
            self.done = self.size or 0
            return
        try:
            with self._opened() as descriptor:
                batches = self._read(descriptor)
                yield from batches if self.first.start.offset else self._watched(batches)
        except GeneratorExit:  # It was only looked into.
            self.resume(self.first)
            raise

    def _read(self, descriptor: int) -> Iterator[Batch]:
        if os.fstat(descriptor).st_ino != self._stamp[0]:
            raise DataError("It has just been replaced.", fix="Run the command again.")
        if self.is_followed and self._has_half_a_header():
            return self._note_incomplete()
        start = self.first.start
        layout, _ = self._sniff(self._text(descriptor, 0))
        is_packed = read_at(descriptor, 2, 0) == b"\x1f\x8b"
        plain = [replace(field, instant=False) for field in self._fields]  # Batches get joined.
        reader = self._reader(layout, self._fields if isinstance(layout, str) else plain)
        pieces = Pieces(layout, reader, start, is_whole=is_packed)
        head = self._sample(descriptor, 0, SAMPLE_BYTES)
        tail = self._sample(descriptor, max(0, start.offset - SAMPLE_BYTES), start.offset)
        self.done = start.offset
        for batch, text, end in pieces.read(self._counted(self._text(descriptor, start.offset))):
            tail = (tail + text[-SAMPLE_BYTES:])[-SAMPLE_BYTES:]
            self._before = seen = self._after
            if end.offset > seen.end.offset:
                seen = replace(seen, end=end, head=digest(head[: end.offset]), tail=digest(tail))
            yield self._unused(batch, replace(seen, start=end, stamp=()))
        if pieces.is_waiting:
            return self._note_incomplete()
        self._after = replace(self._after, stamp=self._stamp)
        return None

    def _has_half_a_header(self) -> bool:
        head = self._head.strip(b" ")
        is_all = self.size is not None and self.size < SAMPLE_BYTES
        is_packed = self.name.lower().endswith(".gz")
        return is_all and not is_packed and head[:1] not in b"{[" and b"\n" not in head

    def _note_incomplete(self) -> None:
        age_seconds = (time_ns() - self._stamp[2]) / 1e9
        if self.is_followed and 0 <= age_seconds < 0.9 * INCOMPLETE_SECONDS:
            self.is_newly_incomplete = True
            return
        until = "its end" if self.is_followed else "a later run"
        self._say(
            f"{self.name}:{self._after.start.lines + 1}: The last record may be incomplete, "
            f"so it waits for {until}. If it is whole, end it with a line break."
        )

    def _unused(self, batch: Batch, stored: FileOffset) -> Batch:
        """Leave out what an earlier run has dealt with."""
        rows, faults = min(stored.rows, len(batch.rows)), min(stored.faults, len(batch.unreadable))
        self._after = replace(stored, rows=stored.rows - rows, faults=stored.faults - faults)
        rest = replace(batch.part(rows, len(batch.rows)), unreadable=batch.unreadable[faults:])
        self._given_before = before = self._given
        self._given = before[0] + len(rest.rows), before[1] + len(rest.unreadable)
        return rest

    @cached_property
    def _head(self) -> bytes:
        with self._opened() as descriptor:
            return self._sample(descriptor, 0, SAMPLE_BYTES)

    def _sample(self, descriptor: int, start: int, end: int) -> bytes:
        sample, chunks = b"", self._text(descriptor, start)
        while len(sample) < end - start and (chunk := next(chunks, b"")):
            sample += chunk
        return sample[: end - start]

    def _text(self, descriptor: int, offset: int) -> Chunks:
        """Yield the plain text from an offset. Only a file that is not plain is read up to it."""
        chunks, is_plain = self._plain_text(self._chunks(descriptor))
        if is_plain:
            has_mark = read_at(descriptor, 3, 0) == b"\xef\xbb\xbf"
            yield from self._chunks(descriptor, offset + 3 * has_mark, self.size)
            return
        for chunk in without_mark(chunks):
            if offset < len(chunk):
                yield chunk[offset:]
            offset = max(0, offset - len(chunk))
