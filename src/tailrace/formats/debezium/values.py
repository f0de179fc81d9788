"""Debezium's encodings of decimals and times, to the values that a column takes from JSON.

An event's schema names each encoding. With no schema, it is told from the column's type and from
the size of the value.
"""

import re
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from tailrace.formats.json_values import parse_json, shown
from tailrace.model import types
from tailrace.model.types import ArrayType, DecimalType, SqlType, StructType
from tailrace.model.windows import DAY_MS

Schema = dict[str, Any]

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_PER_MS = {"Micro": 10**3, "Nano": 10**6}  # As in io.debezium.time.MicroTimestamp.
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d{1,3})?|NAN|[-+]?INFINITY", re.A | re.I)
_YEAR_9999_MS = range(253_370_764_800_000, 253_402_300_800_000)  # It often stands for "no end".
_MOST_DECIMAL_LENGTH = 200
_TIMES = (types.TIMESTAMP, types.DATE, types.TIME)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# PostgreSQL's infinite times are these words, or numbers near the ends of their type's range.
_INFINITE_WORDS = ("infinity", "-infinity")
_INFINITE_FROM = {types.TIMESTAMP: 9_223_372_036_825_200_000, types.DATE: 2_147_000_000}

# PostgreSQL leaves a large value out of an update that did not change it. Debezium puts a
# placeholder there, in the shape of the column's type.
_TEXT = "__debezium_unavailable_value"
_BYTES = b64encode(_TEXT.encode()).decode()
_UNAVAILABLE_TEXTS = {_TEXT, _BYTES, f'{{"{_TEXT}":"{_TEXT}"}}'}  # The last is an hstore as JSON.
_UNAVAILABLE_NESTED = (
    [_TEXT],
    [_BYTES],
    list(_TEXT.encode()),  # An array of integers.
    [
        "b68a35a7-17ad-35b3-af2a-ae46edb4545a"
    ],  # An array of UUIDs has one that is made from the text.
    {_TEXT: _TEXT},
)


class Infinite(ValueError):
    """A time is PostgreSQL's `infinity` or `-infinity`."""


def is_unavailable(value: Any) -> bool:
    if type(value) is str:
        return value in _UNAVAILABLE_TEXTS
    return type(value) in (list, dict) and value in _UNAVAILABLE_NESTED


def decoded(value: Any, type_: SqlType, schema: Schema) -> Any:
    """Return the value for a column. `schema` is that of its field, or empty. Raises ValueError."""
    kind, name = type(value), str(schema.get("name", ""))
    if kind is list and isinstance(type_, ArrayType):
        return [decoded(item, type_.item, as_object(schema.get("items"))) for item in value]
    if kind is dict and value.keys() == {"scale", "value"} and not isinstance(type_, StructType):
        return _decimal(value["value"], value["scale"])  # A VariableScaleDecimal.
    if type_ in _TIMES:
        return _time(value, type_, name)
    if kind is not str:
        return value
    if name == _DECIMAL:
        return _decimal(value, as_object(schema.get("parameters")).get("scale", 0))
    if types.is_numeric(type_) and not schema and not _NUMBER.fullmatch(value):
        if not isinstance(type_, DecimalType):
            raise ValueError(f"{shown(value)} is no number. A NUMERIC needs a DECIMAL column.")
        return _decimal(value, type_.scale)
    return parse_json(value.encode()) if types.is_nested(type_) else value


def as_object(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}


def _time(value: Any, type_: SqlType, name: str) -> Any:
    if type(value) is dict:
        return _structured_time(value, type_)
    if value in _INFINITE_WORDS:
        raise Infinite
    if type(value) is str:  # A time of day with a zone, and an ISO date, are in UTC and end in Z.
        return value if type_ == types.TIMESTAMP else value.removesuffix("Z")
    if type(value) is not int:
        return value
    if type_ in _INFINITE_FROM and abs(value) >= _INFINITE_FROM[type_]:
        raise Infinite
    return value if type_ == types.DATE else value // _units_per_ms(value, type_, name)


def _structured_time(parts: dict[str, Any], type_: SqlType) -> int:
    """Read an object of `time.precision.mode=structured`, which has a field for each unit."""
    if parts.get("specialValue"):
        raise Infinite
    try:
        day = _EPOCH
        if type_ != types.TIME:
            day = datetime(parts["year"], parts["month"], parts["day"], tzinfo=UTC)
        if type_ == types.DATE:
            return (day - _EPOCH).days
        seconds = parts["second"] - (parts.get("offsetSeconds") or 0)
        clock = timedelta(hours=parts["hour"], minutes=parts["minute"], seconds=seconds)
        ms = (day - _EPOCH + clock) // timedelta(milliseconds=1) + int(parts["nanos"]) // 10**6
    except (KeyError, TypeError, OverflowError):
        raise ValueError(f"{shown(parts)} is not a {type_}.") from None
    return ms % DAY_MS if type_ == types.TIME else ms


def _units_per_ms(number: int, type_: SqlType, name: str) -> int:
    if name:
        return next((units for word, units in _PER_MS.items() if f".{word}Time" in name), 1)
    if type_ == types.TIME:
        return 1 if number < DAY_MS else 10**3 if number < DAY_MS * 10**3 else 10**6
    if abs(number) < 10**13 or number in _YEAR_9999_MS:
        return 1
    return 10**3 if abs(number) < _YEAR_9999_MS.stop * 10**3 else 10**6


def _decimal(text: Any, scale: Any) -> Decimal:
    """The text is Base64 of the digits as one integer, big-endian and in two's complement."""
    try:
        if len(text) > _MOST_DECIMAL_LENGTH or abs(int(scale)) > _MOST_DECIMAL_LENGTH:
            raise ValueError
        digits = int.from_bytes(b64decode(text, validate=True), signed=True)
        return Decimal(f"{digits}E{-int(scale)}")
    except (ValueError, TypeError):
        raise ValueError(f"{shown(text)} is neither a number nor a decimal in Base64.") from None
