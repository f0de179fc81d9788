"""Parquet's columns as SQL's. pyarrow is imported when a file is first read or written."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from io import BytesIO
from typing import Any

from tailrace.formats.coercion import spellings
from tailrace.formats.frame_columns import arrow_type
from tailrace.formats.writers import DELETED, Writer
from tailrace.model import types
from tailrace.model.errors import DataError, UsageError, suggest
from tailrace.model.records import Field
from tailrace.model.sources import Column
from tailrace.model.types import ArrayType, DecimalType, MapType, SqlType, StructType

GROUP_ROWS = 128 * 2**10
_GROUP_BYTES = 32 * 2**20
_ARRAY_BYTES = 512  # What an array costs beyond its values, which counts when rows come singly.


def libraries() -> tuple[Any, Any]:
    """Return pyarrow and its Parquet module."""
    try:
        return import_module("pyarrow"), import_module("pyarrow.parquet")
    except ImportError:
        fix = "Run: pip install 'pyarrow>=17'"
        raise UsageError("Parquet needs pyarrow, which is not installed.", fix=fix) from None


def needed_paths(fields: Sequence[Field], columns: Sequence[Any]) -> list[str]:
    """Return what has to be read of a file's columns. Raises DataError if one is missing."""
    names = [column.name for column in columns]
    known = spellings(dict.fromkeys(names))
    for field in fields:
        if field.name not in spellings(dict.fromkeys(names), field.taken) and not field.optional:
            fix = suggest(field.name, names, "file's columns")
            raise DataError(f"It has no column {field.name}.", fix=fix)
        if (count := names.count(known.get(field.name))) > 1:
            raise DataError(f"It has column {field.name} {count} times.", fix="Rename all but one.")
    return list(dict.fromkeys(_paths(fields, columns)))


def _paths(fields: Sequence[Field], columns: Sequence[Any]) -> Iterator[str]:
    by_name = {column.name: column for column in columns}
    known = spellings(by_name)
    for field in (each for each in fields if each.name in known):
        column = by_name[known[field.name]]
        is_struct = libraries()[0].types.is_struct(column.type)
        inner = list(_paths(field.children, list(column.type))) if is_struct else []
        yield from [f"{column.name}.{path}" for path in inner] or [column.name]


def without_nanoseconds(type_: Any) -> Any:
    """Return a type whose values Python's times can hold."""
    arrow = import_module("pyarrow")

    def inner(field: Any) -> Any:
        return field.with_type(without_nanoseconds(field.type))

    if arrow.types.is_struct(type_):
        return arrow.struct(list(map(inner, type_)))
    if arrow.types.is_map(type_):
        return arrow.map_(inner(type_.key_field), inner(type_.item_field))
    if arrow.types.is_list(type_):
        return arrow.list_(inner(type_.value_field))
    if arrow.types.is_large_list(type_):
        return arrow.large_list(inner(type_.value_field))
    if getattr(type_, "unit", None) != "ns":
        return type_
    if arrow.types.is_timestamp(type_):
        return arrow.timestamp("us", type_.tz)
    return arrow.time64("us") if arrow.types.is_time(type_) else arrow.duration("us")


def sql_type(type_: Any) -> SqlType:
    """Return the type that holds every value of an Arrow type."""
    kinds = libraries()[0].types
    if kinds.is_dictionary(type_):
        return sql_type(type_.value_type)
    if kinds.is_struct(type_):
        return StructType(tuple((field.name, sql_type(field.type)) for field in type_))
    if kinds.is_map(type_):
        return MapType(types.STRING, sql_type(type_.item_type))
    if hasattr(type_, "value_type"):
        return ArrayType(sql_type(type_.value_type))
    if kinds.is_decimal(type_):
        return DecimalType(type_.precision, type_.scale)
    if kinds.is_uint64(type_):
        return DecimalType(20, 0)
    if kinds.is_integer(type_):
        return types.BIGINT if kinds.is_int64(type_) or kinds.is_uint32(type_) else types.INTEGER
    if "binary" in str(type_):
        return types.BYTES
    others = {
        kinds.is_boolean: types.BOOLEAN,
        kinds.is_floating: types.DOUBLE,
        kinds.is_timestamp: types.TIMESTAMP,
        kinds.is_date: types.DATE,
        kinds.is_time: types.TIME,
    }
    return next((found for fits, found in others.items() if fits(type_)), types.STRING)


class ParquetWriter(Writer):
    """Holds back up to one row group. The file can be read only once it has its closing."""

    format_name = "Parquet"
    splittable = False
    appendable = False

    def __init__(self, columns: Sequence[Column], deletion: Sequence[str], deletes: bool) -> None:
        super().__init__(columns, deletion, deletes)
        self._arrow, parquet = libraries()
        columns = [*columns, *[Column(DELETED, types.BOOLEAN)] * self._deletes]
        self._held: list[Any] = []
        self._held_rows = self._held_bytes = 0
        self._buffer = BytesIO()
        with self._explained():
            fields = [(c.name, arrow_type(self._arrow, c.type)) for c in columns]
            self._schema = self._arrow.schema(fields)
            self._file = parquet.ParquetWriter(self._buffer, self._schema, compression="zstd")

    def encode(self, rows: Sequence[Any]) -> bytes:
        if not rows:
            return b""
        with self._explained():
            values = zip(*self._cells(rows), strict=True)
            arrays = list(map(self._arrow.array, values, self._schema.types))
            self._held.append(batch := self._arrow.record_batch(arrays, schema=self._schema))
        self._held_rows += len(rows)
        self._held_bytes += batch.get_total_buffer_size() + _ARRAY_BYTES * len(arrays)
        is_full = self._held_rows >= GROUP_ROWS or self._held_bytes >= _GROUP_BYTES
        return self._release() if is_full else b""

    def closing(self) -> bytes:
        return self._release(is_last=True)

    def _release(self, *, is_last: bool = False) -> bytes:
        held, self._held, self._held_rows, self._held_bytes = self._held, [], 0, 0
        with self._explained():
            if held:
                self._file.write_table(self._arrow.Table.from_batches(held))
            if is_last:
                self._file.close()
        data = self._buffer.getvalue()
        self._buffer.seek(0)  # pyarrow keeps its own count of what it has written.
        self._buffer.truncate()
        return data

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (self._arrow.ArrowException, ValueError, OverflowError) as error:
            fix = "CAST the column to another type, or write JSON Lines."
            raise DataError(f"Parquet cannot hold this result: {error}", fix=fix) from None
