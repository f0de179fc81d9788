"""SQL types and values as PostgreSQL's."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

from tailrace.formats.json_values import non_finite_text
from tailrace.model import types
from tailrace.model.types import DecimalType, SqlType

JSON_KINDS = ("json", "jsonb")

_FRACTIONS = ("float8", "float4", "numeric")
_WHOLE = ("int8", "int4", "int2", *_FRACTIONS)
# The type of a new column, and the kinds of existing column that can take the values. A narrower
# one refuses only the rows that it cannot hold.
_TYPES: dict[SqlType, tuple[str, tuple[str, ...]]] = {
    types.BOOLEAN: ("boolean", ("bool",)),
    types.INTEGER: ("integer", _WHOLE),
    types.BIGINT: ("bigint", _WHOLE),
    types.DOUBLE: ("double precision", _FRACTIONS),
    types.STRING: ("text", ("text", "enum", "uuid", "inet", *JSON_KINDS)),
    types.BYTES: ("bytea", ("bytea",)),
    types.TIMESTAMP: ("timestamptz", ("timestamptz", "timestamp")),
    types.DATE: ("date", ("date",)),
    types.TIME: ("time", ("time",)),
}
_MOST_DIGITS = 1000


def type_and_kinds(type_: SqlType) -> tuple[str, tuple[str, ...]]:
    if isinstance(type_, DecimalType):
        digits = f"({type_.precision}, {type_.scale})" if type_.precision <= _MOST_DIGITS else ""
        return f"numeric{digits}", _FRACTIONS
    return _TYPES.get(type_, ("jsonb", (*JSON_KINDS, "text")))


def for_json(type_: SqlType, values: Sequence[Any]) -> Sequence[Any]:
    """Return values whose JSON PostgreSQL reads as the same values."""
    if type_ == types.BYTES:
        return [None if value is None else f"\\x{value.hex()}" for value in values]
    if type_ == types.DOUBLE and not isfinite(sum(filter(None, values))):
        return [each if not each or isfinite(each) else non_finite_text(each) for each in values]
    return values
