"""The embedded stores' SQLite file: one writer, any number of readers, and durable commits."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

from tailrace import StorageError, UsageError

FORMAT_VERSION = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE items (
    pk TEXT NOT NULL, sk TEXT NOT NULL, ttl INTEGER, revision INTEGER NOT NULL,
    body BLOB NOT NULL, UNIQUE (pk, sk));
CREATE INDEX items_by_ttl ON items (ttl) WHERE ttl IS NOT NULL;
CREATE TABLE packs (
    id INTEGER PRIMARY KEY, folder TEXT NOT NULL, first TEXT NOT NULL, last TEXT NOT NULL,
    loose INTEGER NOT NULL, ttl INTEGER, entries BLOB NOT NULL);
CREATE INDEX packs_by_name ON packs (folder, last, first, loose);
CREATE INDEX packs_by_ttl ON packs (ttl) WHERE ttl IS NOT NULL;
CREATE TABLE secret AS SELECT randomblob(32) AS signing_key;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Database:
    """Any thread may use it. They take turns, and a batch is one turn."""

    def __init__(self, folder: str | os.PathLike[str], *, read_only: bool) -> None:
        self._folder, self._lock, self._in_batch = Path(folder), RLock(), False
        self._claim: sqlite3.Connection | None = None
        path = self._folder / "factory.db"
        if read_only and not path.is_file():
            fix = "Give the --data of `tailrace factory up` or `replay`."
            raise UsageError(f"{folder} has no factory data.", fix=fix)
        try:
            if not read_only:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._claim = self._become_writer()
            self._sql = self._open(path, read_only)
        except (OSError, sqlite3.Error) as error:
            raise self._explained(error) from None

    def run(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._lock:
            try:
                return self._sql.execute(statement, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._explained(error) from None

    def change(self, statement: str, rows: Iterable[Sequence[object]]) -> int:
        """Run a statement for each row, and return how many rows of the table that changed."""
        with self.batch():
            try:
                return self._sql.executemany(statement, rows).rowcount
            except sqlite3.Error as error:
                raise self._explained(error) from None

    @contextmanager
    def batch(self) -> Iterator[None]:
        with self._lock:
            if self._in_batch:
                yield
                return
            self.run("BEGIN")
            self._in_batch = True
            try:
                yield
                self.run("COMMIT")
            finally:
                self._in_batch = False
                self._sql.rollback()

    def close(self) -> None:
        with self._lock:
            self._sql.close()
            if self._claim:
                self._claim.close()

    def _become_writer(self) -> sqlite3.Connection:
        """SQLite's file lock works on every system, and ends with the process that holds it."""
        claim = sqlite3.connect(self._folder / "factory.lock", timeout=0, check_same_thread=False)
        try:
            claim.execute("PRAGMA journal_mode = OFF")
            claim.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            claim.close()
            fix = "Stop it first. `show` and `export` work beside it."
            raise StorageError(f"Another pipeline is writing {self._folder}.", fix=fix) from None
        return claim

    def _open(self, path: Path, read_only: bool) -> sqlite3.Connection:
        uri = f"{path.resolve().as_uri()}?mode={'ro' if read_only else 'rwc'}"
        sql = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        [version] = sql.execute("PRAGMA user_version").fetchone()
        if not read_only and version in (0, FORMAT_VERSION):
            sql.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
                "PRAGMA cache_size = -16384; PRAGMA journal_size_limit = 33554432;"
                + ("" if version else _SCHEMA)
            )
        elif version != FORMAT_VERSION:
            sql.close()
            raise StorageError(f"{path} has format {version}, and not {FORMAT_VERSION}.")
        return sql

    def _explained(self, error: Exception) -> StorageError:
        return StorageError(f"The data folder {self._folder} failed: {error}.")
