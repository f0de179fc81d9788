"""`factory.db`, which holds the embedded stores' table and objects."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from threading import RLock, get_ident
from typing import Any

from tailrace import StorageError, UsageError
from tailrace.sqlite import FileFormat, SqliteFile

_FORMAT = FileFormat(
    name="factory",
    version=1,
    schema="""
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
""",
    pragmas="PRAGMA secure_delete = OFF; PRAGMA wal_autocheckpoint = 8192;"
    f"PRAGMA journal_size_limit = {32 * 2**20};",
    shrinks=True,
    page_bytes=1024,  # A commit changes a little in each of many places of the indexes.
    in_use=(
        "Another pipeline is writing {}.",
        "Stop it first. `show`, `export` and `tailrace backup` work beside it.",
    ),
)
_SPARE_BYTES = 2**22  # The file may have this much free space, which it will soon use again.
_INSIDE = nullcontext()  # A batch inside another is a part of that one.


class Database:
    """Any thread may use it. They take turns, and a batch is one turn."""

    def __init__(self, folder: str | os.PathLike[str], *, read_only: bool) -> None:
        self._lock = RLock()
        self._batch_thread: int | None = None  # The one that is in a batch.
        self.is_waiting = False  # A batch has ended, and its commit has been put off.
        self.is_deferring = False  # The batch that is running is such a one.
        self.before_commit: Callable[[], None] = lambda: None
        self.after_rollback: Callable[[], None] = lambda: None
        self.may_have_space = False  # If set, the file shrinks after the next commit.
        self._loss: str | None = None  # Why such a batch was undone.
        if read_only and not os.path.isfile(os.path.join(folder, f"{_FORMAT.name}.db")):
            fix = "Give the --data of `tailrace factory up` or `replay`."
            raise UsageError(f"{folder} has no factory data.", fix=fix)
        self._file = SqliteFile(folder, _FORMAT, read_only=read_only)
        self._sql = self._file.sql
        self._sql.isolation_level = None  # Only `batch` begins a transaction.
        # A file of the first release must be rewritten to shrink, which cannot be done later.
        if not read_only:
            with self._file.explained():
                if self._file.free_bytes() > max(self._file.size() // 4, _SPARE_BYTES):
                    self._file.give_back_space()

    def run(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._lock:
            # Nobody may read what could still be lost.
            if self.is_waiting and self._batch_thread is None:
                with suppress(StorageError), self._batch(commits=lambda: True):
                    pass
            try:
                return self._sql.execute(statement, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._file.failure(error) from None

    def change(self, statement: str, rows: Iterable[Sequence[object]]) -> int:
        """Run a statement for each row, and return how many rows of the table that changed."""
        with self.batch():
            try:
                return self._sql.executemany(statement, rows).rowcount
            except sqlite3.Error as error:
                raise self._file.failure(error) from None

    def batch(self) -> AbstractContextManager[object]:
        """One that changes nothing leaves the batches before it waiting."""
        return _INSIDE if self._batch_thread == get_ident() else self._outer_batch()

    @contextmanager
    def deferred(self) -> Iterator[None]:
        with self._batch(commits=lambda: False):
            self.is_deferring = True
            try:
                yield
            finally:
                self.is_deferring = False

    def commit(self) -> None:
        with self._lock:
            self.run("SELECT 1")
            if (cause := self._loss) is not None:
                self._loss = None
                raise StorageError(cause)

    def shrink(self) -> None:
        """Commit, and give back all free space."""
        with self._lock, self._file.explained():
            self.commit()
            self._file.give_back_space()

    def close(self) -> None:
        with self._lock:
            self._file.close()

    @contextmanager
    def _outer_batch(self) -> Iterator[None]:
        with self._lock:
            changes = self._sql.total_changes
            with self._batch(lambda: not self.is_waiting or self._sql.total_changes != changes):
                yield

    @contextmanager
    def _batch(self, commits: Callable[[], bool]) -> Iterator[None]:
        with self._lock:
            if self._batch_thread is not None:
                yield
                return
            self._batch_thread = get_ident()
            try:
                if not self.is_waiting:
                    self.run("BEGIN")
                yield
                if commits():
                    self.before_commit()
                    self.run("COMMIT")
            except BaseException as error:
                self._loss = str(error) if self.is_waiting else self._loss
                self.after_rollback()
                self._sql.rollback()
                raise
            finally:
                self._batch_thread, self.is_waiting = None, self._sql.in_transaction
            if self.may_have_space and not self.is_waiting:
                self.may_have_space = False
                with suppress(sqlite3.Error):  # The batch is committed, so it must not fail now.
                    self._file.give_back_space(_SPARE_BYTES)
