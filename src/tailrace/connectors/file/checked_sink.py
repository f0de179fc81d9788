"""An output file that holds each row exactly once, however often its writer is killed.

Each write is announced in a commit, then made and synced, then confirmed in a commit. So whatever
follows the confirmed size is known to be this writer's own, and is cut off, or known not to be.
An array's closing bracket is a write that is never confirmed.
"""

import os
import zlib
from collections.abc import Callable, Sequence
from io import FileIO
from typing import Any

from msgspec import Struct, convert, to_builtins
from msgspec.structs import replace

from tailrace.connectors.file.digests import Digest, digest, has_digest
from tailrace.connectors.file.disk import read_at
from tailrace.connectors.file.offsets import SAMPLE_BYTES
from tailrace.connectors.file.output_file import GZIP_LEVEL, OutputFile
from tailrace.connectors.protocols import Deliver, Offset, Sink
from tailrace.dataflow.collectors import Collector
from tailrace.formats.csv_writer import CsvWriter
from tailrace.model.errors import DataError, UsageError
from tailrace.plan.steps import Query
from tailrace.state.disk import sync_folder


class Checkpoint(Struct, frozen=True):
    heading: Digest  # A digest of how such a file opens.
    size: int = 0
    sample: Digest = 0  # A digest of the first and the last bytes before `size`.
    announced_size: int = 0  # Of what may follow.
    announced: Digest = 0  # Its digest.
    has_iso_times: bool = False  # Format 1 lacks this, and wrote times in CSV as numbers.


class CheckedFileSink(Sink):
    """Its offset is a `Checkpoint`."""

    def __init__(self, output: OutputFile, say: Callable[[str], None]) -> None:
        if not output.writer.appendable:
            cause = f"{output.name} cannot be added to after a restart, as --data needs."
            raise UsageError(cause, fix="Write JSON Lines or CSV, or end with a pull query.")
        self.name, self.key = output.name, os.path.realpath(output.path)
        self._output, self._say = output, say
        self._heading = digest(output.writer.opening(b""))
        self._start = Checkpoint(self._heading, has_iso_times=True)
        self._unwritten = b""

    def collector(self, query: Query, deliver: Deliver) -> Collector:
        return Collector(query, self._output.row, self._output.deletion, deliver)

    def open(self, offset: Offset | None, announce: Callable[[Offset], None]) -> None:
        self._announce, self._is_new = announce, offset is None
        self._checkpoint = convert(offset, Checkpoint) if offset else self._start
        if self._is_new:
            self._check_unused()
        elif os.path.exists(self._output.path):
            with self._output.explained(), FileIO(self._output.path) as file:
                self._check(file)

    def write(self, rows: Sequence[Any]) -> None:
        writer = self._output.writer
        if not self._checkpoint.has_iso_times and isinstance(writer, CsvWriter):
            self._keep_form_of_times(writer)
        self._unwritten += self._output.encode(rows)

    def flush(self) -> Offset | None:
        if self._unwritten:
            self._append(self._unwritten, is_closing=False)
            self._unwritten = b""
        return None if self._is_new else to_builtins(self._checkpoint)

    def close(self) -> None:
        self._append(self._unwritten, is_closing=True)

    def _keep_form_of_times(self, writer: CsvWriter) -> None:
        """No program could read a column that has numbers and then text."""
        path = self._output.path
        is_begun = self._checkpoint.size and os.path.exists(path) and os.path.getsize(path)
        writer.has_numeric_times = bool(is_begun) and writer.has_times
        if writer.has_numeric_times:
            self._say(
                f"{self.name} was begun with times as numbers, and so it goes on. "
                "Move it away, and a new file has ISO 8601."
            )
        else:
            self._checkpoint = replace(self._checkpoint, has_iso_times=True)

    def _append(self, data: bytes, *, is_closing: bool) -> None:
        output = self._output
        with output.explained(), self._open() as file:
            self._cut_back(file)
            size = self._checkpoint.size
            data = data if size else output.writer.opening(data)
            data += output.writer.closing() if is_closing else b""
            if output.path.lower().endswith(".gz") and (data or not size):
                data = zlib.compress(data, GZIP_LEVEL, wbits=31)  # Members may follow one another.
            announced = {"announced_size": len(data), "announced": digest(data)}
            self._checkpoint = replace(self._checkpoint, **announced)
            self._announce(to_builtins(self._checkpoint))
            rest = memoryview(data)
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
            if not is_closing:
                size += len(data)
                sample, is_iso = digest(_sample(file, size)), self._checkpoint.has_iso_times
                self._checkpoint = Checkpoint(self._heading, size, sample, has_iso_times=is_iso)

    def _open(self) -> FileIO:
        """It is opened for each write, so that it can be rotated."""
        path = self._output.path
        is_there = os.path.exists(path)
        file = FileIO(path, "a+")
        if not is_there:
            sync_folder(os.path.dirname(path) or ".")
        return file

    def _cut_back(self, file: FileIO) -> None:
        if self._is_new:
            self._check_unused()
        else:
            self._check(file)
        self._is_new = False
        if not (size := os.fstat(file.fileno()).st_size):
            if self._checkpoint.size:
                self._say(f"{self._output.name} is gone or empty, so it starts with the next row.")
            self._checkpoint = replace(self._start, has_iso_times=self._checkpoint.has_iso_times)
        elif size > self._checkpoint.size:
            file.truncate(self._checkpoint.size)
            os.fsync(file.fileno())

    def _check_unused(self) -> None:
        output = self._output
        output.check_replaceable()  # It can say more about what the file holds.
        if os.path.exists(output.path) and os.path.getsize(output.path):
            cause = f"{output.name} was not written from this data folder, so it is left as it is."
            raise UsageError(cause, fix="Write to another file, or remove this one first.")

    def _check(self, file: FileIO) -> None:
        known, name = self._checkpoint, self._output.name
        fix = "Move it away or name another file, which then gets the rows from here on."
        if not (size := os.fstat(file.fileno()).st_size):
            return
        if known.size and not has_digest(self._output.writer.opening(b""), known.heading):
            raise DataError(f"{name} was written with other columns or format.", fix=fix)
        extra = size - known.size
        is_own = 0 <= extra <= known.announced_size
        is_own = is_own and has_digest(_sample(file, known.size), known.sample)
        if is_own and extra and extra == known.announced_size:
            is_own = has_digest(read_at(file.fileno(), extra, known.size), known.announced)
        elif is_own and extra:
            self._say(f"{name} ends with {extra:,} bytes of an unfinished write, which are cut.")
        if not is_own:
            raise DataError(f"{name} has been changed since tailrace wrote it.", fix=fix)


def _sample(file: FileIO, size: int) -> bytes:
    length = min(size, SAMPLE_BYTES)
    return b"".join(read_at(file.fileno(), length, at) for at in (0, size - length))
