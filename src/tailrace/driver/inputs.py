"""Files and pipes into a data folder. Rows are committed together with their files' bookmarks."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from time import monotonic, sleep

from msgspec import convert, to_builtins
from msgspec.structs import astuple, replace

from tailrace.connectors.file.input_file import InputFile
from tailrace.connectors.file.offsets import FileOffset, assign
from tailrace.connectors.file.resumed_file import ResumedFile
from tailrace.dataflow.program import Program
from tailrace.driver.feeds import Feed, rounds
from tailrace.driver.job import in_order
from tailrace.driver.retries import Retries, committed_once
from tailrace.engine.engine import Engine
from tailrace.formats.objects import ObjectReader
from tailrace.model.errors import DataError, StorageError
from tailrace.model.records import Batch

_COMMIT_EVERY_SECONDS = 0.1
_REREAD_SECONDS = 60  # For a faulty file that has not changed.


class _MarkedFeed(Feed):
    """Counts what the engine has been given, to say where the next run goes on."""

    input: ResumedFile
    key: tuple[str, str, int]  # Of its note.
    saved: FileOffset | None = None
    _rows = _faults = 0  # Of the batches that have been loaded.

    @property
    def bookmark(self) -> FileOffset:
        return self.input.bookmark(self._rows - len(self.batch.rows) + self.taken, self._faults)

    def _read(self) -> Iterator[Batch]:
        for batch in super()._read():
            self._rows += len(batch.rows)
            self._faults += len(batch.unreadable)
            yield batch


class Files:
    """If the graph changes, as it does after a rollback, reading starts over from the bookmarks."""

    def __init__(self, engine: Engine, paths: Sequence[tuple[str, str]]) -> None:
        """`paths` has the topic and the path of each file."""
        self.feeds: list[_MarkedFeed] = []
        self.new_names: list[str] = []  # Of the files that no earlier run has read from.
        self._engine, self._paths = engine, paths
        self._program: Program | None = None
        self._rounds: Iterator[None] = iter(())
        self._has_ended = not paths
        self._failure: DataError | None = None
        self._failed_at, self._failed_stamps = 0.0, list[object]()

    def is_behind(self) -> bool:
        return not self._has_ended

    def is_fault_of_a_file(self, error: Exception) -> bool:
        return error is self._failure

    def read(
        self, is_stopped: Callable[[], bool], retries: Retries, on_end: Callable[[], None]
    ) -> None:
        """`on_end` is called once other inputs need not wait: at the end, or at a faulty file."""
        while not (self._has_ended or is_stopped()):
            retries.run(partial(self._commit_step, on_end))
            sleep(0.001)  # Let other threads have the lock.

    def _commit_step(self, on_end: Callable[[], None]) -> None:
        # Finding the same fault again can mean unpacking a whole file while holding the engine.
        is_recent = monotonic() < self._failed_at + _REREAD_SECONDS
        if self._failure and is_recent and self._stamps() == self._failed_stamps:
            raise self._failure.with_traceback(None)
        try:
            with self._engine.transaction() as engine:
                engine.backend.atomically(partial(self._step, engine))
        except Exception:
            self._has_ended, self._program = False, None
            raise
        if self._failure:
            self._program = None  # The next try opens the files again, at their bookmarks.
            self._failed_at, self._failed_stamps = monotonic(), self._stamps()
            on_end()
            raise self._failure

    def _stamps(self) -> list[object]:
        return [_stamp(path) for _, path in self._paths]

    def _step(self, engine: Engine) -> None:
        deadline = monotonic() + _COMMIT_EVERY_SECONDS
        self._has_ended, self._failure = False, None
        try:
            if engine.dataflow.program is not self._program:
                self._open(engine)
            self._has_ended = all(monotonic() < deadline for _ in self._rounds)
        except StorageError:
            raise
        except DataError as error:  # The rows that came before it are kept.
            self._has_ended, self._failure = True, error
        for feed in self.feeds:
            if (mark := feed.bookmark).end.offset and mark is not feed.saved:
                feed.saved, engine.backend.metadata[feed.key] = mark, to_builtins(mark)

    def _open(self, engine: Engine) -> None:
        is_first, self._program = self._program is None, engine.dataflow.program
        self.feeds, feeds = [], {}
        say = engine.log.warn
        for topic in dict.fromkeys(topic for topic, _ in self._paths):
            layout = engine.dataflow.program.layout(topic)
            if not layout.writers:
                raise DataError(f"Files are read into topic {topic}, which no longer has a source.")
            make = partial(
                ResumedFile, fields=layout.fields, column_names=layout.column_names, say=say
            )
            paths = list(dict.fromkeys(path for own, path in self._paths if own == topic))
            inputs = list(map(make, paths))
            numbers = assign(inputs, _bookmarks(engine, topic), make, say)
            for path, number, input_ in zip(paths, numbers, inputs, strict=True):
                feed = feeds[topic, path] = _MarkedFeed(engine.dataflow, topic, input_, layout)
                feed.key = "bookmark", topic, number
                if is_first and not input_.first.end.offset:
                    self.new_names.append(input_.name)
        self.feeds = [feeds[each] for each in dict.fromkeys(self._paths)]
        self._rounds = (
            each for group in in_order(self.feeds) for each in rounds(engine.dataflow, group)
        )


def _stamp(path: str) -> object:
    """Return a value that changes when a file's text or permissions do, or it comes or goes."""
    try:
        status = os.stat(path)
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_size, status.st_ctime_ns


def _bookmarks(engine: Engine, topic: str) -> dict[int, FileOffset]:
    notes = engine.backend.metadata.items()
    return {
        key[2]: convert(value, FileOffset) for key, value in notes if key[:2] == ("bookmark", topic)
    }


class Pipe:
    """It has no position: what was read and not yet committed is lost in a crash."""

    def __init__(self, engine: Engine, topic: str, path: str) -> None:
        layout = engine.dataflow.program.layout(topic, rowtime=True)
        self.input = InputFile(path, layout.fields, layout.column_names)
        self._engine, self._topic, self._fields = engine, topic, layout.fields
        self._sender = f"{topic}={path}"

    def read(self, is_stopped: Callable[[], bool], retries: Retries) -> None:
        """A batch stays in hand until it has been committed."""
        for batch in self.input.batches():
            if is_stopped():
                return
            retries.run(
                committed_once(self._engine, self._sender, partial(self._feed, batch=batch))
            )

    def _feed(self, engine: Engine, batch: Batch) -> None:
        layout, reader = engine.dataflow.reader(self._topic, ObjectReader)
        if layout.fields != self._fields:  # The source has gained columns.
            names = [field.name for field in self._fields]
            rows = [dict(zip(names, astuple(row), strict=False)) for row in batch.rows]
            batch = replace(
                reader.read(rows, 1),
                origin=batch.origin,
                unreadable=batch.unreadable,
                nulled=batch.nulled,
            )
        engine.dataflow.feed(self._topic, self.input.name, layout, batch)
