"""A table's columns as Arrow arrays of SQL's types, if that changes and refuses no value."""

from importlib import import_module
from typing import Any

from tailrace.formats.frame_columns import arrow_type
from tailrace.formats.input_frames import Frame, as_epoch_ms
from tailrace.formats.moments import kind_of
from tailrace.formats.parquet import libraries
from tailrace.model.types import BIGINT, BOOLEAN, DOUBLE, INTEGER, STRING, TIMESTAMP, SqlType

_SHORTEST_ISO = len("2026-01-31T08:00:00")


class Unsuitable(Exception):
    """Some value needs the rules that a row's reader has."""


def typed_column(frame: Frame, place: int | None, type_: SqlType) -> Any:
    arrow = libraries()[0]
    if place is None:
        raise Unsuitable
    try:
        column = frame.arrow(place)
        if arrow.types.is_timestamp(column.type) and type_ in (TIMESTAMP, BIGINT):
            return as_epoch_ms(column)
        if not _holds(arrow.types, column.type, type_):
            raise Unsuitable
        column = column.cast(arrow.int64() if type_ == TIMESTAMP else arrow_type(arrow, type_))
    except (arrow.ArrowException, OverflowError, ValueError) as error:
        raise Unsuitable from error
    if type_ == DOUBLE and compute().all(compute().is_finite(column)).as_py() is False:
        raise Unsuitable
    return column


def iso_epoch_ms(texts: Any) -> Any:
    """Return the times of ISO 8601 texts that all have seconds, and all a zone or none."""
    arrow, kind = libraries()[0], kind_of(texts[0].as_py())
    if kind is None or compute().min(compute().binary_length(texts)).as_py() < _SHORTEST_ISO:
        raise Unsuitable
    try:
        return as_epoch_ms(texts.cast(arrow.timestamp("us", "UTC" if kind == "aware" else None)))
    except arrow.ArrowException as error:
        raise Unsuitable from error


def without_rows(table: Any, is_dropped: Any) -> Any:
    """Filter a table. The rows after the last one that is dropped are not copied."""
    dropped = compute().indices_nonzero(is_dropped)
    end = dropped[-1].as_py() + 1 if len(dropped) else 0
    head = table.slice(0, end).filter(compute().invert(is_dropped.slice(0, end)))
    return libraries()[0].concat_tables([head, table.slice(end)])


def compute() -> Any:
    return import_module("pyarrow.compute")


def _holds(kinds: Any, given: Any, wanted: SqlType) -> bool:
    if kinds.is_dictionary(given):
        given = given.value_type
    if wanted == STRING:
        return bool(kinds.is_string(given) or kinds.is_large_string(given))
    if wanted == BOOLEAN:
        return bool(kinds.is_boolean(given))
    # In pandas, integers with NULLs are floats. The cast refuses any that has a fraction.
    is_number = kinds.is_integer(given) or kinds.is_floating(given)
    return bool(is_number) and wanted in (INTEGER, BIGINT, DOUBLE, TIMESTAMP)
