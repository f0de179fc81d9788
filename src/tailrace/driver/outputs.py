"""An output follows a log from a stored position, so a slow or absent one holds nothing up.

The position is committed once the rows before it are safe. A file is cut back to it; any other
output gets again what it was given after the last commit. While an output is bound, its log keeps
what it has yet to read.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any

from msgspec import convert, to_builtins

from tailrace.connectors.file.checked_sink import CheckedFile, Checkpoint
from tailrace.connectors.file.sink import Output
from tailrace.dataflow.graph import Collector
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.driver.retries import Retries
from tailrace.engine.backend import Chunk
from tailrace.engine.engine import Engine
from tailrace.engine.push import start_ms_of
from tailrace.model.errors import DataError, StorageError
from tailrace.model.records import Skip
from tailrace.plan.steps import Query, scans

_LOOK_EVERY_SECONDS = 1.0


class LogOutput:
    def __init__(self, engine: Engine, query: Query, output: Output) -> None:
        """Nothing is stored or written until `start`."""
        self.output = output
        self._engine, self._query = engine, query
        self._bell, self._ending = Event(), Event()
        output.is_ending = self._ending.is_set
        name = scans(query.root)[0].source.name
        self.key = os.path.realpath(output.path) if output.is_file else f"{output.name} {name}"
        assert engine.backend.output_offsets is not None
        self._offsets = engine.backend.output_offsets
        self._checkpoint = convert(self._offsets.sink_offset(self.key), Checkpoint | None)
        self._file = None
        if output.is_file:
            self._file = CheckedFile(output, self._checkpoint, engine.log.warn)
        self._rows: list[Any] = []
        self._skips: list[Skip] = []

    def start(self) -> None:
        self._open(start_ms_of(self._engine.properties, self._query.span))

    def _open(self, start_ms: int | None) -> None:
        engine, output, log = self._engine, self.output, ProcessingLog()
        log.on_skip, log.on_warning = self._skips.append, engine.log.warn
        collector = Collector(self._query, output.row, output.deletion, self._rows.extend)
        collector.is_timed = output.is_timed
        read = partial(self._offsets.open_reader, self.key, start_ms=start_ms, log=log)
        self._transient = engine.transients.open_with(self._query, collector, read)

    def end(self) -> None:
        """Have `write` return once it has written all that is committed."""
        self._ending.set()
        self._bell.set()

    @property
    def is_full(self) -> bool:
        return self._transient.collector.remaining == 0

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
            with (
                suppress(StorageError),
                self._engine.transaction() as engine,
            ):  # This stores nothing.
                engine.transients.stop(self._transient.id)
        if self.is_full:
            on_full()

    def _follow(self, retries: Retries) -> None:
        while not self.is_full:
            self._bell.clear()
            is_ending = self._ending.is_set()
            if chunks := retries.run(self._prepare):
                self._deliver(chunks, retries)
            elif is_ending:
                return
            else:
                self._bell.wait(_LOOK_EVERY_SECONDS)

    def _prepare(self) -> Sequence[Chunk]:
        if self._transient.is_stopped:
            self._start_again()
        chunks = self._fetch()
        if chunks or not self._ending.is_set():  # A wrong address is told before the first row.
            self.output.connect()
        return chunks

    def _start_again(self) -> None:
        """Go on after TERMINATE, or once a source that was dropped is there again as it was."""
        source, remaining = scans(self._query.root)[0].source, self._transient.collector.remaining
        with self._engine.transaction() as engine:
            now = engine.catalog.sources.get(source.name)
            if is_there := now is not None and set(source.columns) <= set(now.columns):
                self._open(start_ms=0)
                self._transient.collector.remaining = remaining
        if not is_there:
            raise DataError(f"{source.name}, which {self.output.name} shows, has been dropped.")

    def _fetch(self) -> Sequence[Chunk]:
        with self._engine.transaction() as engine:
            if not (chunks := self._transient.fetch()):
                engine.transients.when_ready(self._transient, self._bell.set)
        return chunks

    def _deliver(self, chunks: Sequence[Chunk], retries: Retries) -> None:
        for chunk in chunks:
            if not self.is_full:
                chunk.process()
        data = self.output.encode(self._rows) if self._rows else b""
        self._rows.clear()
        if data and self._file:
            retries.run(partial(self._file.write, data, self._announce))
            self._checkpoint = self._file.checkpoint
        elif data:
            send = partial(self._send, partial(self.output.write, data))
            retries.run(send, partial(self._send, self.output.resend))
        retries.run(self._confirm)

    def _send(self, write: Callable[[], None]) -> None:
        write()
        self.output.settle()

    def _confirm(self) -> None:
        with self._engine.transaction():
            self._offsets.save(self.key, to_builtins(self._checkpoint), advances=True)
            self._hand_over_skips()

    def _announce(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        with self._engine.transaction():
            self._offsets.save(self.key, to_builtins(checkpoint), advances=False)

    def _hand_over_skips(self) -> None:
        own, log = self._transient.reader.dataflow.log, self._engine.log
        log.tally.update(own.tally)
        own.tally.clear()
        for skip in self._skips:
            log.add(skip)
        self._skips.clear()
