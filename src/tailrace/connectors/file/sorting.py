"""Puts the rows of a file in time order, in bounded memory.

A first pass decodes only the times. If they are in order, the file is read as it stands. If they
nearly are, `near_order` sorts it on the way. Otherwise its rows go to an external merge sort, each
with its line number and text, so that the processing log can still name it.

Rows with equal times keep their order. A row with no time, such as a table's deletion, counts as
having the highest time before it in the file.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count, repeat, starmap
from operator import attrgetter, itemgetter
from typing import Any

from tailrace.connectors.file.input_file import InputFile
from tailrace.connectors.file.near_order import Disorder, NearlySorted
from tailrace.connectors.file.offsets import GivenRows
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.layouts import Layout
from tailrace.dataflow.time_order import filled_times
from tailrace.formats.coercion import row_class
from tailrace.formats.moments import with_times_beside
from tailrace.model.errors import DataError
from tailrace.model.records import Batch, Field
from tailrace.model.repeated_hour import Hours
from tailrace.state.spill import ExternalSort, Run, Spill

# A row's time, its number in the file, its line and text, its log messages, and its values.
Entry = tuple[int, int, tuple[int, str], Sequence[str] | None, tuple[Any, ...]]

_BYTES_PER_ENTRY = 400  # About what its objects take in memory, apart from its text.
_BYTES_PER_BATCH = 2**21  # With the copies that `near_order` makes.
_MOST_WAITING_BATCHES = 32
_ORIGIN, _TEXT = itemgetter(2), itemgetter(1)


def _size(entries: list[Entry]) -> int:
    """The text counts twice, as the row's values can hold all of it again."""
    texts = map(_TEXT, map(_ORIGIN, entries))
    return _BYTES_PER_ENTRY * len(entries) + 2 * sum(map(len, texts))


class SortedRows:
    """The rows of one file in time order. They can be read more than once."""

    def __init__(self, spill: Spill, fields: Sequence[Field], memory_bytes: int) -> None:
        self.sort = ExternalSort(spill, memory_bytes, _size)
        self.faults: Run = []  # Blocks of the records that gave no row.
        self.error: DataError | None = None  # What kept the rest of the file from being read.
        self.read_count = self.row_count = self.fault_count = 0
        self._spill, self._fields = spill, fields
        self._entries: list[Entry] = []  # Of the latest batch.
        self._rows_before = 0
        self._last_before: list[Entry] = []

    def batches(self) -> Iterator[Batch]:
        """Yield the unreadable records, then the rows, and then raise the file's error."""
        self._entries, self._rows_before = [], 0
        for block in self.faults:
            yield Batch([], lambda index: (0, ""), self._spill.read(block))
        for entries in self.sort.merged():
            self._rows_before += len(self._entries)
            self._last_before, self._entries = self._entries[-1:], entries
            yield self._batch(entries)
        if self.error:
            raise self.error

    def given(self, rows: int) -> GivenRows:
        """Describe the first so many rows, which end in the latest batch or just before it."""
        entry = [*self._last_before, *self._entries[: rows - self._rows_before]][-1]
        return GivenRows(self.read_count, entry[0], entry[1])

    def _batch(self, entries: list[Entry]) -> Batch:
        _, _, origins, messages, values = zip(*entries, strict=True)
        nulled = {at: each for at, each in enumerate(messages) if each} if any(messages) else {}
        return Batch(_rows(values, self._fields), origins.__getitem__, nulled=nulled)


class Sorter:
    """Checks and sorts the files of one topic. `layout` is that of the sorted rows."""

    def __init__(self, dataflow: Dataflow, layout: Layout) -> None:
        self.layout = Layout(layout.writers, plain_time=True)
        self._only_time = Layout(layout.writers, only_time=True)
        self._program, self._spill = dataflow.program, Spill()
        self._memory_bytes = dataflow.budget.sort_bytes

    def survey(self, file: InputFile, *, allows_near: bool) -> Generator[None, None, Disorder]:
        """Pause after each batch. Stop as soon as it is clear that the file needs `sort`."""
        # The rows of an unpacked payload depend on the fields, so two passes may count differently.
        allows_near &= not self.layout.writers[0].node.source.value_format.is_unpacked
        most_batches = min(self._memory_bytes // _BYTES_PER_BATCH, _MOST_WAITING_BATCHES)
        disorder, hours = Disorder(max(most_batches, 1)), dict[str, Any]()
        with suppress(DataError):  # Reading meets it again, after the rows that come before it.
            for batch in file.with_fields(self._only_time.fields).batches():
                times = self._times(batch, self._only_time, hours)
                if min(times, default=0) < 0:
                    times = [time_ms for time_ms in times if time_ms >= 0]
                disorder.note(batch, times)
                disorder.is_near &= allows_near
                if not (disorder.is_in_order or disorder.is_near):
                    break
                yield
        return disorder

    def nearly_sorted(self, file: InputFile, disorder: Disorder) -> NearlySorted:
        return NearlySorted(partial(self._timed_batches, file), disorder)

    def _timed_batches(self, file: InputFile) -> Iterator[tuple[Batch, list[int]]]:
        """Yield each batch with the times by which its rows are sorted."""
        highest_ms, hours = 0, dict[str, Any]()
        for batch in file.batches():
            times = self._times(batch, self.layout, hours)
            if min(times, default=0) < 0:
                times = filled_times(times, highest_ms)
            highest_ms = max(highest_ms, max(times, default=0))
            yield batch, times

    def sort(
        self, file: InputFile, given: Sequence[GivenRows]
    ) -> Generator[None, None, SortedRows]:
        """Pause after each batch. Leave out the rows that earlier runs have `given`."""
        result = SortedRows(self._spill, self.layout.fields, self._memory_bytes)
        for batch, times in _until_error(self._timed_batches(file), result):
            entries = self._entries(batch, times, result.read_count)
            for each in given:
                last = each.time_ms, each.number
                entries = [at for at in entries if at[1] >= each.count or at[:2] > last]
            result.sort.add(entries)
            result.read_count += len(batch.rows)
            result.row_count += len(entries)
            result.fault_count += len(batch.unreadable)
            if batch.unreadable:
                result.faults.append(self._spill.write(list(batch.unreadable)))
            yield
        yield from result.sort.finish()
        return result

    def _times(self, batch: Batch, layout: Layout, hours: Hours) -> list[int]:
        batch = with_times_beside(batch, layout.time_text)
        times: list[int] = self._program.time_loop((layout, batch.instants))(
            batch.rows, batch.beside, hours
        )
        return times

    def _entries(self, batch: Batch, times: list[int], first: int) -> list[Entry]:
        indexes = range(len(batch.rows))
        messages = map(batch.nulled.get, indexes) if batch.nulled else repeat(None)
        values = _values(batch.rows, self.layout.fields)
        origins = map(batch.origin, indexes)
        return list(zip(times, count(first), origins, messages, values, strict=False))


def _until_error(items: Iterator[Any], result: SortedRows) -> Iterator[Any]:
    try:
        yield from items
    except DataError as error:
        result.error = error


def _values(rows: Sequence[Any], fields: Sequence[Field]) -> Iterator[tuple[Any, ...]]:
    """Turn rows into tuples, as their classes are made on the fly and cannot be stored."""
    columns: list[Any] = []
    for index, field in enumerate(fields):
        column: Any = map(attrgetter(f"c{index}"), rows)
        if field.children:
            structs = list(column)
            inner = _values([each for each in structs if each is not None], field.children)
            column = [None if each is None else next(inner) for each in structs]
        columns.append(column)
    return zip(*columns, strict=True)


def _rows(values: Sequence[tuple[Any, ...]], fields: Sequence[Field]) -> list[Any]:
    rows = list(starmap(row_class(len(fields)), values))
    for index, field in enumerate(fields):
        if field.children:
            name = f"c{index}"
            holders = [row for row in rows if getattr(row, name) is not None]
            structs = _rows([getattr(row, name) for row in holders], field.children)
            for row, struct in zip(holders, structs, strict=True):
                setattr(row, name, struct)
    return rows
