"""A topic's messages to records and back, in the key and value formats of its source."""

from collections.abc import Sequence
from typing import Any

from tailrace.formats.coercion import explain
from tailrace.formats.payloads import payload_codec
from tailrace.model.records import Message, Record
from tailrace.model.sources import Column, Source


class MessageCodec:
    """A key whose columns are all null is written as no key.

    The exception is a key of several columns that PARTITION BY made, which `rekeyed` announces.
    """

    def __init__(self, source: Source, *, rekeyed: bool = False) -> None:
        self._always_keyed = rekeyed and len(source.key_columns) > 1
        self._width = len(source.columns)
        self._key_places = _places(source, "key")
        self._value_places = _places(source, "value")
        self._headers = [(place, source.columns[place]) for place in _places(source, "header")]
        self._key = payload_codec(source.key_format, source.key_columns, is_key=True)
        self._value = payload_codec(source.value_format, source.value_columns, is_key=False)

    def decode(self, message: Message) -> Record:
        """Raises ValueError if the key or the value does not fit."""
        values: list[Any] = [None] * self._width
        try:
            key = None if message.key is None else self._key.decode(message.key)
        except ValueError as error:
            raise ValueError(f"The key cannot be read. {explain(error)}") from None
        try:
            value = None if message.value is None else self._value.decode(message.value)
        except ValueError as error:
            raise ValueError(explain(error)) from None
        for places, part in ((self._key_places, key), (self._value_places, value)):
            for place, item in zip(places, part or (), strict=False):
                values[place] = item
        for place, column in self._headers:
            values[place] = _header_value(column, message.headers)
        return Record(values, message.time_ms, message.window, deleted=value is None)

    def encode(self, record: Record) -> Message:
        """Raises ValueError if a value cannot be written in its format."""
        values = record.values
        key = [values[place] for place in self._key_places]
        value = [values[place] for place in self._value_places]
        has_key = self._always_keyed or any(item is not None for item in key)
        return Message(
            self._key.encode(key) if has_key else None,
            None if record.deleted else self._value.encode(value),
            record.time_ms,
            record.window,
        )


def _places(source: Source, role: str) -> list[int]:
    return [place for place, column in enumerate(source.columns) if column.role == role]


def _header_value(column: Column, headers: Sequence[tuple[str, bytes | None]]) -> Any:
    if column.header_key is None:
        return [{"KEY": key, "VALUE": value} for key, value in headers]
    return dict(headers).get(column.header_key)
