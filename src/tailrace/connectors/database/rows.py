"""Writes rows to a table inside a transaction, and finds those that the table refuses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tailrace.connectors.database.shape import Shape
from tailrace.connectors.database.table import Row, RowRefused, Table, TableColumn, listed, quoted
from tailrace.formats.iso_times import TIME_TYPES, iso_texts
from tailrace.formats.json_values import to_json
from tailrace.model.types import SqlType, is_nested

_ROWS_PER_STATEMENT = 8192


class Deletion(tuple[Any, ...]):
    """A row that has only its key, and None in every other column."""


class RowWriter:
    def __init__(self, table: Table, shape: Shape, columns: Sequence[TableColumn]) -> None:
        self._table, self._types, self._key, self._columns = table, shape.types, shape.key, columns
        self._on_conflict = _on_conflict(columns, shape.key) if shape.key else ""

    def write(self, rows: Sequence[Row]) -> Iterator[tuple[Row, str]]:
        """Yield each row that is refused, with the cause. All others are written, in order."""
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            yield from self._write_or_halve(rows[start : start + _ROWS_PER_STATEMENT])

    def _write_or_halve(self, rows: Sequence[Row]) -> Iterator[tuple[Row, str]]:
        try:
            with self._table.attempt():
                self._write(rows)
        except RowRefused as refusal:
            if len(rows) == 1:
                yield rows[0], str(refusal)
            else:
                yield from self._write_or_halve(rows[: len(rows) // 2])
                yield from self._write_or_halve(rows[len(rows) // 2 :])

    def _write(self, rows: Sequence[Row]) -> None:
        columns = list(map(self._column, self._types, zip(*rows, strict=True)))
        values = list(zip(*columns, strict=True))
        if self._key is None:
            if Deletion in set(map(type, rows)):
                raise RowRefused("It is a deletion, and a stream's rows are only appended.")
            return self._table.insert(self._columns, values, "")
        keys = (
            zip(*(columns[at] for at in self._key), strict=True) if self._key else [()] * len(rows)
        )
        last = dict(zip(keys, range(len(rows)), strict=True))
        # No unique index sees a conflict between NULLs, so such a row is deleted and then inserted.
        gone = [k for k, at in last.items() if type(rows[at]) is Deletion or None in k or not k]
        self._delete(self._key, gone)
        if kept := [values[at] for at in last.values() if type(rows[at]) is not Deletion]:
            self._table.insert(self._columns, kept, self._on_conflict)
        return None

    def _delete(self, places: Sequence[int], keys: Sequence[Row]) -> None:
        by_nulls: dict[tuple[bool, ...], list[Row]] = defaultdict(list)
        for key in keys:
            known = tuple(part for part in key if part is not None)
            by_nulls[tuple(part is None for part in key)].append(known)
        for nulls, alike in by_nulls.items():
            pairs = [(self._columns[at], null) for at, null in zip(places, nulls, strict=True)]
            conditions = [f"t.{quoted(column.name)} IS NULL" for column, null in pairs if null]
            if columns := [column for column, null in pairs if not null]:
                self._table.delete(columns, alike, conditions)
            else:
                condition = " AND ".join(conditions) or "TRUE"
                self._table.execute(f"DELETE FROM {self._table.sql_name} AS t WHERE {condition}")

    def _column(self, type_: SqlType, values: Sequence[Any]) -> Sequence[Any]:
        if type_ in TIME_TYPES:
            return iso_texts(type_, values)
        if is_nested(type_):
            return [None if value is None else to_json(value).decode() for value in values]
        return self._table.prepared(type_, values)


def _on_conflict(columns: Sequence[TableColumn], key: Sequence[int]) -> str:
    others = [quoted(column.name) for at, column in enumerate(columns) if at not in key]
    updates = ", ".join(f"{name} = excluded.{name}" for name in others)
    action = f"UPDATE SET {updates}" if updates else "NOTHING"
    return f"ON CONFLICT ({listed([columns[at] for at in key])}) DO {action}"
