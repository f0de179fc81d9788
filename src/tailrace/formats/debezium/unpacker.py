"""A change event to the changes of a table.

`after` is the whole new row, so a field that it lacks is NULL. An update whose key has changed
also deletes the old key. A row with no `op` around it has been unwrapped on its way here.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tailrace.formats.coercion import Misfit, explain
from tailrace.formats.debezium.values import Schema, as_object, decoded
from tailrace.formats.json_values import parse_json, shown
from tailrace.formats.object_unpacking import ObjectUnpacker
from tailrace.formats.registry import payload_codec
from tailrace.model.records import Field
from tailrace.model.sources import Source

Row = dict[str, Any]

# PostgreSQL leaves a large value out of an update that did not change it. This stands in for it.
_UNAVAILABLE = ("__debezium_unavailable_value", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==")


class DebeziumUnpacker(ObjectUnpacker):
    def __init__(self, fields: Sequence[Field], source: Source) -> None:
        super().__init__(fields, source)
        self._columns = {column.name.upper(): column for column in source.columns}
        self._columns |= {column.name: column for column in source.columns}
        self._key_names = [column.name for column in source.key_columns]
        self._key_codec = payload_codec(source.key_format, source.key_columns, is_key=True)
        self._key: bytes | None = None  # Of the Kafka message that is being added.

    def add_keyed(self, key: bytes | None, payload: bytes | None, line: int, now_ms: int) -> None:
        self._key = key
        self.add(None, payload or b"", line, now_ms)

    def unpack(self, topic: str | None, payload: bytes, now_ms: int | None) -> None:
        event, schema = _unwrapped(parse_json(payload) if payload.strip() else None)
        if event is None:  # A tombstone. With no key it adds nothing to the deletion before it.
            if self._key is not None:
                self._delete({})
        elif type(event) is not dict:
            raise ValueError("It is not a change event, which is a JSON object.")
        elif "op" in event and ("after" in event or "before" in event or "source" in event):
            self._add_event(event, _fields(schema))
        elif str(event.get("__deleted")).lower() == "true":
            self._delete(self._row(event, schema, only_key=True))
        else:
            self._upsert(self._row(event, schema), {})

    def _add_event(self, event: Row, schemas: dict[str, Schema]) -> None:
        operation, before, after = event["op"], event.get("before"), event.get("after")
        schema = schemas.get("after") or schemas.get("before") or {}
        if operation == "t":
            raise ValueError("It is a TRUNCATE, which names no keys. The table keeps its rows.")
        if operation not in ("c", "r", "u", "d"):
            raise ValueError(f"Its op {shown(operation)} is not a change of a row.")
        old_key = self._row(before, schema, only_key=True)
        if operation == "d":
            self._delete(old_key)
            return
        if type(after) is not dict:
            raise ValueError("It has no `after` object.")
        row = self._row(self._with_unchanged(after, as_object(before)), schema)
        self._upsert(row, old_key)

    def _with_unchanged(self, after: Row, before: Row) -> Row:
        for name in [name for name, value in after.items() if value in _UNAVAILABLE]:
            after[name] = None if before.get(name) in _UNAVAILABLE else before.get(name)
            if after[name] is None and name.upper() in self._columns:
                self.faults.append(
                    f"The event lacks the unchanged value of {shown(name)}, which is now NULL. "
                    "Set REPLICA IDENTITY FULL on its table."
                )
        return after

    def _upsert(self, row: Row, old_key: Row) -> None:
        key = self._key_of(row)
        if None not in map(old_key.get, self._key_names) and old_key != key:
            self._delete(old_key)
        self.rows.append(row | key)

    def _delete(self, row: Row) -> None:
        self.rows.append({**self._key_of(row), "$deleted": True})

    def _key_of(self, row: Row) -> Row:
        """Take the key from the row, or else from the Kafka message's key."""
        if None in map(row.get, self._key_names) and self._key is not None:
            row = self._message_key(self._key) | {n: v for n, v in row.items() if v is not None}
        key = {name: row.get(name) for name in self._key_names}
        if all(value is None for value in key.values()):
            raise ValueError(f"It has no value for the key {', '.join(key)}.")
        return key

    def _message_key(self, key: bytes) -> Row:
        with suppress(ValueError):
            fields, schema = _unwrapped(parse_json(key))
            if type(fields) is dict:
                return self._row(fields, schema, only_key=True)
        return dict(zip(self._key_names, self._key_codec.decode(key) or (), strict=False))

    def _row(self, fields: Any, schema: Schema, *, only_key: bool = False) -> Row:
        row, schemas = {}, _fields(schema)
        for name, value in as_object(fields).items():
            column = self._columns.get(name) or self._columns.get(name.upper())
            if column and (column.role == "key" or not only_key):
                try:
                    row[column.name] = decoded(value, column.type, schemas.get(name, {}))
                except ValueError as error:
                    raise ValueError(explain(Misfit(column.name, error))) from None
        return row


def _unwrapped(document: Any) -> tuple[Any, Schema]:
    """Take off the envelope that Kafka Connect adds if `schemas.enable` is on."""
    if (
        type(document) is dict
        and "payload" in document
        and document.keys() <= {"schema", "payload"}
    ):
        return document["payload"], as_object(document.get("schema"))
    return document, {}


def _fields(schema: Schema) -> dict[str, Schema]:
    fields = schema.get("fields")
    listed = map(as_object, fields) if type(fields) is list else ()
    return {str(field.get("field")): field for field in listed}
