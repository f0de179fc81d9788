"""An output follows a log from a stored position, so a slow or absent one holds nothing up.

The position is committed once the rows before it are safe. A file is cut back to it; any other
output gets again what it was given after the last commit. While an output is bound, its log keeps
what it has yet to read.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any

from msgspec import Struct, convert, to_builtins

from tailrace.api.connection import Connection
from tailrace.backends.local.engine import DurableEngine
from tailrace.backends.local.readers import Position
from tailrace.backends.local.topics import TopicLog
from tailrace.connectors.checked_file import CheckedFile, Checkpoint
from tailrace.connectors.file_output import Output
from tailrace.dataflow.graph import Collector
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.driver.retries import Retries
from tailrace.engine.scripts.history import STARTED_AFTER, using
from tailrace.model.errors import DataError, StorageError
from tailrace.model.records import Skip
from tailrace.plan.steps import Query, scans
from tailrace.state.logs import Block

PIN_PREFIX = "output "
_BYTES_PER_ROUND = 2**20
_LOOK_EVERY_SECONDS = 1.0


class _Note(Struct):
    log: int
    block: int
    start_ms: int = 0
    history_through: int = 0
    file: Checkpoint | None = None


class LogOutput:
    def __init__(self, db: Connection, engine: DurableEngine, query: Query, output: Output) -> None:
        """Nothing is stored or written until `start`."""
        self.output = output
        self._db, self._engine, self._query = db, engine, query
        self._bell, self._ending = Event(), Event()
        output.is_ending = self._ending.is_set
        name = scans(query.root)[0].source.name
        place = os.path.realpath(output.path) if output.is_file else f"{output.name} {name}"
        self.key = f"{PIN_PREFIX}{place}"
        stored: _Note | None = convert(engine.notes.get(self.key), _Note | None)
        self._file = None
        if output.is_file:
            self._file = CheckedFile(output, stored.file if stored else None, engine.log.warn)
        self._name, self._stored = name, stored
        self._rows: list[Any] = []
        self._skips: list[Skip] = []

    def start(self) -> None:
        self._start_at(self._first_note(self._name, self._stored))
        self._engine.on_commit.append(self._bell.set)

    def _start_at(self, note: _Note) -> None:
        engine, output, log = self._engine, self.output, ProcessingLog()
        log.on_skip, log.on_warning = self._skips.append, engine.log.warn
        collector = Collector(self._query, output.row, output.deletion, self._rows.extend)
        collector.is_timed = output.is_timed
        self._note = note
        self._save(is_pinned=True)
        position = Position({note.log: note.block}, note.start_ms, 0, note.history_through)
        self._follower = engine.follow(self._query, collector, position, log)

    def end(self) -> None:
        """Have `write` return once it has written all that is committed."""
        self._ending.set()
        self._bell.set()

    @property
    def is_full(self) -> bool:
        return self._follower.collector.remaining == 0

    def write(self, retries: Retries, on_full: Callable[[], None]) -> None:
        try:
            self._follow(retries)
            if self._file:
                retries.run(partial(self._file.write, b"", self._announce, is_closing=True))
            else:
                self.output.close()
        except DataError as error:
            kept = "The rows are kept, and the next run sends them."
            raise DataError(f"{error.cause} {kept}", fix=error.fix) from None
        finally:
            self.output.abandon()
            with suppress(StorageError), using(self._db) as engine:  # This stores nothing.
                engine.on_commit.remove(self._bell.set)
                engine.stop(self._follower.running)
        if self.is_full:
            on_full()

    def _follow(self, retries: Retries) -> None:
        while not self.is_full:
            self._bell.clear()
            is_ending = self._ending.is_set()
            if blocks := retries.run(self._prepare):
                self._deliver(blocks, retries)
            elif is_ending:
                return
            else:
                self._bell.wait(_LOOK_EVERY_SECONDS)

    def _prepare(self) -> list[Block]:
        if self._follower.is_stopped:
            self._start_again()
        blocks = self._fetch()
        if blocks or not self._ending.is_set():  # A wrong address is told before the first row.
            self.output.connect()
        return blocks

    def _start_again(self) -> None:
        """Go on after TERMINATE, or once a source that was dropped is there again as it was."""
        source, remaining = scans(self._query.root)[0].source, self._follower.collector.remaining
        with using(self._db) as engine:
            now = engine.catalog.sources.get(source.name)
            if is_there := now is not None and set(source.columns) <= set(now.columns):
                log = self._log_of(source.name)
                note = self._note if log.id == self._note.log else _Note(log.id, 0)
                note.block, note.file = max(note.block, log.cut_through), self._note.file
                self._start_at(note)
                self._follower.collector.remaining = remaining
        if not is_there:
            raise DataError(f"{source.name}, which {self.output.name} shows, has been dropped.")

    def _fetch(self) -> list[Block]:
        blocks, size = [], 0
        with using(self._db) as engine:
            block = engine.fetch(self._follower)
            while block and size < _BYTES_PER_ROUND:
                blocks.append(block)
                size += len(block.data)
                block = engine.logs.next_block({block.log: block.id})
        return blocks

    def _deliver(self, blocks: list[Block], retries: Retries) -> None:
        for block in blocks:
            if not self.is_full:
                self._follower.take(block)
        data = self.output.encode(self._rows) if self._rows else b""
        self._rows.clear()
        if data and self._file:
            retries.run(partial(self._file.write, data, self._announce))
            self._note.file = self._file.checkpoint
        elif data:
            send = partial(self._send, partial(self.output.write, data))
            retries.run(send, partial(self._send, self.output.resend))
        self._note.block = self._follower.position.blocks[self._note.log]
        retries.run(self._confirm)

    def _send(self, write: Callable[[], None]) -> None:
        write()
        self.output.settle()

    def _confirm(self) -> None:
        with using(self._db):
            self._save(is_pinned=not self._follower.is_stopped)
            self._hand_over_skips()

    def _announce(self, checkpoint: Checkpoint) -> None:
        self._note.file = checkpoint
        with using(self._db):
            self._save(is_pinned=not self._follower.is_stopped)

    def _save(self, *, is_pinned: bool) -> None:
        self._engine.notes[self.key] = to_builtins(self._note)
        if is_pinned:
            self._engine.positions[self.key] = Position({self._note.log: self._note.block})

    def _hand_over_skips(self) -> None:
        own, log = self._follower.dataflow.log, self._engine.log
        log.tally.update(own.tally)
        own.tally.clear()
        for skip in self._skips:
            log.add(skip)
        self._skips.clear()

    def _log_of(self, name: str) -> TopicLog:
        node = self._engine.graph.nodes[name]
        return next(each for each in self._engine.topics.values() if each.node is node)

    def _first_note(self, name: str, stored: _Note | None) -> _Note:
        engine, log = self._engine, self._log_of(name)
        if stored and stored.log == log.id:
            if stored.block < log.cut_through:
                engine.log.warn(
                    f"{self.output.name} lacks rows that retention removed while it was not bound."
                )
            note = stored
        elif (start_ms := engine.start_ms(self._query.span)) is None:
            note = _Note(log.id, engine.notes.get(STARTED_AFTER, engine.logs.last_id()))
        else:
            note = _Note(log.id, 0, start_ms, engine.logs.last_id())
        note.block, note.file = max(note.block, log.cut_through), stored.file if stored else None
        return note
