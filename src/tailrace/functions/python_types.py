"""The SQL type that a user's annotation means, and how values convert between SQL and Python.

Arrays, maps and structs are copied both ways, so the user's code never holds a value that rows
share. What comes back is checked, so later steps can trust it. Any of their parts may be None.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from reprlib import repr as short_repr
from typing import (
    Annotated,
    Any,
    NotRequired,
    Required,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from msgspec import Struct

from tailrace.functions.conversions import rounder
from tailrace.functions.shapes import Variable, split_optional
from tailrace.model import types
from tailrace.model.python_values import builtin, is_numpy_scalar
from tailrace.model.types import ArrayType, DecimalType, MapType, SqlType, StructType

Convert = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DEFAULT_DECIMAL = DecimalType(38, 9)
_ANY_DECIMAL = Variable("DECIMAL", lambda given: types.is_numeric(given) and given != types.DOUBLE)
# By the name of a NumPy scalar type, or of a class that it derives from.
_NUMPY_KINDS: dict[str, type] = {"bool": bool, "bool_": bool, "integer": int, "floating": float}


class PythonType(Struct, frozen=True):
    type: SqlType
    to_sql: Convert  # Raises ValueError for a value that is not of the type.
    to_python: Convert | None = None  # None if the value can cross as it is.


def python_type_of(annotation: Any, *, is_parameter: bool) -> PythonType:
    """Return the type for an annotation, or raise ValueError if it is no SQL type."""
    annotation, _ = split_optional(annotation)
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _annotated(inner[0], inner[1:]) or python_type_of(
            inner[0], is_parameter=is_parameter
        )
    if origin in (list, Sequence) and len(inner) == 1:
        return _array(python_type_of(inner[0], is_parameter=is_parameter))
    if origin in (dict, Mapping) and len(inner) == 2:
        return _map(*(python_type_of(part, is_parameter=is_parameter) for part in inner))
    if is_typeddict(annotation):
        return _struct(annotation)
    if annotation is Decimal:
        fixed = _decimal(_DEFAULT_DECIMAL)
        return PythonType(_ANY_DECIMAL, fixed.to_sql, Decimal) if is_parameter else fixed
    if isinstance(annotation, type) and annotation in _PRIMITIVES:
        return _PRIMITIVES[annotation]
    if isinstance(annotation, type) and annotation.__module__ == "numpy":
        for name in _NUMPY_KINDS.keys() & (each.__name__ for each in annotation.__mro__):
            return _PRIMITIVES[_NUMPY_KINDS[name]]
    shown = annotation if get_origin(annotation) else getattr(annotation, "__name__", annotation)
    raise ValueError(f"{shown} is not a SQL type")


def passing_null(convert: Convert | None) -> Convert:
    if convert is None:
        return lambda value: value
    return lambda value: None if value is None else convert(value)


def _annotated(annotation: Any, marks: Sequence[object]) -> PythonType | None:
    annotation, _ = split_optional(annotation)
    for mark in (str(mark).upper().strip() for mark in marks):
        if annotation is int and mark in ("INT", "INTEGER"):
            return _integer(types.INTEGER)
        if annotation is Decimal and mark.startswith("DECIMAL"):
            sizes = re.fullmatch(r"DECIMAL *\( *([1-9]\d*) *, *(\d+) *\)", mark)
            if not sizes or int(sizes[2]) > int(sizes[1]):
                raise ValueError(f"{mark} is not DECIMAL(p, s) with p at least s")
            return _decimal(DecimalType(int(sizes[1]), int(sizes[2])))
    return None


def _wrong(value: object, wanted: object) -> ValueError:
    return ValueError(f"{short_repr(value)} is not a valid {wanted}")


def _checked(
    type_: SqlType, accepted: type | tuple[type, ...], to_sql: Convert, to_python: Convert | None
) -> PythonType:
    def check(value: Any) -> object:
        # To Python a bool is an int, and a datetime is a date.
        passes_for = isinstance(value, bool | datetime) and accepted not in (bool, datetime)
        if not passes_for and isinstance(value, accepted):
            return to_sql(value)
        plain = value.item() if accepted is date and is_numpy_scalar(value) else builtin(value)
        if type(plain) is type(value):
            raise _wrong(value, type_)
        return check(plain)

    return PythonType(type_, check, to_python)


def _integer(type_: SqlType) -> PythonType:
    lowest, highest = types.INTEGER_RANGES[type_]

    def in_range(value: int) -> int:
        if not lowest <= value <= highest:
            raise _wrong(value, type_)
        return int(value)

    return _checked(type_, (int, Integral), in_range, None)


def _decimal(type_: DecimalType) -> PythonType:
    fit = rounder(type_)

    def rounded(value: Decimal | int) -> Decimal:
        if not Decimal(value).is_finite():
            raise _wrong(value, type_)
        return fit(value)

    return _checked(type_, (Decimal, int), rounded, None)


def _array(item: PythonType) -> PythonType:
    to_sql, to_python = passing_null(item.to_sql), passing_null(item.to_python)
    return _checked(
        ArrayType(item.type),
        (list, tuple),
        lambda items: list(map(to_sql, items)),
        (lambda items: list(map(to_python, items))) if item.to_python else list,
    )


def _map(key: PythonType, value: PythonType) -> PythonType:
    if types.is_nested(key.type):
        raise ValueError(f"{key.type} cannot be the key of a map")
    to_sql = passing_null(value.to_sql)
    key_to_python, value_to_python = passing_null(key.to_python), passing_null(value.to_python)
    return _checked(
        MapType(key.type, value.type),
        (dict, Mapping),
        lambda entries: {key.to_sql(k): to_sql(v) for k, v in entries.items()},
        lambda entries: {key_to_python(k): value_to_python(v) for k, v in entries.items()},
    )


def _struct(typed_dict: type) -> PythonType:
    """Fields are named in upper case, as SQL names them unless they are quoted."""
    hints = get_type_hints(typed_dict, include_extras=True)
    python_types = {
        key: python_type_of(_required(hint), is_parameter=False) for key, hint in hints.items()
    }
    if len({key.upper() for key in python_types}) < len(python_types):
        raise ValueError(f"two fields of {typed_dict.__name__} differ only in letter case")
    type_ = StructType(
        tuple((key.upper(), python_type.type) for key, python_type in python_types.items())
    )
    outward = [(key, key.upper(), passing_null(each.to_sql)) for key, each in python_types.items()]
    inward = [
        (key, key.upper(), passing_null(each.to_python)) for key, each in python_types.items()
    ]

    def to_sql(fields: dict[str, object]) -> dict[str, object]:
        if not fields.keys() <= python_types.keys():
            raise _wrong(fields, f"{typed_dict.__name__}, whose keys are {', '.join(python_types)}")
        return {name: convert(fields.get(key)) for key, name, convert in outward}

    return _checked(
        type_, dict, to_sql, lambda fields: {key: to(fields[name]) for key, name, to in inward}
    )


def _required(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) in (Required, NotRequired) else hint


def _text(value: str) -> str:
    # Encoding refuses a lone surrogate, which no output could write.
    return value if type(value) is str and value.isascii() else value.encode().decode()


def _epoch_ms(moment: datetime) -> int:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND


def _moment(time_ms: int) -> datetime:
    return _EPOCH + time_ms * _MILLISECOND


_PRIMITIVES: dict[type, PythonType] = {
    bool: _checked(types.BOOLEAN, bool, bool, None),
    int: _integer(types.BIGINT),
    float: _checked(types.DOUBLE, (float, Real), float, None),
    str: _checked(types.STRING, str, _text, None),
    bytes: _checked(types.BYTES, (bytes, bytearray), bytes, None),
    datetime: _checked(types.TIMESTAMP, datetime, _epoch_ms, _moment),
    date: _checked(
        types.DATE,
        date,
        lambda day: (day - _EPOCH.date()).days,
        lambda days: _EPOCH.date() + timedelta(days),
    ),
    time: _checked(
        types.TIME,
        time,
        lambda clock: _epoch_ms(datetime.combine(_EPOCH, clock, UTC)),
        lambda time_ms: _moment(time_ms).time(),
    ),
}
