"""A database's table as a sink, which has each row exactly once.

A stream's rows are appended. The transaction that appends them also notes the name and the end of
their batch, in the database's table of offsets. So after a crash or a lost connection, the database
itself says which rows it has.

A table's rows are upserted and deleted by key. Doing that again changes nothing, so no note
is needed.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from tailrace.connectors.batches import Batch, Batches
from tailrace.connectors.database.rows import Deletion, RowWriter
from tailrace.connectors.database.shape import Shape
from tailrace.connectors.database.table import Row, Table
from tailrace.connectors.protocols import Deliver, Offset, Output, Sink
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.outputs import deletion_outputs
from tailrace.formats.json_values import to_json
from tailrace.formats.writers import DELETED
from tailrace.model.errors import DataError
from tailrace.plan.steps import Query

_OFFSETS_COLUMNS = "writer text PRIMARY KEY, output text, batch text, row_count bigint"
_NEEDS_REFILL = "needs_refill"  # In the offset, so that a crash cannot leave a copy half full.


class TableSink(Sink):
    retries_in_memory = True

    def __init__(self, output: Output, table: Table) -> None:
        self.name, self.key = table.name, output.key_for(table.name)
        self._output, self._table, self._shape = output, table, Shape(output, table)
        self.is_copy_of_table = self._shape.key is not None
        self._rows: list[Row] = []

    def collector(self, query: Query, deliver: Deliver) -> Collector:
        shown = [each.name for each in deletion_outputs(query)]

        def deletion(*key: Any) -> Deletion:
            known = dict(zip(shown, key, strict=True))
            return Deletion(known.get(each.name) for each in query.outputs)

        return Collector(query, lambda *values: values, deletion, deliver)

    def open(self, offset: Offset | None, announce: Callable[[Offset], None]) -> None:
        self._batches, self._announce = Batches(offset, announce), announce
        self.needs_refill = bool(offset and offset.get(_NEEDS_REFILL))

    def had_key(self, key: str) -> bool:
        return key.endswith(self._output.key_for(self._table.place))

    def connect(self) -> None:
        table = self._table
        if table.is_open:
            return
        with table.explained():
            table.open(writes=True)
            with table.transaction():
                if not table.columns():
                    self._note_missing()
                    self._shape.create()
                self._writer = RowWriter(table, self._shape, self._shape.match(table.columns()))
                if self._shape.key is None and not table.exists(table.offsets_sql_name):
                    table.execute(f"CREATE TABLE {table.offsets_sql_name} ({_OFFSETS_COLUMNS})")

    def write(self, rows: Sequence[Any]) -> None:
        self._rows += rows
        if not self._output.is_resumed:
            self.flush()

    def wait_seconds(self) -> float:
        return self._batches.wait_seconds(len(self._rows))

    def write_at_once(self, blocks: Iterable[Sequence[Any]], count: int) -> None:
        if not count:
            return
        self.connect()
        table = self._table
        batches = self._batches.cut(count) if self._shape.key is None else []
        with table.explained(), table.transaction():
            had = self._claim(batches) if batches else 0
            for rows in blocks:
                refusals = list(self._writer.write(rows[had:]))
                had = max(0, had - len(rows))
                if refusals:  # If the table has been altered, no row is to blame.
                    self._shape.match(table.columns())
                # Logged before the commit, so that no crash can leave a row out unseen.
                for row, cause in refusals:
                    self._output.refuse(self.name, cause, self._text(row))
        self._batches.advance(count)
        self._output.on_written(self.name, count, ())

    def flush(self) -> Offset:
        rows, flushed = self._rows, self._batches.rows
        try:
            self.write_at_once([rows], len(rows))
        finally:
            self._rows = rows[self._batches.rows - flushed :]
        return self._offset()

    def close(self) -> None:
        self.flush()
        table = self._table
        if table.is_open and self._shape.key is None and not self._output.is_resumed:
            with suppress(DataError), table.explained():  # No later run will ask for this note.
                sql = f"DELETE FROM {table.offsets_sql_name} WHERE writer = $1"
                table.execute(sql, self._batches.writer)
        self.abandon()

    def abandon(self) -> None:
        self._table.close()

    def _offset(self) -> Offset:
        return self._batches.offset | {_NEEDS_REFILL: self.needs_refill}

    def _note_missing(self) -> None:
        if not self._batches.rows:
            return
        if self.is_copy_of_table and self._output.is_resumed:
            self.needs_refill = True
            self._announce(self._offset())
        then = "is filled again" if self.needs_refill else "starts with the next row"
        self._output.context.warn(f"{self.name} is gone, so it {then}.")

    def _claim(self, batches: Sequence[Batch]) -> int:
        """Note that the table has these batches, and return how many of their rows it had before.

        The first statement locks the note, and so waits for a commit that a killed run had sent.
        """
        table, writer, last = self._table, self._batches.writer, batches[-1]
        [(name, end)] = table.execute(
            f"INSERT INTO {table.offsets_sql_name} VALUES ($1, $2, '', 0) ON CONFLICT (writer) "
            "DO UPDATE SET output = excluded.output RETURNING batch, row_count",
            writer,
            self.key,
        )
        had: int = max(0, end - batches[0].start) if self._batches.is_announced(name) else 0
        if batches[0].start + had < last.end:
            sql = (
                f"UPDATE {table.offsets_sql_name} SET batch = $1, row_count = $2 WHERE writer = $3"
            )
            table.execute(sql, last.name, last.end, writer)
        return had

    def _text(self, row: Row) -> str:
        values = dict(zip((each.name for each in self._output.columns), row, strict=True))
        return to_json(values | {DELETED: True} if type(row) is Deletion else values).decode()
