"""A table's files hold its rows as they should be now, so they are compared with the table whole.

When one of them has changed, they are read twice. The first pass finds, for each key, the last row
that equals what the table holds. The second gives the dataflow only that key's rows after it. So an
edited row is written, an unchanged one is not, and a file of changes that has grown gives its new
rows. Keys that a file had before, and that no file has now, are deleted.

Only each file's keys are stored. After a crash, comparing again finds what is still to be done.
"""

import os
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from tailrace.connectors.file.paths import open_file, stamp_of
from tailrace.connectors.file.readers import FileReader, sorter_for
from tailrace.connectors.protocols import Input, Offsets
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.layouts import DELETED, Layout
from tailrace.model.errors import DataError
from tailrace.model.keys import key_of
from tailrace.model.records import Batch, Record
from tailrace.state.values import pack, unpack

# Where a row comes in the merge: its watermark, the number of its file, and its number in that.
_Place = tuple[int, int, int]
# A row's key (None if it has none), its place, and its values (None if it is a deletion).
_Row = tuple[Any, _Place, list[Any] | None]


def is_compared_whole(layout: Layout) -> bool:
    """A topic that also feeds another source, or a table of windows, is a log of records."""
    sources = [writer.node.source for writer in layout.writers]
    if any(source.value_format.is_unpacked for source in sources):  # Its lines are changes.
        return False
    return len(sources) == 1 and sources[0].is_table and sources[0].window is None


class _TableReader(FileReader):
    def __init__(self, dataflow: Dataflow, input_: Input, layout: Layout, number: int) -> None:
        fields = [replace(field, instant=False) for field in layout.fields]  # As the table has it.
        names, options = layout.column_names, layout.file_options
        file = open_file(input_.location, fields, names, options, dataflow.log.warn)
        super().__init__(dataflow, input_.topic, file, layout)
        self.matched: dict[Any, _Place] = {}  # Rows up to these places are left out.
        self._number = number

    def rows(self) -> Iterator[tuple[Batch, list[_Row]]]:
        source = self.layout.writers[0].node.source
        at: dict[str, Any] = {
            field.name: attrgetter(f"c{n}") for n, field in enumerate(self.layout.fields)
        }
        columns, is_deleted = [at[each.name] for each in source.columns], at[DELETED.name]
        key_columns = [at[each.name] for each in source.key_columns]
        if source.time and source.time.is_local_timestamp:  # It is read as text.
            text, reader = at[source.time.path[0]], self.layout.writers[0].node.time
            assert reader is not None
            columns[columns.index(text)] = lambda row: reader.peek(text(row))
        count, watermark_ms = 0, -1
        for batch in super()._read():
            times = self.watermarks_of(batch) if self.is_timed else repeat(-1)
            rows: list[_Row] = []
            for row, time_ms in zip(batch.rows, times, strict=False):
                watermark_ms = max(watermark_ms, time_ms)
                parts = [get(row) for get in key_columns]
                key = key_of(parts) if parts.count(None) < len(parts) else None
                values = None if is_deleted(row) else [get(row) for get in columns]
                rows.append((key, (watermark_ms, self._number, count := count + 1), values))
            yield batch, rows

    def _read(self) -> Iterator[Batch]:
        matched, tally = self.matched, self.dataflow.log.tally
        for batch, rows in self.rows():
            new = [n for n, (key, at, _) in enumerate(rows) if at > matched.get(key, ())]
            tally["read", self.file.name] += len(rows) - len(new)
            yield batch.pick(new)


class TableFiles:
    """The files that one run reads into one table."""

    def __init__(self, dataflow: Dataflow, inputs: Sequence[Input], layout: Layout) -> None:
        node = layout.writers[0].node
        assert node.table is not None, "A data folder keeps the rows of every table."
        self._dataflow, self._source, self._table = dataflow, node.source, node.table
        self._inputs, self._layout = inputs, layout
        # Not the real path: a link that is pointed at each new version stays the same file.
        self._names = [("table file", at.topic, os.path.abspath(at.location)) for at in inputs]
        self._stamps = [self._stamp(each) for each in inputs]
        self.readers: dict[Input, FileReader] = {}  # Empty if no file has changed.
        self.new_names: list[str] = []

    def compare(self, offsets: Offsets) -> None:
        """Delete the keys that are gone, and make readers that give the rows that differ."""
        stored = [offsets.get(name) for name in self._names]
        is_empty = next(self._table.values(None, None), None) is None
        if [each and each[0] for each in stored] == self._stamps and not is_empty:
            return
        before = [set(unpack(each[1])) if each else set() for each in stored]
        known, matched = set[Any]().union(*before), dict[Any, _Place]()
        keys, faulty = [set[Any]() for _ in stored], []
        sorter = sorter_for(self._dataflow, self._layout)
        for number, each in enumerate(self._inputs):
            reader = self.readers[each] = _TableReader(self._dataflow, each, self._layout, number)
            reader.matched, reader.sorter = matched, sorter
            for _ in reader.put_in_order():
                pass
            is_sound = self._match(reader, keys[number], known, is_empty=is_empty)
            if not is_sound or self._stamp(each) != self._stamps[number]:
                faulty.append(reader.file.name)
            if stored[number] is None:
                self.new_names.append(reader.file.name)
        gone = list(self._table.values(list(known.difference(*keys)), None))
        if gone and faulty:
            self._dataflow.log.warn(
                f"{faulty[0]} has records that cannot be read, so no key is deleted from "
                f"{self._source.name}. {len(gone):,} would be."
            )
        elif gone:
            self._delete(gone)
        for name, old, new in zip(self._names, before, keys, strict=True):
            offsets[name] = [None, pack(list(old | new if faulty else new))]

    def complete(self, offsets: Offsets) -> None:
        """Note that all rows have been given, so that the files are not read until one changes."""
        for name, stamp in zip(self._names, self._stamps, strict=True) if self.readers else ():
            offsets[name] = [stamp, offsets[name][1]]

    def _match(
        self, reader: _TableReader, keys: set[Any], known: set[Any], *, is_empty: bool
    ) -> bool:
        """Collect a file's keys and its matching rows. Return whether it was read without error."""
        is_sound, matched = True, reader.matched
        try:
            for batch, rows in reader.rows():
                own = {key for key, _, _ in rows}
                is_sound &= not batch.unreadable and None not in own
                keys |= own - {None}
                held = {} if is_empty else self._held(own - {None})
                for key, place, values in rows:
                    # A deletion matches an absent key only if that key has been written before.
                    if held.get(key) == values and (values is not None or key in known):
                        matched[key] = max(place, matched.get(key, place))
        except DataError:  # The second pass meets it too, after it has given the rows before it.
            return False
        return is_sound

    def _held(self, keys: set[Any]) -> dict[Any, list[Any]]:
        places = [n for n, column in enumerate(self._source.columns) if column.role == "key"]
        rows = (list(record.values) for record in self._table.values(list(keys), None))
        return {key_of([row[n] for n in places]): row for row in rows}

    def _delete(self, records: list[Record]) -> None:
        """In a table with a TIMESTAMP, a deletion has the time of the row that it takes back."""
        source, now_ms, deletions = self._source, self._dataflow.clock(), []
        for record in sorted(records, key=attrgetter("offset")):
            pairs = zip(source.columns, record.values, strict=True)
            values = [value if column.role == "key" else None for column, value in pairs]
            deletions.append(Record(values, record.time_ms if source.time else now_ms, None, True))
        self._dataflow.put(source.name, deletions, None)

    def _stamp(self, input_: Input) -> str:
        return repr((stamp_of(input_.location), self._layout.column_names))
