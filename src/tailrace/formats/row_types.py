"""Result rows as instances of a user's dataclass."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, fields, is_dataclass
from datetime import date, datetime, time
from enum import Enum
from typing import Any, get_args, get_origin, get_type_hints

from tailrace.formats.frame_columns import typed_values
from tailrace.formats.writers import DELETED
from tailrace.functions.python_types import Convert, passing_null
from tailrace.functions.shapes import split_optional
from tailrace.model import types
from tailrace.model.errors import UsageError, suggest
from tailrace.model.sources import Column
from tailrace.model.types import ArrayType, MapType, SqlType, StructType

_DELETED_FIELD = "deleted"
_MOMENTS = {datetime: types.TIMESTAMP, date: types.DATE, time: types.TIME}


def row_maker(cls: type, columns: Sequence[Column], *, deletes: bool = False) -> Convert:
    """Return what makes an instance from a dict. Each field takes the column of its name.

    If the query `deletes`, the class needs a field in which to say so.
    """
    if not (isinstance(cls, type) and is_dataclass(cls)):
        raise UsageError(f"row_type is {cls!r}, which is not a dataclass.")
    try:
        hints = get_type_hints(cls)
    except NameError as error:
        raise UsageError(f"Cannot read the annotations of {cls.__name__}: {error}.") from None
    by_name = {each.name.upper(): each for each in columns} | {each.name: each for each in columns}
    parts: list[tuple[str, str, Convert]] = []
    for field in filter(lambda field: field.init, fields(cls)):
        if column := by_name.get(field.name) or by_name.get(field.name.upper()):
            parts.append((field.name, column.name, _converter(hints[field.name], column.type)))
        elif field.name == _DELETED_FIELD:
            parts.append((field.name, DELETED, bool))
        elif field.default is MISSING and field.default_factory is MISSING:
            fix = suggest(field.name, (each.name for each in columns), "columns")
            raise UsageError(f"The rows have no column for {cls.__name__}.{field.name}.", fix=fix)
    if deletes and all(column != DELETED for _, column, _ in parts):
        cause = f"The query can delete rows, and {cls.__name__} has no way to show that."
        raise UsageError(cause, fix=f"Add the field `{_DELETED_FIELD}: bool`.")
    return lambda row: cls(**{name: convert(row.get(column)) for name, column, convert in parts})


def _converter(hint: Any, type_: SqlType) -> Convert:
    hint, _ = split_optional(hint)
    origin, inner = get_origin(hint), get_args(hint)
    convert: Callable[[Any], Any] | None = None
    if isinstance(type_, StructType) and isinstance(hint, type) and is_dataclass(hint):
        convert = row_maker(hint, [Column(*each) for each in type_.fields])
    elif isinstance(type_, ArrayType) and origin is list and inner:
        convert = _each_item(_converter(inner[0], type_.item))
    elif isinstance(type_, MapType) and origin is dict and inner:
        convert = _each_entry(_converter(inner[0], type_.key), _converter(inner[1], type_.value))
    elif isinstance(hint, type) and issubclass(hint, Enum):
        convert = hint
    elif hint in _MOMENTS and (
        type_ == _MOMENTS[hint] or (hint, type_) == (datetime, types.BIGINT)
    ):
        return lambda value: typed_values(_MOMENTS[hint], [value])[0]
    return passing_null(convert)


def _each_item(convert: Convert) -> Convert:
    return lambda items: list(map(convert, items))


def _each_entry(key: Convert, value: Convert) -> Convert:
    return lambda entries: {key(k): value(v) for k, v in entries.items()}
