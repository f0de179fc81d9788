"""Turns a type as SQL writes it, such as ARRAY<INT>, into an `SqlType`."""

from collections.abc import Iterable, Mapping

from tailrace.model import types
from tailrace.model.errors import AnalysisError, Span, suggest
from tailrace.model.types import ArrayType, DecimalType, MapType, SqlType, StructType
from tailrace.sql.expressions import Name, TypeName

# The most digits that a DECIMAL type or literal may have. This bounds the memory of one value.
MAX_PRECISION = 1000

PRIMITIVES: dict[str, SqlType] = {
    "BOOLEAN": types.BOOLEAN,
    "INT": types.INTEGER,
    "INTEGER": types.INTEGER,
    "BIGINT": types.BIGINT,
    "DOUBLE": types.DOUBLE,
    "STRING": types.STRING,
    "VARCHAR": types.STRING,
    "BYTES": types.BYTES,
    "TIMESTAMP": types.TIMESTAMP,
    "DATE": types.DATE,
    "TIME": types.TIME,
}
_FORMS = {
    "DECIMAL": "DECIMAL(10, 2)",
    "ARRAY": "ARRAY<STRING>",
    "MAP": "MAP<STRING, INT>",
    "STRUCT": "STRUCT<NAME STRING, AGE INT>",
}
# What other dialects call our types.
_FOREIGN = {
    "FLOAT": "DOUBLE",
    "REAL": "DOUBLE",
    "LONG": "BIGINT",
    "SMALLINT": "INT",
    "TINYINT": "INT",
    "TEXT": "STRING",
    "CHAR": "STRING",
    "NUMERIC": "DECIMAL",
    "DATETIME": "TIMESTAMP",
}


def resolve_type(node: TypeName, custom: Mapping[str, SqlType]) -> SqlType:
    parts = [resolve_type(argument, custom) for argument in node.arguments]
    match node.name, node.sizes, parts:
        case "DECIMAL", (precision, scale), []:
            return _decimal(precision, scale, node.span)
        case "ARRAY", (), [item]:
            return ArrayType(item)
        case "MAP", (), [key, value]:
            return map_type(key, value, node.arguments[0].span)
        case "STRUCT", (), _:
            return StructType(tuple(zip(distinct(node.field_names, "field"), parts, strict=True)))
    if node.name in _FORMS:
        cause = f"The parameters of {node.name} are missing or wrong."
        raise AnalysisError(cause, span=node.span, fix=f"Write it like {_FORMS[node.name]}.")
    type_ = PRIMITIVES.get(node.name) or custom.get(node.name)
    if type_ is None:
        raise _unknown(node, custom)
    if node.sizes or parts:
        cause = f"{node.name} takes no parameters."
        raise AnalysisError(cause, span=node.span, fix=f"Write just {node.name}.")
    return type_


def map_type(key: SqlType, value: SqlType, span: Span) -> MapType:
    if types.is_nested(key):
        fix = "Use a key that is not an ARRAY, MAP or STRUCT."
        raise AnalysisError(f"The keys of a MAP cannot be {key}.", span=span, fix=fix)
    return MapType(key, value)


def distinct(names: Iterable[Name], what: str) -> list[str]:
    """Return the texts of some names, or raise an error if one is repeated."""
    seen: dict[str, None] = {}
    for name in names:
        if name.text in seen:
            cause = f"There is already a {what} named {name.text}."
            raise AnalysisError(cause, span=name.span, fix=f"Give each {what} its own name.")
        seen[name.text] = None
    return list(seen)


def _decimal(precision: int, scale: int, span: Span) -> DecimalType:
    if not (1 <= precision <= MAX_PRECISION and 0 <= scale <= precision):
        raise AnalysisError(
            f"DECIMAL({precision}, {scale}) is not a valid type.",
            span=span,
            fix=f"The precision counts all digits and is 1 to {MAX_PRECISION}. "
            "The scale counts those after the point and is 0 to the precision.",
        )
    return DecimalType(precision, scale)


def _unknown(node: TypeName, custom: Mapping[str, SqlType]) -> AnalysisError:
    if node.name in _FOREIGN:
        fix = f"Use {_FOREIGN[node.name]}."
    else:
        fix = suggest(node.name, [*PRIMITIVES, *_FORMS, *custom], "types")
    return AnalysisError(f"There is no type {node.name}.", span=node.span, fix=fix)
