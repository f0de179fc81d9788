"""Rows that wait for their file, held as Arrow's columns."""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from io import BytesIO
from typing import Any

from tailrace.formats.frame_columns import arrow_type
from tailrace.formats.parquet import GROUP_ROWS, libraries
from tailrace.model.errors import DataError
from tailrace.model.sources import Column

Row = tuple[Any, ...]  # Its day or None, and then a value for each column.

_MOST_PARTS = 256  # Each part costs far more memory than one row, so this many are joined.


class Gathered:
    def __init__(self, columns: Sequence[Column], refuse: Callable[[Row, str], None]) -> None:
        self._arrow, self._parquet = arrow, _ = libraries()
        fields = [(column.name, arrow_type(arrow, column.type)) for column in columns]
        self._schema, self._refuse = arrow.schema([("", arrow.int64()), *fields]), refuse
        try:
            self._file_of(self._schema.empty_table())
        except arrow.ArrowException as error:
            fix = "CAST the column to another type."
            raise DataError(f"Parquet cannot hold this result: {error}", fix=fix) from None
        self.clear()

    def clear(self) -> None:
        self.count = self.size_bytes = 0
        self._joined: list[Any] = []
        self._parts: list[Any] = []

    def add(self, rows: Sequence[Row]) -> None:
        try:
            arrays = list(map(self._arrow.array, zip(*rows, strict=True), self._schema.types))
        except (self._arrow.ArrowException, ValueError, OverflowError) as error:
            if len(rows) == 1:
                return self._refuse(rows[0], f"Parquet cannot hold it: {error}")
            self.add(rows[: len(rows) // 2])
            return self.add(rows[len(rows) // 2 :])
        self._parts.append(part := self._arrow.table(arrays, schema=self._schema))
        self.count += len(rows)
        self.size_bytes += part.nbytes
        if len(self._parts) == _MOST_PARTS:
            self._joined.append(self._arrow.concat_tables(self._parts).combine_chunks())
            self._parts = []
        return None

    def files(self, start: int, end: int) -> Iterator[tuple[int | None, bytes]]:
        """Yield a day and its file, for the rows in a range. They keep their order in each file."""
        rows = self._arrow.concat_tables([*self._joined, *self._parts]).slice(start, end - start)
        order = import_module("pyarrow.compute").sort_indices(rows.column(0))  # It is stable.
        first = 0
        for each in rows.column(0).take(order).value_counts().to_pylist():
            yield each["values"], self._file_of(rows.take(order.slice(first, each["counts"])))
            first += each["counts"]

    def _file_of(self, rows: Any) -> bytes:
        file = BytesIO()
        self._parquet.write_table(rows.remove_column(0), file, GROUP_ROWS, compression="zstd")
        return file.getvalue()
