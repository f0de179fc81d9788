"""JSON Schema, with the annotations by which Kafka Connect marks the types that JSON lacks.

A value that has no one type, such as a `oneOf` of several, is a STRING of its JSON text.
"""

from contextlib import suppress
from operator import methodcaller
from typing import Any

from msgspec import json

from tailrace.formats.json_values import parse_json, to_json
from tailrace.formats.schemas.documents import Document, Root
from tailrace.formats.schemas.forms import (
    DEFAULT_PRECISION,
    Entries,
    Fields,
    Form,
    Items,
    Member,
    Scalar,
)
from tailrace.model import types
from tailrace.model.sources import Format

_CONNECT = "org.apache.kafka.connect.data."
_PRECISION = "connect.decimal.precision"
_SCALARS: dict[types.SqlType, dict[str, str]] = {
    types.BOOLEAN: {"type": "boolean"},
    types.INTEGER: {"type": "integer", "connect.type": "int32"},
    types.BIGINT: {"type": "integer", "connect.type": "int64"},
    types.DOUBLE: {"type": "number", "connect.type": "float64"},
    types.STRING: {"type": "string"},
    types.BYTES: {"type": "string", "connect.type": "bytes"},
    types.DATE: {"type": "integer", "connect.type": "int32", "title": f"{_CONNECT}Date"},
    types.TIME: {"type": "integer", "connect.type": "int32", "title": f"{_CONNECT}Time"},
    types.TIMESTAMP: {"type": "integer", "connect.type": "int64", "title": f"{_CONNECT}Timestamp"},
}
_BY_TITLE = {node["title"]: type_ for type_, node in _SCALARS.items() if "title" in node}
_BY_NAME = {
    **dict.fromkeys(("int8", "int16", "int32"), types.INTEGER),
    "bytes": types.BYTES,
    "boolean": types.BOOLEAN,
    "integer": types.BIGINT,
    "number": types.DOUBLE,
    "string": types.STRING,
}


def describe(type_: types.SqlType, format_: Format) -> str:
    title = {"title": format_.full_name} if format_.full_name else {}
    return json.encode(title | _schema(type_)).decode()


def _schema(type_: types.SqlType) -> dict[str, Any]:
    match type_:
        case types.DecimalType(precision, scale):
            return {
                "type": "number",
                "title": f"{_CONNECT}Decimal",
                "connect.type": "bytes",
                "connect.parameters": {"scale": str(scale), _PRECISION: str(precision)},
            }
        case types.ArrayType(item):
            return {"type": "array", "items": _or_null(item)}
        case types.MapType(_, value):
            values = _or_null(value)
            return {"type": "object", "connect.type": "map", "additionalProperties": values}
        case types.StructType(fields):
            properties = {
                name: {"connect.index": index, **_or_null(field)}
                for index, (name, field) in enumerate(fields)
            }
            # To a registry, a property that is added to an open object is an incompatible change.
            return {"type": "object", "properties": properties, "additionalProperties": False}
    return _SCALARS[type_]


def _or_null(type_: types.SqlType) -> dict[str, Any]:
    return {"oneOf": [{"type": "null"}, _schema(type_)]}


def root(document: Document, which: str | tuple[int, ...] | None) -> Root:
    try:
        files = {each.name: json.decode(each.document.text) for each in document.all_references()}
        top = json.decode(document.text)
        return Root(_Translator(files).member(top, top).form, parse_json, to_json)
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"it is not a JSON Schema that can be followed ({error!r})") from None


class _Translator:
    def __init__(self, files: dict[str, Any]) -> None:
        self._files = files
        self._records: dict[int, Fields] = {}

    def member(self, node: Any, file: Any) -> Member:
        if not isinstance(node, dict):
            return Member(_ANYTHING, True)
        if "$ref" in node:
            return self.member(*self._follow(node["$ref"], file))
        if choices := node.get("oneOf") or node.get("anyOf"):
            others = [each for each in choices if each is True or each.get("type") != "null"]
            if "properties" not in node:
                only = self.member(others[0] if len(others) == 1 else True, file)
                return Member(only.form, only.nullable or len(others) < len(choices))
        if "allOf" in node and "properties" not in node and len(node["allOf"]) == 1:
            return self.member(node["allOf"][0], file)
        kinds = node.get("type") or _implied_kinds(node)
        kinds = [kinds] if isinstance(kinds, str) else kinds
        others = [kind for kind in kinds if kind != "null"]
        form = self._form(others[0], node, file) if len(others) == 1 else _ANYTHING
        return Member(form, "null" in kinds or not kinds)

    def _follow(self, reference: str, file: Any) -> tuple[Any, Any]:
        name, _, pointer = reference.partition("#")
        node = file = self._files[name] if name and name != file.get("$id") else file
        for step in pointer.split("/")[1:]:
            step = step.replace("~1", "/").replace("~0", "~")
            node = node[int(step) if isinstance(node, list) else step]
        return node, file

    def _form(self, kind: str, node: Any, file: Any) -> Form:
        if kind == "array":
            return Items(self.member(node.get("items"), file))
        if kind != "object":
            return Scalar(_scalar_type(kind, node))
        if "properties" in node or "allOf" in node:
            return self._records.get(id(node)) or self._record(node, file)
        if isinstance(values := node.get("additionalProperties"), dict):
            return Entries(Scalar(types.STRING), self.member(values, file))
        return _ANYTHING

    def _record(self, node: Any, file: Any) -> Fields:
        record = self._records[id(node)] = Fields(node.get("title", "an object"))
        for part in node.get("allOf", ()):
            if isinstance(form := self.member(part, file).form, Fields):
                record.members |= form.members
        for name, field in sorted(node.get("properties", {}).items(), key=_connect_index):
            inner, omissible = self.member(field, file), name not in node.get("required", ())
            get = methodcaller("get", name)
            record.members[name] = Member(inner.form, inner.nullable, get, omissible)
        return record


def _connect_index(entry: tuple[str, Any]) -> int:
    return int(entry[1].get("connect.index", 0)) if isinstance(entry[1], dict) else 0


def _implied_kinds(node: Any) -> list[str]:
    if "properties" in node or "allOf" in node:
        return ["object"]
    symbols = node.get("enum", ())
    return ["string"] if symbols and all(isinstance(each, str) for each in symbols) else []


def _scalar_type(kind: str, node: Any) -> types.SqlType:
    if node.get("title") == f"{_CONNECT}Decimal":
        digits = node.get("connect.parameters", {})
        precision = int(digits.get(_PRECISION, DEFAULT_PRECISION))
        return types.DecimalType(precision, int(digits.get("scale", 0)))
    by_name = _BY_NAME.get(node.get("connect.type")) or _BY_NAME[kind]
    return _BY_TITLE.get(node.get("title"), by_name)


def _value_of_text(text: str) -> Any:
    with suppress(ValueError):
        return parse_json(text.encode())
    return text


_ANYTHING = Scalar(types.STRING, write=_value_of_text)
