"""A SQLite file in a data folder: one writer, any readers, and commits that survive a power cut.

The writer holds a lock on a second file, so that readers and backups are never kept out. That lock
is SQLite's own, which works on every system and ends with the process that holds it.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from os import PathLike

from msgspec import Struct

from tailrace.model.errors import DataError, StorageError

# A backup is put together in a subfolder of this name, which is removed as its last step.
UNFINISHED_BACKUP = "unfinished-backup"

_CACHE_KIB = 16_384
_MOST_PAGES_AT_ONCE = 2**14  # Giving back more while there is other work would hold that up.


class FileFormat(Struct, frozen=True, kw_only=True):
    """What one kind of SQLite file is called, what tables it has, and how it is opened."""

    name: str  # The file is NAME.db, and its lock NAME.lock.
    version: int
    application_id: int = 0
    schema: str  # The statements that make a new file's tables.
    migrations: dict[int, str] = {}  # For each older version, the statements that make the next.
    pragmas: str  # What the writer sets at each start.
    shrinks: bool = False  # Whether it is laid out so that its free pages can be given back.
    page_bytes: int = 4096  # Of a new file. A commit writes each page that it has changed, whole.
    in_use: tuple[str, str]  # The cause and the fix for a second writer. {} is the folder.


class SqliteFile:
    """It does no locking between threads, so its users take turns."""

    def __init__(
        self, folder: str | PathLike[str], file_format: FileFormat, *, read_only: bool = False
    ) -> None:
        self.folder, self._format = os.fspath(folder), file_format
        self.path = os.path.join(folder, f"{file_format.name}.db")
        check_not_unfinished(self.folder)
        with self.explained(), ExitStack() as opened:
            if not read_only:
                opened.enter_context(closing(self._lock_for_writing()))
            self.sql = opened.enter_context(closing(connect(self.path, read_only=read_only)))
            version = self._check_format()
            if not read_only:
                self._prepare(version)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def give_back_space(self, spare_bytes: int = 0) -> None:
        """Shrink the file if more than so much of it is free, unless a transaction is open.

        With `spare_bytes`, a call gives back only a part of a large space. A full disk may refuse
        the work, which loses nothing.
        """
        [can_shrink] = self.sql.execute("PRAGMA auto_vacuum").fetchone()
        free_bytes = self.free_bytes()
        if self.sql.in_transaction or free_bytes <= spare_bytes or (spare_bytes and not can_shrink):
            return
        pages = _MOST_PAGES_AT_ONCE if spare_bytes else 0
        with suppress(sqlite3.OperationalError):
            # A file of release 0.1.0 lacks the index of pages that shrinking needs. VACUUM adds it.
            anew = "PRAGMA auto_vacuum = INCREMENTAL; VACUUM"
            self.sql.executescript(f"PRAGMA incremental_vacuum({pages})" if can_shrink else anew)
            # The file is cut at a checkpoint. That must not wait for readers.
            self.sql.executescript(
                "PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE);"
                "PRAGMA busy_timeout = 5000"
            )

    def free_bytes(self) -> int:
        query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        return int(self.sql.execute(query).fetchone()[0])

    def size(self) -> int:
        """Return how many bytes the file has, with what is still in its write-ahead log."""
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self.sql.execute(query).fetchone()[0])

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self.failure(error) from None

    def failure(self, error: sqlite3.Error) -> StorageError:
        name = getattr(error, "sqlite_errorname", "")
        may_be_full = name.startswith(("SQLITE_FULL", "SQLITE_IOERR"))
        fix = "Is the disk full? What was acknowledged before is safe." if may_be_full else None
        cause = f"The data folder {self.folder} failed: {error}."
        return StorageError(cause, fix=fix, may_pass=may_be_full)

    def _lock_for_writing(self) -> sqlite3.Connection:
        try:
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
        except OSError as error:
            cause = f"Cannot use {self.folder} as a data folder: {error.strerror}."
            raise StorageError(cause) from None
        path = os.path.join(self.folder, f"{self._format.name}.lock")
        lock = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE;")
        except sqlite3.OperationalError as error:
            lock.close()
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise
            cause, fix = self._format.in_use
            raise StorageError(cause.format(self.folder), fix=fix) from None
        return lock

    def _check_format(self) -> int:
        """Return the file's version, or 0 if it is new and has no tables."""
        if not self.sql.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            return 0
        [application_id] = self.sql.execute("PRAGMA application_id").fetchone()
        [version] = self.sql.execute("PRAGMA user_version").fetchone()
        if application_id != self._format.application_id or not version:
            raise DataError(f"{self.path} was not written by tailrace.")
        if version > (newest := self._format.version):
            cause = f"{self.path} has format {version}, and this release reads {newest}."
            raise StorageError(cause, fix="Upgrade tailrace.")
        return int(version)

    def _prepare(self, version: int) -> None:
        own = self._format
        if not version:  # These count only before a file's first page is written.
            self.sql.execute(f"PRAGMA page_size = {own.page_bytes}")
            self.sql.execute(f"PRAGMA auto_vacuum = {'INCREMENTAL' if own.shrinks else 'NONE'}")
        self.sql.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            f"PRAGMA cache_size = -{_CACHE_KIB}; {own.pragmas}"
        )
        if version < own.version:  # It is one transaction, so a kill leaves the old version whole.
            steps = map(own.migrations.__getitem__, range(version, own.version))
            self.sql.executescript(
                f"BEGIN; {''.join(steps) if version else own.schema}"
                f"PRAGMA application_id = {own.application_id};"
                f"PRAGMA user_version = {own.version}; COMMIT;"
            )


def connect(path: str, *, read_only: bool) -> sqlite3.Connection:
    if not read_only:
        return sqlite3.connect(path, check_same_thread=False)
    from pathlib import Path

    uri = f"{Path(path).resolve().as_uri()}?mode=ro"
    return sqlite3.connect(uri, uri=True, check_same_thread=False)


def is_in_use(folder: str) -> bool:
    """Return whether an engine has this data folder open."""
    try:
        with closing(connect(os.path.join(folder, "tailrace.lock"), read_only=True)) as lock:
            lock.executescript("PRAGMA busy_timeout = 0; SELECT 1 FROM sqlite_master;")
    except sqlite3.Error as error:
        return error.sqlite_errorname == "SQLITE_BUSY"
    return False


def check_not_unfinished(folder: str) -> None:
    if os.path.exists(os.path.join(folder, UNFINISHED_BACKUP)):
        fix = "Use another backup. If `tailrace backup` is not still writing this one, delete it."
        raise DataError(f"{folder} is a backup that was not finished.", fix=fix)
