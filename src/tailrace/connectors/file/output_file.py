"""A file or standard output that takes encoded rows."""

import errno
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from tailrace.connectors.file.overwriting import check_content, check_suffix, is_file
from tailrace.formats.writers import Writer
from tailrace.model.errors import DataError

GZIP_LEVEL = 3  # Nearly as small as the default, at several times the speed.
_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class OutputFile:
    """`row` and `deletion` make what `encode` takes, and `write` takes what that gives."""

    def __init__(self, path: str, writer: Writer) -> None:
        self.name = "standard output" if path == "-" else path
        self.path, self.writer = path, writer
        self.row, self.deletion, self.encode = writer.row, writer.deletion, writer.encode
        self.is_file = is_file(path)  # As against a pipe or a device, which cannot be cut back.
        self._file: Any = None
        self._unwritten = b""  # What a failed write has left.
        self._is_complete = False
        if path != "-":
            with self.explained():
                _check_writable(path)
        if self.is_file:
            check_suffix(path, writer.format_name)

    def check_replaceable(self) -> None:
        """Raise UsageError if a file of another format is in this one's place."""
        with self.explained():
            check_content(self.path, self.writer.format_name, self.writer.column_names)

    def write_rows(self, rows: Sequence[Any]) -> None:
        self.write(self.encode(rows))

    def write(self, data: bytes) -> None:
        """If it fails, the next call first writes what is left."""
        self._unwritten += data
        if self._unwritten or self._file is not None:
            self._write()

    def close(self) -> None:
        if not self._is_complete:
            self._write()
            self._is_complete, self._unwritten = True, self.writer.closing()
        if not self._file.closed:
            self._write()
        if self.path != "-":
            with self.explained():
                self._file.close()

    def abandon(self) -> None:
        if self._file is not None and self.path != "-":
            with suppress(OSError):  # The failure that led here has been reported.
                self._file.close()

    def _write(self) -> None:
        with self.explained():
            if self._file is None:
                self._file = self._open()
                self._unwritten = self.writer.opening(self._unwritten)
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
