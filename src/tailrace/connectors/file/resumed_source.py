"""Files into a data folder. Rows are committed together with their files' offsets."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from time import monotonic, sleep
from typing import TYPE_CHECKING

from msgspec import convert, to_builtins
from msgspec.structs import replace

from tailrace.connectors.file.offsets import FileOffset, GivenRows
from tailrace.connectors.file.paths import stamp_of
from tailrace.connectors.file.readers import FileReader, sorter_for
from tailrace.connectors.file.recognising import assign
from tailrace.connectors.file.resumed_file import ResumedFile
from tailrace.connectors.file.rotation import Rotations
from tailrace.connectors.file.source import FileSource
from tailrace.connectors.file.table_files import TableFiles, is_compared_whole
from tailrace.connectors.protocols import Input, Offsets
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.layouts import Layout
from tailrace.dataflow.program import Program
from tailrace.model.errors import DataError, StorageError
from tailrace.model.records import Batch
from tailrace.operators.base import FOREVER

if TYPE_CHECKING:
    from tailrace.connectors.file.sorting import SortedRows

_COMMIT_EVERY_SECONDS = 0.1
# A commit of random keys rewrites most pages of a large state, however few the keys are. So a run
# that nobody waits for reads several times as long as its last commit took.
_READING_PER_COMMIT = 5
_MOST_TIMES_USUAL = 30
_REREAD_SECONDS = 60  # For a faulty file that has not changed.
OFFSET = "bookmark"  # The stored name of a file's offset.


class _ResumedReader(FileReader):
    """Counts what the dataflow has been given, to say where the next run goes on."""

    is_resumed = True
    file: ResumedFile
    sorted: "SortedRows | None"
    key: tuple[str, str, int]  # Of its offset.
    saved: FileOffset | None = None
    _rows = _faults = 0  # Of the batches that have been loaded.
    _is_ordered = False

    @property
    def offset(self) -> FileOffset:
        rows, first = self._rows - len(self.batch.rows) + self.taken, self.file.first
        if self.sorted is None:
            return self.file.offset(rows, self._faults) if self._is_ordered else first
        end = self.file.last
        if (rows, self._faults) == (self.sorted.row_count, self.sorted.fault_count):
            return replace(end, given=())
        given = (*first.given, self.sorted.given(rows)) if rows else first.given
        faults = first.faults + self._faults
        return replace(
            end, start=first.start, rows=first.rows, faults=faults, stamp=(), given=given
        )

    def _order(self, given: Sequence[GivenRows] = ()) -> Iterator[None]:
        yield from super()._order(self.file.first.given)
        self._is_ordered = True

    def _read(self) -> Iterator[Batch]:
        for batch in super()._read():
            self._rows += len(batch.rows)
            self._faults += len(batch.unreadable)
            yield batch


class ResumedFileSource(FileSource):
    """If the graph changes, as it does after a rollback, reading starts over from the offsets."""

    is_followed = False  # It is one pass over files that are followed.

    def __init__(self, names: Sequence[str], files: Sequence[Input], dataflow: Dataflow) -> None:
        super().__init__(names, list(dict.fromkeys(files)), dataflow)
        self._program: Program | None = None
        self._resumed: list[_ResumedReader] = []
        self._tables: list[TableFiles] = []
        self._put_at: float | None = None
        self.failure: DataError | None = None
        self._failed_at, self._failed_stamps = 0.0, list[object]()

    def open(self, offsets: Offsets) -> None:
        """The files are opened by the next `put`, where a faulty one can be tried again."""
        self._program = None
        # Finding the same fault again can mean unpacking a whole file while holding the engine.
        if monotonic() > self._failed_at + _REREAD_SECONDS or self._stamps() != self._failed_stamps:
            self.failure = None

    def poll(self) -> bool:
        if self.failure:
            raise self.failure.with_traceback(None)
        sleep(0.001)  # Let other threads have the engine.
        return not self.has_ended

    def put(self, offsets: Offsets) -> None:
        self.failure = None
        self._try(offsets, lambda: self._read_for(self._reading_seconds()))
        self._save(offsets)

    @contextmanager
    def merging(self, offsets: Offsets) -> Iterator[Callable[[int], int]]:
        def put_until(time_ms: int) -> int:
            if not self.failure:
                self._try(offsets, partial(self._put_until, time_ms))
            return self._limit.next_ms if self._limit and not self.failure else FOREVER

        is_sound = not self.failure  # Otherwise its offsets may be those of a commit that failed.
        if is_sound:
            self._try(offsets, lambda: None)
        yield put_until
        if is_sound:
            self._save(offsets)

    def _try(self, offsets: Offsets, read: Callable[[], object]) -> None:
        try:
            if self._dataflow.program is not self._program:
                self._resume(offsets)
            read()
        except StorageError:
            raise
        except DataError as error:  # The rows before it are committed, and then `poll` raises it.
            self.failure, self.has_ended = error, False
            self._failed_at, self._failed_stamps = monotonic(), self._stamps()

    def _save(self, offsets: Offsets) -> None:
        for reader in self._resumed:
            if (offset := reader.offset).end.offset and offset != reader.saved:
                reader.saved, offsets[reader.key] = offset, to_builtins(offset)
        for table in self._tables if self.has_ended else ():
            table.complete(offsets)
        self._put_at = monotonic()

    def is_behind(self) -> bool:
        return not (self.has_ended or self.failure)

    def newly_incomplete(self) -> list[Input]:
        waiting = (each for each in self._resumed if each.file.is_newly_incomplete)
        return [Input(each.topic, each.file.name) for each in waiting]

    def _reading_seconds(self) -> float:
        if not self.has_engine_alone or self._put_at is None:
            return _COMMIT_EVERY_SECONDS
        seconds = max(_READING_PER_COMMIT * (monotonic() - self._put_at), _COMMIT_EVERY_SECONDS)
        return min(seconds, _MOST_TIMES_USUAL * _COMMIT_EVERY_SECONDS)

    def _stamps(self) -> list[object]:
        return [stamp_of(each.location) for each in self.files]

    def _resume(self, offsets: Offsets) -> None:
        is_first, self._program = self._program is None, self._dataflow.program
        self._resumed, self._tables, readers = [], [], dict[Input, FileReader]()
        for topic in dict.fromkeys(each.topic for each in self.files):
            inputs = [each for each in self.files if each.topic == topic]
            if not (layout := self._program.layout(topic)).writers:
                raise DataError(f"Files are read into topic {topic}, which no longer has a source.")
            if is_compared_whole(layout):
                self._tables.append(table := TableFiles(self._dataflow, inputs, layout))
                table.compare(offsets)
                readers |= table.readers
            else:
                if is_first and not self.is_followed:
                    inputs[:0] = rotated = list(self._rotated(inputs, layout, offsets))
                    self.files = [*rotated, *self.files]
                self._resumed += (own := list(self._readers_of(inputs, layout, offsets)))
                readers.update(zip(inputs, own, strict=True))
        if is_first:
            self.new_names += [at.file.name for at in self._resumed if not at.file.first.end.offset]
            self.new_names += [name for table in self._tables for name in table.new_names]
        self._start([readers[each] for each in self.files if each in readers])

    def _rotated(self, inputs: list[Input], layout: Layout, offsets: Offsets) -> Iterator[Input]:
        """Yield the files that have the rest of an input which was rotated since the last run.

        One that only has the name of a rotation is not read, as it could be a copy of the new file.
        """
        topic, given = inputs[0].topic, {os.path.realpath(each.location) for each in inputs}
        rotations, newest = Rotations(layout.file_options), newest_offsets(offsets, topic)
        for file in inputs:
            for each in rotations.since_last_run(file, newest.get(os.path.realpath(file.location))):
                if (real_path := os.path.realpath(each.path)) in given:
                    continue
                given.add(real_path)
                if each.is_unread:
                    doubt = f"{each.path} may be an earlier part of {file.location}."
                    self._dataflow.log.warn(f"{doubt} If so, give it as an input too.")
                else:
                    yield Input(topic, each.path)

    def _readers_of(
        self, inputs: Sequence[Input], layout: Layout, offsets: Offsets
    ) -> Iterator[_ResumedReader]:
        topic, say = inputs[0].topic, self._dataflow.log.warn
        make = partial(
            ResumedFile,
            fields=layout.fields,
            column_names=layout.column_names,
            options=layout.file_options,
            say=say,
        )
        files = [make(each.location) for each in inputs]
        for file in files:
            file.is_followed = self.is_followed
        stored = stored_offsets(offsets, topic)
        numbers = assign(files, stored, make, (lambda _: None) if self.is_followed else say)
        is_half_sorted = any(file.first.given for file in files)
        sorter = sorter_for(self._dataflow, layout, insists=is_half_sorted)
        for file, number in zip(files, numbers, strict=True):
            reader = _ResumedReader(self._dataflow, topic, file, layout)
            reader.key, reader.sorter = (OFFSET, topic, number), sorter
            yield reader


def newest_offsets(offsets: Offsets, topic: str) -> dict[str, FileOffset]:
    """Return the offset of the latest file that each path has had."""
    stored = stored_offsets(offsets, topic)
    return {stored[number].path: stored[number] for number in sorted(stored)}


def stored_offsets(offsets: Offsets, topic: str) -> dict[int, FileOffset]:
    """Return the offsets of a topic's files. A file that was met later has a higher number."""
    return {
        key[2]: convert(value, FileOffset)
        for key, value in offsets.items()
        if key[:2] == (OFFSET, topic)
    }
