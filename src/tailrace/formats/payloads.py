"""The bytes of a key or a value in each topic format: JSON, DELIMITED, KAFKA and NONE."""

import csv
from collections.abc import Sequence
from struct import Struct as Layout
from typing import Any

from tailrace.formats.cells import cell_reader, cell_writer, quoted
from tailrace.formats.coercion import Marks, Misfit, coercer, object_coercer
from tailrace.formats.json_values import parse_json, to_json
from tailrace.formats.scalars import NOT_UTF8
from tailrace.model import types
from tailrace.model.records import Field
from tailrace.model.sources import Column, Format
from tailrace.model.text import double_text

_KAFKA_LAYOUTS = {types.INTEGER: ">i", types.BIGINT: ">q", types.DOUBLE: ">d"}


def json_codec(format_: Format, columns: Sequence[Column]) -> "_BareJson | _JsonObject":
    is_bare, marks = len(columns) == 1 and not format_.wrapped, format_.null_values
    return _BareJson(columns[0], marks) if is_bare else _JsonObject(columns, marks)


class NoneCodec:
    def __init__(self, format_: Format, columns: Sequence[Column]) -> None:
        pass

    def decode(self, payload: bytes) -> list[Any]:
        return []

    def encode(self, values: Sequence[Any]) -> None:
        return None


class _JsonObject:
    def __init__(self, columns: Sequence[Column], marks: Marks) -> None:
        self._names = [column.name for column in columns]
        coercers = [coercer(column.type, marks=marks) for column in columns]
        self._coerce = object_coercer(self._names, coercers)

    def decode(self, payload: bytes) -> list[Any] | None:
        value = parse_json(payload)
        return None if value is None else self._coerce(value)

    def encode(self, values: Sequence[Any]) -> bytes:
        return to_json(dict(zip(self._names, values, strict=True)))


class _BareJson:
    def __init__(self, column: Column, marks: Marks) -> None:
        self._name = column.name
        self._coerce = coercer(column.type, marks=marks)

    def decode(self, payload: bytes) -> list[Any] | None:
        value = parse_json(payload)
        try:
            return None if value is None else [self._coerce(value)]
        except ValueError as error:
            raise Misfit(self._name, error) from None

    def encode(self, values: Sequence[Any]) -> bytes | None:
        return None if values[0] is None else to_json(values[0])


class KafkaCodec:
    def __init__(self, format_: Format, columns: Sequence[Column]) -> None:
        self._column = column = columns[0]
        self._layout = next(
            (Layout(code) for type_, code in _KAFKA_LAYOUTS.items() if type_ == column.type), None
        )
        self.is_numeric = self._layout is not None

    def decode(self, payload: bytes) -> list[Any]:
        if self._layout is None:
            try:
                return [payload.decode() if self._column.type == types.STRING else payload]
            except UnicodeDecodeError:
                raise Misfit(self._column.name, ValueError(NOT_UTF8)) from None
        if len(payload) != self._layout.size:
            raise ValueError(
                f"Column {self._column.name}: a KAFKA {self._column.type} has "
                f"{self._layout.size} bytes, not {len(payload)}."
            )
        return list(self._layout.unpack(payload))

    def encode(self, values: Sequence[Any]) -> bytes | None:
        value = values[0]
        if value is None or isinstance(value, bytes):
            return value
        if isinstance(value, str):
            return value.encode(errors="replace")
        if self._layout is None:
            raise ValueError(f"The KAFKA format cannot hold {self._column.type}.")
        return self._layout.pack(value)

    def encode_column(self, values: list[Any]) -> list[bytes | None]:
        if self._layout is not None and None not in values:
            return list(map(self._layout.pack, values))
        return list(map(self.encode, zip(values)))


class DelimitedCodec:
    def __init__(self, format_: Format, columns: Sequence[Column]) -> None:
        self._delimiter = delimiter = format_.delimiter
        self._special = frozenset(f'{delimiter}"\r\n')
        fields = [Field(c.name, c.type, null_values=format_.null_values) for c in columns]
        self._readers = [(field.name, cell_reader(field)) for field in fields]
        self._writers = [
            double_text if column.type == types.DOUBLE else cell_writer(column.type)
            for column in columns
        ]

    def decode(self, payload: bytes) -> list[Any]:
        # A byte that is not UTF-8 is refused by its column's reader, which names the column.
        cells = self._split(payload.decode(errors="surrogateescape"))
        if len(cells) != len(self._readers):
            raise ValueError(f"Expected {len(self._readers)} fields, but found {len(cells)}.")
        values = []
        for (name, read), cell in zip(self._readers, cells, strict=True):
            try:
                values.append(read(cell))
            except ValueError as error:
                raise Misfit(name, error) from None
        return values

    def _split(self, text: str) -> list[str]:
        if '"' not in text:
            return text.rstrip("\r\n").split(self._delimiter)
        try:
            return next(csv.reader([text], delimiter=self._delimiter, strict=True))
        except csv.Error as error:
            raise ValueError(f"Not valid DELIMITED text: {error}.") from None

    def encode(self, values: Sequence[Any]) -> bytes:
        cells = [
            "" if value is None else self._quote(write(value), is_first=index == 0)
            for index, (write, value) in enumerate(zip(self._writers, values, strict=True))
        ]
        return self._delimiter.join(cells).encode(errors="replace")

    def _quote(self, text: str, *, is_first: bool) -> str:
        """Quote as ksqlDB does, which includes a first field such as -1, and blanks at the ends."""
        if not text:
            return '""' if is_first else ""
        odd_start = not (text[0].isascii() and text[0].isalnum()) if is_first else text[0] <= "#"
        if odd_start or text[-1] <= " " or not self._special.isdisjoint(text):
            return quoted(text)
        return text
