"""CAST: which types convert to which, and how. Implicit widening is a cast that cannot fail."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from tailrace.functions import conversions
from tailrace.functions.routines import Routine
from tailrace.model.text import text_writer
from tailrace.model.types import (
    BIGINT,
    BOOLEAN,
    BYTES,
    DATE,
    DOUBLE,
    INTEGER,
    INTEGER_RANGES,
    NULL,
    STRING,
    TIME,
    TIMESTAMP,
    ArrayType,
    DecimalType,
    MapType,
    SqlType,
    StructType,
    is_numeric,
)
from tailrace.model.widening import widens
from tailrace.model.windows import DAY_MS


class Conversion(Struct, frozen=True):
    """Turns a value that is not NULL into one of another type."""

    function: Callable[[Any], Any]
    can_fail: bool = False

    def __call__(self, value: Any) -> Any:
        return None if value is None else self.function(value)


_UNCHANGED = Conversion(lambda value: value)
_PRIMITIVE: dict[tuple[SqlType, SqlType], Conversion] = {
    (INTEGER, BIGINT): _UNCHANGED,
    (STRING, BOOLEAN): Conversion(conversions.is_true),
    (STRING, DOUBLE): Conversion(conversions.parse_double, can_fail=True),
    (STRING, TIMESTAMP): Conversion(conversions.parse_timestamp, can_fail=True),
    (STRING, DATE): Conversion(conversions.parse_date, can_fail=True),
    (STRING, TIME): Conversion(conversions.parse_time, can_fail=True),
    (TIMESTAMP, DATE): Conversion(lambda time_ms: time_ms // DAY_MS),
    (TIMESTAMP, TIME): Conversion(lambda time_ms: time_ms % DAY_MS),
    (DATE, TIMESTAMP): Conversion(lambda days: days * DAY_MS),
}


def cast(source: SqlType, target: SqlType) -> Routine | None:
    """Return the routine for a cast, or None if there is no such cast."""
    convert = conversion(source, target)
    if convert is None:
        return None
    if convert is _UNCHANGED:
        return Routine(label="CAST", type=target, template="{0}", can_fail=False)
    template = "{convert}({0})"
    if target in INTEGER_RANGES and is_numeric(source):
        low, high = INTEGER_RANGES[target]
        whole = "{0}" if source == BIGINT else "int({0})"
        template = f"{whole} if {low} <= {{0}} <= {high} else {template}"
    return Routine(
        label="CAST",
        type=target,
        template=template,
        constants={"convert": convert.function},
        strict=(0,),
        can_fail=convert.can_fail,
        nullable=False,
    )


def exact_cast(target: DecimalType) -> Routine:
    """Return a cast of a number that fails rather than round."""
    return Routine(
        label="EXACTLY",
        type=target,
        template="{convert}({0}, {type})",
        constants={"convert": conversions.exact_decimal, "type": target},
        strict=(0,),
        nullable=False,
    )


@lru_cache(maxsize=1024)
def conversion(source: SqlType, target: SqlType) -> Conversion | None:
    if source in (target, NULL):
        return _UNCHANGED
    if (source, target) in _PRIMITIVE:
        return _PRIMITIVE[source, target]
    if target == STRING:
        return None if source == BYTES else Conversion(text_writer(source))
    if target == BOOLEAN and is_numeric(source):
        return Conversion(bool)
    if source == BOOLEAN and is_numeric(target):
        number = _to_number(INTEGER, target)
        return Conversion(lambda value: number.function(int(value)), number.can_fail)
    if is_numeric(target):
        return _to_number(source, target) if is_numeric(source) or source == STRING else None
    if isinstance(source, ArrayType) and isinstance(target, ArrayType):
        return _to_array(source, target)
    if isinstance(source, MapType) and isinstance(target, MapType):
        return _to_map(source, target)
    if isinstance(source, StructType) and isinstance(target, StructType):
        return _to_struct(source, target)
    return None


def _to_number(source: SqlType, target: SqlType) -> Conversion:
    if target == DOUBLE:
        return Conversion(float)
    if isinstance(target, DecimalType):
        return _to_decimal(source, target)
    if source == STRING:
        return Conversion(lambda text: conversions.parse_integer(text, target), can_fail=True)
    if source == DOUBLE:
        return Conversion(lambda number: conversions.saturated(number, target))
    return Conversion(lambda number: conversions.wrapped(int(number), target))


def _to_decimal(source: SqlType, target: DecimalType) -> Conversion:
    rounded = conversions.rounder(target)
    if source == STRING:
        parse = conversions.parse_decimal
        return Conversion(lambda text: rounded(parse(text, target)), can_fail=True)
    if source == DOUBLE:
        digits = conversions.shortest_decimal
        return Conversion(lambda number: rounded(digits(number)), can_fail=True)
    return Conversion(rounded, can_fail=not widens(source, target))


def _to_array(source: ArrayType, target: ArrayType) -> Conversion | None:
    item = conversion(source.item, target.item)
    if item is None or item is _UNCHANGED:
        return item
    return Conversion(lambda items: list(map(item, items)), item.can_fail)


def _to_map(source: MapType, target: MapType) -> Conversion | None:
    key, value = conversion(source.key, target.key), conversion(source.value, target.value)
    if key is None or value is None:
        return None
    if key is value is _UNCHANGED:
        return _UNCHANGED
    can_fail = key.can_fail or value.can_fail
    return Conversion(lambda entries: {key(k): value(v) for k, v in entries.items()}, can_fail)


def _to_struct(source: StructType, target: StructType) -> Conversion | None:
    """Fields go by name: one that the source lacks is NULL, one the target lacks is dropped."""
    source_types = dict(source.fields)
    fields: dict[str, Conversion] = {}
    for name, type_ in target.fields:
        convert = conversion(source_types.get(name, NULL), type_)
        if convert is None:
            return None
        fields[name] = convert
    return Conversion(
        lambda struct: {name: convert(struct.get(name)) for name, convert in fields.items()},
        any(convert.can_fail for convert in fields.values()),
    )
