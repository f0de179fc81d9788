"""Which types convert to which without a CAST.

Numbers widen from INTEGER to BIGINT to DECIMAL to DOUBLE. Nested types widen part by part, and
structs by field name. A bare NULL fits anything.
"""

from tailrace.model.types import (
    BIGINT,
    DOUBLE,
    INTEGER,
    NULL,
    ArrayType,
    DecimalType,
    MapType,
    SqlType,
    StructType,
    is_numeric,
)

_INTEGER_DECIMALS: dict[SqlType, DecimalType] = {
    INTEGER: DecimalType(10, 0),
    BIGINT: DecimalType(19, 0),
}


def as_decimal(type_: SqlType) -> DecimalType:
    """Return the DECIMAL that holds every value of an INTEGER, BIGINT or DECIMAL."""
    return type_ if isinstance(type_, DecimalType) else _INTEGER_DECIMALS[type_]


def widens(source: SqlType, target: SqlType) -> bool:
    """Tell whether every value of the source type can stand for one of the target type."""
    match source, target:
        case ArrayType() as narrow, ArrayType() as wide:
            return widens(narrow.item, wide.item)
        case MapType() as narrow, MapType() as wide:
            return widens(narrow.key, wide.key) and widens(narrow.value, wide.value)
        case StructType() as narrow, StructType() as wide:
            fields = dict(wide.fields)
            return all(
                name in fields and widens(part, fields[name]) for name, part in narrow.fields
            )
    return common_type(source, target) == target


def common_type(a: SqlType, b: SqlType) -> SqlType | None:
    """Return the narrowest type to which both widen, or None if there is none."""
    if b in (a, NULL):
        return a
    if a == NULL:
        return b
    if is_numeric(a) and is_numeric(b):
        return _common_number(a, b)
    if isinstance(a, ArrayType) and isinstance(b, ArrayType):
        item = common_type(a.item, b.item)
        return ArrayType(item) if item else None
    if isinstance(a, MapType) and isinstance(b, MapType):
        key, value = common_type(a.key, b.key), common_type(a.value, b.value)
        return MapType(key, value) if key and value else None
    if isinstance(a, StructType) and isinstance(b, StructType):
        return _common_struct(a, b)
    return None


def _common_number(a: SqlType, b: SqlType) -> SqlType:
    if DOUBLE in (a, b):
        return DOUBLE
    if {a, b} == {INTEGER, BIGINT}:
        return BIGINT
    left, right = as_decimal(a), as_decimal(b)
    scale = max(left.scale, right.scale)
    whole = max(left.precision - left.scale, right.precision - right.scale)
    return DecimalType(whole + scale, scale)


def _common_struct(a: StructType, b: StructType) -> StructType | None:
    fields = dict(a.fields)
    for name, type_ in b.fields:
        common = common_type(fields.get(name, NULL), type_)
        if common is None:
            return None
        fields[name] = common
    return StructType(tuple(fields.items()))
