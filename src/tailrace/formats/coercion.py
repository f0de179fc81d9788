"""The general way from a parsed value to a SQL value. Every fast path must agree with it."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from msgspec import Struct, defstruct

from tailrace.formats.json_values import shown
from tailrace.formats.missing import NotFinite
from tailrace.formats.scalars import Coercer, refuse, scalar_coercer
from tailrace.model.python_values import builtin
from tailrace.model.records import Field
from tailrace.model.types import ArrayType, MapType, SqlType, StructType, is_numeric

Marks = tuple[str, ...]

_JSON_TYPES = frozenset((str, int, Decimal, bool, list, dict))


class Misfit(ValueError):
    """A value does not fit its column, or a place inside it."""

    def __init__(self, step: str, error: ValueError) -> None:
        self.path: str = step + error.path if isinstance(error, Misfit) else step
        self.cause: str = error.cause if isinstance(error, Misfit) else str(error)

    def __str__(self) -> str:
        return f"Column {self.path.removeprefix('->')}: {self.cause}."


@lru_cache(maxsize=1024)
def coercer(type_: SqlType, finite: bool = False, marks: Marks = ()) -> Coercer:
    """Return a function that makes a new value of this type, or raises ValueError.

    NaN or an infinity in place of a number is refused if `finite` is set. Otherwise it stays a
    float, whatever the numeric type, for `non_finite` to replace. So it is for `marks`.
    """
    match type_:
        case ArrayType():
            return nullable(_array(type_, finite, marks))
        case MapType():
            return nullable(_map(type_, finite, marks))
        case StructType():
            return nullable(_struct(type_, finite, marks))
    return nullable(scalar_coercer(type_, marks), nan_is_null=not is_numeric(type_), finite=finite)


def nullable(convert: Coercer, *, nan_is_null: bool = True, finite: bool = False) -> Coercer:
    """Extend a coercer to None, and to the values that `builtin` knows."""

    def coerce(value: Any) -> Any:
        if value is not None and type(value) not in _JSON_TYPES:
            value = builtin(value)
            if nan_is_null and isinstance(value, float) and value != value:
                return None
        try:
            return None if value is None else convert(value)
        except NotFinite as error:
            if finite:
                raise
            return error.number

    return coerce


def _array(type_: ArrayType, finite: bool, marks: Marks) -> Coercer:
    coerce_item = coercer(type_.item, finite, marks)

    def coerce(value: Any) -> list[Any]:
        if not isinstance(value, list | tuple | set | frozenset):
            refuse(value, type_)
        items: list[Any] = []
        try:
            items.extend(map(coerce_item, value))
        except ValueError as error:
            raise Misfit(f"[{len(items) + 1}]", error) from None
        return items

    return coerce


def _map(type_: MapType, finite: bool, marks: Marks) -> Coercer:
    coerce_key, coerce_item = coercer(type_.key, finite), coercer(type_.value, finite, marks)

    def coerce(value: Any) -> dict[Any, Any]:
        entries = {}
        for key, item in _entries(value, type_):
            try:
                entries[coerce_key(key)] = coerce_item(item)
            except ValueError as error:
                raise Misfit(f"[{shown(key)}]", error) from None
        return entries

    return coerce


def _entries(value: Any, type_: MapType) -> Iterable[tuple[Any, Any]]:
    """Arrow gives a map as a list of pairs, and Polars as a list of key and value structs."""
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, list):
        if all(isinstance(pair, tuple) and len(pair) == 2 for pair in value):
            return value
        if all(isinstance(entry, dict) and entry.keys() == {"key", "value"} for entry in value):
            return [(entry["key"], entry["value"]) for entry in value]
    return refuse(value, type_)


def _struct(type_: StructType, finite: bool, marks: Marks) -> Coercer:
    names = [name for name, _ in type_.fields]
    values = object_coercer(names, [coercer(field, finite, marks) for _, field in type_.fields])
    return lambda value: dict(zip(names, values(value), strict=True))


def spellings(value: Mapping[Any, Any], taken: Container[str] = ()) -> dict[str, str]:
    """Return an object's keys by the SQL name each answers to; an exact match comes first.

    A key that is `taken` is the exact name of a column, and answers to no other.
    """
    found: dict[str, str] = {}
    for key in value:
        if isinstance(key, str):
            if key not in taken:
                found.setdefault(key.upper(), key)
            found[key] = key
    return found


def no_column_message(columns: Iterable[str]) -> str:
    names = list(columns)
    listed = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
    return f"None of the record's fields is a column. The columns are {listed}."


def taken_names(fields: Sequence[Field]) -> frozenset[str]:
    """Return the names of these fields, and of unread columns that could be mistaken for them."""
    return frozenset(name for field in fields for name in (field.name, *field.taken))


def object_coercer(
    names: Sequence[str], coercers: Sequence[Coercer], taken: Iterable[str] = ()
) -> Callable[[Any], list[Any]]:
    """Return a function that gives the values that an object holds for these names."""
    columns = list(zip(names, coercers, strict=True))
    exact = frozenset((*names, *taken))

    def coerce(value: Any) -> list[Any]:
        if type(value) is not dict and not isinstance(value, Mapping):
            refuse(value, "an object")
        keys = spellings(value, exact)
        values = []
        for name, coerce_column in columns:
            try:
                values.append(coerce_column(value[keys[name]] if name in keys else None))
            except ValueError as error:
                raise Misfit(f"->{name}", error) from None
        return values

    return coerce


@cache
def row_class(width: int) -> type[Struct]:
    return defstruct("Row", [f"c{index}" for index in range(width)], gc=False)


def field_coercer(field: Field, finite: bool = False) -> Coercer:
    if field.children:
        return nullable(row_coercer(field.children, finite))
    return coercer(field.type, finite, field.null_values)


def row_coercer(fields: Sequence[Field], finite: bool = False) -> Coercer:
    coercers = [field_coercer(field, finite) for field in fields]
    values = object_coercer([field.name for field in fields], coercers, taken_names(fields))
    row = row_class(len(fields))
    return lambda value: row(*values(value))


def explain(error: ValueError) -> str:
    """Return the sentence that says why a record could not be used."""
    text = str(error)
    return text if text.endswith(".") else f"{text[0].upper()}{text[1:]}."
