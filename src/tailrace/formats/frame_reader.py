"""A table's columns to rows, by the same rules as Python's mappings, but with no dict for a row."""

from collections.abc import Sequence
from typing import Any

from msgspec import convert

from tailrace.formats.coercion import coercer, row_class, spellings, taken_names
from tailrace.formats.input_frames import Frame
from tailrace.formats.json_values import REFUSALS
from tailrace.formats.moments import parse_all
from tailrace.formats.objects import ObjectReader
from tailrace.formats.shapes import finite_type
from tailrace.model.records import Batch, Field, Instants
from tailrace.model.types import BIGINT, STRING, TIMESTAMP, is_nested


def places_of(fields: Sequence[Field], frame: Frame) -> list[int | None]:
    """Return the place of each field's column in a table, or None if it has none."""
    places = {name: place for place, name in enumerate(frame.names)}
    found = spellings(places, taken_names(fields))
    return [places[found[field.name]] if field.name in found else None for field in fields]


class FrameReader:
    """If some value is nested, does not fit or is not finite, its batch is read as dicts."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields, self._objects = fields, ObjectReader(fields)
        self._is_flat = bool(fields) and not any(is_nested(field.type) for field in fields)

    def read(self, frame: Frame, lines: Sequence[int]) -> Batch:
        """`lines` has the number of each row, for the processing log."""

        def origin(index: int) -> tuple[int, str]:
            return lines[index], self._objects.text_of(frame.slice(index, 1).dicts()[0])

        places = places_of(self._fields, frame)
        try:
            if self._is_flat:
                rows, instants = self._rows(frame, places)
                return Batch(rows, origin, (), instants)
        except REFUSALS:
            pass
        read = sorted({place for place in places if place is not None})
        batch = self._objects.read_together(frame.dicts(read), origin)
        return batch or self._objects.read_records(frame.dicts(), lines)

    def _rows(self, frame: Frame, places: list[int | None]) -> tuple[list[Any], Instants | None]:
        columns, instants = [], None
        for field, place in zip(self._fields, places, strict=True):
            values = [None] * len(frame) if place is None else _values(frame, place, field)
            if field.instant and field.type == STRING and values and (parsed := parse_all(values)):
                instants, values = parsed
            columns.append(values)
        return list(map(row_class(len(columns)), *columns)), instants


def _values(frame: Frame, place: int, field: Field) -> list[Any]:
    if field.type in (TIMESTAMP, BIGINT) and (times := frame.epoch_ms(place)) is not None:
        return times
    values = frame.values(place)
    if field.type == STRING:
        if set(map(type, values)) <= {str, type(None)}:
            return values
    elif (native := finite_type(field.type)) is not None and not field.null_values:
        try:
            return convert(values, list[native | None])  # type: ignore[valid-type]
        except (*REFUSALS, TypeError):
            pass
    return list(map(coercer(field.type, True, field.null_values), values))
