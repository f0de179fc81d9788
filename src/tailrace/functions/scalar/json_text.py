"""Functions of text that holds JSON. Numbers keep their digits; broken JSON is a failure."""

import re
from collections.abc import Callable
from decimal import Decimal
from math import isfinite
from typing import Annotated, Any

import msgspec

from tailrace.functions.signatures import (
    Boolean,
    Call,
    Inline,
    Integer,
    Ordered,
    Prepared,
    String,
    T,
    calling,
    scalar,
)
from tailrace.model import types
from tailrace.model.text import double_text, text_writer
from tailrace.model.types import ArrayType, MapType, SqlType, StructType

_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode
_NOTHING = object()
_STEP = r"""\.([^.\[\]*]+)|\["((?:[^"\\]|\\.)*)"\]|\['([^']*)'\]|\[([^\[\]*"':,?]+)\]"""

# For each step, the field it names and the index it names.
_Steps = tuple[tuple[str, int | None], ...]


def _parse(text: str) -> Any:
    """Return the first value in a text, or _NOTHING if it is blank. ksqlDB ignores what follows."""
    try:
        return _decode(text)
    except msgspec.DecodeError:
        from json import JSONDecoder

        if not (text := text.lstrip()):
            return _NOTHING
        try:
            return _decode(text[: JSONDecoder().raw_decode(text)[1]])
        except ValueError as error:
            raise ValueError(f"The text is not JSON: {error}.") from None


def _write(value: object) -> str:
    return _encode(value).decode()


def _unquoted(value: object) -> str:
    return value if isinstance(value, str) else _write(value)


def _parse_path(path: str) -> _Steps:
    if not re.fullmatch(rf"\$(?:{_STEP})*", path):
        raise ValueError(f'A JSON path is like $.line.motors[0] or $["a.b"], not {path!r}.')
    names = (re.sub(r"\\(.)", r"\1", "".join(groups)) for groups in re.findall(_STEP, path))
    return tuple((name, int(name) if name.isdecimal() else None) for name in names)


_Path = Annotated[_Steps, Prepared(types.STRING, _parse_path)]


@scalar(
    examples={"""EXTRACTJSONFIELD('{"motor": {"amps": [1.50, 2]}}', '$.motor.amps[0]')""": "1.50"}
)
def extractjsonfield(json: String, path: _Path) -> String | None:
    """Return the value at a path as text, or NULL if there is none. JSON's null gives 'null'.

    A path is `$` followed by any of `.name`, `["name"]` and `[index]`, which counts from 0.
    """
    value = _parse(json)
    for name, index in path:
        if type(value) is dict and name in value:
            value = value[name]
        elif type(value) is list and index is not None and index < len(value):
            value = value[index]
        else:
            return None
    return None if value is _NOTHING else _unquoted(value)


@scalar(examples={"IS_JSON_STRING('[1]')": True, "IS_JSON_STRING('[1')": False}, can_fail=False)
def is_json_string(text: String | None) -> Boolean:
    """Tell whether a text is one JSON value. NULL is not."""
    try:
        _decode(text or "")
    except (ValueError, ArithmeticError, RecursionError):
        return False
    return True


@scalar(
    examples={
        """JSON_ARRAY_CONTAINS('[7, "8"]', 7)""": True,
        """JSON_ARRAY_CONTAINS('[7, "8"]', 8)""": False,
    }
)
def json_array_contains(json: String | None, item: Ordered | None) -> Boolean:
    """Tell whether a text is a JSON array that holds a value of the same kind as the item."""
    try:
        items = _parse(json or "")
    except ValueError:
        return False
    wanted = Decimal(repr(item)) if isinstance(item, float) else item
    return isinstance(items, list) and any(
        other == wanted and isinstance(other, bool) == isinstance(item, bool) for other in items
    )


@scalar(examples={"JSON_ARRAY_LENGTH('[7, [8, 9]]')": 2})
def json_array_length(json: String) -> Integer | None:
    """Return the length of a JSON array, or NULL for any other JSON value."""
    items = _parse(json)
    return len(items) if isinstance(items, list) else None


@scalar(examples={"""JSON_ITEMS('[7, "on", {"a": 1}]')""": ["7", '"on"', '{"a":1}']})
def json_items(json: String) -> list[String] | None:
    """Return the items of a JSON array, each as JSON; NULL for any other JSON value."""
    items = _parse(json)
    return list(map(_write, items)) if isinstance(items, list) else None


@scalar(examples={"""JSON_KEYS('{"rpm": 900, "on": true}')""": ["rpm", "on"]})
def json_keys(json: String) -> list[String] | None:
    """Return the keys of a JSON object, or NULL for any other JSON value."""
    fields = _parse(json)
    return list(fields) if isinstance(fields, dict) else None


@scalar(examples={"""JSON_RECORDS('{"id": "a", "at": [1, 2]}')""": {"id": "a", "at": "[1,2]"}})
def json_records(json: String) -> dict[String, String] | None:
    """Return the fields of a JSON object as text, or NULL for any other JSON value."""
    fields = _parse(json)
    if not isinstance(fields, dict):
        return None
    return {name: _unquoted(value) for name, value in fields.items()}


@scalar(
    examples={
        """JSON_CONCAT('{"a": 1, "b": 2}', '{"b": 3}')""": '{"a":1,"b":3}',
        "JSON_CONCAT('[7]', '8')": "[7,8]",
    }
)
def json_concat(first: String, *others: String) -> String | None:
    """Merge JSON objects, the last of a key winning; or join other JSON values into an array."""
    values = list(map(_parse, (first, *others)))
    if _NOTHING in values:
        return None
    if all(isinstance(value, dict) for value in values):
        return _write({name: part for value in values for name, part in value.items()})
    arrays = (value if isinstance(value, list) else [value] for value in values)
    return _write([item for array in arrays for item in array])


@scalar(
    examples={
        "TO_JSON_STRING(STRUCT(amps := ARRAY[1.50], ok := TRUE))": '{"AMPS":[1.50],"OK":true}'
    },
    can_fail=False,
)
def to_json_string(value: T | None, *, call: Call) -> Inline[String]:
    """Return any value as JSON. Times are ISO 8601 text, bytes are base64, and NULL is 'null'."""
    convert = _converter(call.arguments[0].type)
    return calling(lambda given: _write(convert(given)), value)


def _converter(type_: SqlType) -> Callable[[Any], object]:
    """Return a function that turns a value, or NULL, into one that the encoder writes right."""
    convert = _present_converter(type_)
    return lambda value: None if value is None else convert(value)


def _present_converter(type_: SqlType) -> Callable[[Any], object]:
    match type_:
        case ArrayType():
            item = _converter(type_.item)
            return lambda items: list(map(item, items))
        case MapType():
            key, value = text_writer(type_.key), _converter(type_.value)
            return lambda entries: {key(k): value(v) for k, v in entries.items()}
        case StructType():
            parts = [(name, _converter(part)) for name, part in type_.fields]
            return lambda fields: {name: part(fields[name]) for name, part in parts}
        case types.DOUBLE:
            return lambda x: msgspec.Raw(double_text(x)) if isfinite(x) else double_text(x)
        case types.BYTES | types.DATE | types.TIME | types.TIMESTAMP:
            return text_writer(type_)
    return lambda value: value
