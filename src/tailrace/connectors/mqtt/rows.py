"""MQTT messages to rows. A row's line is the number of its message, counted from start-up."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from json import dumps
from operator import attrgetter
from typing import Any

from msgspec import Raw, json
from msgspec.structs import replace

from tailrace.connectors.mqtt.wire import Message
from tailrace.formats.coercion import explain, row_class
from tailrace.formats.json_documents import DocumentCutter
from tailrace.formats.json_lines import JsonReader
from tailrace.formats.json_values import REFUSALS, parse_json
from tailrace.formats.non_finite import Cleaner
from tailrace.formats.registry import payload_codec
from tailrace.model.records import Batch, Field, Unreadable
from tailrace.model.sources import Column, Source
from tailrace.model.types import BOOLEAN, STRING, is_nested

_COLUMNS = {
    "MQTT_TOPIC": (STRING, attrgetter("topic")),
    "MQTT_RETAINED": (BOOLEAN, attrgetter("is_retained")),
}
_HEADERS: dict[str, Callable[[Message], bytes]] = {
    "mqtt.topic": lambda message: message.topic.encode(),
    "mqtt.retained": lambda message: b"true" if message.is_retained else b"false",
}

_whole = json.Decoder(Raw).decode
_items = json.Decoder(list[Raw]).decode


class MessageReader:
    """The first of a topic's sources says what format the payloads have."""

    def __init__(self, fields: Sequence[Field], sources: Sequence[Source]) -> None:
        given = {c.name: show for s in sources for c in s.columns if (show := _metadata(c))}
        self._given = [(f"c{n}", given[f.name]) for n, f in enumerate(fields) if f.name in given]
        self._cleaner = Cleaner([Column(field.name, field.type) for field in fields])
        self._names = [field.name for field in fields]
        self._format = format_ = sources[0].value_format
        columns = [c for c in sources[0].columns if c.role != "header" and c.name not in given]
        values = [column for column in columns if column.role == "value"]
        self._bare = values[0] if len(values) == 1 and not format_.wrapped else None
        # A message has no key, so DELIMITED text may give the key columns too.
        choices = [values, columns] if format_.name == "DELIMITED" else [values]
        self._codecs = [(each, payload_codec(format_, each, is_key=False)) for each in choices]
        # Without a Schema Registry, a format that has a schema is only a label.
        self._is_json = self._format.name == "JSON" or self._format.has_schema
        self._row = row_class(len(fields))
        # A payload's own field of such a name is not looked at.
        self._json = JsonReader(
            [replace(f, name=f"$mqtt.{f.name}") if f.name in given else f for f in fields]
        )

    def read(self, messages: Sequence[Message]) -> Batch:
        records = [message.payload for message in messages]
        lines = [message.sequence + 1 for message in messages]
        empty: list[Unreadable] = []
        if not (self._is_json and self._bare is None and all(map(_is_one_object, records))):
            records, lines, empty = self._split(messages)
        batch = (self._json.read_records if self._is_json else self._read_cells)(records, lines)
        if empty:
            batch.unreadable = sorted([*batch.unreadable, *empty], key=lambda each: each.line)
        if self._given:
            if len(batch.rows) != len(lines):
                lines = [batch.origin(index)[0] for index in range(len(batch.rows))]
            by_line = {message.sequence + 1: message for message in messages}
            for attribute, show in self._given:
                for row, line in zip(batch.rows, lines, strict=True):
                    setattr(row, attribute, show(by_line[line]))
        return batch

    def _split(
        self, messages: Sequence[Message]
    ) -> tuple[list[bytes], list[int], list[Unreadable]]:
        records, lines, empty = [], [], []
        for message in messages:
            if not message.payload or (self._format.name != "KAFKA" and message.payload.isspace()):
                empty.append(Unreadable(message.sequence + 1, "The message is empty.", ""))
                continue
            found = self._records(message.payload)
            records += found
            lines += [message.sequence + 1] * len(found)
        return records, lines, empty

    def _records(self, payload: bytes) -> list[bytes]:
        if self._format.name == "DELIMITED":
            return _delimited_lines(payload)
        if not self._is_json:
            return [payload]
        if self._bare is not None:
            return [_wrapped(payload, self._bare)]
        with suppress(*REFUSALS):
            if payload.lstrip().startswith(b"["):
                return list(map(bytes, _items(payload)))
            _whole(payload)
            return [payload]
        with suppress(ValueError):  # msgspec has refused it, but it may only hold a NaN.
            if not isinstance(parse_json(payload), list):
                return [payload]
            return DocumentCutter(len(payload)).cut(payload).texts
        return [line for line in payload.split(b"\n") if line.strip()]

    def _read_cells(self, records: Sequence[bytes], lines: Sequence[int]) -> Batch:
        rows, origins, unreadable, nulled = list[Any](), [], [], {}
        for record, line in zip(records, lines, strict=True):
            text = record.decode(errors="replace")
            try:
                values = list(map(self._cells(record).get, self._names))
                if messages := self._cleaner.clean(values):
                    nulled[len(rows)] = messages
                rows.append(self._row(*values))
                origins.append((line, text))
            except ValueError as error:
                unreadable.append(Unreadable(line, explain(error), text))
        return Batch(rows, origins.__getitem__, unreadable, nulled=nulled)

    def _cells(self, record: bytes) -> dict[str, Any]:
        for columns, codec in self._codecs:
            try:
                return dict(zip((c.name for c in columns), codec.decode(record) or (), strict=True))
            except ValueError as error:
                failure = error
        raise failure


def _metadata(column: Column) -> Callable[[Message], Any] | None:
    """Return what reads a column's value from a message, if it does not come from the payload."""
    if column.role != "header":
        type_, read = _COLUMNS.get(column.name.upper(), (None, None))
        return read if column.type == type_ else None
    if column.header_key is None:
        return lambda message: [{"KEY": k, "VALUE": read(message)} for k, read in _HEADERS.items()]
    return _HEADERS.get(column.header_key)


def _is_one_object(payload: bytes) -> bool:
    return payload[:1] == b"{" and payload.find(b"\n", 0, -1) < 0


def _wrapped(payload: bytes, column: Column) -> bytes:
    """Devices often send a word such as ON with no quotes."""
    parse = parse_json if is_nested(column.type) else _whole  # An array may hold a NaN.
    try:
        parse(payload)
    except REFUSALS:
        # Bytes that are not UTF-8 pass through, so that the column's reader refuses them.
        word = payload.decode(errors="surrogateescape").strip()
        payload = dumps(word, ensure_ascii=False).encode(errors="surrogateescape")
    return b"{%b:%b}" % (json.encode(column.name), payload)


def _delimited_lines(payload: bytes) -> list[bytes]:
    records: list[list[bytes]] = []
    is_quoted = False
    for line in payload.splitlines(keepends=True):
        if is_quoted:
            records[-1].append(line)
        elif line.strip():
            records.append([line])
        is_quoted ^= line.count(b'"') % 2 == 1
    return list(map(b"".join, records))
