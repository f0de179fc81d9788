"""SQL types, and the Python values that stand for them.

| SQL                      | Python                                             |
|--------------------------|----------------------------------------------------|
| BOOLEAN, STRING, BYTES   | bool, str, bytes                                   |
| INTEGER, BIGINT          | int, always within the type's range                |
| DOUBLE                   | float                                              |
| DECIMAL(p, s)            | Decimal whose exponent is exactly -s               |
| TIMESTAMP, DATE, TIME    | int: epoch ms, epoch days, ms of the day           |
| ARRAY, MAP               | list, dict                                         |
| STRUCT                   | dict with every field, by SQL name, in field order |

NULL is None. Values are shared between rows and queries, so nothing may change one in place.
"""

from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, ROUND_HALF_UP, Context

from msgspec import Struct


class Primitive(Struct, frozen=True, tag=True):
    name: str

    def __str__(self) -> str:
        return self.name


class DecimalType(Struct, frozen=True, tag=True):
    precision: int
    scale: int

    def __str__(self) -> str:
        return f"DECIMAL({self.precision}, {self.scale})"


class ArrayType(Struct, frozen=True, tag=True):
    item: "SqlType"

    def __str__(self) -> str:
        return f"ARRAY<{self.item}>"


class MapType(Struct, frozen=True, tag=True):
    key: "SqlType"
    value: "SqlType"

    def __str__(self) -> str:
        return f"MAP<{self.key}, {self.value}>"


class StructType(Struct, frozen=True, tag=True):
    fields: tuple[tuple[str, "SqlType"], ...]

    def __str__(self) -> str:
        return f"STRUCT<{', '.join(f'{name} {type_}' for name, type_ in self.fields)}>"


SqlType = Primitive | DecimalType | ArrayType | MapType | StructType

BOOLEAN = Primitive("BOOLEAN")
INTEGER = Primitive("INTEGER")
BIGINT = Primitive("BIGINT")
DOUBLE = Primitive("DOUBLE")
STRING = Primitive("STRING")
BYTES = Primitive("BYTES")
TIMESTAMP = Primitive("TIMESTAMP")
DATE = Primitive("DATE")
TIME = Primitive("TIME")
# The type of a bare NULL, which fits any other. No column has it.
NULL = Primitive("NULL")
# The type of the first argument of DATEADD(DAYS, ...). Its value is the length of the unit in ms.
TIME_UNIT = Primitive("TIME UNIT")
# The type of INTERVAL '5' MINUTE. Its value is the length in ms. No column has it.
INTERVAL = Primitive("INTERVAL")

INTEGER_RANGES: dict[SqlType, tuple[int, int]] = {
    INTEGER: (-(2**31), 2**31 - 1),
    BIGINT: (-(2**63), 2**63 - 1),
}

# Python's own operators round decimals to 28 digits; this context's add, subtract and
# multiply never round. Do not divide with it.
EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN, rounding=ROUND_HALF_UP)


def is_numeric(type_: SqlType) -> bool:
    return type_ in (INTEGER, BIGINT, DOUBLE) or isinstance(type_, DecimalType)


def is_nested(type_: SqlType) -> bool:
    return isinstance(type_, ArrayType | MapType | StructType)


def has_decimal(type_: SqlType) -> bool:
    return any(isinstance(each, DecimalType) for each in nested_types(type_))


def nested_types(type_: SqlType) -> list[SqlType]:
    """Return this type and all inside it."""
    inner: list[SqlType] = []
    if isinstance(type_, ArrayType):
        inner = [type_.item]
    elif isinstance(type_, MapType):
        inner = [type_.key, type_.value]
    elif isinstance(type_, StructType):
        inner = [field for _, field in type_.fields]
    return [type_, *(part for child in inner for part in nested_types(child))]
