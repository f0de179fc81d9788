"""A change event to the changes of a table.

`after` is the whole new row, so a field that it lacks is NULL. An update whose key has changed
also deletes the old key. A row with no `op` around it has been unwrapped on its way here.
A TRUNCATE, and an update that leaves out a value, are completed by `dataflow.partial_changes`.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tailrace.formats.coercion import Misfit, explain
from tailrace.formats.debezium.values import Infinite, Schema, as_object, decoded, is_unavailable
from tailrace.formats.json_values import parse_json, shown
from tailrace.formats.object_unpacking import ObjectUnpacker
from tailrace.formats.registry import payload_codec
from tailrace.model.records import Field
from tailrace.model.sources import Column, Source

Row = dict[str, Any]

_NO_COLUMNS = ("ROWTIME", "$deleted", "$unchanged", "$truncates")


class DebeziumUnpacker(ObjectUnpacker):
    def __init__(self, fields: Sequence[Field], source: Source) -> None:
        super().__init__(fields, source)
        # Another table on the topic may read more fields than this source has.
        types = {each.name: each.type for each in fields}
        types |= {column.name: column.type for column in source.columns}
        columns = [Column(*each) for each in types.items() if each[0] not in _NO_COLUMNS]
        self._columns = {column.name.upper(): column for column in columns}
        self._columns |= {column.name: column for column in columns}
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
            self.rows.append({"$truncates": True})
            return
        if operation not in ("c", "r", "u", "d"):
            raise ValueError(f"Its op {shown(operation)} is not a change of a row.")
        old_key = self._row(before, schema, only_key=True)
        if operation == "d":
            self._delete(old_key)
            return
        if type(after) is not dict:
            raise ValueError("It has no `after` object.")
        for name, value in as_object(before).items():  # It may have what `after` leaves out.
            if value and is_unavailable(after.get(name)):
                after[name] = value
        self._upsert(self._row(after, schema), old_key)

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
        row: Row = {}
        schemas = _fields(schema)
        for name, value in as_object(fields).items():
            column = self._columns.get(name) or self._columns.get(name.upper())
            if column is None or (only_key and column.name not in self._key_names):
                continue
            if is_unavailable(value):
                row.setdefault("$unchanged", []).append(column.name)
                continue
            try:
                row[column.name] = decoded(value, column.type, schemas.get(name, {}))
            except Infinite:
                self.faults.append(f"Column {column.name} is infinite, and was read as NULL.")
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
