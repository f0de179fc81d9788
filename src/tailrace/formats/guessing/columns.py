"""Types for sample values. Each guess is tried with the readers that will have to live with it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from tailrace.formats.cells import cell_reader
from tailrace.formats.coercion import Marks, coercer
from tailrace.formats.decimal_marks import Mark
from tailrace.formats.json_values import parse_json
from tailrace.formats.missing import is_usual_mark
from tailrace.model import types
from tailrace.model.records import Field
from tailrace.model.types import ArrayType, DecimalType, MapType, SqlType, StructType

MOST_STRUCT_FIELDS = 200  # With more, the names are data.
_MOST_DEPTH = 20
_HUGE = DecimalType(38, 0)

# A leading zero or plus makes a code or a telephone number, which has to stay as it is.
_WHOLE = re.compile(r"-?(?:0|[1-9]\d*)", re.ASCII)
NUMBER = re.compile(
    r"(?:-?(?:0(?!\d)|[1-9]|(?=[.,]\d))[\d.,]*|[+-]?\d+[.,]\d+)(?:e[+-]?\d+)?|[+-]?(?:nan|inf(?:inity)?)",
    re.ASCII | re.IGNORECASE,
)
_MOMENTS: dict[SqlType, re.Pattern[str]] = {
    types.DATE: re.compile(r"\d{4}-\d\d-\d\d"),
    types.TIMESTAMP: re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d.*)?"),
    types.TIME: re.compile(r"\d\d:\d\d:\d\d(?:\.\d+)?"),
}


def fits(read: Callable[[Any], object], values: Iterable[Any]) -> bool:
    try:
        for value in values:
            read(value)
    except (ValueError, OverflowError):
        return False
    return True


def members(objects: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Return the values by name. Spellings of a name are one column, unless a record has two."""
    spelled: dict[str, set[str]] = {}
    clashing = set()
    for keys in dict.fromkeys(map(tuple, objects)):
        seen = set()
        for key in keys:
            spelled.setdefault(upper := key.upper(), set()).add(key)
            if upper in seen:
                clashing.add(upper)
            seen.add(upper)
    merged = {upper for upper, keys in spelled.items() if len(keys) > 1} - clashing
    values: dict[str, list[Any]] = {}
    for each in objects:
        for key, value in each.items():
            values.setdefault(key.upper() if key.upper() in merged else key, []).append(value)
    return values


def can_be_named(name: str) -> bool:
    return bool(name) and name.isprintable()


def type_of_values(values: Sequence[Any], depth: int = 0, marks: Marks = ()) -> SqlType:
    """STRING takes whatever has no better type, as JSON text."""
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if kinds == {list} and depth < _MOST_DEPTH:
        return ArrayType(
            type_of_values([item for each in values for item in each], depth + 1, marks)
        )
    if kinds == {dict} and depth < _MOST_DEPTH:
        return _type_of_objects(values, depth + 1, marks)
    candidates: Sequence[SqlType] = ()
    if kinds == {bool}:
        candidates = [types.BOOLEAN]
    elif kinds == {int}:
        candidates = [types.BIGINT, _HUGE]
    elif kinds and kinds <= {int, float, Decimal}:
        candidates = [types.DOUBLE]
    elif kinds and kinds <= {str, int, float, Decimal}:
        texts = list(dict.fromkeys(str(value).strip() for value in values))
        candidates = _number_types(texts, marks) or _moment_types(texts)
    readable = (each for each in candidates if fits(coercer(each, marks=marks), values))
    return next(readable, types.STRING)


def _type_of_objects(objects: Sequence[Mapping[str, Any]], depth: int, marks: Marks) -> SqlType:
    found = members(objects)
    is_data = len(found) > MOST_STRUCT_FIELDS or all(map(str.isdecimal, found))
    if is_data or not all(map(can_be_named, found)):
        items = [item for each in objects for item in each.values()]
        return MapType(types.STRING, type_of_values(items, depth, marks))
    return StructType(
        tuple((name, type_of_values(own, depth, marks)) for name, own in found.items())
    )


def type_of_cells(cells: Iterable[str], mark: Mark | None, marks: Marks = ()) -> SqlType:
    texts = list(dict.fromkeys(filter(None, map(str.strip, cells))))
    candidates: Sequence[SqlType]
    if not texts:
        candidates = ()
    elif all(text.lower() in ("true", "false") for text in texts):
        candidates = [types.BOOLEAN]
    elif numeric := _number_types(texts, marks):
        candidates = numeric
    elif all(text[0] in "[{" for text in texts) and fits(_parse_cell, texts):
        candidates = [type_of_values(list(map(_parse_cell, texts)))]
    else:
        candidates = _moment_types(texts)
    readable = (
        each
        for each in candidates
        if fits(cell_reader(Field("", each, null_values=marks), mark), texts)
    )
    return next(readable, types.STRING)


def _number_types(texts: Sequence[str], marks: Marks) -> list[SqlType]:
    numbers = [text for text in texts if not (is_usual_mark(text) or text in marks)]
    if not numbers:  # Of the marks, words such as "unknown" may as well be a text column's.
        is_numeric = any(text == "NA" or text in marks for text in texts)
        return [types.DOUBLE] if is_numeric else []
    if all(map(_WHOLE.fullmatch, numbers)):
        return [types.BIGINT, _HUGE]
    return [types.DOUBLE] if all(map(NUMBER.fullmatch, numbers)) else []


def _parse_cell(text: str) -> Any:
    return parse_json(text.encode(errors="surrogateescape"))


def _moment_types(texts: Sequence[str]) -> list[SqlType]:
    return [type_ for type_, shape in _MOMENTS.items() if all(map(shape.fullmatch, texts))]
