"""The key or the value of one source, in a format that has a schema."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

from msgspec import Struct

from tailrace.formats.coercion import Misfit, explain
from tailrace.formats.registry import payload_codec
from tailrace.formats.schemas import framing
from tailrace.formats.schemas.documents import Root
from tailrace.formats.schemas.forms import Fields
from tailrace.formats.schemas.reading import or_null, reader, row_reader
from tailrace.formats.schemas.writing import row_writer, writer
from tailrace.model.sources import Column, Format, Source
from tailrace.model.types import SqlType, StructType

Decode = Callable[[bytes], list[Any] | None]
Encode = Callable[[Sequence[Any]], bytes | None]


class Payload(Struct, frozen=True):
    """What a source has in one half of its messages."""

    subject: str
    format: Format
    columns: tuple[Column, ...]

    @classmethod
    def of(cls, source: Source, *, is_key: bool) -> Self:
        if is_key:
            return cls(f"{source.topic}-key", source.key_format, source.key_columns)
        return cls(f"{source.topic}-value", source.value_format, source.value_columns)

    @property
    def fields(self) -> tuple[tuple[str, SqlType], ...]:
        return tuple((column.name, column.type) for column in self.columns)

    @property
    def type(self) -> SqlType:
        return StructType(self.fields) if self.format.wrapped else self.columns[0].type

    def decoder(self, root: Root, start: int) -> Decode:
        """Return the reader of payloads whose value, of one schema, starts at some byte."""
        load, name = root.load, self.columns[0].name
        if self.format.wrapped:
            read = row_reader(_record(root), self.fields)
            return lambda payload: None if (raw := load(payload[start:])) is None else read(raw)
        convert = or_null(reader(root.form, self.type))

        def decode(payload: bytes) -> list[Any] | None:
            raw = load(payload[start:])
            try:
                return None if raw is None else [convert(raw)]
            except ValueError as error:
                raise Misfit(name, error) from None

        return decode

    def encoder(self, root: Root, schema_id: int | None) -> Encode:
        """Raises ValueError if the columns do not fit the schema."""
        dump = root.dump
        header = b"" if schema_id is None else framing.header(schema_id, root.path)
        if self.format.wrapped:
            write = row_writer(_record(root), self.fields)
            return lambda values: header + dump(write(values))
        convert = or_null(writer(root.form, self.type))
        return lambda values: None if values[0] is None else header + dump(convert(values[0]))


def _record(root: Root) -> Fields:
    if not isinstance(root.form, Fields):
        raise ValueError("the schema is not a record; for one column, set WRAP_SINGLE_VALUE=FALSE")
    return root.form


class PlainCodec:
    """PROTOBUF_NOSR: a message and nothing else, whose schema is that of the columns."""

    def __init__(self, payload: Payload, root: Root) -> None:
        self._decode, self._encode = payload.decoder(root, 0), payload.encoder(root, None)

    def decode(self, payload: bytes) -> list[Any] | None:
        return self._decode(payload)

    def encode(self, values: Sequence[Any]) -> bytes | None:
        return self._encode(values)


class FramedCodec:
    """Reads each payload with the schema that it names. The first write registers one."""

    def __init__(
        self,
        payload: Payload,
        find_root: Callable[[int, tuple[int, ...] | None], Root],
        make_encoder: Callable[[], Encode],
    ) -> None:
        self._payload = payload
        self._find_root = find_root
        self._make_encoder = make_encoder
        self._is_protobuf = payload.format.is_protobuf
        self._usual_start = framing.ID_END + self._is_protobuf
        self._decoders: dict[bytes, Decode] = {}  # By all that comes before the value.

    def decode(self, payload: bytes) -> list[Any] | None:
        decode = self._decoders.get(payload[: self._usual_start]) or self._decoder(payload)
        return decode(payload)

    def encode(self, values: Sequence[Any]) -> bytes | None:
        return self._encode(values)

    @cached_property
    def _encode(self) -> Encode:
        return self._make_encoder()

    def _decoder(self, payload: bytes) -> Decode:
        schema_id = framing.schema_id_of(payload, self._payload.format.name)
        path, start = framing.path_of(payload) if self._is_protobuf else (None, framing.ID_END)
        if self._payload.format.name == "JSON_SR":
            return self._decode_json
        if payload[:start] not in self._decoders:
            try:
                decode = self._payload.decoder(self._find_root(schema_id, path), start)
            except ValueError as error:
                raise ValueError(f"Schema {schema_id} cannot be used. {explain(error)}") from None
            self._decoders[payload[:start]] = decode
        return self._decoders[payload[:start]]

    @cached_property
    def _decode_json(self) -> Decode:
        """JSON names its own fields, so it is read without its schema."""
        decode = payload_codec(self._payload.format, self._payload.columns, is_key=False).decode
        return lambda payload: decode(payload[framing.ID_END :])
