"""A table in a SQLite file: `sqlite:///PATH?table=T`. An absolute path brings a fourth slash."""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tailrace.connectors.database.table import (
    OFFSETS_TABLE,
    Row,
    RowRefused,
    Table,
    TableColumn,
    listed,
    quoted,
    table_option,
)
from tailrace.connectors.sqlite.columns import accepts, affinity, type_for
from tailrace.model.errors import DataError, UsageError
from tailrace.model.types import DecimalType, SqlType

_FORM = "Write sqlite:///results.db?table=T, or sqlite:////var/lib/results.db?table=T."
_OWN_FILES = ("tailrace.db", "factory.db")
_BUSY_SECONDS = 2.0
_ROW_FAULTS = (RowRefused, UnicodeEncodeError, sqlite3.IntegrityError, sqlite3.DataError)
_PASSING_FAULTS = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR")


class SqliteTable(Table):
    begin_sql = "BEGIN IMMEDIATE"

    def __init__(self, address: str, options: Mapping[str, str]) -> None:
        rest = address.partition("://")[2]
        if not rest.startswith("/") or rest == "/" or "?" in rest or "\0" in unquote(rest):
            raise UsageError("The SQLite address has no path, or an unknown option.", fix=_FORM)
        self._path = os.path.realpath(os.path.expanduser(unquote(rest[1:])))
        self._name = table_option(options, "SQLite")
        self.name = self.place = f"sqlite:///{self._path}?table={self._name}"
        self.sql_name, self.offsets_sql_name = quoted(self._name), quoted(OFFSETS_TABLE)
        if os.path.basename(self._path) in _OWN_FILES:
            cause = f"{self._path} has the name of a data folder's own file."
            raise UsageError(cause, fix="Name another file.")
        if not os.path.isdir(folder := os.path.dirname(self._path)):
            raise DataError(f"There is no directory {folder}.", fix=_FORM)
        self._connection: sqlite3.Connection | None = None

    @property
    def is_open(self) -> bool:
        """Rows that went to a file that has been removed or replaced would be lost."""
        return self._connection is not None and self._inode == self._inode_now()

    def open(self, *, writes: bool) -> None:
        self.close()
        is_new = not os.path.exists(self._path)
        uri = f"{Path(self._path).as_uri()}?mode={'rwc' if writes else 'ro'}"
        self._connection = sqlite3.connect(
            uri, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        self._connection.text_factory = lambda text: text.decode(errors="surrogateescape")
        if is_new:  # Readers and the writer then never wait for each other.
            self.execute("PRAGMA journal_mode = WAL")
        self.execute("PRAGMA synchronous = FULL")
        self._inode = self._inode_now()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.close()
            if not isinstance(error, sqlite3.Error):
                raise
            may_pass = getattr(error, "sqlite_errorname", "").startswith(_PASSING_FAULTS)
            raise DataError(f"Cannot use {self.name}: {error}.", may_pass=may_pass) from None

    def row_fault(self, error: Exception) -> str | None:
        return f"{str(error).rstrip('.')}." if isinstance(error, _ROW_FAULTS) else None

    def execute(self, sql: str, *parameters: Any) -> list[Row]:
        """To SQLite, $1 is a parameter with the name 1."""
        assert self._connection is not None
        named = {str(number): value for number, value in enumerate(parameters, 1)}
        return self._connection.execute(sql, named).fetchall()

    def exists(self, sql_name: str) -> bool:
        return bool(self.execute(f"PRAGMA table_info({sql_name})"))

    def columns(self) -> list[TableColumn]:
        sql = 'SELECT name, type, "notnull" AND dflt_value IS NULL, pk FROM pragma_table_xinfo($1)'
        return [
            # SQLite numbers an INTEGER PRIMARY KEY by itself.
            TableColumn(name, type_, affinity(type_), needed and not (key and type_ == "INTEGER"))
            for name, type_, needed, key in self.execute(sql, self._name)
        ]

    def unique_keys(self) -> list[set[str]]:
        def names(sql: str, name: str) -> set[str]:
            return {each for (each,) in self.execute(f"SELECT name FROM {sql}", name)}

        indexes = names('pragma_index_list($1) WHERE "unique" AND NOT partial', self._name)
        primary = names("pragma_table_info($1) WHERE pk", self._name)
        return [primary, *(names("pragma_index_info($1)", each) for each in indexes)]

    def type_for(self, type_: SqlType) -> str:
        return type_for(type_)

    def accepts(self, column: TableColumn, type_: SqlType) -> bool:
        return accepts(column.kind, type_)

    def prepared(self, type_: SqlType, values: Sequence[Any]) -> Sequence[Any]:
        if isinstance(type_, DecimalType):
            return [None if value is None else format(value, "f") for value in values]
        return values

    def insert(self, columns: Sequence[TableColumn], rows: Sequence[Row], ending: str) -> None:
        """OR ABORT overrides a constraint that would pass over a row, or end the transaction."""
        assert self._connection is not None
        into, marks = f"{self.sql_name} ({listed(columns)})", ", ".join("?" * len(columns))
        self._connection.executemany(f"INSERT OR ABORT INTO {into} VALUES ({marks}) {ending}", rows)

    def delete(
        self, columns: Sequence[TableColumn], keys: Sequence[Row], conditions: Sequence[str]
    ) -> None:
        assert self._connection is not None
        condition = " AND ".join([*(f"{quoted(each.name)} = ?" for each in columns), *conditions])
        self._connection.executemany(f"DELETE FROM {self.sql_name} AS t WHERE {condition}", keys)

    def _inode_now(self) -> int | None:
        return os.stat(self._path).st_ino if os.path.exists(self._path) else None
