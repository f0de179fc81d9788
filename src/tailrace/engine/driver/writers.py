"""Writes a data folder's log to a sink, from a committed offset.

So a slow or absent sink holds nothing up: while it is bound, the log keeps what it has yet to get.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any

from tailrace.connectors.protocols import Offset, Sink
from tailrace.dataflow.processing_log import SideLog
from tailrace.engine.backend import Chunk, OutputOffsets
from tailrace.engine.driver.retries import Retries
from tailrace.engine.engine import Engine
from tailrace.engine.push import start_ms_of
from tailrace.model.errors import DataError, StorageError
from tailrace.plan.steps import Query, Scan, scans
from tailrace.plan.terms import Slot

_LOOK_EVERY_SECONDS = 1.0


class SinkWriter:
    def __init__(self, engine: Engine, offsets: OutputOffsets, query: Query, sink: Sink) -> None:
        """Nothing is stored or written until `start`. Call both inside a transaction."""
        self.sink = sink
        self._engine, self._offsets, self._query = engine, offsets, query
        self._wakeup, self._side_log = Event(), SideLog(engine.log)
        self._rows: list[Any] = []
        self._is_flushed = True  # Whether the committed offset follows all that was processed.
        is_copy = isinstance(query.root, Scan) and all(type(o.term) is Slot for o in query.outputs)
        engine.dataflow.origins.is_wanted |= not is_copy  # Only what computes can fail on a record.
        self.collector = sink.collector(query, self._rows.extend)
        sink.open(offsets.sink_offset(sink.key), partial(self._save, advances=False))

    def start(self) -> None:
        start_ms = start_ms_of(self._engine.properties, self._query.span)
        self._follow(0 if self.sink.is_copy_of_table else start_ms)

    def wake(self) -> None:
        self._wakeup.set()

    def write(self, is_ending: Callable[[], bool], retries: Retries) -> None:
        """Write until the LIMIT is reached, or the run is ending and all rows have been written."""
        try:
            while self.collector.remaining != 0:
                self._wakeup.clear()
                was_ending = is_ending()
                if self._transient.is_stopped:  # It will go on from the committed offset.
                    self._commit(retries)
                if chunks := retries.run(partial(self._fetch, is_ending, retries)):
                    self._deliver(chunks, retries)
                elif was_ending and not self.sink.needs_refill:
                    break
                elif not self.sink.needs_refill:
                    self._wakeup.wait(_LOOK_EVERY_SECONDS)
                if self.sink.needs_refill or self.sink.wait_seconds() <= 0:
                    self._commit(retries)
                if self.sink.needs_refill:
                    retries.run(self._forget_offset)
            self._commit(retries)
            retries.run(self.sink.close)
        except DataError as error:
            kept = "The rows are kept, and the next run sends them."
            raise DataError(f"{error.cause} {kept}", fix=error.fix) from None
        finally:
            self.sink.abandon()
            # This stores nothing, so it does not matter if the disk is full.
            with suppress(StorageError), self._engine.transaction() as engine:
                engine.transients.stop(self._transient.id)

    def _follow(self, start_ms: int | None) -> None:
        log = self._side_log.log
        read = partial(self._offsets.open_reader, self.sink.key, start_ms=start_ms, log=log)
        self._transient = self._engine.transients.open_with(self._query, self.collector, read)
        self._transient.output = self.sink.name
        self._transient.running.text = f"--output {self.sink.name}"

    def _forget_offset(self) -> None:
        """The next fetch then starts from the beginning of the log."""
        with self._engine.transaction() as engine:
            engine.transients.stop(self._transient.id)
            self._offsets.forget(self.sink.key)
        self.sink.needs_refill = False

    def _follow_again(self) -> None:
        """Go on after TERMINATE, or once a source that was dropped is there again as it was."""
        source = scans(self._query.root)[0].source
        with self._engine.transaction() as engine:
            now = engine.catalog.sources.get(source.name)
            if is_there := now is not None and set(source.columns) <= set(now.columns):
                self._follow(start_ms=0)
        if not is_there:
            raise DataError(f"{source.name}, which {self.sink.name} shows, has been dropped.")

    def _fetch(self, is_ending: Callable[[], bool], retries: Retries) -> Sequence[Chunk]:
        if self._transient.is_stopped:
            if not self._is_flushed:
                return ()
            self._follow_again()
        with self._engine.transaction(is_routine=True) as engine:  # It commits if there are rows.
            if not (chunks := self._transient.fetch()):
                engine.transients.when_ready(self._transient, self.wake)
        if chunks or not is_ending():  # A wrong address is reported before the first row comes.
            self.sink.connect()
        else:
            retries.forget()
        return chunks

    def _deliver(self, chunks: Sequence[Chunk], retries: Retries) -> None:
        # 1. The query makes its rows from the log's blocks.
        for chunk in chunks:
            if self.collector.remaining != 0:
                chunk.process()
        # 2. The sink takes them.
        if self._rows:
            self._transient.unflushed += len(self._rows)
            retries.run(partial(self.sink.write, self._rows), self.sink.flush)
        self._rows.clear()
        self._is_flushed = False

    def _commit(self, retries: Retries) -> None:
        if not self._is_flushed:
            # 3. The sink makes them safe.
            offset = retries.run(self.sink.flush)
            # 4. The sink's offset is committed, together with the place in the log.
            retries.run(partial(self._save, offset, advances=True))
            self._is_flushed, self._transient.unflushed = True, 0

    def _save(self, offset: Offset, *, advances: bool) -> None:
        with self._engine.transaction():
            self._offsets.save(self.sink.key, offset, advances=advances)
            self._side_log.hand_over()
            self._side_log.clear()
