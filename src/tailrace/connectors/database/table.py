"""A table in some database: all that differs between PostgreSQL and SQLite.

Names are always quoted and values are always parameters, so neither is ever read as SQL.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from msgspec import Struct

from tailrace.model.errors import UsageError
from tailrace.model.types import SqlType

Row = tuple[Any, ...]

OFFSETS_TABLE = "tailrace_offsets"


class RowRefused(Exception):
    """A statement failed because of the values in one of its rows."""


class TableColumn(Struct, frozen=True):
    name: str
    type: str  # As the database declares it.
    kind: str  # The database's own class for that type, which `Table.accepts` goes by.
    is_required: bool  # It is NOT NULL, and has no default.


class Table(Protocol):
    """Making one reaches no server. Its methods are called inside `explained`."""

    name: str  # Its address, with no password in it.
    place: str  # The end of that name, which stays the same when the server moves.
    sql_name: str
    offsets_sql_name: str  # Of OFFSETS_TABLE, which stands beside it.
    begin_sql: str  # Starts a transaction.

    @property
    def is_open(self) -> bool: ...

    def open(self, *, writes: bool) -> None: ...

    def close(self) -> None: ...

    def explained(self) -> AbstractContextManager[None]:
        """Turn the client's errors into DataError, and close the connection after one."""

    def row_fault(self, error: Exception) -> str | None:
        """Return the cause, if an error is due to the values in one of a statement's rows."""

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute(self.begin_sql)
        yield
        self.execute("COMMIT")

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Inside a transaction: if a row is refused, undo this block and raise RowRefused."""
        self.execute("SAVEPOINT attempt")
        try:
            yield
        except Exception as error:
            if (cause := self.row_fault(error)) is None:
                raise
            self.execute("ROLLBACK TO attempt")
            self.execute("RELEASE attempt")
            raise RowRefused(cause) from None
        self.execute("RELEASE attempt")

    def execute(self, sql: str, *parameters: Any) -> list[Row]:
        """The parameters are $1, $2 and so on, in the order in which they first appear."""

    def exists(self, sql_name: str) -> bool: ...

    def columns(self) -> list[TableColumn]:
        """Return nothing if there is no such table."""

    def unique_keys(self) -> list[set[str]]: ...

    def type_for(self, type_: SqlType) -> str: ...

    def accepts(self, column: TableColumn, type_: SqlType) -> bool: ...

    def prepared(self, type_: SqlType, values: Sequence[Any]) -> Sequence[Any]:
        """Return a column as the client takes it. Times and nested values are text already."""

    def insert(self, columns: Sequence[TableColumn], rows: Sequence[Row], ending: str) -> None:
        """`ending` is the statement's ON CONFLICT clause, if it has one."""

    def delete(
        self, columns: Sequence[TableColumn], keys: Sequence[Row], conditions: Sequence[str]
    ) -> None:
        """Delete the rows that have one of these keys, and that meet all conditions."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def listed(columns: Sequence[TableColumn]) -> str:
    return ", ".join(quoted(column.name) for column in columns)


def find_column(columns: Sequence[TableColumn], name: str) -> TableColumn | None:
    """Names match in any letter case, but the very same spelling comes first."""
    same = [each for each in columns if each.name == name]
    return next(iter(same or [c for c in columns if c.name.upper() == name.upper()]), None)


def table_option(options: Mapping[str, str], scheme: str) -> str:
    name = options.get("table", "")
    if not name or not name.isprintable():
        raise UsageError(f"The {scheme} address names no table.", fix="End it in ?table=NAME.")
    return name
