"""A file or standard output that takes encoded rows."""

import errno
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tailrace.connectors.file.overwriting import check_content, check_suffix, is_file
from tailrace.formats.writers import Writer
from tailrace.model.errors import DataError

GZIP_LEVEL = 3  # Nearly as small as the default, at several times the speed.
_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Output:
    """`row` and `deletion` make what `encode` takes, and `write` takes what that gives, whole."""

    def __init__(self, path: str, writer: Writer) -> None:
        self.name = "standard output" if path == "-" else path
        self.row = writer.row
        self.deletion = writer.deletion
        self.encode = writer.encode
        self.splittable = writer.splittable
        self.is_timed = False  # As an outlet's.
        self.path = path
        self.writer = writer
        # As against a pipe, a device or a broker, which cannot be cut back.
        self.is_file = is_file(path)
        self.is_ending: Callable[[], bool] = lambda: False  # If so, no wait should be endless.
        self._file: Any = None
        self._unwritten = b""  # What a failed write has left.
        self._closed = False
        if path != "-":
            with self.explained():
                _check_writable(path)
        if self.is_file:
            check_suffix(path, writer.format_name)

    def check_replaceable(self) -> None:
        """Raise UsageError if a file of another format is in this one's place."""
        with self.explained():
            check_content(self.path, self.writer.format_name, self.writer.column_names)

    def connect(self) -> None:
        """Reach the broker, if there is one."""

    def settle(self) -> None:
        """Wait until the broker, if there is one, has all that was written."""

    def abandon(self) -> None:
        """Let go of the broker, if there is one."""

    def fault(self) -> str | None:
        """Return why the broker, if there is one, cannot be reached. Any thread may ask."""
        return None

    def resend(self) -> None:
        """After `write` or `settle` has failed, write what has not arrived, and only that."""
        self._write(self._unwritten)

    def write_rows(self, rows: Sequence[Any]) -> None:
        self.write(self.encode(rows))

    def write(self, data: bytes) -> None:
        if data:
            self._write(data)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            if self._file is None:
                self._write(b"")
            self._write(self.writer.closing())
        finally:
            if self._file is not None and self.path != "-":
                with self.explained():
                    self._file.close()

    def _write(self, data: bytes) -> None:
        self._unwritten = data
        with self.explained():
            if self._file is None:
                self._file = self._open()
                self._unwritten = self.writer.opening(data)
            while self._unwritten:  # Unbuffered standard output may take only a part.
                self._unwritten = self._unwritten[self._file.write(self._unwritten) or 0 :]
            self._file.flush()

    def _open(self) -> Any:
        if self.path == "-":
            sys.stdout.flush()
            # Unbuffered, a thread that waits here holds no lock when the interpreter exits.
            return getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
        self.check_replaceable()  # The first row may come long after the run's own check.
        if self.path.lower().endswith(".gz"):
            import gzip

            return gzip.open(self.path, "wb", GZIP_LEVEL)
        return open(self.path, "wb")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            cause = f"Cannot write {self.name}: {error.strerror or error}."
            raise DataError(cause, may_pass=error.errno in _DISK_IS_FULL) from None


def _check_writable(path: str) -> None:
    """Fail now, not after the input has been read."""
    folder = os.path.dirname(path) or "."
    if os.path.isdir(path):
        raise OSError(errno.EISDIR, "it is a directory")
    if not os.path.isdir(folder):
        raise OSError(errno.ENOENT, f"there is no directory {folder}")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
