"""The SQLite file of a data folder: one writer, and a commit that survives a power cut."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from tailrace.model.errors import DataError, StorageError

FORMAT_VERSION = 1
_APPLICATION_ID = 0x7461696C  # "tail"
_CACHE_KIB = 16_384
_JOURNAL_BYTES = 64 * 2**20

_SCHEMA = f"""
BEGIN;
CREATE TABLE maps (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, shelf TEXT NOT NULL, name TEXT NOT NULL,
    number INTEGER NOT NULL, UNIQUE (owner, shelf, name, number));
CREATE TABLE entries (
    map INTEGER NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL, PRIMARY KEY (map, key)
) WITHOUT ROWID;
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, log INTEGER NOT NULL, appended_ms INTEGER NOT NULL,
    clock_ms INTEGER NOT NULL, newest_ms INTEGER NOT NULL, count INTEGER NOT NULL,
    header BLOB NOT NULL, records BLOB NOT NULL);
CREATE INDEX blocks_by_log ON blocks (log, id);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Database:
    """Its users take turns: it does no locking between threads."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.path = os.path.join(folder, "tailrace.db")
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
        except OSError as error:
            raise DataError(f"Cannot use {folder} as a data folder: {error.strerror}.") from None
        with self.explained(), ExitStack() as opened:
            self._claim = opened.enter_context(closing(_claim(folder)))
            self.sql = sqlite3.connect(self.path, check_same_thread=False)
            opened.callback(self.sql.close)
            self._prepare()
            opened.pop_all()

    def commit(self) -> None:
        self.sql.commit()

    def close(self) -> None:
        self.sql.close()
        self._claim.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            may_be_full = name.startswith(("SQLITE_FULL", "SQLITE_IOERR"))
            fix = "Is the disk full? What was acknowledged before is safe." if may_be_full else None
            raise StorageError(f"The data folder {self.folder} failed: {error}.", fix=fix) from None

    def _prepare(self) -> None:
        sql = self.sql
        (application,), (version,), (tables,) = (
            sql.execute(query).fetchone()
            for query in (
                "PRAGMA application_id",
                "PRAGMA user_version",
                "SELECT count(*) FROM sqlite_master",
            )
        )
        if tables and application != _APPLICATION_ID:
            raise DataError(f"{self.path} was not written by tailrace.")
        if tables and version > FORMAT_VERSION:
            cause = f"{self.path} has format {version}, and this release reads {FORMAT_VERSION}."
            raise DataError(cause, fix="Upgrade tailrace.")
        sql.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            f"PRAGMA cache_size = -{_CACHE_KIB}; PRAGMA journal_size_limit = {_JOURNAL_BYTES};"
        )
        if not tables:
            sql.executescript(_SCHEMA)


def _claim(folder: str) -> sqlite3.Connection:
    """Hold a lock that ends with the process. It has a file of its own, so backups can read."""
    path = os.path.join(folder, "tailrace.lock")
    claim = sqlite3.connect(path, timeout=0, check_same_thread=False)
    try:
        claim.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE;")
    except sqlite3.OperationalError as error:
        claim.close()
        if error.sqlite_errorname != "SQLITE_BUSY":
            raise
        fix = "Stop the other one, or choose another folder."
        raise DataError(f"{folder} is in use by another tailrace.", fix=fix) from None
    return claim
