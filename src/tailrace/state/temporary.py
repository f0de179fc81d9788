"""A SQLite file for what does not fit in memory and need not outlive the process.

SQLite makes the file only when its page cache is full, in the folder that `TMPDIR` names or else
in the system's, and removes it however the process ends.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import nan
from typing import Any

from tailrace.model.errors import StorageError
from tailrace.state.database import SCHEMA
from tailrace.state.values import pack, unpack

_PREPARE = f"""
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF;
{SCHEMA}
CREATE TABLE spooled (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
"""


class TemporaryDatabase:
    """It has the tables of `tailrace.db`. Nothing in it is ever rolled back."""

    def __init__(self, cache_bytes: int) -> None:
        self._cache_kib = cache_bytes // 1024

    @cached_property
    def sql(self) -> sqlite3.Connection:
        sql = sqlite3.connect("", check_same_thread=False)
        sql.executescript(f"PRAGMA cache_size = -{self._cache_kib}; {_PREPARE}")
        return sql

    def put(self, data: bytes) -> int:
        """Spool some bytes, and return the id that gets them back."""
        with self.explained():
            return self.sql.execute("INSERT INTO spooled VALUES (NULL, ?)", [data]).lastrowid or 0

    def get(self, data_id: int) -> bytes:
        query = "SELECT data FROM spooled WHERE id = ?"
        return bytes(self.sql.execute(query, [data_id]).fetchone()[0])

    def delete(self, data_id: int) -> None:
        self.sql.execute("DELETE FROM spooled WHERE id = ?", [data_id])

    def put_columns(self, columns: Sequence[Sequence[Any]]) -> int:
        return self.put(pack([pack(list(column)) for column in columns]))

    def take_columns(self, data_id: int) -> list[list[Any]]:
        """Return what `put_columns` was given, and delete it. A NaN is `math.nan`, as in keys."""
        columns = map(unpack, unpack(self.get(data_id)))
        self.delete(data_id)
        return [[item if item == item else nan for item in column] for column in columns]

    def size(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self.sql.execute(query).fetchone()[0])

    def close(self) -> None:
        if "sql" in vars(self):
            self.sql.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            cause = f"State that does not fit in memory cannot be written to disk: {error}."
            fix = "Free some disk space, name another folder in TMPDIR, or raise --max-memory."
            raise StorageError(cause, fix=fix) from None
