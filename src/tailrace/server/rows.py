"""A query's rows as JSON arrays, in which times and dates are text, as ksqlDB's API has them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.outputs import deletion_outputs
from tailrace.formats.iso_times import iso_texts
from tailrace.formats.json_values import to_json
from tailrace.formats.writers import plain_lines
from tailrace.model import types
from tailrace.model.text import text_writer
from tailrace.model.types import ArrayType, DecimalType, MapType, SqlType, StructType, nested_types
from tailrace.plan.steps import Query

_MOMENTS = (types.TIMESTAMP, types.DATE, types.TIME)


class Deletion(list[Any]):
    """The row for a deleted key: every value but the key and the window is NULL."""


def tuple_collector(query: Query, deliver: Callable[[list[Any]], None]) -> Collector:
    def deletion(*values: Any) -> Deletion:
        known = dict(zip((each.name for each in deletion_outputs(query)), values, strict=True))
        return Deletion(known.get(output.name) for output in query.outputs)

    return Collector(query, lambda *values: values, deletion, deliver)


class RowEncoder:
    """Encodes rows with the given column types as lines of JSON arrays."""

    def __init__(self, column_types: tuple[SqlType, ...]) -> None:
        self._types = column_types
        parts = [part for type_ in column_types for part in nested_types(type_)]
        self.type_texts = list(map(type_text, column_types))
        self._places_of_moments = [
            place
            for place, type_ in enumerate(column_types)
            if any(part in _MOMENTS for part in nested_types(type_))
        ]
        self._has_doubles = types.DOUBLE in parts
        self._is_plain = DecimalType not in map(type, parts)

    def lines(self, rows: Sequence[Any]) -> bytes:
        rows = self.shown(rows)
        if self._is_plain and (data := plain_lines(rows, has_doubles=self._has_doubles)):
            return data
        return b"".join(to_json(list(row)) + b"\n" for row in rows)

    def shown(self, rows: Sequence[Any]) -> Sequence[Any]:
        """Return the rows with their times and dates as text. It works a column at a time."""
        if not (self._places_of_moments and rows):
            return rows
        columns: list[Sequence[Any]] = list(zip(*rows, strict=True))
        for place in self._places_of_moments:
            columns[place] = _shown_column(columns[place], self._types[place])
        return list(zip(*columns, strict=True))


# Encoders are cached, because making one takes a good part of the time of a key lookup.
encoder_for = lru_cache(maxsize=64)(RowEncoder)


def _shown_column(values: Sequence[Any], type_: SqlType) -> list[Any]:
    if type_ == types.TIMESTAMP:
        return [text and text.removesuffix("Z") for text in iso_texts(type_, values)]
    return iso_texts(type_, values) if type_ == types.DATE else [_shown(it, type_) for it in values]


def _shown(value: Any, type_: SqlType) -> Any:
    if value is None:
        return None
    match type_:
        case ArrayType(item):
            return [_shown(each, item) for each in value]
        case MapType(key, item):
            return {_shown(name, key): _shown(each, item) for name, each in value.items()}
        case StructType(fields):
            return {name: _shown(value[name], field) for name, field in fields}
    return text_writer(type_)(value) if type_ in _MOMENTS else value


def type_text(type_: SqlType) -> str:
    """As in SQL, but with a struct's field names quoted."""
    match type_:
        case ArrayType(item):
            return f"ARRAY<{type_text(item)}>"
        case MapType(key, value):
            return f"MAP<{type_text(key)}, {type_text(value)}>"
        case StructType(fields):
            return f"STRUCT<{', '.join(column_text(*field) for field in fields)}>"
    return str(type_)


def column_text(name: str, type_: SqlType) -> str:
    return f"`{name.replace('`', '``')}` {type_text(type_)}"
