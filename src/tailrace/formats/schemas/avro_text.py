"""The Avro schema of some columns. Every field may be null, and is by default."""

from typing import Any

from msgspec import json

from tailrace.formats.schemas.forms import identifier
from tailrace.model import types
from tailrace.model.sources import Format

_DEFAULT_NAME = "io.confluent.ksql.avro_schemas.KsqlDataSourceSchema"
_SCALARS: dict[types.SqlType, Any] = {
    types.BOOLEAN: "boolean",
    types.INTEGER: "int",
    types.BIGINT: "long",
    types.DOUBLE: "double",
    types.STRING: "string",
    types.BYTES: "bytes",
    types.DATE: {"type": "int", "logicalType": "date"},
    types.TIME: {"type": "int", "logicalType": "time-millis"},
    types.TIMESTAMP: {"type": "long", "logicalType": "timestamp-millis"},
}


def describe(type_: types.SqlType, format_: Format) -> str:
    return json.encode(_schema(type_, format_.full_name or _DEFAULT_NAME, set())).decode()


def _schema(type_: types.SqlType, name: str, taken: set[str]) -> Any:
    match type_:
        case types.DecimalType(precision, scale):
            digits = {"precision": precision, "scale": scale}
            return {"type": "bytes", "logicalType": "decimal", **digits}
        case types.ArrayType(item):
            return {"type": "array", "items": ["null", _schema(item, name, taken)]}
        case types.MapType(_, value):
            return {"type": "map", "values": ["null", _schema(value, name, taken)]}
        case types.StructType():
            return _record(type_, name, taken)
    return _SCALARS[type_]


def _record(type_: types.StructType, name: str, taken: set[str]) -> Any:
    while name in taken:
        name += "_"
    taken.add(name)
    fields = []
    for column, field_type in type_.fields:
        schema = _schema(field_type, f"{name}_{identifier(column)}", taken)
        fields.append({"name": identifier(column), "type": ["null", schema], "default": None})
    space, _, short = name.rpartition(".")
    named = {"name": short, "namespace": space} if space else {"name": short}
    return {"type": "record", **named, "fields": fields}
