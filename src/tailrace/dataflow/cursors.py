"""Cursors, which tell the processing log which record the loop is processing.

The loop does not count its rows. A cursor works out the row from how far an iterator has come, and
only when the log asks.
"""

from collections.abc import Iterator
from operator import length_hint
from typing import Any

from msgspec import json

from tailrace.model.errors import Span
from tailrace.model.records import Batch, Record
from tailrace.model.sources import Source


class BatchCursor:
    """Goes through the rows of a reader's batch."""

    __slots__ = ("_name", "_shift", "_topic", "batch", "rows")

    def __init__(self, topic: str, name: str, batch: Batch, lines_before: int = 0) -> None:
        self._topic, self._name, self.batch, self._shift = topic, name, batch, lines_before
        self.rows = iter(batch.rows)

    def where(self) -> tuple[str, str, Any]:
        return self._topic, self._name, (self, length_hint(self.rows))

    def origin(self) -> tuple[int, str | None]:
        line, text = self.batch.origin(len(self.batch.rows) - length_hint(self.rows) - 1)
        return line + self._shift, text


class PairCursor:
    """Goes through two batches that are being merged. Of each it has taken out the next row."""

    __slots__ = ("first", "is_at_second", "second")

    def __init__(self, first: BatchCursor, second: BatchCursor) -> None:
        self.first, self.second, self.is_at_second = first, second, False

    def where(self) -> tuple[str, str, Any]:
        return (self.second if self.is_at_second else self.first).where()

    def origin(self) -> tuple[int, str | None]:
        return (self.second if self.is_at_second else self.first).origin()

    def rows_left(self) -> tuple[int, int]:
        """Return how many rows of each the loop has left, once the current one has run out."""
        first, second = length_hint(self.first.rows), length_hint(self.second.rows)
        return (first + 1, second) if self.is_at_second else (first, second + 1)


class RecordCursor:
    """Goes through records that have a partition and an offset."""

    def __init__(self, source: Source, records: list[Record]) -> None:
        self._source, self._records = source, records
        self.records: Iterator[Record] = iter(records)

    @property
    def index(self) -> int:
        return len(self._records) - length_hint(self.records) - 1

    def where(self) -> tuple[str, str, Any]:
        record = self._records[self.index]
        return self._source.topic, str(record.partition), record.offset

    def origin(self) -> tuple[int, str | None]:
        record = self._records[self.index]
        return record.offset, describe_record(self._source, record)


class StatementCursor(RecordCursor):
    """Goes through the rows of an INSERT, which are all logged under the statement's line."""

    def __init__(self, source: Source, records: list[Record], span: Span) -> None:
        super().__init__(source, records)
        self._span = span

    def where(self) -> tuple[str, str, Any]:
        return self._source.topic, self._span.script.name, (self, self.index)

    def origin(self) -> tuple[int, str | None]:
        return self._span.line, self._span.text


def describe_record(source: Source, record: Record) -> str:
    names = (column.name for column in source.columns)
    return json.encode(dict(zip(names, record.values, strict=True))).decode()
