"""NaN and infinity in input become NULL, and the processing log names their columns.

The fast ways of reading refuse such a value, so clean input pays nothing. The general coercer lets
it through as a float, in a column of any numeric type, and the reader then calls this module.
A mark for a missing reading, such as NA, comes here as a NaN; see `missing`.
"""

from collections.abc import Iterable, Sequence
from math import isfinite
from typing import Any

from tailrace.formats.json_values import shown
from tailrace.formats.missing import written_as
from tailrace.model.records import Field
from tailrace.model.sources import Column
from tailrace.model.types import (
    DOUBLE,
    ArrayType,
    MapType,
    SqlType,
    StructType,
    is_nested,
    is_numeric,
)

# Each entry of the log repeats its record's text, so a long array must not give one for each item.
_MOST_MESSAGES_PER_RECORD = 100


class Cleaner:
    """Cleans records that have these columns.

    A NaN that a query computed is no input. `keeps_doubles` is for a topic of such results.
    """

    def __init__(self, columns: Sequence[Column], *, keeps_doubles: bool = False) -> None:
        self._columns = columns
        self._kept = DOUBLE if keeps_doubles else None
        places = [
            place
            for place, column in enumerate(columns)
            if any(is_numeric(leaf) and leaf != self._kept for leaf in leaves(column.type))
        ]
        self._nested = [place for place in places if is_nested(columns[place].type)]
        self._flat = [place for place in places if not is_nested(columns[place].type)]

    def clean(self, values: list[Any]) -> Sequence[str]:
        """Put NULL in place of each NaN and infinity, and return a message for each."""
        for place in self._flat:
            value = values[place]
            if type(value) is float and value - value:
                return self._replace(values)
        for place in self._nested:
            if _holds_non_finite(values[place]):
                return self._replace(values)
        return ()

    def _replace(self, values: list[Any]) -> list[str]:
        messages: list[str] = []
        for place, column in enumerate(self._columns):
            values[place] = cleaned(values[place], column.type, column.name, messages, self._kept)
        return messages


def cleaned(
    value: Any, type_: SqlType, path: str, messages: list[str], kept: SqlType | None = None
) -> Any:
    """Return a value with NULL for each NaN and infinity, and add a message for each.

    A list or a dict is copied, since other rows may share it. Values of type `kept` stay.
    """
    if not _holds_non_finite(value):
        return value
    match type_:
        case ArrayType(item):
            numbered = enumerate(value, 1)
            return [cleaned(v, item, f"{path}[{n}]", messages, kept) for n, v in numbered]
        case MapType(key, item):
            # A map has no NULL key, so such an entry is left out.
            return {
                k: cleaned(v, item, f"{path}[{shown(k)}]", messages, kept)
                for k, v in value.items()
                if cleaned(k, key, f"{path}, in a key", messages, kept) is not None
            }
        case StructType(fields):
            return {n: cleaned(value[n], t, f"{path}->{n}", messages, kept) for n, t in fields}
    if type_ == kept:
        return value
    if len(messages) < _MOST_MESSAGES_PER_RECORD:
        messages.append(f"Column {path}: {written_as(value)} is read as NULL.")
    return None


def clean_row(row: Any, fields: Sequence[Field], prefix: str = "") -> list[str]:
    """Like `Cleaner.clean`, for a reader's row."""
    messages: list[str] = []
    for place, field in enumerate(fields):
        value = getattr(row, attribute := f"c{place}")
        if field.children and value is not None:
            messages += clean_row(value, field.children, f"{prefix}{field.name}->")
        elif _holds_non_finite(value):
            setattr(row, attribute, cleaned(value, field.type, prefix + field.name, messages))
    return messages


def leaves(type_: SqlType) -> Iterable[SqlType]:
    """Return the types inside a type that are not nested themselves."""
    match type_:
        case ArrayType(item):
            return leaves(item)
        case MapType(key, item):
            return [*leaves(key), *leaves(item)]
        case StructType(fields):
            return [leaf for _, field in fields for leaf in leaves(field)]
    return [type_]


def _holds_non_finite(value: Any) -> bool:
    if type(value) is float:
        return not isfinite(value)
    if type(value) is dict:
        return any(map(_holds_non_finite, value.values())) or any(map(_holds_non_finite, value))
    if type(value) is not list:
        return False
    try:
        return not isfinite(sum(value)) and any(map(_holds_non_finite, value))
    except TypeError:  # Some items are NULL, or are not numbers.
        return any(map(_holds_non_finite, value))
