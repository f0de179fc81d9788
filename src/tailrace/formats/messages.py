"""A topic's messages to records and back, in the key and value formats of its source."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tailrace.formats.coercion import explain
from tailrace.formats.non_finite import Cleaner
from tailrace.formats.registry import PayloadCodec, payload_codec
from tailrace.model.records import Message, Record
from tailrace.model.sources import Column, Source
from tailrace.model.types import STRING

if TYPE_CHECKING:
    from tailrace.formats.schemas import Schemas


class MessageCodec:
    """A key whose columns are all null is written as no key.

    The exception is a key of several columns that PARTITION BY made, which `rekeyed` announces.
    Kafka's topics need `schemas`: without it, the formats that have a schema are written as JSON.
    With it, a registry that fails raises DataError, which is no fault of the record.
    """

    def __init__(
        self, source: Source, *, rekeyed: bool = False, schemas: "Schemas | None" = None
    ) -> None:
        self._always_keyed = rekeyed and len(source.key_columns) > 1
        self._width = len(source.columns)
        self._key_places = _places(source, "key")
        self._value_places = _places(source, "value")
        if source.value_format.is_unpacked:  # Its value is a whole row, as JSON.
            self._value_places = list(range(self._width))
        self._headers = [(place, source.columns[place]) for place in _places(source, "header")]
        self._key = codec_of(source, schemas, is_key=True)
        self._value = codec_of(source, schemas, is_key=False)
        self._cleaner = Cleaner(source.columns, keeps_doubles=source.derived)

    def decode(self, message: Message, log_nulled: Callable[[str], None] | None = None) -> Record:
        """Raises ValueError if the key or the value does not fit.

        NaN and infinity become NULL, and are logged, unless the source holds a query's results.
        """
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
        for nulled in self._cleaner.clean(values):
            if log_nulled:
                log_nulled(nulled)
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


def codec_of(source: Source, schemas: "Schemas | None", *, is_key: bool) -> PayloadCodec:
    format_ = source.key_format if is_key else source.value_format
    columns = source.key_columns if is_key else source.value_columns
    if format_.is_unpacked:
        columns, format_ = source.columns, replace(format_, wrapped=True)
    if schemas is not None and format_.has_schema and columns:
        return schemas.codec(source, is_key=is_key)
    if source.time and source.time.is_local_timestamp:  # The dataflow makes it an instant.
        name = source.time.path[0]
        columns = tuple(Column(name, STRING) if each.name == name else each for each in columns)
    return payload_codec(format_, columns, is_key=is_key)


def _places(source: Source, role: str) -> list[int]:
    return [place for place, column in enumerate(source.columns) if column.role == role]


def _header_value(column: Column, headers: Sequence[tuple[str, bytes | None]]) -> Any:
    if column.header_key is None:
        return [{"KEY": key, "VALUE": value} for key, value in headers]
    return dict(headers).get(column.header_key)
