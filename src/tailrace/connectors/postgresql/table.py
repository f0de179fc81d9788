"""A table in PostgreSQL.

A statement's rows travel as one JSON parameter. That is about as fast as COPY, and unlike COPY it
can upsert and delete with no temporary table.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import starmap
from typing import Any

from msgspec import defstruct, json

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
from tailrace.connectors.postgresql import client
from tailrace.connectors.postgresql.columns import JSON_KINDS, for_json, type_and_kinds
from tailrace.model.errors import UsageError
from tailrace.model.types import SqlType

_MOST_NAME_BYTES = 63  # PostgreSQL would cut a longer name short.
_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod),
        CASE own.typcategory WHEN 'S' THEN 'text' WHEN 'E' THEN 'enum'
            ELSE coalesce(base.typname, own.typname) END,
        attnotnull AND NOT atthasdef AND attidentity = ''
    FROM pg_attribute JOIN pg_type own ON own.oid = atttypid
        LEFT JOIN pg_type base ON base.oid = own.typbasetype
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_UNIQUE_KEYS = """
    SELECT array(SELECT attname::text FROM pg_attribute
        WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))
    FROM pg_index WHERE indrelid = to_regclass($1)
        AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL"""


class PostgresTable(Table):
    # A constraint that waited for the commit could not say which row broke it.
    begin_sql = "BEGIN; SET CONSTRAINTS ALL IMMEDIATE"

    def __init__(self, address: str, options: Mapping[str, str]) -> None:
        self._parameters = parameters = client.parameters_of(address)
        name = table_option(options, "PostgreSQL")
        *schema, _ = parts = name.split(".", 1)
        if not all(0 < len(part.encode()) <= _MOST_NAME_BYTES for part in parts):
            cause = f"PostgreSQL cannot have a table named {name}."
            raise UsageError(cause, fix=f"Give a name of 1 to {_MOST_NAME_BYTES} bytes.")
        self.sql_name = ".".join(map(quoted, parts))
        self.offsets_sql_name = ".".join(map(quoted, [*schema, OFFSETS_TABLE]))
        server = ":".join(str(parameters[it]) for it in ("host", "port") if it in parameters)
        self.place = f"/{parameters.get('dbname', '')}?table={name}"
        self.name = f"postgresql://{server}{self.place}"
        self._connection: client.Connection | None = None

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def open(self, *, writes: bool) -> None:
        self._connection = client.connect(self._parameters)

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
            if isinstance(error, client.Error):
                raise client.failure(self.name, error) from None
            raise

    def row_fault(self, error: Exception) -> str | None:
        if isinstance(error, client.Error):
            return client.cause_of(error) if client.blames_row(error) else None
        return str(error) if isinstance(error, RowRefused | UnicodeEncodeError) else None

    def execute(self, sql: str, *parameters: Any) -> list[Row]:
        assert self._connection is not None
        cursor = self._connection.execute(sql.encode(), parameters or None)
        return cursor.fetchall() if cursor.description else []

    def exists(self, sql_name: str) -> bool:
        return self.execute("SELECT to_regclass($1) IS NOT NULL", sql_name) == [(True,)]

    def columns(self) -> list[TableColumn]:
        return list(starmap(TableColumn, self.execute(_COLUMNS, self.sql_name)))

    def unique_keys(self) -> list[set[str]]:
        return [set(names) for (names,) in self.execute(_UNIQUE_KEYS, self.sql_name)]

    def type_for(self, type_: SqlType) -> str:
        return type_and_kinds(type_)[0]

    def accepts(self, column: TableColumn, type_: SqlType) -> bool:
        return column.kind in type_and_kinds(type_)[1]

    def prepared(self, type_: SqlType, values: Sequence[Any]) -> Sequence[Any]:
        return for_json(type_, values)

    def insert(self, columns: Sequence[TableColumn], rows: Sequence[Row], ending: str) -> None:
        sql = f"INSERT INTO {self.sql_name} ({listed(columns)}) {_select(columns)} {ending}"
        self.execute(sql, _json(rows))

    def delete(
        self, columns: Sequence[TableColumn], keys: Sequence[Row], conditions: Sequence[str]
    ) -> None:
        condition = " AND ".join([f"({listed(columns)}) IN ({_select(columns)})", *conditions])
        self.execute(f"DELETE FROM {self.sql_name} AS t WHERE {condition}", _json(keys))


def _select(columns: Sequence[TableColumn]) -> str:
    """Return a query for the rows in $1. A JSON column's values are text there."""
    values, fields = [], []
    for place, column in enumerate(columns):
        is_json = column.kind in JSON_KINDS
        values.append(f"r.c{place}::{column.type}" if is_json else f"r.c{place}")
        fields.append(f"c{place} {'text' if is_json else column.type}")
    return f"SELECT {', '.join(values)} FROM json_to_recordset($1) AS r ({', '.join(fields)})"


def _json(rows: Sequence[Row]) -> str:
    return json.encode(list(starmap(_record(len(rows[0])), rows))).decode()


@cache
def _record(width: int) -> Any:
    return defstruct("Record", [f"c{place}" for place in range(width)], gc=False)
